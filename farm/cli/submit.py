"""`farm submit`."""

from pathlib import Path
from typing import Annotated

import typer

from farm.errors import FarmError
from farm.git.branch import publish
from farm.git.command import is_url
from farm.job import submit as submission
from farm.job.file import load_jobs
from farm.job.storing import count_earlier_spending, shared_budgets
from farm.results.progress import print_result, watch
from farm.results.text import printable
from farm.settings import LONG_LIVED
from farm.store.database import Database, open_database
from farm.store.fleet import live_workers, why_no_worker
from farm.store.jobs import get_job, load_spec
from farm.store.tables import Job
from farm.words import JobState


def submit(
    files: Annotated[list[Path], typer.Argument(metavar="JOB.toml...", help="The job files.")],
    wait: Annotated[bool, typer.Option("--wait", help="Show progress until the jobs end, then pull them.")] = False,
    priority: Annotated[int, typer.Option(min=-10, max=10, help="Each step doubles the share of the slots.")] = 0,
    restart: Annotated[
        bool, typer.Option("--restart", help="Begin anew, keeping the old job and branch under another name.")
    ] = False,
) -> None:
    """Queue jobs on a long-lived farm. A job that is there already carries on, with the file's new budget."""
    specs = load_jobs(files)
    db = open_database()
    jobs, refused = [], 0
    for file, budget in zip(files, shared_budgets(db, specs), strict=True):
        try:
            job = submission.submit(db, file, farm=LONG_LIVED, priority=priority, restart=restart, budget_id=budget)
        except FarmError as error:
            typer.echo(f"Error: {printable(str(error))}", err=True)
            refused += 1
            continue
        count_earlier_spending(db, budget, job.spent_usd)
        jobs.append(job)
        ended = "has already ended. To go on, raise its budget in [stop], or pass --restart"
        print(printable(f"{job.name} {ended if job.state.ended else 'is queued'}."), flush=True)
    _warn_of_no_worker(db, jobs)
    if wait and jobs:
        jobs = _wait(db, jobs)
    if refused or (wait and any(job.state in (JobState.FAILED, JobState.CANCELLED) for job in jobs)):
        raise typer.Exit(1)


def _warn_of_no_worker(db: Database, jobs: list[Job]) -> None:
    with db.read() as conn:
        workers = live_workers(conn, LONG_LIVED)
    reasons = {why_no_worker(workers, load_spec(job)) for job in jobs if job.state == JobState.RUNNING}
    for reason in sorted(reasons - {""}):
        submission.note(f"{reason}.")


def _wait(db: Database, jobs: list[Job]) -> list[Job]:
    watch(db, [job.id for job in jobs], alive=lambda: True)
    with db.read() as conn:
        ended = [get_job(conn, job.id) for job in jobs]
    for job in ended:
        if not is_url(job.repo):  # a cluster cannot reach this disk
            publish(db, job)
        print_result(db, job.id)
    return ended
