"""The last measurement: the baseline and the best in fresh pairs, which chose nothing and so flatter nothing."""

from math import ceil

from farm.evidence import Gain
from farm.words import Purpose, Split
from scheduler.proof.rule import FIRST_FIXTURES
from scheduler.proof.sample import Mean, as_gain
from scheduler.search import tuning
from scheduler.search.budget import RunBudget
from scheduler.search.history import History
from scheduler.search.pairs import Pairs
from scheduler.search.state import Trial, TrialRequest

MOST_PAIRS = 2000
MOST_FOR_PRECISION = 128  # pairs, where that takes more than one of each fixture


def headline_split(history: History) -> Split:
    return next(split for split in (Split.SEALED, Split.HELD_OUT, Split.HELD_IN) if history.fixtures[split])


def runs_to_measure(history: History, budget: RunBudget) -> float:
    """The most that it may take on its headline split."""
    size = min(len(history.fixtures[headline_split(history)]), MOST_PAIRS)
    wanted = size if history.exact else max(size, MOST_FOR_PRECISION)
    return 2 * int(min(wanted, max(tuning.MEASURE_SHARE * budget.all_runs / 2, min(size, 3))))


class Measurement:
    def __init__(self, root: str, best: str, first_round: int, history: History, budget: RunBudget) -> None:
        self._history, self._budget = history, budget
        self._split = headline_split(history)
        pools = {split: fixtures for split, fixtures in history.fixtures.items() if fixtures}
        self.pairs = Pairs(Purpose.MEASURE, None, (root, best), pools, first_round, history)
        self._gain = Mean()

    @property
    def gain(self) -> Gain | None:
        return as_gain(self._gain, self._split)

    @property
    def done(self) -> bool:
        return not self.pairs.pending and self.next_request() is None

    def next_request(self) -> TrialRequest | None:
        pairs = self.pairs
        if self._budget.runs_left() < 2 * (len(pairs.pending) + 1):
            return None
        splits = sorted(pairs.samplers, key=lambda split: split is not self._split)
        wanted = (pairs.request(s) for s in splits if pairs.taken[s] + pairs.out(s) < self._goal(s))
        return pairs.lost_request() or next(wanted, None)

    def take(self, request: TrialRequest, trials: list[Trial]) -> None:
        for split, _, before, after in self.pairs.take(request, trials):
            if split is self._split and before.score is not None and after.score is not None:
                self._gain.add(self._history.sign * (after.score - before.score))

    def _goal(self, split: Split) -> float:
        budget, size, gain = self._budget, len(self.pairs.samplers[split]), self._gain
        if split is not self._split:  # where runs are free, so that all of the job's scores come from pairs
            return 0 if budget.is_tight else min(size, 2 * FIRST_FIXTURES)
        least: float = size if self._history.exact else max(size, FIRST_FIXTURES // 2)
        patient = budget.runs_in(seconds=4 * tuning.CHEAP_SECONDS + budget.seconds / 5) / 2
        if gain.count >= least and gain.half_width > tuning.PRECISION * abs(gain.value):
            least = max(least, min(self.pairs.taken[split] + FIRST_FIXTURES // 2, patient))
        least = max(least, self.pairs.taken[split] + self.pairs.out(split))
        most = runs_to_measure(self._history, budget) / 2
        return min(ceil(least / size), most // size) * size or most  # in whole rounds, if one can be paid for
