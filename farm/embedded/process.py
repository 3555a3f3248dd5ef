"""Starting and stopping the farm's processes."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from farm.errors import FarmError

REFUSED = os.EX_CONFIG  # a part's exit status where starting it again is no use
INTERRUPTED = 130  # the exit status after Ctrl-C
GRACE_SECONDS = 8
RESTARTS_A_MINUTE = 3

# Stdin is a pipe that only the parent holds open, so its end means that the parent is gone, on Linux and macOS alike.
WATCHDOG = f"""
stop=$1; shift
exec 3<&0 </dev/null
( (
  read -r _ <&3
  kill -s "$stop" $$
  n=0; while [ $n -lt {GRACE_SECONDS} ] && kill -0 $$; do sleep 1; n=$((n + 1)); done
  kill -s KILL 0
) >/dev/null 2>&1 & )
exec "$@" 3<&-
"""


def module_command(module: str, *arguments: str) -> list[str]:
    """Runs one of our modules, importing nothing from the current directory."""
    return [sys.executable, "-P", "-m", module, *arguments]


def part_command(module: str, *arguments: str) -> list[str]:
    """Calls a module's `main`. Collecting garbage during its imports would make them take a fifth longer."""
    script = f"import gc; gc.disable(); import {module}; gc.freeze(); gc.enable(); {module}.main()"
    return [sys.executable, "-P", "-c", script, *arguments]


def exec_command(command: list[str]) -> None:
    """Replaces this process, so that signals and the exit status are the command's own."""
    os.execv(command[0], command)


@contextmanager
def interruptible() -> Iterator[None]:
    """Being told to stop, or losing the terminal, acts as Ctrl-C. Under nohup the last stays ignored."""
    hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    numbers = signal.SIGINT, signal.SIGTERM, *hang_up
    before = {number: signal.signal(number, signal.default_int_handler) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class ChildProcess:
    """It cannot outlive this process, even after kill -9. Its output goes to `log`, or else where ours does."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        env: Mapping[str, str],
        log: Path | None,
        stop: signal.Signals = signal.SIGTERM,
    ) -> None:
        self.name, self._env, self._log, self._stop = name, env, log, stop
        self._command = ["/bin/sh", "-c", WATCHDOG, name, stop.name.removeprefix("SIG"), *command]
        self._deaths: list[float] = []
        self._process = self._start()

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def keep_running(self) -> None:
        """Starts it again if it has died, and raises FarmError if that does not help."""
        if self.running:
            return
        status, moment = self._process.returncode, time.monotonic()
        self._deaths = [death for death in self._deaths if death > moment - 60] + [moment]
        if status == REFUSED and self._log:
            raise FarmError(self._last_line().removeprefix("Error: "))
        if status == REFUSED or len(self._deaths) > RESTARTS_A_MINUTE:
            words = f": {self._last_line()} (see {self._log})" if self._log else "; its messages are above"
            raise FarmError(f"The farm's {self.name} stopped with status {status}{words}.")
        self.reap()
        self._process = self._start()

    def tell(self, number: signal.Signals | None = None) -> None:
        self._process.send_signal(number or self._stop)

    def reap(self) -> None:
        """Waits a little for it to stop, then kills all that is left of its process group."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(GRACE_SECONDS)
        if self._process.stdin and not self._process.stdin.closed:
            with suppress(ProcessLookupError, PermissionError):  # the watchdog keeps the group's id from being reused
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.stdin.close()
        self._process.wait()

    def drop_empty_log(self) -> None:
        if self._log and self._log.exists() and not self._log.stat().st_size:
            self._log.unlink()

    def _start(self) -> subprocess.Popen[bytes]:
        with self._log.open("ab") if self._log else nullcontext() as output:
            return subprocess.Popen(
                self._command,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=self._env,
                start_new_session=True,
            )

    def _last_line(self) -> str:
        return self._log.read_text(errors="replace").strip().rpartition("\n")[2] if self._log else ""
