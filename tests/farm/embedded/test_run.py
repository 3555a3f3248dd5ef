"""`farm run` and `farm up`, from outside."""

import signal
from contextlib import suppress

import psutil
import pytest

from farm.store.tables import Job, Trial
from tests.farm.store.kit import Store
from tests.farm.store.live import PATIENCE, alive, until

LOCAL = ("--slots", 2, "--sandbox", "none")
BASELINE_ONLY = "[stop]\ncandidates = 0"
MET = "budget-exhausted"  # how a job ends when it has had its candidates


@pytest.fixture
def job_file(make_repo, gate):
    return lambda settings=BASELINE_ONLY, **scripts: make_repo(gate.files(settings, **scripts)) / "job.toml"


def states(db):
    return [job.state for job in Store(db).rows(Job)]


def test_nothing_outlives_kill_9_and_the_same_command_resumes_without_waiting(db, start, gate, job_file, monkeypatch):
    monkeypatch.setenv("FARM_LEASE_SECONDS", "3600")
    file = job_file()
    for whole_farm in (False, True):
        started = len(gate.starts())
        run = start("run", file, *LOCAL)
        gate.trial(started)
        below = run.descendants()
        for process in below if whole_farm else ():
            with suppress(psutil.NoSuchProcess):
                process.suspend()  # so that none can hand back its lease
        run.kill()
        for process in below if whole_farm else ():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        run.wait()
        until(lambda below=below: not any(map(alive, below)))
    gate.open()
    assert start("run", file, *LOCAL).wait(PATIENCE) == 0
    assert states(db) == [MET]


def test_ctrl_c_pauses(db, start, gate, job_file, farm_home):
    run = start("run", job_file(), *LOCAL)
    gate.trial()
    below = run.descendants()
    run.send_signal(signal.SIGINT)
    assert run.wait(PATIENCE) == 130
    assert (states(db), any(map(alive, below)), Store(db).rows(Trial)) == (["paused"], False, [])
    assert "same command" in run.output() and "Traceback" not in run.output()


def test_fault_two_jobs_one_name(db, start, farm, gate, job_file):
    files = job_file(), job_file()
    stopped, finishing = (start("run", file, "--slots", 1, "--sandbox", "none") for file in files)
    gate.trial(1)
    again = farm("run", files[1], *LOCAL)
    assert again.returncode == 1 and "job is already running" in again.stderr
    stopped.terminate()
    stopped.wait(PATIENCE)
    gate.open()
    assert finishing.wait(PATIENCE) == 0
    jobs = {(job.name, job.repo): job.state for job in Store(db).rows(Job)}
    assert jobs == {("job", str(files[0].parent)): "paused", ("job", str(files[1].parent)): MET}


def test_one_failed_job_fails_the_command_but_not_the_others(db, farm, gate, job_file):
    gate.open()
    done = farm("run", job_file(then="echo no such thing >&2; exit 3"), job_file(), *LOCAL)
    assert (done.returncode, states(db)) == (1, ["failed", MET])
    assert "no such thing" in done.stdout


def test_a_notification_that_fails_is_shown(farm, gate, job_file):
    gate.open()
    done = farm("run", job_file(f"{BASELINE_ONLY}\n[notify]\ncommand = 'echo no mail; exit 3'"), *LOCAL)
    assert done.returncode == 0 and "job: the notify command failed: exit status 3: no mail" in done.stderr


def test_usd_caps_jobs_together(db, farm, gate, job_file):
    gate.open()
    costly = {"then": """echo '{"score": 1, "cost_usd": 0.3}'""", "propose": "echo $$ >> a.txt"}
    done = farm("run", job_file("", **costly), job_file("", **costly), "--usd", 1, "--slots", 1, "--sandbox", "none")
    assert (done.returncode, states(db)) == (0, [MET] * 2)
    assert all("candidates" not in job.reason for job in Store(db).rows(Job))
    assert 0 < sum(job.spent_usd for job in Store(db).rows(Job)) <= 1


def test_a_killed_scheduler_or_worker_is_started_again(db, start, gate, job_file, monkeypatch):
    monkeypatch.setenv("FARM_LEASE_SECONDS", "3")
    run = start("run", job_file(), *LOCAL)
    trial = gate.trial()
    run.part("scheduler.service.main").kill()
    run.part("workers.process.main").kill()
    until(lambda: not alive(trial))
    gate.open()
    assert run.wait(PATIENCE) == 0


@pytest.mark.parametrize(("settings", "words"), [("timeuot = 1", "timeout"), ("[sandbox]\ngpus = 1", "--gpus")])
def test_no_job_starts_if_one_is_refused(farm, gate, job_file, settings, words):
    done = farm("run", job_file(), job_file(settings), "--gpus", "none", *LOCAL)
    assert done.returncode == 1 and words in done.stderr and "Traceback" not in done.stderr
    assert gate.starts() == []


def test_farm_up_serves_submit_and_further_workers(db, start, farm, gate, job_file):
    gate.open()
    up = start("up", *LOCAL, "--port", 0)
    until(lambda: "Flower is at" in up.output())
    assert "already up" in farm("up").stderr
    assert farm("submit", job_file(f'{BASELINE_ONLY}\n[sandbox]\nlabels = ["mac"]')).returncode == 0
    until(lambda: "the label mac" in Store(db).rows(Job)[0].waiting)
    start("worker", *LOCAL, "--label", "mac")
    until(lambda: states(db) == [MET])
    below = up.descendants()
    up.terminate()
    assert up.wait(PATIENCE) == 0
    assert not any(map(alive, below))


def test_a_file_that_is_named_twice_runs_once(db, farm, gate, job_file):
    gate.open()
    file = job_file()
    assert farm("run", file, file.parent / ".." / file.parent.name / file.name, *LOCAL).returncode == 0
    assert states(db) == [MET]
