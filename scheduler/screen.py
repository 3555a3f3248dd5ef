"""Step 3: a few runs where the weakness shows, to choose the candidates that are worth a proof."""

from math import exp, log

from scheduler.accept import Answer
from scheduler.contest import Contest
from scheduler.ledger import Ledger
from scheduler.memory import Memory
from scheduler.state import Run

PASS_AT, FAIL_AT = 2.0, -2.0  # log odds that the change works
MOST_RUNS = 10
MOST_ODDS = 3.5  # that one fixture can give, as its run may be an outlier


class Screen:
    def __init__(
        self, ledger: Ledger, memory: Memory, commit: str, parent: str, targets: list[int], cause: str | None
    ) -> None:
        self.contest = Contest(ledger, commit, parent, [targets], 0, selected=True)
        self.targets, self.cause = targets, cause
        self.gone = self.stayed = 0
        self.odds = 0.0
        self._ledger, self._memory = ledger, memory

    @property
    def cleared(self) -> bool:
        """Whether the cause went away, in a job where causes don't do so by themselves."""
        return self.gone > 0 and self._cause_tells

    @property
    def _cause_tells(self) -> bool:
        return bool(self.cause) and self.cause not in self._ledger.labelled and not self._ledger.noise.flickers

    def next_fixture(self, *, spare: bool) -> int | None:
        contest = self.contest
        if (again := contest.rerun()) is not None:
            return again
        width = (1 if self.cause else 2) + (2 if spare and not self.cause else 0)
        if contest.asked - contest.done >= width or contest.asked >= self._cap():
            return None
        return self.targets[contest.asked % len(self.targets)]

    def take(self, fixture: int, runs: list[Run]) -> None:
        self.contest.take(fixture, runs)
        for run in runs:
            if self.cause and run.commit == self.contest.commit and run.score is not None:
                self.stayed += self.cause in run.causes
                self.gone += self.cause not in run.causes

    def answer(self) -> Answer:
        contest = self.contest
        self.odds = self._odds_from_scores() + self._odds_from_cause()
        if contest.in_doubt():
            return Answer.OPEN
        if self.odds >= PASS_AT:
            return Answer.YES
        if contest.done >= self._cap():
            return Answer.YES if self.odds > PASS_AT / 4 else Answer.NO
        return Answer.NO if self.odds <= FAIL_AT else Answer.OPEN

    def gains(self) -> dict[int, tuple[float, float]]:
        return {f: seen for f in self.contest.rows if (seen := self.contest.difference(f))}

    def _cap(self) -> int:
        return min(MOST_RUNS, len(self.targets)) if self._ledger.noise.exact else MOST_RUNS

    def _odds_from_scores(self) -> float:
        """A change that works helps only some of its targets, so one that it leaves alone says little."""
        contest, sigma = self.contest, self._ledger.noise.sigma
        effect = self._memory.expected_effect(sigma)
        hit = (
            (0.9 if self._ledger.timing else 1.0)
            if len(self.targets) == 1
            else self._memory.hit_rate(self.cause is not None)
        )
        odds = 0.0
        for fixture, row in contest.rows.items():
            if contest.reference_fails(fixture):
                here = MOST_ODDS if row.scored else -MOST_ODDS if row.failed else 0.0
            elif not (seen := contest.difference(fixture)):
                continue
            elif self._ledger.noise.disagreements:
                here = effect * (seen[0] - effect / 2) / (seen[1] * sigma * sigma)
            else:
                here = 2 * MOST_ODDS if seen[0] > 0 else -2 * MOST_ODDS
            odds += log(1 - hit + hit * exp(max(-2 * MOST_ODDS, min(here, 2 * MOST_ODDS))))
        return odds if sigma == 0 else min(odds, MOST_ODDS * contest.done)

    def _odds_from_cause(self) -> float:
        noise, memory = self._ledger.noise, self._memory
        if not self.cause or self.cause in self._ledger.labelled or noise.exact:
            return 0.0
        if noise.flickers:
            return self.gone * log(0.95 / max(noise.flicker, 0.1)) + self.stayed * log(0.05 / (1.01 - noise.flicker))
        if self.gone:
            return min(log(1 / noise.flicker), MOST_ODDS)
        # A cause that stays counts against a change only as far as this job's winners have cleared theirs.
        return -min(2.0, max(0.0, log((1 + memory.cleared) / (1 + 4 * memory.uncleared)))) if self.stayed else 0.0
