"""Step 2: choose what the next proposal aims at."""

from collections import Counter
from collections.abc import Iterable

from farm.evidence import Weakness
from farm.words import Origin, Status
from scheduler.attempt import Attempt
from scheduler.ledger import Ledger
from scheduler.memory import Memory
from scheduler.mine import mine, traces_of, worst_fixtures
from scheduler.state import Aim, Candidate, Run
from scheduler.strategies import REDO, strategy_for

RACERS = 4  # on one weakness, and more on a large farm
STUBBORN = 6  # failures on every weakness after which proposals are also left free
UNAIMED_TARGETS = 24


class Planner:
    def __init__(self, ledger: Ledger, memory: Memory) -> None:
        self._ledger, self._memory = ledger, memory
        self._weaknesses: dict[str, Weakness] | None = None
        self._worst: list[int] | None = None
        self._tries: Counter[str | None] = Counter()
        self._failures: Counter[str | None] = Counter()

    @property
    def weaknesses(self) -> dict[str, Weakness]:
        if self._weaknesses is None:
            self._weaknesses = {weakness.cause: weakness for weakness in mine(self._ledger, self._memory.mended)}
        return self._weaknesses

    def mine_again(self) -> None:
        self._weaknesses = self._worst = None

    def note_run(self, fixture: int, run: Run) -> None:
        """Call this before the ledger takes a held-in run of the best. Most change nothing that is mined."""
        cell = self._ledger.of(run.commit).get(fixture)
        if cell is None or run.score is None or cell.failed or cell.recent[-1].causes != run.causes:
            self._weaknesses = None
        self._worst = None

    def note_start(self, candidate: Candidate) -> None:
        self._tries[candidate.weakness] += candidate.origin is Origin.PROPOSAL

    def note_verdict(self, candidate: Candidate) -> None:
        if candidate.status is Status.KEEP:
            self._failures[candidate.weakness] = 0
        else:
            self._failures[candidate.weakness] += candidate.evidence.counts

    def is_narrow(self, weakness: str | None) -> bool:
        """Whether one good change is likely to use the weakness up."""
        return weakness is not None and weakness not in self._memory.broad

    def claims(self, attempt: Attempt) -> bool:
        candidate = attempt.candidate
        past_screen = candidate.status is not Status.SCREENING and not candidate.evidence.simplification
        return past_screen and self.is_narrow(candidate.weakness) and not attempt.left_its_cause

    def choose(
        self, undecided: Iterable[Candidate], attempts: Iterable[Attempt], slots: int, *, scarce: bool
    ) -> tuple[Weakness | None, int] | None:
        """The weakness most worth a proposal (None: any), and how many are at work on it already."""
        memory, attempts = self._memory, list(attempts)
        leading = any(attempt.candidate.status is not Status.SCREENING for attempt in attempts)
        if leading and memory.stale > max(2, memory.proven):
            return None  # in this job, what is proposed beside a winner is mostly overtaken by it
        at_work = Counter(candidate.weakness for candidate in undecided)
        claimed = {attempt.candidate.weakness for attempt in attempts if self.claims(attempt)}
        racers, rival = RACERS + slots // 16, 0.25 if scarce else 0.5
        choice, most = None, -1.0
        for cause, weakness in self.weaknesses.items():
            busy = at_work[cause]
            if cause in claimed or busy >= (racers if self.is_narrow(cause) else max(2, slots)):
                continue
            worth = weakness.loss * rival**busy / (1 + self._failures[cause] / 6)
            if worth > most:
                choice, most = (weakness, busy), worth
        stubborn = all(self._failures[cause] >= STUBBORN + self._failures[None] * 2 for cause in self.weaknesses)
        if stubborn and at_work[None] < (1 if self.weaknesses else max(2, slots)):
            return None, at_work[None]
        return choice

    def targets(self, weakness: Weakness | None) -> list[int]:
        """The fixtures to screen on. Each attempt starts at another, so that no one run becomes the bar."""
        if weakness is None:
            if self._worst is None:
                self._worst = worst_fixtures(self._ledger, self._ledger.best)[:UNAIMED_TARGETS]
            turn = self._tries[None] % max(1, len(self._worst) // 3)
            return self._worst[turn:] + self._worst[:turn]
        turn = self._tries[weakness.cause] % len(weakness.fixtures)
        return [*weakness.fixtures[turn:], *weakness.fixtures[:turn]]

    def aim(self, candidate: Candidate, weakness: Weakness | None, redo: int | None, *, plateaued: bool) -> Aim:
        candidate.weakness = weakness.cause if weakness else None
        candidate.targets = self.targets(weakness)
        candidate.strategy = REDO if redo else strategy_for(self._tries[candidate.weakness], plateaued=plateaued)
        traces = traces_of(self._ledger, candidate.targets, candidate.weakness)
        return Aim(candidate.number, candidate.parent_commit, weakness, candidate.strategy, traces, redo)
