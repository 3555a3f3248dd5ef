import json
import subprocess
import sys
from contextlib import closing

import pytest
from sqlalchemy import select

from benchmarks.stored_job import commit_id, experiment, standing, store_job
from farm.cli.main import COMMANDS
from farm.evidence import Evidence, Gain
from farm.store import reading, tables
from farm.store.database import open_database
from farm.store.jobs import set_state
from farm.words import JobState, Status
from tests.farm.results.conftest import store_landings, store_story


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_status_gives_real_commits_and_plain_numbers(cli, job_id):
    status = strict(cli("status", "story", "--json").out)
    assert status["state"] == "complete"
    picked = [[status[side][key] for key in ("commit", "held_in", "held_out")] for side in ("baseline", "best")]
    assert picked == [[commit_id("real", 0), 8.4, 8.2], [commit_id("real", 1), 8.8, 8.5]]
    assert status["best"]["held_in_crashes"] == 1
    assert strict(cli("status", "--json").out) == [status]


def test_status_shows_means_with_crash_counts_and_how_to_take_the_result(cli, job_id):
    shown = cli("status", "story").out
    assert shown.startswith("story: finished. The target was reached.")
    assert "held-in 8.8 (12 runs, 1 crash), held-out 8.5 (8 runs, no crashes)" in " ".join(shown.split())
    assert "$0.25 of the $25.00" in shown
    assert shown.endswith("git merge farm/story/best\n")


def test_a_branch_that_was_not_moved_is_pulled_first(cli, db):
    store_story(db, published_commit="", branch_note="It is checked out.")
    shown = cli("status", "story").out
    assert "It is checked out." in shown
    assert "farm pull story && git merge farm/story/best" in shown


def test_a_job_that_nothing_has_run_yet_has_no_made_up_score(cli, db):
    with db.write() as conn:
        store_job(conn, "new", [experiment(0, Status.BASELINE)], state="running", scores={}, farm="abc")
    assert strict(cli("status", "new", "--json").out)["best"]["held_in"] is None
    assert "No farm is running it: `farm run` resumes it." in cli("status").out
    assert "not measured" in cli("status", "new").out


def test_log_names_the_branch_commit_of_a_keep_and_is_strict_json(cli, job_id):
    log = strict(cli("log", "story", "--json").out)
    assert [(row["number"], row["status"]) for row in log[:3]] == [(0, "baseline"), (1, "keep"), (2, "discard")]
    assert [row["commit"] for row in log[:3]] == [commit_id("real", 0), commit_id("real", 1), commit_id("visible", 2)]
    assert log[2]["evidence"]["held_in"] == {"value": -0.2, "low": None, "high": None, "runs": 1, "split": None}
    assert log[5]["score"] is None


def test_show_tells_the_whole_story_of_an_experiment(cli, job_id):
    shown = cli("show", "story", 1).out
    for part in (
        "More detail helps",
        "better by 0.4 (95% interval 0.1 to 0.7, 6 runs)",
        "+new line",
        "case-1",
        "250 to 1",
    ):
        assert part in shown
    trial = strict(cli("show", "story", 1, "--json").out)["trials"][0]["id"]
    assert "memory_mb: 64.5" in cli("show", "story", 1, "--trial", trial).out
    assert "has no trial" in cli("show", "story", 2, "--trial", trial).error


@pytest.mark.parametrize("terminal", ["0", "1"])
@pytest.mark.parametrize("words", ["log story", "log story -f", "show story 2", "show story 0 --trial 1"])
def test_foreign_text_cannot_steer_the_terminal(cli, job_id, monkeypatch, words, terminal):
    monkeypatch.setenv("TTY_COMPATIBLE", terminal)
    monkeypatch.setenv("COLUMNS", "400")
    shown = cli(*words.split()).out
    assert "[red]r[/red] [/]" in shown
    assert "\x1b[2J" not in shown
    assert "\x1b]" not in shown


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("status stroy", "Did you mean story?"),
        ("log story.toml", "Did you mean story?"),
        ("show story 99999999999999999999", "Its experiments are 0 to 5."),
        ("log story -f --json", "Leave out one"),
    ],
)
def test_mistakes_get_their_mend(cli, job_id, words, message):
    assert message in cli(*words.split()).error


def test_fault_two_jobs_one_name(cli, db, tmp_path, monkeypatch):
    for repo, score in (("a", 1.0), ("b", 2.0)):
        (tmp_path / repo / "deep").mkdir(parents=True)
        baseline = experiment(0, Status.BASELINE, Evidence(standing=standing(score, 0)))
        with db.write() as conn:
            store_job(conn, "job", [baseline], repo=str(tmp_path / repo))
    monkeypatch.chdir(tmp_path)
    assert f"job@{tmp_path}/a or job@{tmp_path}/b" in cli("status", "job").error
    assert strict(cli("status", "job@a", "--json").out)["baseline"]["held_in"] == 1
    monkeypatch.chdir(tmp_path / "b" / "deep")
    assert strict(cli("status", "job", "--json").out)["baseline"]["held_in"] == 2


def test_pause_resume_and_cancel_take_forks_along(cli, db):
    parent = store_story(db, state="running")
    store_story(db, "fork", state="running", parent_id=parent)
    store_story(db, "old-fork", parent_id=parent)
    for command, state in (("pause", "paused"), ("pause", "paused"), ("resume", "running"), ("cancel", "cancelled")):
        assert not cli(command, "story").error
        with db.read() as conn:
            assert [job.state for job in reading.jobs(conn)] == [state, state, "complete"]
    assert "has ended (cancelled)" in cli("resume", "story").error


@pytest.mark.parametrize("url", [None, "postgres_url"])
def test_what_an_ended_job_left_undecided_reads_as_abandoned_until_it_runs_again(cli, request, monkeypatch, url):
    if url:
        monkeypatch.setenv("FARM_DATABASE_URL", request.getfixturevalue(url))
    entries = [
        experiment(0, Status.BASELINE, Evidence(standing=standing(1, 1))),
        experiment(1, Status.PROVING),
        experiment(2, Status.PROMISING),
    ]
    with closing(open_database()) as db:
        with db.write() as conn:
            job_id = store_job(conn, "job", entries)
        for state, shown in ((JobState.FAILED, "abandoned"), (JobState.RUNNING, "proving")):
            with db.write() as conn:
                set_state(conn, job_id, state)
            assert [entry["status"] for entry in strict(cli("log", "job", "--json").out)] == [
                "baseline",
                shown,
                "promising",
            ]


def test_the_same_is_read_from_postgresql(cli, db, job_id, postgres_url, monkeypatch, tmp_path):
    commands = ("status", "status job", "status story --json", "log story --json", "show story 2 --json")

    def everything():
        cli("export", "story", tmp_path)
        assert not cli("report", "story", tmp_path / "report.html").error
        shown = [cli(*words.split()) for words in commands]
        return shown, (tmp_path / ".lab/results.tsv").read_text()

    store_landings(db, gain=Gain(0.6, 0.2, 1, 4))
    from_sqlite = everything()
    store_story(db := open_database(postgres_url))
    store_landings(db, gain=Gain(0.6, 0.2, 1, 4))
    db.close()
    monkeypatch.setenv("FARM_DATABASE_URL", postgres_url)
    assert everything() == from_sqlite


def test_a_row_has_its_table_s_columns_with_their_json_decoded(db, job_id):
    with db.read() as conn:
        job = reading.job(conn, job_id)
        read = {tables.Job: job, tables.Experiment: reading.experiment(conn, job, 1)}
        read[tables.Trial] = reading.trace(conn, job_id, 1)
    for model, row in read.items():
        columns = [column for column in tables.table(model).c if column.name not in ("search", "diff")]
        assert set(vars(row)) == {column.name for column in columns}
        with db.read() as conn:
            stored = conn.execute(select(*columns).where(tables.table(model).c.id == row.id)).one()._asdict()
        assert repr(vars(row)) == repr({name: stored[name] for name in vars(row)})


def test_what_the_first_release_stored_shows_whole_and_without_its_estimates(cli, db):
    gain = {"value": 0.1, "low": 0.05, "high": 0.15, "runs": 6}
    old = [
        experiment(0, Status.BASELINE, Evidence(standing=standing(0.948, 0.9))),
        experiment(1, Status.DISCARD) | {"evidence": {"held_in": gain, "score": 1.048}},
    ]
    with db.write() as conn:
        store_job(conn, "old", old, scores={"sealed": gain})
        conn.execute(tables.table(tables.Trial).update().values(purpose="confirm"))
    assert strict(cli("log", "old", "--json").out)[1]["score"] is None
    assert strict(cli("status", "old", "--json").out)["gain"] == gain | {"split": "sealed"}
    assert "confirm" in cli("show", "old", 1).out


def test_the_shell_completes_commands_and_job_names(farm, job_id):
    def complete(line):
        env = {"_FARM_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return farm(env=env).stdout.split()

    assert complete("farm sta") == ["status"]
    assert complete("farm log st") == ["story"]


def test_status_does_not_load_the_tables(job_id):
    command = [sys.executable, "-X", "importtime", "-m", "farm", "status", "story"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "sqlalchemy" in done.stderr
    assert "sqlmodel" not in done.stderr


@pytest.mark.parametrize("name", [name for panel in COMMANDS.values() for name in panel])
def test_every_listed_command_loads(cli, name):
    assert f"Usage: farm {name} " in cli(name, "--help").out


@pytest.mark.parametrize("name", ["notes.md", "page.html"])
def test_a_report_replaces_only_an_untouched_report(cli, job_id, tmp_path, name):
    file = tmp_path / name
    assert not any(cli("report", "story", file).error for _ in range(2))
    for mine in ("My notes", f"My words first\n{file.read_text()}"):
        file.write_text(mine)
        assert "--force" in cli("report", "story", file).error
        assert file.read_text() == mine
    assert not cli("report", "story", file, "--force").error
    assert "My words" not in file.read_text()
