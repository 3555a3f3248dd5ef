"""The numbers in a command's output that could be the metric, and which of them a goal clearly means."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from farm.job.figures import UNITS, kind_of
from farm.results.check import CheckReport
from farm.text import printable

NUMBER = r"[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?"
ANY_UNIT = "|".join(sorted(UNITS.keys() - {"B"}, key=len, reverse=True))
MEASURE = re.compile(rf"(?<![\w.,\u00b1])(?<!\u00b1 )(?<!\+- )({NUMBER}) ?({ANY_UNIT})(?![\w/])")
# The totals of coverage.py, Istanbul and Go.
COVERAGE = (r"^TOTAL\s.*\s([\d.]+%)\s*$", r"^All files\s*\|\s*([\d.]+)", r"coverage: ([\d.]+%) of statements")
JSON_RESULT = re.compile(r"results\[\d+\]\.mean|benchmarks\[\d+\]\.stats\.median")  # hyperfine's and pytest-benchmark's
# Words of a metric's name, and the kind of figure that each suggests. The first that matches decides.
KINDS = {
    r"per (s|sec|second|minute)|[qrtf]ps|throughput|speedup": "rate",
    r"errors?|fail(ed|ures?)|miss(es)?|loss|bpb|perplexity|ppl|r?mse|mae|cost": "loss",
    r"[nmu]?s|[nmu]?secs?|(milli)?seconds|(run)?time|latency|duration|elapsed|p\d\d": "time",
    r"size|bytes|[kmg]i?b|memory": "size",
    r"score|acc|accuracy|f1|auc|precision|recall|passed|pass rate|reward|coverage": "quality",
}
DIRECTIONS = dict.fromkeys(("time", "size", "loss"), "min") | dict.fromkeys(("rate", "bandwidth", "quality"), "max")
SPEEDS = ("time", "rate", "bandwidth")
WANTS_SPEED = re.compile(r"\b(fast|speed|quick|slow|accelerat|latency|throughput|cpu|(run|wall)?time\b|seconds)", re.I)
FILLERS = {"a", "the", "of", "in", "is", "x", "took", "loop", "loops", "std", "dev", "per", "to", "on", "and"}


class MetricChoice(NamedTuple):
    metric: str
    value: float
    kind: str = ""  # a key of DIRECTIONS, where its unit or name tells
    pattern: str = ""  # where the farm would not find it by its name
    line: str = ""
    from_benchmark: bool = False  # a benchmark tool's result


def _words(text: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).replace("/", " per ")
    return re.findall(r"[a-z][a-z\d]*", spaced.lower())


def kind_by_name(name: str) -> str:
    words = " ".join(_words(name.replace("'s", "")))
    return next((kind for pattern, kind in KINDS.items() if re.search(rf"\b({pattern})\b", words)), "")


def _kind(name: str, unit: str) -> str:
    return kind_of(unit) if kind_of(unit) in DIRECTIONS else kind_by_name(name)


def numbers_in(baseline: CheckReport, goal: str = "") -> list[MetricChoice]:
    in_text = any(one.form == "benchmark" for one in baseline.figures)  # hyperfine may print a result in both forms
    named = [
        MetricChoice(one.name, one.value, "time", from_benchmark=not in_text)
        if JSON_RESULT.fullmatch(one.name)
        else MetricChoice(one.name, one.value, _kind(one.name, one.unit), from_benchmark=one.form == "benchmark")
        for one in baseline.figures
    ]
    output = printable(baseline.stdout or baseline.stderr)
    lines = [line.rstrip() for line in output.splitlines() if line.strip() and len(line) < 300][-40:]
    prose = [] if any(found.from_benchmark for found in named) else _in_prose(lines)
    values = {found.value for found in named}
    unnamed = [*_coverage(lines), *_in_rows(lines, goal), *prose]
    for found in unnamed:
        if (found.value not in values or found.metric == "coverage") and all(found.metric != n.metric for n in named):
            named.append(found)
            values.add(found.value)
    return sorted(named, key=lambda found: not found.from_benchmark)


def without_conditions(goal: str) -> str:
    """Of "faster without losing accuracy", only "faster"."""
    return re.split(r"(?i)\b(?:without|while|but|keeping|with (?:the same|no))\b", goal)[0]


def is_mixed(goal: str) -> bool:
    """Whether it speaks both of time and of results, as in "the lowest loss in the time"."""
    return bool(WANTS_SPEED.search(goal) and re.search(r"(?i)\b(accura|coverage|loss|error|precision|recall)", goal))


def meant_by(goal: str, found: list[MetricChoice]) -> list[MetricChoice]:
    """The numbers that the goal could mean. Only where there is just one is it clear."""
    if is_mixed(goal := without_conditions(goal)):
        return []
    if WANTS_SPEED.search(goal):
        fitting = [one for one in found if one.from_benchmark] or [one for one in found if one.kind in SPEEDS]
        scores = [one for one in found if one.metric == "score"]
        return _named_by(goal, fitting) or fitting or scores
    results, kind = [one for one in found if one.from_benchmark], kind_by_name(goal)
    if named := _named_by(goal, found) or [one for one in found if one.metric == "score"]:
        return named
    if kind:
        return [one for one in found if one.kind == kind == "size"]
    return results or (found if len(found) == 1 and not found[0].pattern else [])


def _named_by(goal: str, found: list[MetricChoice]) -> list[MetricChoice]:
    """Those whose names share the most words with the goal. `acc` counts for accuracy."""
    wanted = set(_words(goal)) - FILLERS

    def shared(one: MetricChoice) -> int:
        words = set(_words(one.metric)) - {"benchmark", "benchmarks", "test", "tests", "result", "results"}
        return sum(any(word == own or (len(own) > 2 and word.startswith(own)) for word in wanted) for own in words)

    most = max(map(shared, found), default=0)
    return [one for one in found if most and shared(one) == most]


def _literal(text: str) -> str:
    """A pattern for this text, in which numbers and spacing may vary."""
    parts = re.split(r"(\s+|(?<![A-Za-z\d])\d(?:[\d.,]*\d)?)", text)
    return "".join(
        re.escape(part) if place % 2 == 0 else r"\s+" if part.isspace() else r"[\d.,]+"
        for place, part in enumerate(parts)
    )


def _finds(pattern: str, lines: list[str], text: str) -> bool:
    return re.findall(pattern, "\n".join(lines), re.MULTILINE)[-1:] == [text]


def _coverage(lines: list[str]) -> Iterator[MetricChoice]:
    for pattern in COVERAGE:
        totals = [match for line in lines if (match := re.search(pattern, line))]
        if len(totals) == 1:  # Go prints one for each package
            yield MetricChoice("coverage", float(totals[0][1].rstrip("%")), "quality", pattern, totals[0].string)


def _in_rows(lines: list[str], goal: str) -> Iterator[MetricChoice]:
    """The cells of a table's row whose label is a word of the goal."""
    for line in lines:
        label = re.fullmatch(r"\W*([A-Za-z][\w-]*)[\s|]+(\d[\d.%\s|]*)", line)
        if not (label and label[1].lower() in _words(goal)):
            continue
        cells = re.findall(r"[\d.]+%?", label[2])
        for place, cell in enumerate(cells):
            pattern = rf"^\W*{label[1]}[\s|]+" + r"[\d.%]+[\s|]+" * place + r"([\d.]+%?)"
            if re.fullmatch(rf"{NUMBER}%?", cell) and _finds(pattern, lines, cell):
                name = label[1].lower() + (f"_{place + 1}" if len(cells) > 1 else "")
                yield MetricChoice(name, float(cell.rstrip("%")), kind_by_name(name), pattern, line.strip())


def _in_prose(lines: list[str]) -> list[MetricChoice]:
    """Numbers with a unit, as in "Finished in 0.52s". Each pattern takes the unit too, since that may change."""
    found = []
    for line in map(str.strip, lines):
        if not (match := MEASURE.search(line)):
            continue
        before, unit = re.sub(r"^\W+", "", line[: match.start()]), match[2]
        pattern = _literal(before) + (r"([-+\d.eE]+ ?%)" if unit == "%" else r"([-+\d.eE]+ ?[^\W\d]+(?:/\w+)?)")
        if _finds(pattern, lines, match[0]):
            words = [word for word in _words(before) if word not in FILLERS][:3] or [kind_of(unit)]
            ending = {"%": "percent", "\u00b5s": "us", "\u03bcs": "us"}.get(unit, unit.replace("/", "_per_"))
            name = "_".join([*words, ending.lower()])
            found.append(MetricChoice(name, float(match[1]), _kind(name, unit), pattern, line))
    return found
