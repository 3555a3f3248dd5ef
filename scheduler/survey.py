"""Runs that judge no candidate: the baseline, repeats of the best, and the sealed fixtures at the end."""

from farm.evidence import Gain
from farm.words import Outcome, Purpose, Split
from scheduler.contest import Contest
from scheduler.ledger import Ledger
from scheduler.mine import worst_fixtures
from scheduler.state import Block, Run

FIRST_REPEATS = 4
REPEATS_TO_SETTLE_EXACTNESS = 8
PROPOSALS_PER_RECHECK = 10
FEWEST_SEALED, MOST_SEALED = 16, 2000


class Survey:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._root = ledger.lineage[0]
        self._panel = ledger.panel(Split.HELD_IN)
        self._due = dict.fromkeys(self._panel + ledger.panel(Split.HELD_OUT))
        self._open = self._held_in_done = self._rechecks = self._rechecks_open = 0
        self._doubts: set[int] = set()  # held-in fixtures that failed once, and run again
        self.has_score = False
        self._reaches_gate = False  # a baseline that only fails the gate has a weakness, and is not broken
        self._sealed: Contest | None = None

    @property
    def complete(self) -> bool:
        return not self._due and not self._open

    @property
    def backlog(self) -> int:
        return len(self._due)

    @property
    def can_propose(self) -> bool:
        """The last few baseline runs change little in what is mined, and are not waited for."""
        return (
            (self.has_score or self._reaches_gate) and self._held_in_done >= 0.7 * len(self._panel) and not self._doubts
        )

    @property
    def knows_noise(self) -> bool:
        unknowable = self._rechecks >= 4 * FIRST_REPEATS or (self.complete and not self.has_score)
        return unknowable or self._ledger.noise.repeats >= FIRST_REPEATS - 1

    def baseline_failure(self) -> str | None:
        """Why the baseline has no score, once that is sure."""
        cells = self._ledger.of(self._root)
        if self.has_score or self._reaches_gate or any(f in self._due or f not in cells for f in self._panel):
            return None
        if len(self._panel) < 3 and self._open:
            return None
        return next(iter(cells[self._panel[0]].recent[-1].causes), "it gave no score")

    def next_block(self, proposals: int) -> Block | None:
        ledger, noise = self._ledger, self._ledger.noise
        due = next(iter(self._due), None)
        if due is not None and (due in ledger.held_in or not self.has_score):
            return Block(Purpose.BASELINE, 0, 0, due, (self._root,))
        wanted = FIRST_REPEATS if noise.disagreements or noise.repeats < FIRST_REPEATS else REPEATS_TO_SETTLE_EXACTNESS
        learning = noise.repeats + self._rechecks_open < wanted and self._rechecks < 4 * FIRST_REPEATS
        watching = self._rechecks < FIRST_REPEATS + proposals // PROPOSALS_PER_RECHECK
        flaky = noise.flaky and self._rechecks < 3 * FIRST_REPEATS  # how often it fails is worth knowing
        if flaky or (not noise.exact and (learning or watching)):
            cells = ledger.of(ledger.best)
            fixtures = [f for f in worst_fixtures(ledger, ledger.best) if cells[f].scored]
            if fixtures:
                return Block(Purpose.RECHECK, None, 0, fixtures[self._rechecks % len(fixtures)], (ledger.best,))
        return None if due is None else Block(Purpose.BASELINE, 0, 0, due, (self._root,))

    def next_sealed(self) -> Block | None:
        contest = self._sealed_contest(self._ledger.best)
        if contest.asked >= self._sealed_runs():
            return None
        return Block(Purpose.SEALED, None, len(self._ledger.lineage), contest.next_fixture(), contest.pair())

    @property
    def sealed_done(self) -> bool:
        return self._sealed_contest(self._ledger.best).done >= self._sealed_runs()

    def sealed_gain(self) -> Gain | None:
        contest = self._sealed
        if contest is None or contest.commit != self._ledger.best or not self.sealed_done:
            return None
        if contest.done == contest.failed:
            return None
        return contest.estimate().reported(self._ledger, self._root, Split.SEALED)

    def count(self, block: Block, count: int) -> None:
        if block.purpose is Purpose.BASELINE:
            self._open += count
            if count > 0:
                self._due.pop(block.fixture, None)
            else:
                self._due[block.fixture] = None
        elif block.purpose is Purpose.RECHECK:
            self._rechecks += count
            self._rechecks_open += count
        elif self._ledger.best in block.commits:
            self._sealed_contest(self._ledger.best).ask(block.fixture, count)

    def take(self, block: Block, runs: list[Run]) -> None:
        """Call this after the ledger has the runs."""
        if block.purpose is Purpose.RECHECK:
            self._rechecks_open -= 1
        elif block.purpose is Purpose.BASELINE:
            self._open -= 1
            cell, held_in = self._ledger.of(self._root)[block.fixture], block.fixture in self._ledger.held_in
            self.has_score |= held_in and cell.scored > 0
            self._reaches_gate |= held_in and runs[0].outcome is Outcome.GATE_FAILED
            if not cell.scored and cell.failed == 1 and runs[0].outcome is not Outcome.TIMED_OUT:
                self._due[block.fixture] = None  # it may have been a fluke
                self._doubts.update([block.fixture] * held_in)
            else:
                self._doubts.discard(block.fixture)
                self._held_in_done += held_in
        elif self._ledger.best in block.commits:
            self._sealed_contest(self._ledger.best).take(block.fixture, runs)

    def _sealed_runs(self) -> int:
        size = len(self._ledger.fixtures[Split.SEALED])
        if not size or self._ledger.best == self._root:
            return 0
        return min(MOST_SEALED, size if self._ledger.noise.exact else size * -(-FEWEST_SEALED // size))

    def _sealed_contest(self, best: str) -> Contest:
        if self._sealed is None or self._sealed.commit != best:
            layers = [self._ledger.fixtures[Split.SEALED]]
            self._sealed = Contest(self._ledger, best, self._root, layers, 0, selected=False)
        return self._sealed
