"""Turns stored trials into the search's runs, and remembers a sample of them for briefs and labels."""

import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

from sqlalchemy import func
from sqlmodel import col

from farm.messages import Failure, LabelOrder, Labels
from farm.store.tables import Trial
from farm.words import Outcome
from scheduler.service.causes import CAUSE_CHARS, causes_of
from scheduler.service.text import short_line
from scheduler.state import Run

SAMPLED_COMMITS, SAMPLED_FIXTURES = 24, 48
LABEL_BATCH, BATCHES_PER_BEST, KNOWN_CAUSES = 8, 2, 30

# All of a trial but its long texts.
RUN_COLUMNS = (
    *map(col, (Trial.id, Trial.work_id, Trial.commit, Trial.outcome, Trial.score, Trial.metrics, Trial.failures)),
    *map(col, (Trial.seconds, Trial.cost_usd, Trial.host)),
    func.substr(Trial.feedback, 1, CAUSE_CHARS + 2).label("feedback"),
)


class Sample(NamedTuple):
    merit: float  # the score, with its sign turned so that more is better
    trial: int
    explained: bool  # it has a cause


class Traces:
    def __init__(self, held_in: set[int], *, maximise: bool) -> None:
        self.held_in = held_in
        self._sign = 1 if maximise else -1
        self._top, self._bottom = float("-inf"), float("inf")
        self._names_causes = False
        self._crash: Failure | None = None
        self._samples: dict[str, dict[int, Sample]] = {}  # by commit, then by fixture
        self._asked: set[int] = set()
        self._batches: dict[str, int] = {}
        self._labels: dict[str, None] = {}

    def read(self, row: Any, fixture: int, best: str) -> Run:
        """`row` has RUN_COLUMNS. A held-out run's causes are never mined: they show if a change carries over."""
        outcome, commit, host = Outcome(row.outcome), sys.intern(row.commit), sys.intern(row.host)
        run = Run(row.id, commit, outcome, row.score, (), row.metrics or None, row.seconds, row.cost_usd, host)
        failures = [Failure(**failure) for failure in row.failures]
        if fixture not in self.held_in:
            run.causes = () if row.score is None else tuple(map(sys.intern, causes_of(outcome, failures)))
            return run
        if row.score is None:
            run.causes = causes_of(outcome, failures)
            self._crash = failures[0] if failures else self._crash
            return run
        merit = self._sign * row.score
        self._top, self._bottom = max(self._top, merit), min(self._bottom, merit)
        self._names_causes |= bool(failures)
        complaint = row.feedback if self._poor(merit) and not self._names_causes else ""
        run.causes = tuple(map(sys.intern, causes_of(outcome, failures, complaint)))
        self._sample(commit, fixture, Sample(merit, row.id, bool(run.causes)), best)
        return run

    def why_no_score(self) -> str:
        """While no held-in trial has had a score: the latest one's own last words."""
        if self._samples or not self._crash:
            return ""
        return short_line(" ".join(self._crash.detail.splitlines()[-3:]), 500)

    def passing(self, best: str, limit: int) -> list[int]:
        """The trials in which the best does best, with nothing found wrong."""
        samples = sorted(self._samples.get(best, {}).values(), reverse=True)
        clean = (one for one in samples if not one.explained and one.trial not in self._asked)
        return [one.trial for one in clean if self._names_causes or one.merit > samples[-1].merit][:limit]

    def to_label(self, best: str) -> LabelOrder | None:
        """The best's worst trials that name no cause. An evaluator that can name causes needs no help."""
        if self._names_causes or self._batches.get(best, 0) >= BATCHES_PER_BEST:
            return None
        samples = sorted(self._samples.get(best, {}).values())
        poor = [one.trial for one in samples if not one.explained and self._poor(one.merit)]
        batch = [trial for trial in poor if trial not in self._asked][:LABEL_BATCH]
        if not batch or len(samples) < min(len(self.held_in), LABEL_BATCH):
            return None
        self.note_asked(batch, best)
        return LabelOrder(trial_ids=batch, known_causes=list(self._labels)[-KNOWN_CAUSES:])

    def note_asked(self, trial_ids: list[int], best: str) -> None:
        self._asked.update(trial_ids)
        if any(one.trial in trial_ids for one in self._samples.get(best, {}).values()):
            self._batches[best] = self._batches.get(best, 0) + 1

    def take_labels(self, labels: Labels) -> Iterable[tuple[int, tuple[str, ...]]]:
        for trial, failures in labels.failures.items():
            if trial in self._asked and (causes := causes_of(Outcome.SCORED, failures)):
                self._labels.update(dict.fromkeys(causes))
                yield trial, causes

    def _poor(self, merit: float) -> bool:
        return merit < self._top or self._top == self._bottom

    def _sample(self, commit: str, fixture: int, sample: Sample, best: str) -> None:
        samples = self._samples[commit] = self._samples.pop(commit, {})
        if fixture in samples or len(samples) < SAMPLED_FIXTURES:
            samples[fixture] = sample
        if len(self._samples) > SAMPLED_COMMITS:
            del self._samples[next(other for other in self._samples if other != best)]
