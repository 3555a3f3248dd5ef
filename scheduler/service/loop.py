"""The scheduler's loop: take in what has ended, fill the free slots, store, send, and wait for news."""

import logging
import secrets
import socket
import threading
import time
from collections import defaultdict
from concurrent.futures import wait

from sqlalchemy import Connection

from farm.queue import Queue
from farm.settings import settings
from farm.store import work
from farm.store.database import UNAVAILABLE, Database, cause_of
from farm.store.fleet import why_no_worker
from farm.store.jobs import JOB, lease_jobs
from farm.store.tables import Worker
from farm.words import JobState, WorkState
from scheduler.service.driver import Driver
from scheduler.service.fairness import weight_of
from scheduler.service.past import trials_of
from scheduler.service.slots import Slots
from scheduler.service.steward import Office, Steward, set_aside
from scheduler.service.survey import UNENDED, JobFacts, Survey, take_survey
from scheduler.state import Ending

SURVEY_SECONDS = 1
FAREWELL_SECONDS = 2  # for a branch that is being moved when the scheduler is told to stop

log = logging.getLogger(__name__)


class Scheduler:
    def __init__(self, db: Database, queue: Queue, *, farm: str = "", allow_notify: bool = False) -> None:
        self._db, self._queue, self._farm, self._settings = db, queue, farm, settings()
        self.owner = f"{socket.gethostname()}-{secrets.token_hex(4)}"
        self._office = Office(db, self.owner, allow_notify, queue.wake)
        self._stewards: dict[int, Steward] = {}
        self._slots = Slots(self._office.fairness)
        self._workers: list[Worker] = []
        self._surveyed = self._leased = self._in_reach_since = time.monotonic()
        self._survey_due = True

    def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            try:
                self.turn()
            except UNAVAILABLE as fault:
                log.warning("The database is out of reach: %s", cause_of(fault))
                stopping.wait(SURVEY_SECONDS)
                self._in_reach_since = time.monotonic()
                continue
            heard = self._queue.wait_for_news(max(0, self._surveyed + SURVEY_SECONDS - time.monotonic()))
            self._survey_due = heard and not self._workers  # the news can then only be of a job or a worker
        self._leave()

    def turn(self) -> None:
        for steward in self._stewards.values():
            self._advance(steward)
        unknown = any(each.driver and not self._slots.knows(each) for each in self._stewards.values())
        if unknown or self._survey_due or time.monotonic() - self._surveyed >= SURVEY_SECONDS:
            self._survey()
        self._take_in()
        self._slots.fill(self._stewards.values())
        for steward in self._stewards.values():
            if steward.driver and steward.driver.unsaved:
                self._save(steward, steward.driver)
                self._advance(steward)

    def _advance(self, steward: Steward) -> None:
        if not (steward.driver and steward.driver.unsaved):
            with steward.guarded():
                steward.advance()

    def _take_in(self) -> None:
        if not (driven := {job_id for job_id, steward in self._stewards.items() if steward.driver}):
            return
        with self._db.read() as conn:
            ended = work.unseen(conn, driven)
            trials = trials_of(conn, [each.id for each in ended if each.state == WorkState.DONE and not each.result])
        by_job = defaultdict(list)
        for each in ended:
            by_job[each.job_id].append(each)
        for job_id, news in by_job.items():
            steward = self._stewards[job_id]
            with steward.guarded():
                assert steward.driver
                steward.driver.take(news, trials)

    def _save(self, steward: Steward, driver: Driver) -> None:
        with steward.guarded():
            driver.conclude()
            with self._db.write() as conn:
                cancelled = driver.save(conn)
                tickets = work.unsent(conn, self._farm, self._workers)
            self._queue.send(tickets)
            if cancelled:
                self._queue.wake("workers")

    def _survey(self) -> None:
        with self._db.read() as conn:
            survey = take_survey(conn, self._farm)
        elapsed = min(time.monotonic() - self._surveyed, self._settings.lease_seconds)
        self._workers, self._surveyed, self._survey_due = survey.workers, time.monotonic(), False
        self._stewards = {job_id: steward for job_id, steward in self._stewards.items() if not steward.gone}
        if survey.jobs:
            with self._db.write() as conn:
                self._lease(conn, survey)
                # While the database was down, workers could not renew their leases.
                if time.monotonic() - self._in_reach_since > self._settings.lease_seconds:
                    work.expire(conn, self._settings.attempts)
                tickets = work.unsent(conn, self._farm, self._workers)
                for job_id, steward in self._stewards.items():
                    if job_id in survey.jobs:
                        self._say_why_waiting(conn, steward, survey.jobs[job_id], survey)
            self._queue.send(tickets)
        for job_id, steward in list(self._stewards.items()):
            if job_id not in survey.jobs:
                del self._stewards[job_id]
                continue
            with steward.guarded():
                self._follow(steward, survey.jobs[job_id], survey, elapsed)
            self._advance(steward)
        self._slots.count(survey, self._stewards)

    def _lease(self, conn: Connection, survey: Survey) -> None:
        seconds = self._settings.lease_seconds
        unowned = [job for job in survey.jobs.values() if job.lease_until < survey.moment]
        mine = {job.id for job in survey.jobs.values() if job.owner == self.owner}
        takeable = any(job.state != JobState.PAUSED for job in unowned)
        if not takeable and mine == self._stewards.keys() and time.monotonic() - self._leased < seconds / 3:
            return
        # A job that ended in a dead scheduler's hands may still have a branch to move, and its end to tell.
        orphaned = (JOB.c.farm == self._farm) & ~UNENDED & (JOB.c.lease_until > 0) & (JOB.c.lease_until < survey.moment)
        conn.execute(JOB.update().where(orphaned).values(owner=self.owner))
        held = lease_jobs(conn, self._farm, self.owner, seconds)
        self._leased = time.monotonic()
        # One that was another's in between has changed behind its steward's back.
        self._stewards = {
            job_id: (job_id in mine and self._stewards.get(job_id)) or Steward(self._office, job_id) for job_id in held
        }

    def _follow(self, steward: Steward, job: JobFacts, survey: Survey, elapsed: float) -> None:
        """Act on what users have done to the job, and on the clock."""
        steward.state, steward.account.weight = JobState(job.state), weight_of(job.priority)
        if not (driver := steward.driver):
            return
        if steward.state.ended:
            steward.stop(Ending(steward.state, job.reason))
        elif job.revision > driver.lab.job.revision:
            steward.forget()
        elif steward.state is JobState.PAUSED and not survey.running[job.id]:
            steward.set_aside()
        elif steward.state is JobState.RUNNING and not driver.ending:
            if job.id in survey.asked:
                driver.take_requests()
            for fork in driver.lab.open_forks - survey.jobs.keys():
                driver.take_fork(fork)
            if not why_no_worker(survey.workers, driver.lab.spec):
                driver.pass_time(elapsed)
        driver.unsaved |= driver.scores_due

    def _say_why_waiting(self, conn: Connection, steward: Steward, job: JobFacts, survey: Survey) -> None:
        why = steward.trouble and f"trying again after: {steward.trouble}"
        if driver := steward.driver:
            # An embedded farm starts its own worker, and reports it if that fails.
            why = why_no_worker(survey.workers, driver.lab.spec) if survey.workers or not self._farm else ""
            why = why or survey.outages.get(job.id, "")
            why = why or ("for its fork to end" if driver.lab.open_forks and not driver.orders else "")
        if why != job.waiting and job.state == JobState.RUNNING:
            mine = (JOB.c.id == job.id) & (JOB.c.owner == self.owner) & (JOB.c.state == JobState.RUNNING)
            conn.execute(JOB.update().where(mine).values(waiting=why))

    def _leave(self) -> None:
        wait([step for steward in self._stewards.values() for step in steward.steps], FAREWELL_SECONDS)
        try:
            with self._db.write() as conn:
                set_aside(conn, self.owner)
        except UNAVAILABLE:
            log.warning("The database is out of reach, so this scheduler's leases are left to run out.")
