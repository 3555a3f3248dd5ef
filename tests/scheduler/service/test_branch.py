"""Landings and promising changes, as they reach the user's branches."""

import pytest
from sqlalchemy import select

from farm.messages import Proposal, Trace
from farm.store import claims, work
from farm.store.jobs import set_state
from farm.store.tables import Fixture
from farm.store.work import WORK
from farm.words import JobState, Purpose, Split, Status, WorkState
from tests.scheduler.rig import Rig, count_fixes, mend_the_weakness

ONE = "[stop]\ncandidates = 1"


def messages(rig: Rig, job_id: int, which: str = "best") -> list[str]:
    """Oldest first, each on one line."""
    log = rig.git(job_id, "log", "--reverse", "--format=%B%x00", f"main..farm/job/{which}")
    return [" ".join(message.split()) for message in log.split("\0")[:-1]]


def test_a_change_that_lands_alone_says_so_with_its_evidence(rig):
    words = Proposal(description="Mend one rule", hypothesis="It is missing.")
    rig.propose = lambda rules, brief: (mend_the_weakness(rules, brief), words)
    rig.finish(job_id := rig.submit(ONE))
    [message] = messages(rig, job_id)
    assert message.startswith("Mend one rule It is missing. Aimed at: ")
    for part in ("Proven alone.", "On held-out fixtures, score was better by 0.", "Odds against luck: "):
        assert part in message
    assert message.endswith("Farm-Job: job Farm-Experiment: 1")
    assert rig.branch(job_id, "next") == ""


def test_changes_that_land_together_name_each_other(rig):
    """Trials are slow here, so a proof for each change would cost too much."""
    rig.evaluate = lambda rules, fixture: count_fixes(rules, fixture).model_copy(update={"seconds": 100})
    rig.finish(job_id := rig.submit("[stop]\ncandidates = 2"))
    kept = [row.number for row in rig.experiments(job_id) if row.status == Status.KEEP]
    assert kept == [1, 2]
    for message in messages(rig, job_id):
        assert f"Proven together with #{3 - int(message[-1])}." in message


def test_a_landing_that_held_out_has_no_room_for_says_that_it_rests_on_held_in(rig):
    def evaluate(rules: str, fixture: Fixture) -> Trace:
        return count_fixes(rules if fixture.split == Split.HELD_IN else rules.replace("]\n", "]\nfix\n"), fixture)

    rig.evaluate = evaluate
    rig.finish(job_id := rig.submit(ONE))
    [message] = messages(rig, job_id)
    assert "On held-in fixtures, score was better" in message
    assert "No held-out fixture had room to show it." in message


def test_an_unproven_change_stays_on_next_until_more_money_proves_it(rig):
    job_id = rig.submit(ONE)
    claim = rig.next_claim(Purpose.PROVE)
    with rig.db.write() as conn:
        claims.fail(conn, claim, WorkState.OVER_BUDGET, "the next call may cost $30.00")
    job = rig.finish(job_id)
    assert (rig.experiments(job_id)[1].status, job.scores.next) == (Status.PROMISING, [1])
    assert (rig.branch(job_id), rig.branch(job_id, "next").count("fix")) == ("", 1)
    assert "Likely to help, but not proven." in messages(rig, job_id, "next")[0]
    rig.submit_again(job_id, "[stop]", "[stop]\nusd = 99")
    assert rig.finish(job_id).scores.next == []
    assert (rig.branch(job_id).count("fix"), rig.branch(job_id, "next")) == (1, "")
    assert len(rig.proposals) == 1


def test_a_paused_job_has_its_promising_changes_on_next(rig):
    job_id = rig.submit(ONE)
    rig.until(lambda: rig.job(job_id).search.get("next"))
    with rig.db.write() as conn:
        set_state(conn, job_id, JobState.PAUSED)
    rig.until(lambda: rig.job(job_id).owner is None, working=False)
    assert "fix" in rig.branch(job_id, "next")


def test_a_restart_in_the_middle_of_a_proof_leaves_its_odds_as_they_were(rig):
    def proof() -> tuple:
        search = rig.driver(job_id).loaded.search
        return search._lander._proof.e_value, search.memory()["proof"], search.memory()["errors"]

    job_id = rig.submit(ONE)
    proven = select(WORK.c.id).where(WORK.c.purpose == Purpose.PROVE, WORK.c.state == WorkState.DONE)
    rig.until(lambda: len(rig.rows(proven)) >= 6)
    early = rig.next_claim(Purpose.PROVE)
    for later in rig.queued():  # they must wait for their turn, before the restart and after it
        rig.perform(later)
    rig.until(lambda: not rig.rows(work.UNSEEN), working=False)
    before = proof()
    assert before[0] != pytest.approx(1)
    rig.crash()
    assert proof() == before
    rig.complete(early)
    rig.finish(job_id)
    assert "fix" in rig.branch(job_id)


def test_a_keep_shows_the_diff_of_its_own_commit_where_keeps_share_an_edit(rig):
    def propose(rules, brief):
        return mend_the_weakness(rules if "shared" in rules else f"shared\n.\n.\n{rules}", brief)

    rig.propose = propose
    job_id = rig.submit()
    rig.finish(job_id)
    keeps = [row for row in rig.experiments(job_id) if row.branch_commit]
    assert len(keeps) > 1 and sum("+shared" in row.diff for row in keeps) == 1
    for row in keeps:
        assert (
            row.diff.partition("@@")[2].strip() == rig.git(job_id, "show", row.branch_commit).partition("@@")[2].strip()
        )
