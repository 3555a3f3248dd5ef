"""CPU time of submitting a job, and of the git steps on each proposal's and each keep's path."""

import os
import resource
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import typer

from benchmarks.repos import make_repo
from farm.git.branch import cherry_pick, publish
from farm.git.mirror import Mirror
from farm.git.trees import Entry, write_blob, write_tree
from farm.job.submit import submit
from farm.store.database import open_database

JOB = """goal = "Measure."
edit = ["src/**"]
fixtures = { all = "cases.csv", expected = "Label" }
evaluate = { run = "true", verify = "true" }
propose = { command = "true" }
"""


def cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def make_job(repo: Path, files: int, rows: int) -> None:
    sources = {f"src/{n % 50}/{n}.py": f"value = {n}\n" * 100 for n in range(files)}
    table = "Text,Label\n" + "".join(f"case {n},{n % 7}\n" for n in range(rows))
    make_repo(repo, sources | {"job.toml": JOB, "cases.csv": table})


def main(files: int = 5000, rows: int = 2000, repeats: int = 10) -> None:
    spent: dict[str, list[float]] = {}

    def timed(step: str, action: Callable, *args: object):
        began = cpu_seconds()
        result = action(*args)
        spent.setdefault(step, []).append(cpu_seconds() - began)
        return result

    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FARM_HOME"] = scratch
        repo, db = Path(scratch, "repo"), open_database(f"sqlite:///{scratch}/farm.db")
        make_job(repo, files, rows)
        job = timed("submit", submit, db, repo / "job.toml")
        timed("resume", submit, db, repo / "job.toml")
        root = best = job.root_commit
        worker, scheduler = (Mirror(db, job, Path(scratch, name)) for name in ("worker", "scheduler"))
        for mirror in (worker, scheduler):
            timed("load the base into a mirror", mirror.ensure, root)
        for number in range(repeats):
            entry = Entry(f"src/new{number}.py", "100644", write_blob(worker.path, b"%d\n" % number))
            commit = timed(
                "commit a proposal", worker.commit_tree, write_tree(worker.path, [entry], root), root, "Edit"
            )
            timed("store it", worker.store, commit, root)
            timed("load and diff it", scheduler.changed_and_diff, root, commit)
            best, _ = timed("merge it", scheduler.apply, commit, root, best)
            job.branch_commit = timed("cherry-pick it", cherry_pick, db, job, best, job.branch_commit, "Keep")
            timed("publish it", publish, db, job)
    print(f"{files:,} files and {rows:,} rows; median CPU time, git's included")
    for step, seconds in spent.items():
        print(f"{statistics.median(seconds) * 1000:8.1f} ms  {step}")


if __name__ == "__main__":
    typer.run(main)
