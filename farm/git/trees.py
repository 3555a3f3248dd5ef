"""Reading, comparing and writing git trees without a checkout."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from farm.git.command import git, git_text, nul_separated

ABSENT, SYMLINK, SUBMODULE = "000000", "120000", "160000"
FIXED_DATE = "2000-01-01T00:00:00Z"
LFS_POINTER_START = b"version https://git-lfs."


class Entry(NamedTuple):
    path: str
    mode: str  # ABSENT removes the path
    blob: str
    size: int = 0  # -1 where the repo does not hold the object


class Change(NamedTuple):
    """One path that differs between two trees. A rename is two changes."""

    path: str
    old_mode: str  # ABSENT for a new file
    new_mode: str  # ABSENT for a deleted one
    old_blob: str
    new_blob: str


def list_tree(repo: Path, tree: str) -> list[Entry]:
    entries = []
    for record in nul_separated(git(repo, "ls-tree", "-rlz", "--full-tree", tree)):
        header, path = record.split("\t", 1)
        mode, _, blob, size = header.split()
        entries.append(Entry(path, mode, blob, int(size) if size.isdigit() else -1))
    return entries


def compare_trees(repo: Path, old: str, new: str) -> list[Change]:
    return _changes(git(repo, "diff-tree", "-r", "-z", "--no-renames", old, new))


def compare_with_patch(repo: Path, old: str, new: str) -> tuple[list[Change], str]:
    raw, _, patch = git(repo, "diff-tree", "-r", "-z", "--raw", "-p", "--no-renames", old, new).partition(b"\0\0")
    return _changes(raw + b"\0" if raw else b""), patch.decode(errors="replace").replace("\0", "\ufffd")


def _changes(raw: bytes) -> list[Change]:
    fields = nul_separated(raw)
    return [Change(path, *header[1:].split()[:4]) for header, path in zip(fields[::2], fields[1::2], strict=True)]


def write_tree(repo: Path, entries: Iterable[Entry], start: str | None = None) -> str:
    """The tree that results from putting these entries into `start`, or into an empty tree."""
    lines = "".join(f"{entry.mode} {entry.blob}\t{entry.path}\0" for entry in entries)
    with tempfile.TemporaryDirectory(dir=repo) as scratch:
        env = {"GIT_INDEX_FILE": str(Path(scratch, "index").absolute())}
        if start:
            git(repo, "read-tree", start, env=env)
        git(repo, "update-index", "-z", "--index-info", stdin=os.fsencode(lines), env=env)
        return git_text(repo, "write-tree", "--missing-ok", env=env)


def read_blobs(repo: Path, blobs: Iterable[str]) -> list[bytes]:
    """The contents of several blobs, from one process."""
    output = git(repo, "cat-file", "--batch", stdin="".join(f"{blob}\n" for blob in blobs).encode())
    contents, at = [], 0
    while at < len(output):
        start = output.index(b"\n", at) + 1
        end = start + int(output[at:start].split()[2])
        contents.append(output[start:end])
        at = end + 1
    return contents


def write_blob(repo: Path, content: bytes) -> str:
    return git_text(repo, "hash-object", "-w", "--stdin", stdin=content)


def write_commit(repo: Path, tree: str, parent: str | None, message: str, date: str | None = FIXED_DATE) -> str:
    """With a date, the same arguments always give the same commit. None stands for now."""
    env = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), date) if date else {}
    text = message.replace("\0", "").strip() + "\n"
    parents = ("-p", parent) if parent else ()
    return git_text(repo, "commit-tree", tree, *parents, stdin=text.encode(errors="replace"), env=env)


def pack(repo: Path, commit: str, without: str | None = None) -> bytes:
    """A pack of all that a commit needs, less what `without` brings."""
    revisions = f"{commit}\n^{without}\n" if without else f"{commit}\n"
    return git(
        repo, "pack-objects", "-q", "--revs", "--stdout", "--window=0", "--compression=1", stdin=revisions.encode()
    )
