"""Step 4: show on fresh pairs of runs that the change has an effect that luck does not explain."""

from math import ceil, exp, log
from statistics import fmean, median

from scheduler.accept import Answer
from scheduler.contest import Contest
from scheduler.ledger import Ledger
from scheduler.memory import Memory
from scheduler.odds import Odds
from scheduler.state import Run

MOST_PAIRS = 300
GIVE_UP_AT = -2.5  # log odds of an effect worth finding
CLEAR_EFFECT = 1.6  # in standard deviations of one run


class Proof:
    def __init__(
        self,
        ledger: Ledger,
        memory: Memory,
        contest: Contest,
        hints: dict[int, tuple[float, float] | None],
        *,
        likely: bool,
    ) -> None:
        """`hints` has each target fixture, with the screen's gain there. It guides the bets, and proves nothing."""
        self.contest = contest
        self.pairs = self.pending = self.wins = self.rescues = 0
        self._ledger, self._likely = ledger, likely
        noise = ledger.noise
        self._effect = memory.expected_effect(noise.sigma)
        self._on_failures = ledger.often_fails
        self._promise = 0.0
        self._promise_of_failures = 0.0 if self._on_failures else GIVE_UP_AT
        # For each target, the weighted sum of its gains and the sum of the weights: a pair weighs 1.
        self._belief = {f: [0.5 * self._effect, 0.6] for f in hints}
        self._overall = [self._effect, 1.0]
        for fixture, hint in hints.items():
            if hint:
                self._believe(fixture, hint[0], 0.7)
        self._ranked = self.effect > CLEAR_EFFECT * noise.sigma and not noise.two_valued
        self._odds = Odds(ranked=self._ranked, outliers=ledger.timing, failures_apart=self._on_failures)

    @property
    def effect(self) -> float:
        """The likely gain on a target."""
        return self._overall[0] / self._overall[1]

    @property
    def odds(self) -> float:
        return exp(self._odds.log)

    @property
    def mends_failures(self) -> bool:
        return self._odds.rests_on_failures if self._on_failures else self.rescues >= max(2, self.wins / 2)

    def pairs_to_go(self, stake: float) -> int:
        if exact_wins := self._exact_wins():
            return max(1, exact_wins - self.wins)
        size = max(self.effect, 0) / max(self._ledger.noise.sigma, 1e-9)
        growth = min(1.1 if self._ranked else 0.62, 0.02 + size * size / 5)
        return max(1, ceil((-log(stake) - self._odds.log) / growth))

    def clearest(self) -> tuple[int, float]:
        """The target that gave the most evidence, and the gain there."""
        fixture, row = max(self.contest.rows.items(), key=lambda item: sum(item[1].pairs))
        return fixture, median(row.pairs) if self._ledger.timing and row.pairs else fmean(row.pairs or [0])

    def drags(self, stake: float) -> bool:
        return self.pairs > 3 and self.effect < 0.6 * self._effect and self.pairs_to_go(stake) > 10

    def next_fixture(self, stake: float, *, spare: bool) -> int | None:
        if (again := self.contest.rerun()) is not None:
            return again
        wanted = self.pairs_to_go(stake)
        width = wanted + 1 if spare else min(wanted, (5 if self._likely else 3) + max(0, round(2 * self._odds.log)))
        if self.pending >= min(width, 8 + self.pairs, MOST_PAIRS - self.pairs):
            return None
        # Ranks need their runs on one fixture. Without them, runs spread over the targets also measure the gain.
        rows, spread = self.contest.rows, 0.0 if self._ranked or self._exact_wins() else 0.2 * self._effect
        loyalty = 0.4 * self._effect * self._ranked

        by_passes = self._likely and self._ledger.noise.two_valued and not self._ledger.noise.exact

        def worth(fixture: int) -> float:
            asked = rows[fixture].asked if fixture in rows else 0
            if by_passes:
                return self._room(fixture)
            return self._expected(fixture) - spread * asked + loyalty * (asked > 0)

        return max(self._belief, key=worth)

    def take(self, fixture: int, runs: list[Run]) -> None:
        """Call this before the ledger takes the runs: a bet must not depend on its own outcome."""
        first, second = (self._ledger.value(run) for run in runs)
        mine, theirs = (first, second) if runs[0].commit == self.contest.commit else (second, first)
        self.pairs += 1
        if mine is None or theirs is None:
            expected = self.contest.reference_fails(fixture)
            won = (mine is not None) - (theirs is not None)
            self._odds.bet_on_failure(won, 0.9 if expected else 0.75 if self._on_failures else 0.3)
            if self._on_failures:
                self._promise_of_failures += 0.5 * (won > 0) - 1.2 * (mine is None)
            self.rescues += won
            self.wins += won > 0 and expected
            self._promise += (0.5 if won > 0 else -0.7) if expected else 0
            return
        gain, sigma = mine - theirs, max(self._ledger.noise.sigma, 1e-9)
        hoped = max((self._expected(fixture) + self.effect) / 2, 0.3 * self._effect)
        self._odds.bet(fixture, mine, theirs, hoped=hoped, sigma=sigma)
        least = min((0.5 if self._likely else 0.8) * self._effect, 1.3 * sigma)
        self._promise += max(-1.5, min(1.5, least * (gain - least / 2) / (2 * sigma * sigma)))
        self.wins += gain > 0
        self._believe(fixture, max(-sigma, min(gain, self._effect + 3 * sigma)) if self._ledger.timing else gain, 1)

    def answer(self, stake: float) -> Answer:
        exact_wins = self._exact_wins()
        if self._odds.log >= -log(stake) or (exact_wins and self.wins >= exact_wins):
            return Answer.YES
        exact = self._ledger.noise.exact
        no_gain = self.pairs - self.wins > 3 if exact else self._promise <= GIVE_UP_AT - 1.5 * self._likely
        hopeless = no_gain and self._promise_of_failures <= GIVE_UP_AT
        return Answer.NO if hopeless or self.pairs >= MOST_PAIRS else Answer.OPEN

    def _room(self, fixture: int) -> float:
        """On pass or fail, a cleared cause shows best where no other cause fails the run anyway."""
        cell, row = self._ledger.of(self.contest.reference).get(fixture), self.contest.rows.get(fixture)
        others = len({cause for run in cell.recent for cause in run.causes}) - 1 if cell else 1
        top, values = self._ledger.noise.top, row.values if row else []
        return (values.count(top) + 2.4 * 0.6 ** max(others, 0)) / (len(values) + 3)

    def _exact_wins(self) -> int:
        """Under a deterministic evaluator a gain need only come again; a round one, or a mended crash, thrice."""
        noise = self._ledger.noise
        if not noise.exact or (noise.flaky and (self.rescues or self._on_failures)):
            return 0
        return 1 if noise.fine_agreements >= 3 and not self.rescues else 3

    def _expected(self, fixture: int) -> float:
        total, weight = self._belief.get(fixture, self._overall)
        return total / weight + (self._effect if self.contest.reference_fails(fixture) else 0)

    def _believe(self, fixture: int, gain: float, weight: float) -> None:
        for belief in (self._overall, self._belief.get(fixture, [0.0, 0.0])):
            belief[0] += weight * gain
            belief[1] += weight
