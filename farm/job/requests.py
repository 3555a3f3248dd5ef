"""Ideas, patches, forks and approvals that users add to a job, for its scheduler to take up."""

import codecs
import tempfile
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row, func, select

from farm.errors import FarmError
from farm.git.command import git, git_text, try_git
from farm.git.mirror import Mirror, mirror_folder
from farm.job import limits
from farm.job.limits import FREE_CANDIDATES
from farm.job.scope import out_of_scope
from farm.store.database import Database, now
from farm.store.jobs import JOB, check_job_limit, get_job, load_spec, set_state, update_job
from farm.store.tables import Experiment, Job, Request, table
from farm.text import one_line, printable
from farm.words import JobState, Origin, branch_name

TEXT_CHARS = 2000
PATCH_BYTES = 16 * limits.MB
HELD_BACK = "Held back by the review:"  # begins the reason of a change that a user may approve
OPEN_REQUESTS = 200  # of one job's users

REQUEST, EXPERIMENT = table(Request), table(Experiment)


def add_idea(db: Database, job: Job, text: str) -> None:
    if not (text := _checked_text(text, "The idea")):
        raise FarmError("The idea is empty. Say what to try.")
    with db.write() as conn:
        _add(conn, job, kind="idea", text=text)


def add_patch(db: Database, job: Job, diff: bytes, description: str = "") -> None:
    """`diff` may be made against the best or against the commit that the job began from."""
    limits.check_size(len(diff), PATCH_BYTES, "The patch", "Send a smaller change.")
    if not diff.strip():
        raise FarmError("The patch is empty. `git diff` leaves out new files until `git add -N` names them.")
    description = _checked_text(description, "The message")
    mirror = Mirror(db, job, mirror_folder(job))
    parent, tree = _patched(mirror, job, diff.removeprefix(codecs.BOM_UTF8))
    commit = mirror.commit_tree(tree, parent, description or "A user's patch")
    if refusal := out_of_scope(load_spec(job), job.protected, mirror.changed(parent, commit), mirror.path):
        raise FarmError(f"The patch is refused whole: {refusal}.")
    mirror.store(commit, parent)
    if not (applied := mirror.apply(commit, parent, job.best_commit)):
        raise FarmError(f"The patch conflicts with the best, or adds nothing to it. {_diff_advice(job)}")
    with db.write() as conn:
        _add(conn, job, kind="patch", text=description, commit=applied[0])
        _reopen(conn, job)


def add_fork(db: Database, job: Job, experiment: int, advice: str = "") -> None:
    advice = _checked_text(advice, "The advice")
    if job.parent_id is not None:
        raise FarmError(f"{job.name} is a fork itself. Fork the job that it came from.")
    with db.write() as conn:
        if experiment and not _experiment(conn, job, experiment).commit:
            raise FarmError(f"Experiment {experiment} of {job.name} has no code to start from. Choose another.")
        proposals = EXPERIMENT.c.job_id == job.id, EXPERIMENT.c.origin == Origin.PROPOSAL
        proposed = conn.execute(select(func.count()).where(*proposals)).scalar_one()
        if not fork_allowance(own_candidates(conn, job), proposed, spends=job.spent_usd > 0):
            raise FarmError(
                f"{job.name} has no candidates left for a fork. Raise stop.candidates, run or submit it again, "
                "and fork it then."
            )
        check_job_limit(conn)
        _add(conn, job, kind="fork", text=advice, experiment=experiment)
        _reopen(conn, job)


def add_approval(db: Database, job: Job, experiment: int) -> None:
    """Overrules the reviewer's suspicion of a change, which must still be proven."""
    with db.write() as conn:
        found = _experiment(conn, job, experiment)
        if not found.reason.startswith(HELD_BACK):
            raise FarmError(f"Experiment {experiment} of {job.name} is not held back by a review ({found.status}).")
        _add(conn, job, kind="approve", text="", experiment=experiment)
        _reopen(conn, job)


def fork_allowance(candidates: int | None, proposed: int, *, spends: bool) -> int:
    """Half of the candidates that are left. Where only money limits them, half of a free job's."""
    left = FREE_CANDIDATES - proposed * (not spends) if candidates is None else candidates - proposed
    return max(0, left + 1) // 2


def own_candidates(conn: Connection, job: Job) -> int | None:
    """`stop.candidates`, less what ended forks have used, and what running ones may use."""
    forks = conn.execute(select(*JOB.c["state", "spec", "scores"]).where(JOB.c.parent_id == job.id))
    in_forks = sum(fork.scores.proposals if fork.state.ended else fork.spec["stop"]["candidates"] for fork in forks)
    limit = load_spec(job).stop.candidates
    limit = FREE_CANDIDATES if limit is None and in_forks and not job.spent_usd else limit
    return None if limit is None else int(max(0, limit - in_forks))


def _experiment(conn: Connection, job: Job, number: int) -> Row[Any]:
    wanted = EXPERIMENT.c.job_id == job.id, EXPERIMENT.c.number == number
    if not (found := conn.execute(select(*EXPERIMENT.c["commit", "reason", "status"]).where(*wanted)).first()):
        raise FarmError(f"{job.name} has no experiment {number}. `farm log {job.name}` lists them.")
    return found


def _checked_text(text: str, what: str) -> str:
    if len(text) > TEXT_CHARS:
        raise FarmError(f"{what} has {len(text):,} characters, and the limit is {TEXT_CHARS:,}. Shorten it.")
    return printable(text).strip()


def _add(conn: Connection, job: Job, **values: object) -> None:
    by_users = (REQUEST.c.kind != "idea") | REQUEST.c.experiment.is_(None)
    waiting = select(func.count()).where(REQUEST.c.job_id == job.id, REQUEST.c.taken_by.is_(None), by_users)
    if conn.execute(waiting).scalar_one() >= OPEN_REQUESTS:
        raise FarmError(f"{job.name} has {OPEN_REQUESTS} ideas, patches and forks waiting. Let it take some up first.")
    conn.execute(REQUEST.insert().values(job_id=job.id, created_at=now(conn), **values))


def _reopen(conn: Connection, job: Job) -> None:
    """An ended job runs again, to judge what was added."""
    conn.execute(select(JOB.c.id).where(JOB.c.id == job.id).with_for_update(key_share=True))  # it may be ending now
    job = get_job(conn, job.id)
    if not job.state.ended:
        return
    if job.parent_id is not None:
        raise FarmError(f"The fork {job.name} has ended. Send the patch to the job that it came from.")
    if job.state in (JobState.FAILED, JobState.CANCELLED):
        raise FarmError(f"{job.name} has ended ({job.state}). Run or submit it again first.")
    check_job_limit(conn)
    update_job(conn, job.id, revision=job.revision + 1)
    set_state(conn, job.id, JobState.PAUSED if job.farm else JobState.RUNNING)


def _patched(mirror: Mirror, job: Job, diff: bytes) -> tuple[str, str]:
    """The commit that the diff applies to, and the tree that results."""
    mirror.ensure(job.best_commit, job.root_commit)
    # An editor or a mail client may have given every line, headers too, a carriage return.
    if diff.partition(b"\n")[0].endswith(b"\r"):
        diff = diff.replace(b"\r\n", b"\n")
    with tempfile.TemporaryDirectory(dir=mirror.path) as scratch:
        env = {"GIT_INDEX_FILE": str(Path(scratch, "index"))}
        for parent in dict.fromkeys((job.best_commit, job.root_commit)):
            git(mirror.path, "read-tree", parent, env=env)
            done = try_git(mirror.path, "apply", "--cached", "--whitespace=nowarn", stdin=diff, env=env)
            if not done.returncode:
                return parent, git_text(mirror.path, "write-tree", env=env)
    said = one_line(done.stderr.decode(errors="replace")).replace("error: ", "")[:300]
    raise FarmError(f"The patch does not apply ({said}). {_diff_advice(job)}")


def _diff_advice(job: Job) -> str:
    kept = job.branch_commit != job.base_commit
    return f"Make it with `git diff {branch_name(job.name) if kept else job.base_commit[:10]}`."
