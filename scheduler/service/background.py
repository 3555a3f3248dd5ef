"""Slow steps run beside the loop, so that one job's never hold up another's."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def in_background(step: Callable[[], T], then: Callable[[], None]) -> Future[T]:
    """Unlike an executor's threads, this one does not keep the process from ending."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(step())
        except Exception as fault:
            future.set_exception(fault)
        then()

    threading.Thread(target=run, daemon=True).start()
    return future
