"""The acceptance rule: whether fresh pairs of runs show that one commit beats another."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from math import sqrt
from typing import Protocol

from farm.job.file.values import Guard, parse_guard
from farm.job.spec import AcceptSpec
from farm.words import Split
from scheduler.proof.bet import Bet
from scheduler.proof.sample import Mean

FIRST_FIXTURES = 16  # fixtures of each split, or all of fewer, that are run before any verdict
HOPELESS = 0.1  # the e-value under which a proof with no gain to show is given up
PLAIN_LOSS = 1.5  # half-widths of the 95% interval: more than one, as the mean is looked at after every pair
ROUNDING = 1e-9  # so that 8.7 - 8.4 is 0.3


class Verdict(StrEnum):
    OPEN = "open"  # more pairs are needed
    PROVEN = "proven"
    TOO_SMALL = "too-small"  # a real gain, under min_delta
    WORSE = "worse"
    FAILS = "fails"  # it gives no score where the other does
    BREAKS_GUARD = "breaks-guard"
    UNDECIDED = "undecided"


class Observation(Protocol):
    @property
    def score(self) -> float | None: ...

    @property
    def metrics(self) -> Mapping[str, float]: ...


@dataclass(frozen=True, slots=True)
class Terms:
    """All that is fixed before a proof's first run."""

    alpha: float
    expected: float  # the gain to expect of a pair, and its mean square: they set the first stakes
    square: float
    split: Split  # that is bet on
    sizes: dict[Split, int]  # the fixtures to draw from
    least_pairs: int  # on both splits together: a loss that is rarer than one in so many may be missed
    most_pairs: int  # on each split
    margin: float | None = None  # for a simplification: the loss that is to be ruled out
    noisy: list[str] = field(default_factory=list)  # the metrics that vary by themselves; "" is the score
    room: dict[str, float] = field(default_factory=dict)  # how far earlier landings have lowered each metric


def breaks(guard: Guard, before: Observation, after: Observation, *, noisy: bool, room: float = 0) -> bool:
    """Whether this one pair settles it. A noisy metric is held against the baseline only on average."""
    value, old = after.metrics.get(guard.metric), before.metrics.get(guard.metric)
    if value is None or guard.bound is not None:
        return value is None or not guard.allows(value - (guard.bound or 0))
    return not noisy and old is not None and before.score is not None and not guard.allows(value - old - room)


class Proof:
    """Give it each split's pairs in the order in which they were drawn, never in that in which they finished."""

    def __init__(self, rule: AcceptSpec, terms: Terms, *, maximise: bool) -> None:
        self._rule, self.terms, self._sign = rule, terms, 1 if maximise else -1
        self._guards = [parse_guard(*guard) for guard in rule.guards.items()]
        self._bet = Bet(terms.alpha, terms.most_pairs, terms.expected, terms.square)
        self._worth = {split: Mean() for split in terms.sizes}  # gains, with a price on each failure
        self.gains = {split: Mean() for split in terms.sizes}  # of the pairs with two scores
        self.rises = {guard.metric: Mean() for guard in self._guards if guard.bound is None}
        self.broken_guard = ""
        self.new_failures = self._mended = self._old_failures = 0
        self._unexplained: Counter[int] = Counter()  # by fixture: failures of its own, and no score yet
        self._scored: set[int] = set()

    @property
    def e_value(self) -> float:
        return self._bet.e_value

    @property
    def suspects(self) -> list[int]:
        """Fixtures to run again, as their one failure may have been a fluke."""
        return list(self._unexplained)

    def pairs(self, split: Split) -> int:
        return self._worth[split].count

    def take(self, split: Split | None, fixture: int, before: Observation, after: Observation) -> None:
        """A suspect's repeat has no split: it was not drawn by lot, so it is not bet on."""
        self._old_failures += before.score is None
        if after.score is not None:
            self._scored.add(fixture)
            self._unexplained.pop(fixture, None)
            self._watch_guards(before, after)
        elif fixture in self._unexplained or (before.score is not None and fixture not in self._scored):
            self._unexplained[fixture] += 1
        if self._old_failures:  # where both fail now and then, only the counts can tell
            self._unexplained.clear()
        if split is None:
            return
        if before.score is None or after.score is None:
            outcome = (after.score is not None) - (before.score is not None)
            self.new_failures, self._mended = self.new_failures + (outcome < 0), self._mended + (outcome > 0)
            gain = outcome * sqrt(self.terms.square)
        else:
            gain = self._sign * (after.score - before.score)
            self.gains[split].add(gain)
        self._worth[split].add(gain)
        if split is self.terms.split:
            self._bet.take(gain + (self.terms.margin or 0))

    def verdict(self) -> Verdict:
        terms, excess = self.terms, self.new_failures - self._mended
        if self.broken_guard:
            return Verdict.BREAKS_GUARD
        if max(self._unexplained.values(), default=0) > 1 or excess > 2 * sqrt(self.new_failures + self._mended):
            return Verdict.FAILS
        if self._unexplained or any(
            self.pairs(split) < min(size, FIRST_FIXTURES) for split, size in terms.sizes.items()
        ):
            return Verdict.OPEN
        if any(
            mean.value + PLAIN_LOSS * mean.half_width < self._floor(split, 0) for split, mean in self._worth.items()
        ):
            return Verdict.WORSE
        wanted = self.wanted()
        if not wanted:
            return self._guard_verdict() if excess <= 1 + sqrt(self._mended) else Verdict.FAILS
        inside, spent = self._worth[Split.HELD_IN], all(self.pairs(split) >= terms.most_pairs for split in wanted)
        if wanted == [Split.HELD_IN] and self._bet.won and inside.value > 0 and not self._holds(Split.HELD_IN):
            short = spent or "" not in terms.noisy or inside.value + inside.half_width < self._rule.min_delta
            return Verdict.TOO_SMALL if short else Verdict.OPEN
        hopeless = (
            self.e_value < HOPELESS and 3 * self.pairs(terms.split) >= terms.most_pairs and self._bet.mean.value <= 0
        )
        return Verdict.UNDECIDED if spent or hopeless else Verdict.OPEN

    def wanted(self) -> list[Split]:
        """The splits on which the rule is not yet met."""
        terms = self.terms
        enough = sum(map(self.pairs, terms.sizes)) >= terms.least_pairs
        # A gain that is proven on held-in may be overfitting, so a loss on held-out is looked for in as many pairs.
        matches = terms.split is Split.HELD_IN and "" in terms.noisy and self._bet.won
        matched = min(max(self.pairs(Split.HELD_IN), FIRST_FIXTURES), terms.most_pairs) * matches
        return [
            split
            for split, size in terms.sizes.items()
            if self.pairs(split) < min(size, FIRST_FIXTURES if terms.margin is None else terms.most_pairs)
            or not self._holds(split)
            or (split is Split.HELD_OUT and self.pairs(split) < matched)
            or (split is terms.split and not (self._bet.won and enough))
        ]

    def _floor(self, split: Split, min_delta: float) -> float:
        if self.terms.margin is not None:
            return -ROUNDING
        floor = min_delta if split is Split.HELD_IN else -self._rule.tolerance
        return floor - abs(floor) * ROUNDING - ROUNDING**2

    def _holds(self, split: Split) -> bool:
        """Held-in gains min_delta, unless the change mends failures; held-out loses at most the tolerance."""
        mean = self._worth[split]
        lenient = split is Split.HELD_OUT and "" in self.terms.noisy and self.terms.margin is None and mean.count > 1
        min_delta = 0 if self._mended > 1 + 2 * self.new_failures else self._rule.min_delta
        return mean.value + (mean.error if lenient else 0) >= self._floor(split, min_delta)

    def _watch_guards(self, before: Observation, after: Observation) -> None:
        for guard in self._guards:
            metric = guard.metric
            if breaks(guard, before, after, noisy=metric in self.terms.noisy, room=self.terms.room.get(metric, 0)):
                self.broken_guard = metric
            elif metric in self.rises and metric in before.metrics and before.score is not None:
                self.rises[metric].add(after.metrics[metric] - before.metrics[metric])

    def _guard_verdict(self) -> Verdict:
        """A noisy guard is broken where no value in its 95% interval keeps it."""
        for guard in self._guards:
            if (rise := self.rises.get(guard.metric)) and rise.count > 1 and guard.metric in self.terms.noisy:
                excess = rise.value - self.terms.room.get(guard.metric, 0)
                if abs(excess) > rise.half_width and not guard.allows(excess):
                    self.broken_guard = guard.metric
        return Verdict.BREAKS_GUARD if self.broken_guard else Verdict.PROVEN
