"""The farm as a whole, read about once a second: its jobs, workers, open work and requests."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from farm.store import work
from farm.store.database import now
from farm.store.fleet import live_workers
from farm.store.jobs import JOB
from farm.store.tables import Worker
from farm.store.work import OPEN, WORK
from farm.words import JobState, WorkState
from scheduler.service.driver import OPEN_REQUESTS


class JobSnapshot(NamedTuple):
    id: int
    state: str
    reason: str
    waiting: str
    revision: int
    priority: int
    budget_id: int | None
    owner: str | None
    lease_until: float


UNENDED = (JOB.c.state == JobState.RUNNING) | (JOB.c.state == JobState.PAUSED)
JOBS = select(*JOB.c[JobSnapshot._fields]).where(JOB.c.farm == bindparam("farm"), UNENDED | (JOB.c.lease_until > 0))
OPEN_WORK = select(*WORK.c["job_id", "state", "worker", "not_before", "attempts"]).where(OPEN)


@dataclass(frozen=True, slots=True)
class FarmSnapshot:
    moment: float
    jobs: dict[int, JobSnapshot]  # those that have not ended, or still have an owner
    workers: list[Worker]
    running: Counter[int]  # work on live workers, by job
    queued: Counter[int]  # work that is due
    stalled: Counter[int]  # work that is not due yet, or is on a worker that has left or is draining
    outages: dict[int, str]
    asked: set[int]  # jobs with a patch, a fork or an approval to take up


def take_snapshot(conn: Connection, farm: str) -> FarmSnapshot:
    moment = now(conn)
    jobs = {row.id: JobSnapshot(*row) for row in conn.execute(JOBS, {"farm": farm})}
    snapshot = FarmSnapshot(
        moment, jobs, live_workers(conn, farm) if jobs else [], Counter(), Counter(), Counter(), {}, set()
    )
    if not jobs:
        return snapshot
    live, retried = {worker.name for worker in snapshot.workers}, False
    for job_id, state, worker, not_before, attempts in conn.execute(OPEN_WORK):
        if state == WorkState.RUNNING:
            (snapshot.running if worker in live else snapshot.stalled)[job_id] += 1
        else:
            (snapshot.queued if not_before <= moment else snapshot.stalled)[job_id] += 1
        retried |= attempts > 0
    if retried:
        snapshot.outages.update(work.outages(conn))
    snapshot.asked.update(row.job_id for row in conn.execute(OPEN_REQUESTS))
    return snapshot
