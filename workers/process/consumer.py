"""Celery's worker, set up to fetch a task the moment that a slot is free, and never before."""

import itertools
import logging
from collections.abc import Callable
from typing import Any

from celery import Celery
from celery.app.trace import setup_worker_optimizations
from celery.concurrency.thread import TaskPool
from celery.exceptions import Ignore
from celery.worker.consumer import Consumer
from celery.worker.control import control_command, ok
from celery.worker.request import Request

from farm.queue import SHARED_QUEUE, TASK, own_queue, work_id_of
from farm.settings import LONG_LIVED
from farm.store.tables import Worker
from farm.words import WorkState

log = logging.getLogger("worker")


class SlotPool(TaskPool):  # type: ignore[misc]
    taking = True

    @property
    def num_processes(self) -> int:
        """Celery fetches tasks while it holds fewer than this."""
        return self.limit if self.taking else 0

    def register_with_event_loop(self, loop: Any) -> None:
        self._loop = loop  # kombu's `get_event_loop` forgets it after a lost connection

    def on_apply(self, *arguments: Any, **options: Any) -> Any:
        applied = super().on_apply(*arguments, **options)
        # Left alone, the event loop would sleep for up to a second beside the freed slot.
        applied.f.add_done_callback(lambda _: self._loop.call_soon(lambda: None))
        return applied


class EagerConsumer(Consumer):  # type: ignore[misc]
    def ensure_connected(self, conn: Any) -> Any:
        """Celery's own pauses between tries grow to half a minute."""

        tries = itertools.count()

        def warn(error: Exception, _pause: float) -> None:
            if next(tries) % 30 == 3:  # not while it is only starting, and then once a minute
                log.warning("Waiting for the broker: %s", error)

        return conn.ensure_connection(warn, interval_start=0.1, interval_step=0.2, interval_max=2)


class NamedRequest(Request):  # type: ignore[misc]
    def send_event(self, type: str, **fields: Any) -> None:
        """Celery names a task in its first event alone, which a Flower that starts later never sees."""
        super().send_event(type, name=self.name, **fields)


def make_consumer(app: Celery, worker: Worker, work: Callable[[int], str], revoke: Callable[[list[int]], None]) -> Any:
    """Its `start` runs until the process ends, or until Flower shuts it down."""
    monitored = worker.farm == LONG_LIVED
    app.conf.update(
        worker_disable_prefetch=True,
        worker_disable_rate_limits=True,
        worker_enable_remote_control=monitored,
        worker_enable_prefetch_count_reduction=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
    )

    def run_work(task: Any, work_id: int) -> str:
        summary = work(work_id)
        if monitored and summary == WorkState.CANCELLED:
            task.send_event("task-revoked", retry=False, name=task.request.shadow, terminated=True)
            raise Ignore
        if monitored and summary.startswith((WorkState.FAILED, "outage")):  # an exception would also fill the log
            task.send_event("task-failed", retry=False, name=task.request.shadow, exception=summary, result=summary)
            raise Ignore
        return summary

    app.task(name=TASK, bind=True, shared=False, Request=NamedRequest)(run_work)

    # Celery's own revoke cannot stop a thread, and the work would be sent again as lost.
    def revoke_work(state: Any, task_id: str | list[str], **_: object) -> Any:
        task_ids = [task_id] if isinstance(task_id, str) else task_id
        revoke([work_id for each in task_ids if (work_id := work_id_of(each)) is not None])
        return ok(f"revoked {task_ids}")

    for name in ("revoke", "terminate"):
        control_command(name=name, variadic="task_id")(revoke_work)
    app.set_current()
    app.set_default()
    setup_worker_optimizations(app, worker.name)
    return app.WorkController(
        hostname=worker.name,
        concurrency=worker.slots,
        pool_cls=SlotPool,
        consumer_cls=EagerConsumer,
        queues=[SHARED_QUEUE, own_queue(worker.name)],
        task_events=monitored,
        without_heartbeat=not monitored,
        without_mingle=True,
        without_gossip=True,
    )
