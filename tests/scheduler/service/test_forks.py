"""A planted world with a local optimum: a shortcut gains at once, and makes the real fixes worthless."""

import pytest
from sqlalchemy import select

from farm.errors import FarmError
from farm.job import requests
from farm.messages import Trace
from farm.store.jobs import JOB, set_state, update_job
from farm.store.tables import Fixture
from farm.words import JobState, Origin, Status
from tests.scheduler.rig import BLANK, CAUSES, Rig, change_nothing, count_fixes, mend_the_weakness, with_line


def trapped(rules: str, fixture: Fixture) -> Trace:
    if "shortcut" not in rules:
        return count_fixes(rules, fixture)
    return count_fixes(BLANK, fixture).model_copy(update={"score": 1.2})


def greedy(rules: str, brief: dict) -> str:
    """Reads no advice. It takes the shortcut unless its history shows that it has tried."""
    if not brief["history"]:
        return "shortcut\n" + rules
    cause = (brief["weakness"] or {}).get("cause")
    return with_line(rules, cause, f"fix {brief['experiment']}") if cause else change_nothing(rules, brief)


def forks_of(rig: Rig, job_id: int) -> list:
    return rig.rows(select(JOB).where(JOB.c.parent_id == job_id))


@pytest.mark.parametrize(("forks", "best"), [(0, 1.2), (1, 2)])
def test_a_fork_gets_out_where_the_plain_search_stalls(rig, forks, best):
    rig.evaluate, rig.propose = trapped, greedy
    job_id = rig.submit(f"[stop]\ncandidates = 30\nplateau = 4\nforks = {forks}")
    job = rig.finish(job_id)
    assert job.scores.best.held_out.mean == pytest.approx(best)
    assert len(rig.proposals) <= 30
    assert len(forks_of(rig, job_id)) == forks
    rules = rig.git(job_id, "show", "farm/job/best:rules.txt")
    assert ("shortcut" in rules, rules.count("fix")) == ((False, len(CAUSES)) if forks else (True, 0))
    if forks:
        assert rig.git(job_id, "show", "farm/job-fork1/best:rules.txt") == rules
        assert [row.status for row in rig.experiments(job_id) if row.origin == Origin.FORK] == [Status.KEEP]
        result = next(row for row in rig.experiments(job_id) if row.origin == Origin.FORK)
        assert {row.parent for row in rig.experiments(job_id)[result.number + 1 :]} == {result.number}
        assert any("wrong turn" in order.standing for order in rig.proposals)


def test_a_fork_from_a_discard_has_its_own_branch_and_must_beat_the_best(rig):
    def propose(rules: str, brief: dict) -> str:
        if brief["fork"]:
            return mend_the_weakness(rules, brief)
        return rules.replace("]\n", "]\nfix\n") if brief["experiment"] == 2 else change_nothing(rules, brief)

    rig.worker, rig.propose = rig.add_worker("first", 1), propose
    job_id = rig.submit("[stop]\ncandidates = 2")
    best = rig.finish(job_id).branch_commit
    with pytest.raises(FarmError, match="no candidates left"):
        requests.add_fork(rig.db, rig.job(job_id), 1)
    rig.submit_again(job_id, "candidates = 2", "candidates = 4")
    requests.add_fork(rig.db, rig.job(job_id), 1, "One cause at a time.")
    rig.until(lambda: forks_of(rig, job_id))
    rig.crash()
    job = rig.finish(job_id)
    assert job.branch_commit == best
    assert "forks took 1 of the candidates" in job.reason
    assert [row.status for row in rig.experiments(job_id) if row.origin == Origin.FORK] == [Status.DISCARD]
    assert len(rig.proposals) == 4
    assert "One cause at a time." in rig.proposals[2].standing
    subjects = rig.git(job_id, "log", "--format=%s", "main..farm/job-fork1/best").splitlines()
    assert subjects == ["Edit 1", "Start job-fork1 from experiment 1"]
    assert "remark 1" in rig.git(job_id, "show", "farm/job-fork1/best:rules.txt")


def test_a_fork_knows_what_its_parents_commands_cost_and_ends_with_it(rig):
    job_id = rig.submit()
    with rig.db.write() as conn:
        update_job(conn, job_id, reported_costs={"command": [3, 0.5]})
    requests.add_fork(rig.db, rig.job(job_id), 0)
    rig.until(lambda: forks_of(rig, job_id) and rig.job(job_id).owner, working=False)
    assert forks_of(rig, job_id)[0].reported_costs == {"command": [3, 0.5]}
    with rig.db.write() as conn:
        set_state(conn, job_id, JobState.CANCELLED)
    rig.until(lambda: rig.is_over(job_id), working=False)
    assert rig.finish(forks_of(rig, job_id)[0].id).state == JobState.CANCELLED
