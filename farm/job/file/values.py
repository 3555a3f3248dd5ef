"""The values in a job file that have a syntax of their own: sizes, mounts, guards and patterns."""

import operator
import re
from collections.abc import Iterable
from typing import NamedTuple

SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([kmgt])(?:i?b|i)?\s*", re.IGNORECASE)


def parse_size(text: str) -> int:
    if not (match := SIZE.fullmatch(text)):
        raise ValueError(f'"{text}" is no size; write one with its unit, such as "512m" or "4g"')
    return int(float(match[1]) * (1 << 10 * ("kmgt".index(match[2].lower()) + 1)))


def parse_mount(text: str) -> tuple[str, bool]:
    """The path, and whether it is writable."""
    path, _, mark = text.rpartition(":") if text.endswith((":ro", ":rw")) else (text, "", "ro")
    if not path.strip("/") or ":" in path or ".." in path.split("/"):
        raise ValueError(f'"{text}" is no mount; write a path without "..", such as "~/.cache/data" or "/data:rw"')
    return path, mark == "rw"


GUARD = re.compile(r"\s*(<=|>=|==|<|>)\s*(baseline|[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")
OPERATORS = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt, "==": operator.eq}


class Guard(NamedTuple):
    metric: str
    operator: str
    bound: float | None  # None stands for the baseline's value on the same fixture

    def allows(self, excess: float) -> bool:
        """Whether a value so far above the bound keeps the guard."""
        return bool(OPERATORS[self.operator](excess, 0))


def parse_guard(metric: str, text: str) -> Guard:
    match = GUARD.fullmatch(text)
    if not match:
        raise ValueError(f'{metric} = "{text}" is no guard; write one such as "<= 512" or ">= baseline"')
    return Guard(metric, match[1], None if match[2] == "baseline" else float(match[2]))


def allowing(patterns: Iterable[str]) -> list[str]:
    """The gitignore patterns, without exceptions, comments and blank lines."""
    return [pattern for pattern in patterns if pattern.strip() and not pattern.startswith(("!", "#"))]
