"""The climb's one model: a change is of one of a few kinds, and each comparison makes some kinds likelier.

How common each kind is, the job learns from its own earlier changes (empirical Bayes).
"""

from dataclasses import dataclass
from enum import Enum, auto
from math import exp, log
from typing import NamedTuple

from scheduler.search import tuning

PLAIN = 4.0  # standard deviations: an effect of this size shows in every run
SURE = 0.98  # no event is taken to be likelier than this


class Signal(Enum):
    SCORE = auto()
    CPU = auto()
    CAUSE = auto()


class Kind(NamedTuple):
    signal: Signal
    size: float  # in standard deviations of one comparison
    share: float  # of the fixtures, that it touches


SHAPES = (
    (0.25, 1.0),
    (0.5, 1.0),
    (1.0, 1.0),
    (2.0, 1.0),
    (PLAIN, 1.0),
    (PLAIN, 0.7),
    (2.0, 0.4),
    (PLAIN, 0.4),
    (PLAIN, 0.1),
)
GAINS = [
    *(Kind(signal, *shape) for signal in (Signal.SCORE, Signal.CPU) for shape in SHAPES),
    *(Kind(Signal.CAUSE, *shape) for shape in ((0.5, 1.0), (1.0, 1.0), (2.0, 1.0), (PLAIN, 1.0), (2.0, 0.4))),
]
# A gain that few runs could show is given less weight, or each idle change would be screened to the limit.
DETECTABLE = [min(1, kind.size**2 * kind.share) ** 2 for kind in GAINS]
LOSSES = [Kind(Signal.SCORE, size, 1.0) for size in (0.06, 0.16, 0.4, 1.0, 2.5)]


@dataclass(frozen=True, slots=True)
class Shift:
    """A noisy comparison, in standard deviations."""

    z: float
    outlier_share: float  # the share of comparisons that are far off by chance, so that one settles nothing

    def likelihood_ratio(self, kind: Kind) -> float:
        """Of a fixture that an effect of this kind touches, to one that it does not."""
        z = min(self.z, PLAIN)
        far_off = self.outlier_share / (1 if z == PLAIN else PLAIN)
        return (exp(-((z - kind.size) ** 2) / 2) + far_off) / (exp(-(z**2) / 2) + far_off)


@dataclass(frozen=True, slots=True)
class Event:
    """A comparison that either went a certain way or did not, and the chance of that without any effect."""

    happened: bool
    chance: float

    def likelihood_ratio(self, kind: Kind) -> float:
        reach = min(SURE, 1 if kind.signal is Signal.CAUSE else kind.size / PLAIN)
        return 1 - reach + reach / max(self.chance, 1e-3) if self.happened else 1 - reach


Reading = Shift | Event


class Belief:
    """The chances of no effect, and of each of some kinds of effect."""

    def __init__(
        self, counts: list[float], kinds: list[Kind], chance: float, weights: list[float], among: float
    ) -> None:
        """`counts` is the job's tally for this question, with no effect first.

        `chance` is the first guess at that of any effect, and `weights` multiply each kind's share of it.
        An effect touches at least one `among` so many fixtures.
        """
        counts += [0.0] * (len(kinds) + 1 - len(counts))
        self._counts, self._kinds, self._chance, self._weights = counts, kinds, chance, weights
        self._logs = [0.0] * len(kinds)
        self._ratios: dict[int, list[float]] = {}  # by fixture, for each kind
        self._missed = [(1 - kind.share) ** among for kind in kinds]
        self._signals = {Signal.SCORE}
        self._learnt = 0.0  # from other changes, when the next was worked out
        self._posterior: list[float] | None = None

    def take(self, fixture: int, reading: Reading, *signals: Signal) -> None:
        """The reading bears on the kinds of these signals, and is the first one's own."""
        self._signals.add(signals[0])
        self._posterior = None
        ratios = self._ratios.setdefault(fixture, [1.0] * len(self._kinds))
        for index, kind in enumerate(self._kinds):
            if kind.signal in signals:
                old, new = ratios[index], ratios[index] * reading.likelihood_ratio(kind)
                ratios[index] = new = min(max(new, 1e-100), 1e100)
                self._logs[index] += log((1 - kind.share + kind.share * new) / (1 - kind.share + kind.share * old))

    def is_worth_a_repeat(self, fixture: int) -> bool:
        """Whether the fixture seems to be touched, and is not yet known to be: a second run of it tells the most."""
        ratios = self._ratios.get(fixture, ())
        partial = [ratio for ratio, kind in zip(ratios, self._kinds, strict=False) if kind.share < 1]
        return 2 < max(partial, default=0) < 1 / tuning.RISK**2

    @property
    def prior(self) -> float:
        """The chance of any effect, before this change's own runs. It is never so sure that they could not matter."""
        counts, strength = self._counts, tuning.PRIOR_STRENGTH
        chance = (strength * self._chance + sum(counts[1:])) / (strength + sum(counts))
        return min(max(chance, tuning.RISK), 1 - 2 * tuning.RISK)

    @property
    def posterior(self) -> list[float]:
        """Of each kind of effect."""
        if self._posterior is None or self._learnt != self._counts[0]:
            self._learnt = self._counts[0]
            top = max(0, *self._logs)
            ratios = (
                max(0, exp(logged - top) - none * exp(-top)) / (1 - none)
                for logged, none in zip(self._logs, self._missed, strict=True)
            )
            odds = [prior * ratio for prior, ratio in zip(self._prior_odds(), ratios, strict=True)]
            total = sum(odds) + exp(-top)
            self._posterior = [each / total for each in odds]
        return self._posterior

    @property
    def chance(self) -> float:
        return sum(self.posterior)

    def chance_of(self, signal: Signal) -> float:
        return sum(each for each, kind in zip(self.posterior, self._kinds, strict=True) if kind.signal is signal)

    @property
    def fit(self) -> list[float]:
        """How well each kind explains the readings, beside the one that does so best."""
        top = max(logged for logged, kind in zip(self._logs, self._kinds, strict=True) if kind.signal in self._signals)
        return [
            weight * max(exp(min(0, logged - top)), 1e-3)
            for weight, logged in zip(self._weights, self._logs, strict=True)
        ]

    @property
    def size(self) -> float:
        """The effect to expect if there is one, in standard deviations."""
        return sum(p * kind.size * kind.share for p, kind in zip(self.posterior, self._kinds, strict=True)) / (
            self.chance or 1
        )

    @property
    def tally(self) -> list[float]:
        """The job's earlier changes of each kind."""
        return self._counts[1:]

    def learn(self) -> None:
        for index, each in enumerate([1 - self.chance, *self.posterior]):
            self._counts[index] += each

    def _prior_odds(self) -> list[float]:
        """A signal that this change does not give leaves its share to the others."""
        strength, counts, chance = tuning.PRIOR_STRENGTH, self._counts[1:], self.prior
        signals = [kind.signal for kind in self._kinds]
        guess = {s: (1 - tuning.PROXY_WEIGHT if s is Signal.SCORE else tuning.PROXY_WEIGHT) for s in self._signals}
        each = {s: strength * weight / sum(guess.values()) / max(1, signals.count(s)) for s, weight in guess.items()}
        weights = [
            w * (count + each[s]) if s in each else 0
            for w, count, s in zip(self._weights, counts, signals, strict=True)
        ]
        scale = chance / (1 - chance) / sum(weights)
        return [scale * weight for weight in weights]
