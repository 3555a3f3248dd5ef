"""What a job is likely to need, from a few runs of its baseline."""

from dataclasses import dataclass
from math import sqrt
from statistics import variance

TRIALS_PER_CANDIDATE = 16  # screens, proofs, checks and landings together, on the benchmark's worlds
TRIALS_PER_EXACT_CANDIDATE = 8
PAIRS_AT_MOST = 36  # that a check gives to a job with few fixtures
STANDARD_ERRORS = 3  # at which a gain is more likely kept than not


@dataclass(frozen=True, slots=True)
class Forecast:
    noise: float | None  # the standard deviation of one run; None without a repeat
    smallest_gain: float | None  # in the held-in mean, that is likely to be shown
    trials: int
    usd: float
    minutes: float


def forecast(
    scores_by_fixture: list[list[float]], fixtures: int, seconds: float, cost_usd: float, candidates: int, slots: int
) -> Forecast:
    """`seconds` and `cost_usd` are those of one trial, and `fixtures` counts the held-in ones."""
    repeated = [scores for scores in scores_by_fixture if len(scores) > 1]
    noise = smallest = None
    if repeated:
        squares = sum(variance(scores) * (len(scores) - 1) for scores in repeated)
        noise = sqrt(squares / sum(len(scores) - 1 for scores in repeated))
        smallest = STANDARD_ERRORS * noise * sqrt(2 / max(PAIRS_AT_MOST, min(2 * fixtures, 400)))
    each = TRIALS_PER_EXACT_CANDIDATE if noise == 0 else TRIALS_PER_CANDIDATE
    trials = round(2 * min(fixtures, 50) + candidates * each * max(1.0, min(fixtures, 200) / 40))
    return Forecast(noise, smallest, trials, trials * cost_usd, trials * seconds / max(1, slots) / 60)
