"""`farm gc`."""

import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal

from farm.embedded.process import module_command
from farm.errors import FarmError
from farm.settings import settings
from farm.store import fleet, jobs
from farm.store.database import Database, open_database
from farm.store.tables import Job
from farm.text import one_line


def gc(
    delete: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Also delete this ended job, with its forks. Repeatable.")
    ] = None,
    older_than: Annotated[
        float | None, typer.Option(min=0, metavar="DAYS", help="Also delete all jobs that ended this long ago.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Even jobs whose branches are in no repo yet.")] = False,
) -> None:
    """Remove ended jobs' caches and dead workers' worktrees from FARM_HOME. No result is lost unless you delete jobs.

    Deleting a job removes its log, traces and discarded changes. Its branches stay in your repo.
    """
    db, home = open_database(), settings().home
    before = _size(home)
    with db.read() as conn:
        named = {job.id: job for job in (jobs.find_job(conn, name) for name in delete or [])}
        old = [] if older_than is None else jobs.ended_jobs(conn, older_than * 24 * 3600)
    for job in named.values():
        if why := _reason_to_keep(job, force=force):
            raise FarmError(f"Nothing was deleted: {why}")
    subprocess.run(module_command("workers.process.tidy"), check=True)  # while it can tell that their jobs ended
    for job_id in dict.fromkeys([*named, *old]):
        print(one_line(_delete(db, job_id, force=force)))
    with db.write() as conn:
        fleet.forget_dead(conn)
        idle = not jobs.any_running(conn)
    if idle:
        db.vacuum()
    print(f"Freed {decimal(max(0, before - _size(home)))} in {home}.")


def _delete(db: Database, job_id: int, *, force: bool) -> str:
    with db.write() as conn:
        job = jobs.get_job(conn, job_id)
        if why := _reason_to_keep(job, force=force):
            return f"Kept: {why}"
        jobs.delete_job(conn, job_id)
    return f"Deleted {job.name}."


def _reason_to_keep(job: Job, *, force: bool) -> str:
    if not job.state.ended:
        return f"{job.name} is {job.state}. End it first, with `farm cancel {job.name}`."
    if job.parent_id is not None:
        return f"{job.name} is a fork, and is deleted with the job that it came from."
    if not force and (
        job.branch_commit not in (job.base_commit, job.published_commit)
        or job.next_commit not in ("", job.published_next)
    ):
        return f"the gains of {job.name} are in no repo yet. Get them with `farm pull {job.name}`, or pass --force."
    return ""


def _size(folder: Path) -> int:
    size = 0
    for path in folder.rglob("*"):
        with suppress(OSError):
            size += path.lstat().st_size
    return size
