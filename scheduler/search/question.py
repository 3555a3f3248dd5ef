"""One question about a change, answered by comparing its runs with its parent's."""

from collections import Counter, defaultdict
from collections.abc import Container
from math import inf, sqrt
from statistics import fmean, median

from farm.words import Purpose, Split
from scheduler.proof.rule import FIRST_FIXTURES, ROUNDING
from scheduler.proof.sample import Mean
from scheduler.search import tuning
from scheduler.search.belief import LOSSES, PLAIN, SURE, Belief, Event, Shift, Signal
from scheduler.search.budget import RunBudget
from scheduler.search.history import History
from scheduler.search.noise import CPU, change
from scheduler.search.state import Trial, TrialRequest


class Question:
    tolerance = 0.0  # the loss on a held-out fixture that does not count
    way = 1  # whether the effect that it looks for is a gain or a loss

    def __init__(
        self, purpose: Purpose, fixtures: list[int], belief: Belief, history: History, budget: RunBudget
    ) -> None:
        self.purpose, self.fixtures, self.belief = purpose, fixtures, belief
        self._history, self._budget = history, budget
        self.pending: set[TrialRequest] = set()
        self.asked: Counter[int] = Counter()
        self.runs: list[tuple[int, Trial]] = []
        self.gain = Mean()  # as measured
        self.answer: bool | None = None  # whether the change passes

    @property
    def limit(self) -> int:
        return self._budget.question_limit

    def next_fixture(self, known: Container[int] = ()) -> int | None:
        """`known`: those on which the parent has been run, and need not be again."""
        fixture = min(self.fixtures, key=lambda each: (self.asked[each], each not in known), default=None)
        return fixture if fixture is not None and self.asked[fixture] < self._passes else None

    def take(self, fixture: int, references: list[Trial], after: Trial, *, paired: bool) -> None:
        """`references` are the parent's runs there, or the one that stands in for them."""
        history, scores = self._history, [trial.score for trial in references if trial.score is not None]
        if after.score is None or not scores:
            return
        before, way = fmean(scores), self.way * history.sign
        self.gain.add(history.sign * (after.score - before))
        if history.split_of[fixture] is Split.HELD_OUT and not history.pass_fail:
            before -= history.sign * self.tolerance * (1 + ROUNDING)
        if history.pass_fail:
            self.belief.take(fixture, self._flip(fixture, after.score, before if paired else None), Signal.SCORE)
        elif history.discrete:
            self.belief.take(fixture, Event(way * (after.score - before) > 0, history.flakiness / 2), Signal.SCORE)
        else:
            history.noise.note_comparison(before, after.score)
            spread = history.noise.spread(relative=history.relative)
            z = way * change(before, after.score, relative=history.relative) / spread.usual
            shift = Shift(z / sqrt((1 + 1 / len(scores)) / 2), spread.outlier_share)
            self.belief.take(fixture, shift, Signal.SCORE, Signal.CAUSE)

    def decide(self, *, last_look: bool, give_up: float) -> None:
        """Set the answer, unless more runs are worth their cost. `give_up` is the chance that is not worth a run."""
        spent = last_look or len(self.runs) >= self.limit or not (self.pending or self.next_fixture() is not None)
        if self.answer is None and (spent or len(self.runs) >= self._least_runs):
            passes, fails, likely = self._weigh(give_up)
            if passes or fails or spent:
                self.answer = (passes or likely) and not fails
                self.belief.learn()

    def _weigh(self, give_up: float) -> tuple[bool, bool, bool]:
        """Whether the change passes, whether it fails, and whether it passes if there is to be no further run."""
        raise NotImplementedError

    def _flip(self, fixture: int, score: float, before: float | None = None) -> Event:
        history, goal = self._history, self.way > 0
        if before is not None:
            return Event(history.sign * (score - before) > 0, history.recovery * (1 - history.recovery))
        flips = history.flip_chance(fixture)
        return Event((score == history.pass_score) == goal, 1 - flips if history.passes(fixture) == goal else flips)

    @property
    def _passes(self) -> float:
        """Over its fixtures."""
        return 1 if self._history.exact else inf

    @property
    def _least_runs(self) -> float:
        return 1


class GainQuestion(Question):
    """Does the change help on these fixtures?"""

    def __init__(
        self, purpose: Purpose, fixtures: list[int], belief: Belief, history: History, budget: RunBudget
    ) -> None:
        super().__init__(purpose, fixtures, belief, history, budget)
        self.causes: list[str] = []  # that it should mend; none stands for any
        self.gone: Counter[str] = Counter()  # by cause: the runs without it, less those with it
        self._gains: dict[Signal, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))

    @property
    def gains(self) -> dict[int, list[float]]:
        """What the comparisons on each fixture suggest, by the signal that tells the most."""
        by_cpu = self.belief.chance_of(Signal.CPU) > self.belief.chance_of(Signal.SCORE)
        return self._gains[Signal.CPU if by_cpu else Signal.SCORE]

    @property
    def effect(self) -> float:
        """The gain on these fixtures. The proof counts an outlier in full, so the climb need not."""
        usual = median if self._history.relative else fmean
        return fmean([usual(gains) for gains in self.gains.values()] or [0])

    def next_fixture(self, known: Container[int] = ()) -> int | None:
        leads = (
            f
            for f in self.asked
            if self.belief.is_worth_a_repeat(f) and all(each.fixture != f for each in self.pending)
        )
        lead = None if self._history.discrete else next(leads, None)
        return super().next_fixture(known) if lead is None else lead

    def take(self, fixture: int, references: list[Trial], after: Trial, *, paired: bool) -> None:
        if self._aims_at_failures:
            self._read_outcome(fixture, after)
        if after.score is None or self._aims_at_failures:
            return
        history, before = self._history, references[-1] if references else self._history.recent[fixture][-1]
        self._read_causes(fixture, before, after)
        super().take(fixture, references, after, paired=paired)
        if before.score is None:  # a mended failure is worth as much as any score
            self._gains[Signal.SCORE][fixture].append(history.top - history.bottom or 1)
        elif history.pass_fail:
            flip = self._flip(fixture, after.score, before.score if paired else None)
            self._gains[Signal.SCORE][fixture].append(flip.happened - flip.chance)
        elif scores := [trial.score for trial in references if trial.score is not None]:
            self._gains[Signal.SCORE][fixture].append(history.sign * (after.score - fmean(scores)))
        if paired and history.timed:
            self._read_cpu(fixture, before, after)

    def _weigh(self, give_up: float) -> tuple[bool, bool, bool]:
        history, chance, first = self._history, self.belief.chance, self.purpose is Purpose.SCREEN
        # A few fixtures of a large split may well miss a gain that the proof will see.
        sample = (
            not first
            and history.is_large(Split.HELD_IN)
            and (history.is_large(Split.HELD_OUT) or not history.validation)
        )
        if history.pass_fail and self.gain.count:  # passes that merely stay so may fit a gain, but show none
            gains = self.gain.value > 0 and (sample or self.effect > 0)
        else:
            gains = sample or not self.gains or self.effect > 0
        if first:  # where runs pass or fail, the search for side effects costs far more than another proposal
            sure, likely = tuning.LIKELY, tuning.LIKELY_PASS_FAIL if history.pass_fail else min(0.5, self.belief.prior)
        elif not history.pass_fail:
            sure, likely = 1 - tuning.RISK, 0.5
        elif history.is_large(Split.HELD_IN):
            sure, likely = 1 - tuning.RISK, tuning.LIKELY
        else:  # the parent is not run beside it, and a few of its failures may pass more often than most do
            sure, likely = 1 - tuning.RISK**2, 1 - tuning.RISK
        return gains and self._gains_on_balance and chance > sure, chance < give_up, gains and chance > likely

    @property
    def _gains_on_balance(self) -> bool:
        """A change that aims at no cause may lose on some fixtures what it gains on others, so it runs on them all."""
        history = self._history
        if (
            self.causes
            or self.purpose is not Purpose.SCREEN
            or self._budget.is_tight
            or history.is_large(Split.HELD_IN)
        ):
            return True
        noise = 0 if history.relative else history.noise.spread().overall
        return len(self.gains) >= min(len(self.fixtures), self.limit) and self.effect * sqrt(self.gain.count) > noise

    @property
    def _passes(self) -> float:
        """A few rows that pass or fail say little more by being run again and again."""
        history = self._history
        if history.pass_fail and history.is_large(Split.HELD_IN) and not history.exact:
            return 2
        return inf if self._aims_at_failures else super()._passes

    @property
    def _least_runs(self) -> float:
        return 2 if self._history.dealt else 1

    @property
    def _aims_at_failures(self) -> bool:
        return bool(self.causes) and self._history.failure_causes.issuperset(self.causes)

    def _read_outcome(self, fixture: int, after: Trial) -> None:
        """All that counts is whether a score comes more often than it does by itself."""
        history, scored = self._history, after.score is not None
        chance = history.score_returns.of(tuning.FLIPS)
        self.belief.take(fixture, Event(scored, chance), Signal.SCORE, Signal.CAUSE)
        self._gains[Signal.SCORE][fixture].append((scored - chance) * (max(0, history.top - history.bottom) or 1))
        self.gone.update(dict.fromkeys(self.causes, 1 if scored else -1))

    def _read_causes(self, fixture: int, before: Trial, after: Trial) -> None:
        history = self._history
        known = [cause for cause in history.named_causes(fixture) if history.causes_are_flaky or cause in before.causes]
        if not (causes := [cause for cause in known if cause in self.causes or not self.causes]):
            return
        gone = [cause for cause in causes if cause not in after.causes]
        # Where a run has one cause at most, a wrong answer that only becomes another wrong answer is not mended.
        one_answer = history.discrete and not history.several_causes and before.score is not None
        if one_answer and history.sign * ((after.score or 0) - (before.score or 0)) <= 0:
            gone = []
        if not (one_answer and history.pass_fail):  # else the score says the same
            stays = min(SURE, 1 - history.cause_gone_chance) ** len(causes)
            self.belief.take(fixture, Event(bool(gone), 1 - stays), Signal.CAUSE)
        self.gone.update({cause: 1 if cause in gone else -1 for cause in causes})

    def _read_cpu(self, fixture: int, before: Trial, after: Trial) -> None:
        """CPU time varies far less than wall time on a busy machine."""
        noise = self._history.noise
        spread = noise.spread(CPU, relative=True)
        steadier = 0 < spread.usual < noise.spread(relative=True).usual
        if steadier and before.score and CPU in before.metrics and CPU in after.metrics:
            saved = -change(before.metrics[CPU], after.metrics[CPU], relative=True)
            self.belief.take(fixture, Shift(saved / spread.usual, spread.outlier_share), Signal.CPU)
            self._gains[Signal.CPU][fixture].append(saved * abs(before.score))


class HarmQuestion(Question):
    """Does the change lose on these fixtures, which it was not aimed at?"""

    way = -1

    def __init__(self, fixtures: list[int], belief: Belief, history: History, budget: RunBudget, commit: str) -> None:
        super().__init__(Purpose.CHECK, fixtures, belief, history, budget)
        self.commit = commit  # that it was first asked of
        self.regressions: set[int] = set()  # the fixtures that lost their pass
        self.unvalidated = False  # no held-out run has shown that its gain generalises, so it is as good as suspected

    @property
    def limit(self) -> int:
        """Each plain side effect that the job has met makes it worth looking for smaller ones."""
        met = sum(count for count, kind in zip(self.belief.tally, LOSSES, strict=True) if kind.size >= 1)
        limit = self._budget.question_limit
        return max(
            limit,
            round(min(limit * (1 + tuning.EFFORT_PER_HARM * (met + self.unvalidated)), self._budget.share_of_runs)),
        )

    def next_fixture(self, known: Container[int] = ()) -> int | None:
        history, asked = self._history, self.asked
        if not history.pass_fail or history.exact:
            return super().next_fixture(known)
        # New fixtures show a harm to some. The one that has passed longest is the surest to show a harm to all.
        explores = asked.total() < FIRST_FIXTURES / 2 or not asked.total() % 8
        quiet = (fixture for fixture in self.fixtures if fixture not in self.regressions)
        return min(quiet, key=lambda fixture: (explores and asked[fixture], -history.streak(fixture)), default=None)

    def take(self, fixture: int, references: list[Trial], after: Trial, *, paired: bool) -> None:
        super().take(fixture, references, after, paired=paired)
        if self._history.pass_fail and after.score is not None and self._flip(fixture, after.score).happened:
            self.regressions.add(fixture)
        self._history.observe(fixture, after)

    @property
    def wants_another_look(self) -> bool:
        """Whether a change that passed would no longer, by what the job has since learnt."""
        return len(self.runs) < self.limit and self.next_fixture() is not None and not self._weigh(0)[0]

    @property
    def _least_runs(self) -> float:
        return 2

    def _weigh(self, give_up: float) -> tuple[bool, bool, bool]:
        """By the chance of a loss that is worth finding, and that its runs could show."""
        visible = (tuning.EVIDENCE / self.limit) ** (1 if self._history.discrete else 0.5)
        tolerated = self.tolerance * PLAIN if self._history.pass_fail else 0  # else it is in each comparison
        least = min(max(tolerated, visible), LOSSES[-1].size)
        risk = sum(chance for chance, kind in zip(self.belief.posterior, LOSSES, strict=True) if kind.size >= least)
        loses_nothing = self._history.exact and self.gain.value >= -self.tolerance * (1 + ROUNDING)
        return risk < min(tuning.RISK, 2 / self.limit), risk > 1 - tuning.RISK, loses_nothing or risk < 2 * tuning.RISK
