"""A small process that runs one command at a time for a worker, and leaves nothing of it running.

It stands apart from the worker so that it can clean up after a worker that was killed, and so that
timings and floods of output do not contend for the worker's interpreter. Supervisors are forked from one
parent, and import little.
"""

import contextlib
import ctypes
import io
import os
import select
import signal
import socket
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple, NoReturn

from workers.sandboxes.output import HeadAndTail

PR_SET_CHILD_SUBREAPER = 36
MARKER_VARIABLE = "FARM_SUPERVISOR"
MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024
IGNORED_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGPIPE, signal.SIGXFSZ)
FIRST_SAMPLE, LONGEST_INTERVAL = 0.1, 1  # seconds; how often memory and processes are counted
CHUNK = 1 << 16


class ProcessTree:
    """All processes of a command. The kernel gives the exact CPU time and peak memory of each that is reaped."""

    def __init__(self) -> None:
        self.env: dict[str, str] = {}
        self.cpu_seconds, self.peak_bytes = 0.0, 0

    def begin(self) -> None:
        self.cpu_seconds, self.peak_bytes = 0.0, 0

    def reap(self, wanted: int = 0, count: bool = True) -> int | None:
        """Reap what has ended, up to `wanted`, and give its status. Raises ChildProcessError once nothing is left."""
        while True:
            pid, status, used = os.wait4(-1, os.WNOHANG)
            if not pid:
                return None
            if count or pid != wanted:
                self.cpu_seconds += used.ru_utime + used.ru_stime
                self.peak_bytes = max(self.peak_bytes, used.ru_maxrss * MAXRSS_UNIT)
            if pid == wanted:
                return os.waitstatus_to_exitcode(status)


class LinuxProcessTree(ProcessTree):
    """On Linux, orphans become the supervisor's own children, so none can slip away."""

    def __init__(self) -> None:
        super().__init__()
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        with contextlib.suppress(OSError):  # when memory runs out, the kernel ends a trial and not the farm
            Path("/proc/self/oom_score_adj").write_text("500")

    @staticmethod
    def is_supported() -> bool:
        return Path(f"/proc/self/task/{os.getpid()}/children").exists()

    def begin(self) -> None:
        super().begin()
        with contextlib.suppress(OSError), io.FileIO("/proc/self/clear_refs", "w") as file:
            file.write(b"5")  # forgets the supervisor's own peak memory, which the command would inherit

    def exceeded(self, memory: int, processes: int) -> str:
        pids, tasks = [], 0
        for pid, threads in self._walk():
            pids.append(pid)
            if (tasks := tasks + threads) > processes:
                return "processes"
        # Resident sizes count shared pages twice. Proportional ones do not, but are slow to read for a large process,
        # so they are read only where several processes together may have set a new peak.
        resident = list(_sizes(pids, "status", b"VmRSS:"))
        largest = max(resident, default=0)
        several = sum(resident) > max(self.peak_bytes, 1.1 * largest)
        together = sum(_sizes(pids, "smaps_rollup", b"Pss:")) if several else 0
        self.peak_bytes = max(self.peak_bytes, largest, together)
        return "memory" if self.peak_bytes > memory else ""

    def kill_all(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while True:
                self.reap()
                for pid, _ in self._walk():
                    with contextlib.suppress(ProcessLookupError, PermissionError):
                        os.kill(pid, signal.SIGKILL)
                time.sleep(0.0005)

    def _walk(self) -> Iterator[tuple[int, int]]:
        """Each descendant, with its number of threads."""
        found = [supervisor := os.getpid()]
        for pid in found:
            threads = []
            with contextlib.suppress(OSError):
                threads = os.listdir(f"/proc/{pid}/task") if pid != supervisor else [str(pid)]  # noqa: PTH208
                for thread in threads:
                    found += map(int, _read(f"/proc/{pid}/task/{thread}/children").split())
            if pid != supervisor:
                yield pid, len(threads)


def _read(path: str) -> bytes:
    """Without pathlib or a buffer, which cost more than the reading: a worker may have hundreds of supervisors."""
    with io.FileIO(path) as file:
        return file.readall()


def _sizes(pids: list[int], file: str, field: bytes) -> Iterator[int]:
    for pid in pids:
        with contextlib.suppress(OSError, IndexError):
            yield int(_read(f"/proc/{pid}/{file}").split(field)[1].split(None, 1)[0]) * 1024


class PortableProcessTree(ProcessTree):
    """Elsewhere, as on macOS, orphans are known by a variable that they inherit."""

    def __init__(self) -> None:
        super().__init__()
        self.env = {MARKER_VARIABLE: os.urandom(8).hex()}

    def exceeded(self, memory: int, processes: int) -> str:
        import psutil

        resident = tasks = 0
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                resident += process.memory_info().rss
                tasks += process.num_threads()
        self.peak_bytes = max(self.peak_bytes, resident)
        return "processes" if tasks > processes else "memory" if resident > memory else ""

    def kill_all(self) -> None:
        import psutil

        supervisor, found = psutil.Process(), True
        while found:
            found = False
            children = supervisor.children(recursive=True)
            for process in psutil.process_iter():
                with contextlib.suppress(psutil.Error):
                    newer = process.create_time() >= supervisor.create_time()
                    marked = process in children or (
                        newer and process.environ().get(MARKER_VARIABLE) == self.env[MARKER_VARIABLE]
                    )
                    if marked and process.status() != psutil.STATUS_ZOMBIE:
                        process.kill()
                        found = True
        with contextlib.suppress(ChildProcessError):
            os.wait()


class ProcessRequest(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    cwd: str
    stdin: bytes
    timeout: float
    memory: int
    processes: int
    cores: list[int]  # empty for all
    output_bytes: int
    wrapped: bool  # the first process is the sandbox's own, and leaves the command to be adopted


class ProcessResult(NamedTuple):
    exit: int
    stopped: str  # the limit that ended it, or "cancelled"
    stdout: bytes
    stderr: bytes
    seconds: float
    cpu_seconds: float
    peak_bytes: int


class Supervisor:
    def __init__(self, worker: Connection, subreaper: bool) -> None:
        self._worker = worker
        self._processes = LinuxProcessTree() if subreaper and LinuxProcessTree.is_supported() else PortableProcessTree()
        self._child_signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)

    def serve(self) -> None:
        with contextlib.suppress(EOFError, ConnectionError):
            while request := self._worker.recv():
                self._worker.send(self._answer(request))

    def _answer(self, request: ProcessRequest) -> ProcessResult | str:
        try:
            return self._run(request)
        except Exception as error:
            return f"{type(error).__name__}: {error}"

    def _run(self, request: ProcessRequest) -> ProcessResult:
        with contextlib.ExitStack() as stack:
            (out, out_end), (err, err_end) = os.pipe(), os.pipe()
            for descriptor in (out, err):
                stack.callback(os.close, descriptor)
            streams = {out: HeadAndTail(request.output_bytes), err: HeadAndTail(request.output_bytes)}
            if request.cores:
                stack.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
                os.sched_setaffinity(0, request.cores)
            try:
                self._processes.begin()
                began = time.monotonic()
                pid = self._spawn(request, out_end, err_end)
            finally:
                os.close(out_end)
                os.close(err_end)
            try:
                status, stopped = self._watch(pid, request, began, streams)
                seconds = time.monotonic() - began
            finally:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(pid, signal.SIGKILL)
                self._processes.kill_all()
            for descriptor, kept in streams.items():
                os.set_blocking(descriptor, False)
                with contextlib.suppress(BlockingIOError):
                    while data := os.read(descriptor, CHUNK):
                        kept.add(data)
        if self._processes.peak_bytes > request.memory:  # between two samples
            stopped = stopped or "memory"
        status = status if status >= 0 else 128 - status
        usage = self._processes.cpu_seconds, self._processes.peak_bytes
        return ProcessResult(status, stopped, streams[out].value(), streams[err].value(), seconds, *usage)

    def _spawn(self, request: ProcessRequest, out: int, err: int) -> int:
        os.chdir(request.cwd)
        with tempfile.TemporaryFile() if request.stdin else open(os.devnull, "rb") as stdin:  # noqa: PTH123
            if request.stdin:
                stdin.write(request.stdin)
                stdin.seek(0)
            streams = [(os.POSIX_SPAWN_DUP2, given, n) for n, given in enumerate((stdin.fileno(), out, err))]
            env = request.env | self._processes.env
            # Not `setsid`, which conda's and uv's Pythons are built without. The supervisor has a session of its own.
            return os.posix_spawn(
                request.argv[0], request.argv, env, file_actions=streams, setpgroup=0, setsigdef=IGNORED_SIGNALS
            )

    def _watch(
        self, pid: int, request: ProcessRequest, began: float, streams: dict[int, HeadAndTail]
    ) -> tuple[int, str]:
        """Gather output until the command exits or must be stopped; give its status, and why it was stopped."""
        sources = [*streams, self._child_signals, self._worker.fileno()]
        deadline, next_sample = began + request.timeout, began + FIRST_SAMPLE
        while (now := time.monotonic()) < deadline:
            if now >= next_sample:
                if limit := self._processes.exceeded(request.memory, request.processes):
                    return -signal.SIGKILL, limit
                next_sample = now + min(FIRST_SAMPLE + (now - began) / 10, LONGEST_INTERVAL)
            for source in select.select(sources, [], [], min(deadline, next_sample) - now)[0]:
                if source == self._worker.fileno():  # the worker hung up, or died
                    return -signal.SIGKILL, "cancelled"
                data = os.read(source, CHUNK)
                if source == self._child_signals:
                    if (status := self._processes.reap(pid, count=not request.wrapped)) is not None:
                        return status, ""
                elif data:
                    streams[source].add(data)
                else:
                    sources.remove(source)
        return -signal.SIGKILL, "time"


def main(subreaper: bool) -> None:
    """Fork a supervisor for each connection that arrives on stdin, until the worker is gone."""
    for number in (*IGNORED_SIGNALS, signal.SIGCHLD):
        signal.signal(number, signal.SIG_IGN)
    with socket.socket(fileno=0) as worker:
        while descriptors := socket.recv_fds(worker, 1, 1)[1]:
            if not os.fork():
                _become_supervisor(descriptors[0], subreaper)
            os.close(descriptors[0])


def _become_supervisor(descriptor: int, subreaper: bool) -> NoReturn:
    try:
        os.dup2(1, 0)  # lets go of the parent's socket, so that the worker can tell when the parent is gone
        os.set_inheritable(descriptor, False)
        os.setsid()
        Supervisor(Connection(descriptor), subreaper).serve()
    except BaseException:
        traceback.print_exc()  # into the worker's log
    finally:
        os._exit(0)
