"""Step 5: measure a change on the held-in fixtures that it did not aim at, and on held-out."""

from math import sqrt

from farm.spec.search import AcceptSpec
from farm.words import Split
from scheduler.accept import Answer, Bar, accept
from scheduler.contest import Contest, Estimate
from scheduler.ledger import PANEL, Ledger
from scheduler.memory import Memory, standard_errors
from scheduler.sightings import Sightings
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
    """The check on one split. On held-in it shares its contest with the proof, but counts its own runs."""

    def __init__(self, contest: Contest, least: int) -> None:
        self.contest, self.least, self.granted = contest, least, least
        self.asked = self.done = 0
        self.focus: list[int] = []  # fixtures on which a cause is being watched for
        self.answer = Answer.OPEN
        self.estimate = Estimate(0, 0, 0)

    def next_fixture(self, *, spare: bool) -> int | None:
        contest = self.contest
        if (again := contest.rerun()) is not None:
            return again
        wanted = min(self.granted + (max(4, self.granted // 2) if spare else 0), cap_for(contest))
        if self.answer is not Answer.OPEN or self.asked >= wanted:
            return None
        watching = self.focus and self.asked >= self.least
        fixture = min(self.focus, key=lambda f: contest.row(f).asked) if watching else contest.next_fixture()
        return None if contest.ledger.noise.exact and contest.row(fixture).asked else fixture

    def measure(self) -> Estimate:
        self.estimate = self.contest.estimate(final=self.done >= cap_for(self.contest))
        return self.estimate

    def settle(self, answer: Answer, *, whole: bool) -> None:
        """`whole` asks that a pass rest on every fixture, and not on a sample."""
        contest = self.contest
        whole = whole and answer is Answer.YES
        early = not self.estimate.final and (whole or self.done < (self.least if answer is Answer.YES else 2))
        self.answer = Answer.OPEN if (early and self.least) or (early and whole) or contest.in_doubt() else answer
        if self.answer is Answer.OPEN and self.done >= min(self.least, self.asked):
            self.granted = max(self.granted, self.done + (contest.size if whole else 2 + self.done // 3))


class Check:
    def __init__(
        self, ledger: Ledger, memory: Memory, rules: AcceptSpec, candidate: Candidate, held_in: Contest, seen: Sightings
    ) -> None:
        self._ledger, self._memory, self._rules, self._candidate = ledger, memory, rules, candidate
        self.parity = False
        self.margin = 0.0
        by_chance = 0.02 / (memory.wariness(memory.overfits) ** 2 if ledger.noise.flickers else 1)
        self._seen_in, self._seen_out = seen, Sightings(ledger, held_in.commit, candidate.weakness, by_chance)
        self.inside = Side(held_in, 8 if held_in.size > PANEL else min(2, held_in.size - 1))
        self.outside: Side | None = None
        self._showing: list[int] = []
        if ledger.fixtures[Split.HELD_OUT]:
            cells, cause = ledger.of(held_in.reference), candidate.weakness
            known = (f for f in ledger.fixtures[Split.HELD_OUT] if f in cells)
            self._showing = [f for f in known if any(cause in run.causes for run in cells[f].recent)]
            ledger.dice.shuffle(self._showing)
            layers = strata(ledger, held_in.reference, Split.HELD_OUT, self._showing)
            contest = Contest(ledger, held_in.commit, held_in.reference, layers, held_in.effect, selected=True)
            self.outside = Side(contest, 8 if contest.size > PANEL else min(3, contest.size + 1))

    def demand_parity(self) -> None:
        """Judge the change on holding the score, and not on raising it."""
        self.parity = True
        self.inside.least = self.inside.granted = min(self.inside.contest.size, PANEL)

    def take_held_out(self, fixture: int, runs: list[Run]) -> None:
        assert self.outside
        self.outside.contest.take(fixture, runs)
        if fixture in self._showing:
            self._seen_out.take(runs)

    @property
    def looks_hidden(self) -> bool:
        """A weakness that goes away on held-in alone was hidden, and not mended."""
        return self._seen_in.cleared and self._seen_out.remains

    @property
    def generalises(self) -> bool:
        return self._seen_out.cleared or not self._showing

    def side_effect(self, standard_errors: float) -> float:
        """The gain where the change did not aim, on both splits, if it stands out so far from the noise; else 0."""
        contests = [self.inside.contest] + ([self.outside.contest] if self.outside and self._showing else [])
        rests = [rest for contest in contests if (rest := contest.beyond_targets()) and rest[1] > 0]
        if not rests:
            return sum(gain for gain, _ in self.inside.contest.parts()[1:])
        precision = sum(1 / variance for _, variance in rests)
        gain = sum(gain / variance for gain, variance in rests) / precision
        return gain if abs(gain) > standard_errors / sqrt(precision) else 0.0

    @property
    def part(self) -> tuple[float, float]:
        """What the change should add to a stack, and its variance. A few runs elsewhere would mostly add noise."""
        if self._candidate.weakness is not None and not self.side_effect(1.5):
            gain, variance = self.inside.contest.parts()[0]
        else:
            gain, variance = self.inside.estimate.value, self.inside.estimate.error**2
        return gain - 0.5 * sqrt(variance), variance  # runs that stop on a pass flatter it

    def weigh(self, *, proven: bool) -> None:
        ledger, noise, parent = self._ledger, self._ledger.noise, self.inside.contest.reference
        held_in = self.inside.measure()
        held_out = self.outside.measure() if self.outside else None
        promised = 0.0 if self.parity else max(self.inside.contest.parts()[0][0], 0.0)
        if not proven and not self.inside.contest.done:
            promised = self.inside.contest.effect * ledger.share(self._candidate.targets, Split.HELD_IN)
        suspect = self._memory.side_effects > 0 or self.side_effect(0.6) < 0
        # The longer that runs elsewhere show no sign of a side effect, the less the net gain has to stand out.
        level = 0.04 if suspect or self.inside.contest.size > PANEL else min(0.5, 0.2 + self.inside.done / 50)
        few = self.outside is None or self.outside.contest.size <= PANEL
        carries_over = self._seen_in.cleared and self._seen_out.cleared
        wariness = 1.0 if carries_over else self._memory.wariness(self._memory.overfits)
        self.margin = self._margin(max(promised, held_in.value), carries_over=carries_over) / wariness
        bar = Bar(
            min_delta=ledger.gain_in_value(self._rules.min_delta, parent),
            tolerance=-ledger.gain_in_value(-self._rules.tolerance, parent, Split.HELD_OUT),
            margin=self.margin,
            doubt=self._memory.doubt(level),
            held_out_doubt=standard_errors(0.1 if carries_over else 0.07 / wariness**2),
            promised=promised,
            parity=self.parity,
            must_generalise=self._candidate.quotes_fixture or (self.looks_hidden and not (noise.exact and few)),
            rounding=rounding(ledger),
        )
        inside, outside = accept(held_in, held_out, bar)
        unseen = self._seen_in.cleared and not (self.generalises or self._seen_out.remains)
        if self.outside:
            self.outside.focus = self._showing if unseen and not noise.exact else []
        if outside is Answer.YES and unseen and held_out and not held_out.final:
            outside = Answer.OPEN
        careful = noise.exact and bool(suspect or bar.min_delta or self.parity)
        if proven:
            self.inside.settle(inside, whole=careful and self.inside.contest.size <= PANEL)
        if self.outside:
            self.outside.settle(outside, whole=careful and self.outside.contest.size <= PANEL)

    def _margin(self, gain: float, *, carries_over: bool) -> float:
        sigma = self._ledger.noise.sigma
        if self.parity:
            return NOISE_MARGIN * sigma if self._candidate.evidence.simplification else sigma
        if self.outside and self.outside.contest.size > MOST_RUNS:
            return gain if carries_over else GAIN_MARGIN * gain  # the sample is a noise of its own
        if carries_over:
            return sigma  # its cause is gone on held-out too, so the scores need only show no clear harm
        return min(NOISE_MARGIN * sigma, GAIN_MARGIN * gain)
