"""The scheduler's loop: take in what has ended, fill the free slots, store, send, and wait for news."""

import logging
import secrets
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import wait
from functools import cache

from sqlalchemy import Connection

from farm.queue import Queue
from farm.settings import settings
from farm.store import work
from farm.store.database import UNAVAILABLE, Database, describe_fault
from farm.store.fleet import why_no_worker
from farm.store.jobs import JOB, lease_jobs
from farm.store.tables import Worker
from farm.words import JobState, WorkState
from scheduler.search.state import Ending
from scheduler.service.driver import Driver
from scheduler.service.fairness import weight_of
from scheduler.service.lifecycle import JobLifecycle, SchedulerContext, set_aside
from scheduler.service.shared_cap import Parts, read_parts
from scheduler.service.slots import SlotAllocator
from scheduler.service.snapshot import UNENDED, FarmSnapshot, JobSnapshot, take_snapshot
from scheduler.service.stored_work import trials_of

SNAPSHOT_SECONDS = 1
SHUTDOWN_SECONDS = 2  # for a branch that is being moved when the scheduler is told to stop

log = logging.getLogger(__name__)


class Scheduler:
    def __init__(self, db: Database, queue: Queue, *, farm: str = "", allow_notify: bool = False) -> None:
        self._db, self._queue, self._farm, self._settings = db, queue, farm, settings()
        self.owner = f"{socket.gethostname()}-{secrets.token_hex(4)}"
        self._context = SchedulerContext(db, self.owner, allow_notify, queue.wake)
        self._lifecycles: dict[int, JobLifecycle] = {}
        self._slots = SlotAllocator(self._context.fairness)
        self._workers: list[Worker] = []
        self._snapshot_at = self._leased = self._in_reach_since = time.monotonic()
        self._snapshot_due = True

    def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            try:
                self.turn()
            except UNAVAILABLE as fault:
                log.warning("The database is out of reach: %s", describe_fault(fault))
                stopping.wait(SNAPSHOT_SECONDS)
                self._in_reach_since = time.monotonic()
                continue
            heard = self._queue.wait_for_news(max(0, self._snapshot_at + SNAPSHOT_SECONDS - time.monotonic()))
            self._snapshot_due = heard and not self._workers  # the news can then only be of a job or a worker
        self._leave()

    def turn(self) -> None:
        for lifecycle in self._lifecycles.values():
            self._advance(lifecycle)
        unknown = any(each.driver and not self._slots.knows(each) for each in self._lifecycles.values())
        if unknown or self._snapshot_due or time.monotonic() - self._snapshot_at >= SNAPSHOT_SECONDS:
            self._refresh()
        self._take_in()
        self._slots.fill(self._lifecycles.values())
        for lifecycle in self._lifecycles.values():
            if lifecycle.driver and lifecycle.driver.unsaved:
                self._save(lifecycle, lifecycle.driver)
                self._advance(lifecycle)

    def _advance(self, lifecycle: JobLifecycle) -> None:
        if not (lifecycle.driver and lifecycle.driver.unsaved):
            with lifecycle.guarded():
                lifecycle.advance()

    def _take_in(self) -> None:
        if not (driven := {job_id for job_id, lifecycle in self._lifecycles.items() if lifecycle.driver}):
            return
        with self._db.read() as conn:
            ended = work.unseen(conn, driven)
            trials = trials_of(conn, [each.id for each in ended if each.state == WorkState.DONE and not each.result])
        by_job = defaultdict(list)
        for each in ended:
            by_job[each.job_id].append(each)
        for job_id, news in by_job.items():
            lifecycle = self._lifecycles[job_id]
            with lifecycle.guarded():
                assert lifecycle.driver
                lifecycle.driver.take(news, trials)

    def _save(self, lifecycle: JobLifecycle, driver: Driver) -> None:
        with lifecycle.guarded():
            driver.conclude()
            with self._db.write() as conn:
                cancelled = driver.save(conn)
                tickets = work.unsent(conn, self._farm, self._workers)
            self._queue.send(tickets)
            if cancelled:
                self._queue.wake("workers")

    def _refresh(self) -> None:
        with self._db.read() as conn:
            snapshot = take_snapshot(conn, self._farm)
        elapsed = min(time.monotonic() - self._snapshot_at, self._settings.lease_seconds)
        self._workers, self._snapshot_at, self._snapshot_due = snapshot.workers, time.monotonic(), False
        self._lifecycles = {job_id: lifecycle for job_id, lifecycle in self._lifecycles.items() if not lifecycle.gone}
        if snapshot.jobs:
            with self._db.write() as conn:
                self._lease(conn, snapshot)
                # While the database was down, workers could not renew their leases.
                if time.monotonic() - self._in_reach_since > self._settings.lease_seconds:
                    work.expire(conn, self._settings.attempts)
                tickets = work.unsent(conn, self._farm, self._workers)
                for job_id, lifecycle in self._lifecycles.items():
                    if job_id in snapshot.jobs:
                        self._say_why_waiting(conn, lifecycle, snapshot.jobs[job_id], snapshot)
            self._queue.send(tickets)
        parts_of = cache(self._read_parts)
        for job_id, lifecycle in list(self._lifecycles.items()):
            if job_id not in snapshot.jobs:
                del self._lifecycles[job_id]
                continue
            with lifecycle.guarded():
                self._follow(lifecycle, snapshot.jobs[job_id], snapshot, elapsed, parts_of)
            self._advance(lifecycle)
        self._slots.count(snapshot, self._lifecycles)

    def _read_parts(self, budget_id: int) -> Parts:
        with self._db.read() as conn:
            return read_parts(conn, budget_id)

    def _lease(self, conn: Connection, snapshot: FarmSnapshot) -> None:
        seconds = self._settings.lease_seconds
        unowned = [job for job in snapshot.jobs.values() if job.lease_until < snapshot.moment]
        mine = {job.id for job in snapshot.jobs.values() if job.owner == self.owner}
        takeable = any(job.state != JobState.PAUSED for job in unowned)
        if not takeable and mine == self._lifecycles.keys() and time.monotonic() - self._leased < seconds / 3:
            return
        # A job that ended in a dead scheduler's hands may still have a branch to move, and its end to tell.
        orphaned = (
            (JOB.c.farm == self._farm) & ~UNENDED & (JOB.c.lease_until > 0) & (JOB.c.lease_until < snapshot.moment)
        )
        conn.execute(JOB.update().where(orphaned).values(owner=self.owner))
        held = lease_jobs(conn, self._farm, self.owner, seconds)
        self._leased = time.monotonic()
        # One that was another's in between has changed behind its lifecycle's back.
        self._lifecycles = {
            job_id: (job_id in mine and self._lifecycles.get(job_id)) or JobLifecycle(self._context, job_id)
            for job_id in held
        }

    def _follow(
        self,
        lifecycle: JobLifecycle,
        job: JobSnapshot,
        snapshot: FarmSnapshot,
        elapsed: float,
        parts_of: Callable[[int], Parts],
    ) -> None:
        """Act on what users have done to the job, and on the clock."""
        lifecycle.state, lifecycle.account.weight = JobState(job.state), weight_of(job.priority)
        if not (driver := lifecycle.driver):
            return
        if lifecycle.state.ended:
            lifecycle.stop(Ending(lifecycle.state, job.reason))
        elif job.revision > driver.loaded.job.revision or job.budget_id != driver.loaded.job.budget_id:
            lifecycle.forget()
        elif lifecycle.state is JobState.PAUSED and not snapshot.running[job.id]:
            lifecycle.set_aside()
        elif lifecycle.state is JobState.RUNNING and not driver.ending:
            if job.id in snapshot.asked:
                driver.take_requests()
            for fork in driver.loaded.open_forks - snapshot.jobs.keys():
                driver.take_fork(fork)
            if driver.waits_for_money:
                if not driver.unsaved and job.budget_id:  # the parts rest on what it has stored
                    driver.await_money(parts_of(job.budget_id))
            elif not why_no_worker(snapshot.workers, driver.loaded.spec):
                driver.pass_time(elapsed)
        driver.unsaved |= driver.scores_due

    def _say_why_waiting(
        self, conn: Connection, lifecycle: JobLifecycle, job: JobSnapshot, snapshot: FarmSnapshot
    ) -> None:
        why = lifecycle.trouble and f"trying again after: {lifecycle.trouble}"
        if driver := lifecycle.driver:
            # An embedded farm starts its own worker, and reports it if that fails.
            why = why_no_worker(snapshot.workers, driver.loaded.spec) if snapshot.workers or not self._farm else ""
            why = why or ("for its turn at the shared cap" if driver.waits_for_money else "")
            why = why or snapshot.outages.get(job.id, "")
            why = why or ("for its fork to end" if driver.loaded.open_forks and not driver.orders else "")
        if why != job.waiting and job.state == JobState.RUNNING:
            mine = (JOB.c.id == job.id) & (JOB.c.owner == self.owner) & (JOB.c.state == JobState.RUNNING)
            conn.execute(JOB.update().where(mine).values(waiting=why))

    def _leave(self) -> None:
        wait([step for lifecycle in self._lifecycles.values() for step in lifecycle.steps], SHUTDOWN_SECONDS)
        try:
            with self._db.write() as conn:
                set_aside(conn, self.owner)
        except UNAVAILABLE:
            log.warning("The database is out of reach, so this scheduler's leases are left to run out.")
