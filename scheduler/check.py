"""Step 5: measure a proven change on the other held-in fixtures, and on held-out."""

from math import sqrt

from farm.spec.search import AcceptSpec
from farm.words import Split
from scheduler.accept import Answer, Bar, accept
from scheduler.contest import Contest, Estimate
from scheduler.ledger import PANEL, Ledger
from scheduler.memory import Memory
from scheduler.state import Candidate, Run

NOISE_MARGIN = 0.6  # of one run's standard deviation ...
GAIN_MARGIN = 0.4  # ... but at most this share of the held-in gain
FEWEST_RUNS, MOST_RUNS = 36, 400


def cap_for(contest: Contest) -> int:
    return max(FEWEST_RUNS, min(2 * contest.size, MOST_RUNS))


def rounding(ledger: Ledger) -> float:
    return 1e-9 * (1 if ledger.timing else abs(ledger.score(ledger.best, Split.HELD_IN).mean or 0) or 1e-3)


def strata(ledger: Ledger, parent: str, split: Split, targets: list[int]) -> list[list[int]]:
    """The targets, the other fixtures that the parent has run on, and the rest."""
    aimed, known, fixtures = set(targets), ledger.of(parent), ledger.fixtures[split]
    others = [f for f in fixtures if f not in aimed]
    ledger.dice.shuffle(others)
    if len(fixtures) <= PANEL:
        return [targets, others]
    return [targets, [f for f in others if f in known], [f for f in others if f not in known]]


class Side:
    """One split's contest, and how many runs it has been granted."""

    def __init__(self, contest: Contest, least: int) -> None:
        self.contest, self.least, self.granted = contest, least, least
        self.answer = Answer.OPEN
        self.estimate = Estimate(0, 0, 0)

    def next_fixture(self, *, spare: bool) -> int | None:
        contest = self.contest
        if (again := contest.rerun()) is not None:
            return again
        wanted = min(self.granted + (max(4, self.granted // 2) if spare else 0), cap_for(contest))
        if contest.ledger.noise.exact and contest.asked >= contest.size:
            unrun = (f for stratum in contest.strata for f in stratum if not contest.row(f).asked)
            return next(unrun, None) if self.answer is Answer.OPEN else None
        return contest.next_fixture() if self.answer is Answer.OPEN and contest.asked < wanted else None

    def measure(self) -> Estimate:
        self.estimate = self.contest.estimate(cap_for(self.contest))
        return self.estimate

    def settle(self, answer: Answer) -> None:
        contest = self.contest
        # Where runs are exact and fixtures few, nothing is left to a sample.
        whole = contest.ledger.noise.exact and contest.size <= PANEL
        early = not self.estimate.final and (contest.done < self.least or (whole and answer is not Answer.NO))
        self.answer = Answer.OPEN if early or contest.in_doubt() else answer
        if self.answer is Answer.OPEN:
            step = contest.size if whole and answer is Answer.YES else 2 + contest.done // 4
            self.granted = max(self.granted, contest.done + step) if contest.done >= self.least else self.granted


class Check:
    def __init__(
        self, ledger: Ledger, memory: Memory, rules: AcceptSpec, candidate: Candidate, held_in: Contest, *, parity: bool
    ) -> None:
        self._ledger, self._memory, self._rules, self._candidate = ledger, memory, rules, candidate
        self.parity = parity
        self.margin = 0.0
        self.cleared_inside = False
        self._gone = self._stayed = 0
        sample = 8 if held_in.size > PANEL else 2
        others = held_in.size - len(candidate.targets)
        self.inside = Side(held_in, max(held_in.asked + min(sample, others), min(held_in.size, PANEL) * parity))
        self.outside: Side | None = None
        self._showing: list[int] = []
        if ledger.fixtures[Split.HELD_OUT]:
            cells, cause = ledger.of(held_in.reference), candidate.weakness
            known = (f for f in ledger.fixtures[Split.HELD_OUT] if f in cells)
            self._showing = [f for f in known if any(cause in run.causes for run in cells[f].recent)]
            layers = strata(ledger, held_in.reference, Split.HELD_OUT, self._showing)
            contest = Contest(ledger, held_in.commit, held_in.reference, layers, held_in.effect, selected=True)
            self.outside = Side(contest, 8 if contest.size > PANEL else min(3, contest.size + 1))

    def take_held_out(self, fixture: int, runs: list[Run]) -> None:
        assert self.outside
        self.outside.contest.take(fixture, runs)
        if fixture in self._showing:
            for run in runs:
                if run.commit == self.outside.contest.commit and run.score is not None:
                    self._stayed += self._candidate.weakness in run.causes
                    self._gone += self._candidate.weakness not in run.causes

    @property
    def aimed_gain(self) -> tuple[float, float]:
        """What the targets alone add to the held-in mean, and its variance."""
        return self.inside.contest.parts()[0]

    @property
    def side_effect(self) -> float:
        """The gain on the other fixtures where it stands out from the noise, else 0."""
        rest = self.inside.contest.parts()[1:]
        gain = sum(gain for gain, _ in rest)
        return gain if abs(gain) > 1.5 * sqrt(sum(variance for _, variance in rest)) else 0.0

    @property
    def part(self) -> tuple[float, float]:
        """What the change should add to a stack, and its variance. A few runs elsewhere would mostly add noise."""
        whole = self.inside.estimate
        aimed = self._candidate.weakness is not None and not self.side_effect
        return self.aimed_gain if aimed else (whole.value, whole.error**2)

    def weigh(self) -> None:
        ledger, noise, parent = self._ledger, self._ledger.noise, self.inside.contest.reference
        held_in = self.inside.measure()
        held_out = self.outside.measure() if self.outside else None
        promised = 0.0 if self.parity else max(self.aimed_gain[0], 0.0)
        gain = max(promised, held_in.value)
        telling = self.cleared_inside and not noise.flickers
        sampled = self.outside is not None and self.outside.contest.size > MOST_RUNS
        self.margin = NOISE_MARGIN * noise.sigma
        if not self.parity:
            self.margin = GAIN_MARGIN * gain if sampled else min(self.margin, GAIN_MARGIN * gain)
        if telling and self._gone and not self._stayed:
            self.margin = max(self.margin, min(noise.sigma, gain))
        # A weakness that goes away on held-in alone was hidden, not mended.
        hidden = telling and self._stayed > 0 and not self._gone and not noise.exact
        bar = Bar(
            min_delta=ledger.gain_in_value(self._rules.min_delta, parent),
            tolerance=-ledger.gain_in_value(-self._rules.tolerance, parent, Split.HELD_OUT),
            margin=self.margin,
            doubt=self._memory.doubt(0.12),
            promised=promised,
            parity=self.parity,
            must_generalise=self._candidate.quotes_fixture or hidden,
            rounding=rounding(ledger),
        )
        inside, outside = accept(held_in, held_out, bar)
        self.inside.settle(inside)
        if self.outside:
            self.outside.settle(outside)
