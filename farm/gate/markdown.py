"""A Markdown document, reduced to the parts that gates look at."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyromark

OPTIONS = pyromark.Options.ENABLE_TABLES | pyromark.Options.ENABLE_YAML_STYLE_METADATA_BLOCKS
INLINE = frozenset({"Emphasis", "Strong", "Link", "Image"})
MAX_BYTES = 5_000_000


class Heading(NamedTuple):
    level: int
    text: str


class CodeBlock(NamedTuple):
    language: str
    text: str


@dataclass(slots=True)
class Document:
    """Text is plain: emphasis and links are gone, and nothing inside a code block or a comment counts."""

    source: str
    headings: list[Heading] = field(default_factory=list)
    tables: list[list[list[str]]] = field(default_factory=list)  # each one's first row is its header
    code: list[CodeBlock] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)  # of prose, in order; a two-column row is "label: value"


def parse(source: str) -> Document:
    reader = _Reader(Document(source))
    for name, value in map(_unpack, pyromark.events(source, options=OPTIONS)):
        if name in ("Text", "Code"):
            reader.pieces.append(value)
        elif name == "InlineHtml":
            reader.pieces.append("\n" if value.lower().startswith("<br") else "")
        elif name in ("Start", "End"):
            tag, detail = _unpack(value)
            if tag not in INLINE:
                (reader.start if name == "Start" else reader.end)(tag, detail)
        elif name != "Html":
            reader.end_line()
    return reader.document


def _unpack(item: Any) -> tuple[str, Any]:
    """An event or a tag is a bare name, or one name with its value. This is several times faster than `match`."""
    return next(iter(item.items())) if type(item) is dict else (item, None)


class _Reader:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.pieces: list[str] = []
        self._row: list[str] = []
        self._language = ""

    def start(self, tag: str, detail: Any) -> None:
        self.end_line()
        if tag == "Table":
            self.document.tables.append([])
        elif tag == "CodeBlock":
            self._language = "" if detail == "Indented" else detail["Fenced"].lower().partition(" ")[0]

    def end(self, tag: str, detail: Any) -> None:
        if tag == "TableCell":
            self._row.append(self._take())
        elif tag in ("TableHead", "TableRow"):
            row, self._row = self._row, []
            self.document.tables[-1].append(row)
            if len(row) == 2:
                self.document.lines.append(f"{row[0].rstrip(':')}: {row[1]}")
        elif tag == "Heading":
            self.document.headings.append(Heading(int(detail[1]), self._take()))
        elif tag == "CodeBlock":
            self.document.code.append(CodeBlock(self._language, self._take()))
        elif tag == "MetadataBlock":
            self._take()
        else:
            self.end_line()

    def end_line(self) -> None:
        if self.pieces:
            self.document.lines += self._take().splitlines()

    def _take(self) -> str:
        text = "".join(self.pieces).strip()
        self.pieces.clear()
        return text


def normalise(text: str) -> str:
    """A label or heading as it is compared: its words, in lower case."""
    return " ".join(re.findall(r"[^\W_]+", text.casefold().replace("&", " and ")))


# Whether a document has the sections that a template or a job asks for.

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
    not_required = set(map(_title, optional))
    return [
        text
        for level, text in template.headings
        if level == 2
        and not CONDITIONAL.search(text)
        and not PLACEHOLDER.search(ASIDE.sub("", text))
        and _title(text) not in not_required
    ]


def section_problems(document: Document, wanted: Iterable[str]) -> list[str]:
    """A heading may be numbered and spelt differently, and a main heading may go on after the wanted title."""
    titles = {text: _title(text) for text in wanted}
    present = set()
    for level, text in document.headings:
        present.add(title := _title(text))
        if level <= 2 and title not in titles.values():
            present.update(title[:length] for length in range(1, len(title)))
            present.add(_title(text.rpartition(": ")[2]))
        if normalise(text).startswith("appendix"):
            present.add(_title("Appendices"))
    return [f'no section "{text}"' for text, title in titles.items() if title not in present]


def _title(heading: str) -> tuple[str, ...]:
    words = BRITISH.sub("iz", normalise(ASIDE.sub("", NUMBERING.sub("", heading)))).split()
    return tuple(word.removesuffix("s") for word in words)
