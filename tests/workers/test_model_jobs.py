"""`farm run` against the scripted model."""

import itertools
import json
import subprocess

import pytest

from farm.store.jobs import find_job
from tests.scripted_model import KEY, Fault, Reply, ScriptedModel, call, verdict
from tests.workers.conftest import SCORE, job_files

ROWS = "Text,Label\n" + "".join(f"{number},{'odd' if number % 2 else 'even'}\n" for number in range(24))
PARITY = '[fixtures]\nall = "rows.csv"\nexpected = "Label"\n[evaluate]\nrunner = "prompt"\n[stop]\ncandidates = 1\n'


@pytest.fixture
def run(make_repo, farm, db):
    def run_job(script, settings, files=None, slots=4):
        repo = make_repo(job_files(settings, files))
        with ScriptedModel(script) as model:
            done = farm("run", "job.toml", "--slots", slots, "--sandbox", "none", cwd=repo, env=model.env)
        with db.read() as conn:
            return done, find_job(conn, "job"), model

    return run_job


def rewriting(text):
    return [call("create", path="prompt.md", content=text), call("finish", description="Say what to answer")]


def test_fault_outage_scored(run, farm):
    troubles = iter([None] * 3 + [Fault(429, 1), Fault(529)] + [None] * 40 + [Fault(529), Fault(429, 0.1)])

    def script(request):
        if trouble := next(troubles, None):
            return trouble
        if request.role == "proposer":
            return rewriting("Tell the parity.")
        return ("odd" if int(request.last) % 2 else "even") if "parity" in request.system else "A number."

    done, job, _ = run(script, PARITY, {"rows.csv": ROWS})
    assert done.returncode == 0, done.stderr
    assert [row["status"] for row in json.loads(farm("log", "job", "--json").stdout)] == ["baseline", "keep"]
    best = job.scores.best
    assert [(score.mean, score.crashes) for score in (best.held_in, best.held_out)] == [(1, 0), (1, 0)]
    assert job.scores.baseline.held_in.crashes == 0 and next(troubles, None) is None
    shown = subprocess.run(["git", "show", "farm/job/best:prompt.md"], cwd=job.repo, capture_output=True)
    assert shown.stdout == b"Tell the parity."


def test_fault_outage_scored_401(run):
    done, job, model = run([Fault(401, message=f"Unknown key {KEY}")], PARITY, {"rows.csv": ROWS})
    assert done.returncode != 0 and job.state == "failed" and "ANTHROPIC_API_KEY" in job.reason
    assert KEY not in job.reason + done.stdout + done.stderr
    assert len(model.requests) < 12 and not job.scores.trials


def test_fault_overspending(run):
    numbers = itertools.count()
    settings = (
        SCORE + '[propose]\nmodel = "m"\nmax_tokens = 300\n[stop]\nusd = 1\n[prices]\nm = {input = 0, output = 1000}'
    )

    def script(request):
        return Reply(rewriting(f"Rule {next(numbers)}.\n" * 3), usage={"output_tokens": 300})

    done, job, model = run(script, settings, slots=16)
    assert (done.returncode, job.state) == (0, "budget-exhausted"), done.stderr
    assert 0 < len(model.requests) <= 3 and job.spent_usd == pytest.approx(0.3 * len(model.requests))


def test_cost_is_the_sum_by_hand_and_briefs_and_rubrics_are_cached(run, farm, farm_home):
    numbers = itertools.count()
    settings = f"""constraints = "{"Keep to the house style. " * 100}"
        [evaluate]
        run = "cat prompt.md"
        [evaluate.judge]
        references = ["form.md"]
        [stop]
        candidates = 3
    """

    def script(request):
        return verdict(request, 6) if request.role == "judge" else rewriting(f"Be brief, in way {next(numbers)}.\n")

    done, job, model = run(script, settings, {"form.md": "A form. " * 600})
    assert done.returncode == 0, done.stderr
    for role in ("proposer", "judge"):
        reads = sorted(request.usage["cache_read_input_tokens"] for request in model.requests if request.role == role)
        assert len(reads) >= 3 and reads[0] == 0 and reads[1] > 1024
    hourly = sum(request.usage["cache_creation"]["ephemeral_1h_input_tokens"] for request in model.requests)
    by_hand = 2 * model.billed("input_tokens") + 10 * model.billed("output_tokens") + 4 * hourly
    by_hand += 0.1 * model.billed("cache_read_input_tokens") + 2.5 * (
        model.billed("cache_creation_input_tokens") - hourly
    )
    assert job.spent_usd == pytest.approx(by_hand / 1e6)
    assert not any(KEY.encode() in path.read_bytes() for path in farm_home.rglob("*") if path.is_file())
