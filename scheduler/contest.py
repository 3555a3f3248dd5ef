"""One commit against another on a sample of fixtures: which to run next, and what the runs show."""

from dataclasses import dataclass
from math import comb, sqrt
from statistics import median

from farm.evidence import PANEL, Gain
from farm.words import Outcome, Split
from scheduler.ledger import Ledger
from scheduler.state import Run

TOO_MANY_FAILURES = 0.001  # the chance of so many failures from a commit no worse than its parent
RERUNS_OF_A_FAILURE = 5
DILUTING_RUNS = 6  # after which the failure that a fixture was picked for weighs little
UNEVENNESS = 0.35  # how much a change's effect is first taken to vary between fixtures, as a share of its size


@dataclass(frozen=True, slots=True)
class Estimate:
    """A mean gain in value, and its standard error."""

    value: float
    error: float
    runs: int
    final: bool = False  # no more runs will come

    def scaled(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.error * factor, self.runs, self.final)

    def reported(self, ledger: Ledger, over: str, split: Split = Split.HELD_IN) -> Gain:
        value, low, high = (ledger.gain_in_units(self.value + z * self.error, over, split) for z in (0, -1.96, 1.96))
        return Gain(value, low, high, self.runs)


class Row:
    """The commit's runs on one fixture."""

    __slots__ = ("asked", "failed", "pairs", "scored", "values")

    def __init__(self) -> None:
        self.asked = self.scored = self.failed = 0
        self.values: list[float] = []
        self.pairs: list[float] = []


def chance_of_at_least(count: int, tries: int, rate: float) -> float:
    return 1 - sum(comb(tries, k) * rate**k * (1 - rate) ** (tries - k) for k in range(count))


class Contest:
    """Fixtures come in strata that are sampled apart, such as those that show a weakness and those that don't.

    `selected` says that the first stratum was picked for what the reference's stored runs show.
    """

    def __init__(
        self, ledger: Ledger, commit: str, reference: str, strata: list[list[int]], effect: float, *, selected: bool
    ) -> None:
        self.ledger, self.commit, self.reference = ledger, commit, reference
        self.strata = [stratum for stratum in strata if stratum]
        self.size = sum(map(len, self.strata))
        self.effect = effect
        self.rows: dict[int, Row] = {}
        self.asked = self.done = self.failed = 0
        self.failure = Outcome.CRASHED
        self._selected = frozenset(strata[0] if selected else ())
        self._parts: tuple[int, list[tuple[float, float]]] = -1, []  # as of so many runs of the job
        self._cells = ledger.of(reference)
        self._wholes = [sum(map(ledger.weight.__getitem__, stratum)) for stratum in self.strata]
        self.sampled = self.size > PANEL
        self._searched = ledger.searched_for(strata[0]) if self.sampled and len(self.strata) > 1 else None

    @property
    def _weights(self) -> list[float]:
        """Targets found in a sample of a large split stand for their like in the whole of it."""
        if self._searched is None:
            return self._wholes
        targets, rest = self.strata
        reached = len(self.rows) - sum(fixture in self.rows for fixture in targets)
        return [self._wholes[0] * len(rest) / min(len(rest), max(self._searched, reached, 1)), self._wholes[1]]

    def reuses(self, fixture: int) -> bool:
        """Whether the reference's stored runs are a fair measure here."""
        noise = self.ledger.noise
        if fixture in self._selected and noise.selective:
            cell = self._cells.get(fixture)
            return self.ledger.steady and noise.tosses and cell is not None and cell.scored >= DILUTING_RUNS
        return self.ledger.steady

    def row(self, fixture: int) -> Row:
        return self.rows.get(fixture) or self.rows.setdefault(fixture, Row())

    def ask(self, fixture: int, count: int = 1) -> None:
        self.row(fixture).asked += count
        self.asked += count

    def pair(self) -> tuple[str, ...]:
        """In random order, so that drift favours neither."""
        return (self.commit, self.reference) if self.ledger.dice.random() < 0.5 else (self.reference, self.commit)

    def commits_for(self, fixture: int) -> tuple[str, ...]:
        """The reference runs too, unless it has more stored runs here than the commit has."""
        cell, row = self._cells.get(fixture), self.row(fixture)
        enough = cell and (self.ledger.noise.exact or cell.scored + cell.failed > row.asked)
        return (self.commit,) if enough and self.reuses(fixture) and not row.failed else self.pair()

    def next_fixture(self) -> int:
        """From the stratum in which one more run tells most, the fixture with the fewest runs."""
        choice, most = self.strata[0][0], -1.0
        for stratum, weight in zip(self.strata, self._weights, strict=True):
            counts = [row.asked if (row := self.rows.get(f)) else 0 for f in stratum[: max(PANEL, self.asked + 1)]]
            fewest, runs = min(counts), sum(counts)
            if not fewest or self.ledger.noise.tosses:
                runs = sum(min(count, fewest + 2) for count in counts)  # many on one fixture say little of the others
            worth = weight * weight / ((runs + 0.02) * (runs + 1))
            if fewest:
                worth *= 0.0 if self.ledger.noise.exact else 0.7
            if worth > most:
                choice, most = stratum[counts.index(fewest)], worth
        return choice

    def take(self, fixture: int, runs: list[Run]) -> None:
        row, value = self.row(fixture), self.ledger.value
        mine = theirs = None
        for run in runs:
            if run.commit != self.commit:
                theirs = value(run)
            elif (mine := value(run)) is None:
                self.failure = run.outcome
        self.done += 1
        if mine is None:
            row.failed += 1
            self.failed += 1
            return
        row.scored += 1
        row.values.append(mine)
        if theirs is not None:
            row.pairs.append(mine - theirs)

    def difference(self, fixture: int) -> tuple[float, float] | None:
        """The gain on one fixture, and its variance in units of one run's."""
        row, cell = self.rows.get(fixture), self._cells.get(fixture)
        if not row or not row.scored:
            return None
        if cell and cell.scored and self.reuses(fixture):
            usual, runs = self.ledger.centre(cell)
            mine = median(row.values) if self.ledger.timing else sum(row.values) / row.scored
            return mine - usual, 1 / row.scored + 1 / runs
        if not row.pairs:
            return None
        return median(row.pairs) if self.ledger.timing else sum(row.pairs) / len(row.pairs), 2 / len(row.pairs)

    def reference_fails(self, fixture: int) -> bool:
        cell = self._cells.get(fixture)
        return cell is not None and cell.failed > cell.scored

    def parts(self) -> list[tuple[float, float]]:
        """What each stratum adds to the mean gain, and the variance of that."""
        if self._parts[0] != self.ledger.noise.runs:
            self._parts = self.ledger.noise.runs, self._weigh_strata()
        return self._parts[1]

    def _weigh_strata(self) -> list[tuple[float, float]]:
        noise, weight_of = self.ledger.noise.sigma**2, self.ledger.weight
        found, weighed = [], self._weights
        for stratum, whole in zip(self.strata, weighed, strict=True):
            size, count = len(stratum), 0
            weights = total = spread = plain = squares = expected = 0.0
            for fixture in stratum if size <= 2 * len(self.rows) else self.rows.keys() & stratum:
                weight = weight_of[fixture]
                if seen := self.difference(fixture):
                    gain, variance = seen
                    count, weights, total = count + 1, weights + weight, total + weight * gain
                    spread += weight * weight * variance
                    plain, squares, expected = plain + gain, squares + gain * gain, expected + variance
                elif self.reference_fails(fixture):
                    size, whole = size - 1, whole - weight
            if not count:
                found.append((whole if size else 0.0, 0.0, self.effect**2))
                continue
            excess = max(0.0, squares - plain * plain / count - noise * expected * (count - 1) / count)
            targets = self._searched is not None and stratum is self.strata[0]
            # In a large split a change may move a few fixtures far, and a sample miss them all.
            unseen = self.effect * (1 if self.sampled and not targets else UNEVENNESS)
            unevenness = (excess + unseen**2) / count
            mean, variance = total / weights, noise * spread / weights**2 + unevenness * (1 / count - 1 / size)
            if targets:  # how many like them the split has is a guess from how many were found
                variance += mean * mean / size * (1 - self._wholes[0] / weighed[0])
            found.append((whole, mean, variance))
        everything = sum(whole for whole, _, _ in found) or 1.0
        return [(whole / everything * mean, (whole / everything) ** 2 * variance) for whole, mean, variance in found]

    @property
    def has_lost(self) -> bool:
        return any(seen[0] < 0 for fixture in self.rows if (seen := self.difference(fixture)))

    @property
    def stride(self) -> float:
        """How far the commit moves a fixture that it moves at all."""
        moves = [abs(seen[0]) for fixture in self.strata[0] if (seen := self.difference(fixture))]
        return sum(move * move for move in moves) / (sum(moves) or 1)

    def beyond_targets(self) -> tuple[float, float] | None:
        """The mean gain outside the first stratum, and its variance."""
        rest, share = self.parts()[1:], 1 - self._weights[0] / sum(self._weights)
        return (sum(gain for gain, _ in rest) / share, sum(v for _, v in rest) / share**2) if rest else None

    def estimate(self, *, final: bool = False) -> Estimate:
        parts = self.parts()
        final = final or (self.ledger.noise.exact and self.covered())
        return Estimate(sum(gain for gain, _ in parts), sqrt(sum(variance for _, variance in parts)), self.done, final)

    def covered(self) -> bool:
        return self.done >= self.size and sum(row.scored + row.failed > 0 for row in self.rows.values()) >= self.size

    def in_doubt(self) -> list[int]:
        """Fixtures on which the commit has mostly failed, though the reference does not: a fluke, or not?"""
        if not self.failed:
            return []
        return [
            fixture
            for fixture, row in self.rows.items()
            if row.scored < row.failed < RERUNS_OF_A_FAILURE and not self.reference_fails(fixture)
        ]

    def rerun(self) -> int | None:
        idle = (f for f in self.in_doubt() if (row := self.rows[f]).asked == row.scored + row.failed)
        return next(idle, None)

    def fails_more(self) -> bool:
        """Whether the commit fails clearly more often than the reference, on one fixture or over all."""
        if self.failed < 2:
            return False
        usual, expected, failed, tries = self.ledger.failure_rate, 0.0, 0, 0
        for fixture, row in self.rows.items():
            if self.reference_fails(fixture):
                continue
            cell, runs = self._cells.get(fixture), row.scored + row.failed
            rate = max(usual, cell.failed / (cell.failed + cell.scored + 4)) if cell else usual
            hopeless = not row.scored and row.failed >= RERUNS_OF_A_FAILURE
            if hopeless or (row.failed > 1 and chance_of_at_least(row.failed, runs, rate) < TOO_MANY_FAILURES):
                return True
            expected, failed, tries = expected + rate * runs, failed + row.failed, tries + runs
        return failed > 2 and chance_of_at_least(failed, tries, expected / tries) < TOO_MANY_FAILURES
