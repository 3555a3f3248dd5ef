"""One job's search, as a pure machine: results go in, and requests and verdicts come out.

The scheduler drives it against the database, and the benchmarks drive it on a virtual clock.
"""

from collections import Counter
from collections.abc import Iterator
from math import inf
from typing import Any

from pydantic import TypeAdapter

from farm.evidence import Scoreboard, Standing
from farm.job.spec import AcceptSpec, StopSpec
from farm.words import JobState, Origin, Purpose, Split, Status
from scheduler.proof.rule import SWEEP
from scheduler.search import tuning
from scheduler.search.budget import RunBudget
from scheduler.search.climb import Climb
from scheduler.search.history import History
from scheduler.search.land import Lander
from scheduler.search.measure import Measurement, runs_to_measure
from scheduler.search.propose import Planner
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
    WorkRequest,
)
from scheduler.search.survey import Survey
from scheduler.search.tip import NOT_KEPT, Tip

FIRST_TIMEOUT, SHORTEST_TIMEOUT, TIMEOUT_MULTIPLE = 3600, 60, 5
SURVEYS = (Purpose.BASELINE, Purpose.RECHECK)
MEMORY = TypeAdapter(Memory)


def trial_timeout(slowest: float | None) -> float:
    """From the seconds of the slowest run of the unchanged code, once that is known."""
    return FIRST_TIMEOUT if slowest is None else max(SHORTEST_TIMEOUT, TIMEOUT_MULTIPLE * slowest)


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
        self._history = history = History(
            fixtures, memory.cleared, maximise=maximise, timed=timed, dealt=dealt, seed=seed
        )
        self._budget = RunBudget(stop)
        self._tip = Tip(memory, code, saved.candidates if saved else [])
        self._survey = Survey(history, self._budget, memory.lineage[0])
        self._climb = Climb(accept, memory, history, self._tip, self._survey, self._budget)
        self._lander = Lander(accept, memory, history, self._tip, self._budget)
        self._measurement: Measurement | None = None
        self._planner = Planner(memory, history, self._tip, self._survey, self._climb, self._budget, strategies)
        self._reviews = reviews
        self.miner = self._climb.miner
        self._pending: set[WorkRequest] = set()
        self._slowest = 0.0
        self._news = True  # since a proof was last considered
        self.held = False  # while a fork runs, the job neither proposes nor ends
        if memory.measure_round is not None:
            self._begin_measurement(memory.measure_round)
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
    def spends(self) -> bool:
        return self._budget.spent > 0

    @property
    def can_propose(self) -> bool:
        return self._survey.can_propose and not self._memory.ending and self._tip.proposals < self._budget.candidates

    def next_request(self, slots: int) -> WorkRequest | None:
        """The most urgent work, for a free slot. `slots` is the job's share of the farm."""
        request = None if self._memory.at_once else self._choose(slots)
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
        self._budget.pay_proposal(usd)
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
        self._budget.pay_review(usd)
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
        if candidate := self._tip.open.get(number):
            if self._memory.proof and number in self._memory.proof.numbers:
                self._lander.break_off()
            self._tip.changes.unwanted += [
                r for r in self._pending if r.experiment == number and r not in self._survey.pending
            ]
            self._tip.decide(candidate, Status.ABANDONED, reason, counts=False)
            self._climb.advance()

    def relabel(self, trial_id: int, causes: tuple[str, ...]) -> None:
        self._history.label(trial_id, causes)

    def afford(self, usd_left: float) -> None:
        self._budget.afford(usd_left)

    def keep_time(self, seconds_run: float, seconds_left: float) -> None:
        self._budget.keep_time(seconds_run, seconds_left)

    def wind_down(self, ending: Ending, *, at_once: bool = False) -> None:
        """Propose no more. `at_once` also gives up on all further runs."""
        self._memory.ending = self._memory.ending or ending
        if at_once:
            self._memory.at_once = True
            self.give_up()

    def give_up(self) -> None:
        """Leave the promising changes unproven, and abandon the others."""
        self._lander.break_off()
        for candidate in reversed(list(self._tip.open.values())):
            if candidate.status is not Status.PROMISING or candidate.number not in self._memory.tip:
                self.abandon(candidate.number, "The job ended before it was decided.")
        self._memory.tried, self._memory.tried_last = list(self._memory.tip), True

    def reopen(self, accept: AcceptSpec, stop: StopSpec) -> None:
        memory = self._memory
        self._budget.follow(stop)
        self._climb.rule = self._lander.rule = accept
        self._planner.reopen()
        if memory.ending:
            memory.tried = []
        memory.ending, memory.at_once = None, False
        for candidate in self._tip.stack:
            if candidate.status is Status.INTERESTING:
                self._tip.set_status(candidate, Status.PROMISING)

    def ending(self) -> Ending | None:
        """Why the job has ended, once nothing is left to run."""
        memory = self._memory
        if not memory.at_once and (self._pending or self.held or self._choose(1, peek=True) or not memory.ending):
            return None
        for candidate in self._tip.stack if memory.too_small else ():
            if candidate.number in memory.tried and candidate.status is Status.PROMISING:
                reason = f"Its gain is real, but under min_delta ({self._climb.rule.min_delta:g})."
                self._tip.set_status(candidate, Status.INTERESTING, reason)
        return memory.ending

    def timeout(self) -> float:
        return trial_timeout(self._slowest if self._survey.complete and self._slowest else None)

    def take_changes(self) -> Changes:
        changes, self._tip.changes = self._tip.changes, Changes()
        self._pending.difference_update(changes.unwanted)
        return changes

    def memory(self) -> dict[str, Any]:
        stored: dict[str, Any] = MEMORY.dump_python(self._memory, mode="json")
        return stored

    def scoreboard(self) -> Scoreboard:
        memory, history, streaks = self._memory, self._history, self._planner.streaks
        measured = self._measurement if self._measurement and self._measurement.pairs.commits[1] == self.best else None
        gain = measured.gain if measured and (memory.at_once or measured.done) else None
        statuses = Counter(candidate.status for candidate in self.candidates.values())
        next_numbers = [keep.experiment for keep in self.next]
        return Scoreboard(
            baseline=self._standing(memory.lineage[0], measured if gain else None),
            best=self._standing(self.best, measured if gain else None),
            best_number=memory.best_number,
            gain=gain,
            next=next_numbers,
            next_gain=memory.tried_gain if memory.tried == next_numbers else None,
            sealed=gain if gain and gain.split == Split.SEALED else None,
            noise=history.noise.spread().overall / 2**0.5 if history.noise.repeats else None,
            proposals=self._tip.proposals,
            trials=self._budget.trials,
            keeps=statuses[Status.KEEP],
            discards=sum(statuses[status] for status in NOT_KEPT),
            streak=streaks.streak,
            plateaus=streaks.plateaus,
            backlog=self._backlog(),
            weaknesses=list(self._climb.miner.weaknesses.values()),
        )

    def _choose(self, slots: int, *, peek: bool = False) -> WorkRequest | None:
        """With `peek`, no proposal is made."""
        if request := self._survey.next_baseline():
            return request
        if self._memory.ending and self._measurement and self._measurement.pairs.pending:
            return self._measurement.next_request()
        in_flight = sum(len(each.commits) for each in self._pending if isinstance(each, TrialRequest))
        proposing = sum(isinstance(each, ProposalRequest) for each in self._pending)
        left = max(0, self._budget.runs_left(proposing)) - in_flight
        to_measure = runs_to_measure(self._history, self._budget)
        if not self._pending:
            self._climb.advance()  # the money may have moved a limit since each screen was last judged
        spare = left - to_measure - self._lander.reserve() if left < inf else inf
        if self._history.exact or to_measure >= SWEEP / 2:  # fewer noisy runs would tell more in the proof
            left -= to_measure
        wanted = self._in_order_of_urgency(slots, left, spare, None if peek or self.held else proposing)
        urgent = next(filter(None, wanted), None)
        self._pending.difference_update(self._tip.changes.unwanted)  # no result of theirs will come to wake the job
        return urgent or (None if self._pending else self._finish(spare, left, stuck=not peek))

    def _in_order_of_urgency(
        self, slots: int, left: float, spare: float, proposing: int | None
    ) -> Iterator[WorkRequest | None]:
        """`left` and `spare` are the runs for proofs and for the climb. `proposing` is None where none may be made."""
        survey, lander, climb = self._survey, self._lander, self._climb
        if survey.knows_noise:
            if self._news:
                self._news = False
                lander.start(last=False, runs_left=left, reviews=self._reviews)
            if left >= 2:
                yield lander.next_request(spare=False)
            elif lander.pairs and not lander.pairs.pending:
                lander.break_off()
            yield self._next_review()
            yield self._check_target()
        if survey.knows_noise and spare > 0:
            yield survey.next_exploration(self.best)
            yield survey.next_alarm_test(self.best)
            yield climb.next_request(spare=False)
        if proposing is not None:
            yield self._planner.next_request(slots, spare, proposing, racing=False)
        if survey.knows_noise and not self._budget.is_tight and spare > 0:
            yield lander.next_request(spare=True)
            yield climb.next_request(spare=True)
        if proposing is not None:
            yield self._planner.next_request(slots, spare, proposing, racing=True)

    def _finish(self, spare: float, left: float, *, stuck: bool) -> WorkRequest | None:
        """With nothing at work: the last proof, and then the last measurement."""
        memory, lander = self._memory, self._lander
        reason = self._planner.reason_to_stop(spare)
        if not self._survey.complete or not (reason or self.held or stuck):
            return None
        self._climb.cut_short()
        if not (reason or self.held):
            return None
        lander.start(last=True, runs_left=left, reviews=self._reviews)
        if request := self._next_review() or lander.next_request(spare=False):
            return request
        if self.held:
            return None
        memory.ending = reason
        if self.best == memory.lineage[0]:
            return None
        if not self._measurement or self._measurement.pairs.commits[1] != self.best:
            self._begin_measurement(memory.rounds)
        assert self._measurement
        return self._measurement.next_request()

    def _begin_measurement(self, first_round: int) -> None:
        self._memory.measure_round = first_round
        self._measurement = Measurement(self._memory.lineage[0], self.best, first_round, self._history, self._budget)

    def _next_review(self) -> ReviewRequest | None:
        asked = {each.experiment for each in self._pending if isinstance(each, ReviewRequest)}
        for each in self._tip.open.values() if self._reviews else ():
            if each.status in (Status.PROMISING, Status.PROVING) and not each.reviewed and each.number not in asked:
                return ReviewRequest(each.number, each.parent_commit, each.commit or "")
        return None

    def _check_target(self) -> TrialRequest | None:
        target = self._budget.rules.target
        if target is None or self._memory.ending:
            return None
        reached, request = self._survey.check_target(self.best, target)
        if reached:
            self.wind_down(Ending(JobState.COMPLETE, f"The target of {target:g} was reached."))
            self.give_up()
        return request

    def _pairs_of(self, request: TrialRequest) -> Lander | Measurement | None:
        owners = (self._lander, self._measurement)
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
        history, memory = self._history, self._memory
        for trial in trials:
            self._budget.pay_trial(trial)
            if trial.commit in memory.lineage and trial.score is not None:
                self._slowest = max(self._slowest, trial.seconds)
        asked = self._climb.question_of(request) if wanted else None
        if asked and request in asked[1].pending:
            self._climb.take(*asked, request, trials)
        elif request.purpose in SURVEYS:
            history.observe(request.fixture, trials[0])
        for trial in trials:
            history.record(request.fixture, trial)
        self._budget.proof_trials += len(trials) * (request.purpose is Purpose.PROVE)
        if request.purpose in SURVEYS:
            self._survey.take(request, trials[0])
            if request.purpose is Purpose.BASELINE and self._survey.complete:
                evidence = self.candidates[0].evidence
                evidence.standing = self._standing(memory.lineage[0], None)
                evidence.score = evidence.standing.held_in.mean
                self._tip.touch(self.candidates[0])
        elif wanted and (owner := self._pairs_of(request)):
            owner.take(request, trials)

    def _advance(self, touched: int | None) -> None:
        self._news = True
        if not self._memory.ending and (cause := self._survey.baseline_failure()):
            self.wind_down(
                Ending(JobState.FAILED, f"The baseline fails on every held-in fixture: {cause}"), at_once=True
            )
        cleared = len(self._memory.cleared)
        self._lander.advance()
        self._climb.advance(touched)
        if len(self._memory.cleared) < cleared:  # the change that mended a cause has left the tip
            self._survey.note_new_tip()

    def _standing(self, commit: str, measured: Measurement | None) -> Standing:
        """From the last measurement where there is one, else from the runs that did not choose the commit."""
        history, number = self._history, self._memory.best_number
        landed = self.candidates[number].evidence.standing if number and commit == self.best else None
        inside, outside = (history.score(commit, split) for split in (Split.HELD_IN, Split.HELD_OUT))
        known = landed or Standing(inside, outside if history.fixtures[Split.HELD_OUT] else None)
        if not measured:
            return known
        inside_, outside_, sealed = (measured.pairs.score(commit, split) for split in Split)
        return Standing(inside_ or known.held_in, outside_ or known.held_out, sealed)

    def _backlog(self) -> int:
        if self._memory.at_once:
            return 0
        runs = (
            self._survey.backlog
            + len(self._climb.screens)
            + (self._memory.proof.expected_pairs if self._memory.proof else 0)
        )
        if self.held or self._memory.ending or not self._survey.can_propose:
            return runs
        room = (len(self._climb.miner.weaknesses) or tuning.RACERS) * tuning.RACERS - len(self._tip.open)
        return runs + max(0, min(room, self._budget.candidates - self._tip.proposals))

    def _replay(self, saved: Saved) -> None:
        """The open proof and the last measurement get each of their pairs back, and open screens their runs."""
        for usd in saved.proposal_costs:
            self._budget.pay_proposal(usd)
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
                    self._history.follow(request.fixture, trial)
            elif request.purpose not in SURVEYS and request.fixture in self._history.trails:
                for trial in (trial for trial in trials if trial.commit in landed):
                    self._history.follow(request.fixture, trial)
        self._pending.clear()
        for pending in saved.pending:
            self._issue(pending)
        sent = {each.experiment for each in saved.pending if isinstance(each, ProposalRequest)}
        self._planner.unsent += [
            n for n, each in self._tip.open.items() if each.status is Status.PROPOSING and n not in sent
        ]
        self._survey.note_new_tip()
        self._advance(None)
