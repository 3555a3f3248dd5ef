"""The bet's error rate on scores of any shape, and the error budget's."""

from math import sqrt
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.proof.bet import ERROR_RATE, Bet, ErrorBudget

SCORES = {
    "normal": lambda dice, when: dice.gauss(0, 1),
    "skewed": lambda dice, when: dice.expovariate(1),
    "heavy-tailed": lambda dice, when: -dice.paretovariate(1.1),
    "tied": lambda dice, when: float(dice.random() < 0.9),
    "drifting": lambda dice, when: when + dice.gauss(0, 0.1),
    "ever noisier": lambda dice, when: dice.gauss(0, 1.2**when),
}


def play(bet, score, dice, pairs, gain=0):
    """Which commit runs first is drawn by lot, as in a job."""
    for pair in range(pairs):
        first = dice.randrange(2)
        bet.take(gain + score(dice, 2 * pair + first) - score(dice, 2 * pair + 1 - first))
        if bet.won:
            return True
    return False


@pytest.mark.parametrize("shape", SCORES)
@pytest.mark.parametrize(("expected", "square"), [(0, 0), (1, 2), (0.001, 0.00001)])
def test_an_equal_commit_wins_at_most_as_often_as_alpha_whatever_was_expected(shape, expected, square):
    wins = sum(play(Bet(0.1, 30, expected, square), SCORES[shape], Random(seed), 30) for seed in range(400))
    assert wins <= 0.1 * 400 + 1.65 * sqrt(400 * 0.1 * 0.9)


@pytest.mark.parametrize("shape", ["normal", "skewed", "drifting"])
def test_a_gain_of_one_standard_deviation_is_shown(shape):
    assert sum(play(Bet(0.025, 40, 1, 3), SCORES[shape], Random(seed), 40, gain=1) for seed in range(100)) >= 90


def test_many_small_gains_do_not_outweigh_a_larger_loss():
    bet = Bet(0.025, 40)
    for gain in [0.1] * 3 + [-4] + [0.1] * 36:
        bet.take(gain)
    assert not bet.won


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(-1000, 1000), max_size=40), st.sampled_from([2.0**-30, 2.0**30]))
def test_the_unit_of_a_score_changes_nothing_and_the_capital_is_never_all_lost(gains, unit):
    one, other = Bet(0.05, 40), Bet(0.05, 40)
    for gain in gains:
        one.take(gain)
        other.take(gain * unit)
    assert one.e_value == pytest.approx(other.e_value) and one.e_value > 0


def test_a_climb_that_offers_its_luckiest_changes_for_ever_fools_few_jobs():
    def fooled(dice):
        errors = ErrorBudget()
        for _ in range(25):
            luckiest = max(dice.gauss(0, 1) for _ in range(20))
            bet = Bet(alpha := errors.alpha(), 12, luckiest, luckiest**2 + 2)
            if play(bet, SCORES["normal"], dice, 12):
                return True
            errors.pay(alpha, bet.e_value)
        return False

    assert sum(fooled(Random(seed)) for seed in range(300)) <= ERROR_RATE * 300


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.none() | st.floats(0, 5), st.booleans()), max_size=30))
def test_the_error_budget_is_never_overdrawn(proofs):
    errors = ErrorBudget()
    for e_value, last in proofs:
        alpha = errors.alpha(last=last)
        assert 0 <= alpha <= ERROR_RATE
        if e_value is None:
            errors.earn()
        else:
            errors.pay(alpha, e_value)
        assert errors.spent <= ERROR_RATE * max(1, errors.landings) + 1e-12
