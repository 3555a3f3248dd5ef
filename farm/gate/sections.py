"""Whether a document has the sections that a template or a job asks for."""

import re
from collections.abc import Iterable

from farm.gate.markdown import Document, label

NUMBERING = re.compile(
    r"^\W*(?:(?i:appendix|annex|part|section)\s+\w{1,3}\s*[:.\u2013\u2014-]"
    r"|[A-Z]?\d+(?:\.\d+)*[.):]?|(?:[A-Z]|[IVX]+)[.)])\s+"
)
ASIDE = re.compile(r"\([^()]*\)")
PLACEHOLDER = re.compile(r"\[[^\]]*\]|\{[^}]*\}| Title$")
CONDITIONAL = re.compile(r"\((?:if|where|when|only|optional)\b", re.I)
BRITISH = re.compile(r"is(?=ations?\b|e[ds]?\b|ing\b)")


def template_sections(template: Document, optional: Iterable[str] = ()) -> list[str]:
    """Its second-level headings, less those that it marks as conditional or leaves to be filled in."""
    spared = set(map(_title, optional))
    return [
        text
        for level, text in template.headings
        if level == 2
        and not CONDITIONAL.search(text)
        and not PLACEHOLDER.search(ASIDE.sub("", text))
        and _title(text) not in spared
    ]


def section_faults(document: Document, wanted: Iterable[str]) -> list[str]:
    """A heading may be numbered and spelt differently, and a main heading may go on after the wanted title."""
    titles = {text: _title(text) for text in wanted}
    present = set()
    for level, text in document.headings:
        present.add(title := _title(text))
        if level <= 2 and title not in titles.values():
            present.update(title[:length] for length in range(1, len(title)))
            present.add(_title(text.rpartition(": ")[2]))
        if label(text).startswith("appendix"):
            present.add(_title("Appendices"))
    return [f'no section "{text}"' for text, title in titles.items() if title not in present]


def _title(heading: str) -> tuple[str, ...]:
    words = BRITISH.sub("iz", label(ASIDE.sub("", NUMBERING.sub("", heading)))).split()
    return tuple(word.removesuffix("s") for word in words)
