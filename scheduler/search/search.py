"""One job's search, as a pure machine: results go in, and requests and verdicts come out.

The scheduler drives it against the database, and the benchmarks drive it on a virtual clock.
"""

from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter

from farm.evidence import Scoreboard
from farm.job.limits import trial_timeout
from farm.job.spec import AcceptSpec, StopSpec
from farm.words import JobState, Origin, Purpose, Status
from scheduler.search.budget import RunBudget
from scheduler.search.climb import Climb
from scheduler.search.dispatch import Dispatcher
from scheduler.search.history import History
from scheduler.search.land import Lander
from scheduler.search.measure import Measurement
from scheduler.search.propose import Planner
from scheduler.search.scoreboard import scores, standing
from scheduler.search.state import (
    Candidate,
    Changes,
    Code,
    Edit,
    Ending,
    Fixture,
    Keep,
    Memory,
    ProposalRequest,
    ReviewRequest,
    Saved,
    Strategies,
    Trial,
    TrialRequest,
    TriedChanges,
    WorkRequest,
)
from scheduler.search.survey import Survey
from scheduler.search.tip import Tip

SURVEYS = (Purpose.BASELINE, Purpose.RECHECK)
MEMORY = TypeAdapter(Memory)


class Search:
    def __init__(
        self,
        accept: AcceptSpec,
        stop: StopSpec,
        *,
        maximise: bool,
        timed: bool,
        dealt: bool,
        fixtures: list[Fixture],
        root: str,
        code: Code,
        seed: int,
        strategies: Strategies,
        reviews: bool = False,
        saved: Saved | None = None,
    ) -> None:
        self._memory = memory = MEMORY.validate_python(saved.memory) if saved and saved.memory else Memory([root])
        self.history = history = History(
            fixtures, memory.cleared, maximise=maximise, timed=timed, dealt=dealt, seed=seed
        )
        self.budget = RunBudget(stop)
        self._tip = Tip(memory, code, saved.candidates if saved else [])
        self._survey = Survey(history, self.budget, memory.lineage[0])
        self._climb = Climb(accept, memory, history, self._tip, self._survey, self.budget)
        self._lander = Lander(accept, memory, history, self._tip, self.budget)
        self._planner = Planner(memory, history, self._tip, self._survey, self._climb, self.budget, strategies)
        self._dispatcher = Dispatcher(
            memory,
            history,
            self.budget,
            self._tip,
            self._survey,
            self._climb,
            self._planner,
            self._lander,
            reviews=reviews,
        )
        self._pending = self._dispatcher.pending
        self.miner = self._climb.miner
        self._slowest = 0.0
        if saved:
            self._replay(saved)

    @property
    def candidates(self) -> dict[int, Candidate]:
        return self._tip.candidates

    @property
    def best(self) -> str:
        return self._tip.best

    @property
    def next(self) -> list[Keep]:
        """The steps from the best to `farm/NAME/next`."""
        return [Keep(each.number, each.commit or "") for each in self._tip.settled]

    @property
    def held(self) -> bool:
        """While a fork runs, the job neither proposes nor ends."""
        return self._dispatcher.held

    @held.setter
    def held(self, held: bool) -> None:
        self._dispatcher.held = held

    @property
    def spends(self) -> bool:
        return self.budget.spent > 0

    @property
    def can_propose(self) -> bool:
        return self._survey.can_propose and not self._memory.ending and self._tip.proposals < self.budget.candidates

    def next_request(self, slots: int) -> WorkRequest | None:
        """The most urgent work, for a free slot. `slots` is the job's share of the farm."""
        request = None if self._memory.at_once else self._dispatcher.choose(slots)
        if request is not None:
            self._issue(request)
        return request

    def take_trials(self, request: TrialRequest, trials: list[Trial]) -> None:
        wanted = request in self._pending
        self._pending.discard(request)
        self._record(request, trials, wanted=wanted)
        self._advance(request.experiment)

    def take_proposal(
        self, request: ProposalRequest, edit: Edit | None, *, thought: bool = False, refusal: str = "", usd: float = 0
    ) -> None:
        self._pending.discard(request)
        self.budget.pay_proposal(usd)
        if (candidate := self._tip.open.get(request.experiment)) is None:
            return
        if edit:
            self._climb.admit(candidate, edit)
        elif thought:
            self._tip.decide(candidate, Status.THOUGHT, "Reasoned through, with no trial.", counts=False)
        else:
            self._climb.miner.failures[candidate.weakness] += 1
            self._tip.decide(candidate, Status.REFUSED, refusal or "It changed nothing.")
        self._planner.streaks.note_proposal(candidate)
        self._advance(candidate.number)

    def take_review(self, request: ReviewRequest, objection: str, usd: float = 0) -> None:
        self.budget.pay_review(usd)
        self._pending.discard(request)
        if candidate := self._tip.open.get(request.experiment):
            candidate.reviewed = True
            self._tip.touch(candidate)
            if objection:
                self._tip.decide(candidate, Status.DISCARD, objection)
            self._advance(None)

    def drop(self, request: WorkRequest) -> None:
        """Work that ended with no result. It is asked for again if it is still wanted."""
        if request not in self._pending:
            return
        self._pending.remove(request)
        if isinstance(request, ProposalRequest):
            self._planner.unsent.append(request.experiment)
        elif isinstance(request, ReviewRequest):
            return
        elif request in self._survey.pending:
            self._survey.drop(request)
        elif asked := self._climb.question_of(request):
            asked[1].pending.discard(request)
            asked[1].asked[request.fixture] -= 1
        elif (owner := self._pairs_of(request)) and owner.pairs:
            owner.pairs.drop(request)

    def add(self, origin: Origin, parent_commit: str, edit: Edit, *, reviewed: bool = False) -> int:
        """Judge a change that no proposal of this job made."""
        candidate = self._tip.create(origin)
        candidate.parent, candidate.parent_commit = self._memory.best_number, parent_commit
        candidate.reviewed = reviewed
        self._climb.admit(candidate, edit)
        return candidate.number

    def abandon(self, number: int, reason: str) -> None:
        self._dispatcher.abandon(number, reason)

    def relabel(self, trial_id: int, causes: tuple[str, ...]) -> None:
        self.history.label(trial_id, causes)

    def afford(self, usd_left: float) -> None:
        self.budget.afford(usd_left)

    def keep_time(self, seconds_run: float, seconds_left: float) -> None:
        self.budget.keep_time(seconds_run, seconds_left)

    def wind_down(self, ending: Ending, *, at_once: bool = False) -> None:
        """Propose no more. `at_once` also gives up on all further runs."""
        self._dispatcher.wind_down(ending, at_once=at_once)

    def reopen(self, accept: AcceptSpec, stop: StopSpec) -> None:
        memory = self._memory
        self.budget.set_rules(stop)
        self._climb.rule = self._lander.rule = accept
        self._planner.reopen()
        if memory.ending:
            memory.tried = TriedChanges()
        memory.ending, memory.at_once = None, False
        for candidate in self._tip.stack:
            if candidate.status is Status.INTERESTING:
                self._tip.set_status(candidate, Status.PROMISING)

    def ending(self) -> Ending | None:
        """Why the job has ended, once nothing is left to run."""
        memory = self._memory
        if not memory.at_once and (
            self._pending or self._dispatcher.held or self._dispatcher.choose(1, peek=True) or not memory.ending
        ):
            return None
        for candidate in self._tip.stack if memory.tried.too_small else ():
            if candidate.number in memory.tried.numbers and candidate.status is Status.PROMISING:
                reason = f"Its gain is real, but under min_delta ({self._climb.rule.min_delta:g})."
                self._tip.set_status(candidate, Status.INTERESTING, reason)
        return memory.ending

    def timeout(self) -> float:
        return trial_timeout(self._slowest if self._survey.complete and self._slowest else None)

    def take_changes(self) -> Changes:
        changes, self._tip.unsaved = self._tip.unsaved, Changes()
        self._pending.difference_update(changes.unwanted)
        return changes

    def memory(self) -> dict[str, Any]:
        stored: dict[str, Any] = MEMORY.dump_python(self._memory, mode="json")
        return stored

    def scoreboard(self) -> Scoreboard:
        streaks = self._planner.streaks
        return replace(
            scores(self._memory, self.history, self._tip, self._dispatcher.measurement),
            trials=self.budget.trials,
            streak=streaks.streak,
            plateaus=streaks.plateaus,
            backlog=self._dispatcher.backlog,
            weaknesses=list(self.miner.weaknesses.values()),
        )

    def _pairs_of(self, request: TrialRequest) -> Lander | Measurement | None:
        owners = (self._lander, self._dispatcher.measurement)
        return next((owner for owner in owners if owner and owner.pairs and owner.pairs.owns(request)), None)

    def _issue(self, request: WorkRequest) -> None:
        self._pending.add(request)
        if not isinstance(request, TrialRequest):
            return
        if request.purpose in SURVEYS:
            self._survey.ask(request)
        elif (owner := self._pairs_of(request)) and owner.pairs:
            owner.pairs.ask(request)
            self._memory.rounds = max(self._memory.rounds, request.round + 1)
        elif asked := self._climb.question_of(request):
            asked[1].pending.add(request)
            asked[1].asked[request.fixture] += 1

    def _record(self, request: TrialRequest, trials: list[Trial], *, wanted: bool) -> None:
        history, memory = self.history, self._memory
        for trial in trials:
            self.budget.pay_trial(trial)
            if trial.commit in memory.lineage and trial.score is not None:
                self._slowest = max(self._slowest, trial.seconds)
        asked = self._climb.question_of(request) if wanted else None
        if asked and request in asked[1].pending:
            self._climb.take(*asked, request, trials)
        elif request.purpose in SURVEYS:
            history.observe(request.fixture, trials[0])
        for trial in trials:
            history.record(request.fixture, trial)
        if request.purpose is Purpose.PROVE:
            self.budget.proof_trials += len(trials)
        if request.purpose in SURVEYS:
            self._survey.take(request, trials[0])
            if request.purpose is Purpose.BASELINE and self._survey.complete:
                evidence = self.candidates[0].evidence
                evidence.standing = standing(history, memory.lineage[0])
                evidence.score = evidence.standing.held_in.mean
                self._tip.touch(self.candidates[0])
        elif wanted and (owner := self._pairs_of(request)):
            owner.take(request, trials)

    def _advance(self, touched: int | None) -> None:
        self._dispatcher.has_news = True
        if not self._memory.ending and (cause := self._survey.baseline_failure()):
            self.wind_down(
                Ending(JobState.FAILED, f"The baseline fails on every held-in fixture: {cause}"), at_once=True
            )
        cleared = len(self._memory.cleared)
        self._lander.advance()
        self._climb.advance(touched)
        if len(self._memory.cleared) < cleared:  # the change that mended a cause has left the tip
            self._survey.note_new_tip()

    def _replay(self, saved: Saved) -> None:
        """The open proof and the last measurement get each of their pairs back, and open screens their runs."""
        for usd in saved.proposal_costs:
            self.budget.pay_proposal(usd)
        helped = {
            each.number: each
            for each in saved.candidates
            if each.status in (Status.KEEP, Status.PROMISING, Status.PROVING)
        }
        landed = set(self._memory.lineage[1:])
        for request, trials in saved.finished:
            self._climb.resume(request)
            self._issue(request)
            self._record(request, trials, wanted=True)
            if (
                (change := helped.get(request.experiment or 0))
                and change.parents
                and request.purpose is not Purpose.PROVE
            ):
                for trial in (trial for trial in trials if trial.commit in change.parents):
                    self.history.add_recent(request.fixture, trial)
            elif request.purpose not in SURVEYS and request.fixture in self.history.recent:
                for trial in (trial for trial in trials if trial.commit in landed):
                    self.history.add_recent(request.fixture, trial)
        self._pending.clear()
        for pending in saved.pending:
            self._issue(pending)
        sent = {each.experiment for each in saved.pending if isinstance(each, ProposalRequest)}
        self._planner.unsent += [
            n for n, each in self._tip.open.items() if each.status is Status.PROPOSING and n not in sent
        ]
        self._survey.note_new_tip()
        self._advance(None)
