"""Column types, which give the same values on SQLite and PostgreSQL. Quick to import, unlike the tables."""

import json
from dataclasses import asdict, replace
from enum import StrEnum
from functools import cache
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Dialect, String, Text, TypeDecorator

from farm.evidence import Evidence, Scoreboard
from farm.words import Split

_adapter = cache(TypeAdapter)


class SafeText(TypeDecorator[str]):
    """Text from users, models or their programs. PostgreSQL refuses NUL, and both refuse lone surrogates."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.encode(errors="replace").decode().replace("\0", "\ufffd")


class EnumText(TypeDecorator[StrEnum]):
    impl = String
    cache_ok = True

    def __init__(self, enum: type[StrEnum]) -> None:
        super().__init__()
        self.enum = enum

    def process_result_value(self, value: Any, dialect: Dialect) -> StrEnum:
        return self.enum(value)


class JsonText(TypeDecorator[Any]):
    """JSON kept as text, since PostgreSQL's own type refuses infinities."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else json.dumps(value, separators=(",", ":"), default=asdict)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else json.loads(value)


class EvidenceJson(JsonText):
    cache_ok = True

    def process_result_value(self, value: Any, dialect: Dialect) -> Any:
        return _adapter(Evidence).validate_json(value)


class ScoreboardJson(JsonText):
    cache_ok = True

    def process_result_value(self, value: Any, dialect: Dialect) -> Any:
        scores = _adapter(Scoreboard).validate_json(value)
        if scores.sealed and not scores.gain:  # the only paired measurement that version 0.1 made
            scores.gain = replace(scores.sealed, split=Split.SEALED)
        return scores
