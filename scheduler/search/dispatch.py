"""Chooses the most urgent work for a free slot, and takes a job to its end."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf

from farm.words import JobState, Status
from scheduler.proof.rule import FIRST_FIXTURES
from scheduler.search import tuning
from scheduler.search.budget import RunBudget
from scheduler.search.climb import Climb
from scheduler.search.history import History
from scheduler.search.land import Lander
from scheduler.search.measure import Measurement, runs_to_measure
from scheduler.search.propose import Planner
from scheduler.search.state import (
    Ending,
    Memory,
    ProposalRequest,
    ReviewRequest,
    TrialRequest,
    TriedChanges,
    WorkRequest,
)
from scheduler.search.survey import Survey
from scheduler.search.tip import Tip


class Dispatcher:
    def __init__(
        self,
        memory: Memory,
        history: History,
        budget: RunBudget,
        tip: Tip,
        survey: Survey,
        climb: Climb,
        planner: Planner,
        lander: Lander,
        *,
        reviews: bool,
    ) -> None:
        self._memory, self._history, self._budget, self._tip = memory, history, budget, tip
        self._survey, self._climb, self._planner, self._lander = survey, climb, planner, lander
        self._reviews = reviews
        self.pending: set[WorkRequest] = set()
        self.has_news = True  # since a proof was last considered
        self.held = False
        self.measurement = None if memory.measure_round is None else self._measure(memory.measure_round)

    def choose(self, slots: int, *, peek: bool = False) -> WorkRequest | None:
        """With `peek`, no proposal is made."""
        if request := self._survey.next_baseline():
            return request
        if self._memory.ending and self.measurement and self.measurement.pairs.pending:
            return self.measurement.next_request()
        in_flight = sum(len(each.commits) for each in self.pending if isinstance(each, TrialRequest))
        proposing = sum(isinstance(each, ProposalRequest) for each in self.pending)
        for_proofs = max(0, self._budget.runs_left(proposing)) - in_flight
        to_measure = runs_to_measure(self._history, self._budget)
        if not self.pending:
            self._climb.advance()  # the money may have moved a limit since each screen was last judged
        for_climb = for_proofs - to_measure - self._lander.reserve() if for_proofs < inf else inf
        if self._history.exact or to_measure >= FIRST_FIXTURES / 2:  # fewer noisy runs would tell more in the proof
            for_proofs -= to_measure
        wanted = self._in_order_of_urgency(slots, for_proofs, for_climb, None if peek or self.held else proposing)
        urgent = next(filter(None, wanted), None)
        self.pending.difference_update(self._tip.unsaved.unwanted)  # no result of theirs will come to wake the job
        return urgent or (None if self.pending else self._finish(for_climb, for_proofs, stuck=not peek))

    def _in_order_of_urgency(
        self, slots: int, for_proofs: float, for_climb: float, proposing: int | None
    ) -> Iterator[WorkRequest | None]:
        """`for_proofs` and `for_climb` are the runs that are left. `proposing` is None where none may be made."""
        survey, lander, climb = self._survey, self._lander, self._climb
        if survey.knows_noise:
            if self.has_news:
                self.has_news = False
                lander.start(last=False, runs_left=for_proofs, reviews=self._reviews)
            if for_proofs >= 2:
                yield lander.next_request(idle=False)
            elif lander.pairs and not lander.pairs.pending:
                lander.break_off()
            yield self._next_review()
            yield self._check_target()
        if survey.knows_noise and for_climb > 0:
            yield survey.next_exploration(self._tip.best)
            yield survey.next_stability_run(self._tip.best)
            yield climb.next_request(idle=False)
        if proposing is not None:
            yield self._planner.next_request(slots, for_climb, proposing, idle=False)
        if survey.knows_noise and not self._budget.is_tight and for_climb > 0:
            yield lander.next_request(idle=True)
            yield climb.next_request(idle=True)
        if proposing is not None:
            yield self._planner.next_request(slots, for_climb, proposing, idle=True)

    def _finish(self, for_climb: float, for_proofs: float, *, stuck: bool) -> WorkRequest | None:
        """With nothing at work: the last proof, and then the last measurement."""
        memory, lander = self._memory, self._lander
        reason = self._planner.reason_to_stop(for_climb)
        if not self._survey.complete or not (reason or self.held or stuck):
            return None
        self._climb.decide_now()
        if not (reason or self.held):
            return None
        lander.start(last=True, runs_left=for_proofs, reviews=self._reviews)
        if request := self._next_review() or lander.next_request(idle=False):
            return request
        if self.held:
            return None
        memory.ending = reason
        if self._tip.best == memory.lineage[0]:
            return None
        if not self.measurement or self.measurement.pairs.commits[1] != self._tip.best:
            self.measurement = self._measure(memory.rounds)
        return self.measurement.next_request()

    def wind_down(self, ending: Ending, *, at_once: bool = False) -> None:
        self._memory.ending = self._memory.ending or ending
        if at_once:
            self._memory.at_once = True
            self._give_up()

    def _give_up(self) -> None:
        """Leave the promising changes unproven, and abandon the others."""
        self._lander.break_off()
        for candidate in reversed(list(self._tip.open.values())):
            if candidate.status is not Status.PROMISING or candidate.number not in self._memory.tip:
                self.abandon(candidate.number, "The job ended before it was decided.")
        tried, tip = self._memory.tried, list(self._memory.tip)
        self._memory.tried = replace(tried, final=True) if tried.numbers == tip else TriedChanges(tip, final=True)

    def abandon(self, number: int, reason: str) -> None:
        if candidate := self._tip.open.get(number):
            if self._memory.proof and number in self._memory.proof.numbers:
                self._lander.break_off()
            self._tip.unsaved.unwanted += [
                r for r in self.pending if r.experiment == number and r not in self._survey.pending
            ]
            self._tip.decide(candidate, Status.ABANDONED, reason, counts=False)
            self._climb.advance()

    @property
    def backlog(self) -> int:
        """The requests that could be made at once, given the slots."""
        if self._memory.at_once:
            return 0
        runs = (
            self._survey.backlog
            + len(self._climb.screens)
            + (self._memory.proof.expected_pairs if self._memory.proof else 0)
        )
        if self.held or self._memory.ending or not self._survey.can_propose:
            return runs
        room = (len(self._climb.miner.weaknesses) or tuning.PARALLEL_PROPOSALS) * tuning.PARALLEL_PROPOSALS - len(
            self._tip.open
        )
        return runs + max(0, min(room, self._budget.candidates - self._tip.proposals))

    def _next_review(self) -> ReviewRequest | None:
        asked = {each.experiment for each in self.pending if isinstance(each, ReviewRequest)}
        for each in self._tip.open.values() if self._reviews else ():
            if each.status in (Status.PROMISING, Status.PROVING) and not each.reviewed and each.number not in asked:
                return ReviewRequest(each.number, each.parent_commit, each.commit or "")
        return None

    def _check_target(self) -> TrialRequest | None:
        target = self._budget.rules.target
        if target is None or self._memory.ending:
            return None
        reached, request = self._survey.check_target(self._tip.best, target)
        if reached:
            self.wind_down(Ending(JobState.COMPLETE, f"The target of {target:g} was reached."))
            self._give_up()
        return request

    def _measure(self, first_round: int) -> Measurement:
        self._memory.measure_round = first_round
        return Measurement(self._memory.lineage[0], self._tip.best, first_round, self._history, self._budget)
