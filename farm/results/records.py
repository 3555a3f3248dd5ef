"""Results as programs read them: the `--json` output and the Python API. These names are a public contract."""

import json
from dataclasses import astuple, dataclass
from typing import Any

from sqlalchemy import Connection

from farm.evidence import Evidence, Gain, Score, Standing, Weakness
from farm.results.classification import Classification, classification_of
from farm.results.wording import branch_of, commit_of, metric_of, score_of, state_note
from farm.store.reading import Experiment, Job
from farm.words import JobState, Origin, Split, Status

UNMEASURED = Score(None, 0, 0)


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


def _result(commit: str, number: int, standing: Standing | None) -> CommitResult:
    scores = (getattr(standing, split, None) or UNMEASURED for split in Split)
    return CommitResult(commit, number, *(value for score in scores for value in astuple(score)))


def job_result(conn: Connection, job: Job, now: float) -> JobResult:
    scores = job.scores
    return JobResult(
        name=job.name,
        repo=job.repo,
        state=job.state,
        reason=state_note(job, now),
        metric=metric_of(job),
        branch=branch_of(job),
        branch_note=job.branch_note,
        baseline=_result(job.base_commit, 0, scores.baseline),
        best=_result(job.branch_commit, scores.best_number, scores.best or scores.baseline),
        gain=scores.gain,
        next=scores.next,
        next_gain=scores.next_gain,
        sealed=scores.sealed,
        noise=scores.noise,
        proposals=scores.proposals,
        keeps=scores.keeps,
        discards=scores.discards,
        trials=scores.trials,
        spent_usd=job.spent_usd,
        seconds=job.run_seconds,
        weaknesses=scores.weaknesses,
        classification=classification_of(conn, job),
    )


def experiment_result(job: Job, entry: Experiment) -> ExperimentResult:
    return ExperimentResult(
        number=entry.number,
        status=entry.status,
        commit=commit_of(job, entry),
        description=entry.description,
        reason=entry.reason,
        score=score_of(job, entry),
        origin=entry.origin,
        parent=entry.parent,
        weakness=entry.weakness,
        strategy=entry.strategy,
        hypothesis=entry.hypothesis,
        insight=entry.insight,
        files=entry.files,
        evidence=entry.evidence,
        cost_usd=entry.cost_usd,
    )


def fields_of(record: Any) -> dict[str, Any]:
    """One level of a dataclass or a row: `asdict` copies deeply, and is ten times slower on a long log."""
    return {name: getattr(record, name) for name in getattr(record, "__dataclass_fields__", None) or vars(record)}


def to_json(value: object, indent: int | None = 2) -> str:
    """JSON has no infinity, so an interval's open end becomes null."""
    text = json.dumps(value, default=fields_of, indent=indent)
    if "Infinity" in text or "NaN" in text:
        return json.dumps(json.loads(text, parse_constant=lambda _: None), indent=indent)
    return text
