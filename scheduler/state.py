"""What the search is told, what it asks for, and what it remembers. Nothing here does I/O."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from farm.evidence import Evidence, Weakness
from farm.words import JobState, Origin, Outcome, Purpose, Split, Status


@dataclass(frozen=True, slots=True)
class Case:
    """A fixture, without its content."""

    id: int
    split: Split
    weight: float = 1


@dataclass(slots=True)
class Run:
    """A trial, without its text."""

    id: int
    commit: str
    outcome: Outcome
    score: float | None
    causes: tuple[str, ...] = ()
    metrics: dict[str, float] | None = None
    seconds: float = 0
    cost_usd: float = 0
    host: str = ""


@dataclass(slots=True, eq=False)
class Block:
    """An order to run these commits on one fixture, in this order, in one slot."""

    purpose: Purpose
    experiment: int | None
    round: int
    fixture: int
    commits: tuple[str, ...]


@dataclass(slots=True, eq=False)
class Aim:
    """An order for one proposal."""

    experiment: int
    parent: str
    weakness: Weakness | None
    strategy: str
    traces: tuple[int, ...]  # held-in trials to show: those of the weakness, or the worst
    redo: int | None = None  # a proven change that no longer applies, to be made again on this parent


@dataclass(frozen=True, slots=True)
class Edit:
    """What the search needs to know of a change."""

    commit: str
    fingerprint: str  # equal for the same change made twice
    simpler: bool = False  # it makes the files clearly shorter
    quotes_fixture: bool = False  # it adds text from a held-in fixture


@dataclass(frozen=True, slots=True)
class Applied:
    commit: str
    clean: bool  # False where both sides inserted at one place, and both insertions were kept


class Code(Protocol):
    def apply(self, commit: str, base: str, onto: str) -> Applied | None:
        """A child of `onto` with the change from `base` to `commit`; None on a conflict, or if nothing changes."""


@dataclass(slots=True)
class Candidate:
    """An experiment, as the search sees it."""

    number: int
    origin: Origin
    status: Status
    parent: int | None = None
    parent_commit: str = ""
    commit: str | None = None
    weakness: str | None = None
    strategy: str = ""
    reason: str = ""
    evidence: Evidence = field(default_factory=Evidence)
    fingerprint: str = ""
    simpler: bool = False
    quotes_fixture: bool = False
    landed_at: int = 0  # its landing's place in the lineage of bests
    round: int = 0  # rises each time that it must earn its place again
    targets: list[int] = field(default_factory=list)
    stake: float = 0  # of the error budget, while its proof runs


@dataclass(frozen=True, slots=True)
class Keep:
    """One step of the best branch: a visible commit whose parent is the step before."""

    experiment: int
    commit: str


@dataclass(frozen=True, slots=True)
class Ending:
    state: JobState
    reason: str


@dataclass(slots=True)
class Changes:
    """All that must be stored, in one transaction, since the last time it was asked for."""

    candidates: dict[int, Candidate] = field(default_factory=dict)
    keeps: list[Keep] = field(default_factory=list)
    unwanted: list[Block | Aim] = field(default_factory=list)  # orders to cancel


@dataclass(slots=True)
class Saved:
    """A job's stored past, from which its search carries on."""

    memory: dict[str, Any]  # as `Search.memory()` gave it; empty for a new job
    candidates: list[Candidate]
    finished: list[tuple[Block, list[Run]]]  # in the order in which they finished
    pending: list[Block | Aim]
    proposal_costs: list[float] = field(default_factory=list)
