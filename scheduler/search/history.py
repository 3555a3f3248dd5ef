"""The runs so far: what each fixture has lately shown on the tip, and what kind of scores the job has."""

from collections import Counter, defaultdict, deque
from collections.abc import Container, Iterable
from dataclasses import replace
from functools import cached_property
from math import inf
from random import Random
from statistics import fmean

from farm.evidence import Score
from farm.job.limits import SMALL_SPLIT
from farm.words import Split
from scheduler.search import tuning
from scheduler.search.noise import SCORE, Noise, Rate
from scheduler.search.state import Fixture, Trial

# Asked for many times between two runs, so they are worked out once.
CACHED = ("flakiness", "discrete", "exact", "failures_are_intermittent")


class History:
    """It tells a job's kind of scores from the runs so far:

                               pass_fail  discrete  exact  relative  timed
    a table, sampled answers   yes        yes       no     no        no
    a test suite's count       no         yes       yes    no        no
    a judge's mark             no         no        no     no        no
    a timing                   no         no        no     yes       yes
    """

    def __init__(
        self,
        fixtures: list[Fixture],
        cleared: dict[str, int],
        *,
        maximise: bool,
        timed: bool,
        dealt: bool,
        seed: int,
    ) -> None:
        """`timed`: the trials have their host to themselves, as their metric depends on its load.

        `dealt`: the splits were dealt by lot from one set, so a held-in fixture that was never run is unseen too.
        """
        self.sign, self.timed, self.seed = 1 if maximise else -1, timed, seed
        self.pass_score = 1 if maximise else 0  # where all scores are 0 or 1
        shuffled = Random(seed).sample(fixtures, len(fixtures))
        self.fixtures = {split: [each.id for each in shuffled if each.split is split] for split in Split}
        self.weight = {each.id: each.weight for each in fixtures}
        self.split_of = {each.id: each.split for each in fixtures}
        held_out, large = self.fixtures[Split.HELD_OUT], self.is_large(Split.HELD_OUT)
        self.dealt = dealt and large
        # The held-out fixtures that the climb may run. Where held-in ones would do as well, it runs none.
        share = 0 if self.dealt else tuning.VALIDATION_SHARE if large else 1
        self.validation = held_out[: int(share * len(held_out))]
        self.recent: dict[int, deque[Trial]] = {}  # each fixture's last runs on the best and the tip
        self.seen: dict[Split, list[int]] = {split: [] for split in Split}  # the fixtures that have recent runs
        self.version = self.last_id = 0
        self.top, self.bottom = -inf, inf
        self.pass_fail = True  # every score is 0 or 1, and no pass names a cause
        self.names_causes = self.several_causes = False  # in one run
        self._passes: Counter[int] = Counter()  # of any commit, as is the next
        self._fails: Counter[int] = Counter()
        self._labels: set[str] = set()
        self.noise = Noise()
        self.failures, self._causes_gone, self._lost_passes, self._recoveries = Rate(), Rate(), Rate(), Rate()
        self.score_returns = Rate()  # of a score, in the run after one that gave none
        self.failure_causes: set[str] = set()
        self._cleared = cleared
        self._runs: dict[str, dict[int, list[Trial]]] = defaultdict(dict)

    def is_large(self, split: Split) -> bool:
        return len(self.fixtures[split]) > SMALL_SPLIT

    def runs(self, commit: str, fixture: int) -> list[Trial]:
        return self._runs[commit].get(fixture, [])

    def ran_on(self, commit: str) -> Container[int]:
        return self._runs[commit]

    def note_scores(self, trials: list[Trial]) -> None:
        for score, causes in ((trial.score, trial.causes) for trial in trials if trial.score is not None):
            self.top, self.bottom = max(self.top, self.sign * score), min(self.bottom, self.sign * score)
            self.pass_fail &= score == 1 - self.pass_score or (score == self.pass_score and not causes)
        self._forget()

    def record(self, fixture: int, trial: Trial) -> None:
        runs = self._runs[trial.commit].setdefault(fixture, [])
        self.last_id = max(self.last_id, trial.id)
        self.note_scores([trial])
        if runs and runs[-1].score is None:
            self.score_returns.note(trial.score is not None)
        if trial.score is None:
            self.failure_causes.update(trial.causes)
        else:
            self.several_causes |= len(trial.causes) > 1
            (self._passes if trial.score == self.pass_score else self._fails)[fixture] += 1
            if runs and runs[-1].score is not None:
                self._note_repeat(runs[-1], trial)
        runs.append(trial)
        self._forget()

    def observe(self, fixture: int, trial: Trial) -> None:
        """Learn how often a pass is lost, by chance or by an edit that was aimed elsewhere."""
        if self.pass_fail and fixture in self.recent and trial.score is not None and self.passes(fixture):
            self._lost_passes.note(trial.score != self.pass_score, self.streak(fixture).bit_length())

    def add_recent(self, fixture: int, trial: Trial, clearings: int = 0) -> None:
        """Add a run of the best, or of a change that stays on the tip, to the fixture's recent runs.

        `clearings`: how many causes had been cleared on the commit that it ran. It cannot bring a later one back.
        """
        if any(self._cleared.get(cause, 0) > clearings for cause in trial.causes):
            trial = replace(trial, causes=tuple(c for c in trial.causes if self._cleared.get(c, 0) <= clearings))
        if fixture not in self.recent:
            self.recent[fixture] = deque(maxlen=tuning.RECENT_RUNS)
            self.seen[self.split_of[fixture]].append(fixture)
        self.names_causes |= trial.score is not None and bool(trial.causes)
        if (recent := self.recent[fixture]) and not trial.causes and not self.named_causes(fixture):
            is_repeat = (recent[-1].commit, recent[-1].score) == (trial.commit, trial.score)
            trial = replace(trial, causes=recent[-1].causes) if is_repeat else trial
        recent.append(trial)
        self.version += 1
        self._forget()

    @property
    def clearings(self) -> int:
        return max(self._cleared.values(), default=0)

    def clear(self, cause: str) -> None:
        """A change has mended this cause, so the runs before it no longer count as showing it."""
        self._cleared[cause] = self.clearings + 1
        for recent in self.recent.values():
            for place in [place for place, trial in enumerate(recent) if cause in trial.causes]:
                recent[place] = replace(recent[place], causes=tuple(c for c in recent[place].causes if c != cause))
        self.version += 1

    def label(self, trial_id: int, causes: tuple[str, ...]) -> None:
        """A label also holds for repeats with the same score, or the next repeat would hide it."""
        for recent in self.recent.values():
            for labelled in [trial for trial in recent if trial.id == trial_id]:
                for trial in (
                    each for each in recent if (each.commit, each.score) == (labelled.commit, labelled.score)
                ):
                    trial.causes = causes
        self._labels.update(causes)
        self.version += 1

    def named_causes(self, fixture: int) -> list[str]:
        """Without a model's labels, which no further run would show."""
        return [cause for cause in self.causes(fixture) if cause not in self._labels]

    def value(self, fixture: int) -> float | None:
        """The fixture's last score, with its sign turned so that more is better."""
        score = self.recent[fixture][-1].score
        return None if score is None else self.sign * score

    def has_room(self, fixture: int) -> bool:
        if not self.pass_fail or self.top == self.bottom:
            return True
        return any(trial.score is None or self.sign * trial.score < self.top for trial in self.current(fixture))

    def causes(self, fixture: int) -> dict[str, Trial]:
        """Each cause that the fixture has lately shown, with its last trace."""
        return {cause: trial for trial in self.current(fixture) for cause in trial.causes}

    def passes(self, fixture: int) -> bool:
        return self.recent[fixture][-1].score == self.pass_score

    def streak(self, fixture: int) -> int:
        """The fixture's passes for each of its failures, on any commit."""
        return 1 + self._passes[fixture] // (1 + self._fails[fixture])

    def flip_chance(self, fixture: int) -> float:
        """That a pass/fail fixture's next run differs from its last, by chance or by an edit that brings nothing."""
        if self.passes(fixture):
            streak = self.streak(fixture)
            lost = self._lost_passes.of(tuning.FLIPS / streak, streak.bit_length())
            return max(lost - tuning.USUAL_HARM, lost / 4)
        return self.recovery

    @property
    def recovery(self) -> float:
        """That a failure becomes a pass, by chance or by an edit that brings nothing."""
        return max(self._recoveries.of(tuning.FLIPS), self._lost_passes.of(tuning.FLIPS))

    @cached_property
    def flakiness(self) -> float:
        """The chance that two runs of one commit differ."""
        if not self.pass_fail:
            return self.noise.disagreements.of(0.02)
        seen = self.seen[Split.HELD_IN]  # most repeats are of sure passes, so they would understate it
        return 2 * self._recoveries.of(tuning.FLIPS) * sum(not self.passes(f) for f in seen) / max(1, len(seen))

    @cached_property
    def discrete(self) -> bool:
        """Whether scores mostly repeat exactly, so that a run is simply better, the same or worse."""
        return self.pass_fail or self.flakiness < tuning.DISCRETE_UNDER or not self.noise.spread().overall

    @cached_property
    def exact(self) -> bool:
        """Whether scores always repeat, so that no fixture need be run twice."""
        return SCORE not in self.noise.varying and not (
            self.pass_fail and self._recoveries.of(tuning.FLIPS) > tuning.FLIPS / 8
        )

    @property
    def relative(self) -> bool:
        """Whether noise grows with the score, as that of a time or a cost does."""
        return self.top < 0 if self.sign < 0 else self.timed and self.bottom > 0

    @property
    def cause_gone_chance(self) -> float:
        """That a cause is gone in the next run of the same commit."""
        return self._causes_gone.of(0.5 if self.pass_fail and not self.exact else 0)

    @property
    def causes_are_flaky(self) -> bool:
        return self.cause_gone_chance > tuning.FLIPS

    def share(self, fixtures: Iterable[int]) -> float:
        """Of the held-in fixtures that have been run."""
        return sum(map(self.weight.__getitem__, fixtures)) / sum(map(self.weight.__getitem__, self.seen[Split.HELD_IN]))

    def score(self, commit: str, split: Split) -> Score:
        runs = {fixture: trials for fixture, trials in self._runs[commit].items() if self.split_of[fixture] is split}
        return self.mean_of(runs)

    def mean_of(self, runs: dict[int, list[Trial]]) -> Score:
        scores = {
            f: scored for f, trials in runs.items() if (scored := [t.score for t in trials if t.score is not None])
        }
        count = sum(map(len, runs.values()))
        mean = fmean(map(fmean, scores.values()), [self.weight[fixture] for fixture in scores]) if scores else None
        return Score(mean, count, count - sum(map(len, scores.values())))

    @cached_property
    def failures_are_intermittent(self) -> bool:
        """Then a lucky last run does not erase those before it."""
        flaky = bool(self.failure_causes) and min(self.failures.of(0), self.score_returns.of(0)) > tuning.FLIPS / 2
        return flaky or (self.several_causes and self.causes_are_flaky)

    def _forget(self) -> None:
        for name in CACHED:
            vars(self).pop(name, None)

    def current(self, fixture: int) -> Iterable[Trial]:
        recent = self.recent[fixture]
        return recent if self.failures_are_intermittent else (recent[-1],)

    def _note_repeat(self, one: Trial, other: Trial) -> None:
        self.noise.note_repeat(one, other)
        if one.score != self.pass_score:
            self._recoveries.note(other.score != one.score)
        for cause in set(one.causes) - self._labels:
            self._causes_gone.note(cause not in other.causes)
