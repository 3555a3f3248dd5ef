"""Text for proposers and for commits, within fixed sizes."""

import re
from typing import Any

from farm.templates import templates
from farm.text import one_line, printable, shorten

CUT = "\n[…]\n"
CONTEXT_CHARS = 80


def clip(text: str, limit: int) -> str:
    """At most `limit` characters: the start and the end, which is where errors are."""
    if len(text) > limit:
        head = (limit - len(CUT)) * 2 // 3
        text = text[:head] + CUT + text[head + len(CUT) - limit :]
    return printable(text).strip("\n")


def short_line(text: str, limit: int) -> str:
    return shorten(one_line(text[: 4 * limit]), limit)


def bare_diff(diff: str) -> str:
    return "\n".join(line for line in diff.split("\n") if not line.startswith(("diff --git ", "index ")))


def changed_lines(diff: str) -> str:
    """With the start of one line on each side, as long lines of context would crowd the change out."""
    lines = bare_diff(diff).split("\n")
    changed = {at for at, line in enumerate(lines) if line.startswith(("+", "-"))}
    near = {at + step for at in changed for step in (-1, 1)}
    kept = ((at, line) for at, line in enumerate(lines) if not line.startswith(" ") or at in near)
    return "\n".join(line if at in changed else shorten(line, CONTEXT_CHARS) for at, line in kept)


def fenced(text: str) -> str:
    """A code block that no text inside it can close."""
    fence = "`" * max((len(ticks) + 1 for ticks in re.findall("`{3,}", text)), default=3)
    return f"{fence}\n{text}\n{fence}"


def render(package: str, template: str, **values: Any) -> str:
    return templates(package, fenced=fenced).get_template(template).render(values).strip() + "\n"
