"""The check on one split: which of its fixtures to run next, and for how long."""

from math import log, log2, sqrt

from farm.evidence import PANEL
from farm.words import Split
from scheduler.accept import Answer
from scheduler.contest import Contest, Estimate
from scheduler.ledger import Ledger
from scheduler.memory import standard_errors

FEWEST_RUNS, MOST_RUNS = 36, 400
RUNS_FOR_ONE_SIGMA = 20  # to show a gain the size of the noise; half of that gain takes four times as many
TOSSES = 3  # times as many runs, where each only passes or fails by chance
USUAL_TOSSED_GAIN = 0.25  # over a whole split, in standard deviations of one such run
LAXEST = 0.4  # the most that keeps can raise a level to


def cap_for(contest: Contest, gain: float = 0) -> int:
    """The runs after which an open question is given up. A small expected `gain` is allowed more."""
    noise = contest.ledger.noise
    needed = min(RUNS_FOR_ONE_SIGMA * (noise.sigma / gain) ** 2, MOST_RUNS) if gain > 0 else 0
    return max(FEWEST_RUNS, min(2 * contest.size, MOST_RUNS), int(needed * (TOSSES if noise.tosses else 1)))


def boundary(level: float, error: float) -> float:
    """In standard errors, the line that a mean of pure noise ever crosses with a chance of about `level`.

    It is Robbins' mixture over gains whose usual size is the unit of `error`, so it asks far more of a few runs.
    """
    variance = max(error * error, 1e-12)
    return sqrt((1 + variance) * (log(1 + 1 / variance) - 2 * log(2 * level)))


def strata(ledger: Ledger, split: Split, targets: list[int]) -> list[list[int]]:
    """The targets and the others. All changes sample a large split in one order, to share their parent's runs."""
    aimed, fixtures = set(targets), ledger.fixtures[split]
    others = [f for f in fixtures if f not in aimed]
    if len(fixtures) <= PANEL:
        ledger.dice.shuffle(others)
    return [targets, others]


class Side:
    """The check on one split. On held-in it shares its contest with the proof, but counts its own runs."""

    def __init__(self, contest: Contest, least: int) -> None:
        self.contest, self.least, self.granted = contest, least, least
        self.cap = cap_for(contest)
        self.asked = self.done = 0
        self.focus: list[int] = []  # fixtures on which a cause is being watched for
        self.answer = Answer.OPEN
        self.estimate = Estimate(0, 0, 0)

    def doubt(self, level: float) -> float:
        """The standard errors by which a gain must show, for luck to pass at any look with a chance of `level`."""
        contest, noise = self.contest, self.contest.ledger.noise
        level /= 2 if contest.sampled else 1  # its weakness was also picked for being common in the sample
        if noise.tosses:
            return boundary(min(level, LAXEST), self.estimate.error / (USUAL_TOSSED_GAIN * noise.sigma))
        # Luck has one chance to miss every loss of a deterministic score; otherwise more, as the runs double.
        once = noise.exact and not contest.has_lost
        looks = 1 if once else 1 + log2(max(1, self.done / max(self.least, 4))) / 2
        return standard_errors(min(level / looks, LAXEST))

    @property
    def has_no_news(self) -> bool:
        """It has passed or waits for runs, and none has come in since it was measured."""
        return self.estimate.runs == self.contest.done and (self.answer is Answer.YES or self.asked > self.done)

    def next_fixture(self, *, spare: bool) -> int | None:
        contest = self.contest
        if (again := contest.rerun()) is not None:
            return again
        wanted = min(self.granted + (max(4, self.granted // 2) if spare else 0), self.cap)
        if self.answer is not Answer.OPEN or self.asked >= wanted:
            return None
        watching = self.focus and self.asked >= self.least
        fixture = min(self.focus, key=lambda f: contest.row(f).asked) if watching else contest.next_fixture()
        return None if contest.ledger.noise.exact and contest.row(fixture).asked else fixture

    def measure(self) -> Estimate:
        self.estimate = self.contest.estimate(final=self.done >= self.cap)
        return self.estimate

    def settle(self, answer: Answer, *, whole: bool) -> None:
        """`whole` asks that a pass rest on every fixture, and not on a sample."""
        contest = self.contest
        whole = whole and answer is Answer.YES
        early = not self.estimate.final and (whole or self.done < (self.least if answer is Answer.YES else 2))
        self.answer = Answer.OPEN if (early and self.least) or (early and whole) or contest.in_doubt() else answer
        if self.answer is Answer.OPEN and self.done >= min(self.least, self.asked):
            self.granted = max(self.granted, self.done + (contest.size if whole else 2 + self.done // 3))
