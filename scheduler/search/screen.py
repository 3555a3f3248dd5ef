"""Three questions about one change: does it help where it was aimed, does that generalise, and what does it break?"""

from math import inf
from random import Random
from statistics import fmean

from farm.words import Outcome, Purpose, Split
from scheduler.proof.sample import as_gain
from scheduler.search import tuning
from scheduler.search.belief import DETECTABLE, GAINS, LOSSES, Belief
from scheduler.search.budget import RunBudget
from scheduler.search.history import History
from scheduler.search.question import GainQuestion, HarmQuestion, Question
from scheduler.search.state import Candidate, Expectation, Trial, TrialRequest


class Screen:
    """The last two questions are asked once the change stands on the tip, of that commit and the one below."""

    def __init__(
        self,
        candidate: Candidate,
        history: History,
        budget: RunBudget,
        beliefs: dict[str, list[float]],
        tolerance: float,
    ) -> None:
        self._tolerance = tolerance
        self.candidate, self._history, self._budget, self._beliefs = candidate, history, budget, beliefs
        self.helps = self._gain_question(Purpose.SCREEN, candidate.targets, tuning.HELPS, DETECTABLE)
        self.helps.causes = [candidate.weakness] if candidate.weakness else []
        self.generalises: GainQuestion | None = None
        self.harms: HarmQuestion | None = None
        self.failure: Outcome | None = None
        self.failed = 0
        self.looks = 1  # for side effects
        self.suspect: int | None = None  # a fixture to run again, as its failure may have been a fluke
        self._expected_failures = 0.0
        self._random = Random(f"{history.seed} {candidate.number}")

    @property
    def questions(self) -> list[Question]:
        return [question for question in (self.helps, self.generalises, self.harms) if question]

    @property
    def fails_more(self) -> bool:
        return self.failed > 1.5 + 2 * self._expected_failures

    def next_request(self, question: Question, *, idle: bool) -> TrialRequest | None:
        """More runs are out at once as more are done. `idle`: slots are idle, so some may be wasted."""
        candidate, done, out = self.candidate, len(question.runs), len(question.pending)
        if self.suspect in question.asked and all(each.fixture != self.suspect for each in question.pending):
            fixture = self.suspect
        elif question.answer is None and out < min(2 + done if idle else 1 + done // 2, question.limit - done):
            fixture = question.next_fixture(
                () if question is self.helps else self._history.ran_on(candidate.parent_commit)
            )
        else:
            return None
        if fixture is None:
            return None
        commits = [candidate.commit or ""]
        if self._needs_parent(question, fixture):
            commits.insert(self._random.randrange(2), candidate.parent_commit)
        return TrialRequest(question.purpose, candidate.number, candidate.round, fixture, tuple(commits))

    def take(self, question: Question, request: TrialRequest, trials: list[Trial]) -> tuple[Trial, Trial]:
        """Gives the parent's run, or the one that stands in for it, and the change's."""
        history, fixture, parents = self._history, request.fixture, self.candidate.parents
        history.note_scores(trials)
        after = next(trial for trial in trials if len(trials) == 1 or parents.get(trial.commit) in request.commits)
        references = [trial for trial in trials if trial is not after]
        if not references and not history.timed:
            references = history.runs(parents[after.commit], fixture)
        by_recent = history.pass_fail and not (history.is_large(Split.HELD_IN) and question is self.generalises)
        before = references[-1] if references and not by_recent else history.recent[fixture][-1]
        question.pending.discard(request)
        question.runs.append((fixture, after))
        if history.pass_fail:
            references = list(history.current(fixture)) if by_recent else [before]
        question.take(fixture, references, after, paired=len(trials) == 2)
        self._expected_failures += 1 if before.score is None else history.failures.of(0.01)
        self.suspect = None if self.suspect == fixture else self.suspect
        if after.score is None:
            self.failed, self.failure = self.failed + 1, after.outcome
            self.suspect = fixture if before.score is not None and self.failed == 1 else self.suspect
        return before, after

    def note_what_it_mends(self) -> None:
        self.candidate.mends = [cause for cause, count in self.helps.gone.items() if count > 0]
        self.candidate.expected = self._expect(self.helps)

    def validation(self) -> list[int]:
        """The held-out fixtures that the climb may run, and on which the change ought to help."""
        allowed = set(self._history.validation)
        return [fixture for fixture in self._alike(Split.HELD_OUT) if fixture in allowed]

    def held_out_has_room(self) -> bool | None:
        """It has none if no fixture there has the weakness, or all are at the top. None: only unrun ones could."""
        history, seen = self._history, self._history.seen[Split.HELD_OUT]
        if self.candidate.weakness in self.candidate.mends:
            room = bool(self._alike(Split.HELD_OUT))
        else:
            has_top = history.discrete and history.top > history.bottom
            room = any(not has_top or history.value(fixture) != history.top for fixture in seen)
        return room or history.dealt or (None if len(seen) < len(history.fixtures[Split.HELD_OUT]) else False)

    def open_later_questions(self) -> None:
        candidate, history, alike = self.candidate, self._history, self._alike(Split.HELD_IN)
        self.helps.answer = True
        unshown = [fixture for fixture in alike if fixture not in candidate.shown and fixture not in candidate.targets]
        validation = self.validation() if candidate.expected.held_out else []
        fixtures = self._random.sample(validation, len(validation)) or unshown or candidate.targets
        if history.pass_fail and history.dealt:  # failures may be stale, or luck, so they are run on both commits
            fixtures = candidate.targets
        # A few fixtures out of many were chosen for the change, and the others may share far less in its gain.
        weights = DETECTABLE if history.is_large(Split.HELD_IN) else self.helps.belief.fit
        self.generalises = self._gain_question(Purpose.HOLD_OUT, fixtures, tuning.GENERALISES, weights)
        self.generalises.causes = candidate.mends or self.helps.causes
        aimed = {*alike, *candidate.targets, *fixtures}
        known = (f for f in (*history.seen[Split.HELD_IN], *history.validation) if f in history.recent)
        others = [f for f in known if f not in aimed and (not history.pass_fail or history.passes(f))]
        # With no held-out run to show its gain, a loss there is the likeliest side effect.
        held_out = [] if validation else [f for f in others if history.split_of[f] is Split.HELD_OUT]
        if others := held_out or others:
            self.look_for_harm(self._random.sample(others, len(others)), unvalidated=bool(held_out))

    def look_for_harm(self, fixtures: list[int], *, unvalidated: bool) -> None:
        belief = Belief(self._beliefs.setdefault(Purpose.CHECK, []), LOSSES, tuning.HARMS, [1] * len(LOSSES), inf)
        self.harms = HarmQuestion(fixtures, belief, self._history, self._budget, self.candidate.commit or "")
        self.harms.unvalidated, self.harms.tolerance = unvalidated, self._tolerance

    def look_again(self) -> None:
        assert self.harms
        self.looks += 1
        self.harms.answer = None
        if self._history.pass_fail:
            self.look_for_harm(
                list(filter(self._history.passes, self.harms.fixtures)), unvalidated=self.harms.unvalidated
            )

    def decide(self, question: Question, *, last_look: bool) -> bool | None:
        """Whether the change passes this question; None while more runs are worth their cost."""
        if self.suspect is None or last_look:
            question.decide(last_look=last_look, give_up=self._budget.give_up * self.helps.belief.prior)
        return question.answer

    def conclude(self) -> None:
        """The change stays on the tip: settle what it may bring, and let its runs stand for the tip's."""
        candidate, expectations = self.candidate, [self._expect(self.helps)]
        if self.generalises and self.generalises.gains:
            expectations.append(self._expect(self.generalises))
        candidate.expected.gain = fmean(max(0, expected.gain) for expected in expectations)
        candidate.expected.variance = fmean(expected.variance for expected in expectations)
        for fixture, trial in (run for question in self.questions for run in question.runs):
            self._history.add_recent(fixture, trial)
        for cause in candidate.mends:
            if self.generalises and self.generalises.gone[cause] > 0:
                self._history.clear(cause)

    def record_evidence(self) -> None:
        evidence, history = self.candidate.evidence, self._history
        if ran := {fixture: [t for f, t in self.helps.runs if f == fixture] for fixture, _ in self.helps.runs}:
            evidence.held_in = as_gain(self.helps.gain, Split.HELD_IN)
            evidence.targets = len(ran) if len(ran) < len(history.fixtures[Split.HELD_IN]) else 0
            evidence.score = None if evidence.targets else history.mean_of(ran).mean
        if (
            self.generalises
            and self.generalises.runs
            and history.split_of[self.generalises.runs[0][0]] is Split.HELD_OUT
        ):
            evidence.held_out = as_gain(self.generalises.gain, Split.HELD_OUT)
        evidence.elsewhere = as_gain(self.harms.gain, None) if self.harms else None
        evidence.commits = list(self.candidate.parents)

    def _gain_question(
        self, purpose: Purpose, fixtures: list[int], chance: float, weights: list[float]
    ) -> GainQuestion:
        is_sample = purpose is Purpose.HOLD_OUT and self._history.is_large(Split.HELD_IN)
        among = inf if (is_sample and not self._history.dealt) or not fixtures else len(fixtures)
        belief = Belief(self._beliefs.setdefault(purpose, []), GAINS, chance, weights, among)
        return GainQuestion(purpose, fixtures, belief, self._history, self._budget)

    def _needs_parent(self, question: Question, fixture: int) -> bool:
        """Timings always do. A pass is held against the last run, and a first look only asks if the cause went."""
        history, candidate = self._history, self.candidate
        stored = len(history.runs(candidate.parent_commit, fixture))
        if history.timed or (history.relative and not history.exact):
            return True
        first_look = question is self.helps and not question.asked and not history.discrete
        if history.pass_fail and history.is_large(Split.HELD_IN) and question is self.generalises:
            return not (history.exact and stored)
        if history.pass_fail or (first_look and candidate.weakness in history.named_causes(fixture)):
            return False
        return stored <= (0 if history.exact else question.asked[fixture])

    def _alike(self, split: Split) -> list[int]:
        """The fixtures that are like those on which the change helped."""
        history = self._history
        if causes := set(self.candidate.mends):
            return [fixture for fixture in history.seen[split] if not causes.isdisjoint(history.causes(fixture))]
        return [fixture for fixture in history.seen[split] if history.has_room(fixture)]

    def _expect(self, question: GainQuestion) -> Expectation:
        history, effect, spread = self._history, question.effect, self._history.noise.spread()
        share = history.share(self._alike(Split.HELD_IN) or self.candidate.targets)
        if not history.discrete and not history.relative:  # a few runs say little of the size
            believed = question.belief.size * spread.usual
            effect = (believed + max(0, effect)) / 2 if question.gains else believed
        square = abs(effect) if history.pass_fail else effect**2
        return Expectation(
            share * effect, max(0, share * square - (share * effect) ** 2), self.candidate.expected.held_out
        )
