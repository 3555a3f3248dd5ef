"""The arithmetic of a Wardley map: its code block and its component tables must be in range, and agree."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from farm.gate.markdown import Document, label

STAGES = ("Genesis", "Custom", "Product", "Commodity")
BOUNDS = (0.25, 0.50, 0.75)
NUMBER = r"-?(?:\d+\.?\d*|\.\d+)"
DECLARATION = re.compile(rf"^[ \t]*(?:component|anchor) (.+?)\[\s*({NUMBER})\s*,\s*({NUMBER})\s*\]", re.M)


class Component(NamedTuple):
    name: str
    visibility: float
    evolution: float
    stage: str = ""

    @property
    def place(self) -> list[float]:
        return [self.visibility, self.evolution]


def stage_of(evolution: float) -> str:
    return STAGES[bisect_right(BOUNDS, evolution)]


def map_faults(document: Document) -> Iterator[str]:
    maps = [
        [Component(name.strip(), float(y), float(x)) for name, y, x in DECLARATION.findall(block.text)]
        for block in document.code
        if block.language in ("wardley", "owm")
    ]
    drawn = [component for components in maps for component in components]
    listed = list(_listed(document))
    if not drawn:
        yield "no wardley or owm code block declares a component"
    if not listed:
        yield "no table lists components with their Visibility, Evolution and Stage"
    for component in drawn + listed:
        if not all(0 <= value <= 1 for value in component.place):
            yield f"{component.name} is at {component.place}, outside [0, 1]"
    places: dict[str, list[list[float]]] = {}  # a document may draw the present and the future
    for component in drawn:
        places.setdefault(label(component.name), []).append(component.place)
    for component in listed:
        due = stage_of(component.evolution)
        if due.lower() not in component.stage.lower():  # one in transit names two stages
            yield f'{component.name} has evolution {component.evolution}, which is {due}, not "{component.stage}"'
        on_map = places.get(label(component.name))
        if on_map and component.place not in on_map:
            yield f"{component.name} is at {component.place} in the table and {on_map[0]} on the map"
    if drawn and listed and not any(label(component.name) in places for component in listed):
        yield "the map and the tables have no component in common"


def _listed(document: Document) -> Iterator[Component]:
    for header, *rows in document.tables:
        columns = [
            next((index for index, cell in enumerate(header) if label(cell).endswith(word)), None)
            for word in ("visibility", "evolution", "stage")
        ]
        if None in columns:
            continue
        names = next((index for index, cell in enumerate(header) if "component" in label(cell)), 0)
        for row in rows:
            visibility, evolution, stage = (row[index] for index in columns if index is not None)
            y, x = re.match(NUMBER, visibility), re.match(NUMBER, evolution)
            if y and x:
                yield Component(row[names], float(y[0]), float(x[0]), stage)
