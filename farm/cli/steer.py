"""The commands that steer a job. `pause`, `resume` and `cancel` also apply to its forks."""

from typing import Annotated

import typer

from farm.cli.flags import JobName
from farm.errors import FarmError
from farm.job import requests
from farm.results.wording import state_note
from farm.store.database import Database, now, open_database
from farm.store.jobs import family, find_job, get_job, has_live_owner, set_state
from farm.store.tables import Job
from farm.text import printable
from farm.words import JobState


def _set_state(name: str, state: JobState, reason: str, outcome: str) -> None:
    with open_database().write() as conn:
        job = find_job(conn, name)
        if job.state is state:
            outcome = f"was already {state}"
        elif job.state.ended:
            raise FarmError(f"{name} has ended ({job.state}). To carry on, raise its [stop] limits and run it again.")
        for member in family(conn, job.id):
            current = get_job(conn, member).state
            if not current.ended and current is not state:
                set_state(conn, member, state, reason)
        note = state_note(get_job(conn, job.id), now(conn)) if state is JobState.RUNNING else ""
    print(printable(f"{job.name} {outcome}. {note}".rstrip()))


def pause(name: JobName) -> None:
    """Stop giving a job new work. Its running trials finish, and `farm resume` carries on."""
    _set_state(name, JobState.PAUSED, "", "is paused; its running trials will finish")


def resume(name: JobName) -> None:
    """Carry on with a paused job."""
    _set_state(name, JobState.RUNNING, "", "is resumed")


def cancel(name: JobName) -> None:
    """End a job and its running trials. What it has kept stays on its branch."""
    _set_state(name, JobState.CANCELLED, "`farm cancel` ended it.", "is cancelled; what it kept stays on its branch")


def idea(name: JobName, text: Annotated[str, typer.Argument(help="What to try, in your own words.")]) -> None:
    """Add an idea to a job's parking lot. The next proposal is asked to try it."""
    db, job = _find(name)
    requests.add_idea(db, job, text)
    _confirm(db, job, "The idea is parked for the next proposal.")


def patch(
    name: JobName,
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="As `git diff` writes it; `-` reads stdin.")],
    message: Annotated[str, typer.Option("--message", "-m", help="Describe the change in a line.")] = "",
) -> None:
    """Have a change of your own judged like any candidate. It does not count against `stop.candidates`."""
    db, job = _find(name)
    requests.add_patch(db, job, file.read(requests.PATCH_BYTES + 1), message)
    _confirm(db, job, f"The patch is queued. Its verdict will be in `farm log {name}`.")


def fork(
    name: JobName,
    experiment: Annotated[int, typer.Argument(min=0, help="The experiment to start from; 0 is the baseline.")] = 0,
    advice: Annotated[str, typer.Option(help="What the fork's proposers should do differently.")] = "",
) -> None:
    """Start a child job from the baseline or any experiment, with half of the candidates that are left.

    The job proposes nothing while its fork runs. The fork's result comes back as a candidate, which must beat the best.
    """
    db, job = _find(name)
    requests.add_fork(db, job, experiment, advice)
    _confirm(db, job, f"A fork from experiment {experiment} is queued. It will be listed in `farm status`.")


def approve(name: JobName, experiment: Annotated[int, typer.Argument(min=1, help="Its number in `farm log`.")]) -> None:
    """Overrule the reviewer's suspicion of a change. The change must still be proven to help."""
    db, job = _find(name)
    requests.add_approval(db, job, experiment)
    _confirm(db, job, f"Experiment {experiment} is approved. Its verdict will be in `farm log {name}`.")


def _find(name: str) -> tuple[Database, Job]:
    db = open_database()
    with db.read() as conn:
        return db, find_job(conn, name)


def _confirm(db: Database, job: Job, done: str) -> None:
    with db.read() as conn:
        job = get_job(conn, job.id)
        driven = has_live_owner(conn, job)
    if job.state.ended:
        done += " The job has ended: raise its [stop] limits and run it again."
    elif job.farm and not driven:
        done += " The job is not running: the same `farm run` carries on with it."
    elif job.state == JobState.PAUSED:
        done += f" The job is paused: `farm resume {job.name}` carries on."
    print(printable(done))
