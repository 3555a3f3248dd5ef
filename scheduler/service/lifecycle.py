"""One job under a scheduler's lease: it is loaded, driven, published, ended and released. Its faults stay its own."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from sqlalchemy import Connection

from farm.errors import FarmError
from farm.git.command import GitError
from farm.job.requests import REQUEST
from farm.store import work
from farm.store.database import UNAVAILABLE, Database
from farm.store.jobs import JOB, family, get_job, load_spec, release_jobs, set_state, update_job
from farm.store.tables import Experiment
from farm.words import JobState
from scheduler.search.state import Ending, Keep
from scheduler.service import notify
from scheduler.service.branch import LeaseLost, fence, reconcile
from scheduler.service.driver import OPEN_REQUESTS, Driver
from scheduler.service.fairness import Fairness, SlotAccount

FAULTS, FAULT_SECONDS = 5, 600  # so many unforeseen faults within so long fail a job
NEXT_SECONDS = 10  # farm/NAME/next is moved no more often, as the tip changes all the time
READERS = 2  # jobs read at once

T = TypeVar("T")

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class SchedulerContext:
    """What the lifecycles of one scheduler share."""

    db: Database
    owner: str
    allow_notify: bool
    wake: Callable[[], None]
    fairness: Fairness = field(default_factory=Fairness)
    readers: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(READERS))


def in_background(step: Callable[[], T], then: Callable[[], None]) -> Future[T]:
    """Run a slow step beside the loop, so that it holds up no other job.

    Unlike an executor's threads, this one does not keep the process from ending.
    """
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(step())
        except Exception as fault:
            future.set_exception(fault)
        then()

    threading.Thread(target=run, daemon=True).start()
    return future


def set_aside(conn: Connection, owner: str, job_id: int | None = None) -> None:
    """Give up unfinished jobs. Their leases are left run out, not cleared, so that a cancel is still tidied up."""
    mine = JOB.update().where(JOB.c.owner == owner).values(owner=None, lease_until=1)
    conn.execute(mine if job_id is None else mine.where(JOB.c.id == job_id))


class JobLifecycle:
    def __init__(self, context: SchedulerContext, job_id: int) -> None:
        self.id, self._context = job_id, context
        self.state = JobState.RUNNING
        self.account = SlotAccount()
        self.driver: Driver | None = None
        self.gone = False  # ended and given up, or lost
        self.trouble = ""  # the fault after which it is being read anew
        self._ending: Ending | None = None
        self._closed = False
        self._reading: Future[Driver] | None = None
        self._publishing: Future[list[tuple[Experiment, str]]] | None = None
        self._notifying: Future[None] | None = None
        self._published_keeps: int | None = None  # keeps that the branch was last brought to
        self._next: list[Keep] = []  # the last step of farm/NAME/next, when that was last moved
        self._next_at = 0.0
        self._published_at_end = False
        self._events: deque[tuple[Experiment, str] | None] = deque()  # keeps to tell of; None is the end
        self._faults: deque[float] = deque(maxlen=FAULTS)
        self._not_before = 0.0

    @property
    def steps(self) -> list[Future[Any]]:
        """What it is doing that should not be cut short."""
        return [step for step in (self._publishing, self._notifying) if step]

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Whatever goes wrong in here, the driver may be ahead of the database, so it goes."""
        try:
            yield
        except LeaseLost:
            self.driver, self.gone = None, True
        except UNAVAILABLE:
            self.driver, self._not_before = None, time.monotonic() + 1
        except Exception as fault:
            self._take_fault(fault)

    def forget(self) -> None:
        """Have the job read anew."""
        self.driver = self._reading = None
        if not self._closed:
            self._ending, self._published_at_end = None, False

    def stop(self, ending: Ending) -> None:
        """The job was ended from outside."""
        if self.driver and not self.driver.ending:
            self.driver.wind_down(ending, at_once=True)
            self.driver.break_off(ending)

    def set_aside(self) -> None:
        """Give up a paused job, once all that it has done is stored, on its branches and told."""
        self._next_at = -NEXT_SECONDS
        busy = not self.driver or self.driver.unsaved or self.driver.scores_due or self._ending
        if not busy and self._publish() and self._notify():
            with self._context.db.write() as conn:
                set_aside(conn, self._context.owner, self.id)
            self.driver, self.gone = None, True

    def advance(self) -> None:
        """Take the next step in the job's life, if it is due. Call it with nothing unsaved."""
        if self.gone or time.monotonic() < self._not_before:
            return
        if self.driver and self.driver.outdated:
            self.driver = None
        if self.driver and self.driver.ending:
            self._ending = self._ending or self.driver.ending
        if not self.driver and not self._ending:
            self._read()
        if self._publish() and self._ending and not self._closed:
            self._close(self._ending)
        if self._notify() and self._closed:
            with self._context.db.write() as conn:
                release_jobs(conn, self._context.owner, [self.id])
            self.gone = True

    def _read(self) -> None:
        context = self._context

        def read() -> Driver:
            with context.readers:
                driver = Driver(context.db, self.id, context.owner, context.fairness, self.account)
            if objection := notify.objection(driver.loaded.spec.notify, context.allow_notify):
                raise FarmError(objection)
            return driver

        if not self._reading:
            self._reading = in_background(read, context.wake)
        elif self._reading.done():
            reading, self._reading = self._reading, None
            self.driver, self.trouble = reading.result(), ""

    def _publish(self) -> bool:
        """Whether the branch has had its chance to follow every stored keep."""
        if self._publishing:
            if not self._publishing.done():
                return False
            publishing, keeps_then = self._publishing, self._published_keeps
            self._publishing = self._published_keeps = None  # so that it is tried again if it has failed
            self._events += publishing.result()
            self._published_keeps = keeps_then
        keeps = len(self.driver.loaded.stored.keeps) if self.driver else self._published_keeps or 0
        head = self.driver.loaded.stored.next[-1:] if self.driver else self._next
        next_is_due = head != self._next and time.monotonic() > self._next_at + NEXT_SECONDS
        if keeps == self._published_keeps and not next_is_due and (self._published_at_end or not self._ending):
            return True
        if len(self._faults) == FAULTS and self._published_at_end:
            return True  # it may be the branch that keeps failing
        context = self._context
        self._next, self._next_at = head, time.monotonic()
        self._published_keeps, self._published_at_end = keeps, self._ending is not None
        self._publishing = in_background(lambda: reconcile(context.db, self.id, context.owner), context.wake)
        return False

    def _close(self, ending: Ending) -> None:
        with self._context.db.write() as conn:
            fence(conn, self.id, self._context.owner)
            if self._is_wanted_again(conn, ending):
                self.forget()
                self._context.wake()
                return
            for member in family(conn, self.id):
                if not get_job(conn, member).state.ended:
                    own = ending if member == self.id else Ending(JobState.CANCELLED, "Its parent has ended.")
                    set_state(conn, member, own.state, own.reason)
            work.cancel_job(conn, self.id)
        self._closed, self.driver = True, None
        self._events.append(None)

    def _is_wanted_again(self, conn: Connection, ending: Ending) -> bool:
        """Whether it was submitted again, or given a patch or a fork, while it was ending."""
        job = get_job(conn, self.id)
        if not self.driver or job.state.ended:
            return False
        asked = conn.execute(OPEN_REQUESTS.where(REQUEST.c.job_id == self.id)).first()
        if asked and ending.state is not JobState.FAILED:
            update_job(conn, self.id, revision=job.revision + 1)
            return True
        return job.revision != self.driver.loaded.job.revision

    def _notify(self) -> bool:
        """Whether all has been told."""
        if self._notifying and not self._notifying.done():
            return False
        self._notifying = None
        if not self._events:
            return True
        with self._context.db.read() as conn:
            job = get_job(conn, self.id)
        events = [notify.kept(job, *keep) if keep else notify.ended(job) for keep in self._events]
        self._events.clear()
        wanted = load_spec(job).notify
        if not (wanted.command or wanted.webhook) or notify.objection(wanted, self._context.allow_notify):
            return True
        self._notifying = in_background(lambda: notify.deliver(wanted, events, job.repo), self._context.wake)
        return False

    def _take_fault(self, fault: Exception) -> None:
        moment = time.monotonic()
        self.driver = None
        foreseen = isinstance(fault, FarmError) and not isinstance(fault, GitError)
        self.trouble = str(fault) if isinstance(fault, FarmError | OSError) else f"the scheduler met {fault!r}"
        log.error("job %d: %s", self.id, self.trouble, exc_info=None if foreseen else fault)
        while self._faults and self._faults[0] < moment - FAULT_SECONDS:
            self._faults.popleft()
        self._faults.append(moment)
        if self._closed:
            self._events.clear()
        if foreseen or len(self._faults) == FAULTS:
            self._ending = Ending(JobState.FAILED, self.trouble)
        else:
            self._not_before = moment + 2 ** (len(self._faults) - 2)
