"""A job's candidates, and the tip: the likely changes, stacked on the best."""

from farm.words import Origin, Outcome, Status
from scheduler.search.state import Candidate, Changes, Code, Memory

FAILS = {Outcome.CRASHED: "crashes", Outcome.TIMED_OUT: "times out", Outcome.GATE_FAILED: "fails the gate"}
NOT_KEPT = (Status.DISCARD, Status.CRASH, Status.REFUSED, Status.INTERESTING)


def _was_never_made(candidate: Candidate) -> bool:
    return candidate.status is Status.ABANDONED and not candidate.commit


class Tip:
    def __init__(self, memory: Memory, code: Code, stored: list[Candidate]) -> None:
        self._memory, self._code = memory, code
        self.unsaved = Changes()
        self.candidates = {candidate.number: candidate for candidate in stored}
        self.open = {candidate.number: candidate for candidate in stored if not candidate.status.decided}
        self.proposals = sum(each.origin is Origin.PROPOSAL and not _was_never_made(each) for each in stored)
        if not stored:
            self.candidates[0] = Candidate(0, Origin.BASELINE, Status.BASELINE, commit=self.best)
            self.touch(self.candidates[0])

    @property
    def best(self) -> str:
        return self._memory.lineage[-1]

    @property
    def stack(self) -> list[Candidate]:
        return [self.candidates[number] for number in self._memory.tip]

    @property
    def settled(self) -> list[Candidate]:
        """The changes from the best up to the first that is still being screened."""
        stack = self.stack
        return stack[: next((at for at, each in enumerate(stack) if each.status is Status.SCREENING), len(stack))]

    @property
    def head(self) -> tuple[int, str]:
        """The experiment and the commit that new changes build on."""
        if not self._memory.tip:
            return self._memory.best_number, self.best
        top = self.candidates[self._memory.tip[-1]]
        return top.number, top.commit or ""

    def touch(self, candidate: Candidate) -> None:
        self.unsaved.candidates[candidate.number] = candidate

    def create(self, origin: Origin) -> Candidate:
        candidate = Candidate(len(self.candidates), origin, Status.PROPOSING, *self.head)
        self.candidates[candidate.number] = self.open[candidate.number] = candidate
        self.proposals += origin is Origin.PROPOSAL
        self.touch(candidate)
        return candidate

    def set_status(self, candidate: Candidate, status: Status, reason: str = "") -> None:
        candidate.status, candidate.reason = status, reason
        if status.decided:
            self.open.pop(candidate.number, None)
        else:
            self.open[candidate.number] = candidate
        self.touch(candidate)

    def decide(
        self, candidate: Candidate, status: Status, reason: str, *, counts: bool = True, failure: Outcome | None = None
    ) -> None:
        """Give a change a verdict other than a keep, and take it out of the tip."""
        memory = self._memory
        self.set_status(candidate, status, reason)
        candidate.evidence.counts, candidate.evidence.failure = counts, failure
        candidate.targets = []
        self.proposals -= _was_never_made(candidate)
        if candidate.number in memory.solo:
            memory.solo.remove(candidate.number)
        if candidate.number in memory.tip:
            memory.tip.remove(candidate.number)
            for cause in candidate.mends:
                memory.cleared.pop(cause, None)
            self.restack()

    def move(self, candidate: Candidate, number: int, onto: str) -> bool:
        """Make the change a child of another commit, unless it conflicts with that or adds nothing to it."""
        assert candidate.commit
        if not (moved := self._code.apply(candidate.commit, candidate.parent_commit, onto)):
            return False
        candidate.commit, candidate.parent_commit, candidate.parent = moved, onto, number
        candidate.parents[moved] = onto
        candidate.evidence.commits = list(candidate.parents)
        self.touch(candidate)
        return True

    def push(self, candidate: Candidate) -> bool:
        if stacked := self.move(candidate, *self.head):
            self._memory.tip.append(candidate.number)
        return stacked

    def restack(self) -> None:
        """Close the gap that a change left, or follow a best that has moved."""
        memory, stack = self._memory, self.stack
        memory.tip = []
        for candidate in stack:
            if candidate.parent_commit == self.head[1]:
                memory.tip.append(candidate.number)
            elif not self.push(candidate):
                self.ask_for_redo(candidate)

    def ask_for_redo(self, candidate: Candidate) -> None:
        """A change that helped no longer applies: a proposer is asked to make it again."""
        self._memory.redo.append(candidate.number)
        for cause in candidate.mends if candidate.status is not Status.SCREENING else ():
            self._memory.cleared.pop(cause, None)
        reason = "It seemed to help, but it conflicts with another change or adds nothing to it."
        self.decide(candidate, Status.UNDECIDED, reason, counts=False)
