"""Fixtures drawn by lot, and the mean of what they show."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from math import inf, sqrt
from random import Random

from farm.evidence import Gain
from farm.words import Split


class Sampler:
    """Every fixture once, in random order, then draws with replacement. Unequal weights are drawn so from the start."""

    def __init__(self, weights: Mapping[int, float], seed: str) -> None:
        self._seed = seed
        self._fixtures = Random(seed).sample(list(weights), len(weights))
        self._cumulative = list(accumulate(weights[fixture] for fixture in self._fixtures))
        self._equal = len(set(weights.values())) == 1

    def __len__(self) -> int:
        return len(self._fixtures)

    def draw(self, index: int) -> int:
        if self._equal and index < len(self):
            return self._fixtures[index]
        return Random(f"{self._seed} {index}").choices(self._fixtures, cum_weights=self._cumulative)[0]

    def in_turn(self, index: int) -> int:
        """Round after round, so that each fixture counts the same in a mean. A bet needs `draw`."""
        return self._fixtures[index % len(self)] if self._equal else self.draw(index)


@dataclass(slots=True)
class Mean:
    count: int = 0
    value: float = 0
    squares: float = 0  # of the deviations from the mean

    def add(self, observed: float) -> None:
        self.count += 1
        deviation = observed - self.value
        self.value += deviation / self.count
        self.squares += deviation * (observed - self.value)

    @property
    def error(self) -> float:
        return sqrt(self.squares / (self.count - 1) / self.count) if self.count > 1 else inf

    @property
    def half_width(self) -> float:
        """Of the 95% interval."""
        return _t_quantile(self.count - 1) * self.error if self.count > 1 else inf


@cache
def _t_quantile(degrees: int) -> float:
    from scipy.special import stdtrit  # here, as it would delay a job's first trial

    return float(stdtrit(degrees, 0.975))


def as_gain(mean: Mean, split: Split | None) -> Gain | None:
    if not mean.count:
        return None
    return Gain(mean.value, mean.value - mean.half_width, mean.value + mean.half_width, mean.count, split)
