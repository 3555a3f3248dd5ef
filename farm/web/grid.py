"""The views that add up a job's trials: the grid of fixtures, and where time and money went."""

from dataclasses import dataclass

from sqlalchemy import Connection

from farm.evidence import Score
from farm.store import reading
from farm.store.rows import Effort
from farm.views.feed import in_order_of_verdict
from farm.words import Split, Status

KEEPS_SHOWN = 11


@dataclass(frozen=True, slots=True)
class GridRow:
    fixture: str
    split: Split
    cells: list[Score | None]


@dataclass(frozen=True, slots=True)
class Totals:
    columns: list[int]  # the baseline and the latest keeps
    rows: list[GridRow]
    efforts: list[Effort]


def totals(conn: Connection, job_id: int) -> Totals:
    job = reading.job(conn, job_id)
    keeps = [entry.number for entry in in_order_of_verdict(reading.experiments_with(conn, job_id, [Status.KEEP]))]
    keeps.sort(key=lambda number: number == job.scores.best_number)
    # Each keep is one commit of the best's history. Of those that landed together, only the last was run.
    latest = zip(reversed(keeps), reading.history(conn, job, KEEPS_SHOWN), strict=False)
    commits = {0: job.root_commit} | dict(reversed(list(latest)))
    scores = reading.fixture_scores(conn, job_id, list(commits.values()))
    measured = {commit for commit, _ in scores}
    commits = {number: commit for number, commit in commits.items() if commit in measured}
    rows = [
        GridRow(fixture.name, fixture.split, [scores.get((commit, fixture.id)) for commit in commits.values()])
        for fixture in reading.fixtures(conn, job).values()
    ]
    return Totals(list(commits), [row for row in rows if any(row.cells)], reading.efforts(conn, job_id))
