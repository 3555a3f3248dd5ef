"""The proof's bets, on two commits of which either may be the better. It is pure; docs/ci.md has the argument."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from farm.evidence import Gain
from farm.job.file.values import Guard, parse_guard
from farm.job.spec import AcceptSpec
from farm.results.comparison import Finding
from farm.words import Split
from scheduler.proof.bet import ERROR_RATE, Bet
from scheduler.proof.rule import FIRST_FIXTURES, Observation, breaks
from scheduler.proof.sample import Mean, Sampler, as_gain

LOSS_SHARE = 0.8  # of the error rate; crashes and guards need less, as their fixtures can be run again


class Pair(NamedTuple):
    serial: int
    split: Split | None  # None: a repeat, which was not drawn at random, and so says nothing of the mean
    fixture: int
    head_first: bool


@dataclass
class FailureBet:
    """A bet that HEAD alone fails in more pairs than BASE alone does: by giving no score, or by breaking `guard`."""

    guard: Guard | None
    bet: Bet
    suspects: set[int] = field(default_factory=set)  # fixtures on which every pair so far went against HEAD
    cleared: set[int] = field(default_factory=set)
    noisy: bool = False  # a repeat has cleared a suspect

    def take(self, fixture: int, base: Observation, head: Observation) -> None:
        excess = self._excess(base, head)
        self.bet.take(excess)
        if excess <= 0:
            self.noisy |= fixture in self.suspects
            self.suspects.discard(fixture)
            self.cleared.add(fixture)
        elif fixture not in self.cleared:
            self.suspects.add(fixture)
        if self.guard and self.noisy:  # every other fixture would be a suspect
            self.suspects.clear()

    def _excess(self, base: Observation, head: Observation) -> int:
        if not (guard := self.guard):
            return (head.score is None) - (base.score is None)
        if base.score is None or head.score is None:
            return 0
        against_itself = guard.bound is None and guard.operator == "=="
        return breaks(guard, base, head, noisy=False) - breaks(
            guard, base if against_itself else head, base, noisy=False
        )


class Comparison:
    """Hands out pairs, and judges them in the order in which they were drawn, whenever they finish."""

    def __init__(
        self, rule: AcceptSpec, weights: Mapping[Split, Mapping[int, float]], *, maximise: bool, seed: str, pairs: int
    ) -> None:
        self._tolerance, self._sign, self._random = rule.tolerance, 1 if maximise else -1, Random(seed)
        self._samplers = {split: Sampler(pool, f"{seed} {split}") for split, pool in weights.items() if pool}
        self._headline = Split.HELD_OUT if Split.HELD_OUT in self._samplers else Split.HELD_IN
        # A loss on one split must not hide behind a gain on the other, and one on both shows sooner in all pairs.
        groups = dict.fromkeys([*((split,) for split in reversed(self._samplers)), tuple(self._samplers)])
        self._losses = {group: Bet(ERROR_RATE * LOSS_SHARE / len(groups), pairs) for group in groups}
        self._gain = Bet(ERROR_RATE / 2, pairs)  # one side of the 95% interval that is shown with it
        guards = [None, *(parse_guard(*guard) for guard in rule.guards.items())]
        self._failures = [FailureBet(each, Bet(ERROR_RATE * (1 - LOSS_SHARE) / len(guards), pairs)) for each in guards]
        self._gains = {split: Mean() for split in self._samplers}
        self._scores = {split: (Mean(), Mean()) for split in self._samplers}
        self._drawn: Counter[Split | None] = Counter()
        self._taken: Counter[Split | None] = Counter()
        self._early: dict[int, tuple[Pair, Observation, Observation]] = {}
        self.base_failures = self.head_failures = 0

    @property
    def pairs(self) -> int:
        return self._taken.total()

    def draw(self) -> Pair:
        """Suspects are run again, but take no more than half of the pairs while any fixture has yet to run."""
        unfinished = [split for split, sampler in self._samplers.items() if self._drawn[split] < len(sampler)]
        suspects, serial = self._suspects(), self._drawn.total()
        split = None
        if suspects and not (unfinished and serial % 2):
            fixture = min(suspects)
        else:
            split = min(reversed(unfinished or self._samplers), key=self._drawn.__getitem__)
            fixture = self._samplers[split].draw(self._drawn[split])
        self._drawn[split] += 1
        return Pair(serial, split, fixture, self._random.random() < 0.5)

    def take(self, pair: Pair, base: Observation, head: Observation) -> None:
        self._early[pair.serial] = pair, base, head
        while not self.settled and (due := self._early.pop(self.pairs, None)):
            self._judge(*due)

    @property
    def settled(self) -> bool:
        """A gain must also give crashes and guards their chance to show, on every fixture."""
        finding = self.finding
        if finding is Finding.WORSE:
            return all(
                self._taken[split] >= min(len(sampler), FIRST_FIXTURES) for split, sampler in self._samplers.items()
            )
        if finding is Finding.BETTER:
            return all(
                self._taken[split] >= max(len(sampler), FIRST_FIXTURES) for split, sampler in self._samplers.items()
            )
        return finding.is_worse or self.base_failures == self.head_failures == self.pairs >= FIRST_FIXTURES

    @property
    def finding(self) -> Finding:
        if failure := next((each for each in self._failures if each.bet.won), None):
            return Finding.BREAKS_GUARD if failure.guard else Finding.FAILS
        if any(bet.won for bet in self._losses.values()):
            return Finding.WORSE
        return Finding.BETTER if self._gain.won and not self._suspects() else Finding.UNDECIDED

    @property
    def broken_guard(self) -> str | None:
        return next((each.guard.metric for each in self._failures if each.guard and each.bet.won), None)

    @property
    def split(self) -> Split:
        """That which speaks for the finding."""
        losing = [split for group, bet in self._losses.items() if bet.won for split in group]
        return min(losing, key=lambda split: self._gains[split].value, default=self._headline)

    def gain(self, split: Split) -> Gain | None:
        return as_gain(self._gains.get(split, Mean()), split)

    def scores(self, split: Split) -> tuple[float, float]:
        """BASE's mean and HEAD's, in the pairs that `gain` rests on."""
        base, head = self._scores[split]
        return base.value, head.value

    def _suspects(self) -> set[int]:
        return {fixture for each in self._failures for fixture in each.suspects}

    def _judge(self, pair: Pair, base: Observation, head: Observation) -> None:
        self._taken[pair.split] += 1
        self.base_failures += base.score is None
        self.head_failures += head.score is None
        for each in self._failures:
            each.take(pair.fixture, base, head)
        if pair.split is None or base.score is None or head.score is None:
            return
        gain = self._sign * (head.score - base.score)
        self._gains[pair.split].add(gain)
        for mean, score in zip(self._scores[pair.split], (base.score, head.score), strict=True):
            mean.add(score)
        if pair.split is self._headline:
            self._gain.take(gain)
        for group, bet in self._losses.items():
            if pair.split in group:
                bet.take(-gain - self._tolerance)
