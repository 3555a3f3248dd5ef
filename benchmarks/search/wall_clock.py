"""The whole farm on the wall clock, from `farm run` to 70% of the possible gain on the user's branch.

The model and the evaluator are simulated by a script that sleeps. Time is in units of its median run.
"""

import argparse
import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.cluster.parts import FARM, wait_for
from benchmarks.repos import make_repo
from benchmarks.search.race import FIRST_SEED, GOAL, Summary, peers
from benchmarks.search.virtual import Limits, Outcome
from benchmarks.search.worlds import CLIMATES, Text, World, from_file, heading

SCRIPT = Path(__file__).with_name("planted.py")
LIMITS = Limits(slots=16, goal=GOAL)
JOB = """goal = "Mend the text."
edit = ["text.md"]
fixtures = {{ held_in = "in/*", held_out = "out/*" }}
evaluate.run = {run}
propose.command = {propose}
stop = {{ candidates = 1000, plateau = 1000 }}
"""


def make_job(repo: Path, world: World, arguments: list[str]) -> None:
    commands = {
        v: json.dumps(shlex.join([sys.executable, "-SI", str(SCRIPT), v, *arguments])) for v in ("run", "propose")
    }
    files = {"job.toml": JOB.format(**commands)}
    files["text.md"] = "".join(f"{heading(flaw)}\n\n\n" for flaw in range(world.climate.flaws))
    files |= {f"in/{f}": str(f) for f in world.held_in} | {f"out/{f}": str(f) for f in world.held_out}
    make_repo(repo, files)


def best_text(repo: Path) -> Text:
    shown = subprocess.run(["git", "-C", repo, "show", "farm/job/best:text.md"], capture_output=True, text=True)
    return from_file(shown.stdout)


def measure(folder: Path, name: str, seed: int, unit: float) -> Outcome:
    world, repo, ledger = World(CLIMATES[name], seed), folder / "repo", folder / "ledger"
    make_job(repo, world, [name, str(seed), str(unit), str(ledger)])
    env = {key: value for key, value in os.environ.items() if not key.startswith("FARM_")}
    command = [FARM, "run", str(repo / "job.toml"), "--slots", str(LIMITS.slots), "--sandbox", "none"]
    began = time.monotonic()
    with subprocess.Popen(command, env=env | {"FARM_HOME": str(folder / "home")}, stdout=subprocess.DEVNULL) as farm:
        try:
            wait_for(lambda: world.gain(best_text(repo)) >= GOAL or farm.poll() is not None, 300 * unit, 0.25)
            took = (time.monotonic() - began) / unit
            return Outcome.of(world, LIMITS, best_text(repo), took, ledger.stat().st_size)
        finally:
            farm.send_signal(signal.SIGINT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--unit", type=float, default=1.0, help="the median seconds of a run")
    options = parser.parse_args()
    seeds, outcomes = range(FIRST_SEED, FIRST_SEED + options.seeds), []
    for seed in seeds:
        with TemporaryDirectory() as folder:
            outcomes.append(measure(Path(folder), "default", seed, options.unit))
    print(Summary.of("farm run, on the wall clock", outcomes), *peers(CLIMATES["default"], seeds, 16), sep="\n")


if __name__ == "__main__":
    main()
