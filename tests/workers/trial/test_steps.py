"""What `run` and `verify` see, and what a trial makes of how they end."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from farm.errors import Outage, OverBudget
from farm.store.jobs import get_job
from farm.words import Outcome
from tests.workers.trial.conftest import each_real_sandbox, each_sandbox
from workers.meter import Meter

TABLE = '[fixtures]\nheld_in = "in.csv"\nheld_out = "out.csv"\nexpected = "Label"'
ROWS = {"in.csv": "Text,Label\nhello,GREETING\nbye,FAREWELL\n", "out.csv": "Text,Label\nother,HELD\n"}


@each_sandbox
def test_run_sees_one_fixture_and_verify_sees_the_answer_and_the_base_commit(make_job):
    run = """ls "$(dirname "$FARM_FIXTURE")" | wc -l; ls -A "$FARM_OUTPUT"
        cat "$FARM_FIXTURE"; echo " [$FARM_EXPECTED]"
        grep -rs GREETING . "$FARM_OUTPUT/.." --exclude=*.sh; echo made > "$FARM_OUTPUT/file"
        echo spoilt > "$FARM_FIXTURE"; echo 'score: 99'; echo 'own: 1'"""
    verify = """set -e; test "$(cat a.txt "$FARM_CANDIDATE/a.txt" "$FARM_OUTPUT/file" "$FARM_EXPECTED")" = 'a
new
made
GREETING'; grep -q hello "$FARM_FIXTURE"; grep -q 'score: 99' "$FARM_OUTPUT/stdout"
        echo "{\\"score\\": $FARM_SEED}" """
    job = make_job(ROWS | {"run.sh": run, "verify.sh": verify}, more=TABLE, run="sh run.sh", verify="sh verify.sh")
    commit = job.commit({"a.txt": "new\n", "verify.sh": "echo 5"})
    for trace, seed in zip(job.trials(commit, commit), (100, 101), strict=True):
        assert trace.score == seed, trace
        assert trace.stdout.split()[:4] == ["1", '{"Text":', '"hello"}', "[]"] and "GREETING" not in trace.stdout
        assert set(trace.metrics) == {"score", "wall_seconds", "cpu_seconds", "memory_mb"}


@each_real_sandbox
def test_verify_cannot_write_to_the_candidate(make_job):
    trace = make_job(verify='touch "$FARM_CANDIDATE/x"').trial()
    assert trace.outcome == Outcome.CRASHED and "Read-only" in trace.failures[0].detail


def test_links_and_pipes_in_the_output_never_reach_verify(make_job):
    run = 'cd "$FARM_OUTPUT"; echo 1 > own; ln -s own fine; ln -s /bin out; ln -s .. stdout; mkfifo p; ln -s l l'
    trace = make_job(run=run, verify='ls "$FARM_OUTPUT"; test -f "$FARM_OUTPUT/stdout" && echo 1').trial()
    assert trace.stdout.split() == ["fine", "own", "stdout", "1"]


def test_verify_gets_all_of_a_long_output_byte_for_byte(make_job):
    trace = make_job(
        run="yes abcdefghi | head -n 400000; printf '\\377'", verify='wc -c < "$FARM_OUTPUT/stdout"'
    ).trial()
    assert trace.score == 4_000_001 and len(trace.stdout) < 40_000


def test_a_score_after_a_flood_is_read_and_the_trace_stays_small(make_job):
    trace = make_job(run="yes | head -c 9000000; yes >&2 & sleep 0.1; echo 'score: 7'").trial()
    assert trace.score == 7 and len(trace.model_dump_json()) < 120_000


def test_wall_seconds_times_run_alone(make_job):
    trace = make_job(metric="wall_seconds", run="sleep 0.1", verify="sleep 0.3; echo 'right: 1'").trial()
    assert 0.1 <= trace.score <= trace.seconds - 0.3 and trace.metrics["right"] == 1


def test_fault_repeats_that_are_not(make_job, tmp_path):
    job = make_job(run=f"echo $FARM_SEED | tee -a '{tmp_path}/ledger'")
    assert [trace.score for trace in job.trials(*[job.root] * 5)] == [100, 101, 102, 103, 104]
    assert len(set((tmp_path / "ledger").read_text().split())) == 5


@pytest.mark.parametrize(
    ("steps", "outcome", "cause"),
    [
        ({"run": "echo 'score: 1'; exit 3"}, Outcome.CRASHED, "run exited with status 3"),
        ({"run": "python3 -c '1/0'"}, Outcome.CRASHED, "run exited with status 1: ZeroDivisionError: division by zero"),
        ({"run": "kill -ABRT $$"}, Outcome.CRASHED, "run was killed by SIGABRT"),
        ({"run": "echo done"}, Outcome.CRASHED, "no score in the output"),
        ({"run": "echo 1; sleep 60"}, Outcome.TIMED_OUT, "run timed out"),
        ({"verify": "true"}, Outcome.CRASHED, "no score in the output"),
        ({"verify": "false", "metric": "wall_seconds"}, Outcome.CRASHED, "verify exited with status 1"),
        ({"build": "echo 'error: no' >&2; exit 2"}, Outcome.CRASHED, "build exited with status 2: error: no"),
    ],
)
def test_a_crash_has_a_cause_and_no_score(make_job, steps, outcome, cause):
    trace = make_job(**steps).trial(timeout=0.5 if outcome == Outcome.TIMED_OUT else 60)
    assert (trace.outcome, trace.score, trace.metrics, trace.failures[0].cause) == (outcome, None, {}, cause)


@pytest.mark.parametrize("step", ["setup", "build", "run", "verify"])
def test_exit_status_75_is_an_outage(make_job, step):
    with pytest.raises(Outage, match="service is down"):
        make_job(**{step: "echo service is down >&2; exit 75"}).trial()


def test_passing_tests_are_counted_for_a_guard(make_job):
    guard = '[accept]\nguards = { tests_passed = ">= baseline" }'
    trace = make_job(more=guard, metric="wall_seconds", run="echo '===== 12 passed in 0.31s ====='").trial()
    assert trace.metrics["tests_passed"] == 12


def spent(job) -> float:
    with job.context.db.read() as conn:
        return get_job(conn, job.context.job.id).spent_usd


def test_a_reported_cost_counts_even_after_a_crash(make_job):
    job = make_job(run=f"echo '{json.dumps({'score': 1, 'cost_usd': 0.25})}'; exit 1")
    assert job.trial().cost_usd == spent(job) == 0.25


def test_the_first_trials_cannot_overspend_before_their_cost_is_known(make_job):
    job = make_job(
        {"run.sh": """sleep 1; echo '{"score": 1, "cost_usd": 0.3}'"""}, run="sh run.sh", more="[stop]\nusd = 1"
    )

    def attempt(_) -> bool:
        meter = Meter(job.context.db, job.context.job.id)
        try:
            return replace(job, context=replace(job.context, meter=meter)).trial().score == 1
        except OverBudget:
            return False

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(attempt, range(8))) in (2, 3)
    assert spent(job) <= 1
