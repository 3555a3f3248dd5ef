"""`farm idea`, `patch`, `fork` and `approve`: a user's own hand in a job."""

from typing import Annotated

import typer

from farm.cli.names import JobName
from farm.job import requests
from farm.results.text import printable
from farm.store.database import Database, open_database
from farm.store.jobs import find_job, get_job, is_driven
from farm.store.tables import Job
from farm.words import JobState


def idea(name: JobName, text: Annotated[str, typer.Argument(help="What to try, in your own words.")]) -> None:
    """Add an idea to a job's parking lot. The next proposal is asked to try it."""
    db, job = _open(name)
    requests.add_idea(db, job, text)
    _say(db, job, "The idea is parked for the next proposal.")


def patch(
    name: JobName,
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="As `git diff` writes it; `-` reads stdin.")],
    message: Annotated[str, typer.Option("--message", "-m", help="Describe the change in a line.")] = "",
) -> None:
    """Have a change of your own judged like any candidate. It does not count against `stop.candidates`."""
    db, job = _open(name)
    requests.add_patch(db, job, file.read(requests.PATCH_BYTES + 1), message)
    _say(db, job, f"The patch is queued. Its verdict will be in `farm log {name}`.")


def fork(
    name: JobName,
    experiment: Annotated[int, typer.Argument(min=0, help="The experiment to start from; 0 is the baseline.")] = 0,
    advice: Annotated[str, typer.Option(help="What the fork's proposers should do differently.")] = "",
) -> None:
    """Start a child job from the baseline or any experiment, with half of the candidates that are left.

    The job proposes nothing while its fork runs. The fork's result comes back as a candidate, which must beat the best.
    """
    db, job = _open(name)
    requests.add_fork(db, job, experiment, advice)
    _say(db, job, f"A fork from experiment {experiment} is queued. It will be listed in `farm status`.")


def approve(name: JobName, experiment: Annotated[int, typer.Argument(min=1, help="Its number in `farm log`.")]) -> None:
    """Overrule the reviewer's suspicion of a change. The change must still be proven to help."""
    db, job = _open(name)
    requests.add_approval(db, job, experiment)
    _say(db, job, f"Experiment {experiment} is approved. Its verdict will be in `farm log {name}`.")


def _open(name: str) -> tuple[Database, Job]:
    db = open_database()
    with db.read() as conn:
        return db, find_job(conn, name)


def _say(db: Database, job: Job, done: str) -> None:
    with db.read() as conn:
        job = get_job(conn, job.id)
        driven = is_driven(conn, job)
    if job.state.ended:
        done += " The job has ended: raise its [stop] limits and run it again."
    elif job.farm and not driven:
        done += " The job is not running: the same `farm run` carries on with it."
    elif job.state == JobState.PAUSED:
        done += f" The job is paused: `farm resume {job.name}` carries on."
    print(printable(done))
