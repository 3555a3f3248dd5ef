"""Runs that judge no change: the baseline, repeats that show the noise, and fresh traces of the tip."""

from collections import Counter

from farm.job.limits import SMALL_SPLIT
from farm.words import Outcome, Purpose, Split
from scheduler.proof.rule import ROUNDING
from scheduler.proof.sample import Mean
from scheduler.search import tuning
from scheduler.search.budget import RunBudget
from scheduler.search.history import History
from scheduler.search.state import Trial, TrialRequest

SURE_SAMPLE = 200  # fixtures, from which a mean that is far beyond a target need not be checked on the rest


class Survey:
    def __init__(self, history: History, budget: RunBudget, root: str) -> None:
        self._history, self._budget, self._root = history, budget, root
        self._sample = history.fixtures[Split.HELD_IN][:SMALL_SPLIT]
        self._due = dict.fromkeys(self._sample + history.validation[:SMALL_SPLIT])
        self._exploring: dict[int, None] = {}
        self.pending: dict[TrialRequest, None] = {}
        self._repeats = 0
        self._stale_before = -1  # a run with a lower id is of an earlier tip
        self._reaches_gate = False  # a baseline that only fails the gate has a weakness, and is not broken
        self._scored: list[int] = []

    @property
    def complete(self) -> bool:
        return not self._due and not any(request.purpose is Purpose.BASELINE for request in self.pending)

    @property
    def backlog(self) -> int:
        return len(self._due)

    @property
    def can_propose(self) -> bool:
        """The last few baseline runs change little in what is mined, and are not waited for."""
        runs = [self._history.runs(self._root, fixture) for fixture in self._sample]
        settled = sum(bool(trials) and not self._may_be_flaky(trials) for trials in runs)
        return bool(self._scored or self._reaches_gate) and (
            self.complete or settled >= tuning.BASELINE_WAIT * len(runs)
        )

    @property
    def knows_noise(self) -> bool:
        unknowable = self._repeats >= 4 * self._wanted_repeats or not self._scored
        return self._history.noise.repeats >= self._wanted_repeats or (
            unknowable and self.complete and not self.pending
        )

    def baseline_failure(self) -> str | None:
        """Why the baseline has no score, once that is sure."""
        if self._scored or self._reaches_gate:
            return None
        runs = [self._history.runs(self._root, fixture) for fixture in self._sample]
        if not all(runs) or any(map(self._may_be_flaky, runs)):
            return None
        return next(iter(runs[0][-1].causes), "it gave no score")

    def next_baseline(self) -> TrialRequest | None:
        due = next(iter(self._due), None)
        repeating = sum(request.purpose is Purpose.RECHECK for request in self.pending)
        lacking = (
            self._history.noise.repeats + repeating < self._wanted_repeats and self._repeats < 4 * self._wanted_repeats
        )
        if self._scored and lacking and (due is None or self._history.split_of[due] is Split.HELD_OUT):
            history = self._history  # failures first: it is they that changes are screened on
            fixtures = [fixture for fixture in self._scored if history.has_room(fixture)] or self._scored
            fixture = min(fixtures, key=lambda f: len(history.recent[f]) + sum(r.fixture == f for r in self.pending))
            return TrialRequest(Purpose.RECHECK, None, 0, fixture, (self._root,))
        return None if due is None else TrialRequest(Purpose.BASELINE, 0, 0, due, (self._root,))

    def explore_held_out(self, *, validation: bool, beyond: bool) -> bool:
        """Run the best on more of held-out, to find fixtures with a weakness. Gives whether that is under way."""
        history, limit = self._history, max(self._budget.question_limit, round(self._budget.share_of_runs))
        reach = history.fixtures[Split.HELD_OUT] if beyond else history.validation if validation else []
        unrun = [fixture for fixture in reach[: 4 * limit] if fixture not in history.recent]
        self._exploring.update(dict.fromkeys(unrun[: SMALL_SPLIT // 2]))
        return bool(unrun)

    def next_exploration(self, best: str) -> TrialRequest | None:
        busy = {request.fixture for request in self.pending} | self._due.keys()
        fixture = next((fixture for fixture in self._exploring if fixture not in busy), None)
        return None if fixture is None else TrialRequest(Purpose.RECHECK, None, 0, fixture, (best,))

    def next_stability_run(self, best: str) -> TrialRequest | None:
        """A job that can afford to look for a slight harm to all first finds a few fixtures that always pass."""
        history, limit = self._history, self._budget.question_limit
        if (
            not history.pass_fail
            or history.exact
            or not self.complete
            or limit < 2 * tuning.STABLE_STREAK
            or self._repeats > 2 * limit
        ):
            return None
        out = Counter(request.fixture for request in self.pending)
        passing = sorted(filter(history.passes, history.seen[Split.HELD_IN]), key=history.streak, reverse=True)
        short = (
            f
            for f in passing[: tuning.FAILURES_SHOWN]
            if history.streak(f) + out[f] < tuning.STABLE_STREAK and out[f] < 4
        )
        return next((TrialRequest(Purpose.RECHECK, None, 0, fixture, (best,)) for fixture in short), None)

    def note_new_tip(self) -> None:
        self._stale_before = self._history.last_id

    def next_trace(self, commit: str, width: int) -> TrialRequest | None:
        """A held-in fixture that has never been run, or else the one whose last run is oldest, if on an earlier tip."""
        history, busy = self._history, {request.fixture for request in self.pending}
        if len(busy) >= width or not self.complete:
            return None
        held_in, seen = history.fixtures[Split.HELD_IN], history.seen[Split.HELD_IN]
        unrun = (f for f in held_in[max(0, len(seen) - width) :] if f not in history.recent)
        fixture = next((f for f in unrun if f not in busy), None)
        if fixture is None:
            stale = (f for f in seen if history.recent[f][-1].id <= self._stale_before and f not in busy)
            fixture = min(stale, key=lambda f: history.recent[f][-1].id, default=None)
        return None if fixture is None else TrialRequest(Purpose.RECHECK, None, history.clearings, fixture, (commit,))

    def check_target(self, best: str, target: float) -> tuple[bool, TrialRequest | None]:
        """Whether the best reaches it on all of held-in, or beyond doubt. While it may, it is run on more."""
        history, held_in = self._history, self._history.fixtures[Split.HELD_IN]
        score = history.score(best, Split.HELD_IN)
        if score.mean is None or score.crashes > score.runs / 10:
            return False, None
        if (lead := history.sign * (score.mean - target) + ROUNDING * abs(target)) < 0:
            return False, None
        sample = Mean()
        for runs in filter(None, (history.runs(best, fixture) for fixture in held_in)):
            sample.add(runs[-1].score or 0)
        if sample.count == len(held_in) or (sample.count >= SURE_SAMPLE and lead > 2 * sample.half_width):
            return True, None
        busy = {request.fixture for request in self.pending}
        unrun = (fixture for fixture in held_in if not history.runs(best, fixture) and fixture not in busy)
        return False, next((TrialRequest(Purpose.RECHECK, None, 0, fixture, (best,)) for fixture in unrun), None)

    def ask(self, request: TrialRequest) -> None:
        self.pending[request] = None
        if request.purpose is Purpose.BASELINE:
            self._due.pop(request.fixture, None)
        else:
            self._repeats += request.fixture in self._history.recent

    def drop(self, request: TrialRequest) -> None:
        del self.pending[request]
        if request.purpose is Purpose.BASELINE:
            self._due[request.fixture] = None

    def take(self, request: TrialRequest, trial: Trial) -> None:
        history, fixture = self._history, request.fixture
        self.pending.pop(request, None)
        self._exploring.pop(fixture, None)
        history.failures.note(trial.score is None)
        history.add_recent(fixture, trial, request.round)
        if request.purpose is not Purpose.BASELINE:
            return
        if history.split_of[fixture] is Split.HELD_IN:
            if trial.score is not None:
                self._scored.append(fixture)
            self._reaches_gate |= trial.outcome is Outcome.GATE_FAILED
        if self._may_be_flaky(history.runs(self._root, fixture)):
            self._due = {fixture: None} | self._due

    @property
    def _wanted_repeats(self) -> int:
        """Two at least, and a job with few runs takes no more."""
        wanted = tuning.PASS_FAIL_REPEATS if self._history.pass_fail else tuning.REPEATS
        return min(wanted, 2 + self._budget.question_limit - tuning.FEWEST_COMPARISONS)

    @staticmethod
    def _may_be_flaky(trials: list[Trial]) -> bool:
        return len(trials) == 1 and trials[0].score is None and trials[0].outcome is not Outcome.TIMED_OUT
