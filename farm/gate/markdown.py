"""A Markdown document, reduced to the parts that gates look at."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pyromark

OPTIONS = pyromark.Options.ENABLE_TABLES | pyromark.Options.ENABLE_YAML_STYLE_METADATA_BLOCKS
INLINE = frozenset({"Emphasis", "Strong", "Link", "Image"})
MAX_BYTES = 5_000_000


class Heading(NamedTuple):
    level: int
    text: str


class Code(NamedTuple):
    language: str
    text: str


@dataclass(slots=True)
class Document:
    """Text is plain: emphasis and links are gone, and nothing inside a code block or a comment counts."""

    source: str
    headings: list[Heading] = field(default_factory=list)
    tables: list[list[list[str]]] = field(default_factory=list)  # each one's first row is its header
    code: list[Code] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)  # of prose, in order; a two-column row is "label: value"


def read_text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def parse(source: str) -> Document:
    document = Document(source)
    pieces: list[str] = []
    row: list[str] = []
    language = ""

    def take() -> str:
        text = "".join(pieces).strip()
        pieces.clear()
        return text

    for event in pyromark.events(source, options=OPTIONS):
        match event:
            case {"Text": text} | {"Code": text}:
                pieces.append(text)
            case {"End": "TableCell"}:
                row.append(take())
            case {"InlineHtml": tag}:
                pieces.append("\n" if tag.lower().startswith("<br") else "")
            case {"Start": str(tag)} | {"End": str(tag)} if tag in INLINE:
                pass
            case {"Start": {"Link": _} | {"Image": _}} | {"Html": _}:
                pass
            case {"End": "TableHead" | "TableRow"}:
                document.tables[-1].append(row)
                if len(row) == 2:
                    document.lines.append(f"{row[0].rstrip(':')}: {row[1]}")
                row = []
            case {"End": {"Heading": level}}:
                document.headings.append(Heading(int(level[1]), take()))
            case {"End": "CodeBlock"}:
                document.code.append(Code(language, take()))
            case {"End": {"MetadataBlock": _}}:
                take()
            case _:
                if pieces:
                    document.lines += take().splitlines()
                match event:
                    case {"Start": {"Table": _}}:
                        document.tables.append([])
                    case {"Start": {"CodeBlock": kind}}:
                        language = "" if kind == "Indented" else kind["Fenced"].lower().partition(" ")[0]
    return document


def label(text: str) -> str:
    """A label or heading as it is compared: its words, in lower case."""
    return " ".join(re.findall(r"[^\W_]+", text.casefold().replace("&", " and ")))
