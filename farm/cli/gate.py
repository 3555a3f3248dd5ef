"""`farm gate`: run a structural gate on documents."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from farm.errors import FarmError
from farm.gate.arckit import check_arckit
from farm.gate.markdown import MAX_BYTES, Document, parse, template_sections
from farm.text import count, one_line, read_text


class Preset(StrEnum):
    ARCKIT = "arckit"


def gate(
    name: Annotated[Preset, typer.Argument(help="The gate to run.")],
    files: Annotated[list[str], typer.Argument(help="Markdown documents, or folders to search for ARC-*.md.")],
    template: Annotated[
        Path | None, typer.Option(help="A template whose second-level headings each document must have.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Map each file to the checks that it fails.")] = False,
) -> None:
    """Run a structural gate on documents. The exit status is 1 if any of them fails."""
    sections = template_sections(_read(template)) if template else []
    verdicts = {
        file: check_arckit(_read(Path(file)), Path(file).resolve(), sections)
        for given in files
        for file in _documents(given)
    }
    failed = sum(map(bool, verdicts.values()))
    if as_json:
        print(json.dumps({file: [each.cause for each in found] for file, found in verdicts.items()}, indent=2))
    else:
        for file, failures in verdicts.items():
            print("FAIL" if failures else "PASS", one_line(file))
            for failure in failures:
                print(f"     {failure.cause}: {one_line(failure.detail)}")
        unchecked = "" if template else " Sections were not checked: give --template."
        print(f"{len(verdicts) - failed} of {count(len(verdicts), 'document')} passed the {name} gate.{unchecked}")
    raise typer.Exit(1 if failed else 0)


def _documents(given: str) -> list[str]:
    if not Path(given).is_dir():
        return [given]
    found = sorted(str(path) for path in Path(given).rglob("ARC-*.md"))
    if not found:
        raise FarmError(f"The folder {given} holds no ARC-*.md file. Name the documents to check.")
    return found


def _read(path: Path) -> Document:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise FarmError(f"{path} is larger than the {MAX_BYTES // 10**6} MB that the gate reads.")
        return parse(read_text(path))
    except OSError as error:
        raise FarmError(f"Cannot read {path}: {error.strerror}.") from error
