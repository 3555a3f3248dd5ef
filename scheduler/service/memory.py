"""What Job.search holds: the search's own state, and the service's."""

from typing import Any

from pydantic import BaseModel

from scheduler.state import Keep


class ForkNote(BaseModel):
    """What a fork's proposers are told of its parent."""

    experiment: int
    advice: str
    kept_elsewhere: list[str]


class Memory(BaseModel):
    search: dict[str, Any] = {}
    revision: int | None = None  # of the job, when the search last read its rules
    keeps: list[Keep] = []
    inverted: list[int] = []  # the keeps that forks were started to do without
    returned: list[int] = []  # the forks whose result has come back
    fork: ForkNote | None = None  # set on a fork, as is the next
    banned: str | None = None  # the fingerprint of the change that it does without
