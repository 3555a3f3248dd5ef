"""A planted world as a job's evaluator and proposer: `planted.py run|propose WORLD SEED SECONDS LEDGER`.

It starts once for each run, so it imports the world by its path and nothing of the farm.
"""

import json
import os
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

from worlds import CLIMATES, Change, World, from_file, heading

ARTIFACT = Path("text.md")


def run(world: World) -> None:
    score, flaws = world.run(from_file(ARTIFACT.read_text()), int(Path(os.environ["FARM_FIXTURE"]).read_text()))
    print(json.dumps({"score": score, "failures": [{"cause": f"flaw_{flaw}"} for flaw in flaws]}))


def propose(world: World) -> None:
    weakness, content = json.loads(Path(os.environ["FARM_BRIEF"]).read_text())["weakness"], ARTIFACT.read_text()
    change: Change = world.propose(from_file(content), [int(weakness["cause"].split("_")[1])] if weakness else [])
    place = heading(change.flaw)
    ARTIFACT.write_text(content.replace(place, f"{place}* {change.kind} {change.flaw} {change.serial}\n"))
    print(f"Edit the part on flaw {change.flaw}")


if __name__ == "__main__":
    began = time.monotonic()
    verb, name, seed, seconds, ledger = sys.argv[1:]
    planted = World(CLIMATES[name], int(seed), luck=time.time_ns())
    (run if verb == "run" else propose)(planted)
    time.sleep(max(0.0, began + planted.duration() * float(seconds) - time.monotonic()))
    with Path(ledger).open("a") as file:
        file.write(".")
