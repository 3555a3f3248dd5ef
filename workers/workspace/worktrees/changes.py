"""Which paths of a worktree have changed: from inotify where it can tell, else from a scan of change times."""

import contextlib
import os
import stat
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from inotify_simple import INotify, flags

from workers.workspace.worktrees.files import outermost, walk

# CLOSE_WRITE also tells of writes through mmap.
WRITES = flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE
MOVES = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO | flags.MOVE_SELF
MOST_PATHS = 100_000
TRACKED = ("tree", "home")
SCRATCH = ("io", "tmp")  # emptied after every use, so what is in them needs no watching


@dataclass(eq=False)
class Subscription:
    paths: set[str] = field(default_factory=set)
    overflowed: bool = False


class Inotify:
    """One queue serves all of a worker's worktrees, as a user may have only a few."""

    def __init__(self) -> None:
        """Raises OSError past the user's limit on queues."""
        self._queue = INotify()
        self._lock = threading.Lock()
        self._watches: dict[int, tuple[Subscription, str]] = {}

    def watch(self, subscription: Subscription, folder: str, name: str) -> bool:
        """Report changes in this folder, under that name. False past the user's limit on watches."""
        with self._lock, contextlib.suppress(OSError):
            number = self._queue.add_watch(folder, WRITES | MOVES | flags.ONLYDIR | flags.DONT_FOLLOW)
            self._watches[number] = subscription, name
            return True
        return False

    def take(self, subscription: Subscription) -> set[str] | None:
        """The paths that changed since the last call, or None if some were missed."""
        with self._lock:
            for number, mask, _, name in self._queue.read(timeout=0):
                if mask & flags.Q_OVERFLOW:
                    for owner, _ in self._watches.values():
                        owner.overflowed = True
                elif mask & flags.IGNORED:
                    self._watches.pop(number, None)
                elif number in self._watches:
                    owner, folder = self._watches[number]
                    owner.overflowed |= len(owner.paths) >= MOST_PATHS
                    if not owner.overflowed:
                        owner.paths.add(f"{folder}/{name}".strip("/"))
            paths = None if subscription.overflowed else subscription.paths
            subscription.paths, subscription.overflowed = set(), False
            return paths

    def drop(self, subscription: Subscription) -> None:
        with self._lock:
            for number in [number for number, (owner, _) in self._watches.items() if owner is subscription]:
                del self._watches[number]
                with contextlib.suppress(OSError):  # its folder is gone
                    self._queue.rm_watch(number)

    def close(self) -> None:
        self._queue.close()


class ChangeTracker:
    """Paths are relative to `folder`. A folder's path stands for all that is in it."""

    def __init__(self, folder: Path, inotify: Inotify | None, expected_in: Callable[[str], set[str]]) -> None:
        self._folder, self._inotify, self._expected_in = folder, inotify, expected_in
        self._subscription = Subscription()
        self._folders: dict[str, tuple[int, int]] = {}  # inode and mode, when last clean
        self._changed = {*TRACKED, *SCRATCH}
        self._clean_at = 0

    def changes(self) -> list[str]:
        """All that may differ from when `mark_clean` was last called."""
        if self._clean_at:
            reported = self._inotify.take(self._subscription) if self._inotify else None
            if reported is None or "" in reported or any(map(self._has_hard_link, outermost(reported))):
                reported = (reported or set()) - {""} | self._scan()
            self._changed |= reported
        return outermost(self._changed)

    def mark_clean(self, restored: Iterable[str]) -> None:
        """The worktree is as it should be, after these paths were made anew."""
        for path in restored:
            if path in TRACKED:
                self._track("")
            if path not in SCRATCH and self._track(path):
                start = len(str(self._folder)) + 1
                for entry in walk(self._folder / path):
                    if entry.is_dir(follow_symlinks=False):
                        self._track(entry.path[start:])
        os.utime(self._folder)
        self._clean_at = self._folder.stat().st_ctime_ns  # by the file system's own clock
        self._changed = set()
        if self._inotify:
            self._inotify.take(self._subscription)

    def close(self) -> None:
        if self._inotify:
            self._inotify.drop(self._subscription)
        self._inotify = None

    def _track(self, path: str) -> bool:
        """Remember and watch this path, if it is a folder."""
        full = f"{self._folder}/{path}"
        try:
            status = os.lstat(full)
        except OSError:
            return False
        if not stat.S_ISDIR(status.st_mode):
            return False
        self._folders[path] = status.st_ino, status.st_mode
        if self._inotify and not self._inotify.watch(self._subscription, full, path):
            self.close()
        return True

    def _has_hard_link(self, path: str) -> bool:
        """A write through a new link changes the original too, and inotify names only the link."""
        try:
            status = (self._folder / path).lstat()
            if not stat.S_ISDIR(status.st_mode):
                return status.st_nlink > 1
            files = (entry for entry in walk(self._folder / path) if entry.is_file(follow_symlinks=False))
            return any(entry.stat().st_nlink > 1 for entry in files)
        except OSError:
            return False

    def _scan(self) -> set[str]:
        changed = set(SCRATCH)
        with contextlib.suppress(OSError):
            changed |= {child.name for child in self._folder.iterdir()} - {*TRACKED}
        folders: list[str] = [*TRACKED]
        while folders:
            folder = folders.pop()
            try:
                status = (self._folder / folder).lstat()
                if self._folders.get(folder) != (status.st_ino, status.st_mode):
                    changed.add(folder)
                    continue
                entries = list(os.scandir(self._folder / folder))
                if status.st_ctime_ns >= self._clean_at:
                    added_or_removed = self._expected_in(folder) ^ {entry.name for entry in entries}
                    changed |= {f"{folder}/{name}" for name in added_or_removed}
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(f"{folder}/{entry.name}")
                    elif entry.stat(follow_symlinks=False).st_ctime_ns >= self._clean_at:
                        changed.add(f"{folder}/{entry.name}")
            except OSError:
                changed.add(folder)
        return changed
