"""Numbers and foreign text, made fit to show: to a person, or to a model."""

import math
import re
from collections.abc import Iterable
from pathlib import Path

ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
MARKUP = re.compile(r"[\\`*\[\]<|~$]|&(?=#?\w+;)|(?<!\w)_|_(?!\w)|^[#>+=-]")
LIST_ITEM = re.compile(r"^\d+(?=[.)](?: |$))")
MENTION = re.compile(r"(?<=[@#])(?=\w)")
LOGIN = re.compile(r"(?<=://)[^/@\s]+@")  # a repo's URL may hold a token
DIGITS = 4
FEW = 5


def printable(text: str) -> str:
    """Text that cannot steer a terminal: no escape codes, control characters or direction overrides."""
    return CONTROLS.sub("", ESCAPES.sub("", text).replace("\r\n", "\n").replace("\r", "\n"))


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def shorten(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1].rstrip() + "…"


def escape_markdown(value: object) -> str:
    """One line that Markdown shows as it is written."""
    return LIST_ITEM.sub(r"\g<0>\\", MARKUP.sub(r"\\\g<0>", one_line(str(value))))


def escape_for_github(value: object) -> str:
    """GitHub would also notify `@name` and link `#12` to an issue, escaped or not. An invisible joiner stops both."""
    return MENTION.sub("&NoBreak;", escape_markdown(LOGIN.sub("", str(value))))


def figure(value: float | None, *, digits: int = DIGITS) -> str:
    """So many significant digits, or all those before the point."""
    if value is None:
        return "-"
    if math.isfinite(value) and 10**digits - 0.5 <= abs(value) < 1e15:
        return f"{value:.0f}"
    return f"{value + 0.0:.{digits}g}"


def digits_for(*values: float | None) -> int:
    """Enough to show two digits of the difference between the least and the greatest."""
    known = [value for value in values if value is not None and math.isfinite(value)]
    if not known or math.isclose(min(known), max(known), rel_tol=1e-12):
        return DIGITS
    size, spread = max(map(abs, known)), max(known) - min(known)
    return max(DIGITS, math.floor(math.log10(size)) - math.floor(math.log10(spread)) + 2)


def figures(*values: float | None) -> list[str]:
    """Numbers that are read together, with the digits that tell them apart."""
    digits = digits_for(*values)
    return [figure(value, digits=digits) for value in values]


def percent(share: float) -> str:
    """Signed, and never rounded to nothing."""
    return f"{share:+.{max(1, -math.floor(math.log10(abs(share))) - 1) if share else 1}%}"


def dollars(usd: float) -> str:
    return f"${usd:.4f}" if 0 < usd < 0.01 else f"${usd:,.2f}"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes, rest = divmod(round(seconds), 60)
    parts = {"min": minutes, "s": rest} if minutes < 60 else {"h": minutes // 60, "min": minutes % 60}
    return " ".join(f"{number} {unit}" for unit, number in parts.items() if number)


def count(number: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith(("sh", "s")) else "s")
    return f"{number:,} {noun if number == 1 else plural}"


def first_few(names: Iterable[str]) -> str:
    ordered = sorted(names)
    return ", ".join(ordered[:FEW]) + (f" and {len(ordered) - FEW:,} more" if len(ordered) > FEW else "")


def read_text(path: Path) -> str:
    """Whatever the file holds: bytes that are not UTF-8 are replaced."""
    return path.read_text(encoding="utf-8-sig", errors="replace")


def cut_middle(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}\n[{len(text) - most:,} characters left out]\n{text[-(most // 2) :]}"
