import pytest
from sqlalchemy import select

from farm.errors import FarmError
from farm.job.requests import add_approval
from farm.messages import Review, ReviewOrder
from farm.store import claims
from farm.store.work import WORK
from farm.words import JobState, Purpose, Status, WorkState
from tests.scheduler.rig import Rig


def submit(rig: Rig, candidates: int = 1) -> int:
    return rig.submit(
        f'[review]\nmodel = "m"\n[prices]\nm = {{ input = 0, output = 0 }}\n[stop]\ncandidates = {candidates}'
    )


def reviews(rig: Rig) -> int:
    return len(rig.rows(select(WORK.c.id).where(WORK.c.purpose == Purpose.REVIEW)))


def test_a_change_is_reviewed_once_before_its_proof_and_a_restart_remembers_the_cost(rig):
    rig.review = lambda order: Review(cost_usd=0.25)
    job_id = submit(rig)
    claim = rig.next_claim(Purpose.REVIEW)
    assert claim.order.description == "Edit 1"
    rig.crash()
    rig.driver(job_id)
    assert not rig.rows(select(WORK.c.id).where(WORK.c.purpose == Purpose.PROVE))
    rig.complete(claim)
    rig.until(lambda: rig.experiments(job_id)[1].status == Status.PROVING)
    rig.crash()
    assert rig.driver(job_id).loaded.search.budget.spent == 0.25
    rig.finish(job_id)
    assert (rig.experiments(job_id)[1].cost_usd, reviews(rig)) == (0.25, 1)
    assert "fix" in rig.branch(job_id)


def test_a_difference_keeps_a_change_off_both_branches_and_cannot_be_overruled(rig):
    rig.review = lambda order: Review(difference="long titles are cut off", suspicion="It looks odd.")
    job = rig.finish(submit(rig))
    change = rig.experiments(job.id)[1]
    assert (change.status, rig.branch(job.id), rig.branch(job.id, "next")) == (Status.DISCARD, "", "")
    assert "long titles are cut off" in change.reason
    with pytest.raises(FarmError, match="not held back"):
        add_approval(rig.db, job, 1)


def test_a_suspicion_keeps_a_change_off_both_branches_until_it_is_approved(rig):
    rig.review = lambda order: Review(suspicion="It caches across runs.")
    job = rig.finish(submit(rig))
    change = rig.experiments(job.id)[1]
    assert (change.status, rig.branch(job.id), rig.branch(job.id, "next")) == (Status.DISCARD, "", "")
    assert "It caches across runs. `farm approve job 1`" in change.reason
    assert change.insight.endswith("It caches across runs.")
    add_approval(rig.db, job, 1)
    rig.finish(job.id)
    assert (rig.branch(job.id).count("fix"), reviews(rig)) == (1, 1)


def test_the_changes_above_a_suspected_one_land_without_it(rig):
    def review(order: ReviewOrder) -> Review:
        return Review(suspicion="It games." if order.description == "Edit 1" else "")

    rig.review = review
    job_id = submit(rig, 3)
    first = rig.next_claim(Purpose.REVIEW)
    rig.until(lambda: len(rig.job(job_id).search["next"]) > 1)
    rig.complete(first)
    rig.finish(job_id)
    suspected, *others = rig.experiments(job_id)[1:]
    assert suspected.status == Status.DISCARD
    assert Status.KEEP in [row.status for row in others]
    assert rig.branch(job_id).count("fix") == len({row.weakness for row in others if row.status == Status.KEEP})


def test_a_review_that_fails_ends_the_job_and_is_made_again_when_it_carries_on(rig):
    job_id = submit(rig)
    claim = rig.next_claim(Purpose.REVIEW)
    with rig.db.write() as conn:
        claims.fail(conn, claim, WorkState.FAILED, "The key was refused (401).")
    job = rig.finish(job_id)
    assert (job.state, job.reason, rig.branch(job_id)) == (JobState.FAILED, "The key was refused (401).", "")
    rig.submit_again(job_id)
    rig.finish(job_id)
    assert (rig.branch(job_id).count("fix"), reviews(rig), len(rig.proposals)) == (1, 2, 1)


def test_a_change_whose_review_cannot_be_paid_for_lands_only_if_approved(rig):
    job_id = submit(rig)
    claim = rig.next_claim(Purpose.REVIEW)
    with rig.db.write() as conn:
        claims.fail(conn, claim, WorkState.OVER_BUDGET, "the next call may cost $30.00")
    job = rig.finish(job_id)
    assert (job.state, rig.branch(job_id), rig.branch(job_id, "next")) == (JobState.BUDGET_EXHAUSTED, "", "")
    assert "would not pay" in rig.experiments(job_id)[1].reason
    add_approval(rig.db, job, 1)
    rig.finish(job_id)
    assert "fix" in rig.branch(job_id)
