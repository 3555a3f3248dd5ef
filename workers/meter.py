"""One piece of work's spending, and its turn under the rate limit that all workers share."""

import random
import threading
import time
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from farm.errors import Cancelled
from farm.store import spend
from farm.store.database import Database, persistently
from farm.store.jobs import JOB

if TYPE_CHECKING:
    from farm.queue import Queue

RETRY_SECONDS = 0.2


class Meter:
    """Threads may share it. Without a queue, a cool-down holds back this meter's calls alone."""

    def __init__(
        self,
        db: Database,
        job_id: int,
        work_id: int | None = None,
        cancelled: threading.Event | None = None,
        queue: "Queue | None" = None,
    ) -> None:
        self._db, self._job_id, self._work_id, self._queue = db, job_id, work_id, queue
        self._cancelled = cancelled or threading.Event()
        self._open: set[int] = set()
        self._advances: list[int] = []
        self._cool_until = 0.0

    def reserve(self, usd: float) -> int:
        """Sets aside the most that a call can cost. Waits for calls in flight if need be; raises OverBudget."""
        while (handle := self._try_reserve(usd)) is None:
            while self._advances:  # or two trials could each wait for the other's
                self.settle(self._advances.pop(), 0)
            self._pause(RETRY_SECONDS)
        return handle

    def settle(self, handle: int, usd: float) -> None:
        persistently(self._db, lambda conn: spend.settle(conn, self._job_id, handle, usd))
        self._open.discard(handle)

    def advance(self, usd: float) -> None:
        """Sets money aside, until the work ends, for the costs that an evaluator is expected to report."""
        self._advances.append(self.reserve(usd))

    def charge(self, usd: float) -> None:
        """Counts the cost that an evaluator reported for one trial."""

        def count(conn: Connection) -> None:
            spend.charge(conn, self._job_id, usd)
            dearest = JOB.update().where(JOB.c.id == self._job_id, JOB.c.reported_usd < usd)
            conn.execute(dearest.values(reported_usd=usd))

        if usd > 0:
            persistently(self._db, count)

    def close(self) -> None:
        for handle in list(self._open):
            self.settle(handle, 0)

    def cool_down(self, seconds: float) -> None:
        self._cool_until = max(self._cool_until, time.monotonic() + seconds)
        if self._queue:
            self._queue.cool_down(seconds)

    def wait_turn(self) -> None:
        while (left := max(self._cool_until - time.monotonic(), self._queue.cooling() if self._queue else 0)) > 0:
            self._pause(left * random.uniform(1, 1.2))  # so that the waiting calls do not all start at once

    def _try_reserve(self, usd: float) -> int | None:
        handle = persistently(self._db, lambda conn: spend.reserve(conn, self._job_id, self._work_id, usd))
        if handle is not None:
            self._open.add(handle)
        return handle

    def _pause(self, seconds: float) -> None:
        if self._cancelled.wait(seconds):
            raise Cancelled
