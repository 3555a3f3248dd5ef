"""The checks that a job file's gate declares, on the documents that a trial wrote."""

import re
from collections.abc import Iterator
from pathlib import PurePath

from farm.gate.arckit import as_failure, check_arckit
from farm.gate.markdown import Document, normalise, section_problems, template_sections
from farm.job.spec import GateSpec
from farm.messages import Failure


def check_document(gate: GateSpec, document: Document, path: PurePath, template: Document | None) -> list[Failure]:
    sections = template_sections(template, gate.optional) if template else []
    if gate.preset:
        failures = check_arckit(document, path, sections)
    else:
        failures = as_failure("sections", section_problems(document, sections))
    unmatched = [pattern for pattern in gate.patterns if not re.search(pattern, document.source, re.MULTILINE)]
    return [
        *failures,
        *as_failure("headings", section_problems(document, gate.headings)),
        *as_failure("fields", (f'no table gives "{name}"' for name in _missing_fields(document, gate.fields))),
        *as_failure("patterns", (f"nothing matches {pattern}" for pattern in unmatched)),
    ]


def _missing_fields(document: Document, fields: list[str]) -> Iterator[str]:
    """A field is a row's label with a value beside it, or a column's with a value under it."""
    given = set()
    for header, *rows in document.tables if fields else ():
        given |= {normalise(row[0]) for row in rows if any(row[1:])}
        given |= {normalise(cell) for index, cell in enumerate(header) if any(row[index] for row in rows)}
    return (name for name in fields if normalise(name) not in given)
