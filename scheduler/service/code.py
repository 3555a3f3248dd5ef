"""A job's code as the search needs it: facts about a change, and applying one onto another."""

import hashlib
from dataclasses import dataclass

from farm.git.mirror import Mirror
from farm.git.trees import ABSENT, read_blobs
from scheduler.briefs.journal import Patch
from scheduler.search.state import Edit

SHORTER_CHARS, SHORTER_SHARE = 40, 0.05  # "clearly shorter" takes both, white space aside
MAX_DIFF_CHARS = 1_000_000  # stored for people to read; the commit itself is whole


@dataclass(frozen=True, slots=True)
class DiffLines:
    """A diff without its line numbers and blob ids, which differ from one parent to the next."""

    added: str
    removed: str
    essence: str


def read_diff(diff: str) -> DiffLines:
    added, removed, essence = [], [], []
    in_hunk, blobs = False, ""
    for line in diff.split("\n"):
        if line.startswith(("diff --git ", "@@")):
            in_hunk = line.startswith("@@")
            essence.append("@@" if in_hunk else line)
        elif in_hunk:
            essence.append(line)
            if line.startswith("+"):
                added.append(line[1:])
            elif line.startswith("-"):
                removed.append(line[1:])
        elif line.startswith("index "):
            blobs = line
        else:
            essence.append(blobs if line.startswith("Binary files") else line)
    return DiffLines("\n".join(added), "\n".join(removed), "\n".join(essence))


def _visible_chars(text: str) -> int:
    return sum(map(len, text.split()))


class JobCode:
    def __init__(self, mirror: Mirror) -> None:
        self.mirror = mirror

    def apply(self, commit: str, base: str, onto: str) -> str | None:
        applied = self.mirror.apply(commit, base, onto)
        return applied[0] if applied else None

    def patch(self, parent: str, commit: str) -> Patch:
        changes, diff = self.mirror.changed_and_diff(parent, commit)
        lines = read_diff(diff)
        saved = _visible_chars(lines.removed) - _visible_chars(lines.added)
        simpler = saved >= SHORTER_CHARS and "\nBinary files " not in diff
        if simpler:
            before = read_blobs(self.mirror.path, (change.old_blob for change in changes if change.old_mode != ABSENT))
            simpler = saved >= SHORTER_SHARE * sum(_visible_chars(blob.decode(errors="replace")) for blob in before)
        edit = Edit(
            commit=commit,
            fingerprint=hashlib.sha256(lines.essence.encode()).hexdigest()[:24],
            simpler=simpler,
        )
        if len(diff) > MAX_DIFF_CHARS:
            diff = diff[:MAX_DIFF_CHARS] + "\n[the rest of this diff is not shown]\n"
        return Patch(edit, diff.replace("\0", "\ufffd"), [change.path for change in changes])

    def with_tree_of(self, commit: str, parent: str, message: str) -> str:
        """A stored child of `parent` that has exactly the files of `commit`."""
        self.mirror.ensure(commit)
        child = self.mirror.commit_tree(f"{commit}^{{tree}}", parent, message)
        self.mirror.store(child, parent)
        return child
