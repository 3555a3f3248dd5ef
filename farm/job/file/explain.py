"""Says in the job file's own words what is wrong with a key, and how to mend it."""

import json
from collections.abc import Iterator
from difflib import get_close_matches
from typing import get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from farm.job.spec import JobSpec

Key = tuple[str, ...]
ANY_NAME = "*"
MISSING = {
    "goal": 'say what should get better, as in goal = "Parse the logs faster."',
    "edit": 'list what a candidate may change, as in edit = ["src/**"]',
    "evaluate": 'add a table [evaluate] with a command that prints a score, as in run = "python bench.py"',
}
WANTED = {
    "string_type": "text in quotes",
    "int_type": "a whole number, with no quotes or unit",
    "float_type": "a number, with no quotes or unit",
    "finite_number": "a finite number",
    "bool_type": "true or false, with no quotes",
    "list_type": 'a list, as in ["a", "b"]',
    "dict_type": "a table",
    "model_type": "a table",
}
# What other tools call our keys, where the spelling is too far off to be guessed.
SYNONYMS = {
    "budget": "stop.usd",
    "cost": "stop.usd",
    "iterations": "stop.candidates",
    "files": "edit",
    "scope": "edit",
    "objective": "goal",
    "train": "fixtures.held_in",
    "test": "fixtures.held_out",
    "evaluate.command": "evaluate.run",
    "evaluate.cmd": "evaluate.run",
}


def explain(error: ValidationError) -> list[str]:
    """One line for each problem. A key that is missing only because it is misspelt is named once."""
    details = error.errors()
    meant = {_nearest(_key(detail)) for detail in details if detail["type"] == "extra_forbidden"}
    return [_line(detail) for detail in details if not (detail["type"] == "missing" and _key(detail) in meant)]


def known_keys(model: type[BaseModel] = JobSpec, above: Key = ()) -> Iterator[Key]:
    for name, field in model.model_fields.items():
        key = (*above, name)
        yield key
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from known_keys(kind, (*key, ANY_NAME) if get_origin(field.annotation) is dict else key)


def _key(detail: ErrorDetails) -> Key:
    return tuple(part for part in detail["loc"] if isinstance(part, str))


def _line(detail: ErrorDetails) -> str:
    key, kind = _key(detail), detail["type"]
    name = ".".join(key)
    if kind == "extra_forbidden":
        return f"{name}: unknown key. {_suggestion(key)}"
    if kind == "json_invalid":
        return "A value is nested too deeply, or is too large, for a job file."
    if kind == "missing":
        return f"{name}: missing; {MISSING.get(name, 'add it')}."
    if kind == "value_error":
        return f"{name}: {detail['msg'].removeprefix('Value error, ')}."
    wanted = f"should be {WANTED[kind]}" if kind in WANTED else detail["msg"].removeprefix("Input ")
    return f"{name}: {wanted}, but is {json.dumps(detail['input'], default=str)[:80]}."


def _siblings(key: Key) -> list[str]:
    return [
        known[-1]
        for known in known_keys()
        if len(known) == len(key)
        and all(ours in (theirs, ANY_NAME) for ours, theirs in zip(known[:-1], key, strict=False))
    ]


def _nearest(key: Key) -> Key | None:
    word, siblings = key[-1].strip().lower().replace("-", "_"), _siblings(key)
    if word in siblings:
        return (*key[:-1], word)
    if synonym := SYNONYMS.get(".".join(key)) or SYNONYMS.get(word):
        return tuple(synonym.split("."))
    everywhere = sorted((known for known in known_keys() if ANY_NAME not in known), key=len)
    if same_word := [known for known in everywhere if known[-1] == word]:
        return same_word[0]
    if close := get_close_matches(word, siblings, n=1):
        return (*key[:-1], close[0])
    return next((known for known in everywhere if get_close_matches(word, known[-1:], cutoff=0.8)), None)


def _suggestion(key: Key) -> str:
    nearest = _nearest(key)
    if not nearest:
        return f"The keys here are {', '.join(_siblings(key))}."
    if nearest[:-1] == key[:-1]:
        return f"Did you mean `{nearest[-1]}`?"
    place = f"under [{'.'.join(nearest[:-1])}]" if nearest[:-1] else "at the top of the file, above every table"
    return f"Did you mean `{nearest[-1]}`, {place}?"
