"""What the search is told, what it asks for, and what it remembers."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from farm.evidence import Evidence, Gain, Weakness
from farm.words import JobState, Origin, Outcome, Purpose, Split, Status
from scheduler.proof.bet import ErrorBudget
from scheduler.proof.rule import Terms, Verdict

REDO = "redo"  # the strategy of making a change again


@dataclass(frozen=True, slots=True)
class Fixture:
    """Without its content."""

    id: int
    split: Split
    weight: float = 1


@dataclass(slots=True)
class Trial:
    """Without its text."""

    id: int
    commit: str
    outcome: Outcome
    score: float | None
    causes: tuple[str, ...] = ()
    metrics: dict[str, float] = field(default_factory=dict)
    seconds: float = 0
    cost_usd: float = 0


@dataclass(slots=True, eq=False)
class TrialRequest:
    """Run these commits on one fixture, in this order, in one slot."""

    purpose: Purpose
    experiment: int | None
    round: int  # a screen's round, or a pair's serial number
    fixture: int
    commits: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Strategies:
    """The names of the ways to look for a change, which proposals on one weakness take in turn."""

    usual: tuple[str, ...] = ("repair",)
    after_a_plateau: tuple[str, ...] = ("inversion",)


@dataclass(slots=True, eq=False)
class ProposalRequest:
    experiment: int
    parent: str
    weakness: Weakness | None
    strategy: str
    traces: tuple[int, ...]  # the held-in trials to show
    redo: int | None = None  # a change that helped and no longer applies, to be made again on this parent


@dataclass(slots=True, eq=False)
class ReviewRequest:
    experiment: int
    parent: str
    commit: str


WorkRequest = TrialRequest | ProposalRequest | ReviewRequest


@dataclass(frozen=True, slots=True)
class Edit:
    """What the search needs to know of a diff."""

    commit: str
    fingerprint: str  # equal for the same change made twice
    simpler: bool = False  # it makes the files clearly shorter


class Code(Protocol):
    def apply(self, commit: str, base: str, onto: str) -> str | None:
        """A child of `onto` with the change from `base` to `commit`; None on a conflict, or if nothing changes."""


@dataclass(slots=True)
class Expectation:
    """What the climb expects of a change over a whole split, in the metric's units."""

    gain: float = 0
    variance: float = 0  # of that gain from one fixture to the next
    held_out: bool = True  # held-out has room to show it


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
    round: int = 0  # rises each time that it is screened anew
    shown: list[int] = field(default_factory=list)  # the fixtures in its brief
    targets: list[int] = field(default_factory=list)  # the fixtures that it is screened on
    mends: list[str] = field(default_factory=list)  # the causes that went away there
    parents: dict[str, str] = field(default_factory=dict)  # of each commit that it has been
    expected: Expectation = field(default_factory=Expectation)
    reviewed: bool = False


@dataclass(frozen=True, slots=True)
class Keep:
    """One step of a branch: a visible commit whose parent is the step before."""

    experiment: int
    commit: str


@dataclass(frozen=True, slots=True)
class Ending:
    state: JobState
    reason: str


@dataclass(slots=True)
class OpenProof:
    numbers: list[int]
    terms: Terms
    expected_pairs: int
    first_round: int
    first_unseen: int  # of the held-in fixtures in the job's order: the proof draws from here on


@dataclass(slots=True)
class Memory:
    """What is stored with the job. All else is rebuilt from its experiments and trials."""

    lineage: list[str]  # the baseline's commit, then the best after each landing
    best_number: int = 0
    tip: list[int] = field(default_factory=list)  # the changes stacked on the best, in their order
    solo: list[int] = field(default_factory=list)  # changes that wait to be proven alone, beside the tip
    redo: list[int] = field(default_factory=list)
    cleared: dict[str, int] = field(default_factory=dict)  # causes that the tip has mended, numbered in order
    beliefs: dict[str, list[float]] = field(default_factory=dict)  # for each question, the changes of each kind so far

    errors: ErrorBudget = field(default_factory=ErrorBudget)
    proof: OpenProof | None = None
    rounds: int = 0  # serial numbers given to pairs so far
    climbed: int = 0  # runs that the climb had made when the last proof began
    # After a failed proof: the tip's first changes that were found harmless, and those among which the fault lies.
    bisect_good: int = 0
    bisect_bad: int = 0
    bisect_verdict: Verdict | None = None
    tried: list[int] = field(default_factory=list)  # the changes of the last proof, if it left them on the tip
    tried_gain: Gain | None = None
    tried_last: bool = False  # it had all that was left, so there is no point in another
    too_small: bool = False  # that proof showed a real gain under min_delta
    guard_room: dict[str, float] = field(default_factory=dict)

    ending: Ending | None = None
    at_once: bool = False
    measure_round: int | None = None  # of the last measurement's first pair
    counted_from: int = 1  # streaks begin here, after a job that had ended is continued


@dataclass(slots=True)
class Changes:
    """All that must be stored, in one transaction, since the last time it was asked for."""

    candidates: dict[int, Candidate] = field(default_factory=dict)
    keeps: list[Keep] = field(default_factory=list)
    unwanted: list[WorkRequest] = field(default_factory=list)


@dataclass(slots=True)
class Saved:
    """A job's stored past, from which its search carries on."""

    memory: dict[str, Any]  # as `Search.memory()` gave it
    candidates: list[Candidate]
    finished: list[tuple[TrialRequest, list[Trial]]]  # in the order in which they finished
    pending: list[WorkRequest]
    proposal_costs: list[float] = field(default_factory=list)
