"""Prometheus metrics of the long-lived farm, read from the database at each scrape.

Every scheduler reports the whole farm, so take the `max` over several, not the sum.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from wsgiref.simple_server import WSGIServer

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import Connection, func, select

from farm.errors import FarmError
from farm.evidence import Scoreboard
from farm.job.spec import JobSpec
from farm.settings import LONG_LIVED
from farm.store.database import UNAVAILABLE, Database, now
from farm.store.fleet import Requirements, live_workers
from farm.store.jobs import JOB
from farm.store.work import OPEN, WORK, busy_slots
from farm.words import JobState, WorkState

OURS = JOB.c.farm == LONG_LIVED
Series = Mapping[tuple[str, ...], float]


class FarmCollector(Collector):
    def __init__(self, db: Database) -> None:
        self._db = db

    def collect(self) -> Iterator[Metric]:
        try:
            with self._db.read() as conn:
                families = [_backlog(conn), *_slots(conn), *_jobs(conn)]
        except UNAVAILABLE:
            families = []  # a made-up 0 would tell an autoscaler to stop every worker
        yield GaugeMetricFamily("farm_database_up", "Whether the database answered", value=bool(families))
        yield from families


def serve_metrics(db: Database, address: str, port: int) -> WSGIServer:
    """Serves /metrics from a daemon thread."""
    registry = CollectorRegistry()
    registry.register(FarmCollector(db))
    try:
        return start_http_server(port, address, registry)[0]
    except (OSError, OverflowError) as error:
        raise FarmError(f"Cannot serve metrics at {address}:{port}: {error}. Choose another port.") from error


def _backlog(conn: Connection) -> Metric:
    """Work is only ordered for a free slot, so most of the backlog is what the jobs' searches say they could use."""
    queued = Counter(conn.scalars(select(WORK.c.job_id).where(OPEN, WORK.c.state == WorkState.QUEUED)))
    backlog: Counter[tuple[str, ...]] = Counter({("", "0"): 0})
    for job in conn.execute(select(*JOB.c["id", "spec", "scores"]).where(OURS, JOB.c.state == JobState.RUNNING)):
        needs = Requirements.of(JobSpec.model_validate(job.spec))
        unordered = 1 if job.scores == Scoreboard() else job.scores.backlog  # one that has not begun can use a slot
        backlog[",".join(needs.labels), str(needs.gpus)] += queued[job.id] + unordered
    return _gauge("backlog", "Work that waits for a slot, by what its jobs ask for", ["labels", "gpus"], backlog)


def _slots(conn: Connection) -> Iterator[Metric]:
    leases = busy_slots(conn, now(conn))
    workers, slots, busy = (Counter[tuple[str, ...]]({("",): 0}) for _ in range(3))
    for worker in live_workers(conn, LONG_LIVED):
        labels = (",".join(sorted(worker.labels)),)
        workers[labels] += 1
        slots[labels] += worker.slots
        busy[labels] += leases[worker.name]
    yield _gauge("workers", "Workers that take new work", ["labels"], workers)
    yield _gauge("slots", "Slots of those workers", ["labels"], slots)
    yield _gauge("slots_busy", "Slots of those workers that hold work", ["labels"], busy)


def _jobs(conn: Connection) -> Iterator[Metric]:
    by_state = conn.execute(select(JOB.c.state, func.count()).where(OURS).group_by(JOB.c.state))
    counts = Counter(dict(by_state.all()))
    jobs: Series = {(state.value,): counts[state] for state in JobState}
    yield _gauge("jobs", "Jobs in each state", ["state"], jobs)
    spent = select(func.sum(JOB.c.spent_usd)).where(OURS, JOB.c.parent_id.is_(None))  # a job's includes its forks'
    yield _gauge("spent_usd", "Dollars spent by the jobs in the database", [], {(): conn.scalar(spent) or 0})


def _gauge(name: str, meaning: str, labels: list[str], series: Series) -> Metric:
    family = GaugeMetricFamily(f"farm_{name}", meaning, labels=labels)
    for values, number in series.items():
        family.add_metric(values, number)
    return family
