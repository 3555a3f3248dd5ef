"""A worker's worktrees, each lent to one piece of work at a time."""

import contextlib
import fcntl
import itertools
import os
import sys
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import NamedTuple

from farm.errors import Outage
from farm.git.command import GitError
from workers.workspace.worktrees.changes import Inotify
from workers.workspace.worktrees.files import remove
from workers.workspace.worktrees.objects import Tree
from workers.workspace.worktrees.worktree import MountPoint, Worktree

SPARE = 8  # idle worktrees that are kept, beyond twice the most that were ever lent at once
IDLE_SECONDS = 900


class IdleWorktree(NamedTuple):
    kind: Hashable
    worktree: Worktree
    since: float


class WorktreePool:
    """Its folder is locked while it lives, so that the next worker can tell what a killed one left."""

    def __init__(self, parent: Path, on_discard: Callable[[Path], None]) -> None:
        self.folder = parent / os.urandom(4).hex()
        self._on_discard = on_discard
        self._lock = threading.Lock()
        self._idle: list[IdleWorktree] = []
        self._in_use = self._peak = 0
        self._numbers = itertools.count()
        self._inotify: Inotify | None = None
        with contextlib.suppress(OSError):
            self._inotify = Inotify() if sys.platform == "linux" else None
        self.folder.mkdir(parents=True, mode=0o700)
        self._folder_lock = os.open(self.folder, os.O_RDONLY)
        fcntl.flock(self._folder_lock, fcntl.LOCK_EX)
        self._cleanup = threading.Thread(target=remove_abandoned, args=(parent,), name="worktree-sweep", daemon=True)
        self._cleanup.start()

    @contextlib.contextmanager
    def acquire(self, kind: Hashable, wanted: Tree, mount_points: tuple[MountPoint, ...]) -> Iterator[Worktree]:
        """A worktree that only work of this kind has used; if possible, one that holds the wanted tree already."""
        kind = kind, mount_points
        with self._lock:
            self._in_use += 1
            self._peak = max(self._peak, self._in_use)
            fitting = [idle for idle in reversed(self._idle) if idle.kind == kind]
            if best := max(fitting, key=lambda idle: idle.worktree.tree.id == wanted.id, default=None):
                self._idle.remove(best)
        worktree = (
            best.worktree if best else Worktree(self.folder / str(next(self._numbers)), self._inotify, mount_points)
        )
        try:
            yield worktree
        finally:
            self._release(kind, worktree)

    def close(self) -> None:
        self._cleanup.join()
        if self._inotify:
            self._inotify.close()
        with contextlib.suppress(OSError):
            remove(self.folder)
        os.close(self._folder_lock)

    def _release(self, kind: Hashable, worktree: Worktree) -> None:
        try:
            worktree.clear()
            intact = worktree.intact
        except (OSError, GitError, Outage):
            intact = False
        now, unwanted = time.monotonic(), [] if intact else [worktree]
        with self._lock:
            self._in_use -= 1
            if intact:
                self._idle.append(IdleWorktree(kind, worktree, now))
            while self._idle and (len(self._idle) > SPARE + 2 * self._peak or now - self._idle[0].since > IDLE_SECONDS):
                unwanted.append(self._idle.pop(0).worktree)
        for old in unwanted:
            self._on_discard(old.folder)
            old.close()
            with contextlib.suppress(OSError):
                remove(old.folder)


def remove_abandoned(parent: Path) -> None:
    """Remove the folders of workers that are gone. A new folder is empty until it is locked."""
    for folder in parent.glob("*"):
        with contextlib.suppress(OSError):
            if any(folder.iterdir()) or time.time() - folder.stat().st_mtime > 60:
                lock = os.open(folder, os.O_RDONLY)
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    remove(folder)
                finally:
                    os.close(lock)
