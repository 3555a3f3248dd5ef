"""Finds, measures and ends all the processes that a keeper's command started."""

import contextlib
import ctypes
import io
import os
import signal
import time
from collections.abc import Iterator
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
MARK = "FARM_KEEPER"


class AdoptedFamily:
    """On Linux, orphans become the keeper's own children, so none can slip away."""

    def __init__(self) -> None:
        self.env: dict[str, str] = {}
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        with contextlib.suppress(OSError):  # when memory runs out, the kernel ends a trial and not the farm
            Path("/proc/self/oom_score_adj").write_text("500")

    @staticmethod
    def possible() -> bool:
        return Path(f"/proc/self/task/{os.getpid()}/children").exists()

    def exceeded(self, memory: int, processes: int) -> str:
        pids, tasks = [], 0
        for pid, threads in self._walk():
            pids.append(pid)
            if (tasks := tasks + threads) > processes:
                return "processes"
        # Resident sizes are cheap to read but count shared pages twice, so proportional ones have the last word.
        over = _bytes(pids, "status", b"VmRSS:") > memory and _bytes(pids, "smaps_rollup", b"Pss:") > memory
        return "memory" if over else ""

    def end(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while True:
                if not os.waitpid(-1, os.WNOHANG)[0]:
                    for pid, _ in self._walk():
                        with contextlib.suppress(ProcessLookupError, PermissionError):
                            os.kill(pid, signal.SIGKILL)
                    time.sleep(0.0005)

    def _walk(self) -> Iterator[tuple[int, int]]:
        """Each descendant, with its number of threads."""
        found = [keeper := os.getpid()]
        for pid in found:
            threads = []
            with contextlib.suppress(OSError):
                threads = os.listdir(f"/proc/{pid}/task") if pid != keeper else [str(pid)]  # noqa: PTH208
                for thread in threads:
                    found += map(int, _read(f"/proc/{pid}/task/{thread}/children").split())
            if pid != keeper:
                yield pid, len(threads)


def _read(path: str) -> bytes:
    """Without pathlib or a buffer, which cost more than the reading: a worker may have hundreds of keepers."""
    with io.FileIO(path) as file:
        return file.readall()


def _bytes(pids: list[int], file: str, field: bytes) -> int:
    total = 0
    for pid in pids:
        with contextlib.suppress(OSError, IndexError):
            total += int(_read(f"/proc/{pid}/{file}").split(field)[1].split(None, 1)[0]) * 1024
    return total


class MarkedFamily:
    """Elsewhere, as on macOS, orphans are known by a variable that they inherit."""

    def __init__(self) -> None:
        self.env = {MARK: os.urandom(8).hex()}

    def exceeded(self, memory: int, processes: int) -> str:
        import psutil

        resident = tasks = 0
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                resident += process.memory_info().rss
                tasks += process.num_threads()
        return "processes" if tasks > processes else "memory" if resident > memory else ""

    def end(self) -> None:
        import psutil

        keeper, found = psutil.Process(), True
        while found:
            found = False
            children = keeper.children(recursive=True)
            for process in psutil.process_iter():
                with contextlib.suppress(psutil.Error):
                    newer = process.create_time() >= keeper.create_time()
                    marked = process in children or (newer and process.environ().get(MARK) == self.env[MARK])
                    if marked and process.status() != psutil.STATUS_ZOMBIE:
                        process.kill()
                        found = True
        with contextlib.suppress(ChildProcessError):
            os.wait()
