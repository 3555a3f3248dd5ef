"""A worker's leases: claimed, admitted to the host, renewed together, and cancelled when no longer wanted."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache

from farm.errors import Cancelled
from farm.queue import Queue
from farm.store import claims, fleet
from farm.store.claims import Claim
from farm.store.database import UNAVAILABLE, Database, describe_fault
from farm.store.tables import Worker

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Lease:
    claim: Claim
    cancelled: threading.Event = field(default_factory=threading.Event)
    gpus: list[str] = field(default_factory=list)
    waiting: threading.Event | None = None  # set when its turn on the host has come, or it is cancelled

    def cancel(self) -> None:
        self.cancelled.set()
        self.start(self.gpus)

    def start(self, gpus: list[str]) -> None:
        self.gpus = gpus
        if waiting := self.waiting:
            waiting.set()


class Leases:
    def __init__(self, db: Database, queue: Queue, worker: Worker, seconds: float) -> None:
        self._db, self._queue, self._worker, self._seconds = db, queue, worker, seconds
        self._lease_db = db.apart()  # a burst of slots must not keep their own leases from being renewed
        # Both take the host's lock in the database. Queueing here keeps the wait off the pools' connections.
        self._claiming, self._admitting = threading.Lock(), threading.Lock()
        self._held: dict[str, Lease] = {}
        self._renew_at = 0.0
        self._closed = False

    def __len__(self) -> int:
        return len(self._held)

    def take(self, work_id: int) -> Lease | None:
        with self._claiming, self._db.write() as conn:
            claim = claims.claim(conn, work_id, self._worker, self._seconds)
        if claim is None:
            return None
        lease = self._held[claim.lease] = Lease(claim, waiting=None if claim.may_start else threading.Event())
        if self._closed:
            lease.cancel()
        return lease

    def wait_for_host(self, lease: Lease) -> None:
        """Returns once no exclusive trial is in the way and the work has its GPUs."""
        if waiting := lease.waiting:
            self._admit()
            waiting.wait()
            lease.waiting = None
        if lease.cancelled.is_set():
            raise Cancelled

    def drop(self, lease: Lease) -> None:
        del self._held[lease.claim.lease]
        self._queue.wake()
        if not lease.claim.may_start:
            self._queue.wake("workers")  # others on this host may be next in line
        self._admit()

    def cancel_all(self) -> None:
        self._closed = True
        for lease in self._held.copy().values():
            lease.cancel()

    def set_draining(self, draining: bool) -> None:
        if draining != self._worker.draining:
            self._worker.draining, self._renew_at = draining, 0

    def heartbeat(self) -> None:
        """To be called about once a second. It does not depend on the broker, whose outage must cost no lease."""
        if time.monotonic() >= self._renew_at:
            with self._lease_db.write() as conn:
                fleet.announce(conn, self._worker, self._seconds)
                if held := self._held.copy():
                    claims.renew(conn, self._worker.name, list(held), self._seconds)
            if not self._renew_at:
                self._queue.wake()  # it has joined, or begun or stopped draining
            self._renew_at = time.monotonic() + self._seconds / 5
        self.cancel_unwanted()

    def cancel_unwanted(self) -> None:
        if held := self._held.copy():
            with self._lease_db.read() as conn:
                wanted = claims.still_wanted(conn, self._worker.name)
            for token in held.keys() - wanted:
                held[token].cancel()
            self._admit()

    def _admit(self) -> None:
        with self._admitting, tolerating_outage():
            if waiting := {token: lease for token, lease in self._held.copy().items() if lease.waiting}:
                with self._lease_db.write() as conn:
                    admitted = claims.admit(conn, self._worker, waiting)
                for token, gpus in admitted.items():
                    waiting[token].start(gpus)


@contextmanager
def tolerating_outage() -> Iterator[None]:
    """For what is tried again anyway."""
    try:
        yield
    except UNAVAILABLE as error:
        _warn_once(describe_fault(error), minute=int(time.monotonic() // 60))


@lru_cache(maxsize=8)
def _warn_once(cause: str, minute: int) -> None:
    log.warning("The database is out of reach: %s", cause)
