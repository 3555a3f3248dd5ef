import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from farm.errors import FarmError
from farm.queue import Queue
from farm.settings import settings, socket_path
from farm.store import jobs, schema
from farm.store.database import POOL_SIZE, now, open_database, persistently
from farm.store.tables import Job, Pack
from tests.farm.store.kit import Store, worker
from tests.farm.store.live import until
from workers.process.leases import Leases


def test_the_migrations_make_exactly_the_tables(store):
    with store.db.write() as conn:
        Job.metadata.drop_all(conn)
        schema.VERSION.drop(conn)
        config = schema.alembic_config(conn)
        command.upgrade(config, "head")
        assert compare_metadata(MigrationContext.configure(conn), Job.metadata) == []
        assert ScriptDirectory.from_config(config).get_current_head() == schema.stored_revision(conn) == schema.REVISION


def test_many_may_make_the_tables_at_once(database_url):
    with ThreadPoolExecutor(4) as pool:
        opened = list(pool.map(open_database, [database_url] * 4))
    for db in opened:
        with db.read() as conn:
            assert schema.is_current(conn)
        db.close()


@pytest.mark.parametrize(("found", "mend"), [("9999", "Upgrade experiment-farm"), ("0000", "Start a scheduler")])
def test_another_schema_version_is_refused(store, database_url, found, mend):
    store(lambda conn: conn.execute(schema.VERSION.update().values(version_num=found)))
    with pytest.raises(FarmError, match=f"schema version {found}.*{mend}"):
        open_database(database_url, upgrade=False)


def test_a_failed_write_leaves_nothing_even_from_nested_blocks(store):
    with pytest.raises(ZeroDivisionError), store.db.write():
        store.job()
        assert len(store.rows(Job)) == 1
        raise ZeroDivisionError
    assert store.rows(Job) == []


def test_any_text_and_number_is_stored(store):
    job_id = store.job(reason="a\0b\ud800", search={"odds": math.inf, "text": "\0\ud800"})
    job = store(jobs.get_job, job_id)
    assert (job.reason, job.search) == ("a\ufffdb?", {"odds": math.inf, "text": "\0\ud800"})


def test_threads_share_a_few_connections(postgres_url):
    db = open_database(postgres_url)

    def backend(_):
        with db.read() as conn:
            return conn.exec_driver_sql("SELECT pg_backend_pid(), pg_sleep(0.01)").scalar()

    with ThreadPoolExecutor(50) as pool:
        assert len(set(pool.map(backend, range(100)))) <= POOL_SIZE
    db.close()


def test_leases_are_renewed_while_slots_hold_every_connection(postgres_url):
    db = open_database(postgres_url)
    leases = Leases(db, Queue(), worker(), 600)
    with ExitStack() as slots:
        for _ in range(POOL_SIZE):
            slots.enter_context(db.engine.connect())
        leases.heartbeat()
    assert len(Store(db).workers()) == 1
    db.close()


def test_a_change_outlasts_a_transaction_that_the_server_gave_up_on(postgres_url):
    db, tries = open_database(postgres_url), []

    def frozen_at_first(conn):
        tries.append(conn.exec_driver_sql("SELECT pg_backend_pid()").scalar())
        if len(tries) == 1:
            conn.exec_driver_sql("SET idle_in_transaction_session_timeout = '1ms'")
            with db.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as other:
                until(lambda: not other.exec_driver_sql(f"SELECT 1 FROM pg_stat_activity WHERE pid = {tries[0]}").all())
        return now(conn)

    assert persistently(db, frozen_at_first) > 0
    assert len(set(tries)) == 2
    db.close()


def test_a_pack_is_stored_in_parts_and_only_once(store, monkeypatch):
    monkeypatch.setattr(jobs, "PART_BYTES", 4)
    job_id = store.job()
    store(jobs.put_pack, job_id, "b", "a", b"0123456789")
    store(jobs.put_pack, job_id, "b", None, b"a longer pack of the same commit")
    assert store(jobs.get_pack, job_id, "b") == ("a", b"0123456789")
    assert len(store.rows(Pack)) == 3
    assert store(jobs.get_pack, job_id, "a") is None


@pytest.mark.parametrize("url", ["mysql://host/farm", "nonsense", "postgresql://user:secret@host:port/farm"])
def test_a_bad_database_url_gets_a_message(url):
    with pytest.raises(FarmError, match="FARM_DATABASE_URL must be"):
        open_database(url)


def test_an_unreachable_database_is_named_without_its_password(tmp_path):
    with pytest.raises(FarmError, match="Cannot open the database") as refusal:
        open_database(f"postgresql://farm:secret@/farm?host={tmp_path}")
    assert "secret" not in str(refusal.value)


def test_a_file_that_is_no_database_is_left_alone(farm_home):
    (farm_home / "farm.db").write_text("my notes\n" * 100)
    with pytest.raises(FarmError, match="not a database"):
        open_database()
    assert (farm_home / "farm.db").read_text() == "my notes\n" * 100


def test_a_bad_setting_is_named(monkeypatch):
    monkeypatch.setenv("FARM_LEASE_SECONDS", "soon")
    with pytest.raises(FarmError, match="FARM_LEASE_SECONDS is 'soon'"):
        settings()


def test_socket_paths_are_short_and_differ_between_homes(tmp_path):
    paths = {socket_path(tmp_path / name, "") for name in ("a" * 200, "b" * 200, "with space", "é#?")}
    assert len(paths) == 4
    assert all(len(str(path)) < 60 for path in paths)


def test_starting_a_farm_waits_for_no_heavy_import():
    script = "import sys, farm.cli.run; print({'sqlalchemy', 'pydantic', 'celery'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
