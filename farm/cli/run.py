"""`farm run`, `check` and `compare`: the commands that start a worker of their own."""

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from farm.cli.flags import AllowEnv, AllowMount, AsJson, Gpus, SandboxFlag, Slots
from farm.embedded.options import WorkerOptions
from farm.embedded.process import exec_command, part_command
from farm.embedded.run import run_jobs
from farm.errors import FarmError


def run(
    files: Annotated[list[Path], Argument(metavar="JOB.toml...", help="The job files.")],
    slots: Slots = None,
    sandbox: SandboxFlag = "auto",
    restart: Annotated[bool, Option("--restart", help="Begin anew; the old branch is kept, renamed.")] = False,
    usd: Annotated[float | None, Option(help="A cap on what these jobs spend together, in dollars.")] = None,
    allow_mount: AllowMount = None,
    allow_env: AllowEnv = None,
    gpus: Gpus = None,
) -> None:
    """Run jobs to their end on a farm of their own. Ctrl-C pauses, and the same command resumes."""
    if usd is not None and not 0 < usd < math.inf:
        raise FarmError(f"--usd is {usd:g}; give an amount above 0.")
    options = WorkerOptions(slots, sandbox, allow_mount or [], allow_env or [], gpus=gpus)
    raise Exit(run_jobs(files, options, restart=restart, usd=usd))


def check(
    file: Annotated[Path, Argument(metavar="JOB.toml", help="The job file.")],
    sandbox: SandboxFlag = "auto",
    as_json: Annotated[bool, Option("--json", help="Print JSON, whose `score` is null on any failure.")] = False,
    repeats: Annotated[
        int, Option(min=1, max=1000, help="Run this many trials, and forecast noise, cost and time from them.")
    ] = 1,
    slots: Slots = None,
    allow_mount: AllowMount = None,
    allow_env: AllowEnv = None,
    gpus: Gpus = None,
) -> None:
    """Validate a job file and run its baseline. It needs no running farm, and leaves no job behind."""
    options = WorkerOptions(slots, sandbox, allow_mount or [], allow_env or [], gpus=gpus)
    request = {"file": str(file), "repeats": repeats, "as_json": as_json, "options": asdict(options)}
    exec_command(part_command("workers.process.check", json.dumps(request)))


def _above_zero(amount: float | None) -> float | None:
    if amount is not None and not 0 < amount < math.inf:
        raise BadParameter("give an amount above 0.")
    return amount


def compare(
    file: Annotated[Path, Argument(metavar="JOB.toml", help="The job file. It is read as BASE has it.")],
    base: Annotated[str, Argument(metavar="BASE", help="The commit, branch or tag to compare with.")],
    head: Annotated[str, Argument(metavar="HEAD", help="The one to judge, by its changes inside `edit`.")],
    usd: Annotated[
        float | None, Option(callback=_above_zero, help="The most to spend. By default the job's `stop.usd`.")
    ] = None,
    minutes: Annotated[
        float | None, Option(callback=_above_zero, help="The longest to run. By default the job's `stop.minutes`.")
    ] = None,
    pairs: Annotated[
        int | None, Option(min=1, help="The most pairs of runs. By default one for each fixture, and 100 more.")
    ] = None,
    as_json: AsJson = False,
    markdown: Annotated[Path | None, Option(metavar="FILE", help="Also append the result here, in Markdown.")] = None,
    slots: Slots = None,
    sandbox: SandboxFlag = "auto",
    allow_mount: AllowMount = None,
    allow_env: AllowEnv = None,
    gpus: Gpus = None,
) -> None:
    """Find out whether HEAD is better or worse than BASE. It needs no running farm, and leaves no job behind.

    The exit status is 1 where HEAD is shown to be worse, 2 after an error, and otherwise 0.
    """
    options = WorkerOptions(slots, sandbox, allow_mount or [], allow_env or [], gpus=gpus)
    request = {"file": str(file), "base": base, "head": head, "usd": usd, "minutes": minutes, "pairs": pairs}
    output = {"as_json": as_json, "markdown": markdown and str(markdown)}
    exec_command(part_command("scheduler.compare.main", json.dumps({**request, **output, "options": asdict(options)})))
