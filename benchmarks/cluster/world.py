"""A job in plain shell whose every score is known beforehand, with a simulated model as its proposer.

Each fixture lists some weaknesses, and scores a point for each that has a file `rules/WEAKNESS.fix.*`.
Nothing in it fails by itself, so any crash or refusal is the farm's. Both scripts write to disk.
"""

from collections.abc import Iterable
from pathlib import Path

from benchmarks.repos import make_repo

WEAKNESSES, FIXTURES = 6, 6

START = """set -e
luck=$(od -An -N4 -tu4 /dev/urandom | tr -d ' ')
sleep {pause}
"""

EVALUATE = """
head -c 65536 /dev/zero >scratch
cp scratch "$FARM_OUTPUT"
read -r name weaknesses <"$FARM_FIXTURE"
score=0 failures=
for weakness in $weaknesses; do
  set -- rules/$weakness.fix.*
  if [ -e "$1" ]; then score=$((score + 1)); else failures="$failures,{\\"cause\\": \\"$weakness\\"}"; fi
done
echo "{\\"score\\": $score, \\"failures\\": [${failures#,}]}"
"""

PROPOSE = """
weakness=$(tr -d ' \\n' <"$FARM_BRIEF" | sed -n 's/.*"weakness":{[^}]*"cause":"\\(w[0-9]*\\)".*/\\1/p')
if [ $((luck / 1000 % 100)) -lt $FIXES ]; then kind=fix; else kind=nothing; fi
echo $luck >rules/${weakness:-none}.$kind.$luck
echo "Add a rule ($kind) for ${weakness:-no weakness}"
"""

JOB = """name = "{name}"
goal = "Mend every weakness."
edit = ["rules/*"]

[fixtures]
held_in = "fixtures/in/*"
held_out = "fixtures/out/*"

[evaluate]
run = "sh evaluate.sh"
timeout = 600

[propose]
command = "FIXES={fixes} sh propose.sh"

[stop]
candidates = {candidates}
plateau = {candidates}
"""


def make_job(folder: Path, name: str, *, candidates: int, pause: str, fixes: int = 50) -> Path:
    """A new repo's job file. `pause` is the seconds of each call, in shell, where `luck` is a random number.

    `fixes` is the percentage of proposals that mend their weakness; the rest do nothing.
    """
    files = {
        "job.toml": JOB.format(name=name, candidates=candidates, fixes=fixes),
        "evaluate.sh": START.format(pause=pause) + EVALUATE,
        "propose.sh": START.format(pause=pause) + PROPOSE,
        "rules/README": "One file for each rule.\n",
    }
    for split, steps in (("in", (0, 1, 3)), ("out", (0, 2, 3))):
        for number in range(FIXTURES):
            weaknesses = " ".join(f"w{(number + step) % WEAKNESSES}" for step in steps)
            files[f"fixtures/{split}/{number}"] = f"{split}-{number} {weaknesses}\n"
    return make_repo(folder / name, files) / "job.toml"


def mended(paths: Iterable[str]) -> list[str]:
    """The weakness that each fix among these files mends."""
    return [path.removeprefix("rules/").partition(".")[0] for path in paths if ".fix." in path]


def true_score(paths: Iterable[str], fixture: bytes) -> int:
    return len(set(mended(paths)) & set(fixture.decode().split()))
