"""The limit on what a command writes. Free space is cheap to read, so files are counted only once it has dropped."""

import contextlib
import shutil
import time
from pathlib import Path
from typing import ClassVar, Self

from farm.errors import Outage
from farm.settings import LEAST_FREE_BYTES
from workers.workspace.worktrees.files import walk

CLOCK_SLACK = 0.02  # seconds by which a file system's clock may lag


class OverDiskLimit(Exception):
    pass


class DiskLimit:
    """By default a command may write half of the free space. Several that fill the disk together get less each."""

    _running: ClassVar[set["DiskLimit"]] = set()

    def __init__(self, folder: Path, limit: int | None) -> None:
        self._folder, self._limit = folder, limit
        self._began = time.time() - CLOCK_SLACK
        self._free_before = self._free()
        self._saw_full_disk = False

    def __enter__(self) -> Self:
        self._running.add(self)
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        try:
            if kind is None:
                self.check(always_count=bool(self._limit))
                if self._saw_full_disk:
                    raise Outage(f"The disk that holds {self._folder.parents[1]} was full while the command ran.")
        finally:
            self._running.discard(self)

    def check(self, always_count: bool = False) -> None:
        free = self._free()
        share = max(self._free_before // (1 + len(self._running)), LEAST_FREE_BYTES)
        allowed = self._limit or max(free, share)
        if free < LEAST_FREE_BYTES:
            allowed = min(allowed, share)
            for each in list(self._running):
                each._saw_full_disk = True
        if always_count or self._free_before - free > allowed:
            sizes = self._written()
            if (total := sum(sizes.values())) > allowed:
                largest = Path(max(sizes, key=sizes.__getitem__)).name
                raise OverDiskLimit(f"It wrote {total >> 20:,} MB of {allowed >> 20:,} allowed, the most to {largest}.")

    def _free(self) -> int:
        try:
            return shutil.disk_usage(self._folder).free
        except FileNotFoundError:
            raise Outage(f"The worktree {self._folder} was removed while it was in use.") from None

    def _written(self) -> dict[str, int]:
        sizes = {}
        for entry in walk(self._folder):
            with contextlib.suppress(OSError):
                if (status := entry.stat(follow_symlinks=False)).st_ctime >= self._began:
                    sizes[entry.path] = status.st_blocks * 512 // (1 if entry.is_dir() else status.st_nlink or 1)
        return sizes
