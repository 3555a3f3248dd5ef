"""Plans a proof of some changes: what it is likely to take, the fixtures that it draws from, and its terms."""

from math import inf, log
from typing import NamedTuple

from farm.words import Split, Status
from scheduler.proof.rule import FIRST_FIXTURES, Terms
from scheduler.search import tuning
from scheduler.search.budget import RunBudget
from scheduler.search.history import History
from scheduler.search.state import Candidate, Memory
from scheduler.search.tip import Tip

MOST_FOR_SIMPLIFICATION = 2000  # fixtures of each split on which a simplification is run


class Estimate(NamedTuple):
    """What proving some changes together is likely to take."""

    gain: float
    square: float  # of a pair's gain, on average
    split: Split
    pairs: float  # on that split
    runs: float  # in all


class ProofPlanner:
    """`last` says that the climb has nothing left to do, so that a proof may take all that remains."""

    def __init__(self, memory: Memory, history: History, tip: Tip, budget: RunBudget) -> None:
        self._memory, self._history, self._tip, self._budget = memory, history, tip, budget

    @property
    def fewest_runs(self) -> int:
        return 2 * sum(min(FIRST_FIXTURES, len(pool)) for pool in self.pools(Split.HELD_IN, 0).values())

    @property
    def first_unseen(self) -> int:
        """The place, among the held-in fixtures, from which none has been run."""
        history = self._history
        return 1 + max(at for at, fixture in enumerate(history.fixtures[Split.HELD_IN]) if fixture in history.recent)

    def estimate(self, changes: list[Candidate], *, last: bool) -> Estimate:
        history, simplifies = self._history, changes[0].evidence.simplification
        split, gain, variance = self._expected_pair(changes)
        if gain <= 0:
            return Estimate(0, 1, split, inf, inf)
        square = gain**2 + variance
        # With Kelly's stake, each pair adds about half of gain² / square to the log of the e-value.
        pairs = 2 * log(1 / self._memory.errors.alpha(last=last)) * square / gain**2
        tried = self._memory.tried
        if tried.gain and not last and tried.numbers == [each.number for each in changes]:
            pairs = max(pairs, tried.gain.runs)  # that many could not tell
        first = MOST_FOR_SIMPLIFICATION if simplifies else FIRST_FIXTURES
        required = {each: min(len(history.fixtures[each]), first) for each in (Split.HELD_IN, Split.HELD_OUT)}
        long_splits = {split}
        if required[Split.HELD_OUT] and history.noise.spread().overall:
            long_splits.add(Split.HELD_OUT)  # a loss there is looked for in as many pairs
        all_pairs = sum(required.values()) + sum(max(0, pairs - required[each]) for each in long_splits)
        return Estimate(gain, square, split, pairs, 2 * max(all_pairs, self._ample_pairs))

    def pools(self, split: Split, first_unseen: int, *, whole: bool = False) -> dict[Split, list[int]]:
        """The fixtures to draw from, for a bet on `split`. Where there are enough, none that the climb has run."""
        history = self._history
        held_in, held_out = history.fixtures[Split.HELD_IN], history.fixtures[Split.HELD_OUT]
        if split is Split.HELD_OUT and history.is_large(split) and not whole:
            held_out = held_out[len(history.validation) :] + (held_in[first_unseen:] if history.dealt else [])
        elif not (held_out or whole) and len(held_in) - first_unseen >= 2 * FIRST_FIXTURES:
            held_in = held_in[first_unseen:]
        pools = {Split.HELD_IN: held_in, Split.HELD_OUT: held_out}
        return {each: pool for each, pool in pools.items() if pool}

    def terms(self, estimate: Estimate, runs_left: float, guards: list[str], *, simplifies: bool, last: bool) -> Terms:
        pools = self.pools(estimate.split, self.first_unseen, whole=simplifies)
        sizes = {split: len(pool) for split, pool in pools.items()}
        has_all_money = last and self._budget.is_tight
        most = self._most_pairs(estimate, sizes, runs_left, has_all_money=has_all_money)
        if simplifies:
            most = max(most, min(max(sizes.values()), MOST_FOR_SIMPLIFICATION))
        return Terms(
            alpha=self._memory.errors.alpha(last=last),
            expected=0 if has_all_money else estimate.gain,  # where the money has no other use, why hurry
            square=estimate.square,
            split=estimate.split,
            sizes=sizes,
            least_pairs=self._ample_pairs,
            most_pairs=int(most),
            margin=estimate.gain if simplifies else None,
            noisy=sorted(self._history.noise.varying & {"", *guards}),
            room=dict(self._memory.guard_room),
        )

    def _expected_pair(self, changes: list[Candidate]) -> tuple[Split, float, float]:
        """The split to bet on, and the mean and variance of a pair's gain there."""
        history, noise = self._history, self._history.noise.spread().overall
        split, expectations = Split.HELD_OUT, [each.expected for each in changes if each.expected.held_out]
        if not (expectations and history.fixtures[Split.HELD_OUT]):
            split, expectations = Split.HELD_IN, [each.expected for each in changes]
        if changes[0].evidence.simplification:
            # Each may hide a loss under its margin, so the margin shrinks, or a run of them would wear the score down.
            kept = sum(c.evidence.simplification and c.status is Status.KEEP for c in self._tip.candidates.values())
            return split, noise / 2 / (1 + kept) or 1e-9, noise**2
        gain = tuning.SHRINKAGE * sum(expected.gain for expected in expectations)
        variance = noise**2 + tuning.SHRINKAGE * sum(expected.variance for expected in expectations)
        if history.pass_fail:  # a pair differs by 1 or not at all, and a real edit loses some passes for those it wins
            gain = gain / (1 + gain)
            variance = max(variance, history.flakiness + gain)
        return split, gain, variance

    @property
    def _ample_pairs(self) -> int:
        """A time or a cost has no upper bound, so there a rare loss is worth looking for longer."""
        seconds = tuning.CHEAP_SECONDS * (tuning.AMPLE_PAIRS if self._history.relative else 2)
        cheap = self._budget.runs_in(usd=2 * tuning.CHEAP_SHARE * self._budget.rules.usd, seconds=seconds)
        return int(min(tuning.AMPLE_PAIRS, cheap / 2))

    def _most_pairs(
        self, estimate: Estimate, sizes: dict[Split, int], runs_left: float, *, has_all_money: bool
    ) -> float:
        history, size = self._history, sizes[estimate.split]
        overrun = tuning.PROOF_OVERRUN * (2 if has_all_money else 1)
        wanted = max(overrun * estimate.pairs, self._ample_pairs, FIRST_FIXTURES)
        elsewhere = sum(min(each, FIRST_FIXTURES) for split, each in sizes.items() if split is not estimate.split)
        affordable = min(runs_left / 2 - elsewhere, tuning.FREE_RUNS / 2)
        most = max(min(wanted, affordable), min(FIRST_FIXTURES, size))
        if history.discrete and size > 2 * FIRST_FIXTURES:
            # Rows that are drawn again would prove a gain on these rows, by luck, and not on rows like them.
            return min(most, size if history.exact else 2 * size)
        return most
