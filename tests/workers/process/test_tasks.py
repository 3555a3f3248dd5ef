"""A worker's slots on real jobs and sandboxes, driven without Celery."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from farm.queue import Queue
from farm.settings import settings
from farm.store import jobs, work
from farm.store.tables import Reservation, Trial
from tests.farm.store.kit import Store, worker
from tests.farm.store.live import PATIENCE, alive, until
from workers.process import tasks
from workers.process.leases import Leases
from workers.workspace.provider import WorkspaceProvider


class WorkerParts:
    def __init__(self, store, pool, provider, name="w", gpus=()) -> None:
        self.leases = Leases(store.db, Queue(), worker(name, gpus=gpus), 600)
        self.slots = tasks.WorkExecutor(store.db, Queue(), self.leases, provider, settings())
        self.begin = lambda work_id: pool.submit(self.slots.work, work_id)


@pytest.fixture
def store(db):
    return Store(db)


@pytest.fixture
def start_worker(store):
    provider, started = WorkspaceProvider(store.db, "none"), []
    with ThreadPoolExecutor(8) as pool:
        yield lambda **options: started.append(WorkerParts(store, pool, provider, **options)) or started[-1]
        for parts in started:
            parts.leases.cancel_all()
    provider.close()


def test_fault_late_or_double_results_run_once(store, start_worker, gate, submit_job):
    work_id, parts = store.add(submit_job(store.db)), start_worker()
    gate.open()
    deliveries = [parts.begin(work_id) for _ in range(3)]
    assert sorted(each.result(PATIENCE) for each in deliveries) == ["done", "not claimed", "not claimed"]
    assert (len(gate.starts()), [row.score for row in store.rows(Trial)]) == (1, [1])


@pytest.mark.parametrize("why", ["cancelled", "lease lost"])
def test_unwanted_work_ends_its_sandbox(store, start_worker, gate, submit_job, why):
    job_id = submit_job(store.db)
    work_id, parts = store.add(job_id), start_worker()
    running, trial = parts.begin(work_id), gate.trial()
    store(work.cancel, [work_id]) if why == "cancelled" else store(work.take_over, [job_id])
    parts.leases.heartbeat()
    assert running.result(PATIENCE) == "cancelled"
    assert (alive(trial), store.rows(Trial), store.work(work_id).lease_until) == (False, [], 0)


def test_exit_75_is_an_outage(store, start_worker, gate, submit_job):
    work_id = store.add(submit_job(store.db, then="exit 75"))
    gate.open()
    assert start_worker().slots.work(work_id).startswith("outage")
    assert (store.work(work_id).state, store.work(work_id).attempts, store.rows(Trial)) == ("queued", 1, [])


def test_what_the_user_must_mend_fails_at_once(store, start_worker, submit_job):
    work_id = store.add(submit_job(store.db, '[sandbox]\nenv = ["TOKEN"]'))
    start_worker().slots.work(work_id)
    assert store.work(work_id).state == "failed"
    assert "--allow-env" in store.work(work_id).fault


def test_a_crash_on_a_full_disk_is_no_verdict(store, start_worker, gate, submit_job, monkeypatch):
    work_id = store.add(submit_job(store.db, then="exit 1"))
    running = start_worker().begin(work_id)
    gate.trial()
    monkeypatch.setattr("farm.settings.LEAST_FREE_BYTES", 2**62)
    gate.open()
    assert "is full" in running.result(PATIENCE)
    assert (store.work(work_id).state, store.rows(Trial)) == ("queued", [])


def test_fault_overspending_by_an_evaluator(store, start_worker, gate, submit_job):
    job_id, parts = (
        submit_job(store.db, "[stop]\nusd = 1", then="""echo '{"score": 1, "cost_usd": 0.3}'"""),
        start_worker(),
    )
    gate.open()
    assert parts.slots.work(store.add(job_id)) == "done"
    ends = [each.result(PATIENCE).partition(":")[0] for each in [parts.begin(store.add(job_id)) for _ in range(8)]]
    assert sorted(ends) == ["done"] * 2 + ["over-budget"] * 6
    assert (store(jobs.get_job, job_id).spent_usd, store.rows(Reservation)) == (pytest.approx(0.9), [])


def test_an_exclusive_trial_waits_for_the_host_and_then_has_it_alone(store, start_worker, gate, submit_job):
    plain, timed, parts = submit_job(store.db), submit_job(store.db, "exclusive = true"), start_worker()
    order, running = [store.add(job_id) for job_id in (plain, timed, plain)], []
    for work_id in order:
        running.append(parts.begin(work_id))
        until(lambda: len(parts.leases) == len(running))
    for number, each in enumerate(running):
        trial = gate.trial(number)
        parts.leases.heartbeat()
        assert len(gate.starts()) == number + 1
        gate.open(trial)
        assert each.result(PATIENCE) == "done"


def test_two_workers_on_a_host_share_its_gpus(store, start_worker, gate, submit_job):
    job_id = submit_job(store.db, "[sandbox]\ngpus = 1")
    one, two = start_worker(name="one", gpus="37"), start_worker(name="two", gpus="37")
    running = [one.begin(store.add(job_id))]
    first = gate.trial(0)
    running.append(two.begin(store.add(job_id)))
    gate.trial(1)
    running.append(two.begin(store.add(job_id)))
    until(lambda: len(two.leases) == 2)
    gate.open(first)
    running[0].result(PATIENCE)
    two.leases.heartbeat()
    gate.trial(2)
    assert [gpus for _, gpus in gate.starts()] == ["3", "7", "3"]
