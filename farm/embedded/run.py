"""`farm run`, which stops its farm when its jobs end, and `farm up`, whose farm stays."""

import gc
import secrets
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from farm.embedded.local import exclusive_lock, farm_name_prefix, local_farm
from farm.embedded.options import ANY_LABEL, WorkerOptions
from farm.embedded.process import INTERRUPTED, interruptible, module_command
from farm.errors import FarmError
from farm.results.listening import configured_password, listen
from farm.settings import settings, socket_path


def run_jobs(files: Sequence[Path], options: WorkerOptions, *, restart: bool = False, usd: float | None = None) -> int:
    """Gives the exit status: 0 if every job met a stop rule, 130 after Ctrl-C, else 1."""
    options = replace(options, farm=f"{farm_name_prefix()}-{secrets.token_hex(3)}", labels=[ANY_LABEL])
    with interruptible(), local_farm(options, ["--allow-notify"], quiet=True) as farm:
        gc.disable()
        from farm.embedded.batch import JobBatch  # slow to import, so the parts start first

        gc.freeze()
        gc.enable()
        with JobBatch(options) as batch:
            try:
                batch.submit(files, restart=restart, usd=usd)
                farm.wake()
                batch.watch(farm.keep_running)
            except KeyboardInterrupt:
                return INTERRUPTED
            finally:
                farm.stop()
                batch.pause_and_report()
                for failure in farm.failed_notifications():
                    print(f"Warning: {failure}", file=sys.stderr)
            return 0 if batch.succeeded() else 1


def run_until_stopped(options: WorkerOptions, scheduler_flags: Sequence[str], flower: tuple[str, int] | None) -> None:
    """At the first signal the worker drains, and at the second it breaks its trials off."""
    config = settings()
    if config.broker_url != f"redis+socket://{socket_path(config.home, options.farm)}":
        raise FarmError("FARM_BROKER_URL names a cluster. Unset it, or join that cluster with `farm worker`.")
    with exclusive_lock(config.home, "up", f"A farm is already up in {config.home}. Give it jobs with `farm submit`."):
        if flower:  # whatever would stop Flower is said before anything starts
            configured_password(flower[0])
            listen(*flower).close()
        _serve(options, scheduler_flags, flower)


def _serve(options: WorkerOptions, scheduler_flags: Sequence[str], flower: tuple[str, int] | None) -> None:
    home = settings().home
    with (
        interruptible(),
        local_farm(options, scheduler_flags, quiet=False) as farm,
        suppress(KeyboardInterrupt),
    ):
        with suppress(KeyboardInterrupt):
            from farm.store.database import open_database

            open_database().close()
            if flower:
                farm.start("flower", module_command("farm", "flower", f"--address={flower[0]}", f"--port={flower[1]}"))
            print(f"The farm is up in {home}. Give it jobs with `farm submit`; stop it with Ctrl-C.", flush=True)
            while farm.keep_running():
                time.sleep(0.5)
        worker = farm.children["worker"]
        worker.tell(signal.SIGTERM)
        while worker.running:
            time.sleep(0.05)
