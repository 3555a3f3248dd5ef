"""Decides when a proposal is worth making, and when the job has made its last."""

from math import ceil

from farm.words import Origin, Split, Status
from scheduler.search import tuning
from scheduler.search.budget import OUT_OF_MONEY, OUT_OF_TIME, RunBudget, Streaks, out_of_ideas
from scheduler.search.climb import Climb
from scheduler.search.history import History
from scheduler.search.mine import Focus
from scheduler.search.state import REDO, Candidate, Ending, Memory, ProposalRequest, Strategies, WorkRequest
from scheduler.search.survey import Survey
from scheduler.search.tip import Tip


class Planner:
    def __init__(
        self,
        memory: Memory,
        history: History,
        tip: Tip,
        survey: Survey,
        climb: Climb,
        budget: RunBudget,
        strategies: Strategies,
    ) -> None:
        self._memory, self._history, self._tip, self._survey = memory, history, tip, survey
        self._climb, self._miner, self._budget, self._strategies = climb, climb.miner, budget, strategies
        self._streaks = Streaks(memory.counted_from)
        for candidate in tip.candidates.values():
            if candidate.origin is Origin.PROPOSAL and candidate.number >= memory.counted_from:
                self._streaks.note_proposal(candidate)
        self.unsent: list[int] = []  # experiments whose proposal has to be asked for again

    @property
    def streaks(self) -> Streaks:
        for candidate in self._streaks.advance(self._tip.candidates, self._budget.rules.plateau_length):
            self._tip.touch(candidate)
        return self._streaks

    def reopen(self) -> None:
        """A job that had run out of ideas gets a fresh count, or it would end again at once."""
        if self.streaks.plateaus >= 2 or out_of_ideas(self._budget, self.streaks, 0, any_ran=True):
            self._memory.counted_from = len(self._tip.candidates)
        self._streaks = Streaks(self._memory.counted_from)

    def reason_to_stop(self, spare_runs: float) -> Ending | None:
        """`spare_runs`: those that are not kept back for the job's end."""
        budget = self._budget
        ending = self._memory.ending or out_of_ideas(
            budget, self.streaks, self._tip.proposals, any_ran=self._climb.any_ran
        )
        if ending or (budget.runs_left(1) > 0 and spare_runs > budget.runs_per_candidate):
            return ending
        short_of_time = budget.runs_in(seconds=budget.seconds_left) < budget.runs_in(usd=budget.usd_left)
        return OUT_OF_TIME if short_of_time else OUT_OF_MONEY

    def next_request(self, slots: int, spare_runs: float, proposing: int, *, idle: bool) -> WorkRequest | None:
        """A proposal, or a run that finds failures to show one. `idle`: slots are idle."""
        tip, miner, budget, history = self._tip, self._miner, self._budget, self._history
        if request := self._ask_again():
            return request
        at_work = [each for each in tip.open.values() if each.status in (Status.PROPOSING, Status.SCREENING)]
        affordable = budget.runs_left() / max(1, budget.runs_per_candidate) / tuning.GENERATIONS
        most = min(max(2, ceil(min(budget.candidates, affordable) / tuning.GENERATIONS)), 2 * slots)
        if not self._survey.can_propose or len(at_work) >= most or budget.runs_left(proposing + 1) <= 0:
            return None
        if self.reason_to_stop(spare_runs - budget.runs_per_candidate * len(at_work) / 2):
            return None
        focus = miner.choose(at_work, self._climb.claimed, idle=idle)
        if history.is_large(Split.HELD_IN):
            wants_traces = len(miner.fresh_failures()) < tuning.FAILURES_SHOWN / (2 if budget.is_tight else 1)
        else:  # the tip may have weaknesses that its forebears' runs could not show
            stuck = not (miner.weaknesses if budget.is_tight else focus and focus.weakness)
            wants_traces = bool(history.names_causes or history.failure_causes) and stuck and not self._memory.redo
        if wants_traces:
            head = next((each.commit for each in reversed(tip.stack) if each.status is not Status.SCREENING), None)
            request_for_trace = self._survey.next_trace(head or tip.best, slots)
            if request_for_trace or (self._survey.pending and not (idle and focus and focus.weakness)):
                return request_for_trace
        if redo := self._next_redo():
            focus = miner.focus(miner.weaknesses.get(tip.candidates[redo].weakness or ""))
        return self._request(tip.create(Origin.PROPOSAL), focus, redo) if focus else None

    def _ask_again(self) -> ProposalRequest | None:
        while self.unsent:
            candidate = self._tip.open.get(self.unsent.pop())
            if candidate and self._memory.ending:
                self._tip.decide(candidate, Status.ABANDONED, "The job ended first.", counts=False)
            elif candidate:
                candidate.parent, candidate.parent_commit = self._tip.head
                focus = self._miner.focus(self._miner.weaknesses.get(candidate.weakness or ""))
                return self._request(candidate, focus, None)
        return None

    def _request(self, candidate: Candidate, focus: Focus, redo: int | None) -> ProposalRequest:
        candidate.weakness = focus.weakness.cause if focus.weakness else None
        candidate.shown, candidate.targets = focus.shown, focus.targets
        names = self._strategies.after_a_plateau if self.streaks.plateaus else self._strategies.usual
        candidate.strategy = REDO if redo else names[self._miner.tries[candidate.weakness] % len(names)]
        self._miner.note_brief(candidate)
        self._tip.touch(candidate)
        return ProposalRequest(
            candidate.number, candidate.parent_commit, focus.weakness, candidate.strategy, focus.traces, redo
        )

    def _next_redo(self) -> int | None:
        while self._memory.redo:
            number = self._memory.redo.pop(0)
            cause = self._tip.candidates[number].weakness
            if cause is None or (cause in self._miner.weaknesses and cause not in self._climb.claimed):
                return number
        return None
