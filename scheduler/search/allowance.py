"""How jobs under one cap divide it: each in turn gets what takes it to a proof, and the others wait.

It is pure, so it runs on the virtual clock too.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf

from farm.job.forecast import trials_needed
from farm.words import Split
from scheduler.search.search import Search

CANDIDATES = 3  # among which one is likely to help. A job that starts from a sibling's change needs only that one


@dataclass(frozen=True, slots=True)
class Prices:
    proof: float  # with the baseline
    candidate: float

    @classmethod
    def of(cls, search: Search) -> "Prices":
        budget, history = search.budget, search.history
        pass_fail = history.pass_fail and history.top > history.bottom  # scores that are all 0 may be of any kind
        fixed, each = trials_needed(len(history.fixtures[Split.HELD_IN]), pass_fail=pass_fail)
        return cls(fixed * budget.trial_usd, budget.proposal_usd + each * budget.trial_usd)


FREE = Prices(0, 0)


@dataclass(slots=True)
class Share:
    """One job under the cap."""

    spent: float = 0
    limit: float = inf  # its own cap
    keeps: int = 0  # gains on different metrics cannot be compared, so proven changes stand for them
    promising: bool = False  # it has changes that wait for a proof
    prices: Prices | None = None  # unknown before its first trial
    explores: bool = False  # it began with no idea from a sibling
    used_up: bool = False  # it has spent its part, and would go on with what the others leave
    running: bool = True

    @property
    def keeps_per_usd(self) -> float:
        return self.keeps / self.spent if self.spent else 0


def allowances(usd_left: float, jobs: Mapping[int, Share]) -> dict[int, float]:
    """What each may still spend, given `jobs` in their order. One that is left out waits; if all are, they end."""
    queue = {key: job for key, job in jobs.items() if job.running and not job.used_up}
    has_ideas = any(job.keeps for key, job in jobs.items() if key not in queue)
    needs = _needs(jobs, has_ideas=has_ideas)
    owed = {key: max(0, needs[key] - job.spent) for key, job in queue.items()}
    funded: dict[int, Share] = {}
    spare = usd_left
    for key, job in queue.items():
        if owed[key] <= max(0, spare):
            funded[key], spare = job, spare - owed[key]
    if len(funded) < len(queue) and not has_ideas:  # what the first finds may make all the others cheaper
        first = next((key for key in funded if jobs[key].prices != FREE), None)
        funded = {key: job for key, job in funded.items() if key == first or job.prices == FREE}
    if funded:
        least = _needs(jobs, has_ideas=True)
        kept_back = sum(max(0, least[key] - job.spent) for key, job in queue.items() if key not in funded)
        return _divide(max(0, usd_left - kept_back), funded, needs)
    # The rest goes to one job at a time that has begun, or to a first trial, which tells the price.
    begun = [key for key, job in jobs.items() if job.running and (job.spent or job.used_up or needs[key] == inf)]
    begun.sort(key=lambda key: (not jobs[key].promising, -jobs[key].keeps_per_usd))
    return {key: max(0, usd_left) for key in begun[:1]}


def _needs(jobs: Mapping[int, Share], *, has_ideas: bool) -> dict[int, float]:
    """A job with no prices yet is taken to be as dear as the dearest."""
    known = [job.prices for job in jobs.values() if job.prices]
    dearest = max(known, key=lambda prices: prices.proof, default=None)

    def need(job: Share) -> float:
        if not (prices := job.prices or dearest):
            return inf
        return min(job.limit, prices.proof + prices.candidate * (1 if has_ideas and not job.explores else CANDIDATES))

    return {key: need(job) for key, job in jobs.items()}


def _divide(usd_left: float, jobs: Mapping[int, Share], needs: Mapping[int, float]) -> dict[int, float]:
    """Each job's total is in proportion to its weight, but no less than its need and no more than its own cap.

    Weights run from 1 to 2, by keeps per dollar. A job with a proof to pay for has the top one.
    """
    best = max(job.keeps_per_usd for job in jobs.values()) or 1
    weights = {key: 2 if job.promising else 1 + job.keeps_per_usd / best for key, job in jobs.items()}

    def at(level: float) -> dict[int, float]:
        totals = {key: min(max(level * weights[key], needs[key]), job.limit) for key, job in jobs.items()}
        return {key: max(0, total - jobs[key].spent) for key, total in totals.items()}

    low, high = 0.0, usd_left + sum(job.spent for job in jobs.values())
    while high - low > 1e-9 * (1 + high):
        middle = (low + high) / 2
        low, high = (middle, high) if sum(at(middle).values()) <= usd_left else (low, middle)
    return at(low)
