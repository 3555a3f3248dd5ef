"""What `farm compare` found, as JSON, text and Markdown."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator

from farm.evidence import Gain
from farm.results.wording import gain_words, split_name
from farm.text import count, dollars, duration, escape_for_github, figures, first_few, one_line

LIMITS = {"pairs": "pairs", "minutes": "time", "usd": "money"}


class Finding(StrEnum):
    BETTER = "better"
    UNDECIDED = "undecided"
    UNCHANGED = "unchanged"  # in the files that count
    WORSE = "worse"
    FAILS = "fails"
    BREAKS_GUARD = "breaks-guard"

    @property
    def is_worse(self) -> bool:
        return self in (Finding.WORSE, Finding.FAILS, Finding.BREAKS_GUARD)


def _open_ends(gain: Any) -> Any:
    """JSON has null for them."""
    return gain | {"low": -math.inf, "high": math.inf} if isinstance(gain, dict) and gain["low"] is None else gain


@dataclass(frozen=True, slots=True)
class SplitResult:
    base: float
    head: float
    gain: Annotated[Gain, BeforeValidator(_open_ends)]


class CompareResult(BaseModel, frozen=True):
    verdict: Finding
    name: str
    metric: str
    base: str
    head: str
    gain: Annotated[Gain | None, BeforeValidator(_open_ends)] = None
    splits: dict[str, SplitResult] = {}
    pairs: int = 0
    base_failures: int = 0  # runs with no score
    head_failures: int = 0
    cause: str | None = None  # the commonest of HEAD's
    guard: str | None = None  # that HEAD breaks
    limit: Literal["pairs", "minutes", "usd"] | None = None  # that ended it
    ignored: list[str] = []
    notes: list[str] = []
    spent_usd: float = 0
    seconds: float = 0

    @property
    def worse(self) -> bool:
        return self.verdict.is_worse


def comparison_text(result: CompareResult) -> str:
    rows = [f"  {split}: {before} to {after}, {gain}" for split, before, after, gain in _rows(result)]
    table = [f"{one_line(result.metric)}, from BASE to HEAD:", *rows] if rows else []
    return "\n".join([_headline(result, one_line), *table, *_remarks(result, one_line)])


def comparison_markdown(result: CompareResult) -> str:
    rows = [f"| {' | '.join(row)} |" for row in _rows(result)]
    table = "\n".join([f"| {escape_for_github(result.metric)} | BASE | HEAD | HEAD is |", "|---|--:|--:|---|", *rows])
    parts = [
        f"### {_headline(result, escape_for_github)}",
        *([table] if rows else []),
        *_remarks(result, escape_for_github),
    ]
    return "\n" + "\n\n".join(parts) + "\n"


def _headline(result: CompareResult, quote: Callable[[str], str]) -> str:
    answer = {
        Finding.BETTER: "HEAD is better than BASE",
        Finding.UNDECIDED: "HEAD is not shown to be worse than BASE, nor better",
        Finding.UNCHANGED: "HEAD changes none of the files that the job may edit, so nothing was run",
        Finding.WORSE: "HEAD is worse than BASE",
        Finding.FAILS: "HEAD is worse: it gives no score where BASE does",
        Finding.BREAKS_GUARD: f"HEAD is worse: it breaks the guard {quote(result.guard or '')}",
    }[result.verdict]
    return f"{quote(result.name)}: {answer}."


def _rows(result: CompareResult) -> list[tuple[str, ...]]:
    return [
        (split_name(split), *figures(each.base, each.head), gain_words(each.gain))
        for split, each in result.splits.items()
    ]


def _remarks(result: CompareResult, quote: Callable[[str], str]) -> list[str]:
    remarks = []
    if result.base_failures or result.head_failures:
        cause = f" ({quote(result.cause)})" if result.cause else ""
        failures = f"{result.head_failures:,} of HEAD's{cause}, and {result.base_failures:,} of BASE's"
        remarks.append(f"Runs with no score: {failures}.")
    if result.ignored:
        remarks.append(f"Taken from BASE, as a candidate may not change them: {quote(first_few(result.ignored))}.")
    remarks += map(quote, result.notes)
    cost = f" and {dollars(result.spent_usd)}" if result.spent_usd else ""
    effort = f": {count(result.pairs, 'pair')} of runs, in {duration(result.seconds)}{cost}" if result.pairs else ""
    remarks.append(f"BASE {result.base[:10]}, HEAD {result.head[:10]}{effort}.")
    if result.limit and result.verdict is Finding.UNDECIDED:
        remarks.append(f"The {LIMITS[result.limit]} ran out. To find a smaller difference, raise `--{result.limit}`.")
    return remarks
