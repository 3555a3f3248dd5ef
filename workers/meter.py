"""One piece of work's spending, and its waits for the rate limit that all workers share."""

import logging
import random
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from farm.errors import Cancelled
from farm.store import spend, work
from farm.store.database import Database, persistently

if TYPE_CHECKING:
    from farm.queue import Queue

POLL_SECONDS = 0.2  # for money that other workers free

log = logging.getLogger(__name__)
_freed = threading.Condition()  # money that this worker frees is taken up at once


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
        self._runs: set[int] = set()
        self._cool_until = 0.0

    def reserve(self, usd: float, cancelled: threading.Event | None = None) -> int:
        """Sets aside the most that a call can cost. Waits for others in flight if need be; raises OverBudget."""
        return self._wait_for(
            lambda conn: spend.reserve(conn, self._job_id, self._work_id, usd, in_command=bool(self._runs)),
            cancelled or self._cancelled,
        )

    def reserve_run(self, command: str) -> int:
        """The same, for a command that reports its own cost."""
        handle = self._wait_for(
            lambda conn: spend.reserve_run(conn, self._job_id, self._work_id, command), self._cancelled
        )
        self._runs.add(handle)
        return handle

    def settle(self, handle: int, usd: float | None) -> None:
        persistently(self._db, lambda conn: spend.settle(conn, handle, usd))
        self._runs.discard(handle)
        with _freed:
            _freed.notify(2)  # what one call frees may let in more than one

    def charge(self, command: str, usd: float) -> None:
        persistently(self._db, lambda conn: spend.charge(conn, self._job_id, command, usd))

    def cool_down(self, seconds: float) -> None:
        self._cool_until = max(self._cool_until, time.monotonic() + seconds)
        if self._queue:
            self._queue.cool_down(seconds)

    def wait_for_rate_limit(self, cancelled: threading.Event | None = None) -> None:
        while (left := max(self._cool_until - time.monotonic(), self._queue.cooling() if self._queue else 0)) > 0:
            if (cancelled or self._cancelled).wait(left * random.uniform(1, 1.2)):  # so that not all start at once
                raise Cancelled

    def report_delay(self, why: str) -> None:
        """Tells the user why the work is held up, or with "" that it no longer is."""
        if why:
            log.warning("Waiting: %s", why)
        if (work_id := self._work_id) is not None:
            persistently(self._db, lambda conn: work.set_delay(conn, work_id, why))

    def _wait_for(self, reserve: Callable[[Connection], int | None], cancelled: threading.Event) -> int:
        while not cancelled.is_set():
            if (handle := persistently(self._db, reserve)) is not None:
                return handle
            with _freed:
                _freed.wait(POLL_SECONDS)
        raise Cancelled
