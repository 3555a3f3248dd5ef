"""What repeats of one commit on one fixture say about the evaluator."""

from collections import deque
from fractions import Fraction
from math import sqrt
from statistics import median

from scheduler.state import Run

AGREEMENT_FOR_EXACT = 20
FINE_AGREEMENT = 5  # a score such as 0.7312 is unlikely to come twice by chance; 0, 7 and 2/3 are not
DRIFT_T = 2.2
FLICKERING = 0.1
MEDIAN_TO_SIGMA = 1.3  # 1.05 for normal steps, and a quarter more, as timings are compared by medians


def is_coarse(score: float) -> bool:
    return abs(score) < 100 and abs(score - Fraction(score).limit_denominator(50)) < 6e-5


class Noise:
    """Learns the noise, drift and flakiness from each run and the one before it in the same cell."""

    def __init__(self, *, heavy_tailed: bool) -> None:
        self._sizes: deque[float] | None = deque(maxlen=63) if heavy_tailed else None
        self.repeats = 0
        self.sigma = 1.0  # of one run, in the ledger's units, and on the high side while repeats are few
        self.exact = False
        self.drifting = False
        self.flaky = False  # one commit both failed and ran on one fixture
        self.names_causes = False  # in runs with a score
        self.fine_agreements = 0
        self.disagreements = 0
        self._agreement = 0
        self._last: dict[str, dict[int, tuple[float | None, int, tuple[str, ...]]]] = {}
        self.runs = 0
        self._levels: set[float] = set()
        self._squares = self._cross = self._gap_squares = 0.0
        self._causes_seen = self._causes_gone = 0

    @property
    def flicker(self) -> float:
        """The chance that a cause goes away on a repeat with no change."""
        return (self._causes_gone + 0.4) / (self._causes_seen + 3)

    @property
    def flickers(self) -> bool:
        return self._causes_gone > FLICKERING * self._causes_seen

    @property
    def two_valued(self) -> bool:
        return len(self._levels) <= 2

    @property
    def tosses(self) -> bool:
        """Whether runs pass or fail by chance, so that one run says very little."""
        return self.two_valued and self.disagreements > 0

    @property
    def top(self) -> float:
        """The value of a pass, where there are two."""
        return max(self._levels, default=0)

    @property
    def selective(self) -> bool:
        """Whether fixtures picked for their failures were picked for their bad luck."""
        return self.flickers or self.tosses

    def note(self, fixture: int, run: Run, value: float | None) -> None:
        self.runs += 1
        cells = self._last.setdefault(run.commit, {})
        last = cells.get(fixture)
        cells[fixture] = value, self.runs, run.causes
        self.names_causes |= value is not None and bool(run.causes)
        if value is not None and len(self._levels) < 8:
            self._levels.add(value)
            self._estimate()
        if last is None:
            return
        earlier, tick, causes = last
        if value is None or earlier is None:
            self.flaky |= (value is None) != (earlier is None)
            return
        if causes:
            self._causes_seen += len(causes)
            if causes != run.causes:
                self._causes_gone += len(set(causes).difference(run.causes))
        step, gap = value - earlier, self.runs - tick
        self.repeats += 1
        if self._sizes is not None:
            self._sizes.append(abs(step))
        self._squares += step * step
        self._cross += step * gap
        self._gap_squares += gap * gap
        if abs(step) > 1e-12 * abs(value):
            self.disagreements += 1
        elif not self.disagreements and run.score is not None and self.fine_agreements < AGREEMENT_FOR_EXACT:
            fine = not is_coarse(run.score)
            self.fine_agreements += fine
            self._agreement += FINE_AGREEMENT if fine else 1
        self._estimate()

    def forget(self, commit: str) -> None:
        self._last.pop(commit, None)

    def _estimate(self) -> None:
        self.exact = not self.disagreements and self._agreement >= AGREEMENT_FOR_EXACT
        if not self.disagreements:
            spread = (max(self._levels) - min(self._levels)) or 1.0
            self.sigma = 0.0 if self.exact else 0.5 * spread / sqrt(1 + self._agreement)
            return
        trend = self._cross**2 / self._gap_squares
        left = max(self._squares - trend, 1e-6 * self._squares)
        self.drifting = self.repeats > 4 and trend * (self.repeats - 1) > DRIFT_T**2 * left
        variance = (left if self.drifting else self._squares) / (2 * self.repeats)
        if self._sizes and (usual := median(self._sizes)):
            variance = min(variance, (MEDIAN_TO_SIGMA * usual) ** 2)
        self.sigma = sqrt(variance * (1 + 2 / self.repeats))
