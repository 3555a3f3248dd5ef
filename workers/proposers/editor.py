"""The model proposer's view of the repo. It works on git trees, so no path or link can lead to the worker's disk."""

import codecs
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from farm.git.command import try_git
from farm.git.trees import ABSENT, SUBMODULE, SYMLINK, Entry, list_tree, read_blobs, write_blob, write_tree
from workers.workspace.worktrees.objects import FILE

LARGEST_FILE = 20_000_000
LONGEST_RESULT = 40_000  # characters
MOST_MATCHES = 100
LONGEST_MATCH = 300


class ToolError(Exception):
    """Why a tool did nothing, for the model to read."""


class Editor:
    """Edits are staged, and `apply` or `abandon` then decides for all of them."""

    def __init__(self, repo: Path, tree: str, refusal: Callable[[str], str | None]) -> None:
        self.tree = tree
        self._repo = repo
        self._refusal = refusal
        self._entries = {entry.path: entry for entry in list_tree(repo, tree)}
        self._staged: dict[str, bytes | None] = {}

    @cached_property
    def editable(self) -> list[Entry]:
        """As at the start."""
        files = (entry for entry in self._entries.values() if entry.mode not in (SYMLINK, SUBMODULE))
        return [entry for entry in files if not self._refusal(entry.path)]

    def texts(self, entries: Sequence[Entry]) -> dict[str, str]:
        contents = read_blobs(self._repo, [entry.blob for entry in entries])
        return {entry.path: _shown(data) for entry, data in zip(entries, contents, strict=True) if b"\0" not in data}

    def read(self, path: str, line: int = 1) -> str:
        folder = "" if path in ("", ".", "/") else path.rstrip("/") + "/"
        if inside := [name.removeprefix(folder) for name in self._entries if name.startswith(folder)]:
            text = "\n".join(dict.fromkeys("".join(name.partition("/")[:2]) for name in inside))
            text = text.encode(errors="replace").decode()
        else:
            text = _shown(self._content(path))
        rest = "\n".join(text.split("\n")[line - 1 :])
        if len(rest) <= LONGEST_RESULT:
            return rest or "(nothing here)"
        part = rest[:LONGEST_RESULT].rpartition("\n")[0] or rest[:LONGEST_RESULT]
        following = line + part.count("\n") + 1
        return f"{part}\n[There is more: read on from line {following}.]"

    def search(self, pattern: str, path: str = "") -> str:
        if "\0" in pattern + path:
            raise ToolError("A search cannot hold a NUL character.")
        found = try_git(self._repo, "grep", "-nIE", "-m", "20", "-e", pattern, self.tree, "--", path or ".")
        if found.returncode > 1:
            raise ToolError("That is no extended regular expression, or no path inside the repo.")
        lines = found.stdout.decode(errors="replace").splitlines()
        shown = [line.removeprefix(f"{self.tree}:")[:LONGEST_MATCH] for line in lines[:MOST_MATCHES]]
        more = [f"[{len(lines) - MOST_MATCHES} more matches]"] if len(lines) > MOST_MATCHES else []
        return "\n".join(shown + more) or "No match."

    def replace(self, path: str, old: str, new: str) -> None:
        self._check_scope(path)
        content = self._content(path)
        if not old:
            raise ToolError("`old` is empty. Give the text to replace, or write the whole file with `create`.")
        pattern = re.compile(re.escape(_encoded(old, b"\n")).replace(b"\\\n", rb"(?:\r\n|(?<!\r)\n)"))
        match = pattern.search(content)
        if not match:
            raise ToolError(f"`old` is not in {path}. {_nearest(_shown(content), old)}")
        if again := pattern.search(content, match.start() + 1):
            first, second = (content.count(b"\n", 0, found.start()) + 1 for found in (match, again))
            raise ToolError(f"`old` occurs more than once in {path}, at lines {first} and {second}. Give more of it.")
        ending = _line_ending(content[match.start() :]) or _line_ending(content) or b"\n"
        self._staged[path] = content[: match.start()] + _encoded(new, ending) + content[match.end() :]

    def create(self, path: str, text: str) -> None:
        self._check_scope(path)
        if path in self._entries and self._staged.get(path, b"") is not None:
            before = self._content(path)
        else:
            before = b""
            for other in (*self._entries, *self._staged):
                if other != path and _collide(path.lower(), other.lower()):
                    raise ToolError(f"{path} cannot be made beside {other}.")
        mark = codecs.BOM_UTF8 if before.startswith(codecs.BOM_UTF8) else b""
        self._staged[path] = mark + _encoded(text, _line_ending(before) or b"\n")

    def delete(self, path: str) -> None:
        self._check_scope(path)
        if path not in self._entries:
            raise ToolError(f"There is no file {path}.")
        self._staged[path] = None

    def apply(self) -> None:
        entries = [self._entry(path, content) for path, content in self._staged.items()]
        self.tree = write_tree(self._repo, entries, self.tree)
        self._entries |= {entry.path: entry for entry in entries}
        self._entries = {path: entry for path, entry in self._entries.items() if entry.mode != ABSENT}
        self._staged = {}

    def abandon(self) -> None:
        self._staged = {}

    def _entry(self, path: str, content: bytes | None) -> Entry:
        if content is None:
            return self._entries[path]._replace(mode=ABSENT)
        mode = self._entries[path].mode if path in self._entries else FILE
        return Entry(path, mode, write_blob(self._repo, content), len(content))

    def _check_scope(self, path: str) -> None:
        if refusal := self._refusal(path):
            raise ToolError(f"{refusal}.")

    def _content(self, path: str) -> bytes:
        if (staged := self._staged.get(path)) is not None:
            return staged
        entry = self._entries.get(path)
        if entry is None or path in self._staged:
            raise ToolError(f"There is no file {path}. Paths start at the repo's root; `read` lists a folder.")
        if entry.mode in (SYMLINK, SUBMODULE):
            raise ToolError(f"{path} is a link, not a file.")
        if entry.size > LARGEST_FILE or b"\0" in (content := read_blobs(self._repo, [entry.blob])[0]):
            raise ToolError(f"{path} is not text, or is too large to edit.")
        return content


def _shown(content: bytes) -> str:
    return content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def _encoded(text: str, ending: bytes) -> bytes:
    return text.encode(errors="replace").replace(b"\r\n", b"\n").replace(b"\n", ending)


def _line_ending(content: bytes) -> bytes | None:
    first = re.search(rb"\r?\n", content)
    return first[0] if first else None


def _collide(path: str, other: str) -> bool:
    return path == other or path.startswith(other + "/") or other.startswith(path + "/")


def _nearest(text: str, old: str) -> str:
    loose = re.search(r"\s*".join(map(re.escape, "".join(old.split()))), text) if old.strip() else None
    if loose:
        return f"It differs in white space from this, which is there:\n{loose[0]}"
    return "Copy it exactly from the file, which `read` shows."
