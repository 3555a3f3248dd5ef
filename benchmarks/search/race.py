"""Time and runs to 70% of the possible gain: the farm beside each peer's best setting, in each kind of world."""

import argparse
from dataclasses import dataclass
from math import isfinite
from statistics import fmean, median

from benchmarks.search.peers import PEERS, Bench
from benchmarks.search.virtual import Limits, Outcome, VirtualFarm
from benchmarks.search.worlds import CLIMATES, Climate, World

GOAL, MOST_RUNS = 0.7, 4000
LITTLE_LUCK = 0.1  # false keeps in a job
FIRST_SEED = 1000  # the search was tuned on seeds below this


@dataclass(frozen=True)
class Summary:
    name: str
    time: float
    runs: float
    reached: float
    gain: float
    false_keeps: float

    @classmethod
    def of(cls, name: str, outcomes: list[Outcome]) -> "Summary":
        return cls(
            name,
            median(outcome.time for outcome in outcomes),
            median(outcome.runs for outcome in outcomes),
            fmean(isfinite(outcome.time) for outcome in outcomes),
            fmean(outcome.gain for outcome in outcomes),
            fmean(outcome.false_keeps for outcome in outcomes),
        )

    def __str__(self) -> str:
        return (
            f"  {self.name:44} time {self.time:5.0f}  runs {self.runs:5.0f}  reached {self.reached:4.0%}"
            f"  gain {self.gain:4.0%}  false keeps {self.false_keeps:.2f}"
        )


def farm(climate: Climate, seeds: range, slots: int) -> Summary:
    limits = Limits(slots, climate.candidates, GOAL, MOST_RUNS)
    return Summary.of(f"farm, {slots} slots", [VirtualFarm(World(climate, s), limits).play() for s in seeds])


def peers(climate: Climate, seeds: range, slots: int) -> list[Summary]:
    """Each peer's fastest setting, its fastest with little luck and its most frugal; or else its highest gain."""
    limits, shown = Limits(slots, climate.candidates, GOAL, MOST_RUNS), []
    for peer, settings in PEERS.items():
        found = []
        for setting, search in settings.items():
            benches = [Bench(World(climate, seed), limits) for seed in seeds]
            for bench in benches:
                search(bench)
            found.append(Summary.of(f"{peer}: {setting}", [bench.outcome() for bench in benches]))
        arrived = [summary for summary in found if isfinite(summary.time)]
        picks = [min(found, key=lambda summary: (summary.time, -summary.gain))]
        if arrived:
            picks += [min(arrived, key=lambda s: (max(s.false_keeps, LITTLE_LUCK), s.time))]
            picks += [min(arrived, key=lambda s: s.runs)]
        shown += dict.fromkeys(picks)
    return shown


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", help="the start of a world's name; default: all")
    parser.add_argument("--seeds", type=int, default=21)
    options = parser.parse_args()
    seeds = range(FIRST_SEED, FIRST_SEED + options.seeds)
    for name, climate in CLIMATES.items():
        if options.worlds and not name.startswith(tuple(options.worlds)):
            continue
        rows = [farm(climate, seeds, slots) for slots in ((16, 1, 64) if name == "default" else (16,))]
        print(name, *rows, *peers(climate, seeds, 16), sep="\n", flush=True)


if __name__ == "__main__":
    main()
