"""Turns what a proposer did to a worktree into a git tree."""

import os
import re
import stat

from pathspec import GitIgnoreSpec

from farm.git.trees import SUBMODULE, SYMLINK
from farm.messages import Failure
from workers.crashes import Crash
from workers.workspace.worktrees.files import is_folder
from workers.workspace.worktrees.objects import FILE, PROGRAM, Blob, Objects, Tree
from workers.workspace.worktrees.worktree import Worktree

# Left out even where the repo forgot to ignore them.
ALWAYS_IGNORED = {".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store"}
MOST_FILES, MOST_BYTES, DEEPEST = 20_000, 256 << 20, 100

Node = Tree | Blob | None


class EditCollector:
    """Takes all edits, committed or not, but for what the commit's .gitignore files name and what setup made."""

    def __init__(self, worktree: Worktree, objects: Objects) -> None:
        self._worktree, self._objects = worktree, objects
        self._ignores: dict[str, GitIgnoreSpec | None] = {}
        self._files = self._bytes = 0

    def take(self) -> Tree:
        if not is_folder(self._worktree.folder / "tree"):
            raise Crash(Failure(cause="the worktree itself was removed"))
        edits: dict[str, Node] = {}
        for path in self._worktree.changes():
            if path.startswith("tree/"):
                edits[path.removeprefix("tree/")] = self._read(path)
        return self._edited(self._worktree.tree, edits) or self._objects.write_tree({})

    def _edited(self, tree: Tree, edits: dict[str, Node]) -> Tree | None:
        entries = dict(tree.entries)
        deeper: dict[str, dict[str, Node]] = {}
        for path, node in edits.items():
            name, _, rest = path.partition("/")
            deeper.setdefault(name, {})[rest] = node
        for name, inner in deeper.items():
            old = entries.pop(name, None)
            node = inner[""] if "" in inner else self._edited(old if isinstance(old, Tree) else Tree("", {}, 0), inner)
            if node:
                entries[name] = node
        if not entries:
            return None
        return tree if entries == tree.entries else self._objects.write_tree(entries)

    def _read(self, path: str) -> Node:
        file, committed = self._worktree.folder / path, self._worktree.committed(path)
        try:
            status = file.lstat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        folder = stat.S_ISDIR(status.st_mode)
        if isinstance(committed, Blob) and committed.mode == SUBMODULE:
            return committed
        if not committed and self._is_ignored(path, folder):
            return None
        self._files += 1
        self._bytes += status.st_size
        if self._files > MOST_FILES or self._bytes > MOST_BYTES or path.count("/") > DEEPEST:
            limits = f"{MOST_FILES:,} files, {MOST_BYTES >> 20} MB and {DEEPEST} levels of folders"
            raise Crash(Failure(cause="the change is too large", detail=f"The limits are {limits}."))
        try:
            if folder:
                children = {child.name: self._read(f"{path}/{child.name}") for child in file.iterdir()}
                entries = {name: node for name, node in children.items() if node}
                return self._objects.write_tree(entries) if entries else None
            if stat.S_ISLNK(status.st_mode):
                return Blob(SYMLINK, self._objects.write("blob", os.fsencode(os.readlink(file))))  # noqa: PTH115
            if stat.S_ISREG(status.st_mode):
                mode = PROGRAM if status.st_mode & stat.S_IXUSR else FILE
                return Blob(mode, self._objects.write("blob", file.read_bytes()))
        except PermissionError as error:
            raise Crash(Failure(cause="a changed file cannot be read", detail=path.removeprefix("tree/"))) from error
        return None

    def _is_ignored(self, path: str, folder: bool) -> bool:
        setup = self._worktree.setup
        names = path.split("/")[1:]
        if any(name in ALWAYS_IGNORED or name.lower() == ".git" for name in names) or (setup and setup.replaces(path)):
            return True
        for depth in reversed(range(len(names))):  # the nearest .gitignore that has a say decides
            if patterns := self._ignored_in("/".join([*names[:depth], ".gitignore"])):
                ignored = patterns.check_file("/".join(names[depth:]) + "/" * folder).include
                if ignored is not None:
                    return ignored
        return False

    def _ignored_in(self, file: str) -> GitIgnoreSpec | None:
        if file not in self._ignores:
            node, self._ignores[file] = self._worktree.tree.find(file), None
            if isinstance(node, Blob):
                lines = self._objects.read(node.id).decode("utf-8-sig", errors="replace").splitlines()
                self._ignores[file] = GitIgnoreSpec.from_lines(filter(is_ignore_pattern, lines))
        return self._ignores[file]


def is_ignore_pattern(line: str) -> bool:
    """git passes over a malformed line, where pathspec raises."""
    try:
        GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):
        return False
    return True
