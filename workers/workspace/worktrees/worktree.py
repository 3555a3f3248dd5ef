"""One reusable folder: tree/ holds a commit and no .git, home/ is $HOME, and io/ and tmp/ are scratch."""

import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from farm.git.command import git, object_format
from farm.git.trees import SUBMODULE, SYMLINK
from workers.workspace.worktrees.changes import SCRATCH, TRACKED, ChangeTracker, Inotify
from workers.workspace.worktrees.files import empty, is_folder, outermost, remove, within
from workers.workspace.worktrees.layer import Layer
from workers.workspace.worktrees.objects import PROGRAM, Blob, Objects, Tree

MANY_FILES = 40  # from here on git writes them faster
KEPT_INDEXES = 8  # most proposals start from the same few commits
GIT_CONFIG = """[core]
repositoryformatversion = 1
[extensions]
objectformat = {format}
[user]
name = experiment-farm
email = farm@localhost
[gc]
auto = 0
"""


class MountPoint(NamedTuple):
    """What stands in a worktree for a mount: an empty file or folder, or without a sandbox a link."""

    path: str
    host: Path
    link: bool


class Worktree:
    """Its content is, from the bottom up: setup's products, the commit, the mount points, and the build's products."""

    def __init__(self, folder: Path, inotify: Inotify | None, mount_points: tuple[MountPoint, ...] = ()) -> None:
        self.folder = folder
        self.tree = Tree("", {}, 0)
        self.setup: Layer | None = None
        self.build: Layer | None = None
        self.intact = True  # false once a reset has failed half way
        self._mount_points = mount_points
        self._objects: Objects | None = None
        self._free_bytes = 0  # on the disk, after the last reset
        self._tracker = ChangeTracker(folder, inotify, self._expected_in)

    def reset(self, objects: Objects, tree: Tree, setup: Layer | None = None, build: Layer | None = None) -> None:
        """Make it hold exactly this, touching only what differs."""
        self.intact = False
        dirty = {*self._tracker.changes(), *self.tree.differences(tree, "tree/")}
        if setup is not self.setup:  # all of it, so that no source is older than what setup made from another version
            dirty.update(TRACKED)
        if build is not self.build:
            dirty.update(*(layer.paths for layer in (build, self.build) if layer))
        self.tree, self.setup, self.build = tree, setup, build
        paths = outermost(dirty)
        for path in paths:
            self._restore(objects, path)
        if build:
            now = time.time_ns()
            for path in paths:
                build.put(self.folder, path, mtime_ns=now)
        self._tracker.mark_clean(paths)
        self._objects, self._free_bytes = objects, shutil.disk_usage(self.folder).free
        self.intact = True

    def changes(self) -> list[str]:
        """The paths in tree/ and home/ that may have changed since the reset. None is or holds a mount point."""
        return [
            leaf for path in self._tracker.changes() if path.split("/")[0] in TRACKED for leaf in self._expand(path)
        ]

    def committed(self, path: str) -> Tree | Blob | None:
        top, _, rest = path.partition("/")
        return self.tree.find(rest) if top == "tree" else None

    def clear(self) -> None:
        """Empty the scratch folders. The rest waits for the next reset, unless it may take up much of the disk."""
        for name in SCRATCH:
            empty(self.folder / name)
        if self._objects and shutil.disk_usage(self.folder).free < 0.99 * self._free_bytes:
            self.reset(self._objects, self.tree, self.setup, self.build)

    def close(self) -> None:
        self._tracker.close()

    def _expand(self, path: str) -> Iterator[str]:
        """The path, or its parts where it is a folder that the worktree had to begin with."""
        if any(within(path, point.path) for point in self._mount_points):
            return
        was_there = path in TRACKED or isinstance(self.committed(path), Tree)
        if (was_there or any(within(point.path, path) for point in self._mount_points)) and is_folder(
            self.folder / path
        ):
            for name in self._expected_in(path) | {child.name for child in (self.folder / path).iterdir()}:
                yield from self._expand(f"{path}/{name}")
        else:
            yield path

    def _expected_in(self, folder: str) -> set[str]:
        if self.build and self.build.replaces(folder):
            return self.build.names_in(folder)
        node = self.committed(folder)
        names = set(node.entries) if isinstance(node, Tree) else set()
        names.update(*(layer.names_in(folder) for layer in (self.setup, self.build) if layer))
        below = [point.path[len(folder) + 1 :] for point in self._mount_points if point.path.startswith(f"{folder}/")]
        return names | {path.partition("/")[0] for path in below}

    def _restore(self, objects: Objects, path: str) -> None:
        target = self.folder / path
        if path in TRACKED or path in SCRATCH:
            empty(target)
        else:
            remove(target)
        if self.setup:
            self.setup.put(self.folder, path)
        if node := self.committed(path):
            _check_out(objects, node, target)
        for point in self._mount_points:
            if within(point.path, path):
                _make_mount_point(point, self.folder / point.path)


def _check_out(objects: Objects, node: Tree | Blob, target: Path) -> None:
    if isinstance(node, Tree) or node.mode == SUBMODULE:
        if not is_folder(target):
            remove(target)
            target.mkdir()
        if isinstance(node, Tree) and node.size >= MANY_FILES:
            _check_out_by_git(objects.mirror.path, node, target)
        elif isinstance(node, Tree):
            for name, child in node.entries.items():
                _check_out(objects, child, target / name)
        return
    content = objects.read(node.id)
    remove(target)  # setup may have made a file of the same name
    if node.mode == SYMLINK:
        target.symlink_to(os.fsdecode(content))
    else:
        flags, mode = os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if node.mode == PROGRAM else 0o666
        with os.fdopen(os.open(target, flags, mode), "wb") as file:
            file.write(content)


def _check_out_by_git(mirror: Path, tree: Tree, target: Path) -> None:
    index = mirror / f"index-{os.urandom(8).hex()}"
    env = {"GIT_DIR": str(mirror), "GIT_WORK_TREE": str(target), "GIT_INDEX_FILE": str(index)}
    try:
        git(target, "read-tree", "-u", "--reset", tree.id, env=env)
    finally:
        index.unlink(missing_ok=True)


def _make_mount_point(point: MountPoint, target: Path) -> None:
    if target.parent.resolve() != target.parent:
        return  # a candidate made a link of a folder above it
    target.parent.mkdir(parents=True, exist_ok=True)
    remove(target)
    if point.link:
        target.symlink_to(point.host)
    elif point.host.is_dir():
        target.mkdir()
    else:
        target.touch()


def add_dot_git(tree: Path, mirror: Path, commit: str) -> None:
    """A .git that goes with the next reset. It borrows only the mirror's visible commits."""
    dot_git, indexes = tree / ".git", mirror / "indexes"
    for folder in ("", "refs", "objects", "objects/info"):
        (dot_git / folder).mkdir()
    (dot_git / "HEAD").write_text(f"{commit}\n")
    (dot_git / "config").write_text(GIT_CONFIG.format(format=object_format(commit)))
    (dot_git / "objects/info/alternates").write_bytes(bytes(mirror / "objects"))
    try:
        shutil.copyfile(indexes / commit, dot_git / "index")
    except FileNotFoundError:
        git(mirror, "read-tree", commit, env={"GIT_INDEX_FILE": str(dot_git / "index")})
        if len(kept := list(indexes.glob("*"))) >= KEPT_INDEXES:
            for old in kept:
                remove(old)
        indexes.mkdir(exist_ok=True)
        shutil.copyfile(dot_git / "index", mirror / f"index-{os.urandom(8).hex()}").replace(indexes / commit)
