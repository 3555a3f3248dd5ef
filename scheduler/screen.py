"""Step 3: a few runs where the weakness shows, to choose the candidates that are worth a proof."""

from math import exp, log

from scheduler.accept import Answer
from scheduler.contest import Contest
from scheduler.ledger import Ledger
from scheduler.memory import Memory
from scheduler.sightings import Sightings
from scheduler.state import Run

PASS_AT = 2.0  # log odds that the change works
FAIL_AT, FAIL_EARLY_AT = -2.3, -0.7  # the second where another proposal is cheaper than more runs
MOST_RUNS = 10
LEFT_BY_A_GOOD_CHANGE = 0.2  # of a cause's sightings, where causes come and go
MOST_ODDS = 3.5  # that one fixture can give, as its run may be an outlier


class RoughContest(Contest):
    """A screen proves nothing, so on one host it may compare even a timing with the parent's earlier runs."""

    def reuses(self, fixture: int) -> bool:
        ledger = self.ledger
        return super().reuses(fixture) or (ledger.timing and len(ledger.hosts) == 1 and not ledger.noise.drifting)


class Screen:
    def __init__(
        self, ledger: Ledger, memory: Memory, commit: str, parent: str, targets: list[int], cause: str | None
    ) -> None:
        self.contest = RoughContest(ledger, commit, parent, [targets], 0, selected=True)
        self.targets, self.cause = targets, cause
        self.sightings = Sightings(ledger, commit, cause, 0.15)
        self._ledger, self._memory = ledger, memory

    def next_fixture(self, *, spare: bool) -> int | None:
        contest = self.contest
        if (again := contest.rerun()) is not None:
            return again
        width = 3 if spare and not self.cause else 1
        if contest.asked - contest.done >= width or contest.asked >= self._cap():
            return None
        return self.targets[contest.asked % len(self.targets)]

    def take(self, fixture: int, runs: list[Run]) -> None:
        self.contest.take(fixture, runs)
        self.sightings.take(runs)

    def answer(self) -> Answer:
        contest = self.contest
        odds = self._odds_from_scores() + self._odds_from_cause()
        if self._ledger.often_fails:
            odds = max(odds, self._odds_from_failures())
        if contest.in_doubt():
            return Answer.OPEN
        if odds >= PASS_AT or (self.sightings.cleared and odds > 0):
            return Answer.YES
        if contest.done >= self._cap():
            return Answer.YES if odds > PASS_AT / 4 else Answer.NO
        return Answer.NO if odds <= (FAIL_EARLY_AT if self._memory.proposals_are_cheap else FAIL_AT) else Answer.OPEN

    def gains(self) -> dict[int, tuple[float, float]]:
        return {f: seen for f in self.contest.rows if (seen := self.contest.difference(f))}

    def _cap(self) -> int:
        return (
            min(MOST_RUNS, len(self.targets))
            if self._ledger.noise.exact and not self._ledger.often_fails
            else MOST_RUNS
        )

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

    def _odds_from_failures(self) -> float:
        contest, rate, left = self.contest, self._ledger.failure_rate, LEFT_BY_A_GOOD_CHANGE
        odds = (contest.done - contest.failed) * log((1 - left * rate) / (1 - rate)) + contest.failed * log(left)
        return odds if contest.estimate().value > -3 * self._ledger.noise.sigma - 1e-12 else FAIL_AT

    def _odds_from_cause(self) -> float:
        noise, memory, seen = self._ledger.noise, self._memory, self.sightings
        if not seen.readable or noise.exact:
            return 0.0
        if noise.flickers:
            left = LEFT_BY_A_GOOD_CHANGE
            return seen.gone * log((1 - left * (1 - noise.flicker)) / noise.flicker) + seen.stayed * log(left)
        if seen.gone:
            return min(log(1 / noise.flicker), MOST_ODDS)
        # A cause that stays counts against a change only as far as this job's winners have cleared theirs.
        return -min(2.0, max(0.0, log((1 + memory.cleared) / (1 + 4 * memory.uncleared)))) if seen.stayed else 0.0
