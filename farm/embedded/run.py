"""`farm run`: jobs on a farm of their own, from start to last words."""

import gc
import secrets
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from farm.embedded.local import home_tag, local_farm
from farm.embedded.options import ANY_LABEL, WorkerOptions

INTERRUPTED = 130
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_jobs(files: Sequence[Path], options: WorkerOptions, *, restart: bool = False, usd: float | None = None) -> int:
    """Gives the exit status: 0 if every job met a stop rule, 130 after Ctrl-C, else 1."""
    options = replace(options, farm=f"{home_tag()}-{secrets.token_hex(3)}", labels=[ANY_LABEL])
    with interruptible(), local_farm(options, ["--allow-notify"], quiet=True) as farm:
        gc.disable()
        from farm.embedded.batch import Batch  # slow to import, so the parts start first

        gc.freeze()
        gc.enable()
        with Batch(options) as batch:
            try:
                batch.submit(files, restart=restart, usd=usd)
                farm.wake()
                batch.watch(farm.keep_running)
            except KeyboardInterrupt:
                return INTERRUPTED
            finally:
                farm.stop()
                batch.wind_up()
                for failure in farm.failed_notifications():
                    print(f"Warning: {failure}", file=sys.stderr)
            return 0 if batch.succeeded() else 1


@contextmanager
def interruptible() -> Iterator[None]:
    """Being told to stop, or losing the terminal, acts as Ctrl-C. Under nohup the last stays ignored."""
    ignored = [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else []
    before = {
        number: signal.signal(number, signal.default_int_handler) for number in STOP_SIGNALS if number not in ignored
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
