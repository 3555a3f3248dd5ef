"""The ids that a requirements document or a risk register gives its entries."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from farm.gate.markdown import Document


class Scheme(NamedTuple):
    prefixes: str
    well_formed: str
    required: tuple[str, ...]  # patterns of prefixes, each of which must be in use
    example: str


SCHEMES = {
    "REQ": Scheme(
        "BR|FR|NFR|INT|DR",
        r"[A-Z]+(?:-[A-Z][A-Z0-9]*)?-\d+(?:[a-z]|\.\d+)?",
        ("BR", "FR", "NFR"),
        "FR-001 or NFR-SEC-001",
    ),
    "RISK": Scheme("R|RISK", r"[A-Z]+(?:-[A-Z]+)?-\d+[a-z]?", ("R|RISK",), "R-001"),
}


def id_faults(document: Document, doc_type: str) -> Iterator[str]:
    scheme = SCHEMES.get(doc_type)
    if not scheme:
        return
    entry = re.compile(rf"(?:[\d.]+ )?(?:Risk |Requirement )?((?:{scheme.prefixes})-[\w.-]*\w)(?=$|[:.\s])")
    headed = _ids(entry, [heading.text for heading in document.headings])
    # Tables and prose also cite ids, so they define only the kinds that have no headings.
    tabled = [
        _ids(entry, [row[0] for row in rows])
        for header, *rows in document.tables
        if re.search(r"\bID\b", header[0], re.I) or not headed
    ]
    everywhere = headed + [each for ids in tabled for each in ids] + _ids(entry, document.lines)
    for prefix in scheme.required:
        if not any(re.match(rf"(?:{prefix})-", each) for each in everywhere):
            yield f"no entry has an id that starts with {prefix.replace('|', '- or ')}-"
    kinds_headed = {each.partition("-")[0] for each in headed}
    for ids in [headed, *([each for each in ids if each.partition("-")[0] not in kinds_headed] for ids in tabled)]:
        for each, times in Counter(ids).items():
            if not re.fullmatch(scheme.well_formed, each):
                yield f"{each} is not an id like {scheme.example}"
            elif times > 1:
                yield f"{each} is defined {times} times"


def _ids(entry: re.Pattern[str], texts: list[str]) -> list[str]:
    return [match[1] for text in texts if (match := entry.match(text))]
