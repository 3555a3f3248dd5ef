"""Step 4: show on fresh pairs of runs that the change has an effect that luck does not explain.

Each pair runs in random order, so if the change does nothing, its difference is as likely to be negative
as positive, whatever the noise and the drift. The proof bets on a positive one. Its winnings are then a fair
game, and reach 1/stake with a chance of at most `stake`, however long it runs and however often it is looked at.
"""

from math import ceil, exp, log, tanh

from scheduler.accept import Answer
from scheduler.contest import Contest
from scheduler.ledger import Ledger
from scheduler.memory import Memory
from scheduler.state import Run

BOLDEST = 0.97  # the share of the winnings that one pair can lose
BET_ON_A_FLUKE = 0.3
MOST_PAIRS = 120
GIVE_UP_AT = -2.5  # log odds of an effect worth finding


class Proof:
    def __init__(
        self, ledger: Ledger, memory: Memory, contest: Contest, hints: dict[int, tuple[float, float] | None]
    ) -> None:
        """`hints` has each target fixture, with the screen's gain there. It guides the bets, and proves nothing."""
        self.contest = contest
        self.log_odds = 0.0
        self.pairs = self.pending = self.wins = self.rescues = 0
        self._ledger, self._memory = ledger, memory
        self._effect = memory.expected_effect(ledger.noise.sigma)
        self._promise = 0.0
        self._total, self._scored = 0.0, 0
        # For each target, the weighted sum of its gains and the sum of the weights: a pair weighs 1.
        self._belief = {f: [0.5 * self._effect, 0.6] for f in hints}
        for fixture, hint in hints.items():
            if hint:
                self._believe(fixture, hint[0], 0.7)

    @property
    def effect(self) -> float:
        """The gain on the fixtures that were run."""
        return self._total / self._scored if self._scored else self._effect

    @property
    def mends_failures(self) -> bool:
        return self.rescues >= max(2, self.wins / 2)

    def next_fixture(self, stake: float, *, likely: bool, spare: bool) -> int | None:
        if (again := self.contest.rerun()) is not None:
            return again
        sigma = self._ledger.noise.sigma
        if exact_wins := self._exact_wins():
            wanted = max(1, exact_wins - self.wins)
        else:
            growth = min(0.62, 0.05 + (self.effect / sigma) ** 2 / 4) if sigma else 0.62
            wanted = ceil((-log(stake) - self.log_odds) / growth)
            if not spare:
                wanted = min(wanted, (5 if likely else 3) + max(0, round(2 * self.log_odds)))
        if self.pending >= min(wanted + spare, 8 + self.pairs, MOST_PAIRS - self.pairs):
            return None
        rows, spread = self.contest.rows, 0.0 if exact_wins else 0.2 * self._effect
        return max(self._belief, key=lambda f: self._expected(f) - spread * (rows[f].asked if f in rows else 0))

    def take(self, fixture: int, runs: list[Run]) -> None:
        """Call this before the ledger takes the runs: a bet must not depend on its own outcome."""
        first, second = (self._ledger.value(run) for run in runs)
        mine, theirs = (first, second) if runs[0].commit == self.contest.commit else (second, first)
        self.pairs += 1
        if mine is None or theirs is None:
            expected = self.contest.reference_fails(fixture)
            won = (mine is not None) - (theirs is not None)
            self.log_odds += log(1 + won * (0.9 if expected else BET_ON_A_FLUKE))
            self.rescues += won
            self.wins += won > 0 and expected
            self._promise += (0.5 if won > 0 else -0.7) if expected else 0
            return
        gain, noise = mine - theirs, 2 * max(self._ledger.noise.sigma, 1e-9) ** 2
        hoped = max(self._expected(fixture), 0.5 * self._effect)
        self.log_odds += log(1 + BOLDEST * tanh(hoped * gain / noise))
        least = min(0.8 * self._effect, 1.3 * self._ledger.noise.sigma)
        self._promise += max(-1.5, min(1.5, least * (gain - least / 2) / noise))
        self.wins += gain > 0
        self._total, self._scored = self._total + gain, self._scored + 1
        self._believe(fixture, gain, 1)

    def answer(self, stake: float) -> Answer:
        exact_wins = self._exact_wins()
        if self.log_odds >= -log(stake) or (exact_wins and self.wins >= exact_wins):
            return Answer.YES
        hopeless = self._promise <= GIVE_UP_AT or (exact_wins and self.pairs - self.wins > 3)
        return Answer.NO if hopeless or self.pairs >= MOST_PAIRS else Answer.OPEN

    @property
    def odds(self) -> float:
        return exp(self.log_odds)

    def _exact_wins(self) -> int:
        """Under a deterministic evaluator a gain need only come again; a round one, or a mended crash, thrice."""
        noise = self._ledger.noise
        if not noise.exact or (self.rescues and noise.flaky):
            return 0
        return 1 if noise.fine_agreements >= 3 and not self.rescues else 3

    def _expected(self, fixture: int) -> float:
        total, weight = self._belief[fixture]
        return total / weight + (self._effect if self.contest.reference_fails(fixture) else 0)

    def _believe(self, fixture: int, gain: float, weight: float) -> None:
        if belief := self._belief.get(fixture):
            belief[0] += weight * gain
            belief[1] += weight
