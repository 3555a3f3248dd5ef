"""Step 1: cluster the best's held-in failures by cause, and rank them by the score that they cost."""

from itertools import islice
from statistics import fmean

from farm.evidence import Weakness
from farm.words import Outcome
from scheduler.ledger import REMEMBERED_RUNS, Ledger
from scheduler.state import Run

MOST_WEAKNESSES = 64
TRACES_SHOWN = 4


def recent_runs(ledger: Ledger, fixture: int) -> list[Run]:
    """The best's runs, newest first. Where causes come and go, a lucky pass does not erase its forebears' runs."""
    runs: list[Run] = []
    for commit in ledger.lineage[: -3 if ledger.noise.flickers else -2 : -1]:
        if cell := ledger.of(commit).get(fixture):
            runs += reversed(cell.recent)
    return runs[:REMEMBERED_RUNS]


def causes_shown(ledger: Ledger, fixture: int, mended: list[str]) -> dict[str, float]:
    """Each cause, with the share of recent runs that show it. An occasional crash is left out."""
    runs = recent_runs(ledger, fixture)
    failed = sum(run.score is None for run in runs)
    if failed and (2 * failed < len(runs) or (failed == 1 and runs[0].outcome is not Outcome.TIMED_OUT)):
        runs = [run for run in runs if run.score is not None]
    shown: dict[str, float] = {}
    for run in runs:
        for cause in dict.fromkeys(run.causes):
            if run.commit == ledger.best or cause not in mended:
                shown[cause] = shown.get(cause, 0) + 1 / len(runs)
    return shown


def mine(ledger: Ledger, mended: list[str]) -> list[Weakness]:
    """Of the causes that the last landing `mended`, only the best's own runs can tell."""
    cells = {f: cell for f, cell in ledger.of(ledger.best).items() if f in ledger.held_in}
    shown = {fixture: causes_shown(ledger, fixture, mended) for fixture in cells}
    values = {fixture: cell.total / cell.scored for fixture, cell in cells.items() if cell.scored}
    counts = {fixture: sum(shown[fixture].values()) for fixture in values}
    mean_count, mean_value = fmean(counts.values() or [0]), fmean(values.values() or [0])
    spread = sum((count - mean_count) ** 2 for count in counts.values())
    slope = sum((mean_count - counts[f]) * (values[f] - mean_value) for f in values) / spread if spread else 0.0
    usual = slope if slope > 0 else ledger.noise.sigma or 1.0

    def cost(fixture: int) -> float:
        """The usual cost of one cause, plus this fixture's share of what its count of causes does not explain."""
        if fixture not in values:
            return 4 * usual
        surprise = mean_value - usual * (counts[fixture] - mean_count) - values[fixture]
        return max(usual + surprise / (counts[fixture] + 1), usual / 4)

    clusters: dict[str, dict[int, float]] = {}
    for fixture, causes in shown.items():
        for cause, often in causes.items():
            clusters.setdefault(cause, {})[fixture] = often * ledger.weight[fixture]
    whole = sum(ledger.weight[fixture] for fixture in cells)
    found = [
        Weakness(
            cause,
            tuple(sorted(members, key=members.__getitem__, reverse=True)),
            sum(members.values()) / whole,
            ledger.gain_in_units(sum(weight * cost(f) for f, weight in members.items()) / whole, ledger.best),
        )
        for cause, members in clusters.items()
    ]
    return sorted(found, key=lambda weakness: -weakness.loss)[:MOST_WEAKNESSES]


def worst_fixtures(ledger: Ledger, commit: str) -> list[int]:
    """The held-in fixtures that the commit has run on: failures first, then from the lowest value up."""
    cells = {f: cell for f, cell in ledger.of(commit).items() if f in ledger.held_in}
    return sorted(cells, key=lambda f: cells[f].total / cells[f].scored if cells[f].scored else float("-inf"))


def traces_of(ledger: Ledger, fixtures: list[int], cause: str | None) -> tuple[int, ...]:
    showing = ((run.id for run in recent_runs(ledger, f) if cause is None or cause in run.causes) for f in fixtures)
    return tuple(islice((found for ids in showing if (found := next(ids, None)) is not None), TRACES_SHOWN))
