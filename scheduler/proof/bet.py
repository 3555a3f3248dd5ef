"""An anytime-valid test that the mean gain is above zero, and a job's error budget.

Waudby-Smith and Ramdas, "Estimating means of bounded random variables by betting"; Voracek and Orabona, "STaR-Bets";
Foster and Stine, "Alpha-investing".
"""

from dataclasses import dataclass
from math import inf, log, sqrt

from scheduler.proof.sample import Mean

ERROR_RATE = 0.05
KELLY_SHARE = 0.75  # of the stake that would be best if the gains so far were the true mean
MOST_AT_RISK = 0.9  # of the capital, on one pair
PRIOR_PAIRS = 4  # the pairs that the first guess counts for when a stake is chosen


class Bet:
    """A capital of 1, of which a part is staked on each gain in turn; the stake rests on the gains before it alone.

    Without a true gain, the capital ever reaches 1/alpha with a chance of at most alpha. That takes one assumption:
    a loss larger than any so far is no likelier than a gain of its size.
    """

    def __init__(self, alpha: float, pairs: int, expected: float = 0, square: float = 0) -> None:
        """`pairs`: the most that there will be. `expected` and `square` guess at a gain's mean and mean square.

        They change how soon a gain is shown, not the chance of an error. Without them, the first gain sets the scale.
        """
        self._alpha, self._pairs, self._expected, self._square = alpha, pairs, expected, square
        self._worst_loss = 0.0
        self.mean = Mean()
        self.e_value = 1.0

    def take(self, gain: float) -> None:
        self.e_value *= 1 + max(-MOST_AT_RISK, min(MOST_AT_RISK, self._stake() * gain))
        self._worst_loss = max(self._worst_loss, -gain)
        self.mean.add(gain)

    @property
    def won(self) -> bool:
        """The plain mean must stand out too, and in it even a loss that no stake allowed for counts in full."""
        return self.e_value * self._alpha >= 1 and self.mean.value > self.mean.error

    def _stake(self) -> float:
        """Kelly's stake for the gains so far; or more, if that is what reaching 1/alpha in the pairs left takes."""
        mean, weight = self.mean, PRIOR_PAIRS * bool(self._square)
        square = weight * self._square + mean.squares + mean.count * mean.value**2
        if not square:
            return 0
        kelly = (weight * self._expected + mean.count * mean.value) / square
        distance = -log(min(1, self._alpha * self.e_value) or 1e-300)
        needed = sqrt(2 * distance * (weight + mean.count) / square / max(1, self._pairs - mean.count))
        # With the goal reached, nothing is risked while the rule's other parts take their pairs.
        return min(
            max(kelly * KELLY_SHARE, needed) * bool(distance),
            MOST_AT_RISK / self._worst_loss if self._worst_loss else inf,
        )


@dataclass(slots=True)
class ErrorBudget:
    """Keeps the expected number of false landings under ERROR_RATE times the landings, or times one before any."""

    landings: int = 0
    spent: float = 0
    failures: int = 0  # since the last landing

    def alpha(self, *, last: bool = False) -> float:
        """The chance of passing by luck that the next proof is allowed. Some is always left for another."""
        left = ERROR_RATE * max(1, self.landings) - self.spent
        loss = left * (0.9 if last else 1 / (2 + self.failures))
        return min(ERROR_RATE, loss / (1 + loss))

    def earn(self) -> None:
        self.landings, self.failures = self.landings + 1, 0

    def pay(self, alpha: float, e_value: float) -> None:
        """A proof that did not pass costs the part of its alpha that its bets lost."""
        self.spent += alpha / (1 - alpha) * max(0.0, 1 - e_value)
        self.failures += e_value < 1
