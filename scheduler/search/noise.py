"""How much two runs of one commit differ by themselves."""

from collections import Counter, deque
from math import sqrt
from statistics import fmean, median
from typing import NamedTuple

from scheduler.search import tuning
from scheduler.search.state import Trial

SCORE, CPU = "", "cpu_seconds"
RECENT_REPEATS = 64  # so that the noise follows a machine that gets busy
OUTLIER = 3 * 1.48  # medians of the gaps: three standard deviations


def change(before: float, after: float, *, relative: bool) -> float:
    return (after - before) / ((abs(before) + abs(after)) / 2 or 1) if relative else after - before


class Spread(NamedTuple):
    """Of the difference between two runs."""

    usual: float  # its standard deviation, but for outliers
    outlier_share: float  # their share
    overall: float  # its standard deviation with them


class Rate:
    """How often something happens, in all and by kind, drawn toward a guess while there are few cases."""

    def __init__(self) -> None:
        self._hits: Counter[int | None] = Counter()
        self._cases: Counter[int | None] = Counter()

    def note(self, happened: bool, kind: int | None = None) -> None:
        for each in {kind, None}:
            self._hits[each] += happened
            self._cases[each] += 1

    def of(self, guess: float, kind: int | None = None) -> float:
        return (self._hits[kind] + guess * tuning.PRIOR_STRENGTH) / (self._cases[kind] + tuning.PRIOR_STRENGTH)


class Noise:
    def __init__(self) -> None:
        self.repeats = 0
        self.varying: set[str] = set()  # the metrics that have differed between two runs of one commit
        self.disagreements = Rate()
        self._repeats: deque[tuple[dict[str, float], dict[str, float]]] = deque(maxlen=RECENT_REPEATS)
        self._comparisons: list[tuple[float, float]] = []
        self._spreads: dict[tuple[str, bool], Spread] = {}

    def note_repeat(self, one: Trial, other: Trial) -> None:
        first, second = ({**trial.metrics, SCORE: trial.score or 0} for trial in (one, other))
        self.repeats += 1
        self._repeats.append((first, second))
        self.disagreements.note(one.score != other.score)
        self.varying.update(name for name in second if first.get(name) != second[name])
        if self.repeats < RECENT_REPEATS or not self.repeats % 8:
            self._spreads.clear()

    def note_comparison(self, before: float, after: float) -> None:
        """A change's effect can only add to the noise, so while repeats are few, comparisons set a bound on it."""
        if self.repeats < RECENT_REPEATS / 4 and len(self._comparisons) < RECENT_REPEATS:
            self._comparisons.append((before, after))
            self._spreads.clear()

    def spread(self, metric: str = SCORE, *, relative: bool = False) -> Spread:
        if (metric, relative) not in self._spreads:
            pairs = [(one[metric], other[metric]) for one, other in self._repeats if metric in one and metric in other]
            usual = gaps = [abs(change(*pair, relative=relative)) for pair in pairs] or [0]
            for _ in range(2 if relative or len(gaps) >= RECENT_REPEATS / 4 else 0):
                cut = OUTLIER * median(usual)
                usual = [gap for gap in usual if gap <= cut or not cut]
            sd = _root_mean_square(usual) * sqrt(1 + 1 / len(usual))  # a few repeats may agree by luck
            if metric == SCORE and len(self._comparisons) > len(gaps):
                sd = min(sd, _root_mean_square([change(*pair, relative=relative) for pair in self._comparisons])) or sd
            outlier_share = (len(gaps) - len(usual) + 0.25) / (len(gaps) + tuning.PRIOR_STRENGTH)
            self._spreads[metric, relative] = Spread(sd, outlier_share, _root_mean_square(gaps))
        return self._spreads[metric, relative]


def _root_mean_square(values: list[float]) -> float:
    return sqrt(fmean(value**2 for value in values))
