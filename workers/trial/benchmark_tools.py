"""The results in the text that common benchmark tools print."""

import re
from collections import Counter
from collections.abc import Iterator

from farm.job.figures import Figure

VALUE = r"(?P<value>\d[\d,]*(?:\.\d+)?)"  # these tools never print a decimal comma
TIMED = rf"{VALUE} ?(?P<unit>[pnu\u00b5\u03bcm]?s(?:ec)?)\b"
RESULT_LINES = {
    "hyperfine": rf"^ *Time \((?:mean|abs) [^)]*\): +{TIMED}",
    "pyperf": rf"^(?:(?P<name>.+): )?Mean \+- std dev: {TIMED}",
    "timeit": rf"^\d+ loops?, best of \d+: {TIMED} per loop",
    "go": rf"^(?P<name>Benchmark\S*?)(?:-\d+)?\s+\d+\s+{TIMED}/op",
    "criterion": rf"^(?P<name>\S.*?)\s+time: +\[[\d.]+ \S+ {TIMED} [\d.]+ \S+\]",
    "cargo bench": rf"^test (?P<name>\S+) +\.\.\. bench: +{TIMED}/iter",
    "Benchmark.js": rf"^ *(?P<name>\S.*?) x {VALUE} (?P<unit>ops/sec) \u00b1",
}
MARKERS = ("Time (", "std dev", "best of", "/op", "time: ", "bench: ", "ops/sec", "Name (time in")  # quick to find
TABLE_HEAD = re.compile(r"Name \(time in (\w+)\) +(.*)")  # pytest-benchmark's
LONGEST_LINE = 1000


def benchmark_figures(lines: list[str]) -> list[Figure]:
    """A result with no name of its own is `time`. A name that recurs gets its place added, as in `time_2`."""
    text = "\n".join(lines)
    if not any(marker in text for marker in MARKERS):
        return []
    lines = [re.sub(r"\s{3,}", "  ", line) for line in lines if len(line) <= LONGEST_LINE]
    text = "\n".join(lines)
    matches = (match for pattern in RESULT_LINES.values() for match in re.finditer(pattern, text, re.MULTILINE))
    results = [(match.groupdict().get("name") or "time", match["value"], match["unit"]) for match in matches]
    figures, seen = [], Counter[str]()
    for name, value, unit in [*results, *_table_rows(lines)]:
        seen[name] += 1
        numbered = name if seen[name] == 1 else f"{name}_{seen[name]}"
        figures.append(Figure(numbered, float(value.replace(",", "")), unit, "benchmark"))
    return figures


def _table_rows(lines: list[str]) -> Iterator[tuple[str, str, str]]:
    unit, columns = "", list[str]()
    for line in lines:
        if head := TABLE_HEAD.fullmatch(line):
            unit, columns = head[1], head[2].split("  ")
        elif columns:
            name, *cells = re.sub(r" +\((?:[\d.]+|>[\d.]+|inf)\)", " ", line).split("  ")
            row = dict(zip(columns, filter(None, map(str.strip, cells)), strict=False))
            value = next((row[column] for column in ("Median", "Mean", "Min") if column in row), "")
            if len(row) == len(columns) and re.fullmatch(VALUE, value):
                yield name, value, unit
