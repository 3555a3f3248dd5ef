"""Stacks ready candidates on the best, and acts on how their landing ends."""

from math import sqrt

from farm.words import Status
from scheduler.attempt import Attempt, Verdict, fails_more
from scheduler.land import Landing, Result, runs_to_land
from scheduler.roster import Roster
from scheduler.state import Keep

TALLEST_STACK = 12
PATIENCE = 4  # a ready candidate waits for company while this many landings' worth of other runs go by

REASONS = {
    Result.FALLS_SHORT: Verdict(Status.DISCARD, "Measured afresh on the best, it did not hold its gain."),
    Result.LOSES_HELD_OUT: Verdict(Status.DISCARD, "Measured afresh on the best, it did not generalise."),
    Result.TOO_SMALL: Verdict(Status.INTERESTING, "Measured afresh on the best, its gain is under min_delta."),
}


def _nearly_ready(attempt: Attempt) -> bool:
    candidate = attempt.candidate
    close = candidate.status is Status.CHECKING or bool(attempt.proof and attempt.proof.odds * candidate.stake > 0.08)
    return close and bool(attempt.pending) and not attempt.drags


class MergeQueue:
    def __init__(self, roster: Roster) -> None:
        self._roster, self._memory, self._ledger = roster, roster.memory, roster.ledger
        self.landing: Landing | None = None
        self._waited = 0

    def resume(self) -> None:
        if self._memory.stack:
            members = [self._roster.attempts[number] for number in self._memory.stack]
            self.landing = Landing(members, self._ledger, self._memory, self._roster.rules)

    def start(self, *, idle: bool, passed: int = 0) -> bool:
        """Begin a landing if one is due. `passed` is the runs asked for since the last call."""
        ready = [attempt for attempt in self._roster.attempts.values() if attempt.candidate.status is Status.READY]
        self._waited = self._waited + passed if ready else 0
        if self.landing or not ready:
            return False
        memory = self._memory
        cost = runs_to_land(self._ledger)
        # Waiting spreads a landing's cost over more keeps and delays them; the square root balances the two.
        patience = max(PATIENCE * cost, sqrt(2 * cost * self._ledger.noise.runs))
        if memory.stale > memory.proven / 2:
            patience = 0.0
        elif idle:
            patience = float(cost * any(map(_nearly_ready, self._roster.attempts.values())))
        if not memory.suspects and self._waited < patience:
            return False
        while memory.suspects:
            half = memory.suspects.pop(0)
            if members := [attempt for attempt in ready if attempt.candidate.number in half]:
                ready = members
                break
        self._stack(ready)
        self._waited = 0
        return self.landing is not None or self.start(idle=idle)

    def advance(self) -> None:
        if self.landing and (member := self.landing.redundant()):
            self.abort()
            verdict = Verdict(Status.DISCARD, "Another change had brought its gain already.")
            self._roster.decide(member.candidate, verdict, counts=False)
        if self.landing is None or (result := self.landing.result()) is Result.OPEN:
            return
        if result is Result.LANDS:
            self._keep(self.landing)
        else:
            self.reject(fails_more(self.landing.inside) or REASONS[result])

    def reject(self, verdict: Verdict) -> None:
        """A change that landed alone gets the verdict. A stack is split, to find the cause."""
        members = self.abort()
        if len(members) == 1:
            self._roster.decide(members[0].candidate, verdict)
        else:
            numbers = [member.candidate.number for member in members]
            self._memory.suspects[:0] = [numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]]

    def abort(self) -> list[Attempt]:
        if (landing := self.landing) is None:
            return []
        self._close(landing)
        self._ledger.cells.pop(landing.tip, None)
        for member in landing.members:
            member.candidate.status = Status.READY
            self._roster.touch(member.candidate)
        return landing.members

    def _stack(self, ready: list[Attempt]) -> None:
        roster, planner = self._roster, self._roster.planner
        members: list[Attempt] = []
        commits: list[str] = []
        for attempt in sorted(ready, key=lambda attempt: -attempt.checked().inside.estimate.value):
            candidate = attempt.candidate
            shares = any(member.candidate.weakness == candidate.weakness for member in members)
            alone = bool(members) and (attempt.checked().parity or members[0].checked().parity)
            if alone or len(members) >= TALLEST_STACK or (shares and planner.claims(attempt)):
                continue
            onto = commits[-1] if commits else self._ledger.best
            applied = roster.code.apply(attempt.commit, candidate.parent_commit, onto)
            if applied and (applied.clean or not shares):
                members.append(attempt)
                commits.append(applied.commit)
            elif not members:
                roster.decide(candidate, Verdict(Status.DISCARD, "It no longer applies to the best."), counts=False)
        for member in members:
            member.candidate.status = Status.LANDING
            roster.touch(member.candidate)
        self._memory.stack, self._memory.stack_commits = [member.candidate.number for member in members], commits
        self._memory.stack_round += 1
        self.resume()

    def _keep(self, landing: Landing) -> None:
        roster, memory, ledger = self._roster, self._memory, self._ledger
        numbers, commits = memory.stack, memory.stack_commits
        self._close(landing)
        memory.lineage.append(landing.tip)
        memory.best_number = numbers[-1]
        if not landing.members[0].candidate.evidence.simplification:
            memory.anchor = landing.tip
        memory.mended = [one.candidate.weakness or "" for one in landing.members if one.screen.sightings.cleared]
        roster.planner.mine_again()
        for member, commit in zip(landing.members, commits, strict=True):
            candidate = member.candidate
            if roster.planner.is_narrow(candidate.weakness) and self._outlived(member):
                memory.broad.append(candidate.weakness or "")
            candidate.landed_at = len(memory.lineage) - 1
            candidate.evidence.standing = ledger.standing(landing.tip)
            candidate.evidence.landed = landing.inside.estimate().reported(ledger, landing.reference)
            candidate.evidence.landed_with = [number for number in numbers if number != candidate.number]
            roster.changes.keeps.append(Keep(candidate.number, commit))
            roster.decide(candidate, Verdict(Status.KEEP, self._why_kept(member)))
        for attempt in list(roster.attempts.values()):
            roster.catch_up(attempt)

    def _outlived(self, member: Attempt) -> bool:
        cells, candidate = self._ledger.of(self._ledger.best), member.candidate
        runs = [run for fixture in candidate.targets if fixture in cells for run in cells[fixture].recent]
        share = 0.6 if self._ledger.noise.flickers else 0.3
        return sum(candidate.weakness in run.causes for run in runs) > share * len(runs)

    @staticmethod
    def _why_kept(member: Attempt) -> str:
        if member.candidate.evidence.simplification:
            return "It is clearly shorter, and holds the score of the last proven gain."
        if member.checked().parity:
            return "It runs where its parent failed, and holds the score elsewhere."
        return "Its gain was shown beyond noise, and held when measured afresh on the best."

    def _close(self, landing: Landing) -> None:
        self._roster.changes.unwanted += landing.pending
        self.landing, self._memory.stack, self._memory.stack_commits = None, [], []
