"""`farm run`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from farm.cli.worker_flags import AllowEnv, AllowMount, Gpus, Sandbox, Slots
from farm.embedded.options import WorkerOptions
from farm.embedded.run import run_jobs
from farm.errors import FarmError


def run(
    files: Annotated[list[Path], typer.Argument(metavar="JOB.toml...", help="The job files.")],
    slots: Slots = None,
    sandbox: Sandbox = "auto",
    restart: Annotated[bool, typer.Option("--restart", help="Begin anew; the old branch is kept, renamed.")] = False,
    usd: Annotated[float | None, typer.Option(help="A cap on what these jobs spend together, in dollars.")] = None,
    allow_mount: AllowMount = None,
    allow_env: AllowEnv = None,
    gpus: Gpus = None,
) -> None:
    """Run jobs to their end on a farm of their own. Ctrl-C pauses, and the same command resumes."""
    if usd is not None and not 0 < usd < math.inf:
        raise FarmError(f"--usd is {usd:g}; give an amount above 0.")
    options = WorkerOptions(slots, sandbox, allow_mount or [], allow_env or [], gpus=gpus)
    raise typer.Exit(run_jobs(files, options, restart=restart, usd=usd))
