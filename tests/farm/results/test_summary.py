"""The answer that leads every view, and the list of jobs."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from benchmarks.stored_job import experiment, standing, store_job
from farm import api
from farm.evidence import Evidence, Gain
from farm.git.branch import publish, real_mirror
from farm.git.command import git_text
from farm.git.trees import Entry, write_tree
from farm.job.limits import FREE_CANDIDATES, PLATEAU
from farm.job.spec import EvaluateSpec
from farm.job.submit import submit
from farm.results.wording import gain_words, maximises
from farm.store import reading
from farm.store.jobs import update_job
from farm.store.reading import Job
from farm.text import figures, percent
from farm.words import MEASURED, MODEL_USAGE, Status
from tests.conftest import FARM
from tests.farm.results.conftest import store_failures, store_landings, store_story

GAIN = Gain(0.625, 0.2, 1.05, 4)


def test_the_last_measurement_leads_and_no_other_gain_is_there_to_add_up(cli, db):
    store_landings(db, gain=GAIN)
    shown = cli("status", "job").out
    assert shown.splitlines()[2].startswith("score rose from 5 to 5.625 (+12.5%) on held-out fixtures")
    assert re.findall(r"better by .*", shown) == ["better by 0.625 (95% interval 0.2 to 1.05, 4 pairs)."]
    assert "Proven together on held-out\n    #1 Change 1\n    #2 Change 2\n" in shown
    assert "on farm/job/next\n  #4 " in shown
    assert "2 did better, 1 worse and 1 the same" in shown
    assert "case-1 (5 → 7), case-3 (5 → 6)" in shown and "case-7 (6 → 5.5)" in shown
    assert shown.endswith("git merge farm/job/best\n")


def test_a_crash_in_the_last_measurement_is_said_and_is_the_first_example(cli, db):
    store_landings(db, gain=GAIN, pairs=[(5, 7), (5, 1), (5, None)])
    shown = cli("status", "job").out
    assert "crashes: 1 of the best, and 0 of the baseline" in shown and "case-5 (5 → crash), case-3 (5 → 1)" in shown


def test_after_a_commit_on_the_best_branch_the_offered_command_works(cli, db, make_repo):
    job_file = 'goal = "More."\nedit = ["a.txt"]\nevaluate.run = "grep -c . a.txt"\npropose.command = "true"\n'
    repo = make_repo({"job.toml": job_file, "a.txt": "one\n"})
    job = submit(db, repo / "job.toml")

    def shell(command):
        env = os.environ | {"PATH": f"{Path(FARM).parent}{os.pathsep}{os.environ['PATH']}"}
        subprocess.run(command, shell=True, cwd=repo, env=env, check=True, capture_output=True)

    def keep(text):
        mirror = real_mirror(db, job)
        mirror.ensure(parent := job.branch_commit)
        blob = git_text(mirror.path, "hash-object", "-w", "--stdin", stdin=text.encode())
        tree = write_tree(mirror.path, [Entry("a.txt", "100644", blob)], parent)
        job.branch_commit = mirror.commit_tree(tree, parent, "Keep")
        mirror.store(job.branch_commit, parent)
        with db.write() as conn:
            update_job(conn, job.id, branch_commit=job.branch_commit)
        publish(db, job)

    keep("one\ntwo\n")
    shell("git switch farm/job/best && git commit --allow-empty -m Mine && git switch main")
    keep("one\ntwo\nthree\n")
    shell(cli("status", "job").out.partition("Take it")[2])
    assert (repo / "a.txt").read_text() == "one\ntwo\nthree\n"


def test_programs_get_the_gain_and_what_waits_on_next(cli, db):
    store_landings(db, gain=GAIN)
    status = json.loads(cli("status", "job", "--json").out)
    assert status["gain"] == {"value": 0.625, "low": 0.2, "high": 1.05, "runs": 4, "split": "held_out"}
    assert status["best"]["held_out"] - status["baseline"]["held_out"] == 0.625
    assert (status["next"], api.get("job").status().gain.value) == ([4], 0.625)


def test_before_the_last_measurement_two_unpaired_means_are_never_a_gain(cli, db):
    store_landings(db, state="running", lease_until=1e12)
    shown = cli("status", "job").out
    assert "3 changes kept so far" in shown and "better by 0.9 (95% interval 0.2 to 1.6, 20 pairs)" in shown
    assert not re.search(r"[+-][\d.]+%|→", shown + cli("status").out)
    assert json.loads(cli("status", "job", "--json").out)["gain"] is None


@pytest.mark.parametrize(
    ("gain", "advised"),
    [
        (Gain(-1, -1.5, -0.5, 4), False),
        (Gain(-1, -4, 2, 4), False),
        (Gain(0, 0, 0, 4), False),
        (Gain(1, -1, 3, 4), True),
    ],
)
def test_a_last_measurement_that_contradicts_a_landing_advises_no_merge(cli, db, tmp_path, gain, advised):
    store_landings(db, gain=gain, pairs=[(5, 5 + gain.value)] * 4)
    cli("report", "job", tmp_path / "job.md")
    cli("export", "job", tmp_path, "--no-traces")
    for shown in (cli("status", "job").out, *((tmp_path / name).read_text() for name in ("job.md", ".lab/summary.md"))):
        assert ("git merge" in shown, "Do not merge" in shown) == (advised, not advised)
        assert gain_words(gain) in shown
        assert ("alone do not show a gain" in shown) == advised


def test_no_change_on_held_out_does_not_contradict_a_proof_on_held_in(cli, db):
    keep = Evidence(landed=Gain(1, 0.5, 1.5, 9, "held_in"), standing=standing(6, 5))
    rows = [experiment(0, Status.BASELINE, Evidence(standing=standing(5, 5))), experiment(1, Status.KEEP, keep)]
    with db.write() as conn:
        store_job(conn, "job", rows, scores={"gain": {"value": 0, "low": 0, "high": 0, "runs": 4, "split": "held_out"}})
    assert "git merge" in cli("status", "job").out


def test_a_small_change_of_a_large_score_has_its_digits_and_lower_can_be_better(cli, db):
    lower = {"evaluate": {"run": "x", "metric": "bytes", "direction": "min"}}
    store_landings(db, gain=Gain(0.25, 0.25, 0.25, 4), pairs=[(5000, 4999.75)] * 4, spec=lower)
    shown = cli("status", "job").out
    assert "bytes fell from 5000 to 4999.75 (-0.0050%)" in shown
    assert "better by 0.25 (4 pairs, no noise seen)" in shown and "4 did better, 0 worse" in shown


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.floats(1e-9, 1e12), st.floats(1e-9, 10))
def test_numbers_that_differ_are_shown_to_differ(value, share):
    before, after = map(float, figures(value, value * (1 + share)))
    assert after - before == pytest.approx(value * share, rel=0.11, abs=0)
    assert float(percent(share).rstrip("%")) > 0


@pytest.mark.parametrize(
    ("gain", "words"),
    [
        (Gain(0.02, 0.006, 0.04, 9), "better by 0.02 (95% interval 0.006 to 0.04, 9 pairs)"),
        (Gain(-2, -3, -1, 9), "worse by 2 (95% interval 1 to 3, 9 pairs)"),
        (Gain(1, -1, 3, 9), "better by 1 (95% interval 1 worse to 3 better, 9 pairs)"),
    ],
)
def test_words_agree_with_the_numbers(gain, words):
    assert gain_words(gain) == words


@pytest.mark.parametrize("direction", [None, "min", "max"])
@pytest.mark.parametrize("metric", ["score", *MODEL_USAGE, *MEASURED])
def test_the_views_know_which_way_is_better(metric, direction):
    spec = EvaluateSpec(metric=metric, direction=direction)
    assert maximises(Job(spec={"evaluate": spec.model_dump()})) == spec.maximise


@pytest.mark.parametrize(
    ("status", "remedy"),
    [(Status.UNDECIDED, "more runs"), (Status.CRASH, "farm show job 30"), (Status.INTERESTING, "min_delta")],
)
def test_a_job_that_kept_nothing_says_why_and_what_would_help(cli, db, status, remedy):
    store_failures(db, "job", status, "", state="budget-exhausted")
    shown = cli("status", "job").out
    assert shown.startswith("job: finished.") and "No change was proven to help" in shown
    assert "Of 30 proposals: " in shown and remedy in shown and "git merge" not in shown


def test_a_crash_has_no_score_and_no_gain(cli, db):
    evidence = Evidence(held_in=Gain(1, 0.5, 1.5, 4), score=6, commits=["a"], failure="crashed")
    with db.write() as conn:
        store_job(conn, "job", [experiment(0, Status.BASELINE), experiment(1, Status.CRASH, evidence)])
    shown = cli("show", "job", 1).out
    assert "2 of its 2 held-out runs" in shown and "interval" not in shown and "Held-in score" not in shown


def test_jobs_that_need_attention_come_first_with_the_reason_and_forks_follow_their_parent(cli, db):
    store_story(db, "killed", state="running", farm="embedded")
    store_failures(db, "refused", Status.REFUSED, "The proposer exited with status 1.")
    store_story(db, "failed", state="failed", reason="The model does not exist.")
    parent = store_story(db, "same", repo="/one")
    store_story(db, "same", repo="/two")
    store_story(db, "fork", repo="/one", parent_id=parent)
    reasons, rows = cli("status").out.split("\n\n")
    for reason in ("waiting. No farm is running it", "29 of 30 proposals were refused", "status 1.", "does not exist"):
        assert reason in reasons
    listed = re.findall(r"^((?:└ )?\w+) .* (/\w+) at \w{7}$", rows, re.MULTILINE)
    assert [name for name, _ in listed[:3]] == ["failed", "refused", "killed"]
    assert listed[3:] == [("same", "/two"), ("same", "/one"), ("└ fork", "/one")]


def test_a_job_that_has_not_begun_shows_no_limit_that_its_spending_would_lift(cli, db):
    with db.write() as conn:
        store_job(conn, "waits", [experiment(0, Status.BASELINE)], spec={"stop": {}}, spent_usd=0)
    assert re.search(r" 0 +0 +\$0", cli("status").out)


@pytest.mark.parametrize(("spent", "proposals"), [(0, f" 5/{FREE_CANDIDATES} "), (1, " 5 ")])
def test_limits_that_the_job_file_leaves_open(cli, db, job_id, tmp_path, spent, proposals):
    with db.write() as conn:
        spec = reading.job(conn, job_id).spec
        spec["stop"] |= {"candidates": None, "plateau": None}
        update_job(conn, job_id, spec=spec, spent_usd=spent)
    assert proposals in cli("status").out
    assert f"streak: 1/{PLATEAU} " in cli("log", "story", "--follow").out
    assert not cli("report", "story", tmp_path / "story.html").error


def test_markdown_for_a_pull_request_holds_foreign_text_as_text(cli, db, job_id, tmp_path):
    store_landings(db, gain=GAIN, repo="https://me:s3cret@example.com/repo")
    for name in ("job", "story"):
        assert not cli("report", name, tmp_path / f"{name}.md").error
    texts = [(tmp_path / f"{name}.md").read_text() for name in ("job", "story")]
    job, story = map(MarkdownIt("commonmark").enable("table").render, texts)
    assert "<strong>score rose from 5 to 5.625 (+12.5%)" in job
    assert "<li>Change 2 (experiment 2)</li>" in job and "<td>case-1</td>" in job
    assert "octocat" in job and not re.search(r"[@#]\w", job)
    assert "https://example.com/repo" in job and "s3cret" not in job
    assert "&lt;img" in story and "<img" not in story
