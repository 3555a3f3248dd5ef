"""A mirror's trees and files, read and written without starting a process for each.

GitPython's own `cat-file --batch` reader takes only SHA-1 names.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import subprocess
import tempfile
import threading
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

from farm.errors import Outage
from farm.git.command import git_environment
from farm.git.mirror import Mirror

FILE, PROGRAM, FOLDER = "100644", "100755", "40000"
UNSAFE_NAMES = {"", ".", "..", ".git"}


class Blob(NamedTuple):
    mode: str
    id: str


@dataclass(frozen=True, eq=False)
class Tree:
    """Commits share the trees that they have in common, so comparing two costs only as much as they differ."""

    id: str
    entries: dict[str, Tree | Blob]
    size: int  # files, at any depth

    def find(self, path: str) -> Tree | Blob | None:
        node: Tree | Blob | None = self
        for name in path.split("/") if path else ():
            node = node.entries.get(name) if isinstance(node, Tree) else None
        return node

    def files(self, prefix: str = "") -> Iterator[tuple[str, Blob]]:
        for name, node in self.entries.items():
            if isinstance(node, Tree):
                yield from node.files(f"{prefix}{name}/")
            else:
                yield prefix + name, node

    def differences(self, other: Tree, prefix: str = "") -> Iterator[str]:
        """The paths that differ. A folder that only one side has is named whole."""
        if self.id == other.id:
            return
        for name in {name for name, _ in self.entries.items() ^ other.entries.items()}:
            ours, theirs = self.entries.get(name), other.entries.get(name)
            if isinstance(ours, Tree) and isinstance(theirs, Tree):
                yield from ours.differences(theirs, f"{prefix}{name}/")
            else:
                yield prefix + name


class Objects:
    """Safe to share between threads."""

    def __init__(self, mirror: Mirror, hash_name: str) -> None:
        self.mirror = mirror
        self._hash_name = hash_name
        self._lock = threading.Lock()
        self._reader: subprocess.Popen[bytes] | None = None
        self._trees: WeakValueDictionary[str, Tree] = WeakValueDictionary()
        self._recent = lru_cache(maxsize=64)(self._load_commit)

    def tree_of(self, commit: str) -> Tree:
        self.mirror.ensure(commit)
        return self._recent(commit)

    def read(self, name: str) -> bytes:
        with self._lock:
            for _ in range(2):  # the reader may have died, or the mirror been rebuilt under it
                with contextlib.suppress(OSError, ValueError):
                    return self._cat_file(name)
                self._stop()
        raise Outage(f"The object {name} could not be read from the worker's copy of the code.")

    def write(self, kind: str, content: bytes) -> str:
        """Store a loose object, as `git hash-object -w` does."""
        whole = b"%s %d\0%s" % (kind.encode(), len(content), content)
        name = hashlib.new(self._hash_name, whole).hexdigest()
        folder = self.mirror.path / "objects" / name[:2]
        folder.mkdir(exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=folder, prefix="tmp_obj_")
        with os.fdopen(descriptor, "wb") as file:
            file.write(zlib.compress(whole, 1))
        Path(draft).replace(folder / name[2:])
        return name

    def write_tree(self, entries: dict[str, Tree | Blob]) -> Tree:
        rows = []
        for name, node in entries.items():
            raw, mode = os.fsencode(name), FOLDER if isinstance(node, Tree) else node.mode
            row = b"%s %s\0%s" % (mode.encode(), raw, bytes.fromhex(node.id))
            rows.append((raw + b"/" if mode == FOLDER else raw, row))  # git sorts a folder as its name and a slash
        return self._intern(self.write("tree", b"".join(row for _, row in sorted(rows))), entries)

    def close(self) -> None:
        with self._lock:
            self._stop()

    def _load_commit(self, commit: str) -> Tree:
        return self._load_tree(self.read(commit).split(None, 2)[1].decode())

    def _load_tree(self, tree_id: str) -> Tree:
        if known := self._trees.get(tree_id):
            return known
        data, at, width = self.read(tree_id), 0, len(tree_id) // 2
        entries: dict[str, Tree | Blob] = {}
        while at < len(data):
            end = data.index(b"\0", at)
            mode, name = os.fsdecode(data[at:end]).split(" ", 1)
            at = end + 1 + width
            if name not in UNSAFE_NAMES and "/" not in name:
                child = data[end + 1 : at].hex()
                entries[name] = self._load_tree(child) if mode.lstrip("0") == FOLDER else Blob(mode, child)
        return self._intern(tree_id, entries)

    def _intern(self, tree_id: str, entries: dict[str, Tree | Blob]) -> Tree:
        size = sum(node.size if isinstance(node, Tree) else 1 for node in entries.values())
        return self._trees.setdefault(tree_id, Tree(tree_id, entries, size))

    def _cat_file(self, name: str) -> bytes:
        self._reader = self._reader or subprocess.Popen(
            ["git", f"--git-dir={self.mirror.path}", "cat-file", "--batch"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=git_environment(),
            cwd="/",
        )
        assert self._reader.stdin and self._reader.stdout
        os.write(self._reader.stdin.fileno(), f"{name}\n".encode())
        _, _, size = self._reader.stdout.readline().split()
        content = self._reader.stdout.read(int(size))
        if self._reader.stdout.read(1) != b"\n":
            raise ValueError("cut short")
        return content

    def _stop(self) -> None:
        if self._reader:
            with self._reader:
                self._reader.kill()
            self._reader = None
