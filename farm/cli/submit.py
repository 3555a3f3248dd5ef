"""`farm submit` and `farm pull`: giving jobs to a long-lived farm, and fetching their branches."""

from pathlib import Path
from typing import Annotated

import typer

from farm.cli.flags import JobName
from farm.errors import FarmError
from farm.git.branch import move_best, move_next, publish, replay
from farm.git.command import is_url, repo_root, resolve, try_git
from farm.job import submit as submission
from farm.job.file.load import load_jobs
from farm.job.storing import follow_move
from farm.results.progress import print_result, watch
from farm.settings import LONG_LIVED
from farm.store.database import Database, open_database
from farm.store.fleet import live_workers, why_no_worker
from farm.store.jobs import find_job, get_job, load_spec
from farm.store.spend import count_earlier_spending, shared_budgets
from farm.store.tables import Job
from farm.text import printable
from farm.words import JobState, branch_name, next_name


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


def pull(
    name: JobName,
    branch: Annotated[str | None, typer.Option(help="Use this branch, and not farm/NAME/best.")] = None,
    repo: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="A clone. Default: this one, else the job's own.")
    ] = None,
) -> None:
    """Bring a job's branches, `best` and `next`, from the farm's database into a local repo. No checkout changes."""
    db = open_database()
    with db.read() as conn:
        job = find_job(conn, name)
    kept = job.branch_commit != job.base_commit
    if not kept and (branch or not (job.next_commit or job.published_next)):
        print(f"{job.name} has kept no change, so there is nothing to pull.")
        return
    if branch and (branch.startswith("-") or try_git(".", "check-ref-format", f"refs/heads/{branch}").returncode):
        raise FarmError(f'--branch: git does not take "{branch}" as the name of a branch.')
    target = str((repo or _clone_for(job)).resolve())
    if follow_move(db, job.name, target):
        with db.read() as conn:
            job = get_job(conn, job.id)
    best = branch or branch_name(job.name)
    take = f"git merge {best}"
    if Path(target).is_dir() and resolve(target, "HEAD") and not resolve(target, job.base_commit):
        take = _replay(db, job, Path(target), branch) or take
    elif target == job.repo and not branch:
        if why_not := publish(db, job):
            raise FarmError(why_not)
    else:
        if kept:
            move_best(db, job, target, branch)
        if not branch:
            move_next(db, job, target)
    if kept:
        print(printable(f"{best} in {target} holds the best of {job.name}. Take it with: {take}"))
    else:
        print(f"{job.name} has kept no change.")
    if job.next_commit and not branch:
        print(printable(f"{next_name(job.name)} in {target} holds changes that are likely to help, but unproven."))


def _replay(db: Database, job: Job, repo: Path, branch: str | None) -> str | None:
    """Gives the command that takes the keeps, where a merge would undo later work."""
    submission.note(f"{repo} no longer has the base commit {job.base_commit[:10]}, so the changes are put on HEAD.")
    best, restored = branch or branch_name(job.name), None
    if job.branch_commit != job.base_commit:
        restored = replay(db, job, repo, job.branch_commit, best)
    if job.next_commit and not branch:
        replay(db, job, repo, job.next_commit, next_name(job.name))
    return restored and f"git cherry-pick {restored[:10]}..{best}"


def _clone_for(job: Job) -> Path:
    here = repo_root(Path.cwd())
    if here and resolve(here, job.base_commit):
        return here
    if is_url(job.repo) or not Path(job.repo).is_dir():
        raise FarmError(
            f"Run this in a clone of {job.repo} that has the commit {job.base_commit[:10]}, or name one with --repo."
        )
    return Path(job.repo)
