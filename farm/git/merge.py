"""Three-way merges of trees, which also resolve two insertions at one place."""

import re
import tempfile
from pathlib import Path

from farm.git.command import GitError, nul_separated, try_git
from farm.git.trees import SUBMODULE, SYMLINK, Entry, read_blobs, write_blob, write_tree

MARKER_SIZE = 61  # longer than any line of dashes or conflict marker that a file is likely to hold
TWO_INSERTIONS = re.compile(
    rb"^<{%(n)d} ours\r?\n(.*?)^\|{%(n)d} base\r?\n(.*?)^={%(n)d}\r?\n(.*?)^>{%(n)d} theirs\r?\n" % {b"n": MARKER_SIZE},
    re.MULTILINE | re.DOTALL,
)


def merge_trees(repo: Path, ours: str, theirs: str) -> tuple[str, bool] | None:
    """The merged tree of two commits and whether git merged it alone, or None on a real conflict."""
    done = try_git(repo, "merge-tree", "--write-tree", "-z", "--no-messages", ours, theirs)
    if done.returncode > 1 or not done.stdout:
        said = done.stderr.decode(errors="replace").strip()
        raise GitError(f"git merge-tree failed: {said}")
    tree, *conflicts = nul_separated(done.stdout)
    if done.returncode == 0:
        return tree, True
    sides: dict[str, list[Entry]] = {}
    for conflict in filter(None, conflicts):
        header, path = conflict.split("\t", 1)
        mode, blob, _ = header.split()
        sides.setdefault(path, []).append(Entry(path, mode, blob))
    resolved = []
    for entries in sides.values():
        if not (entry := _resolve(repo, entries)):
            return None
        resolved.append(entry)
    return (write_tree(repo, resolved, tree), False) if resolved else None


def _resolve(repo: Path, entries: list[Entry]) -> Entry | None:
    if len(entries) != 3 or any(entry.mode in (SYMLINK, SUBMODULE) for entry in entries):
        return None
    base, ours, theirs = entries
    merged = keep_both_insertions(*read_blobs(repo, (entry.blob for entry in entries)))
    if merged is None:
        return None
    return Entry(base.path, theirs.mode if ours.mode == base.mode else ours.mode, write_blob(repo, merged))


def keep_both_insertions(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Merge three texts, ours first where both inserted lines at one place. None on any other conflict."""
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in (("ours", ours), ("base", base), ("theirs", theirs)):
            Path(scratch, name).write_bytes(content)
        done = try_git(scratch, "merge-file", "-p", "--diff3", f"--marker-size={MARKER_SIZE}", "ours", "base", "theirs")
    conflicts = TWO_INSERTIONS.findall(done.stdout)
    if len(conflicts) != done.returncode or any(replaced for _, replaced, _ in conflicts):
        return None
    return TWO_INSERTIONS.sub(rb"\1\3", done.stdout)
