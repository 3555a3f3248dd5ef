"""The runs of every commit that has been the best, which candidates are measured against."""

from collections import deque
from collections.abc import Iterable
from math import exp, log
from random import Random
from statistics import median

from farm.evidence import PANEL, Score, Standing
from farm.words import Split
from scheduler.noise import Noise
from scheduler.state import Case, Run

REMEMBERED_RUNS = 4
OFTEN = 0.12


class Cell:
    """One commit on one fixture."""

    __slots__ = ("failed", "recent", "score_total", "scored", "total")

    def __init__(self) -> None:
        self.scored = self.failed = 0
        self.total = self.score_total = 0.0
        self.recent: deque[Run] = deque(maxlen=REMEMBERED_RUNS)


class Ledger:
    """Scores are held as *values*: higher is always better, and timings are on a log scale."""

    def __init__(self, cases: list[Case], lineage: list[str], *, maximise: bool, timing: bool, seed: int) -> None:
        self.lineage = lineage  # the baseline, then each best in turn
        self.timing = timing
        self.sign = 1 if maximise else -1
        self.noise = Noise(heavy_tailed=timing)
        self.dice = Random(seed)
        self.weight = {case.id: case.weight for case in cases}
        shuffled = sorted(self.weight)
        self.dice.shuffle(shuffled)
        split_of = {case.id: case.split for case in cases}
        self.fixtures = {split: [f for f in shuffled if split_of[f] == split] for split in Split}
        self._whole = {split: sum(self.weight[f] for f in fixtures) for split, fixtures in self.fixtures.items()}
        self._place = {f: place for fixtures in self.fixtures.values() for place, f in enumerate(fixtures, 1)}
        self.held_in = frozenset(self.fixtures[Split.HELD_IN])
        self.cells: dict[str, dict[int, Cell]] = {}
        self.slowest = 0.0
        self.hosts: set[str] = set()
        self.failure_causes: set[str] = set()  # of runs with no score, which no scored run shows either
        self.labelled: set[str] = set()  # causes that a model named, which candidates' runs never carry
        self._scored = self._flukes = 0

    @property
    def best(self) -> str:
        return self.lineage[-1]

    @property
    def steady(self) -> bool:
        """Whether an earlier run of the parent may stand in for a fresh one."""
        return self.noise.exact or not (self.timing or self.noise.drifting)

    @property
    def failure_rate(self) -> float:
        """How often the best fails on a fixture on which it can run."""
        return (self._flukes + 1) / (self._scored + self._flukes + 22)

    @property
    def often_fails(self) -> bool:
        """Whether failing less often is a gain worth looking for, on any fixture."""
        return self._flukes > 2 and self.failure_rate > OFTEN

    def panel(self, split: Split) -> list[int]:
        return self.fixtures[split][:PANEL]

    def searched_for(self, found: list[int]) -> float:
        """About how many other fixtures had been run when these were found. A large split is run from its start."""
        last = max(map(self._place.__getitem__, found))
        return (PANEL if last <= PANEL else last * (1 + 1 / len(found))) - len(found)

    def value(self, run: Run) -> float | None:
        if run.score is None:
            return None
        return self.sign * (log(max(run.score, 1e-9)) if self.timing else run.score)

    def centre(self, cell: Cell) -> tuple[float, int]:
        """A cell's usual value, and the runs behind it. Timings have outliers and age, so the latest few decide."""
        if self.timing and (values := [v for run in cell.recent if (v := self.value(run)) is not None]):
            return median(values), len(values)
        return cell.total / cell.scored, cell.scored

    def of(self, commit: str) -> dict[int, Cell]:
        return self.cells.setdefault(commit, {})

    def add(self, fixture: int, run: Run) -> None:
        cells = self.of(run.commit)
        cell = cells.get(fixture) or cells.setdefault(fixture, Cell())
        cell.recent.append(run)
        self.hosts.add(run.host)
        value = self.value(run)
        if value is None or run.score is None:
            cell.failed += 1
            self.failure_causes.update(run.causes)
            self._flukes += cell.scored > 0
            return
        self._flukes += 0 if cell.scored else cell.failed
        self._scored += 1
        self.slowest = max(self.slowest, run.seconds)
        cell.scored += 1
        cell.total += value
        cell.score_total += run.score

    def share(self, fixtures: Iterable[int], split: Split) -> float:
        return sum(self.weight[f] for f in fixtures) / self._whole[split]

    def score(self, commit: str, split: Split) -> Score:
        cells = self.of(commit)
        total = weight = 0.0
        runs = crashes = 0
        for fixture in self.panel(split):
            if cell := cells.get(fixture):
                runs += cell.scored + cell.failed
                crashes += cell.failed
                if cell.scored:
                    total += self.weight[fixture] * cell.score_total / cell.scored
                    weight += self.weight[fixture]
        return Score(total / weight if weight else None, runs, crashes)

    def standing(self, commit: str) -> Standing:
        held_out = self.score(commit, Split.HELD_OUT) if self.fixtures[Split.HELD_OUT] else None
        return Standing(self.score(commit, Split.HELD_IN), held_out)

    def gain_in_units(self, gain: float, commit: str, split: Split = Split.HELD_IN) -> float:
        """A gain in value over `commit`, in the metric's units."""
        if not self.timing:
            return gain
        return self.sign * (self.score(commit, split).mean or 0) * (exp(min(self.sign * gain, 50)) - 1)

    def gain_in_value(self, units: float, commit: str, split: Split = Split.HELD_IN) -> float:
        if not self.timing or not units:
            return units
        return self.sign * log(max(1 + self.sign * units / (self.score(commit, split).mean or 1e-9), 1e-9))
