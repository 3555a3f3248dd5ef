import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workers.sandboxes.output import HeadAndTail, fit_to_store
from workers.trial.scores import figures_in, read_output


@pytest.mark.parametrize(
    ("stdout", "score"),
    [
        ("0.5\n\n", 0.5),
        ("\ufeffscore: 0", 0),
        ("step 9\rscore:    -1.5e3\r\nscore_std: 7\nbest_score: 8\n3", -1500),
        ("METRIC score=2\nscore = 3", 3),
        ("Score: .5", 0.5),
        ("\x1b[32mscore: 3\x1b[0m", 3),
        ('{"score": 0.25}\nscore: 0.99\n{"other": 1}', 0.25),
        ('[info] result {"score": 1} done', 1),
        ('{"score": 1}{"score": 2}', 2),
        (json.dumps({"score": 1, "cases": [{"score": 2}, {"score": 3}]}, indent=2), 1),
        ('{"score": 1,\n  "cases": [\n    {"score": 2},\n    {"score": 3}\n  ]\n}', 1),
        ('{"score": 1, "cases": [\n{"score": 2},\n{"score": 3}\n]}', 1),
        ('{"score": 1, "cases": [{"score": 2}]}', 1),
    ],
)
def test_reads_the_score(stdout, score):
    assert read_output(stdout, "score").score == score


@pytest.mark.parametrize(
    ("stdout", "cause"),
    [
        ("score: 1\nscore: 1,234", "separator"),
        ("score: 0,5", "separator"),
        ("score: 1 234", "separator"),
        ("score: 1_000", "separator"),
        ("score: 12 widgets", "unit"),
        ("score: 1m30s", "unit"),
        ("score: 8/10", "other text"),
        ("score: $3", "other text"),
        ("score: 1\nscore: nan", "not a finite number"),
        ("score: 1e999", "not a finite number"),
        ("-inf", "not a finite number"),
        ('{"score": 1}\n{"score": NaN}', "not a finite number"),
        ('{"score": true}', "not a finite number"),
        ('{"score": "0.5"}', "not a finite number"),
        ('{"score": 1' + "0" * 400 + "}", "not a finite number"),
        ('{"score": 1, "cost_usd": -5}', "cost_usd"),
        ('{"summary": {"score": 1}}', "no score"),
        ('{"score": 1, "cases": [{"score": 2}', "no score"),
        ("all 12 done", "no score"),
        ("", "no score"),
    ],
)
def test_fault_misread_number(stdout, cause):
    reading = read_output(stdout, "score")
    assert reading.score is None and cause in reading.problem.cause


def after(baseline, candidate, metric="score", pattern=None, **more):
    return read_output(candidate, metric, pattern, baseline=read_output(baseline, metric, pattern).notations, **more)


@pytest.mark.parametrize(
    ("metric", "baseline", "candidate", "score"),
    [
        ("score", "score: 80%", "score: 87.5%", 87.5),
        ("time", "time: 1.2 ms", "time: 950 us", 0.95),
        ("time", "time: 1.2 ms", "time: 950\u00b5s", 0.95),
        ("total_ms", "total_ms: 12 ms", "total_ms: 1.2 s", 1200),
        ("size", "size = 2 MiB", "size = 512 KiB", 0.5),
        ("rate", "rate: 900 ops/s", "rate: 1.1 kops/s", 1100),
        ("rows_per_sec", "rows_per_sec: 5", "rows_per_sec: 6", 6),
        ("total_widgets", "total_widgets: 3 widgets", "total_widgets: 2 widgets", 2),
        ("score", "score: 80%", "score: 0.9", None),
        ("time", "time: 1.2 ms", "time: 3 MB", None),
        ("time", "time: 1.2", "time: 3 ms", None),
    ],
)
def test_a_value_is_read_in_the_baselines_unit(metric, baseline, candidate, score):
    assert after(baseline, candidate, metric).score == score


def test_a_pattern_may_take_the_unit_too():
    assert after("took 1.09 ms", "took 544 us", pattern=r"took ([\d.]+ \w+)").score == 0.544


@pytest.mark.parametrize(
    ("baseline", "candidate", "score"),
    [
        ("score: 0.1", '{"score": 1.0}\nscore: 0.1', 0.1),
        ("score: 0.1", '{"score": 1.0}', None),
        ("score: 0.1", "score: 0.1\nscore: 1", None),
        ("score: 0.1", "1", None),
        ("0.1", "score: 1\n0.1", 0.1),
        ("0.1", "0.1\n1", None),
        ('{"score": 0.1}', '{"score": 0.1}\n{"score": 1}', None),
        ("score: 0\nscore: 0.1", "score: 0\nscore: 0.1\nscore: 0.2", 0.2),
    ],
)
def test_fault_a_candidate_prints_its_own_score(baseline, candidate, score):
    reading = after(baseline, candidate)
    assert reading.score == score and reading.unlike_baseline == (score is None)


def test_fault_a_candidate_prints_a_guards_metric():
    assert after("score: 1\nsize: 9", 'size: 9\n{"size": 1}\nscore: 1', guards=["size"]).metrics["size"] == 9


def test_nested_json_is_read_by_a_path():
    stdout = json.dumps({"results": [{"mean": 2, "times": [1, 3]}, {"mean": 5, "the rest": {"n": 7}}]}, indent=2)
    paths = ("results[0].mean", "sum(results[].mean)", "results[9].mean", "results[", "sum(results)")
    assert [read_output(stdout, path).score for path in paths] == [2, 7, None, None, None]
    offered = {figure.name: figure.value for figure in figures_in(stdout)}
    assert offered == {"results[0].mean": 2, "results[1].mean": 5, 'results[1]."the rest".n': 7}


def test_a_missing_score_comes_with_advice():
    assert "json.dumps" in read_output("{'score': 1}", "score").problem.detail
    assert "on stderr" in read_output("", "score", stderr="score: 1").problem.detail


@pytest.mark.parametrize(
    ("pattern", "stdout", "score"),
    [
        (r"took ([\d.]+) s", "took 1 s\r\ntook 2.5 s", 2.5),
        (r"^(\d+) passed$", "3 passed\r\n", 3),
        (r"(\d+)%", "done...95%.", 95),
        (r"[\d.]+(?= ops)", "7.5 ops", 7.5),
        (r"run-(\d+)", "run-7", 7),
        (r"rate (\d+)", "rate 1,234", None),
        (r"(\d+) ops", "1,234 ops", None),
        (r"(\d+) ops", "1.5 ops", None),
        (r".*(\d+) ops", "15 ops", None),
        (r"loss ([\d.]+)", "loss 1e-3", None),
        (r"([\d.]+)$", "loss -2", None),
        (r"([\d.]+)$", "loss=-2", None),
        (r"(\d+)$", "loss 1e-3", None),
        (r"took (\d+)", "nothing", None),
    ],
)
def test_a_pattern_takes_a_whole_number_or_none(pattern, stdout, score):
    reading = read_output(stdout, "score", pattern)
    assert reading.score == score and (reading.problem is None) == (score is not None)


def test_what_comes_with_a_score():
    report = {"score": 1, "size": 2, "ok": True, "feedback": "Good.", "cost_usd": 0.5}
    report["failures"] = [{"cause": "slow", "detail": {"ms": 3}}, "plain", None]
    reading = read_output(f"memory_mb: 3\nnote: fine\n{json.dumps(report)}", "score")
    assert reading.metrics == {"memory_mb": 3, "score": 1, "size": 2}
    assert [(f.cause, f.detail) for f in reading.failures] == [("slow", '{"ms": 3}'), ("plain", "")]
    assert (reading.feedback, reading.cost_usd) == ("Good.", 0.5)


@pytest.mark.parametrize("junk", ["{\n", '{"a":', "[", "1", " ", "x=", "\x1b]"])
def test_a_score_is_read_after_a_flood_of_junk(junk):
    assert read_output(junk * 300_000 + "\nscore: 2", "score").score == 2


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.sampled_from(['{"score":', "}", "score", ":", "=", "\n", " ", "1", "e9", ".", '"', "[", "%"])))
def test_any_output_gives_a_score_or_a_problem(parts):
    reading = read_output("".join(parts), "score")
    assert (reading.score is None) != (reading.problem is None)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.integers(30, 400), st.integers(1, 50))
def test_cutting_output_leaves_only_whole_lines(limit, chunk):
    lines = [b"%d" % 7**n for n in range(12)] * 3
    data, kept = b"\n".join(lines) + b"\n", HeadAndTail(limit)
    for at in range(0, len(data), chunk):
        kept.add(data[at : at + chunk])
    left = [line for line in kept.value().splitlines() if not line.startswith(b"[")]
    assert set(left) <= set(lines) and (left[0], left[-1]) == (lines[0], lines[-1])


def test_stored_text_is_bounded():
    assert len(fit_to_store("é" * 100_000, 1000)) < 600
