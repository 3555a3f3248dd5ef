"""The arguments and flags that several commands share."""

from typing import Annotated

from typer import Argument, Option

from farm.errors import FarmError
from farm.words import SandboxChoice


def _complete_name(incomplete: str) -> list[str]:
    from farm.store import reading  # late, as `farm run` starts its parts before it needs the database
    from farm.store.database import open_database

    try:
        with open_database().read() as conn:
            return [name for name in reading.job_names(conn) if name.startswith(incomplete)]
    except FarmError:
        return []


NAME = Argument(help="The job's name; NAME@REPO where two repos use it.", autocompletion=_complete_name)
JobName = Annotated[str, NAME]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]

# Of every command that starts a worker.

Slots = Annotated[
    int | None,
    Option(
        min=1,
        max=2000,
        envvar="FARM_SLOTS",
        help="How many trials and proposals run at once. By default one for each CPU, and at least 4.",
    ),
]
SandboxFlag = Annotated[
    SandboxChoice,
    Option(help="What isolates candidates. With `none` they can do all that you can."),
]
AllowMount = Annotated[
    list[str] | None, Option(metavar="PATH", help="What jobs may mount; `PATH:rw` lets them write. Repeatable.")
]
AllowEnv = Annotated[list[str] | None, Option(metavar="NAME", help="A variable that jobs may inherit. Repeatable.")]
LabelFlag = Annotated[list[str] | None, Option(help="Take jobs that ask for this in `sandbox.labels`. Repeatable.")]
Cpus = Annotated[float | None, Option(min=0, help="The most CPUs that a trial may ask for. By default the machine's.")]
Gpus = Annotated[
    str | None,
    Option(metavar="IDS", help="The GPUs to hand out, such as `0,1`, or `none`. By default all that are visible."),
]
