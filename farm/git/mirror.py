"""A job's commits in a local bare repo, filled from the database on demand."""

import contextlib
import fcntl
import hashlib
from collections.abc import Callable
from pathlib import Path

from farm.errors import FarmError
from farm.git.command import git, git_text, init_bare
from farm.git.merge import merge_trees
from farm.git.trees import FIXED_DATE, Change, compare_trees, compare_with_patch, pack, write_commit
from farm.settings import settings
from farm.store.database import Database
from farm.store.jobs import get_pack, has_pack, put_pack
from farm.store.tables import Job

LOOSE_UNDER = 100  # objects; a pack for each candidate would slow every later look-up


def mirror_folder(job: Job) -> Path:
    """Where this machine keeps the commits that workers may see."""
    return settings().home / "mirrors" / job.key


class Mirror:
    """Safe to share between threads and processes, and rebuilt if its folder is lost.

    `folder` is the bare repo itself, and serves one job and its forks.
    """

    def __init__(self, db: Database, job: Job, folder: Path) -> None:
        self.path = folder.absolute()
        self._db = db
        self._job_id = job.source_id or job.id
        self._name = job.name
        self._base = job.base_commit
        self._complete = self.path / "whole"  # an empty file for each commit whose objects are all here

    def ensure(self, *commits: str) -> None:
        """Load these commits. It costs one `stat` for each that is here already."""
        if all(map(self.has, commits)):
            return
        self.path.mkdir(parents=True, exist_ok=True)
        with (self.path / "loading").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self._complete.is_dir():
                for stale in self.path.glob("*.lock"):
                    stale.unlink()
                init_bare(self.path, like=commits[0], first_commit=self._base)
                self._complete.mkdir()
            for commit in commits:
                self._load(commit)

    def commit_tree(self, tree: str, parent: str, message: str, *, dated: bool = False) -> str:
        """A commit in this mirror alone, until it is stored."""
        self.ensure(parent)
        commit = write_commit(self.path, tree, parent, message, None if dated else FIXED_DATE)
        (self._complete / commit).touch()
        return commit

    def store(self, commit: str, parent: str) -> None:
        """Put a commit into the database, whose parent is there already. Call it outside any transaction."""
        with self._db.read() as conn:
            if has_pack(conn, self._job_id, commit):
                return
        data = pack(self.path, commit, without=parent)
        with self._db.write() as conn:
            put_pack(conn, self._job_id, commit, parent, data)

    def changed(self, base: str, commit: str) -> list[Change]:
        self.ensure(base, commit)
        return compare_trees(self.path, base, commit)

    def diff(self, base: str, commit: str) -> str:
        return self.changed_and_diff(base, commit)[1]

    def changed_and_diff(self, base: str, commit: str) -> tuple[list[Change], str]:
        self.ensure(base, commit)
        return compare_with_patch(self.path, base, commit)

    def read(self, commit: str, path: str) -> bytes:
        """A file's content; GitError if the commit has no such file."""
        self.ensure(commit)
        return git(self.path, "cat-file", "blob", f"{commit}:{path}")

    def apply(self, commit: str, base: str, onto: str) -> tuple[str, bool] | None:
        """A stored child of `onto` with the change from `base` to `commit`, and whether it merged cleanly.

        None on a conflict, or if nothing changes.
        """
        self.ensure(commit, base, onto)
        made = self.memoised(("apply", commit, base, onto), lambda: self._apply(commit, base, onto))
        outcome, _, applied = made.partition(" ")
        return (applied, outcome == "clean") if applied else None

    def memoised(self, key: object, make: Callable[[], str]) -> str:
        """What `make` gave the first time that any process asked this mirror for this key."""
        link = self.path / "made" / hashlib.sha256(ascii(key).encode()).hexdigest()
        if not link.is_symlink():
            link.parent.mkdir(exist_ok=True)
            with contextlib.suppress(FileExistsError):
                link.symlink_to(make())  # a link is written whole or not at all
        return str(link.readlink())

    def _apply(self, commit: str, base: str, onto: str) -> str:
        """`clean COMMIT`, `settled COMMIT` where two insertions met, or `none`."""
        facts = git_text(self.path, "log", "--no-walk=unsorted", "--format=%T %P", commit, onto).splitlines()
        (tree, *parents), (onto_tree, *onto_parents) = facts[0].split(), facts[-1].split()
        clean = True
        if base != onto:
            # merge-tree takes no base before git 2.40, so both sides are made children of the base.
            ours = onto if onto_parents == [base] else write_commit(self.path, onto_tree, base, "ours")
            theirs = commit if parents == [base] else write_commit(self.path, tree, base, "theirs")
            if not (merged := merge_trees(self.path, ours, theirs)):
                return "none"
            tree, clean = merged
        if tree == onto_tree:
            return "none"
        if base != onto or parents != [onto]:
            commit = self.commit_tree(tree, onto, f"Apply {commit}")
            self.store(commit, onto)
        return f"{'clean' if clean else 'settled'} {commit}"

    def has(self, commit: str) -> bool:
        return (self._complete / commit).exists()

    def _load(self, commit: str) -> None:
        missing: list[tuple[str, bytes]] = []
        wanted: str | None = commit
        with self._db.read() as conn:
            while wanted and not self.has(wanted):
                if not (found := get_pack(conn, self._job_id, wanted)):
                    raise FarmError(f"The database holds no code for commit {wanted} of the job {self._name}.")
                missing.append((wanted, found[1]))
                wanted = found[0]
        for loaded, data in reversed(missing):
            objects = int.from_bytes(data[8:12])  # a pack's header counts them
            command = ("unpack-objects", "-q") if objects < LOOSE_UNDER else ("index-pack", "--stdin")
            git(self.path, *command, stdin=data)
            (self._complete / loaded).touch()
