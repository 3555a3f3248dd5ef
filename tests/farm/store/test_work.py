from concurrent.futures import ThreadPoolExecutor

import pytest

from farm.errors import FarmError
from farm.messages import Proposal
from farm.store import claims, jobs, work
from farm.store.database import now
from farm.store.jobs import delete_job
from farm.store.tables import Fixture, Job, Trial, Work
from farm.words import JobState, WorkState
from tests.farm.store.kit import PROPOSAL, SCORED, Store, worker


def sent(store, workers=None):
    return [ticket.id for ticket in store(work.unsent, "", [worker()] if workers is None else workers)]


def test_a_result_is_stored_and_seen_once(store):
    job_id, other = store.job(), store.job()
    trial, proposal = store.started(job_id), store.claim(store.add(job_id, PROPOSAL))
    assert store(claims.finish, proposal, Proposal(description="An edit."))
    assert store(claims.finish, trial, SCORED)
    first, second = store(work.unseen, [job_id])
    assert (first.id, first.result["description"], second.id) == (proposal.work_id, "An edit.", trial.work_id)
    assert [(row.work_id, row.score, row.seed) for row in store.rows(Trial)] == [(trial.work_id, 1, 2**40)]
    assert store(work.unseen, [other]) == []
    store(work.mark_seen, [first.id, second.id])
    assert store(work.unseen, [job_id]) == []


def test_fault_late_or_double_results_one_task_delivered_many_times(store):
    work_id = store.add(store.job())
    with ThreadPoolExecutor(6) as pool:
        tries = pool.map(lambda number: store.claim(work_id, worker(f"w{number}", f"h{number}")), range(6))
    (claim,) = filter(None, tries)
    assert [store(claims.finish, claim, SCORED) for _ in range(2)] == [True, False]
    assert store.claim(work_id) is None
    assert len(store.rows(Trial)) == 1


def test_fault_late_or_double_results_a_worker_wakes_after_its_lease(store):
    late = store.started(store.job(), seconds=-1)
    store(work.expire, 5)
    assert sent(store) == [late.work_id]
    fresh = store.claim(late.work_id, worker("other", "elsewhere"))
    store(claims.renew, "w", [late.lease], 600)
    assert store(claims.still_wanted, "w") == set()
    assert not store(claims.finish, late, SCORED)
    store(claims.give_back, late)
    store(claims.fail, late, WorkState.FAILED, "too late")
    assert store(claims.finish, fresh, SCORED)
    assert [row.host for row in store.rows(Trial)] == ["elsewhere"]


def test_renewed_leases_do_not_expire(store):
    job_id = store.job()
    renewed, forgotten = (store.started(job_id, seconds=-1) for _ in range(2))
    store(claims.renew, "w", [renewed.lease], 600)
    store(work.expire, 5)
    assert store(claims.still_wanted, "w") == {renewed.lease}
    assert store.work(forgotten.work_id).state == WorkState.QUEUED


def test_work_that_keeps_losing_its_worker_fails(store):
    job_id = store.job()
    work_id = store.add(job_id)
    for _ in range(3):
        assert store.claim(work_id, seconds=-1)
        store(work.expire, 3)
    assert [(end.state, end.fault) for end in store(work.unseen, [job_id])] == [
        (WorkState.FAILED, "its worker stopped answering")
    ]


def test_outages_back_off_give_no_verdict_and_finally_fail_with_the_cause(store):
    job_id = store.job()
    work_id = store.add(job_id)
    for after, pause in ((None, 1), (None, 2), (90, 90)):
        claim = store.claim(work_id)
        with store.db.write() as conn:
            before = now(conn)
            claims.try_later(conn, claim, "no image", 4, after)
            assert before <= store.work(work_id).not_before - pause <= now(conn)
        assert store(work.unseen, [job_id]) == []
        assert "no image" in store(work.outages)[job_id]
        assert pause < 90 or (sent(store), store.claim(work_id)) == ([], None)
        store.change_work(work_id, not_before=0)
    store(claims.try_later, store.claim(work_id), "no image", 4)
    assert [(end.state, end.fault) for end in store(work.unseen, [job_id])] == [("failed", "no image (tried 4 times)")]
    assert store.rows(Trial) == []


def test_cancelled_work_is_broken_off_and_finished_work_is_kept(store):
    job_id = store.job()
    queued, running, done = store.add(job_id), store.started(job_id), store.started(job_id)
    store(claims.finish, done, SCORED)
    store(work.cancel, [queued, running.work_id, done.work_id])
    assert store(claims.still_wanted, "w") == set()
    assert store.claim(queued) is None
    assert not store(claims.finish, running, SCORED)
    assert store.work(running.work_id).lease_until == 0
    assert [end.id for end in store(work.unseen, [job_id])] == [done.work_id]


def test_the_scheduler_hears_of_revoked_work(store):
    claim = store.started(store.job())
    store(work.revoke, [claim.work_id])
    store(claims.give_back, claim)
    assert [(end.state, end.fault) for end in store(work.unseen, [claim.job_id])] == [("cancelled", work.REVOKED)]
    assert sent(store) == []


def test_pausing_lets_running_work_finish_and_cancelling_does_not(store):
    job_id = store.job()
    running, queued = store.started(job_id), store.add(job_id)
    store(jobs.set_state, job_id, JobState.PAUSED)
    assert (store(claims.still_wanted, "w"), store.claim(queued), sent(store)) == ({running.lease}, None, [])
    store(jobs.set_state, job_id, JobState.CANCELLED)
    assert store(claims.still_wanted, "w") == set()


def test_a_message_that_waits_its_turn_is_sent_again_only_beside_an_idle_slot(store):
    job_id = store.job()
    running, waiting = store.started(job_id), store.add(job_id)
    assert sent(store, [worker(slots=1)]) == [waiting]
    store.change_work(waiting, sent_at=store(now) + 600)
    assert sent(store) == []
    store.change_work(waiting, sent_at=1)
    assert sent(store, [worker(slots=1)]) == []
    store(claims.finish, running, SCORED)
    assert sent(store, [worker(slots=1)]) == [waiting]


def test_a_lost_message_is_noticed_on_a_busy_farm_too(store):
    job_id = store.job()
    lost, later = store.add(job_id), store.started(job_id)
    store.change_work(lost, sent_at=1)
    store.change_work(later.work_id, sent_at=2)
    assert sent(store, [worker(slots=1)]) == [lost]


def test_a_farm_gets_only_its_own_work(store):
    work_id = store.add(store.job(farm="mine"))
    assert (sent(store), store.claim(work_id)) == ([], None)
    assert store.claim(work_id, worker(farm="mine"))


def test_taking_over_does_not_wait_for_old_leases(store):
    job_id = store.job()
    old, others = store.started(job_id), store.started(store.job())
    store(jobs.lease_jobs, "", "dead", 600)
    store(work.take_over, [job_id])
    assert store(jobs.lease_jobs, "", "new", 600) == [job_id]
    assert sent(store) == [old.work_id]
    assert store(claims.still_wanted, "w") == {others.lease}


def test_one_scheduler_owns_a_job_until_its_lease_runs_out(store):
    ids = [store.job() for _ in range(5)]
    store.job(farm="another"), store.job(state="paused")
    with ThreadPoolExecutor(4) as pool:
        shares = list(pool.map(lambda owner: store(jobs.lease_jobs, "", owner, 600), "abcd"))
    assert sorted(job_id for share in shares for job_id in share) == ids
    for owner in "abcd":
        store(jobs.lease_jobs, "", owner, 0)
    assert store(jobs.lease_jobs, "", "heir", 600) == ids
    assert [store(jobs.lock_if_owned, ids[0], owner) for owner in ("a", "d", "heir")] == [False, False, True]
    store(jobs.release_jobs, "heir", ids[:1])
    assert store(jobs.lease_jobs, "", "a", 600) == ids[:1]


def test_the_count_of_unfinished_jobs_is_limited(store, monkeypatch):
    monkeypatch.setenv("FARM_MAX_JOBS", "2")
    store.job(), store.job(state="complete")
    store(jobs.check_job_limit)
    store.job(state="paused")
    with pytest.raises(FarmError, match="2 unfinished jobs"):
        store(jobs.check_job_limit)


def test_deleting_a_job_takes_its_forks_and_nothing_else(store):
    kept, doomed = store.job(), store.job()
    for job_id in (kept, doomed, store.job(parent_id=doomed)):
        store(claims.finish, store.started(job_id), SCORED)
    running = store.started(doomed)
    store(delete_job, doomed)
    assert not store(claims.finish, running, SCORED)
    assert [row.id for row in store.rows(Job)] == [kept]
    assert {row.job_id for model in (Work, Trial, Fixture) for row in store.rows(model)} == {kept}
    assert store.job() > doomed + 1


def test_one_trials_statements_do_not_grow_with_the_past(db):
    store = Store(db)
    job_id = store.job()

    def steps_for_one_trial():
        steps = []
        with db.write() as conn:
            conn.connection.set_progress_handler(lambda: steps.append(1), 1)
            work_id, doomed = store.add(job_id), store.add(job_id)
            assert sent(store) == [work_id, doomed]
            claim, cancelled = store.claim(work_id), store.claim(doomed)
            claims.admit(conn, worker(), [claim.lease])
            claims.renew(conn, "w", claims.still_wanted(conn, "w"), 600)
            claims.finish(conn, claim, SCORED)
            work.cancel(conn, [doomed])
            claims.give_back(conn, cancelled)
            work.mark_seen(conn, [end.id for end in work.unseen(conn, [job_id])])
            work.expire(conn, 5), work.outages(conn), work.busy_slots(conn, now(conn))
            conn.connection.set_progress_handler(None, 1)
        return len(steps)

    young = steps_for_one_trial()
    past = {"job_id": job_id, "purpose": "prove", "title": "", "order": {}, "state": "done", "seen": True}
    store(lambda conn: conn.execute(work.WORK.insert(), [past] * 3000))
    assert steps_for_one_trial() < 1.2 * young
