"""What version 0.1 stored opens whole, and carries on. `make.py` says what the stored jobs are."""

import json
import lzma
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command

from farm.git.command import git_text
from farm.job.submit import submit
from farm.store import schema
from farm.store.database import open_database
from farm.store.jobs import JOB, set_state
from farm.store.tables import Trial, table
from farm.store.work import OPEN, WORK
from farm.words import JobState, Status
from scheduler.service import loop
from tests.scheduler.rig import Rig

HERE = Path(__file__).parent
JOBS = {"ended": 1, "midway": 2, "table": 3, "timing": 4}


@pytest.fixture
def repo(tmp_path) -> Path:
    repo = tmp_path / "repo"
    git_text(tmp_path, "clone", "--mirror", str(HERE / "repo.bundle"), str(repo / ".git"))
    git_text(repo, "config", "core.bare", "false")
    git_text(repo, "checkout", "--force", "main")
    return repo


@pytest.fixture
def old(repo, farm_home) -> Iterator[sqlite3.Connection]:
    """The database, at its usual place, before any migration."""
    dump = lzma.decompress((HERE / "farm.sql.xz").read_bytes()).decode()
    with closing(sqlite3.connect(farm_home / "farm.db")) as conn:
        conn.executescript(dump.replace("/REPO", str(repo)))
        conn.row_factory = sqlite3.Row
        yield conn


def copy_to_postgres(old: sqlite3.Connection, url: str) -> None:
    engine, tables = sa.create_engine(url, poolclass=sa.NullPool), sa.MetaData()
    with engine.begin() as conn:
        command.upgrade(schema.alembic_config(conn), old.execute("SELECT * FROM alembic_version").fetchone()[0])
        tables.reflect(conn)
        for each in tables.sorted_tables:
            rows = [dict(row) for row in old.execute(f'SELECT * FROM "{each.name}"')]
            if rows and each.name != schema.VERSION.name:
                conn.execute(each.insert(), rows)
            if rows and "id" in each.c:
                serial = sa.func.pg_get_serial_sequence(each.name, "id")
                conn.execute(sa.select(sa.func.setval(serial, max(row["id"] for row in rows))))


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_job_that_was_left_in_the_middle_is_finished(database, old, repo, queue, monkeypatch, request):
    job_id, branch = JOBS["midway"], "farm/midway/best"
    statuses = dict(map(tuple, old.execute("SELECT number, status FROM experiment WHERE job_id = ?", [job_id])))
    assert {"keep", "proposing", "screening", "proving", "checking", "ready", "landing"} <= set(statuses.values())
    unseen = old.execute("SELECT state FROM work WHERE job_id = ? AND NOT seen", [job_id])
    assert {row["state"] for row in unseen} == {"queued", "running", "done"}
    trials = {tuple(row) for row in old.execute("SELECT id, score FROM trial")}
    paid = {
        row[0]
        for row in old.execute(
            "SELECT experiment FROM work WHERE job_id = ? AND result NOT NULL AND result != 'null'", [job_id]
        )
    }
    first_keep = git_text(repo, "rev-parse", branch)
    url = None if database == "sqlite" else request.getfixturevalue("postgres_url")
    if url:
        copy_to_postgres(old, url)

    monkeypatch.setattr(loop, "SNAPSHOT_SECONDS", 0.05)
    monkeypatch.setenv("FARM_LEASE_SECONDS", "2")  # for so long, a new scheduler lets no worker's lease run out
    rig = Rig(open_database(url), queue, None)
    with rig.db.write() as conn:
        conn.execute(WORK.update().where(OPEN).values(lease_until=1))
        for name in ("table", "timing"):
            set_state(conn, JOBS[name], JobState.PAUSED)
    rig.crash()
    assert submit(rig.db, repo / "midway.toml").id == job_id
    job = rig.finish(job_id)

    assert job.state == JobState.BUDGET_EXHAUSTED, job.reason
    final = {row.number: row.status for row in rig.experiments(job_id)}
    assert [final[number] for number in range(1, 8)] == [Status.KEEP, Status.DISCARD, *[Status.KEEP] * 5]
    assert all(Status(status).decided for status in final.values())
    commits = git_text(repo, "rev-list", "--reverse", f"main..{branch}").split()
    assert (commits[0], len(commits)) == (first_keep, list(final.values()).count(Status.KEEP))
    assert rig.branch(job_id).count("fix") == len(commits)
    assert job.scores.gain.low > 0
    assert paid and not paid & {order.brief["experiment"] for order in rig.proposals}
    stored = rig.rows(sa.select(*table(Trial).c["id", "score", "job_id"]))
    assert trials < {(row.id, row.score) for row in stored}
    assert job.scores.trials == sum(row.job_id == job_id for row in stored)
    rig.db.close()


def test_each_job_file_is_still_the_same_job(old, repo):
    db = open_database()
    assert {name: submit(db, repo / f"{name}.toml").id for name in JOBS} == JOBS
    assert submit(db, repo / "ended.toml").state == JobState.BUDGET_EXHAUSTED


def test_an_ended_job_shows_whole(old, farm):
    def shown(*arguments: object) -> str:
        done = farm(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    job = old.execute("SELECT * FROM job WHERE name = 'ended'").fetchone()
    rows = old.execute("SELECT * FROM experiment WHERE job_id = ? ORDER BY number", [job["id"]]).fetchall()
    status, scores = json.loads(shown("status", "ended", "--json")), json.loads(job["scores"])
    assert (status["state"], status["trials"]) == (job["state"], scores["trials"])
    assert status["best"]["commit"] == job["branch_commit"]
    for side in ("baseline", "best"):
        assert status[side]["held_out"] == pytest.approx(scores[side]["held_out"]["mean"])
    names = ("status", "description", "reason")
    log = json.loads(shown("log", "ended", "--json"))
    assert [[entry[name] for name in names] for entry in log] == [[row[name] for name in names] for row in rows]
    assert "+fix" in shown("show", "ended", 1)
    assert "Edit 1" in shown("status", "ended") + shown("log", "ended")


def test_an_ended_job_carries_on_with_more_candidates(old, repo, queue, monkeypatch):
    monkeypatch.setattr(loop, "SNAPSHOT_SECONDS", 0.05)
    rig, file = Rig(open_database(), queue, None), repo / "ended.toml"
    with rig.db.write() as conn:
        conn.execute(JOB.update().where(JOB.c.name != "ended").values(farm="another"))
        conn.execute(WORK.update().where(OPEN).values(state="cancelled"))
    before = rig.branch(JOBS["ended"]).count("fix")
    file.write_text(file.read_text().replace("candidates = 3", "candidates = 4"))
    rig.finish(submit(rig.db, file).id)
    assert rig.branch(JOBS["ended"]).count("fix") == before + 1
