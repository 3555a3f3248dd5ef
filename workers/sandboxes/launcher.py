"""The worker's side of its supervisors."""

import contextlib
import math
import os
import random
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from multiprocessing.connection import Connection

from farm.errors import Outage
from workers.sandboxes.base import CommandResult, Poll, SandboxCommand, command_result, poll_interval
from workers.sandboxes.supervisor import ProcessRequest, ProcessResult

START = "import sys; sys.path += sys.argv[1:]; from workers.sandboxes.supervisor import main; main({subreaper})"


class Launcher:
    """Runs programs on this host, each under a supervisor of its own. Safe to share between threads."""

    def __init__(self, subreaper: bool = True) -> None:
        self._subreaper = subreaper
        self._lock = threading.Lock()
        self._idle: list[Connection] = []
        cores = list(os.sched_getaffinity(0)) if sys.platform == "linux" else []
        random.shuffle(cores)  # or all workers of a host would begin with the same one
        self._commands_on = Counter(dict.fromkeys(cores, 0))
        self._start()

    def run(self, argv: list[str], command: SandboxCommand, poll: Poll, wrapped: bool = False) -> CommandResult:
        """With `wrapped`, the first process stays beside the command as the sandbox's own, and is not measured."""
        argv, limits = [shutil.which(argv[0]) or argv[0], *argv[1:]], command.limits  # on the worker's own PATH
        try:
            with self._cores(limits.cpus) as cores, contextlib.ExitStack() as unless_answered:
                request = ProcessRequest(
                    argv, dict(command.env), str(command.folder / "tree"), command.stdin, command.timeout,
                    limits.memory, limits.processes, cores, command.output_bytes, wrapped,
                )  # fmt: skip
                supervisor = unless_answered.enter_context(self._supervisor())
                supervisor.send(request)
                answer = _wait(supervisor, poll)
                unless_answered.pop_all()
        except (EOFError, OSError) as error:
            raise Outage(f"The process that watches over the command was lost ({error!r}).") from error
        self._idle.append(supervisor)
        if isinstance(answer, str):
            raise Outage(f"The command could not be run: {answer}")
        return command_result(*answer)

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().close()
            self._socket.close()
            self._parent.wait()

    @contextlib.contextmanager
    def _cores(self, cpus: float | None) -> Iterator[list[int]]:
        """The least used of the cores, as many as the limit allows. No list means no limit."""
        with self._lock:
            cores = sorted(self._commands_on, key=self._commands_on.__getitem__)[: math.ceil(cpus or 0)]
            self._commands_on.update(cores)
        try:
            yield cores
        finally:
            with self._lock:
                self._commands_on.subtract(cores)

    def _start(self) -> None:
        self._socket, theirs = socket.socketpair()
        # The checkout's own root is named, as an editable install may reach it through a hook that -S skips.
        paths = [__file__.rsplit(os.sep, 3)[0], *filter(None, sys.path)]
        env = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "TMPDIR") if name in os.environ}
        env["MALLOC_MMAP_THRESHOLD_"] = "131072"  # gives a large output's memory back, or the next command inherits it
        with theirs:
            self._parent = subprocess.Popen(
                [sys.executable, "-IS", "-c", START.format(subreaper=self._subreaper), *paths],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                cwd="/",
                env=env,
                start_new_session=True,  # outlives a signal to the worker's whole group, long enough to clean up
            )

    def _supervisor(self) -> Connection:
        with self._lock:
            while self._idle:
                if not (supervisor := self._idle.pop()).poll():  # an idle supervisor has news only when it has died
                    return supervisor
                supervisor.close()
            if self._parent.poll() is not None:
                self._socket.close()
                self._start()
            ours, theirs = socket.socketpair()
            with ours, theirs:
                socket.send_fds(self._socket, [b"k"], [theirs.fileno()])
                return Connection(ours.detach())


def _wait(supervisor: Connection, poll: Poll) -> ProcessResult | str:
    began = time.monotonic()
    while not supervisor.poll(poll_interval(time.monotonic() - began)):
        try:
            poll()
        except Exception:
            supervisor.send(None)
            supervisor.recv()  # by now its processes are gone, and the worktree can be used again
            raise
    answer: ProcessResult | str = supervisor.recv()
    return answer
