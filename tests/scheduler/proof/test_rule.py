from collections import Counter
from itertools import count
from random import Random
from typing import NamedTuple

import pytest

from farm.job.spec import AcceptSpec
from farm.words import Split
from scheduler.proof.rule import Proof, Terms, Verdict
from scheduler.proof.sample import Sampler

SPLITS = (Split.HELD_IN, Split.HELD_OUT)


class Run(NamedTuple):
    score: float | None
    metrics: dict[str, float] = {}


def verdict(run, seed=0, *, noisy=(), maximise=True, margin=None, split=Split.HELD_OUT, **rule):
    """`run(dice, fixture, changed)` gives a Run. Fixtures 0 to 3 are held-in, and 4 to 7 held-out."""
    terms = Terms(0.025, 0.5, 1, split, dict.fromkeys(SPLITS, 4), 32, 60, margin, list(noisy))
    proof, dice = Proof(AcceptSpec(**rule), terms, maximise=maximise), Random(seed)
    samplers = {
        split: Sampler(dict.fromkeys(range(4 * at, 4 * at + 4), 1), str(seed)) for at, split in enumerate(SPLITS)
    }
    for pairs in count():
        if (found := proof.verdict()) is not Verdict.OPEN:
            return found
        assert pairs < 300
        split = None if proof.suspects else min(proof.wanted(), key=proof.pairs)
        fixture = samplers[split].draw(proof.pairs(split)) if split else proof.suspects[0]
        proof.take(split, fixture, run(dice, fixture, False), run(dice, fixture, True))


def verdicts(run, **options):
    return Counter(verdict(run, seed, **options) for seed in range(100))


@pytest.mark.parametrize(
    ("inside", "outside", "rule", "expected"),
    [
        (1, 1, {}, Verdict.PROVEN),
        (0.3, 0.3, {"min_delta": 0.3}, Verdict.PROVEN),
        (0.29, 0.3, {"min_delta": 0.3}, Verdict.TOO_SMALL),
        (1, 0, {}, Verdict.UNDECIDED),
        (1, -0.1, {}, Verdict.WORSE),
        (-0.1, 1, {}, Verdict.WORSE),
    ],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_each_split_has_its_say(inside, outside, rule, expected, sign):
    def run(dice, fixture, changed):
        return Run(sign * (8.4 + changed * (inside if fixture < 4 else outside)))

    assert verdict(run, maximise=sign > 0, **rule) is expected


@pytest.mark.parametrize(("loss", "least", "most"), [(0, 85, 100), (0.3, 0, 5)])
def test_a_gain_on_held_in_alone_passes_only_if_held_out_holds(loss, least, most):
    def run(dice, fixture, changed):
        return Run(dice.gauss(changed * (0.4 if fixture < 4 else -loss), 0.3))

    assert least <= verdicts(run, noisy=[""], split=Split.HELD_IN)[Verdict.PROVEN] <= most


def test_the_mean_that_is_shown_is_judged_and_not_the_share_of_fixtures_that_gain():
    def run(dice, fixture, changed):
        seconds, factor = (100, 1.2) if fixture % 4 == 0 else (1, 0.6)
        return Run(seconds * factor**changed * dice.gauss(1, 0.01))

    assert not verdicts(run, maximise=False, noisy=[""])[Verdict.PROVEN]


def test_a_change_that_is_far_slower_on_one_run_in_eight_seldom_passes():
    def run(dice, fixture, changed):
        return Run(dice.gauss(1, 0.02) * ((4 if dice.random() < 1 / 8 else 0.1) if changed else 0.2))

    assert verdicts(run, maximise=False, noisy=[""])[Verdict.PROVEN] <= 10


@pytest.mark.parametrize(("rise", "least", "most"), [(0, 90, 100), (10, 0, 0)])
def test_a_guard_allows_for_noise(rise, least, most):
    def run(dice, fixture, changed):
        return Run(changed, {"mb": dice.gauss(100 + rise * changed, 5)})

    assert least <= verdicts(run, noisy=["mb"], guards={"mb": "<= baseline"})[Verdict.PROVEN] <= most


def test_a_crash_on_one_fixture_fails_the_change_and_a_flaky_evaluator_does_not():
    assert verdict(lambda dice, fixture, changed: Run(None if changed and fixture == 6 else changed)) is Verdict.FAILS
    flaky = verdicts(lambda dice, fixture, changed: Run(None if dice.random() < 0.01 else changed))
    assert flaky[Verdict.PROVEN] >= 95


@pytest.mark.parametrize(("loss", "expected"), [(0, Verdict.PROVEN), (0.01, Verdict.WORSE)])
def test_a_simplification_passes_at_the_same_score_and_never_at_a_loss(loss, expected):
    assert verdict(lambda dice, fixture, changed: Run(5 - loss * changed), margin=0.5) is expected


def test_a_lot_draws_every_fixture_once_before_any_twice_and_heavy_ones_more_often():
    assert sorted(map(Sampler(dict.fromkeys(range(9), 1), "seed").draw, range(9))) == list(range(9))
    assert 850 < sum(map(Sampler({0: 1, 1: 9}, "seed").draw, range(1000))) < 950
