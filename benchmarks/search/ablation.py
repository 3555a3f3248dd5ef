"""What each tuned number is worth: the search's results with it halved and doubled, on the virtual clock.

Each row has the same seeds, so a cell that a number does not touch is equal to the first row's. They are the seeds
for tuning, which the other benchmarks leave out.
"""

import argparse
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean, geometric_mean
from unittest.mock import patch

from benchmarks.search.judge import landed
from benchmarks.search.race import GOAL, MOST_RUNS
from benchmarks.search.virtual import Limits, VirtualFarm
from benchmarks.search.worlds import CLIMATES, World
from benchmarks.table_race.searches import play_farm
from benchmarks.table_race.table import Table, read_table
from benchmarks.table_race.task import Setup
from scheduler.search import tuning

WORLDS = ("default", "trade-offs", "no causes", "one timing", "pass/fail", "2,000 rows")
TABLES = (("table", Setup(classes=20), 16), ("with harm", Setup(classes=20, harm=0.1), 25))
NUMBERS: dict[str, float] = {name: value for name, value in vars(tuning).items() if name.isupper()}
NEVER = 300  # the time that a job counts for if it does not reach the goal


def variants(value: float) -> Iterator[float]:
    """Of a share or a chance, it is the odds that are halved and doubled."""
    for factor in (0.5, 2):
        if value < 1:
            yield round(factor * value / (1 - value + factor * value), 3)
        else:
            yield type(value)(factor * value)


def row(seeds: int, table: Table | None, setting: dict[str, float]) -> str:
    cells = [f"{', '.join(f'{name} = {value:g}' for name, value in setting.items()) or 'as it is':32}"]
    with patch.dict(vars(tuning), setting):
        for name in WORLDS:
            limits = Limits(goal=GOAL, runs=MOST_RUNS)
            jobs = [VirtualFarm(World(CLIMATES[name], seed), limits).play() for seed in range(seeds)]
            time = geometric_mean(min(job.time, NEVER) for job in jobs)
            cells.append(f"{name} {time:3.0f} ({fmean(job.false_keeps for job in jobs):.1f})")
        cells.append(f"judge {landed(range(15 * seeds), 25, min_delta=0.3).jobs:.0%}")
        if table:
            for label, setup, usd in TABLES:
                gains = (play_farm(table, setup, usd, seed).gain for seed in range(seeds))
                cells.append(f"{label} {fmean(gains):+.1f}")
    return "  ".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="of tuned numbers; default: all")
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--table", type=Path, nargs="+", help="a labelled table's files, as for table_race")
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    if unknown := set(options.names) - set(NUMBERS):
        parser.error(f"no such number: {', '.join(sorted(unknown))}")
    table = options.table and read_table(options.table).commonest(20)
    settings = [{name: value} for name in options.names or NUMBERS for value in variants(NUMBERS[name])]
    print("Time to the goal (changes kept that bring nothing); jobs that gain for $25; points gained for $16 and $25")
    with ProcessPoolExecutor(options.processes) as pool:
        for line in pool.map(partial(row, options.seeds, table), [{}, *settings]):
            print(line, flush=True)


if __name__ == "__main__":
    main()
