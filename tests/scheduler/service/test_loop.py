import threading
from collections import Counter
from pathlib import Path

import pytest
from sqlalchemy import exc, func, select

from farm.store import claims, fleet, work
from farm.store.database import open_database
from farm.store.jobs import set_state, update_job
from farm.store.tables import Trial, table
from farm.store.work import WORK
from farm.words import JobState, Purpose, Status, WorkState
from scheduler.briefs.journal import Journal
from scheduler.service import branch, lifecycle
from tests.scheduler.rig import CAUSES, Rig, change_nothing, mend_the_weakness

BRANCH = "farm/job/best"


def assert_all_mended(rig: Rig, job_id: int) -> None:
    job = rig.finish(job_id)
    assert job.state == JobState.BUDGET_EXHAUSTED, job.reason
    assert rig.git(job_id, "rev-parse", BRANCH) == job.branch_commit == job.published_commit
    assert rig.git(job_id, "show", f"{BRANCH}:rules.txt").count("fix") == len(CAUSES)
    kept = {row.branch_commit for row in rig.experiments(job_id) if row.status == Status.KEEP}
    assert set(rig.git(job_id, "rev-list", f"main..{BRANCH}").split()) == kept
    assert len(kept) == len(CAUSES)


def move(rig: Rig, job_id: int, state: JobState) -> None:
    with rig.db.write() as conn:
        set_state(conn, job_id, state)


def test_each_keep_is_one_commit_and_each_experiment_has_an_insight(rig):
    job_id = rig.submit()
    assert_all_mended(rig, job_id)
    assert all(row.insight for row in rig.experiments(job_id)[1:])


def test_a_job_runs_on_postgresql_through_a_takeover(rig, postgres_url, make_repo):
    rig = Rig(open_database(postgres_url), rig.queue, make_repo)
    job_id = rig.submit()
    rig.until(lambda: rig.proposals)
    rig.crash()
    assert_all_mended(rig, job_id)
    rig.db.close()


def test_fault_resume_pays_twice_at_no_stage(rig):
    job_id = rig.submit()
    while not rig.job(job_id).state.ended:
        rig.crash()
        rig.until(lambda: rig.queued() or rig.is_over(job_id), working=False)
        for work_id in rig.queued()[:3]:
            rig.perform(work_id)
        rig.until(lambda: not rig.rows(work.UNSEEN), working=False)
    assert_all_mended(rig, job_id)
    assert sorted(order.brief["experiment"] for order in rig.proposals) == [1, 2, 3, 4]
    assert rig.job(job_id).scores.trials == rig.rows(select(func.count()).select_from(table(Trial)))[0][0]


@pytest.mark.parametrize("step", ["cherry_pick", "_record", "publish"])
def test_fault_resume_pays_twice_not_between_branch_and_database(rig, monkeypatch, step):
    job_id, real, died = rig.submit(), getattr(branch, step), threading.Event()

    def die_after(*arguments, **options):
        monkeypatch.setattr(branch, step, real)
        real(*arguments, **options)
        died.set()
        raise branch.LeaseLost

    monkeypatch.setattr(branch, step, die_after)
    rig.until(died.is_set)
    rig.crash()
    assert_all_mended(rig, job_id)
    assert len(rig.proposals) == 4


def test_a_step_that_cannot_be_stored_is_taken_again(rig, monkeypatch):
    job_id, save = rig.submit(), Journal.save

    def fail_once(*arguments):
        monkeypatch.setattr(Journal, "save", save)
        raise exc.OperationalError("", {}, OSError("the server closed the connection"))

    rig.until(lambda: rig.proposals)
    monkeypatch.setattr(Journal, "save", fail_once)
    assert_all_mended(rig, job_id)
    assert Journal.save is save
    assert len(rig.proposals) == 4


def test_a_scheduler_that_lost_its_lease_writes_nothing(rig, monkeypatch):
    job_id = rig.submit()
    rig.until(rig.queued, working=False)
    for work_id in rig.queued():
        rig.perform(work_id)
    with rig.db.write() as conn:
        update_job(conn, job_id, owner="another")
    before = rig.rows(select(WORK)), rig.experiments(job_id), rig.job(job_id).search
    monkeypatch.setattr(rig.scheduler, "_refresh", lambda: None)  # as if it had been frozen just after one
    rig.scheduler.turn()
    assert (rig.rows(select(WORK)), rig.experiments(job_id), rig.job(job_id).search) == before


def test_a_second_scheduler_leaves_a_live_ones_job_alone(rig):
    job_id = rig.submit()
    rig.until(rig.queued, working=False)
    rig.new_scheduler().turn()
    assert rig.job(job_id).owner == rig.scheduler.owner


def test_a_paused_job_is_let_go_and_its_clock_stands(rig):
    job_id = rig.submit()
    rig.until(lambda: rig.proposals)
    move(rig, job_id, JobState.PAUSED)
    rig.until(lambda: rig.job(job_id).owner is None)
    paused = rig.job(job_id).run_seconds, rig.queued()
    turns = iter(range(5))
    rig.until(lambda: next(turns, None) is None, working=False)
    assert (rig.job(job_id).run_seconds, rig.queued()) == paused
    move(rig, job_id, JobState.RUNNING)
    assert_all_mended(rig, job_id)


@pytest.mark.parametrize("paused_first", [False, True])
def test_cancelling_abandons_what_is_undecided_and_a_new_submit_carries_on(rig, paused_first):
    job_id = rig.submit("[stop]\ncandidates = 8")
    rig.propose = change_nothing
    rig.until(lambda: rig.proposals)
    if paused_first:
        move(rig, job_id, JobState.PAUSED)
        rig.until(lambda: rig.job(job_id).owner is None)
    move(rig, job_id, JobState.CANCELLED)
    assert rig.finish(job_id).state == JobState.CANCELLED
    assert {row.status for row in rig.experiments(job_id)[1:]} == {Status.ABANDONED}
    assert not rig.queued()
    rig.propose = mend_the_weakness
    rig.submit_again(job_id)
    assert_all_mended(rig, job_id)


def test_a_raised_budget_carries_on(rig):
    job_id = rig.submit("[stop]\ncandidates = 1")
    rig.finish(job_id)
    rig.submit_again(job_id, "candidates = 1", "candidates = 4")
    assert_all_mended(rig, job_id)
    assert len(rig.proposals) == 4


def test_the_minutes_rule_ends_a_job_whose_work_never_returns(rig):
    job_id = rig.submit("[stop]\nminutes = 0.005")
    rig.until(lambda: rig.is_over(job_id), working=False)
    job = rig.job(job_id)
    assert (job.state, rig.queued()) == (JobState.BUDGET_EXHAUSTED, [])
    assert "stop.minutes" in job.reason


def test_the_minutes_rule_leaves_what_is_promising_on_next(rig):
    job_id = rig.submit("[stop]\nminutes = 600")
    rig.next_claim(Purpose.PROVE)
    rig.driver(job_id).pass_time(600 * 60)
    rig.until(lambda: rig.is_over(job_id), working=False)
    assert "stop.minutes" in rig.job(job_id).reason
    assert Status.PROMISING in [row.status for row in rig.experiments(job_id)]
    assert (rig.branch(job_id), "fix" in rig.branch(job_id, "next")) == ("", True)


@pytest.mark.parametrize(("target", "fixes"), [(0, 0), (0.6, 1), (2, 3)])
def test_a_job_ends_when_its_best_reaches_the_target(rig, target, fixes):
    rig.worker = rig.add_worker("first", 1)
    job_id = rig.submit(f"[stop]\ntarget = {target}")
    job = rig.finish(job_id)
    assert (job.state, job.reason) == (JobState.COMPLETE, f"The target of {target} was reached.")
    assert rig.branch(job_id).count("fix") == fixes


def test_failed_work_fails_its_job_with_the_cause_and_nothing_paid_for_is_lost(rig):
    job_id = rig.submit()
    claim = rig.next_claim(Purpose.SCREEN)
    with rig.db.write() as conn:
        claims.fail(conn, claim, WorkState.FAILED, "The key was refused (401).")
    job = rig.finish(job_id)
    assert (job.state, job.reason) == (JobState.FAILED, "The key was refused (401).")
    rig.submit_again(job_id)
    assert_all_mended(rig, job_id)
    assert len(rig.proposals) == 4


@pytest.mark.parametrize("purpose", [Purpose.BASELINE, Purpose.PROPOSE, Purpose.SCREEN])
def test_work_that_cannot_be_paid_for_ends_the_job(rig, purpose):
    job_id = rig.submit()
    claim = rig.next_claim(purpose)
    with rig.db.write() as conn:
        claims.fail(conn, claim, WorkState.OVER_BUDGET, "the next call may cost $30.00")
    job = rig.finish(job_id)
    assert job.state == JobState.BUDGET_EXHAUSTED
    assert "$30.00" in job.reason
    assert all(Status(row.status).decided for row in rig.experiments(job_id))


def test_revoked_work_abandons_its_experiment(rig):
    job_id = rig.submit()
    claim = rig.next_claim(Purpose.PROPOSE)
    with rig.db.write() as conn:
        work.revoke(conn, [claim.work_id])
    rig.finish(job_id)
    assert rig.experiments(job_id)[claim.experiment].status == Status.ABANDONED


def test_a_job_says_why_it_waits_and_takes_no_slot_meanwhile(rig):
    choosy, plain = rig.submit('[sandbox]\nlabels = ["arm"]'), rig.submit()
    rig.until(lambda: rig.job(choosy).waiting and len(rig.queued(plain)) == rig.worker.slots, working=False)
    assert "label arm" in rig.job(choosy).waiting
    assert not rig.queued(choosy)
    rig.add_worker("second", 2, ("arm",))
    rig.until(lambda: rig.queued(choosy) and not rig.job(choosy).waiting, working=False)


def test_work_that_an_outage_holds_back_leaves_its_slots_to_others(rig):
    unlucky = rig.submit()
    rig.until(rig.queued, working=False)
    for work_id in rig.queued():
        claim = rig.claim(work_id)
        with rig.db.write() as conn:
            claims.try_later(conn, claim, "no such image", attempts=9, after=600)
    other = rig.submit()
    rig.until(lambda: len(rig.queued(other)) == rig.worker.slots and rig.job(unlucky).waiting, working=False)
    assert "no such image" in rig.job(unlucky).waiting
    assert len(rig.queued(unlucky)) == rig.worker.slots


def test_exclusive_jobs_have_one_trial_out_for_each_host(rig):
    rig.add_worker("second", 4)
    jobs = [rig.submit(evaluate="exclusive = true") for _ in range(2)]
    rig.until(lambda: all(rig.experiments(job_id) for job_id in jobs), working=False)
    assert len(rig.queued()) == 2


def test_a_higher_priority_gets_more_of_the_slots(rig):
    rig.propose = change_nothing
    with rig.db.write() as conn:
        fleet.retire(conn, rig.worker.name)
    low, high = (rig.submit("[stop]\ncandidates = 99\nplateau = 99", priority=priority) for priority in (0, 2))
    rig.until(lambda: rig.experiments(low) and rig.experiments(high))
    rig.add_worker("first", 5)
    rig.until(rig.queued, working=False)
    assert Counter({job_id: len(rig.queued(job_id)) for job_id in (low, high)}) == {low: 1, high: 4}


def test_a_slow_push_holds_up_no_other_job(rig, monkeypatch):
    slow, quick, publish, pushed = rig.submit(), rig.submit(), branch.publish, threading.Event()
    monkeypatch.setattr(branch, "publish", lambda db, job: (job.id == slow and pushed.wait(), publish(db, job)))
    assert_all_mended(rig, quick)
    assert rig.job(slow).state == JobState.RUNNING
    pushed.set()
    assert_all_mended(rig, slow)


def test_a_fault_that_keeps_coming_fails_its_own_job_alone(rig, monkeypatch):
    monkeypatch.setattr(lifecycle, "FAULTS", 2)
    broken, sound = rig.submit(), rig.submit()
    with rig.db.write() as conn:
        update_job(conn, broken, search={"keeps": "garbled"})
    assert_all_mended(rig, sound)
    job = rig.finish(broken)
    assert job.state == JobState.FAILED
    assert "keeps" in job.reason


def test_a_branch_that_was_checked_out_is_moved_at_the_end(rig):
    job_id = rig.submit()
    rig.git(job_id, "switch", "-c", BRANCH)
    rig.propose = lambda rules, brief: rules.replace("]\n", "]\nfix\n")
    held = rig.next_claim(Purpose.PROPOSE)
    rig.until(lambda: rig.job(job_id).branch_note)
    assert "fix" not in Path(rig.job(job_id).repo, "rules.txt").read_text()
    rig.git(job_id, "switch", "main")
    rig.complete(held)
    job = rig.finish(job_id)
    assert (rig.git(job_id, "rev-parse", BRANCH), job.branch_note) == (job.branch_commit, "")
