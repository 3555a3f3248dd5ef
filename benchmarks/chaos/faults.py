"""The faults. Each is a block: the damage lasts while it runs, and is undone at its end."""

import errno
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from redis import Redis

from benchmarks.cluster.hosts import Host
from benchmarks.cluster.parts import Part


@contextmanager
def killed(part: Part, how: signal.Signals = signal.SIGKILL) -> Iterator[None]:
    part.end(how)
    yield
    part.start()


@contextmanager
def frozen(part: Part) -> Iterator[None]:
    part.process.send_signal(signal.SIGSTOP)
    yield
    part.process.send_signal(signal.SIGCONT)


@contextmanager
def usurped(scheduler: Part, second: Part) -> Iterator[None]:
    """The scheduler freezes, and wakes to find a second one running its jobs, which a little later dies."""
    with frozen(scheduler):
        second.start()
        yield
    time.sleep(2)
    second.end(signal.SIGKILL)


@contextmanager
def cut_off(host: Host) -> Iterator[None]:
    host.cut_off()
    yield
    host.plug_in()


@contextmanager
def emptied(broker_url: str) -> Iterator[None]:
    with Redis.from_url(broker_url) as redis:
        redis.flushall()
    yield


@contextmanager
def disk_full(disk: Path) -> Iterator[None]:
    assert disk.is_mount(), "only a small disk of the run's own is ever filled"
    filler = disk / "filler"
    with filler.open("wb", buffering=0) as file:
        try:
            while True:
                file.write(bytes(1 << 16))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
    yield
    filler.unlink()
