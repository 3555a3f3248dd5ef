"""A worker process. SIGTERM or Ctrl-C drains it; a second one, or SIGQUIT, breaks off its work."""

import json
import logging
import os
import resource
import secrets
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from queue import Empty, SimpleQueue

from farm.embedded.options import BREAK_OFF, WorkerOptions, machine_cpus
from farm.embedded.process import GRACE_SECONDS, REFUSED
from farm.errors import FarmError
from farm.queue import Queue
from farm.settings import LONG_LIVED, disk_is_full, settings
from farm.store import fleet, work
from farm.store.database import wait_for_database
from farm.store.tables import Worker
from workers.process.consumer import make_consumer
from workers.process.leases import Leases, tolerating_outage
from workers.process.tasks import WorkExecutor
from workers.process.tidy import tidy
from workers.workspace.provider import WorkspaceProvider

FILES_FOR_A_SLOT = 8
TIDY_SECONDS = 3600
DRAIN, ABORT = (signal.SIGTERM, signal.SIGINT), (signal.SIGQUIT, BREAK_OFF)

log = logging.getLogger("worker")


def worker_row(options: WorkerOptions, host: str) -> Worker:
    return Worker(
        name=f"{secrets.token_hex(3)}@{socket.gethostname()}",
        farm=options.farm,
        host=host,
        slots=options.slot_count(),
        labels=options.labels,
        cpus=options.cpus or machine_cpus(),
        gpus=options.devices(),
        alive_until=0,
    )


class WorkerProcess:
    def __init__(self, options: WorkerOptions) -> None:
        config = settings()
        self.worker = worker_row(options, config.host)
        self.home = config.home
        self.tick = min(1, config.lease_seconds / 5)
        self.queue = Queue()
        self.db = wait_for_database(upgrade=False)
        self.provider = WorkspaceProvider(self.db, options.sandbox, options.allow_mount, options.allow_env)
        self.leases = Leases(self.db, self.queue, self.worker, config.lease_seconds)
        self.executor = WorkExecutor(self.db, self.queue, self.leases, self.provider, config)
        self.consumer = make_consumer(self.queue.app, self.worker, self.executor.work, self.revoke)
        self.signals: SimpleQueue[int] = SimpleQueue()

    def run(self) -> None:
        for number in DRAIN + ABORT:
            signal.signal(number, lambda number, _: self.signals.put(number))
        allow_open_files(1024 + FILES_FOR_A_SLOT * self.worker.slots)
        for loop in (self.consume, self.listen, self.tidy_hourly):
            threading.Thread(target=loop, daemon=True).start()
        log.info("%s is ready, with %s slots", self.worker.name, self.worker.slots)
        while (received := self.heartbeat(self.tick, draining=False)) is None:
            pass
        if received in DRAIN and self.leases:
            log.info("Finishing %s running tasks; stop me again to break them off", len(self.leases))
            while self.leases and self.heartbeat(0.2, draining=True) is None:
                pass
        self.shut_down()

    def heartbeat(self, seconds: float, *, draining: bool) -> int | None:
        """Keeps the leases, then waits for a signal."""
        full = disk_is_full(self.home)
        if full and not self.worker.draining:
            log.warning("The disk is full, so no work is taken until there is room")
        self.consumer.pool.taking = not (draining or full)
        self.leases.set_draining(draining or full)
        with tolerating_outage():
            self.leases.heartbeat()
        with suppress(Empty):
            return self.signals.get(timeout=seconds)
        return None

    def consume(self) -> None:
        try:
            self.consumer.start()
        finally:
            self.signals.put(signal.SIGTERM)

    def listen(self) -> None:
        while True:
            if self.queue.wait_for_news(60, "workers"):
                with tolerating_outage():
                    self.leases.cancel_unwanted()

    def tidy_hourly(self) -> None:
        while True:
            time.sleep(TIDY_SECONDS)
            with tolerating_outage():
                tidy(self.db, self.home, keep_seconds=TIDY_SECONDS)

    def revoke(self, work_ids: list[int]) -> None:
        with self.db.write() as conn:
            work.revoke(conn, work_ids)
        self.queue.wake("workers")
        self.queue.wake()

    def shut_down(self) -> None:
        self.consumer.pool.taking = False
        self.leases.cancel_all()
        deadline = time.monotonic() + GRACE_SECONDS / 2
        while self.leases and time.monotonic() < deadline:
            time.sleep(0.01)
        self.provider.close()
        with tolerating_outage(), self.db.write() as conn:
            fleet.retire(conn, self.worker.name)


def allow_open_files(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))


def main() -> None:
    options = WorkerOptions(**json.loads(sys.argv[1]))
    for number in DRAIN + ABORT:
        signal.signal(number, lambda *_: sys.exit())
    logging.basicConfig(format="%(asctime)s worker %(message)s")
    log.setLevel(logging.INFO if options.farm == LONG_LIVED else logging.WARNING)
    try:
        process = WorkerProcess(options)
    except FarmError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(REFUSED)
    status = 0
    try:
        process.run()
    except Exception:
        log.exception("It cannot go on")
        status = 1
    os._exit(status)  # a slot may be stuck in a call to a model, which would keep the interpreter from ending
