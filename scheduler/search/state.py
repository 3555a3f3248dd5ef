"""What the search is told, what it asks for, and what it remembers."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from farm.evidence import Evidence, Gain, Weakness
from farm.words import JobState, Origin, Outcome, Purpose, Split, Status
from scheduler.proof.bet import ErrorBudget
from scheduler.proof.rule import Terms, Verdict

REDO = "redo"  # the strategy of making a change again
HELPED = (Status.KEEP, Status.PROMISING, Status.PROVING, Status.INTERESTING)  # these are in the code of the tip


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
    round: int  # a stored tag: a screen's `Candidate.round`, a pair's serial number, or a survey's `History.clearings`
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
    last: bool = False  # it may take all that the job has left


@dataclass(frozen=True, slots=True)
class TriedChanges:
    """Those that the last proof left on the tip."""

    numbers: list[int] = field(default_factory=list)
    gain: Gain | None = None
    final: bool = False  # another proof of them could tell no more
    too_small: bool = False  # their gain is real, and under min_delta


@dataclass(slots=True)
class Bisection:
    """The search for the change at fault, after a proof has failed. Its counts start at the bottom of the tip."""

    harmless: int = 0
    suspects: int = 0  # the fault lies among so many; none if there is no search
    verdict: Verdict | None = None  # of the proof that they failed

    @property
    def middle(self) -> int:
        return max(1, (self.harmless + self.suspects) // 2)

    @property
    def has_culprit(self) -> bool:
        """It is the last of the suspects."""
        return self.suspects == self.harmless + 1

    def acquit(self, count: int) -> None:
        """If that clears the last suspect, the failure was bad luck, and the search is over."""
        self.harmless, self.suspects = (count, self.suspects) if count < self.suspects else (0, 0)

    def blame(self, count: int, verdict: Verdict) -> None:
        self.suspects, self.verdict = count, verdict

    def note_landing(self, count: int) -> None:
        self.harmless, self.suspects = 0, max(0, self.suspects - count)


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
    bisection: Bisection = field(default_factory=Bisection)
    tried: TriedChanges = field(default_factory=TriedChanges)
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
