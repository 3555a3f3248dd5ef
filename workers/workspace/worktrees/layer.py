"""What `setup` or `build` made, kept apart so that it can be put into any worktree."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from workers.workspace.worktrees.files import copy, is_folder, outermost, remove, walk, within

RECORD = "layer.json"
LARGEST_TEXT = 32 << 20


class Layer(BaseModel):
    """Without a sandbox each worktree has a path of its own, which tools write into what they make.

    Text and links that hold the path are mended in each copy. A layer with the path in a binary file is `pinned`.
    """

    model_config = ConfigDict(defer_build=True)

    files: Path  # laid out as a worktree's folder is
    paths: list[str]  # each replaces what was there; one that is not in `files` was deleted
    size: int = 0
    origin: str = ""
    origin_is_tree: bool = False  # the origin stands for a worktree's tree/, not for its whole folder
    bound: list[str] = []  # the text and links that hold the origin
    pinned: bool = False
    tests_passed: int | None = None  # where a build ran tests

    def put(self, folder: Path, path: str, *, mtime_ns: int | None = None) -> None:
        """Put in the part at or under `path`. Files get any `mtime_ns`, so that make finds them up to date."""
        for part in self._parts(path):
            remove(folder / part)
            if not self.files.is_dir():
                raise FileNotFoundError(f"{self.files} was removed")
            if os.path.lexists(self.files / part):
                copy(self.files / part, folder / part)
                for bound in self.bound:
                    if within(bound, part):
                        self._relocate(folder / bound, str(folder / "tree" if self.origin_is_tree else folder))
                if mtime_ns:
                    _set_times(folder / part, mtime_ns)

    def replaces(self, path: str) -> bool:
        return any(within(path, own) for own in self.paths)

    def names_in(self, folder: str) -> set[str]:
        with contextlib.suppress(OSError):
            if self.replaces(folder):
                return {child.name for child in (self.files / folder).iterdir()}
        return {part[len(folder) + 1 :].partition("/")[0] for part in self._parts(folder)} - {""}

    def _parts(self, path: str) -> list[str]:
        return [path] if self.replaces(path) else [own for own in self.paths if within(own, path)]

    def _relocate(self, file: Path, place: str) -> None:
        if file.is_symlink():
            target = str(file.readlink()).replace(self.origin, place)
            file.unlink()
            file.symlink_to(target)
            return
        before = file.stat()
        whole_path = re.escape(os.fsencode(self.origin)) + rb"(?![\w.-])"
        text = re.sub(whole_path, lambda _: os.fsencode(place), file.read_bytes())
        file.unlink()
        file.write_bytes(text)
        file.chmod(before.st_mode)
        # Python trusts a .pyc whose source has the same size and the same second.
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns + (2 * 10**9 if file.suffix == ".py" else 0)))


def capture(folder: Path, paths: Iterable[str], store: Path, *, relocate: bool) -> Layer:
    """Move these paths out of a worktree's folder and into `store`. The record is written last."""
    remove(store)
    layer = Layer(files=store / "files", paths=outermost(paths))
    layer.files.mkdir(parents=True)
    for path in layer.paths:
        if os.path.lexists(folder / path):
            (layer.files / path).parent.mkdir(parents=True, exist_ok=True)
            try:
                (folder / path).rename(layer.files / path)
            except OSError:  # a read-only folder, or another file system
                copy(folder / path, layer.files / path)
    entries = list(walk(layer.files))
    layer.size = sum(entry.stat(follow_symlinks=False).st_size for entry in entries)
    if relocate:
        layer.origin = str(folder)
        links = [Path(entry.path) for entry in entries if entry.is_symlink()]
        bound = [link for link in links if layer.origin in str(link.readlink())]
        for file in _files_containing(layer.origin, layer.files):
            if file.stat().st_size > LARGEST_TEXT or b"\0" in file.read_bytes():
                layer.pinned = True
            else:
                bound.append(file)
        layer.bound = [str(file.relative_to(layer.files)) for file in bound]
    (store / "draft").write_text(layer.model_dump_json())
    (store / "draft").rename(store / RECORD)
    return layer


def _files_containing(text: str, folder: Path) -> Iterator[Path]:
    """The files that hold this text. In a .pyc it is only the source's name, which Python sets anew on import."""
    argv: list[str | Path] = ["grep", "-rlF", "--null", "-D", "skip", "--exclude=*.pyc", "-e", text, folder]
    found = subprocess.run(argv, capture_output=True, env=os.environ | {"LC_ALL": "C"}).stdout
    return (path for name in found.split(b"\0")[:-1] if not (path := Path(os.fsdecode(name))).is_symlink())


def _set_times(path: Path, when: int) -> None:
    for name in [str(path), *(entry.path for entry in walk(path))] if is_folder(path) else [str(path)]:
        if not name.endswith(".py"):  # or its .pyc would no longer count
            with contextlib.suppress(FileNotFoundError):
                os.utime(name, ns=(when, when), follow_symlinks=False)
