"""Runs the benchmarks that need no root and no service, in turn. Name some to run only those."""

import argparse
import subprocess
import sys

USUAL = {
    "search.race": [],
    "search.judge": [],
    "search.promise": [],
    "search.wall_clock": ["--seeds", "3"],
    "trial_cost": [],
    "scheduler_step": [],
    "startup": [],
    "reading": [],
    "intake": [],
    "commands": [],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(USUAL))
    names = parser.parse_args().names or list(USUAL)
    if unknown := set(names) - set(USUAL):
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    failed = []
    for name in names:
        print(f"\n== {name}", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *USUAL[name]]).returncode:
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else None)


if __name__ == "__main__":
    main()
