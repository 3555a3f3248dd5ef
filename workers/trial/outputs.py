"""All that a command printed and wrote, in a form in which two commits' can be compared."""

import hashlib
import os
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Self

from workers.workspace.workspace import Workspace
from workers.workspace.worktrees.files import walk

COMPARED_BYTES = 128 << 20  # of stdout
STATUS = "the exit status"
SHOWN_BYTES = 120  # on each side of a difference


@dataclass(frozen=True, slots=True)
class Outputs:
    parts: dict[str, bytes]  # by a name for people

    @classmethod
    def of(cls, ws: Workspace, stdout: bytes, folder: Path, status: str = "0") -> Self:
        """Without the worktree's own paths, which differ from run to run."""
        parts, room = {STATUS: status.encode(), "stdout": stdout}, COMPARED_BYTES
        for entry in sorted(walk(folder), key=lambda entry: entry.path):
            name = f"$FARM_OUTPUT/{os.path.relpath(entry.path, folder)}"
            if entry.is_symlink():
                parts[name] = b"a link to " + bytes(Path(entry.path).readlink())
            elif entry.is_file() and os.access(entry.path, os.R_OK):
                room -= entry.stat().st_size
                with Path(entry.path).open("rb") as file:
                    parts[name] = file.read() if room >= 0 else hashlib.file_digest(file, "sha256").hexdigest().encode()
        for path, word in ((ws.io, b"$IO"), (ws.workdir, b"$REPO")):
            parts = {name: content.replace(bytes(path), word) for name, content in parts.items()}
        return cls(parts)

    @property
    def size(self) -> int:
        return sum(len(content) for name, content in self.parts.items() if name != STATUS)

    @property
    def digest(self) -> str:
        each = [(name, hashlib.sha256(content).hexdigest()) for name, content in self.parts.items()]
        return hashlib.sha256(ascii(each).encode()).hexdigest()

    def difference(self, other: Self) -> str:
        """Where the other's first differ from these; empty if nowhere."""
        for name in self.parts | other.parts:
            old, new = self.parts.get(name), other.parts.get(name)
            if old is None or new is None:
                return f"{name!a} is {'new' if old is None else 'missing'}."
            if old != new:
                lines = enumerate(zip_longest(old.splitlines(True), new.splitlines(True), fillvalue=b""), 1)
                number, pair = next((number, pair) for number, pair in lines if pair[0] != pair[1])
                column = next(at for at, (one, two) in enumerate(zip_longest(*pair)) if one != two)
                start = max(0, column - SHOWN_BYTES // 2)
                was, now = (line[start : start + SHOWN_BYTES].decode(errors="replace") for line in pair)
                return f"In line {number} of {name}, {was!r} became {now!r}."
        return ""
