"""How soon `farm run` starts its first trial, what the farm costs while it idles, and how soon it stops.

python -m benchmarks.startup [--runs 5] [--idle 30] [--sandbox none]

Each run has a new FARM_HOME and a repo of three files. The trial only sleeps, so the farm idles beside it.
"""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.cluster.parts import FARM, wait_for
from benchmarks.repos import make_repo

JOB = """goal = "Wait."
edit = ["a.txt"]
[evaluate]
run = 'touch "$FARM_OUTPUT/started"; sleep 3000'
[propose]
command = "true"
"""


class Figures(NamedTuple):
    seconds_to_first_trial: float
    cpu_seconds_to_first_trial: float
    idle_megabytes: float
    idle_percent_of_a_core: float
    seconds_to_stop: float


def make_job(repo: Path) -> Path:
    return make_repo(repo, {"job.toml": JOB, "a.txt": "a\n", "README": "A job that waits.\n"}) / "job.toml"


def usage(run: subprocess.Popen[bytes]) -> tuple[float, float]:
    """CPU seconds and resident megabytes of the command and all below it. Shared pages count for each process."""
    top, seconds, resident = psutil.Process(run.pid), 0.0, 0
    for process in (top, *top.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])
            resident += process.memory_info().rss
    return seconds, resident / 1e6


def measure(folder: Path, sandbox: str, idle: float) -> Figures:
    home, job = folder / "home", make_job(folder / "repo")
    env = {name: value for name, value in os.environ.items() if not name.startswith("FARM_")} | {"FARM_HOME": str(home)}
    began = time.monotonic()
    with subprocess.Popen([FARM, "run", job, "--sandbox", sandbox], env=env, stdout=subprocess.DEVNULL) as run:
        try:
            wait_for(lambda: any(home.glob("work/*/*/io/**/started")) or run.poll() is not None, 120, 0.02)
            if not any(home.glob("work/*/*/io/**/started")):
                sys.exit("No trial started.")
            first_trial, (cpu_at_first, _) = time.monotonic() - began, usage(run)
            time.sleep(2)
            cpu_before, _ = usage(run)
            time.sleep(idle)
            cpu_after, megabytes = usage(run)
        finally:
            stopping = time.monotonic()
            run.send_signal(signal.SIGINT)
    return Figures(
        first_trial, cpu_at_first, megabytes, 100 * (cpu_after - cpu_before) / idle, time.monotonic() - stopping
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--idle", type=float, default=30, help="seconds for which each run is watched")
    parser.add_argument("--sandbox", default="none")
    options = parser.parse_args()
    runs = []
    for _ in range(options.runs):
        with tempfile.TemporaryDirectory(prefix="farm-") as folder:
            runs.append(measure(Path(folder), options.sandbox, options.idle))
    print(f"Median and range of {options.runs} runs:")
    for name, values in zip(Figures._fields, zip(*runs, strict=True), strict=True):
        print(
            f"  {name.replace('_', ' '):28}{statistics.median(values):7.2f}  ({min(values):.2f} to {max(values):.2f})"
        )


if __name__ == "__main__":
    main()
