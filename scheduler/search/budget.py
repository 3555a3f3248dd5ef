"""What a job has left, reckoned in runs, and the rules by which it stops."""

from functools import cached_property
from math import inf, sqrt

from farm.job.limits import MOST_CANDIDATES
from farm.job.spec import StopSpec
from farm.words import JobState, Origin, Status
from scheduler.search import tuning
from scheduler.search.state import HELPED, Candidate, Ending, Trial

REFUSALS_IN_A_ROW = 10
OUT_OF_MONEY = Ending(JobState.BUDGET_EXHAUSTED, "What is left of the money would not pay for one more change.")
OUT_OF_TIME = Ending(JobState.BUDGET_EXHAUSTED, "The time is used up (stop.minutes).")


class RunBudget:
    def __init__(self, rules: StopSpec) -> None:
        self.rules = rules
        self.usd_left, self.seconds_left = rules.usd, inf  # the seconds of all of its slots together
        self.trials = self.proof_trials = self.proposals = 0
        self.seconds = self._trial_usd = self._proposal_usd = 0.0

    def _forget(self) -> None:
        for name in ("is_tight", "share_of_runs", "question_limit", "proposal_runs"):
            vars(self).pop(name, None)

    def afford(self, usd_left: float) -> None:
        self.usd_left = usd_left
        self._forget()

    def keep_time(self, seconds_run: float, seconds_left: float) -> None:
        """Trials are taken to go on at their pace so far, or in half a slot if proposals have held them up."""
        self.seconds_left = seconds_left * max(0.5, self.seconds / max(1, seconds_run))
        self._forget()

    def set_rules(self, rules: StopSpec) -> None:
        self.rules = rules
        self._forget()

    def pay_trial(self, trial: Trial) -> None:
        self.trials += 1
        self._trial_usd += trial.cost_usd
        self.seconds += trial.seconds
        self._forget()

    def pay_proposal(self, usd: float) -> None:
        self.proposals += 1
        self.pay_review(usd)

    def pay_review(self, usd: float) -> None:
        """It counts as part of what a proposal costs."""
        self._proposal_usd += usd
        self._forget()

    @property
    def spent(self) -> float:
        return self._trial_usd + self._proposal_usd

    @property
    def climb_runs(self) -> int:
        return self.trials + self.proposals - self.proof_trials

    @property
    def trial_usd(self) -> float:
        return self._trial_usd / max(1, self.trials)

    @property
    def proposal_usd(self) -> float:
        return self._proposal_usd / max(1, self.proposals)

    @property
    def candidates(self) -> int:
        return self.rules.candidate_limit(spends=self.spent > 0)

    def runs_in(self, *, usd: float = inf, seconds: float = inf) -> float:
        for_money = usd / self.trial_usd if self.trial_usd else inf
        return min(for_money, seconds * self.trials / self.seconds if self.seconds else inf)

    def runs_left(self, proposals: int = 0) -> float:
        """After paying for so many proposals. The dearest call must still fit under the cap, so a little stays."""
        usd = self.usd_left - proposals * self.proposal_usd
        return (
            -inf
            if proposals and usd < 0
            else self.runs_in(usd=usd - 0.01 * (self.spent + self.usd_left), seconds=self.seconds_left)
        )

    @property
    def all_runs(self) -> float:
        """That the job's money and time pay for, from its start; infinite where they set no limit."""
        return self.runs_in(usd=self.spent + self.usd_left, seconds=self.seconds + self.seconds_left)

    @cached_property
    def is_tight(self) -> bool:
        """Whether runs cost money that the job may run out of."""
        return self.runs_in(usd=self.spent + self.usd_left) < 4 * tuning.FREE_RUNS

    @cached_property
    def share_of_runs(self) -> float:
        """The most that the job can spare for one question."""
        patient = min(tuning.FREE_RUNS, max(self.runs_in(seconds=tuning.FREE_SECONDS), tuning.FREE_RUNS / 10))
        return (self.all_runs if self.is_tight else min(self.all_runs, patient)) / tuning.QUESTIONS_PER_JOB

    @cached_property
    def question_limit(self) -> int:
        """The comparisons that one question may take: few where the job has few, or another candidate is cheap."""
        return max(
            tuning.FEWEST_COMPARISONS,
            round(min(self.share_of_runs, tuning.QUESTION_TO_CANDIDATE * (1 + self.proposal_runs))),
        )

    @cached_property
    def proposal_runs(self) -> float:
        """What another candidate costs, in runs: by its price, or as one of few."""
        most = self.share_of_runs
        price = self.runs_in(usd=self.proposal_usd) if self.trial_usd else most if self.proposal_usd else 0
        scarcity = most * tuning.QUESTIONS_PER_JOB / max(1, self.candidates) / tuning.QUESTION_TO_CANDIDATE
        return max(1, min(max(price, scarcity), most))

    @property
    def runs_per_candidate(self) -> float:
        """With its proposal's price."""
        proposal = self.proposal_usd / self.trial_usd if self.trial_usd else 0
        screens = (self.trials - self.proof_trials) / (self.proposals + tuning.PRIOR_STRENGTH)
        return proposal + min(self.question_limit, screens)

    @property
    def give_up(self) -> float:
        """The dearer another candidate is, the longer this one is worth screening."""
        return tuning.GIVE_UP / sqrt(self.proposal_runs)


class Streaks:
    """Counts discards in proposal order, up to the first candidate that is still being screened."""

    def __init__(self, first: int) -> None:
        self.streak = self.plateaus = self.refusals = self.misses = 0
        self.last_refusal = ""
        self._next = first

    def note_proposal(self, candidate: Candidate) -> None:
        """Refusals are counted as they come, or a slow screen would let them run on."""
        if candidate.status is Status.REFUSED:
            self.refusals, self.last_refusal = self.refusals + 1, candidate.reason
        elif candidate.commit:
            self.refusals = 0

    def advance(self, candidates: dict[int, Candidate], plateau: int) -> list[Candidate]:
        """Take in new verdicts, and give those whose evidence has changed."""
        marked = []
        while (candidate := candidates.get(self._next)) and (candidate.status.decided or candidate.status in HELPED):
            self._next += 1
            evidence = candidate.evidence
            before = evidence.streak, evidence.plateau
            if candidate.status in HELPED:
                self.streak = self.plateaus = self.misses = 0
            elif candidate.origin is Origin.PROPOSAL:
                self.misses += 1
                self.streak += evidence.counts
            evidence.streak, evidence.plateau = self.streak, self.streak >= plateau
            if evidence.plateau:
                self.streak, self.plateaus = 0, self.plateaus + 1
            if before != (evidence.streak, evidence.plateau):
                marked.append(candidate)
        return marked


def out_of_ideas(budget: RunBudget, streaks: Streaks, proposals: int, *, any_ran: bool) -> Ending | None:
    """The rules that stop new proposals, and let those at work finish."""
    rules, limit = budget.rules, budget.candidates
    if streaks.refusals >= REFUSALS_IN_A_ROW or (proposals >= limit and 0 < streaks.refusals == proposals):
        reason = f"The last {streaks.refusals} proposals gave nothing to run. The last: {streaks.last_refusal}"
        return Ending(JobState.COMPLETE if any_ran else JobState.FAILED, reason)
    # Where candidates are cheap, a run of bad ones is no reason to hand back most of the money.
    wasted = budget.spent * streaks.misses / max(1, proposals)
    patient = rules.plateau is None and limit == MOST_CANDIDATES and wasted < rules.usd / tuning.GENERATIONS
    if streaks.plateaus >= 2 and not patient:
        return Ending(JobState.COMPLETE, f"A double plateau: {streaks.misses} candidates in a row brought no gain.")
    if proposals >= limit:
        return Ending(JobState.BUDGET_EXHAUSTED, f"All {limit:,} candidates were tried (stop.candidates).")
    return None
