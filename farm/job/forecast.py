"""What a job is likely to need, from a few runs of its baseline."""

from dataclasses import dataclass
from math import sqrt
from statistics import fmean, stdev, variance

from farm.job.limits import SMALL_SPLIT
from farm.job.spec import JobSpec
from farm.model.roles import called_models

# On the benchmark's worlds, where trials cost money. A free job takes more, as it can afford to look closer.
TRIALS_PER_SCORED_CANDIDATE = 8
TRIALS_PER_PASS_FAIL_CANDIDATE = 35  # most of them find fresh failures to show, or look for side effects
FREE_TRIALS_FACTOR = 3
SMALLEST_EFFECT = 1.5  # in standard deviations of one run: what one proof shows in about 15 pairs
PROOF_EVIDENCE = 9  # a proof takes about so many pairs, times a pair's mean square over the squared gain
SPREAD = (0.4, 2.5)  # of the forecast, between which most simulated jobs end; see tests/farm/job/test_forecast.py


@dataclass(frozen=True, slots=True)
class Forecast:
    noise: float | None  # the standard deviation of one run; None without a repeat
    smallest_gain: float | None  # in the mean, and of several changes together, that is likely to be proven
    smallest_share: float  # of the fixtures, that they must help
    trials: int
    usd: float
    minutes: float
    pass_fail: bool
    candidates: int
    trials_per_candidate: int


def trials_needed(fixtures: int, *, pass_fail: bool) -> tuple[int, int]:
    """For the baseline and a proof, and for each candidate, in a paid job with so many held-in fixtures."""
    proof = min(_proof_pairs(fixtures), 8 * SMALL_SPLIT) if pass_fail else SMALL_SPLIT / 2
    each = TRIALS_PER_PASS_FAIL_CANDIDATE if pass_fail else TRIALS_PER_SCORED_CANDIDATE
    return round(2 * min(fixtures, SMALL_SPLIT) + 1.5 * proof), each


def _proof_pairs(rows: int) -> int:
    return 2 * max(rows, SMALL_SPLIT)


def forecast(
    scores_by_fixture: list[list[float]], fixtures: int, seconds: float, cost_usd: float, candidates: int, slots: int
) -> Forecast:
    """`seconds` and `cost_usd` are those of one trial, and `fixtures` counts the held-in ones."""
    repeated = [scores for scores in scores_by_fixture if len(scores) > 1]
    noise = sqrt(fmean(map(variance, repeated), [len(scores) - 1 for scores in repeated])) if repeated else None
    smallest = None if noise is None else SMALLEST_EFFECT * noise
    seen = {score for scores in scores_by_fixture for score in scores}
    pass_fail = bool(seen) and seen <= {0, 1} and fixtures > 1
    share = 1 / fixtures
    if pass_fail:  # even with no noise, real edits flip about a third of the rows that are compared
        smallest = share = min(1, sqrt(PROOF_EVIDENCE / 3 / min(_proof_pairs(fixtures), 500)))
    fixed, each = trials_needed(fixtures, pass_fail=pass_fail)
    each *= 1 if cost_usd else FREE_TRIALS_FACTOR
    trials = fixed + candidates * each
    minutes = trials * seconds / max(1, slots) / 60
    return Forecast(noise, smallest, share, trials, trials * cost_usd, minutes, pass_fail, candidates, each)


def forecast_job(
    spec: JobSpec, scores_by_fixture: list[list[float]], fixtures: int, seconds: float, cost_usd: float, slots: int
) -> Forecast:
    """For the most candidates that the job will try. Where only its cap says how many, all of that goes on trials."""
    candidates = spec.stop.candidate_limit(spends=cost_usd > 0 or pays_for_models(spec))
    if cost_usd and spec.stop.candidates is None:
        fixed = forecast(scores_by_fixture, fixtures, seconds, cost_usd, 0, slots)
        affordable = int((spec.stop.usd - fixed.usd) / cost_usd / fixed.trials_per_candidate)
        candidates = max(1, min(candidates, affordable))
    return forecast(scores_by_fixture, fixtures, seconds, cost_usd, candidates, slots)


def mean_and_margin(scores_by_fixture: list[list[float]], fixtures: int) -> tuple[float, float | None]:
    """The mean over the fixtures that were run, and the half-width of a 95% interval for all held-in ones."""
    means = [fmean(scores) for scores in scores_by_fixture]
    if len(means) in (1, fixtures):
        return fmean(means), None
    if all(score in (0, 1) for scores in scores_by_fixture for score in scores):  # Agresti and Coull's interval
        rate = (sum(means) + 2) / (len(means) + 4)
        return fmean(means), 2 * sqrt(rate * (1 - rate) / (len(means) + 4))
    from scipy.special import stdtrit  # late, as it is slow to load

    return fmean(means), float(stdtrit(len(means) - 1, 0.975)) * stdev(means) / sqrt(len(means))


def pays_for_models(spec: JobSpec) -> bool:
    """Whether it calls a model that its [prices] do not make free."""
    prices = [spec.prices.get(model) for model in called_models(spec)]
    return any(not price or price.input or price.output for price in prices)
