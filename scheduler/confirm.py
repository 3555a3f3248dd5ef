"""Within a landing: does one change still add its gain on top of the commit before it?

Changes with no weakness of their own may well have found the same gain twice, and a stack's total hides that.
"""

from scheduler.accept import Answer
from scheduler.attempt import Attempt
from scheduler.contest import Contest
from scheduler.ledger import Ledger

CONFIRMED_AT, REFUTED_AT = 2.0, -2.5  # log odds of the proven gain, against none
MOST_PAIRS = 40


class Confirmation:
    def __init__(self, member: Attempt, ledger: Ledger, commit: str, before: str) -> None:
        assert member.proof
        self.member, self._ledger = member, ledger
        self.fixture, gain = member.proof.clearest()
        self._gain = 0.85 * gain  # a proof that stops on a pass flatters it
        self.contest = Contest(ledger, commit, before, [[self.fixture]], 0, selected=True)

    def is_due(self) -> bool:
        contest = self.contest
        width = 1 + contest.done // 2 + (self._gain < 2.5 * self._ledger.noise.sigma)
        return contest.asked - contest.done < width and contest.asked < MOST_PAIRS and self.answer() is Answer.OPEN

    def answer(self) -> Answer:
        noise, gain = 2 * max(self._ledger.noise.sigma, 1e-9) ** 2, self._gain
        pairs = self.contest.row(self.fixture).pairs
        odds = sum(max(-1.5, min(2.2, gain * (pair - gain / 2) / noise)) for pair in pairs)
        if self._ledger.noise.exact and pairs:
            return Answer.YES if pairs[0] > 0 else Answer.NO
        if odds >= CONFIRMED_AT:
            return Answer.YES
        return Answer.NO if odds <= REFUTED_AT or self.contest.done >= MOST_PAIRS else Answer.OPEN
