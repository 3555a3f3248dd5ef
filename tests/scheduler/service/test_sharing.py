"""Jobs under one cap, and jobs of one repo."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.job.requests import EXPERIMENT
from farm.job.submit import submit
from farm.store.database import now
from farm.store.jobs import set_state
from farm.store.spend import add_budget, charge
from farm.words import JobState
from scheduler.briefs.ideas import ParkingLot
from scheduler.briefs.siblings import SiblingIdeas
from scheduler.search.allowance import CANDIDATES, FREE, Prices, Share, allowances
from tests.scheduler.rig import change_nothing, count_fixes, job_files

JOB = 'goal = "Raise it."\nedit = ["n"]\n[evaluate]\nrun = "cat n"\n[propose]\ncommand = "true"\n'


def two_jobs(db, make_repo):
    repo = make_repo({"a.toml": JOB, "b.toml": JOB, "n": "1"})
    return [submit(db, repo / name) for name in ("a.toml", "b.toml")]


PRICES = Prices(proof=8, candidate=4)  # a job needs $20 by itself, and $12 with a sibling's idea


def parts(usd_left, *jobs):
    return {key: round(usd, 6) for key, usd in allowances(usd_left, dict(enumerate(jobs))).items()}


def test_money_goes_where_it_buys_most_and_to_waiting_proofs():
    jobs = [Share(5, 99, keeps, promising, FREE) for keeps, promising in ((2, 0), (1, 0), (0, 0), (0, 1))]
    assert list(parts(45, *jobs).values()) == [15, 10, 5, 15]


def test_what_a_job_may_not_spend_goes_to_the_others():
    assert parts(20, Share(limit=4, prices=FREE), Share(prices=FREE)) == {0: 4, 1: 16}


def test_one_job_finds_the_price_and_all_run_if_the_cap_pays_for_all():
    assert parts(60, Share(), Share(), Share()) == {0: 60}
    assert parts(59, Share(1, prices=PRICES), Share(), Share()) == {0: 19, 1: 20, 2: 20}


def test_under_a_short_cap_the_first_goes_alone_with_all_that_the_others_can_do_without():
    assert parts(49, Share(1, prices=PRICES), Share(), Share()) == {0: 25}
    assert parts(29, Share(1, prices=PRICES), Share(), Share()) == {0: 19}
    assert parts(9, Share(1, prices=PRICES), Share(), Share()) == {0: 9}


def test_jobs_that_have_an_idea_to_start_from_run_together_as_far_as_the_cap_reaches():
    first = Share(25, keeps=1, prices=PRICES, running=False)
    assert parts(25, first, Share(), Share(), Share()) == {1: 12, 2: 12}
    assert parts(25, replace(first, keeps=0), Share(), Share(), Share()) == {1: 20}
    assert parts(25, first, Share(4, prices=PRICES, explores=True), Share()) == {1: 16}
    assert parts(11, first, Share(), Share()) == {}


def test_a_free_job_does_not_wait():
    assert parts(20, Share(1, prices=PRICES), Share(), Share(prices=FREE)).keys() == {0, 2}


def test_what_is_left_at_the_end_goes_to_the_job_that_gained_most_for_its_money():
    done = [Share(20, keeps=keeps, prices=PRICES, explores=True, used_up=True) for keeps in (1, 2)]
    assert parts(30, *done, Share(5, prices=PRICES)) == {2: 30}
    assert parts(30, *done) == {1: 30}
    assert parts(3, replace(done[0], promising=True), done[1]) == {0: 3}


SHARES = st.builds(
    Share,
    spent=st.integers(0, 30),
    keeps=st.integers(0, 3),
    promising=st.booleans(),
    prices=st.sampled_from([FREE, PRICES, Prices(30, 5)]),
    explores=st.booleans(),
)


@given(st.lists(SHARES, min_size=1, max_size=8), st.integers(0, 99))
def test_no_job_starves_under_a_cap_that_pays_for_all(jobs, more):
    needs = [max(0, job.prices.proof + CANDIDATES * job.prices.candidate - job.spent) for job in jobs]
    funded = parts(sum(needs) + more, *jobs)
    assert all(funded[key] >= need - 1e-4 for key, need in enumerate(needs))
    assert sum(funded.values()) == pytest.approx(sum(needs) + more, abs=1e-4)


@given(st.lists(st.builds(replace, SHARES, used_up=st.booleans(), running=st.booleans())), st.integers(0, 200))
def test_money_is_never_promised_twice_nor_left_while_a_job_that_has_begun_waits(jobs, usd_left):
    funded = parts(usd_left, *jobs)
    assert sum(funded.values()) <= usd_left + 1e-4
    assert all(jobs[key].running for key in funded)
    assert funded or not any(job.running and job.spent for job in jobs)


def under_one_cap(rig, make_repo, usd, *stops):
    """Jobs of one repo, whose trials cost $0.10."""
    files = job_files()
    jobs = {f"{name}.toml": job_files(f"[stop]\n{stop}")["job.toml"] for name, stop in zip("abc", stops, strict=False)}
    repo, complete = make_repo(files | jobs), rig.complete

    def paying(claim):
        with rig.db.write() as conn:
            charge(conn, claim.job_id, "run", 0.1 * len(getattr(claim.order, "commits", ())))
        complete(claim)

    rig.complete, rig.evaluate = paying, lambda *run: count_fixes(*run).model_copy(update={"cost_usd": 0.1})
    with rig.db.write() as conn:
        budget = add_budget(conn, usd)
    return [submit(rig.db, repo / name, budget_id=budget).id for name in jobs]


def test_jobs_take_turns_and_the_second_begins_with_what_the_first_found(rig, make_repo):
    first, second, third = under_one_cap(rig, make_repo, 10.5, "", "", "")
    rig.until(lambda: "shared cap" in rig.job(second).waiting)
    rig.until(lambda: rig.job(first).scores.keeps)
    assert rig.job(second).scores.proposals == 0
    rig.crash()
    asked = len(rig.proposals)
    jobs = [rig.finish(job) for job in (first, second, third)]
    assert [bool(job.scores.keeps or job.scores.next) for job in jobs] == [True, True, False]
    assert "+fix" in next(order.brief["idea"] for order in rig.proposals[asked:] if order.brief["experiment"] == 1)
    assert "of the $10.50 in the shared cap" in jobs[2].reason
    assert sum(job.spent_usd for job in jobs) <= 10.5


def test_every_job_lands_under_a_cap_that_pays_for_all(rig, make_repo):
    jobs = [rig.finish(job) for job in under_one_cap(rig, make_repo, 36, "", "", "")]
    assert all(job.scores.keeps for job in jobs)
    assert sum(job.spent_usd for job in jobs) <= 36


def test_a_paused_job_gives_up_its_turn(rig, make_repo):
    first, second = under_one_cap(rig, make_repo, 8, "", "")
    rig.until(lambda: "shared cap" in rig.job(second).waiting)
    with rig.db.write() as conn:
        set_state(conn, first, JobState.PAUSED)
    rig.until(lambda: rig.job(second).scores.proposals)
    assert rig.job(first).state == JobState.PAUSED


def test_a_job_that_has_used_its_part_goes_on_with_what_its_sibling_leaves(rig, make_repo):
    rig.propose = change_nothing
    rig.add_worker("second", 12)  # the sibling's work is never done, and must not fill all the slots
    first, second = under_one_cap(rig, make_repo, 16, "plateau = 99", "")
    queued, rig.queued = rig.queued, lambda: queued(first)
    rig.until(lambda: rig.job(first).spent_usd > 2 and rig.job(first).waiting)
    part = rig.job(first).spent_usd
    with rig.db.write() as conn:
        set_state(conn, second, JobState.CANCELLED)
    assert part <= 8 < rig.finish(first).spent_usd <= 16


def test_a_kept_change_is_offered_once_to_a_sibling_on_the_same_weakness(db, make_repo):
    (teacher, pupil), (stranger, _) = two_jobs(db, make_repo), two_jobs(db, make_repo)
    with db.write() as conn:
        for number, status in enumerate(("discard", "keep")):
            row = {"job_id": teacher.id, "number": number, "origin": "proposal", "status": status, "weakness": "vague"}
            words = {"description": f"A {status}", "diff": "+Be exact.", "reason": "held-out rose"}
            conn.execute(EXPERIMENT.insert().values(**row, **words, created_at=now(conn)))

        def idea(lot, number, weakness="vague"):
            return lot.offer(conn, number, stuck=False, weaknesses=["slow", weakness]).idea

        lot = ParkingLot(pupil.id)
        assert not any([idea(ParkingLot(teacher.id), 1), idea(ParkingLot(stranger.id), 1), idea(lot, 1, "long")])
        offered = idea(lot, 2)
        assert "A keep" in offered and "+Be exact." in offered and "held-out" not in offered
        assert idea(lot, 3) is None
        lot.save(conn, 0)
        assert idea(ParkingLot(pupil.id), 4) is None  # as after a restart


@pytest.mark.parametrize(("held_out", "offered"), [("y", True), ("x", False)])
def test_nothing_is_offered_whose_author_saw_what_this_job_holds_out(db, make_repo, held_out, offered):
    def job(inside, outside):
        return f'{JOB}[fixtures]\nheld_in = "{inside}/*"\nheld_out = "{outside}/*"\n'

    files = {"a.toml": job("x", "y"), "b.toml": job("z", held_out), "n": "1", "x/1": "ex", "y/2": "why", "z/3": "zed"}
    repo = make_repo(files)
    teacher, pupil = (submit(db, repo / name) for name in ("a.toml", "b.toml"))
    with db.write() as conn:
        row = {"job_id": teacher.id, "number": 1, "origin": "proposal", "status": "keep", "weakness": "vague"}
        conn.execute(EXPERIMENT.insert().values(**row, description="", diff="", created_at=now(conn)))
        assert bool(ParkingLot(pupil.id).offer(conn, 1, stuck=False, weaknesses=["vague"]).idea) == offered


def test_one_idea_holds_all_that_has_helped_but_no_copy_of_another_job_s_change(db, make_repo):
    repo = make_repo({"a.toml": JOB, "b.toml": JOB, "c.toml": JOB, "n": "1"})
    first, second, third = (submit(db, repo / f"{name}.toml") for name in "abc")
    with db.write() as conn:

        def helped(job, number, status, description):
            row = {"job_id": job.id, "number": number, "origin": "proposal", "status": status, "weakness": "vague"}
            conn.execute(EXPERIMENT.insert().values(**row, description=description, created_at=now(conn)))

        helped(first, 1, "keep", "The original")
        ideas = SiblingIdeas(second.id)
        assert ideas.offer(conn, 1, ["vague"])
        ideas.save(conn, 0)
        helped(second, 1, "keep", "The copy")
        helped(second, 2, "promising", "Another")
        idea = SiblingIdeas(third.id).offer(conn, 1, ["vague"])
    assert "The original" in idea and "Another" in idea and "The copy" not in idea
