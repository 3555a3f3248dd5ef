"""What submitting reads from the database, and writes to it."""

import secrets
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from farm.errors import FarmError
from farm.git.branch import rename
from farm.git.command import is_url, resolve
from farm.job.fixtures.content import LoadedFixture
from farm.job.spec import JobSpec
from farm.store import work
from farm.store.database import Database, lock, now
from farm.store.jobs import FIXTURE, JOB, check_job_limit, family, get_job, job_in, put_pack, set_state, update_job
from farm.store.tables import Job, Trial, table
from farm.words import JobState, branch_name, next_name

TRIAL = table(Trial)


class Placement(NamedTuple):
    """Where and on what terms a job runs."""

    farm: str
    priority: int
    budget_id: int | None


class CommitPack(NamedTuple):
    commit: str
    needs: str | None
    pack: bytes


def has_scores(conn: Connection, job: Job) -> bool:
    return (
        conn.scalar(select(TRIAL.c.id).where(TRIAL.c.job_id == job.id, TRIAL.c.score.is_not(None)).limit(1)) is not None
    )


def _names_in(conn: Connection, repo: str) -> set[str]:
    return set(conn.scalars(select(JOB.c.name).where(JOB.c.repo == repo)))


def _forks_of(conn: Connection, job: Job) -> dict[int, str]:
    return {fork: get_job(conn, fork).name for fork in family(conn, job.id)[1:]}


def new_job(spec: JobSpec, base: str, root: str, protected: list[str], **columns: Any) -> Job:
    """A job at its start, not yet stored. `root` is what workers see of the commit `base`."""
    return Job(
        key=secrets.token_hex(8),
        repo=spec.repo,
        name=spec.name,
        spec=spec.model_dump(mode="json"),
        protected=protected,
        state=JobState.RUNNING,
        base_commit=base,
        root_commit=root,
        best_commit=root,
        branch_commit=base,
        created_at=0,
        **columns,
    )


def add(conn: Connection, job: Job, fixtures: list[LoadedFixture], code: list[CommitPack]) -> Job:
    lock(conn, f"submit {job.repo} {job.name}")
    if job_in(conn, job.repo, job.name):
        raise FarmError(f"{job.name} was submitted from elsewhere at the same moment. Run the command again.")
    check_job_limit(conn)
    values = job.model_dump(exclude={"id"}) | {"created_at": now(conn)}
    job_id: int = conn.execute(JOB.insert().values(values).returning(JOB.c.id)).scalar_one()
    columns = ("split", "name", "kind", "content", "expected", "weight")
    conn.execute(FIXTURE.insert(), [{"job_id": job_id} | {key: getattr(d, key) for key in columns} for d in fixtures])
    for commit, needs, pack in code:
        put_pack(conn, job_id, commit, needs, pack)
    return get_job(conn, job_id)


def archive_job(conn: Connection, job_id: int, name: str) -> None:
    """Keep a job's results under another name, and end what is left of its work."""
    if not get_job(conn, job_id).state.ended:
        set_state(conn, job_id, JobState.CANCELLED, "begun anew with --restart")
        work.cancel_job(conn, job_id)
    update_job(conn, job_id, name=name)


def revise(conn: Connection, job_id: int, spec: JobSpec, steering: str, protected: list[str]) -> None:
    values = {"spec": spec.model_dump(mode="json"), "steering": steering, "protected": protected}
    update_job(conn, job_id, revision=JOB.c.revision + 1, **values)


def resume(conn: Connection, job_id: int, place: Placement, *, reopen: bool) -> Job:
    if reopen:
        check_job_limit(conn)
        set_state(conn, job_id, JobState.RUNNING)
    for member in family(conn, job_id):
        update_job(conn, member, **place._asdict())
        if get_job(conn, member).state == JobState.PAUSED:
            set_state(conn, member, JobState.RUNNING)
    return get_job(conn, job_id)


# A job is known by its repo and name. These change when it is begun anew, and when the repo's folder moves.


def rename_old_branches(
    db: Database, spec: JobSpec, old: Job | None, branches: dict[str, str], say: Callable[[str], None]
) -> dict[int, str]:
    """Rename the old job's branches and those of its forks. Gives each of these jobs' new name, by id."""
    with db.read() as conn:
        taken = _names_in(conn, spec.repo)
        forks = _forks_of(conn, old) if old else {}
    free = (f"{spec.name}.{number}" for number in count(1))
    archived = next(name for name in free if name not in taken and not branches.keys() & _branches_of(name))
    names = {
        name: archived + name.removeprefix(spec.name)
        for name in (spec.name, *forks.values())
        if name.startswith(spec.name)
    }
    for name, new_name in names.items():
        for branch, new_branch in zip(_branches_of(name), _branches_of(new_name), strict=True):
            if commit := branches.get(branch):
                rename(spec.repo, branch, new_branch, commit)
                say(f"The old branch is now {new_branch}.")
    if not old:
        return {}
    say(f"The old job is now {archived}.")
    return {job_id: names.get(name, name) for job_id, name in (forks | {old.id: old.name}).items()}


def _branches_of(name: str) -> tuple[str, str]:
    return branch_name(name), next_name(name)


def follow_move(db: Database, name: str, repo: str) -> str:
    """Give this repo the jobs of a folder that is gone, if it has the base commit of the one called `name`.

    Gives what the user should know, if anything.
    """
    if is_url(repo):
        return ""
    with db.read() as conn:
        if job_in(conn, repo, name):
            return ""
        namesakes = conn.execute(select(*JOB.c["repo", "base_commit"]).where(JOB.c.name == name).order_by(-JOB.c.id))
        gone = [job for job in namesakes if not is_url(job.repo) and not Path(job.repo, ".git").exists()]
    if not (old := next((job.repo for job in gone if resolve(repo, job.base_commit)), None)):
        return ""
    if db.engine.dialect.name != "sqlite":  # a shared database has the folders of other people's machines too
        return f"A job of this name began in {old}. It stays a job of its own, {name}@{old}, with its own budget."
    with db.write() as conn:
        for job in conn.execute(select(*JOB.c["id", "name", "spec"]).where(JOB.c.repo == old)).all():
            if not job_in(conn, repo, job.name):
                update_job(conn, job.id, repo=repo, spec=job.spec | {"repo": repo})
    return f"The repo has moved from {old}, and its jobs carry on here."
