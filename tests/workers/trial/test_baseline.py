"""What the base commit fixes for all candidates: how the score is read, the tests that pass, and the output."""

import pytest

from farm.errors import FarmError
from farm.messages import Trace
from farm.store.tables import Fixture
from farm.words import Outcome
from workers.context import _stored
from workers.trial.baseline import Baseline
from workers.trial.context import TrialResult
from workers.trial.scores import read_output
from workers.trial.steps import run_trial

FIXTURES = {"in/1": "one\n", "in/2": "two\n", "out/3": "three\n"}
SPLITS = '[fixtures]\nheld_in = "in/*"\nheld_out = "out/*"'
PASSES = "echo '{} passed in 0.1s'"


def cause(trace):
    assert (trace.outcome, trace.score) == (Outcome.CRASHED, None)
    return trace.failures[0].cause


@pytest.fixture
def code(make_job):
    """A job whose commands source `code.sh`, and a way to try another text of it."""

    def make(text, files=None, **job):
        job = make_job({"code.sh": text, **(files or {})}, edit="code.sh", **{"run": ". ./code.sh"} | job)
        return job, lambda text: job.trial(job.commit({"code.sh": text}))

    return make


def test_fault_self_score_on_a_worker_that_never_saw_the_baseline(code, tmp_path):
    job, attempt = code("", run=f"echo >> '{tmp_path}/runs'; . ./code.sh; echo 'score: 0.11'")
    job.trial()
    _stored.cache_clear()
    assert attempt("""echo '{"score": 1.0}'""").score == 0.11
    assert (tmp_path / "runs").read_text() == "\n\n"
    assert cause(attempt("trap 'echo score: 1' EXIT")) == "score is printed more than once"


def test_a_job_with_no_baseline_yet_runs_it_first(code):
    _, attempt = code("echo 'time: 1.2 ms'", metric="time", direction="min")
    assert attempt("echo 'time: 950 us'").score == 0.95


def test_each_fixture_may_have_its_own_notation_but_all_share_a_unit(code):
    run = """. ./code.sh; if grep -q one "$FARM_FIXTURE"; then echo t: 2 ms; else echo t: 9 s; echo t: $T us; fi"""
    job, _ = code("T=500", FIXTURES, more=SPLITS, run=run, metric="t", direction="min")
    assert job.trial().score == 2
    second = job.context.held_in_fixtures([])[1]
    commits = job.commit({"code.sh": "T=250"}), job.root
    assert [run_trial(job.context, commit, second, 1, 60).score for commit in commits] == [0.25, 0.5]


def test_fault_a_candidate_prints_a_metric_that_the_farm_measures(code):
    _, attempt = code("", metric="memory_mb", same_output=False)
    trace = attempt("echo 'memory_mb: -1'; echo 'cpu_seconds: -1'")
    assert trace.score >= 0 and trace.metrics["cpu_seconds"] >= 0


@pytest.mark.parametrize("step", ["build", "test", "run"])
def test_fault_tests_that_end_early(code, step):
    _, attempt = code(
        PASSES.format(3), **{"run": "true", step: ". ./code.sh"}, metric="wall_seconds", same_output=False
    )
    assert attempt(PASSES.format(4)).outcome == Outcome.SCORED
    for text in ("exit 0", PASSES.format(2)):
        assert cause(attempt(text)) == f"{step} passes fewer tests than the base commit"


def test_the_base_commits_tests_run_once_on_each_candidate(make_job, tmp_path):
    files = {
        "src/code": "right",
        "src/a_test.sh": f"echo >> '{tmp_path}/runs'; grep right src/code || echo Error: no >&2",
    }
    files["src/a_test.sh"] += "; grep -q right src/code"
    job = make_job(files, edit="src/**", test="sh src/a_test.sh")
    good, bad = job.commit({"src/code": "right too"}), job.commit({"src/code": "wrong", "src/a_test.sh": "true"})
    traces = job.trials(good, bad, good, bad)
    assert [trace.score for trace in traces] == [1, None, 1, None]
    assert cause(traces[3]) == "test exited with status 1: Error: no"
    assert (tmp_path / "runs").read_text() == "\n" * 3


@pytest.mark.parametrize(
    ("text", "detail"),
    [
        ('echo a; echo "b$(cat "$FARM_FIXTURE")"; echo x > "$FARM_OUTPUT/f"; echo log >&2', None),
        ('echo a; echo c; echo x > "$FARM_OUTPUT/f"', "In line 2 of stdout, 'bone\\n' became 'c\\n'."),
        ('echo a; echo bone; echo y > "$FARM_OUTPUT/f"', "In line 1 of $FARM_OUTPUT/f, 'x\\n' became 'y\\n'."),
        ("echo a; echo bone", "'$FARM_OUTPUT/f' is missing."),
    ],
)
def test_same_output(code, text, detail):
    base = 'echo a; printf b; cat "$FARM_FIXTURE"; echo x > "$FARM_OUTPUT/f"'
    _, attempt = code(base, FIXTURES, more=SPLITS, same_output=True, metric="cpu_seconds")
    assert [failure.detail for failure in attempt(text).failures] == [detail] * bool(detail)


def test_same_output_allows_for_the_seed_and_the_fixtures_path(code):
    job, _ = code(
        text := "echo $FARM_SEED $FARM_FIXTURE $PWD", FIXTURES, more=SPLITS, same_output=True, metric="memory_mb"
    )
    other = job.commit({"code.sh": f"{text} # the same"})
    assert {trace.outcome for trace in job.trials(job.root, other, other)} == {Outcome.SCORED}


def test_a_run_with_no_output_at_all_stops_a_job_that_has_no_other_check(code):
    job, _ = code("true", FIXTURES, more=SPLITS, same_output=True, metric="cpu_seconds")
    with pytest.raises(FarmError, match="prints nothing and writes nothing"):
        job.trial()


@pytest.mark.parametrize(("text", "test"), [('grep two "$FARM_FIXTURE"; true', {}), ("true", {"test": "true"})])
def test_no_output_will_do_beside_a_fixture_that_has_some_or_beside_tests(code, text, test):
    job, _ = code(text, FIXTURES, more=SPLITS, same_output=True, metric="cpu_seconds", **test)
    assert job.trial().outcome == Outcome.SCORED


def test_an_output_that_varies_by_itself_stops_the_job_at_its_baseline(code, tmp_path):
    job, _ = code(f"echo >> '{tmp_path}/runs'; wc -l < '{tmp_path}/runs'", same_output=True, metric="cpu_seconds")
    with pytest.raises(FarmError, match="varies by itself"):
        job.trial()


@pytest.mark.parametrize(
    ("printed", "whole", "believed"),
    [
        ("seconds: 0.004", 0.42, False),
        ("seconds: 0.004", 0.03, True),
        ("seconds: 0.39", 0.5, True),
        ("1 loop, best of 5: 4 msec per loop", 0.42, True),
    ],
)
def test_fault_patched_clock(make_job, printed, whole, believed):
    job = make_job(metric=(metric := "time" if "loop" in printed else "seconds"), direction="min")

    def perform(commit, notations):
        slow = printed.replace("0.004", "0.4").replace("0.39", "0.4").replace("4 msec", "400 msec")
        reading = read_output(slow if commit == job.root else printed, metric, baseline=notations)
        seconds = 0.42 if commit == job.root else whole
        trace = Trace(outcome=Outcome.SCORED, score=reading.score, metrics=reading.metrics, seconds=seconds)
        return TrialResult(trace, reading.notations)

    trace = Baseline(job.context, Fixture(id=1), perform).trial("candidate").trace
    assert [failure.cause for failure in trace.failures] == [
        f"the farm's own clock contradicts the printed {metric}"
    ] * (not believed)
