"""A job's branches on the user's own history: `best` has the proven changes, and `next` the likely ones on top."""

import contextlib
import tempfile
import time
from itertools import chain, pairwise
from pathlib import Path

from farm.errors import FarmError
from farm.git.command import GitError, add_alternate, common_folder, git, git_text, init_bare, is_url, resolve, try_git
from farm.git.mirror import Mirror
from farm.git.trees import ABSENT, Entry, compare_trees, pack, write_commit, write_tree
from farm.settings import settings
from farm.store.database import Database
from farm.store.jobs import has_pack, update_job
from farm.store.tables import Job
from farm.words import branch_name, next_name

REMOTE_SECONDS = 60
LOCK_SECONDS = 2  # git holds a branch's lock for milliseconds


def real_mirror(db: Database, job: Job) -> Mirror:
    """Apart from the workers' mirror, because the real history holds the fixtures."""
    return Mirror(db, job, settings().home / "branches" / job.key)


def cherry_pick(
    db: Database, job: Job, visible_commit: str, onto_real: str, message: str, since: str | None = None
) -> str:
    """Make a visible commit's change, from its parent or from `since`, on a real commit; store the result."""
    mirror = real_mirror(db, job)
    mirror.ensure(visible_commit, onto_real, *([since] if since else []))

    def make() -> str:
        changes = compare_trees(mirror.path, since or f"{visible_commit}^", visible_commit)
        tree = write_tree(mirror.path, (Entry(c.path, c.new_mode, c.new_blob) for c in changes), onto_real)
        commit = mirror.commit_tree(tree, onto_real, message, dated=True)
        mirror.store(commit, onto_real)
        return commit

    return mirror.memoised(("transplant", visible_commit, onto_real, message, since), make)


def is_published(job: Job) -> bool:
    """Whether both branches were last put where they now belong."""
    return job.branch_commit in (job.base_commit, job.published_commit) and job.next_commit == job.published_next


def publish(db: Database, job: Job) -> str:
    """Put the job's branches at `branch_commit` and `next_commit`. Gives and stores why it could not."""
    done, notes = {}, []
    for wanted, move, column, commit in (
        (job.branch_commit != job.base_commit, move_best, "published_commit", job.branch_commit),
        (job.next_commit or job.published_next, move_next, "published_next", job.next_commit),
    ):
        try:
            if wanted:
                move(db, job, job.repo)
                done[column] = commit
        except FarmError as error:
            notes.append(str(error))
    note = " ".join(dict.fromkeys(notes))
    with db.write() as conn:
        update_job(conn, job.id, branch_note=note, **done)
    return note


def move_best(db: Database, job: Job, repo: str, branch: str | None = None) -> None:
    """Bring a branch forward to the job's best. It never loses a commit, and no checkout changes."""
    branch, target = branch or branch_name(job.name), job.branch_commit
    if is_url(repo):
        _push(db, job, branch, target)
        return
    current = _local_head(job, Path(repo), branch)
    if current != target:
        _copy_objects(db, job, Path(repo), target)
        _fast_forward(db, job, Path(repo), branch, current, target)


def move_next(db: Database, job: Job, repo: str) -> None:
    """Rewrite or remove `next`, as long as it stands at a commit that the job made."""
    branch, target = next_name(job.name), job.next_commit
    current = branches(repo).get(branch, "") if is_url(repo) else _local_head(job, Path(repo), branch)
    if current == target:
        return
    with db.read() as conn:
        if current and not has_pack(conn, job.source_id or job.id, current):
            raise FarmError(
                f"{branch} has commits that are not this job's, so it was left alone. "
                f"Rename it, with `git branch -m`, then run `farm pull {job.name}`."
            )
    if is_url(repo):
        _push(db, job, branch, target, f"--force-with-lease=refs/heads/{branch}:{current}")
        return
    if target:
        _copy_objects(db, job, Path(repo), target)
    _set_branch(db, job, Path(repo), branch, current, target)


def replay(db: Database, job: Job, repo: Path, commit: str, branch: str) -> str | None:
    """Make the job's changes up to `commit` anew on HEAD, as `branch`, for a repo that has lost the base commit.

    Where HEAD has other versions of the files that they change, the branch starts from the base's versions, in a
    commit that is returned. It has no parent, so that git refuses a merge, which would undo the user's work.
    """
    mirror = real_mirror(db, job)
    mirror.ensure(commit)
    if not (head := resolve(repo, "HEAD")):
        raise FarmError(f"{repo} has no commit to put the changes of {job.name} on. Name a clone with --repo.")
    commits = git_text(mirror.path, "rev-list", "--reverse", f"{job.base_commit}..{commit}").split()
    steps = [mirror.changed(parent, child) for parent, child in pairwise([job.base_commit, *commits])]
    before = {c.path: Entry(c.path, c.old_mode, c.old_blob) for step in reversed(steps) for c in step}.values()
    afters = [[Entry(c.path, c.new_mode, c.new_blob) for c in step] for step in steps]
    blobs = "".join(f"{entry.blob}\n" for entry in chain(before, *afters) if entry.mode != ABSENT)
    objects = git(mirror.path, "pack-objects", "-q", "--stdout", stdin=blobs.encode())
    with tempfile.TemporaryDirectory() as folder:
        git(repo, "unpack-objects", "-q", stdin=objects, user=True)
        scratch = Path(folder)
        init_bare(scratch, like=head, first_commit=head)
        add_alternate(scratch, common_folder(repo))
        newest, restored = head, None
        if (tree := write_tree(scratch, before, head)) != git_text(scratch, "rev-parse", f"{head}^{{tree}}"):
            newest = restored = write_commit(scratch, tree, None, f"The files that {job.name} began from")
        for original, entries in zip(commits, afters, strict=True):
            date, message = git_text(mirror.path, "log", "-1", "--format=%aI%n%B", original).split("\n", 1)
            newest = write_commit(scratch, write_tree(scratch, entries, newest), newest, message, date)
        git(repo, "unpack-objects", "-q", stdin=pack(scratch, newest, without=head), user=True)
    _fast_forward(db, job, repo, branch, resolve(repo, f"refs/heads/{branch}") or "", newest)
    return restored


def _fast_forward(db: Database, job: Job, repo: Path, branch: str, current: str, target: str) -> None:
    if current and _contains(repo, current, target):
        return
    if current and not _contains(repo, target, current):
        raise FarmError(f"{branch} has commits that are not this job's, so it was left alone. {_pull_advice(job)}")
    _set_branch(db, job, repo, branch, current, target)


def _local_head(job: Job, repo: Path, branch: str) -> str:
    if not (repo.is_dir() and resolve(repo, job.base_commit)):
        raise FarmError(
            f"No repo with the commit {job.base_commit[:10]} is at {repo} on this machine. "
            f"In a clone of the repo, run `farm pull {job.name}`."
        )
    return resolve(repo, f"refs/heads/{branch}") or ""


def _copy_objects(db: Database, job: Job, repo: Path, commit: str) -> None:
    mirror = real_mirror(db, job)
    mirror.ensure(commit)
    git(repo, "unpack-objects", "-q", stdin=pack(mirror.path, commit, without=job.base_commit), user=True)


def _set_branch(db: Database, job: Job, repo: Path, branch: str, current: str, target: str) -> None:
    """Move, make or remove a local branch, unless it has left `current` in the meantime."""
    ref = f"refs/heads/{branch}"
    if _is_checked_out(repo, ref):
        raise FarmError(
            f"{branch} is checked out, so it was not moved. Switch branch, then run `farm pull {job.name}`."
        )
    _clear_stale_lock(common_folder(repo) / f"{ref}.lock", real_mirror(db, job))
    change = (ref, target) if target else ("-d", ref)
    git(repo, "update-ref", "--no-deref", "-m", "farm", *change, current, user=True)


def branches(repo: str) -> dict[str, str]:
    """The commit of each of a repo's branches under `farm`."""
    where = tempfile.gettempdir()
    lines = git(
        where, "ls-remote", "--", repo, "refs/heads/farm", "refs/heads/farm/*", user=True, timeout=REMOTE_SECONDS
    )
    rows = (line.split("\t") for line in lines.decode(errors="replace").splitlines())
    return {ref.removeprefix("refs/heads/"): commit for commit, ref in rows}


def rename(repo: str, old: str, new: str, commit: str) -> None:
    """Rename a branch in one step, if it is still at this commit."""
    old_ref, new_ref = f"refs/heads/{old}", f"refs/heads/{new}"
    if not is_url(repo):
        if _is_checked_out(Path(repo), old_ref):
            raise FarmError(f"{old} is checked out, so it cannot be renamed. Switch to another branch first.")
        transaction = f"create {new_ref} {commit}\ndelete {old_ref} {commit}\n"
        git(repo, "update-ref", "--stdin", stdin=transaction.encode(), user=True)
        return
    with tempfile.TemporaryDirectory() as scratch:
        init_bare(Path(scratch), like=commit)
        here = _git_dir(Path(scratch))
        git(scratch, "fetch", "-q", "--depth=1", "--", repo, old_ref, env=here, user=True, timeout=10 * REMOTE_SECONDS)
        moves = (f"--force-with-lease={old_ref}:{commit}", "--", repo, f"{commit}:{new_ref}", f":{old_ref}")
        git(scratch, "push", "-q", "--atomic", *moves, env=here, user=True, timeout=REMOTE_SECONDS)


def _git_dir(repo: Path) -> dict[str, str]:
    """Under the user's safe.bareRepository=explicit, git works in a bare repo only where this names it."""
    return {"GIT_DIR": str(repo)}


def _push(db: Database, job: Job, branch: str, target: str, *options: str) -> None:
    """An empty `target` removes the branch."""
    mirror = real_mirror(db, job)
    mirror.ensure(target or job.base_commit)
    push = ("push", "--porcelain", "--no-follow-tags", "--recurse-submodules=no", *options, "--", job.repo)
    refspec = f"{target}:refs/heads/{branch}"
    done = try_git(mirror.path, *push, refspec, env=_git_dir(mirror.path), user=True, timeout=REMOTE_SECONDS)
    if b"[rejected]" in done.stdout:
        raise FarmError(
            f"{branch} at {job.repo} has commits that are not this job's, so it was left alone. {_pull_advice(job)}"
        )
    if done.returncode:
        said = " ".join((done.stderr + done.stdout).decode(errors="replace").split())[:300]
        raise GitError(f"{branch} could not be pushed ({said}). In a clone, run `farm pull {job.name}`.")


def _pull_advice(job: Job) -> str:
    return f"Take the job's result with `farm pull {job.name} --branch NEW`."


def _clear_stale_lock(lock: Path, mirror: Mirror) -> None:
    """A kill in the middle of our own move leaves git's lock behind, empty or holding one of the job's commits."""
    with contextlib.suppress(OSError):
        seen = lock.stat()
        time.sleep(min(LOCK_SECONDS, max(0, seen.st_mtime + LOCK_SECONDS - time.time())))
        held = lock.read_text(errors="replace").strip()
        if lock.stat().st_mtime_ns == seen.st_mtime_ns and (not held or mirror.has(held)):
            lock.unlink()


def _contains(repo: Path, commit: str, ancestor: str) -> bool:
    return try_git(repo, "merge-base", "--is-ancestor", ancestor, commit, user=True).returncode == 0


def _is_checked_out(repo: Path, ref: str) -> bool:
    """Whether any worktree has the branch checked out, or is rebasing it."""
    if f"branch {ref}".encode() in git(repo, "worktree", "list", "--porcelain", "-z", user=True).split(b"\0"):
        return True
    store = common_folder(repo)
    rebases = (*store.glob("rebase-*/head-name"), *store.glob("worktrees/*/rebase-*/head-name"))
    return any(file.read_bytes().strip() == ref.encode() for file in rebases)
