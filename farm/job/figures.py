"""The numbers that a command prints, with their units, and its count of passing tests."""

import re
from dataclasses import dataclass
from typing import Literal

from farm.text import printable

Form = Literal["json", "line", "benchmark", "bare", "pattern", "farm"]  # "farm": measured, and not printed

SECONDS = {
    "ps": 1e-12,
    **dict.fromkeys(("ns", "nsec", "nanoseconds"), 1e-9),
    **dict.fromkeys(("us", "\u00b5s", "\u03bcs", "usec", "microseconds"), 1e-6),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1e-3),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("minute", "minutes", "mins"), 60.0),
}
PREFIXES = {"": 1.0, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}
BYTES = {f"{prefix}B": size for prefix, size in PREFIXES.items()} | {"bytes": 1.0}
BYTES |= {"KiB": 2.0**10, "MiB": 2.0**20, "GiB": 2.0**30}
# Each unit's kind, and its size in that kind's base unit.
UNITS: dict[str, tuple[str, float]] = {
    **{unit: ("time", size) for unit, size in (SECONDS | {"min": 60.0}).items()},
    **{unit: ("size", size) for unit, size in BYTES.items()},
    **{f"{unit}/s": ("bandwidth", size) for unit, size in BYTES.items()},
    **{
        f"{prefix}{thing}/{second}": ("rate", size)
        for prefix, size in PREFIXES.items()
        for thing in ("ops", "req", "it", "elem")
        for second in ("s", "sec")
    },
    "%": ("share", 1.0),
}
IN_NAMES = {unit: unit for unit in SECONDS} | {unit.lower(): unit for unit in BYTES if unit != "B"}
IN_NAMES |= {"pct": "%", "percent": "%", "%": "%"}


@dataclass(frozen=True, slots=True)
class Figure:
    name: str
    value: float
    unit: str = ""
    form: Form = "line"


def kind_of(unit: str) -> str:
    """One of time, size, bandwidth, rate and share. A unit that is not known is a kind of its own."""
    return UNITS.get(unit, (unit,))[0]


def convert(value: float, unit: str, to: str) -> float | None:
    """None for units of two kinds."""
    if unit == to:
        return value
    if unit in UNITS and to in UNITS and kind_of(unit) == kind_of(to):
        return float(f"{value * UNITS[unit][1] / UNITS[to][1]:.15g}")
    return None


def unit_in(name: str) -> str:
    """The unit that a name ends in, as in `total_ms` or `Time (ms)`. A rate such as `rows_per_sec` has none."""
    *before, last = re.split(r"[_ (.]+", name.lower().removesuffix(")"))
    return "" if before[-1:] == ["per"] else IN_NAMES.get(last, "")


# The number of passing tests, read from a test runner's own summary.

# In each pattern the first group is a count of passes. Where a run has several summaries they are added up.
SUMMARIES = {
    "pytest": r"^(?:=+ )?(?:\d+ \w+, )*(\d+) passed(?:, \d+ [\w ]+?)* in [\d.]+ ?s",
    "jest": r"^Tests: .*?(\d+) passed",
    "vitest": r"^ *Tests  +.*?(\d+) passed",
    "mocha": r"^ *(\d+) passing\b",
    "node --test, tape": r"^[#\u2139] pass +(\d+)$",
    "ava": r"^ *(\d+) tests? passed(?:, \d+ failed\.?)?$",
    "cargo": r"^test result: \w+\. (\d+) passed;",
}
# These give a total, and after it the counts of tests that did not pass.
TOTALS = {
    "unittest": r"^Ran (\d+) tests? in [\d.]+s\n\n(?:OK|FAILED)(.*)$",
    "rspec, jasmine": r"^(\d+) (?:examples?|specs?), (.*)$",
    "maven": r"^(?:\[\w+\] )?Tests run: (\d+), (Failures: \d+, Errors: \d+, Skipped: \d+)$",
}
GO_PASS = r"^ *--- PASS: "  # `go test -v` has no summary
LINE_LIMIT = 300


def tests_passed(output: str) -> int | None:
    """How many tests passed, or None where the output holds no summary of a known runner."""
    text = "\n".join(line[:LINE_LIMIT].rstrip() for line in printable(output).splitlines())
    counts = [int(passed) for pattern in SUMMARIES.values() for passed in re.findall(pattern, text, re.MULTILINE)]
    for pattern in TOTALS.values():
        for total, others in re.findall(pattern, text, re.MULTILINE):
            counts.append(int(total) - sum(map(int, re.findall(r"\d+", others))))
    counts += [1 for _ in re.finditer(GO_PASS, text, re.MULTILINE)]
    return sum(counts) if counts else None
