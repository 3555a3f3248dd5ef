from farm.store import claims, fleet, work
from tests.farm.store.kit import PROPOSAL, SCORED, worker

TIMED = {"evaluate": {"run": "true", "metric": "wall_seconds"}}


def admitted(store, by, *waiting):
    return store(claims.admit, by, [claim.lease for claim in waiting])


def test_an_exclusive_trial_has_its_host_to_itself_and_does_not_starve(store):
    plain, timed = store.job(), store.job(TIMED, farm="another")
    one, two = worker("one"), worker("two", farm="another")
    first, alone, behind = store.started(plain, one), store.started(timed, two), store.started(plain, one)
    assert (first.may_start, alone.may_start, behind.may_start) == (True, False, False)
    assert store.started(plain, worker("far", "elsewhere")).may_start
    assert admitted(store, two, alone) == admitted(store, one, behind) == {}
    store(claims.finish, first, SCORED)
    assert (admitted(store, two, alone), admitted(store, one, behind)) == ({alone.lease: []}, {})
    store(claims.finish, alone, SCORED)
    assert admitted(store, one, behind) == {behind.lease: []}


def test_only_waiting_for_a_model_may_go_on_beside_an_exclusive_trial(store):
    prompt = {"evaluate": {"runner": "prompt", "exclusive": True}}
    by_model, by_command = store.job(prompt), store.job(prompt | {"propose": {"command": "true"}})
    with_a_shell = store.job(TIMED)
    assert store.claim(store.add(by_model, PROPOSAL)).may_start
    alone = store.started(by_model)
    assert admitted(store, worker(), alone) == {alone.lease: []}
    assert store.claim(store.add(by_model, PROPOSAL)).may_start
    assert not store.claim(store.add(by_command, PROPOSAL)).may_start
    assert not store.claim(store.add(with_a_shell, PROPOSAL)).may_start


def test_cancelled_work_holds_its_host_until_it_has_stopped_and_dead_work_does_not(store):
    timed = store.job(TIMED)
    store.started(timed, seconds=-1)
    stopping, next_up = store.started(timed), store.started(timed)
    store(work.cancel, [stopping.work_id])
    assert admitted(store, worker(), next_up) == {}
    store(claims.give_back, stopping)
    assert admitted(store, worker(), next_up) == {next_up.lease: []}


def test_each_gpu_goes_to_one_trial_across_a_hosts_workers(store):
    small, large = (store.job({"sandbox": {"gpus": count}}) for count in (1, 2))
    one, two = worker("one", gpus="01"), worker("two", gpus="01")
    first, both, last = store.started(small, one), store.started(large, two), store.started(small, one)
    assert admitted(store, one, first, last) == {first.lease: ["0"]}  # the other is kept for the trial that needs both
    assert admitted(store, two, both) == {}
    store(claims.finish, first, SCORED)
    assert admitted(store, two, both) == {both.lease: ["0", "1"]}
    assert admitted(store, one, last) == {}
    store(claims.finish, both, SCORED)
    assert admitted(store, one, last) == {last.lease: ["0"]}


def test_work_goes_to_workers_that_meet_its_needs(store):
    plain, labelled, wide = worker("plain"), worker("mac", labels=["mac", "fast"]), worker("wide", cpus=16, gpus="0")
    for needs in ({}, {"labels": ["mac"]}, {"cpus": 8}, {"gpus": 1}, {"labels": ["mac"], "gpus": 1}):
        last = store.job({"sandbox": needs})
        store.add(last)
    workers = [plain, labelled, wide]
    assert [ticket.worker for ticket in store(work.unsent, "", workers)] == [None, "mac", "wide", "wide"]
    assert "no worker has the label mac and 1 GPU" in fleet.why_no_worker(workers, store.spec(last))
    workers.append(worker("both", labels=["mac"], gpus="0"))
    assert fleet.why_no_worker(workers, store.spec(last)) == ""
    assert store(work.unsent, "", workers)[-1].worker == "both"


def test_exclusive_trials_spread_over_hosts(store):
    timed = store.job(TIMED)
    workers = [worker("a1", "a", slots=64), worker("a2", "a"), worker("b", "b", slots=1)]
    store.add(timed), store.add(timed)
    assert {ticket.worker[0] for ticket in store(work.unsent, "", workers)} == {"a", "b"}


def test_capacity_counts_slots_hosts_or_gpus(store):
    workers = [worker("a1", "a", gpus="012"), worker("a2", "a", gpus="23"), worker("b", "b", slots=1, gpus="0123")]
    specs = [store.spec(store.job(each)) for each in ({}, TIMED, {"sandbox": {"gpus": 2}}, {"sandbox": {"cpus": 9}})]
    assert [fleet.capacity(workers, spec) for spec in (None, *specs)] == [9, 9, 2, 3, 0]


def test_silent_draining_and_foreign_workers_take_no_work(store):
    draining = worker("draining")
    for each, seconds in ((worker("live"), 600), (worker("silent"), -1), (draining, 600), (worker(farm="x"), 600)):
        store(fleet.announce, each, seconds)
    draining.draining = True
    store(fleet.announce, draining, 600)
    assert [each.name for each in store.workers()] == ["live"]
    store(fleet.retire, "live")
    assert "farm worker" in fleet.why_no_worker(store.workers(), store.spec(store.job()))
