"""A base commit as workers may see it: without fixtures, and with its submodules' and LFS files' contents."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby
from pathlib import Path

from farm.errors import FarmError
from farm.git.command import (
    add_alternate,
    common_folder,
    git,
    git_text,
    init_bare,
    nul_separated,
    object_format,
    resolve,
    try_git,
)
from farm.git.trees import SUBMODULE, Entry, list_tree, pack, read_blobs, write_commit, write_tree
from farm.job import limits

LFS_POINTER = re.compile(rb"version https://git-lfs\.\S+\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\nsize (\d+)\n")
POINTER_BYTES = range(121, 1024)
BYTES_AT_ONCE = 32 * limits.MB
SIZE_ADVICE = "Keep large data out of git, and give it to trials by sandbox.mounts."


class BaseSnapshot:
    """Built in a scratch repo that borrows the user's objects, so that theirs gains nothing."""

    def __init__(self, root: Path, commit: str, scratch: Path, mirror: Path | None = None) -> None:
        """A `mirror` lends its objects too, for a commit that the user's repo has lost."""
        self.commit = commit
        self.files: dict[str, Entry] = {}
        self.submodules: list[str] = []
        self.lfs_files: dict[str, tuple[str, int]] = {}  # each one's SHA-256 and size
        self._root, self._scratch = root, scratch
        self._lfs_stores: list[Path] = []
        init_bare(scratch, like=commit, first_commit=commit)
        if mirror:
            add_alternate(scratch, mirror)
        self._add_files("", commit)
        if len(self.files) > limits.REPO_FILES:
            raise FarmError(
                f"The repo has {len(self.files):,} files, and the limit is {limits.REPO_FILES:,}. {SIZE_ADVICE}"
            )
        size = sum(entry.size for entry in self.files.values())
        limits.check_size(size, limits.REPO_BYTES, "The base commit", SIZE_ADVICE)
        self._find_lfs_files()
        size += sum(lfs_size for _, lfs_size in self.lfs_files.values())
        limits.check_size(size, limits.REPO_BYTES, "The base commit", SIZE_ADVICE)

    def blobs_of(self, files: Iterable[Path]) -> set[str]:
        """The ids under which git could hold these files: as they are, with LF line ends, or as committed."""
        blobs = set()
        for file in files:
            content = file.read_bytes()
            for form in {content, content.replace(b"\r\n", b"\n")}:
                blobs.add(hashlib.new(object_format(self.commit), b"blob %d\0%b" % (len(form), form)).hexdigest())
            if entry := self.files.get(str(file).removeprefix(f"{self._root}/")):
                blobs.add(entry.blob)
        return blobs

    def contents(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        entries = [self.files[path] for path in paths]
        ends = accumulate(entry.size for entry in entries)
        for _, batch in groupby(zip(entries, ends, strict=True), key=lambda pair: pair[1] // BYTES_AT_ONCE):
            some = [entry for entry, _ in batch]
            for entry, content in zip(some, read_blobs(self._scratch, (entry.blob for entry in some)), strict=True):
                yield entry.path, content

    def holds(self, text: bytes) -> bool:
        """Whether any file, outside submodules, has this text."""
        return not try_git(self._scratch, "grep", "-qIF", "-f", "-", self.commit, stdin=text).returncode

    def write_root(self, hidden: set[str]) -> str:
        """The first visible commit."""
        visible = {path: entry for path, entry in self.files.items() if path not in hidden}
        if lfs_files := [path for path in self.lfs_files if path in visible]:
            sources = b"".join(os.fsencode(self._lfs_file(path)) + b"\n" for path in lfs_files)
            blobs = git_text(self._scratch, "hash-object", "-w", "--no-filters", "--stdin-paths", stdin=sources).split()
            visible |= {path: visible[path]._replace(blob=blob) for path, blob in zip(lfs_files, blobs, strict=True)}
        return write_commit(self._scratch, write_tree(self._scratch, visible.values()), None, "Baseline")

    def pack_root(self, root: str) -> bytes:
        return pack(self._scratch, root)

    def pack_base(self, root: str) -> bytes:
        """What the real base commit holds beyond the visible root, and none of its history."""
        objects = git(self._scratch, "rev-list", "--objects", self.commit, "--not", f"{root}^{{tree}}")
        return git(self._scratch, "pack-objects", "-q", "--stdout", "--window=0", "--compression=1", stdin=objects)

    def _add_files(self, prefix: str, commit: str) -> None:
        repo = self._root / prefix
        store = common_folder(repo)
        add_alternate(self._scratch, store)
        self._lfs_stores.append(store / "lfs/objects")
        for entry in list_tree(self._scratch, commit):
            path = prefix + entry.path
            if entry.size < 0 and entry.mode != SUBMODULE:
                raise FarmError(f"This partial clone lacks {path}. Fetch it, with `git sparse-checkout disable`.")
            if entry.mode != SUBMODULE:
                self.files[path] = entry._replace(path=path)
                continue
            self.submodules.append(path)
            if (self._root / path / ".git").exists() and resolve(self._root / path, entry.blob):
                self._add_files(f"{path}/", entry.blob)
            elif self._is_declared(prefix, entry.path):
                raise FarmError(
                    f"The submodule {path} is not checked out. Run `git submodule update --init --recursive`."
                )

    def _is_declared(self, prefix: str, path: str) -> bool:
        """A nested repo that was added by accident has no URL, so no clone would have its files either."""
        if not (modules := self.files.get(f"{prefix}.gitmodules")):
            return False
        paths = try_git(self._scratch, "config", "-z", "--blob", modules.blob, "--get-regexp", r"\.path$").stdout
        return path in (record.partition("\n")[2] for record in nul_separated(paths))

    def _find_lfs_files(self) -> None:
        attributes = [entry.blob for path, entry in self.files.items() if path.endswith(".gitattributes")]
        if not attributes or not any(b"filter=lfs" in text for text in read_blobs(self._scratch, attributes)):
            return
        for path, content in self.contents(path for path, entry in self.files.items() if entry.size in POINTER_BYTES):
            if pointer := LFS_POINTER.fullmatch(content):
                self.lfs_files[path] = pointer[1].decode(), int(pointer[2])

    def _lfs_file(self, path: str) -> Path:
        digest, size = self.lfs_files[path]
        for store in self._lfs_stores:
            if (kept := store / digest[:2] / digest[2:4] / digest).is_file() and kept.stat().st_size == size:
                return kept
        if (checked_out := self._root / path).is_file():
            with checked_out.open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() == digest:
                    return checked_out
        raise FarmError(f"The content of the LFS file {path} is not here. Run `git lfs install` and `git lfs pull`.")
