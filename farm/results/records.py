"""Results as programs read them: the `--json` output and the Python API. These names are a public contract."""

import json
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Any, TypeVar

from sqlalchemy import Connection

from farm.evidence import Evidence, Gain, Score, Standing, Weakness
from farm.results.classification import Classification, classification_of
from farm.results.wording import commit_of, metric_of, own_commits, score_of, state_note
from farm.store import reading
from farm.store.reading import Experiment, Fixture, Job
from farm.words import JobState, Origin, Outcome, Purpose, Split, Status, branch_name

Record = TypeVar("Record", "JobResult", "ExperimentResult", "Run")
UNLISTED = (Purpose.LAND, Purpose.CONFIRM)  # version 0.1 ran these on commits that it did not list


@dataclass(frozen=True, slots=True)
class CommitResult:
    """A commit and its mean scores. Crashed runs have no score, and are counted beside the mean."""

    commit: str
    experiment: int
    held_in: float | None
    held_in_runs: int
    held_in_crashes: int
    held_out: float | None
    held_out_runs: int
    held_out_crashes: int
    sealed: float | None
    sealed_runs: int
    sealed_crashes: int


@dataclass(frozen=True, slots=True)
class JobResult:
    name: str
    repo: str
    state: JobState
    reason: str
    metric: str
    branch: str
    branch_note: str
    baseline: CommitResult
    best: CommitResult
    gain: Gain | None
    next: list[int]
    next_gain: Gain | None
    sealed: Gain | None
    noise: float | None
    proposals: int
    keeps: int
    discards: int
    trials: int
    spent_usd: float
    seconds: float
    weaknesses: list[Weakness]
    classification: Classification | None


@dataclass(frozen=True, slots=True)
class ExperimentResult:
    number: int
    status: Status
    commit: str | None
    description: str
    reason: str
    score: float | None
    origin: Origin
    parent: int | None
    weakness: str | None
    strategy: str
    hypothesis: str
    insight: str
    files: list[str]
    evidence: Evidence
    cost_usd: float


@dataclass(frozen=True, slots=True)
class Run:
    """A trial, as its experiment lists it."""

    id: int
    purpose: str
    side: str
    split: Split
    fixture: str
    outcome: Outcome
    score: float | None
    causes: list[str]
    metrics: dict[str, float]
    seconds: float
    cost_usd: float


def job_result(conn: Connection, job: Job, now: float) -> JobResult:
    scores = job.scores
    return _record(
        JobResult,
        fields_of(job) | fields_of(scores),
        reason=state_note(job, now),
        metric=metric_of(job),
        branch=branch_name(job.name),
        baseline=_commit_result(job.base_commit, 0, scores.baseline),
        best=_commit_result(job.branch_commit, scores.best_number, scores.best or scores.baseline),
        seconds=job.run_seconds,
        classification=classification_of(conn, job),
    )


def experiment_result(job: Job, experiment: Experiment) -> ExperimentResult:
    return _record(
        ExperimentResult, vars(experiment), commit=commit_of(job, experiment), score=score_of(job, experiment)
    )


def runs_of(conn: Connection, experiment: Experiment, fixtures: Mapping[int, Fixture]) -> list[Run]:
    own, side = own_commits(experiment), "baseline" if experiment.origin is Origin.BASELINE else "candidate"
    return [
        _record(
            Run,
            vars(trial),
            side=side if trial.commit in own else trial.commit[:7] if trial.purpose in UNLISTED else "parent",
            split=Split(fixtures[trial.fixture_id].split),
            fixture=fixtures[trial.fixture_id].name,
            outcome=Outcome(trial.outcome),
            causes=[failure["cause"] for failure in trial.failures],
        )
        for trial in reading.trials(conn, experiment.job_id, experiment.number)
    ]


def _record(kind: type[Record], columns: Mapping[str, Any], **derived: Any) -> Record:
    """A field that is not derived is the column of its name."""
    return kind(**{name: columns[name] for name in kind.__dataclass_fields__ if name not in derived}, **derived)


def _commit_result(commit: str, number: int, standing: Standing | None) -> CommitResult:
    scores = (getattr(standing, split, None) or Score(None, 0, 0) for split in Split)
    return CommitResult(commit, number, *(value for score in scores for value in astuple(score)))


def fields_of(record: Any) -> dict[str, Any]:
    """One level of a dataclass or a row: `asdict` copies deeply, and is ten times slower on a long log."""
    return {name: getattr(record, name) for name in getattr(record, "__dataclass_fields__", None) or vars(record)}


def to_json(value: object, indent: int | None = 2) -> str:
    """JSON has no infinity, so an interval's open end becomes null."""
    text = json.dumps(value, default=fields_of, indent=indent)
    if "Infinity" in text or "NaN" in text:
        return json.dumps(json.loads(text, parse_constant=lambda _: None), indent=indent)
    return text
