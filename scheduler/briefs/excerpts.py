"""Held-in traces and fixtures, cut to size for a brief. Every query here is limited to the held-in split."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Connection, bindparam, case, func
from sqlmodel import col, select

from farm.job.fixtures.content import input_text
from farm.messages import Failure
from farm.store.tables import Fixture, Trial
from farm.words import MEASURED, MODEL_USAGE, Purpose, Split
from scheduler.briefs.text import clip, short_line
from scheduler.briefs.traces import cause_of

INPUT_CHARS, FEEDBACK_CHARS, OUTPUT_CHARS, EVENT_CHARS = 3000, 1500, 1000, 1500
FAILURES, EARLIER_FAILURES, METRICS = 6, 2, 10
FIRST_DETAIL_CHARS, DETAIL_CHARS = 1200, 400  # the first failure is the one to mend
WHOLE_FIXTURE_BYTES = 1 << 20  # of a larger file only the start is read, and of a larger folder nothing

HELD_IN = col(Fixture.split) == Split.HELD_IN
SIZE = func.length(Fixture.content)
CONTENT = case(
    (SIZE <= WHOLE_FIXTURE_BYTES, Fixture.content),
    (col(Fixture.kind) == "file", func.substr(Fixture.content, 1, 4 * INPUT_CHARS)),
)
TRIAL_AND_FIXTURE = (
    select(Trial, Fixture.name, Fixture.kind)
    .add_columns(CONTENT.label("content"), SIZE.label("size"))
    .join(Fixture, col(Fixture.id) == Trial.fixture_id)
    .where(HELD_IN, col(Trial.id) == bindparam("trial"), col(Trial.job_id) == bindparam("job"))
)
SCREENED = (
    select(Trial.failures)
    .join(Fixture, col(Fixture.id) == Trial.fixture_id)
    .where(HELD_IN, Trial.job_id == bindparam("job"), Trial.experiment == bindparam("experiment"))
    .where(Trial.purpose == Purpose.SCREEN, col(Trial.commit).in_(bindparam("commits", expanding=True)))
    .order_by(col(Trial.id).desc())
    .limit(4 * EARLIER_FAILURES)
)


class Excerpt(BaseModel):
    fixture: str
    input: str
    input_bytes: int  # of the whole fixture
    outcome: str
    score: float | None
    metrics: dict[str, float]
    failures: list[Failure]
    feedback: str
    stdout: str
    stderr: str
    events: str

    @property
    def quotes_output(self) -> bool:
        return any(f"got {self.stdout!r}" in failure.detail for failure in self.failures)


class ExcerptReader:
    def __init__(self, job_id: int, metric: str, guarded: set[str]) -> None:
        self._job_id = job_id
        self._hidden_metrics = {"tokens", *MEASURED, *MODEL_USAGE} - guarded | {metric}  # unasked for, or the score

    def of(self, conn: Connection, trial_ids: Sequence[int], cause: str | None = None) -> list[Excerpt]:
        """The failures with this cause come first in each."""
        rows = (conn.execute(TRIAL_AND_FIXTURE, {"trial": trial, "job": self._job_id}).first() for trial in trial_ids)
        return [self._excerpt(row, cause) for row in rows if row]

    def failures_of(self, conn: Connection, experiment: int, commits: list[str]) -> list[Failure]:
        """The first failure of the change's last runs that had one, so that a near miss can be mended."""
        runs = conn.scalars(SCREENED, {"job": self._job_id, "experiment": experiment, "commits": commits})
        firsts = dict.fromkeys((run[0]["cause"], run[0].get("detail", "")) for run in runs if run)
        return [_shortened(cause, detail, DETAIL_CHARS) for cause, detail in list(firsts)[:EARLIER_FAILURES]]

    def _excerpt(self, row: Any, cause: str | None) -> Excerpt:
        fixture = Fixture(job_id=0, split=Split.HELD_IN, name=row.name, kind=row.kind, content=row.content)
        failures = sorted((Failure(**failure) for failure in row.failures), key=lambda one: cause_of(one) != cause)
        metrics = [(name, value) for name, value in row.metrics.items() if name not in self._hidden_metrics]
        return Excerpt(
            fixture=short_line(row.name, 100),
            input="[too large to show]" if row.content is None else clip(input_text(fixture), INPUT_CHARS),
            input_bytes=row.size,
            outcome=row.outcome,
            score=row.score,
            metrics={short_line(name, 40): value for name, value in metrics[:METRICS]},
            failures=[
                _shortened(failure.cause, failure.detail, DETAIL_CHARS if place else FIRST_DETAIL_CHARS)
                for place, failure in enumerate(failures[:FAILURES])
            ],
            feedback=clip(row.feedback, FEEDBACK_CHARS),
            stdout=clip(row.stdout, OUTPUT_CHARS),
            stderr=clip(row.stderr, OUTPUT_CHARS),
            events=clip("\n".join(json.dumps(event)[:300] for event in row.events), EVENT_CHARS),
        )


def _shortened(cause: str, detail: str, detail_chars: int) -> Failure:
    return Failure(cause=short_line(cause, 200), detail=short_line(detail, detail_chars))
