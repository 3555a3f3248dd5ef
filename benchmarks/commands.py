"""Times the commands that come before a search, and `farm compare`, on a usual repo and on one ten times its size."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import typer

from benchmarks.reading import FARM, children_cpu
from benchmarks.repos import make_repo
from farm.git.command import git

PAIRS = 20  # too few to end the comparison early
SCRIPT = "import sys\nprint(len(open(sys.argv[1]).read()))\n"
COMMANDS = {
    "init, for a command": [
        *("init", "--force", "--name=code", "--goal=Use less CPU", "--run=python3 main.py {input}"),
        *("--inputs=pages", "--setup=", "--test=", "--edit=src", "--proposer=true"),
    ],
    "check": ["check", "code.toml"],
    "submit": ["submit", "--restart", "code.toml"],
    f"compare, {PAIRS} pairs": ["compare", "code.toml", "main~", "main", f"--pairs={PAIRS}"],
    "init, for a table": [
        *("init", "--force", "--name=table", "--goal=Route the tickets", "--prompt=prompt.md"),
        *("--cases=cases.csv", "--expected=Label", "--no-try"),
    ],
    "submit, of a table": ["submit", "--restart", "table.toml"],
}


def make_project(repo: Path, scale: int) -> Path:
    """500 source files, 20 inputs and a table of 500 rows, each times `scale`. The last commit changes one file."""
    files = {f"src/part{n % 25}/module{n}.py": f"value_{n} = compute({n}, 'text')\n" * 150 for n in range(500 * scale)}
    files |= {f"pages/page-{n}.txt": f"Page number {n} says hello. " * 200 for n in range(20 * scale)}
    rows = "".join(f"My order {n} has still not arrived at home,team {n % 7}\n" for n in range(500 * scale))
    make_repo(repo, files | {"main.py": SCRIPT, "prompt.md": "Name the team.\n", "cases.csv": f"Text,Label\n{rows}"})
    (repo / "src/part0/module0.py").write_text("value_0 = 0\n")
    git(repo, "commit", "--all", "--message=Change one file")
    return repo


def timed(words: list[str], repo: Path, repeats: int) -> str:
    """The least of several tries. The CPU time is the farm's own, without that of its sandboxes."""
    walls, cpus = [], []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), children_cpu()
        done = subprocess.run([FARM, *words], cwd=repo, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(done.stdout + done.stderr)
        walls.append(time.perf_counter() - wall)
        cpus.append(children_cpu() - cpu)
    return f"{min(walls):6.2f} s ({min(cpus):5.2f} s CPU)"


def main(repeats: int = 3) -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    with tempfile.TemporaryDirectory(prefix="farm-commands-") as folder:
        os.environ |= {"FARM_HOME": f"{folder}/home", "FARM_DATABASE_URL": ""}
        repos = [make_project(Path(folder, f"times-{scale}"), scale) for scale in (1, 10)]
        print(f"{'':<22}{'usual':>25}{'ten times':>25}")
        for label, words in COMMANDS.items():
            print(f"{label:<22}", *(f"{timed(words, repo, repeats):>24}" for repo in repos), flush=True)


if __name__ == "__main__":
    typer.run(main)
