"""Reads a score, and what comes with it, from an evaluator's output. What is unclear is refused, never guessed."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import jmespath
from jmespath.exceptions import JMESPathError

from farm.job.figures import UNITS, Figure, Form, convert, unit_in
from farm.messages import Failure
from farm.words import COST_USD, Json
from workers.crashes import plain_lines
from workers.trial.benchmark_tools import benchmark_figures

DIGITS = r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
NUMBER = re.compile(rf"{DIGITS}|(?i:[-+]?(?:nan|inf|infinity))")
WITH_UNIT = re.compile(rf"({DIGITS}) *((?:[^\W\d_]|/)+|%|)")
NAMED = re.compile(r'(?:METRIC +)?([^\s:={"][^:=]{0,99})[:=](.*)')
INSIDE_ANOTHER = re.compile(r"\s*[,\]}]")
NUMBER_CONTINUES = re.compile(r"[0-9]|[.,_'][0-9]|[eE][-+]?[0-9]")
NUMBER_BEGAN_EARLIER = re.compile(r"([0-9]([,_']|[eE][-+]?)?|(?<!\.)\.|[^\w-]-)\Z")
MOST_METRICS, MOST_FAILURES, MOST_OBJECTS = 200, 100, 200
LONGEST_CAUSE, LONGEST_DETAIL, LONGEST_FEEDBACK = 300, 4000, 16_000
FORMS: dict[Form, str] = {  # in the order in which the baseline's output is searched
    "json": "in JSON",
    "benchmark": "as a benchmark tool's result",
    "line": "on a line with its name",
    "bare": "alone on the last line",
}


class Notation(NamedTuple):
    """How the baseline gives a metric. A candidate's is read in no other way, since its code can print too."""

    form: Form
    unit: str = ""
    once: bool = False


@dataclass(slots=True)
class ParsedScores:
    score: float | None = None
    problem: Failure | None = None  # why there is no score
    metrics: dict[str, float] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    feedback: str = ""
    cost_usd: float = 0
    notations: dict[str, Notation] = field(default_factory=dict)
    unlike_baseline: bool = False  # the score or a guard's metric could not be read as the baseline's is


class ParseError(Exception):
    def __init__(self, cause: str, detail: str) -> None:
        self.failure = Failure(cause=cause, detail=detail[:LONGEST_DETAIL])


def read_output(
    stdout: str,
    metric: str | None,
    pattern: str | None = None,
    stderr: str = "",
    *,
    guards: Iterable[str] = (),
    baseline: Mapping[str, Notation] = {},
) -> ParsedScores:
    """With no `metric` the score comes from elsewhere, and only what comes with it is read."""
    parser, guards = OutputParser(stdout, stderr, metric, pattern), list(guards)
    in_json = metric and not pattern and baseline.get(metric, Notation("json")).form == "json"
    scoring = (report for report in parser.objects if metric and in_json and _at(report, metric) is not None)
    report = next(scoring, None) or next(iter(parser.objects), {})
    parsed = ParsedScores(
        failures=_failures(report.get("failures")), feedback=_text(report.get("feedback"), LONGEST_FEEDBACK)
    )
    names = [*parser.benchmarks, *parser.named, *report][-MOST_METRICS:]
    for name in dict.fromkeys([*names, *guards, *filter(None, [metric])]):
        notation = baseline.get(name)
        if (name == COST_USD and name != metric) or (notation and notation.form == "farm"):
            continue
        try:
            value, notation = parser.read(name, notation, None if name in (metric, *guards) else report)
        except ParseError as error:
            parsed.unlike_baseline |= name in baseline and name in (metric, *guards)
            if name == metric:
                parsed.problem = error.failure
        else:
            parsed.metrics[_text(name, 100)], parsed.notations[_text(name, 100)] = value, notation
            parsed.score = value if name == metric else parsed.score
    try:
        parsed.cost_usd = _cost(report.get(COST_USD, _plain_number(parser.named.get(COST_USD, [""])[-1])))
    except ParseError as error:
        parsed.score, parsed.problem = None, error.failure
    return parsed


def figures_in(stdout: str) -> list[Figure]:
    """Every number in an output that can be named as the metric."""
    parser, figures = OutputParser(stdout, "", "score"), []
    paths = [path for report in parser.objects[:1] for path in islice(_paths(report), MOST_METRICS)]
    for name in dict.fromkeys(["score", *parser.benchmarks, *[*parser.named][-MOST_METRICS:], *paths]):
        with suppress(ParseError):
            value, notation = parser.read(name, None, next(iter(parser.objects), {}))
            figures.append(Figure(name, value, notation.unit, notation.form))
    return [figure for figure in figures if figure.name != COST_USD]


class OutputParser:
    """One command's output. `pattern` and a last line that is only a number stand for `metric` alone."""

    def __init__(self, stdout: str, stderr: str, metric: str | None, pattern: str | None = None) -> None:
        self._lines, self._stderr, self._metric, self._pattern = plain_lines(stdout), stderr, metric, pattern
        self.objects = list(_objects(self._lines))
        self.named: dict[str, list[str]] = {}
        for line in self._lines:
            if match := NAMED.fullmatch(line.strip()):
                self.named.setdefault(match[1].strip(), []).append(match[2].strip())

    @cached_property
    def benchmarks(self) -> dict[str, Figure]:
        return {figure.name: figure for figure in benchmark_figures(self._lines)}

    def read(self, name: str, baseline: Notation | None = None, report: Json | None = None) -> tuple[float, Notation]:
        """With a `report`, no other JSON is searched."""
        forms: list[Form] = ["pattern"] if self._pattern and name == self._metric else [*FORMS]
        for form in [baseline.form] if baseline else forms:
            if values := self._values(name, form, self.objects if report is None else [report]):
                break
        else:
            raise self._missing(name, baseline)
        once = len(values) == 1 and not (form == "benchmark" and f"{name}_2" in self.benchmarks)
        if baseline and baseline.once and not once:
            advice = "The baseline prints it once. Code under test must not print the metric itself."
            raise ParseError(f"{name} is printed more than once", advice)
        value, unit = _with_unit(name, values[-1], form)
        unit = unit or unit_in(name)
        wanted = baseline.unit if baseline else unit_in(name) or unit
        if (converted := convert(value, unit, wanted)) is None:
            advice = f"It was printed as `{values[-1]}`, and is counted in {wanted or 'plain numbers'}."
            raise ParseError(f"{name} has a unit of another kind", advice)
        return converted, Notation(form, wanted, once)

    def _values(self, name: str, form: Form, objects: list[Json]) -> list[Any]:
        """Each value that the output gives the name in this form, in order."""
        match form:
            case "json":
                return [value for report in reversed(objects) if (value := _at(report, name)) is not None]
            case "benchmark" if figure := self.benchmarks.get(name):
                return [f"{figure.value} {figure.unit}"]
            case "line":
                spellings = (texts for other, texts in self.named.items() if other.lower() == name.lower())
                return self.named.get(name) or next(spellings, [])
            case "bare" if name == self._metric and self._lines and NUMBER.fullmatch(self._lines[-1].strip()):
                return [line.strip() for line in self._lines if NUMBER.fullmatch(line.strip())]
            case "pattern" if self._pattern:
                return _matches(self._pattern, self._lines) or _matches(self._pattern, plain_lines(self._stderr))
        return []

    def _missing(self, name: str, baseline: Notation | None) -> ParseError:
        lines = self._lines or (plain_lines(self._stderr) if self._pattern else [])
        ending = "The output ends:\n" + "\n".join(line[:300] for line in lines[-5:]) if lines else "It is empty."
        if self._pattern:
            return ParseError("`pattern` matches nothing in the output", f"The pattern is {self._pattern}. {ending}")
        advice = f'Print `{name}: 1.5`, or JSON such as {{"{name}": 1.5}}, or give a `pattern`.'
        if baseline:
            advice = f"The baseline prints it {FORMS[baseline.form]}, and it is read in no other way."
        elif f"'{name}':" in "".join(lines[-5:]):
            advice = f"A Python dict is not JSON: print it with json.dumps. {advice}"
        elif name == self._metric and re.search(rf"{re.escape(name)}\"?\s*[:=]", self._stderr):
            advice = f"It is on stderr, and only stdout is read. {advice}"
        return ParseError(f"no {name} in the output", f"{advice} {ending}")


def _objects(lines: list[str]) -> Iterator[Json]:
    """The JSON objects that are not part of another, last first."""
    decode, tries = json.JSONDecoder(strict=False).raw_decode, 0
    for number in reversed(range(len(lines))):
        line = lines[number]
        if (start := line.find("{")) < 0:
            continue
        if line.endswith("}"):
            text = "\n".join([line[start:], *lines[number + 1 : number + 2]])
        elif not line[0].isspace() and (tries := tries + 1) <= MOST_OBJECTS:
            text = "\n".join([line[start:], *lines[number + 1 :]])
        else:
            continue
        found: list[Json] = []
        while text.startswith("{") and len(found) < MOST_OBJECTS:
            try:
                value, end = decode(text)
            except (ValueError, RecursionError):
                break
            if not INSIDE_ANOTHER.match(text, end):
                found.append(value)
            text = text[end:].lstrip(" ")
        yield from reversed(found)


def _at(report: Json, name: str) -> object:
    """The value of a key, or else at a JMESPath such as `results[0].mean`."""
    if name in report:
        return math.nan if report[name] is None else report[name]
    with suppress(JMESPathError, TypeError, ValueError, RecursionError):
        return jmespath.search(name, report) if "." in name or "[" in name else None
    return None


def _paths(node: object, path: str = "", depth: int = 6) -> Iterator[str]:
    """Those of the numbers in some JSON, but for lists of samples."""
    if isinstance(node, dict) and depth:
        for key, child in node.items():
            plain = re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII) or not (path or isinstance(child, dict | list))
            yield from _paths(child, f"{path}.{key if plain else json.dumps(key)}".removeprefix("."), depth - 1)
    elif isinstance(node, list) and depth:
        for place, child in enumerate(node):
            yield from _paths(child, f"{path}[{place}]", depth - 1) if isinstance(child, dict) else ()
    elif _finite(node) is not None:
        yield path


def _matches(pattern: str, lines: list[str]) -> list[str]:
    text = "\n".join(lines)
    matches = list(re.finditer(pattern, text, re.MULTILINE))
    groups = [next((n for n, found in enumerate(match.groups(), 1) if found is not None), 0) for match in matches]
    if matches:
        taken, (start, end) = matches[-1][groups[-1]], matches[-1].span(groups[-1])
        cut = NUMBER_CONTINUES.match(text, end) or NUMBER_BEGAN_EARLIER.search(f" {text[max(0, start - 3) : start]}")
        if cut and taken == taken.strip():
            seen = text[max(0, start - 20) : end + 20]
            raise ParseError("`pattern` takes only part of a number", f"It took `{taken}` from `{seen}`.")
    return [match[group].strip() for match, group in zip(matches, groups, strict=True)]


def _with_unit(name: str, given: Any, form: Form) -> tuple[float, str]:
    """A value and its unit."""
    if form == "json":
        if (number := _finite(given)) is None:
            raise ParseError(f"{name} is not a finite number", f'The JSON has "{name}": {json.dumps(given)}.')
        return number, ""
    match = WITH_UNIT.fullmatch(given) if len(given) < 100 else None
    if match and (not match[2] or match[2] in UNITS) and (number := _plain_number(match[1])) is not None:
        return number, match[2]
    if match and match[2].lower() == re.split(r"[_ (.]", name.lower().removesuffix(")"))[-1]:
        return _with_unit(name, match[1], form)  # a unit of the user's own, which cannot change unseen
    if NUMBER.fullmatch(given) or not re.search("[0-9]", given):
        raise ParseError(f"{name} is not a finite number", f"It was printed as `{given}`.")
    fault = "a separator" if re.search("[0-9][,_' ][0-9]", given) else "an unknown unit or other text"
    advice = "Print a number such as 1234.5, 87.5% or 1.2 ms, or give a `pattern`."
    raise ParseError(f"{name} has {fault}", f"It was printed as `{given[:200]}`. {advice}")


def _plain_number(text: str) -> float | None:
    return _finite(float(text)) if NUMBER.fullmatch(text) else None


def _finite(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float) or abs(value) > 1e308:
        return None
    return float(value) if math.isfinite(value) else None


def _cost(value: object) -> float:
    cost = 0 if value is None else _finite(value)
    if cost is None or cost < 0:
        raise ParseError("cost_usd is not an amount", f"It must be a number, 0 or more, and is {json.dumps(value)}.")
    return cost


def _failures(listed: object) -> list[Failure]:
    failures = []
    for item in listed[:MOST_FAILURES] if isinstance(listed, list) else []:
        cause, detail = (item.get("cause") or item, item.get("detail")) if isinstance(item, dict) else (item, None)
        if cause:
            failures.append(Failure(cause=_text(cause, LONGEST_CAUSE), detail=_text(detail, LONGEST_DETAIL)))
    return failures


def _text(value: object, longest: int) -> str:
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
    return text[:longest].encode(errors="replace").decode()  # JSON can spell half of a surrogate pair
