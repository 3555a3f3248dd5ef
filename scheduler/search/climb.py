"""Takes each change through its screen, onto the tip or to a verdict."""

from farm.job.file.values import parse_guard
from farm.job.spec import AcceptSpec
from farm.words import Origin, Purpose, Status
from scheduler.proof.rule import breaks
from scheduler.search import tuning
from scheduler.search.budget import RunBudget
from scheduler.search.history import History
from scheduler.search.mine import Miner
from scheduler.search.question import Question
from scheduler.search.screen import Screen
from scheduler.search.state import Candidate, Edit, Memory, Trial, TrialRequest
from scheduler.search.survey import Survey
from scheduler.search.tip import FAILS, Tip

# Proposers read these reasons, so none holds a figure from held-out fixtures.
REFUTED = {
    Purpose.SCREEN: "It showed no gain where it was aimed.",
    Purpose.HOLD_OUT: "It helped where it was aimed, and showed no gain on other fixtures of that kind.",
    Purpose.CHECK: "It helped where it was aimed, and lost on other fixtures.",
}
CAUSE_STAYS = "What it was aimed at still goes wrong."
UNCLEAR = {
    Purpose.SCREEN: "The runs could not tell whether it helps.",
    Purpose.HOLD_OUT: "It seemed to help where it was aimed. Further runs could not tell whether that holds.",
    Purpose.CHECK: "It helped where it was aimed. The runs could not tell whether it loses as much elsewhere.",
}


class Climb:
    def __init__(
        self, rule: AcceptSpec, memory: Memory, history: History, tip: Tip, survey: Survey, budget: RunBudget
    ) -> None:
        self.rule, self._memory, self._history = rule, memory, history
        self._tip, self._survey, self._budget = tip, survey, budget
        self.miner = Miner(history)
        self.screens: dict[int, Screen] = {}
        self._passed: dict[int, Screen] = {}  # of the changes that stay on the tip
        self._harms_in_a_row = 0
        self._tried = {c.fingerprint: c for c in tip.candidates.values() if c.commit and c.status is not Status.REFUSED}
        for candidate in tip.candidates.values():
            if candidate.origin is Origin.PROPOSAL:
                self.miner.note_brief(candidate)
            if candidate.status is Status.SCREENING:
                self._open(candidate)

    @property
    def any_ran(self) -> bool:
        return len(self._tried) > 1

    @property
    def claimed(self) -> set[str]:
        """The causes that a change on the tip has perhaps mended."""
        return {cause for each in self._tip.stack if each.status is Status.SCREENING for cause in each.mends}

    def admit(self, candidate: Candidate, edit: Edit) -> None:
        candidate.commit, candidate.fingerprint, candidate.simpler = edit.commit, edit.fingerprint, edit.simpler
        candidate.parents[edit.commit] = candidate.parent_commit
        twin = self._tried.get(edit.fingerprint)
        same_parent = twin and candidate.parent_commit in (twin.parent_commit, *twin.parents.values())
        if twin and twin.status is not Status.ABANDONED and (same_parent or not twin.status.decided):
            self._tip.decide(candidate, Status.REFUSED, f"The same change was tried in experiment {twin.number}.")
            return
        self._tried[edit.fingerprint] = candidate
        self._tip.set_status(candidate, Status.SCREENING)
        self._open(candidate)

    def next_request(self, *, idle: bool) -> TrialRequest | None:
        """Those on the tip come first, as the proof waits for them. `idle`: slots are idle, so runs may be wasted."""
        stacked = [self.screens[number] for number in self._memory.tip if number in self.screens]
        for screen in self.screens.values():
            if not screen.helps.fixtures:  # no brief chose any
                screen.helps.fixtures = screen.candidate.targets = self.miner.any_targets()
        claimed = self.claimed
        rest = (s for s in self.screens.values() if s not in stacked and s.candidate.weakness not in claimed)
        for screen in (*stacked, *rest):
            for question in screen.questions:
                if request := screen.next_request(question, idle=idle):
                    return request
        return None

    def question_of(self, request: TrialRequest) -> tuple[Screen, Question] | None:
        screen = self.screens.get(request.experiment or 0)
        if not screen or screen.candidate.round != request.round:
            return None
        return next(((screen, each) for each in screen.questions if each.purpose is request.purpose), None)

    def resume(self, request: TrialRequest) -> None:
        """A stored run for a change's later questions shows that it had passed the first."""
        screen = self.screens.get(request.experiment or 0)
        is_later = request.purpose in (Purpose.CHECK, Purpose.HOLD_OUT)
        if screen and is_later and not screen.generalises and screen.candidate.round == request.round:
            screen.open_later_questions()

    def take(self, screen: Screen, question: Question, request: TrialRequest, trials: list[Trial]) -> None:
        before, after = screen.take(question, request, trials)
        for metric, text in self.rule.guards.items() if after.score is not None else ():
            guard, room = parse_guard(metric, text), self._memory.guard_room.get(metric, 0)
            # Until a metric has been seen to repeat, or the tip has been proven, only a fixed bound can be held to.
            lenient = metric in self._history.noise.varying or before.commit != self._tip.best
            if breaks(guard, before, after, noisy=lenient, room=room):
                missing = "" if metric in after.metrics else f": the evaluator printed no {metric}"
                self.decide(screen, Status.DISCARD, f"It broke the guard {metric} {text.strip()}{missing}.")
                return

    def advance(self, touched: int | None = None) -> None:
        """Act on what the runs show: of this change, or of any that has no run out. One verdict may free another."""
        while True:
            before = len(self.screens), len(self._memory.tip)
            for screen in list(self.screens.values()):
                if screen.candidate.status is not Status.SCREENING:
                    self._close(screen)
                elif screen.candidate.number == touched or not any(each.pending for each in screen.questions):
                    self._judge(screen)
            if before == (len(self.screens), len(self._memory.tip)):
                return

    def decide(self, screen: Screen, status: Status, reason: str, *, counts: bool = True) -> None:
        self._close(screen)
        if counts or status is Status.UNDECIDED:
            self.miner.failures[screen.candidate.weakness] += 1
        failure = screen.failure if status is Status.CRASH else None
        self._tip.decide(screen.candidate, status, reason, counts=counts, failure=failure)

    def decide_now(self) -> None:
        """Decide all on the runs so far, as the money is needed for the last proof."""
        for screen in list(self.screens.values()):
            if screen.candidate.status is Status.SCREENING and screen.helps.runs:
                self._judge(screen, last_look=True)
            if screen.candidate.status is Status.SCREENING:
                self.decide(screen, Status.ABANDONED, "The job ended before it was decided.", counts=False)

    def _judge(self, screen: Screen, *, last_look: bool = False) -> None:
        candidate = screen.candidate
        if not screen.helps.fixtures:
            return
        if screen.fails_more and screen.failure:
            ran = sum(len(question.runs) for question in screen.questions)
            reason = f"It {FAILS[screen.failure]} more often than its parent: in {screen.failed} of {ran} runs."
            self.decide(screen, Status.CRASH, reason)
        elif candidate.number in self._memory.tip:
            self._judge_on_tip(screen, last_look=last_look)
        elif candidate.weakness in self._memory.cleared and candidate.weakness not in self.miner.weaknesses:
            self.decide(screen, Status.DISCARD, "Another change mended its weakness first.", counts=False)
        elif self._answer(screen, screen.helps, last_look=last_look) is False:
            self._drop(screen, screen.helps)
        elif screen.helps.answer:
            self._stack(screen, last_look=last_look)

    def _stack(self, screen: Screen, *, last_look: bool) -> None:
        candidate, tip = screen.candidate, self._tip
        if not candidate.expected.gain:
            screen.note_what_it_mends()
        mends = set(candidate.mends)
        if mends and mends <= self._memory.cleared.keys() - self.miner.weaknesses.keys():
            self.decide(screen, Status.DISCARD, "Another change mended its weakness first.", counts=False)
        elif mends and mends <= self.claimed:
            return  # it stands by, in case its rival fails
        elif tip.push(candidate):
            self._judge_on_tip(screen, last_look=last_look)
        elif candidate.origin is Origin.PROPOSAL:
            self._close(screen)
            tip.ask_for_redo(candidate)
        else:
            self._prove_alone(screen)

    def _judge_on_tip(self, screen: Screen, *, last_look: bool) -> None:
        candidate = screen.candidate
        if not screen.generalises:
            room = screen.held_out_has_room()
            if not last_look and self._survey.explore_held_out(
                validation=len(screen.validation()) < tuning.FAILURES_SHOWN, beyond=room is None
            ):
                return
            candidate.expected.held_out = room is not False
            screen.open_later_questions()
        if (harms := screen.harms) and harms.regressions and harms.commit != candidate.commit:
            self._withdraw(harms)  # the change that has left the tip below it may have been to blame
            screen.look_for_harm(harms.fixtures, unvalidated=harms.unvalidated)
        for question in screen.questions[1:]:
            if self._answer(screen, question, last_look=last_look) is False:
                self._drop(screen, question)
                if question is screen.harms and not last_look:
                    self._look_again()
                return
        if all(question.answer for question in screen.questions):
            self._close(screen)
            if candidate.number not in self._passed:
                screen.conclude()
                self._harms_in_a_row = 0
            self._passed[candidate.number] = screen
            self.miner.failures[candidate.weakness] = 0
            self._survey.note_new_tip()
            self._tip.set_status(candidate, Status.PROMISING)

    def _look_again(self) -> None:
        """A side effect has been met, so changes that were let by may need more runs. An open proof goes on."""
        self._passed = {number: screen for number, screen in self._passed.items() if number in self._memory.tip}
        self._harms_in_a_row += 1
        passed = [each for each in self._passed.values() if each.harms and each.candidate.status is Status.PROMISING]
        if self._memory.bisection.suspects:
            return
        if not self._history.pass_fail:
            doubted = [each for each in passed if each.harms and each.harms.wants_another_look]
        elif self._harms_in_a_row >= tuning.RECHECKED:
            # Passes are held against earlier tips, so these changes may have been blamed for the last ones' harm.
            doubted = [each for each in passed[-tuning.RECHECKED :] if each.looks < 2]
        else:
            return
        for screen in doubted:
            screen.look_again()
            self.screens[screen.candidate.number] = screen
            self._tip.set_status(screen.candidate, Status.SCREENING)

    def _answer(self, screen: Screen, question: Question, *, last_look: bool) -> bool | None:
        if (answer := screen.decide(question, last_look=last_look)) is not None:
            self._withdraw(question)
        return answer

    def _drop(self, screen: Screen, question: Question) -> None:
        gain, history = question.gain, self._history
        loses = gain.value < 0 and (history.exact or gain.value + gain.half_width < 0)
        if screen.candidate.simpler and self.rule.simplify and question is screen.helps and not loses:
            screen.candidate.evidence.simplification = True
            self._prove_alone(screen)
        elif not gain.count:
            self.decide(screen, Status.DISCARD, CAUSE_STAYS)
        elif loses if question is screen.harms else gain.value <= 0 and (history.discrete or loses):
            self.decide(screen, Status.DISCARD, REFUTED[question.purpose])
        else:
            self.decide(screen, Status.UNDECIDED, UNCLEAR[question.purpose], counts=gain.value <= 0)

    def _prove_alone(self, screen: Screen) -> None:
        """Have the change proven alone, against the best."""
        self._close(screen)
        self._memory.solo.append(screen.candidate.number)
        self._tip.set_status(screen.candidate, Status.PROVING)

    def _open(self, candidate: Candidate) -> None:
        beliefs, tolerance = self._memory.beliefs, self.rule.tolerance
        self.screens[candidate.number] = Screen(candidate, self._history, self._budget, beliefs, tolerance)

    def _close(self, screen: Screen) -> None:
        self.screens.pop(screen.candidate.number, None)
        screen.record_evidence()
        for question in screen.questions:
            self._withdraw(question)

    def _withdraw(self, question: Question) -> None:
        self._tip.unsaved.unwanted += question.pending
        question.pending.clear()
