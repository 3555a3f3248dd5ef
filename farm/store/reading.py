"""The queries behind all that people read. None writes, and none scans a job's trials unless it returns them.

Importing the tables would make `farm status` a third slower. So these queries name their tables and columns, and only
the type checker takes a row for a table's class. At run time it is a namespace of the columns that were read.
"""

import difflib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeVar

from sqlalchemy import ColumnClause, Connection, Select, column, func, literal_column, or_, select, table

from farm.errors import FarmError
from farm.evidence import Score
from farm.store.columns import EnumText, EvidenceJson, JsonText, ScoreboardJson
from farm.words import JobState, Origin, Purpose, Status

if TYPE_CHECKING:
    from farm.store.tables import Experiment, Fixture, Job, Request, Trial
else:
    Experiment = Fixture = Job = Request = Trial = SimpleNamespace

__all__ = ["Experiment", "Fixture", "Job", "Trial"]

AnyRow = TypeVar("AnyRow")
Query = Select[*tuple[Any, ...]]

TRACE_COLUMNS = ("feedback", "stdout", "stderr", "events")
DECODED_COLUMNS: dict[str, Any] = {  # a test holds these to the tables
    **dict.fromkeys(("spec", "protected", "reported_costs", "files", "metrics", "failures", "events"), JsonText),
    "scores": ScoreboardJson,
    "evidence": EvidenceJson,
    "state": EnumText(JobState),
    "origin": EnumText(Origin),
    "status": EnumText(Status),
}


class ColumnsByName:
    def __getattr__(self, name: str) -> ColumnClause[Any]:
        return column(name, DECODED_COLUMNS.get(name))


c = ColumnsByName()  # `c.job_id` is that column of whichever table a query reads


def _from(name: str, *values: Any) -> Query:
    return select(*values).select_from(table(name))


def _all_but(conn: Connection, name: str, *left_out: str) -> Query:
    """The database knows its columns, so they need not be listed here again."""
    known = conn.info.setdefault("columns", {})
    if name not in known:
        with conn.execute(_from(name, literal_column("*")).limit(0)) as result:
            known[name] = list(result.keys())
    return _from(name, *(getattr(c, key) for key in known[name] if key not in left_out))


def _load(conn: Connection, row: type[AnyRow], query: Query) -> Iterator[AnyRow]:
    with conn.execute(query) as result:
        names = list(result.keys())
        for values in result:
            yield row(**dict(zip(names, values, strict=True)))


def job_names(conn: Connection) -> list[str]:
    return list(conn.scalars(_from("job", c.name).distinct().order_by("name")))


def job_id_of(conn: Connection, name: str) -> int:
    """The job that a user means by NAME, or by NAME@REPO. Of several, the one whose repo holds the current folder."""
    bare, _, place = name.partition("@")
    found = conn.execute(_from("job", c.id, c.repo).where(c.name == bare)).all()
    if not found:
        names = job_names(conn)
        near = difflib.get_close_matches(bare.removesuffix(".toml"), names, 1)
        mend = f"Did you mean {near[0]}?" if near else "`farm status` lists the jobs."
        raise FarmError(f"No job is named {bare}. {mend if names else 'There are none yet: `farm run` starts one.'}")
    if len(found) == 1 and not place:
        return int(found[0].id)
    folder = Path(place).expanduser().resolve()
    matching = [job for job in found if job.repo == place or folder.is_relative_to(job.repo)]
    if not matching:
        choices = " or ".join(f"{bare}@{job.repo}" for job in found)
        raise FarmError(f"{name} does not name one job. Run this in the job's repo, or write {choices}.")
    return int(max(matching, key=lambda job: len(job.repo)).id)


def jobs(conn: Connection, ids: Collection[int] | None = None) -> list[Job]:
    """All jobs, or these and their forks, oldest first."""
    query = _all_but(conn, "job", "search").order_by(c.id)
    if ids is not None:
        query = query.where(or_(c.id.in_(ids), c.parent_id.in_(ids)))
    return list(_load(conn, Job, query))


def job(conn: Connection, job_id: int) -> Job:
    for found in _load(conn, Job, _all_but(conn, "job", "search").where(c.id == job_id)):
        return found
    raise FarmError(f"There is no job with the id {job_id}.")


def job_named(conn: Connection, name: str) -> Job:
    return job(conn, job_id_of(conn, name))


def _experiments(conn: Connection, job: Job, *conditions: Any) -> list[Experiment]:
    """A failed or cancelled job keeps its candidates in flight for its next run. Until then they read as abandoned."""
    query = _all_but(conn, "experiment", "search", "diff").where(c.job_id == job.id, *conditions).order_by(c.number)
    found = list(_load(conn, Experiment, query))
    for each in found:
        if job.ended_at is not None and in_flight(each.status):
            each.status, each.decided_at = Status.ABANDONED, job.ended_at
            each.reason = "It carries on if the job is run again."
    return found


def in_flight(status: Status) -> bool:
    """A promising change is not decided, but it may rest on `next` for good."""
    return not status.decided and status is not Status.PROMISING


def experiments(conn: Connection, job: Job, start: int = 0, skip: Collection[int] = ()) -> list[Experiment]:
    return _experiments(conn, job, c.number >= start, c.number.not_in(skip))


def keeps(conn: Connection, job: Job) -> list[Experiment]:
    """In the order in which they landed."""
    return sorted(_experiments(conn, job, c.status == Status.KEEP), key=lambda keep: keep.decided_at or 0)


def on_next(conn: Connection, job: Job) -> list[tuple[int, str]]:
    """The number and description of each change on `next`, in their order."""
    query = _from("experiment", c.number, c.description).where(c.job_id == job.id, c.number.in_(job.scores.next))
    descriptions: dict[int, str] = dict(conn.execute(query).all())
    return [(number, descriptions[number]) for number in job.scores.next if number in descriptions]


def latest(conn: Connection, job: Job, status: Status) -> Experiment:
    number = conn.scalar(_from("experiment", func.max(c.number)).where(c.job_id == job.id, c.status == status))
    return experiment(conn, job, number or 0)


def experiment(conn: Connection, job: Job, number: int) -> Experiment:
    last = conn.scalar(_from("experiment", func.max(c.number)).where(c.job_id == job.id))
    if last is not None and 0 <= number <= last:
        for found in _experiments(conn, job, c.number == number):
            return found
    known = "It has none yet." if last is None else f"Its experiments are 0 to {last}."
    raise FarmError(f"{job.name} has no experiment {number}. {known}")


def status_counts(conn: Connection, job_ids: Collection[int]) -> dict[int, Counter[Status]]:
    """Of each job's experiments, without its baseline."""
    query = _from("experiment", c.job_id, c.status, func.count()).where(c.job_id.in_(job_ids), c.number > 0)
    counts = {job_id: Counter[Status]() for job_id in job_ids}
    for job_id, status, number in conn.execute(query.group_by(c.job_id, c.status)):
        counts[job_id][status] = number
    return counts


def diff(conn: Connection, job_id: int, number: int) -> str:
    return conn.scalar(_from("experiment", c.diff).where(c.job_id == job_id, c.number == number)) or ""


def fixtures(conn: Connection, job: Job) -> dict[int, Fixture]:
    """Without their contents."""
    query = _from("fixture", c.id, c.split, c.name).where(c.job_id == (job.source_id or job.id)).order_by(c.id)
    return {fixture.id: fixture for fixture in _load(conn, Fixture, query)}


def trials(conn: Connection, job_id: int, number: int) -> list[Trial]:
    """Without their traces."""
    query = _all_but(conn, "trial", *TRACE_COLUMNS).where(c.job_id == job_id, c.experiment == number)
    return list(_load(conn, Trial, query.order_by(c.id)))


def trace(conn: Connection, job_id: int, trial_id: int) -> Trial:
    for found in _load(conn, Trial, _all_but(conn, "trial").where(c.job_id == job_id, c.id == trial_id)):
        return found
    raise FarmError(f"This job has no trial {trial_id}.")


def first_traces(conn: Connection, job_id: int, number: int, most: int) -> Iterator[Trial]:
    query = _all_but(conn, "trial").where(c.job_id == job_id, c.experiment == number)
    return _load(conn, Trial, query.order_by(c.id).limit(most))


def traces(conn: Connection, job_id: int) -> Iterator[Trial]:
    """Every trace of a job, streamed."""
    return _load(conn, Trial, _all_but(conn, "trial").where(c.job_id == job_id).execution_options(yield_per=200))


def measured_pairs(conn: Connection, job: Job) -> list[tuple[Trial, Trial]]:
    """The baseline's and the best's trial in each pair of the last measurement."""
    query = _from("trial", c.id, c.work_id, c.commit, c.fixture_id, c.score).where(
        c.purpose.in_([Purpose.MEASURE, Purpose.SEALED]), c.job_id == job.id, c.experiment.is_(None)
    )
    orders: defaultdict[int, dict[str, Trial]] = defaultdict(dict)
    for trial in _load(conn, Trial, query.order_by(c.id)):
        orders[trial.work_id][trial.commit] = trial
    sides = {job.root_commit, job.best_commit}
    return [(pair[job.root_commit], pair[job.best_commit]) for pair in orders.values() if pair.keys() == sides]


def replies(conn: Connection, job_id: int, commit: str, purpose: Purpose | None) -> Iterator[Any]:
    """The fixture's id, the failures and the output of a commit's trials, each with the fixture's kind and answer."""
    fixture = table("fixture", c.id, c.kind, c.expected)
    trial = table("trial", c.job_id, c.commit, c.purpose, c.fixture_id, c.failures, c.stdout)
    query = select(*trial.c["fixture_id", "failures", "stdout"], *fixture.c["kind", "expected"])
    query = query.where(fixture.c.id == trial.c.fixture_id, trial.c.job_id == job_id, trial.c.commit == commit)
    return iter(conn.execute(query.where(trial.c.purpose == purpose) if purpose else query))


def ideas(conn: Connection, job_id: int) -> list[Request]:
    query = _all_but(conn, "request").where(c.job_id == job_id, c.kind == "idea")
    return list(_load(conn, Request, query.order_by(c.id)))


def trial_seconds(conn: Connection, job_id: int) -> dict[int, float]:
    """The time of all trials of each experiment."""
    query = _from("trial", c.experiment, func.sum(c.seconds)).where(c.job_id == job_id)
    return dict(conn.execute(query.group_by(c.experiment)).all())


def trial_metrics(conn: Connection, job_id: int) -> Iterator[Trial]:
    """Each trial's experiment, commit and secondary metrics, streamed."""
    query = _from("trial", c.experiment, c.commit, c.metrics).where(c.job_id == job_id)
    return _load(conn, Trial, query.execution_options(yield_per=1000))


def fixture_scores(conn: Connection, job_id: int, commits: Collection[str]) -> dict[tuple[str, int], Score]:
    """How each of these commits did on each fixture."""
    keys = c.commit, c.fixture_id
    query = _from("trial", *keys, func.avg(c.score), func.count(), func.count(c.score)).group_by(*keys)
    rows = conn.execute(query.where(c.job_id == job_id, c.commit.in_(commits)))
    return {(commit, fixture): Score(mean, runs, runs - scored) for commit, fixture, mean, runs, scored in rows}


def totals_by_purpose(conn: Connection, job_id: int) -> list[dict[str, Any]]:
    """The number, time and cost of a job's trials, in the order in which the purposes first came up."""
    sums = func.sum(c.seconds).label("seconds"), func.sum(c.cost_usd).label("cost_usd")
    query = _from("trial", c.purpose, func.count().label("trials"), *sums).where(c.job_id == job_id)
    return [dict(row) for row in conn.execute(query.group_by(c.purpose).order_by(func.min(c.id))).mappings()]


def best_history(conn: Connection, job: Job) -> Iterator[str]:
    """The best's visible commits, newest first, without the one at which the job started."""
    commit: str | None = job.best_commit
    parent = _from("pack", c.needs).where(c.job_id == (job.source_id or job.id), c.part == 0)
    while commit and commit != job.root_commit:
        yield commit
        commit = conn.scalar(parent.where(c.commit == commit))
