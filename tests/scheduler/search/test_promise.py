import pytest

from benchmarks.search.virtual import Limits, VirtualFarm
from benchmarks.search.worlds import CLIMATES, World
from farm.words import Outcome
from tests.scheduler.search.scripted import IDLE, Scripted


@pytest.mark.parametrize("slots", [1, 16])
def test_idle_changes_are_seldom_kept(slots):
    farms = [Scripted(IDLE[:40], lambda _, f, dice: dice.gauss(f, 0.3), seed=s, slots=slots).run() for s in range(20)]
    assert sum(bool(farm.kept) for farm in farms) <= 1


def test_a_lucky_score_is_not_kept_and_never_becomes_the_bar():
    lucky = iter([0.9])

    def score(names, fixture, dice):
        if "real" in names:
            return dice.gauss(0.7, 0.02)
        return next(lucky, dice.gauss(0.5, 0.02)) if "lucky" in names else dice.gauss(0.5, 0.02)

    farm = Scripted(["lucky", "real"], score, splits=(1, 0, 0), slots=1).run()
    assert farm.kept == ["real"]
    assert farm.search.scoreboard().best.held_in.mean == pytest.approx(0.7, abs=0.05)


def test_failing_the_same_way_twice_does_not_show_a_deterministic_evaluator():
    def score(names, fixture, dice):
        return float(fixture > 0 or dice.random() < 0.3)

    assert sum(bool(Scripted(IDLE[:10], score, seed=seed).run().kept) for seed in range(20)) <= 1


@pytest.mark.parametrize("noise", [0, 0.1])
def test_of_two_gains_that_clash_one_lands(noise):
    def score(names, fixture, dice):
        return 1.2345 + fixture + {0: 0, 1: 1, 2: -1}[len(names)] + dice.gauss(0, noise)

    for seed in range(5):
        assert len(Scripted(["a", "b"], score, seed=seed, slots=8).run().kept) == 1


def test_a_second_edit_with_the_same_gain_seldom_rides_along():
    def score(names, fixture, dice):
        return bool(names) + dice.gauss(0, 0.2)

    kept = [len(Scripted(["a", "b", "c"], score, seed=seed, slots=8).run().kept) for seed in range(40)]
    assert min(kept) == 1 and kept.count(1) >= 36


@pytest.mark.parametrize(("held_out_gain", "kept"), [(0, []), (1, ["lookup"])])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_gain_must_show_on_held_out(held_out_gain, kept, noise):
    def score(names, fixture, dice):
        return 1.2345 + len(names) * (1 if fixture < 4 else held_out_gain) + dice.gauss(0, noise)

    assert Scripted(["lookup"], score).run().kept == kept


def test_a_flaky_evaluator_costs_few_gains():
    def score(names, fixture, dice):
        return Outcome.CRASHED if dice.random() < 0.01 else len(names) + dice.gauss(0, 0.2)

    assert sum(len(Scripted("abc", score, seed=seed).run().kept) for seed in range(30)) >= 87


@pytest.mark.parametrize("hard", [3, 7])
def test_a_change_that_crashes_on_one_fixture_is_not_kept(hard):
    def score(names, fixture, dice):
        return Outcome.CRASHED if names and fixture == hard else len(names) + dice.gauss(0, 0.1)

    assert not any(Scripted("a", score, seed=seed).run().kept for seed in range(10))


@pytest.mark.parametrize("name", CLIMATES)
def test_every_kind_of_world_is_climbed_with_little_luck(name):
    outcomes = [VirtualFarm(World(CLIMATES[name], seed), Limits(16, 40, runs=5000)).play() for seed in range(3)]
    assert sum(outcome.gain for outcome in outcomes) / 3 > 0.2
    assert sum(outcome.false_landings for outcome in outcomes) <= 1


def race(world, seeds):
    return [VirtualFarm(World(CLIMATES[world], seed), Limits(goal=0.7, runs=4000)).play() for seed in seeds]


def test_a_tip_whose_proof_could_not_tell_is_tried_again():
    assert all(outcome.gain >= 0.7 for outcome in race("one timing", range(200, 215)))


def test_lucky_passes_seldom_keep_a_change_or_stall_a_job():
    outcomes = race("pass/fail", range(200, 220))
    assert sum(outcome.gain >= 0.7 for outcome in outcomes) >= 17
    assert sum(outcome.false_keeps for outcome in outcomes) <= 12
