import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from farm.errors import Cancelled, OverBudget
from farm.store import jobs, spend, work
from farm.store.tables import Reservation
from workers.meter import Meter

ONE_DOLLAR = {"stop": {"usd": 1}}


def spent(store, job_id):
    return pytest.approx(store(jobs.get_job, job_id).spent_usd)


def calls_paid(store, job_ids, most, cost):
    def call(job_id):
        meter = Meter(store.db, job_id)
        try:
            meter.settle(meter.reserve(most), cost)
        except OverBudget:
            return 0
        return 1

    with ThreadPoolExecutor(16) as pool:
        return sum(pool.map(call, job_ids))


def test_fault_overspending(store):
    job_id = store.job(ONE_DOLLAR)
    assert calls_paid(store, [job_id] * 16, 0.3, 0.3) == 3
    assert spent(store, job_id) == 0.9
    assert store.rows(Reservation) == []


def test_calls_wait_for_those_in_flight_rather_than_fail(store):
    job_id = store.job(ONE_DOLLAR)
    assert calls_paid(store, [job_id] * 8, 0.6, 0.01) == 8


def test_a_cap_can_be_spent_to_the_cent(store):
    assert calls_paid(store, [store.job({"stop": {"usd": 0.3}})] * 4, 0.1, 0.1) == 3


def test_a_shared_budget_caps_jobs_together(store):
    budget = store(spend.add_budget, 1)
    first, second = store.job(budget_id=budget), store.job(budget_id=budget)
    assert calls_paid(store, [first, second, store.job(parent_id=second)] * 4, 0.3, 0.3) == 3
    assert store(spend.usd_left, first) == pytest.approx(0.1)
    with pytest.raises(OverBudget, match="--usd"):
        store(spend.reserve, first, None, 0.3)


def test_a_fork_spends_its_parents_money(store):
    parent = store.job(ONE_DOLLAR)
    fork = store.job(parent_id=parent)
    handle = store(spend.reserve, fork, None, 0.8)
    assert store(spend.reserve, parent, None, 0.3) is None
    store(spend.settle, handle, 0.5)
    assert (spent(store, parent), spent(store, fork), store(spend.usd_left, fork)) == (0.5, 0.5, 0.5)


def test_a_dead_workers_call_counts_in_full_until_its_bill_comes(store):
    job_id = store.job(ONE_DOLLAR)
    dead = store(spend.reserve, job_id, store.started(job_id, seconds=-1).work_id, 0.6)
    store(work.expire, 5)
    assert spent(store, job_id) == 0.6
    live = store(spend.reserve, job_id, None, 0.4)
    for _ in range(2):  # as after a commit whose answer was lost
        store(spend.settle, dead, 0.2)
    assert (spent(store, job_id), [row.id for row in store.rows(Reservation)]) == (0.2, [live])


def runs_let_in(store, job_id, command="a"):
    return list(iter(lambda: store(spend.reserve_run, job_id, None, command), None))


def test_each_known_cost_lets_one_more_run_be_in_flight(store):
    job_id, waves = store.job(ONE_DOLLAR), []
    for _ in range(5):
        waves.append(runs_let_in(store, job_id))
        for handle in waves[-1]:
            store(spend.settle, handle, 0.001)
    assert list(map(len, waves)) == [1, 2, 4, 8, 16]


def test_jobs_under_one_budget_have_one_run_of_unknown_cost_in_flight(store):
    budget = store(spend.add_budget, 1)
    job_ids = [store.job(budget_id=budget), store.job(budget_id=budget), store.job()]
    assert [len(runs_let_in(store, job_id)) for job_id in job_ids] == [1, 0, 1]


def test_each_command_has_its_own_dearest_run(store):
    job_id = store.job(ONE_DOLLAR)
    store(spend.charge, job_id, "proposer", 0.6)
    store(spend.charge, job_id, "evaluator", 0.3)
    store(spend.charge, job_id, "free", 0)
    assert runs_let_in(store, job_id, "free")
    with pytest.raises(OverBudget, match=r"\$0.90 of the \$1.00 in stop.usd of job0 .* may cost \$0.30"):
        runs_let_in(store, job_id, "evaluator")


def test_runs_in_flight_count_at_a_cost_that_has_just_jumped(store):
    job_id = store.job(ONE_DOLLAR)
    for _ in range(4):
        store(spend.charge, job_id, "a", 0.01)
    first, *others = runs_let_in(store, job_id)
    store(spend.settle, first, 0.2)
    assert len(others) == 4 and not runs_let_in(store, job_id)


def test_a_run_that_reports_nothing_counts_as_the_dearest(store):
    job_id = store.job(ONE_DOLLAR)
    for usd in (0.2, 0.1, None):
        store(spend.settle, store(spend.reserve_run, job_id, None, "a"), usd)
    assert spent(store, job_id) == 0.5


def test_commands_that_also_call_the_gateway_never_wait_for_each_other(store):
    job_id = store.job(ONE_DOLLAR)
    store(spend.charge, job_id, "a", 0.2)
    meters = [Meter(store.db, job_id) for _ in range(2)]
    for meter in meters:
        meter.reserve_run("a")
    with pytest.raises(OverBudget):
        meters[0].reserve(0.1)


def test_the_stop_names_the_tightest_cap(store):
    job_id = store.job(ONE_DOLLAR, budget_id=store(spend.add_budget, 0.5))
    assert store(spend.tightest_cap, job_id).name == "the shared cap (--usd or stop.shared)"
    with pytest.raises(OverBudget, match="--usd"):
        store(spend.reserve, job_id, None, 2)


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize("seed", range(20))
def test_spending_never_passes_a_cap_by_more_than_one_run_of_unknown_cost(store, seed):
    """Slots start and end calls and commands in a seeded order. Some fail, are cancelled, or lose their worker.

    A command's first run may cost anything, and a later one up to twice the dearest that was known at its start.
    """
    draw = random.Random(seed)
    cap, slots = draw.choice([1, 5, 25]), draw.choice([1, 4, 16])
    budget = store(spend.add_budget, cap)
    job_ids = [store.job({"stop": {"usd": 1000}}, budget_id=budget) for _ in range(draw.randint(1, 3))]
    prices = {kind: cap * draw.choice([0.01, 0.03, 0.1, 0.8, 3]) for kind in ("call", "evaluator", "proposer")}
    wanted = [(job_id, kind) for job_id in job_ids for kind in prices]
    flying, dearest, paid, unknown = [], {}, 0, 0
    with store.db.write():
        while wanted or flying:
            if wanted and len(flying) < slots and draw.random() < 0.7:
                job_id, kind = which = draw.choice(wanted)
                work_id, cost = draw.getrandbits(30), prices[kind] * draw.random()
                try:
                    if kind == "call":
                        handle = store(spend.reserve, job_id, work_id, prices[kind])
                    else:
                        handle = store(spend.reserve_run, job_id, work_id, kind)
                        cost = dearest[which] * draw.uniform(0, 2) if which in dearest else cost
                except OverBudget:
                    wanted.remove(which)
                    continue
                assert handle or flying, "it waits for nothing"
                flying += [(handle, work_id, which, cost, kind != "call" and which not in dearest)] if handle else []
            elif flying:
                handle, work_id, which, cost, first = flying.pop(draw.randrange(len(flying)))
                ending = draw.choice(["billed"] * 5 + ["cancelled", "worker lost"])
                if ending == "billed":
                    store(spend.settle, handle, cost)
                    dearest[which] = max(dearest.get(which, 0), cost)
                    unknown = max(unknown, cost if first or not flying else 0)
                else:  # broken off before it had cost more than a usual run, or its ceiling
                    cost = min(cost, prices["call"] if which[1] == "call" else 0 if first else dearest[which] / 2)
                    if ending == "cancelled":
                        store(spend.settle, handle, None)
                    else:
                        store(spend.write_off, spend.RESERVATION.c.work_id == work_id)
                paid += cost
                counted = cap - store(spend.usd_left, job_ids[0])
                assert paid - 1e-9 <= counted <= cap + unknown + 1e-9
    assert counted > cap - max(*dearest.values(), prices["call"]), "it stopped with money left"


def test_waiting_ends_when_the_work_is_cancelled(store):
    job_id, cancelled = store.job(ONE_DOLLAR), threading.Event()
    meter = Meter(store.db, job_id, cancelled=cancelled)
    meter.reserve(0.9)
    meter.cool_down(600)
    cancelled.set()
    for wait in (lambda: meter.reserve(0.9), meter.wait_for_rate_limit):
        with pytest.raises(Cancelled):
            wait()
