"""Evidence against luck that may be looked at after every pair of runs.

Both measures below have a mean of 1 if the change does nothing, however many pairs there are and whatever the shape
of the noise. So has their weighted sum, which therefore ever reaches `1 / stake` with a chance of at most `stake`.
For ranks this takes the runs on a fixture to be alike. Drift between pairs interleaves them, which lowers the odds.
"""

from bisect import insort
from math import exp, lgamma, log, tanh

BOLDEST, BOLDEST_WITH_OUTLIERS = 0.97, 0.85  # the share of the winnings that one pair can lose
RANKED_PAIRS = 12  # on one fixture; beyond that, ranks add little to the bet
RANK_WEIGHTS = {60.0: 0.55, 8.0: 0.3}  # by the odds that a run of the candidate beats one of the parent
RANK_WEIGHTS_WITH_OUTLIERS = {30.0: 0.4, 5.0: 0.35}


def log_odds_of_ranks(labels: list[bool], strength: float) -> float:
    """The chance of this order of runs, best first and True for the candidate's, over its chance by luck.

    Each place goes to one of the runs left, and the candidate's are `strength` times as likely to take it.
    """
    mine = sum(labels)
    theirs, total = len(labels) - mine, lgamma(len(labels) + 1)
    for is_mine in labels:
        total += log((strength if is_mine else 1) / (strength * mine + theirs))
        mine, theirs = mine - is_mine, theirs - (not is_mine)
    return total


class Odds:
    def __init__(self, *, ranked: bool, outliers: bool = False, failures_apart: bool = False) -> None:
        """Ranks show a clear gain in half the pairs. They are wasted on scores that often tie."""
        self._weights = (RANK_WEIGHTS_WITH_OUTLIERS if outliers else RANK_WEIGHTS) if ranked else {}
        self._boldest = BOLDEST_WITH_OUTLIERS if outliers else BOLDEST
        self._failures_apart = failures_apart  # fewer failures are a gain, even at the same score
        self._winnings = 0.0
        self._runs: dict[int, list[tuple[float, bool]]] = {}
        self._ranks: dict[float, dict[int, float]] = {strength: {} for strength in self._weights}
        self._flukes = 0.0
        self.log = 0.0

    @property
    def rests_on_failures(self) -> bool:
        return self._flukes > max(self.log, log(4))

    def bet(self, fixture: int, mine: float, theirs: float, *, hoped: float, sigma: float) -> None:
        """A pair runs in random order, so by luck its difference is as likely to be negative, even under drift."""
        self._winnings += log(1 + self._boldest * tanh(hoped * (mine - theirs) / (2 * sigma * sigma)))
        runs = self._runs.setdefault(fixture, [])
        if self._weights and len(runs) < 2 * RANKED_PAIRS:
            insort(runs, (-mine, True))  # a tie goes to the parent
            insort(runs, (-theirs, False))
            for strength, by_fixture in self._ranks.items():
                by_fixture[fixture] = log_odds_of_ranks([is_mine for _, is_mine in runs], strength)
        self._sum()

    def bet_on_failure(self, won: int, share: float) -> None:
        """`won` is 1 where only the parent failed, and -1 where only the candidate did."""
        self._flukes += log(1 + won * share)
        self._sum()

    def _sum(self) -> None:
        ranks = sum(weight * exp(sum(self._ranks[strength].values())) for strength, weight in self._weights.items())
        scores = ranks + (1 - sum(self._weights.values())) * exp(max(self._winnings, -50))
        self.log = log((exp(self._flukes) + scores) / 2) if self._failures_apart else self._flukes + log(scores)
