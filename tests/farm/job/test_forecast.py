from random import Random
from statistics import fmean

import pytest

from benchmarks.search.virtual import Limits, VirtualFarm
from benchmarks.search.worlds import CLIMATES, World
from farm.job.forecast import SPREAD, forecast, forecast_job, mean_and_margin
from farm.job.spec import JobSpec
from tests.scheduler.search.scripted import Scripted


def test_a_forecast_pools_the_noise_within_fixtures():
    expected = forecast([[1, 3], [11, 13], [99]], 3, seconds=60, cost_usd=0.5, candidates=10, slots=4)
    assert expected.noise == pytest.approx(2**0.5)
    assert (expected.usd, expected.minutes) == (expected.trials / 2, expected.trials / 4)
    assert forecast([[1], [2]], 2, 1, 0, 10, 1).noise is None


@pytest.mark.parametrize(
    ("settings", "trial_usd", "candidates"),
    [
        ({"propose": {"command": "true"}}, 0, 30),
        ({"propose": {"model": "mine"}, "prices": {"mine": {"input": 0, "output": 0}}}, 0, 30),
        ({}, 0, 1000),
        ({"propose": {"command": "true"}}, 0.01, 308),
        ({}, 5, 1),
        ({"stop": {"candidates": 7}}, 5, 7),
    ],
)
def test_a_jobs_forecast_is_for_the_candidates_that_it_may_try(settings, trial_usd, candidates):
    spec = JobSpec(name="job", goal="Gain.", edit=["a"], evaluate={"run": "true"}, **settings)
    expected = forecast_job(spec, [[1, 3]], 3, 1, trial_usd, 1)
    assert expected.candidates == candidates
    if candidates == 308:
        assert expected.usd <= spec.stop.usd < expected.usd + trial_usd * expected.trials_per_candidate


@pytest.mark.parametrize("fixtures", [1, 12, 200])
def test_the_smallest_gain_is_kept_more_often_than_not_and_a_fifth_of_it_is_not(fixtures):
    smallest = forecast([[0, 2**0.5]], fixtures, 1, 0, 10, 1).smallest_gain

    def kept(gain, seed):
        def score(names, fixture, dice):
            return fixture % 3 + gain * len(names) + dice.gauss(0, 1)

        return bool(Scripted(["good"], score, splits=(fixtures, fixtures * (fixtures > 1), 0), seed=seed).run().kept)

    assert sum(kept(smallest, seed) for seed in range(40)) > 20 > sum(kept(smallest / 5, seed) for seed in range(40))


def test_a_change_that_helps_the_smallest_share_of_a_table_is_kept_more_often_than_not():
    share = forecast([[1, 1]], 500, 1, 0, 10, 1).smallest_share

    def kept(seed):
        def score(names, fixture, dice):
            fails = not names and Random(f"{seed} {fixture}").random() < share
            return {"score": float(not fails), "causes": ("rare",) * fails}

        return bool(Scripted(["good"], score, splits=(500, 500, 0), seed=seed).run().kept)

    assert sum(map(kept, range(20))) > 10


@pytest.mark.parametrize("usd", [0, 0.01])
@pytest.mark.parametrize(("name", "repeats"), [("default", [[7.2, 6.9, 7.4, 7.0]]), ("pass/fail", [[0, 1, 1, 0]])])
def test_a_jobs_trials_lie_within_the_forecasts_spread(name, repeats, usd):
    climate = CLIMATES[name]
    farms = [
        VirtualFarm(World(climate, seed), Limits(8, 30), trial_usd=usd, proposal_usd=10 * usd) for seed in range(3)
    ]
    for farm in farms:
        farm.play()
    expected = forecast(repeats, climate.held_in, 1, usd, 30, 8).trials
    assert SPREAD[0] < fmean(farm.runs for farm in farms) / expected < SPREAD[1]


def test_the_margin_of_a_few_fixtures_is_students():
    scores = [[2], [4], [6], [8]]
    assert mean_and_margin(scores, 100) == pytest.approx((5, 3.182 * 2.582 / 2), rel=1e-3)
    assert mean_and_margin(scores, 4) == (5, None)
