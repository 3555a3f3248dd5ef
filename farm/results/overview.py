"""Jobs at a glance, and which of them need someone's attention."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection

from farm.results import wording
from farm.store import reading
from farm.store.database import now
from farm.store.reading import Job
from farm.text import count, figure, figures, one_line, percent, shorten
from farm.words import JobState, Split, Status

Tone = Literal["failed", "attention", "active", "gained", "quiet"]

FAILURE_PHRASES = {Status.REFUSED: "were refused before any trial", Status.CRASH: "crashed"}
FEWEST_FAILURES = 3  # that can point to a fault in the job, and not to bad luck
STATE_NAMES = {JobState.COMPLETE: "finished", JobState.BUDGET_EXHAUSTED: "finished"}


@dataclass(frozen=True, slots=True)
class Overview:
    id: int
    name: str
    parent_id: int | None
    forked_from: int | None
    repo: str
    base_commit: str
    goal: str
    metric: str
    state: str  # in a reader's words
    tone: Tone
    note: str  # why it ended, or why it does not move
    warnings: list[str]  # what else someone should look at
    result: str
    merge_advised: bool
    keeps: int
    proposals: int
    candidate_limit: int | None
    trials: int
    spent_usd: float

    @property
    def needs_attention(self) -> bool:
        return self.tone in ("failed", "attention")


def is_contradicted(conn: Connection, job: Job) -> bool:
    """Whether the last measurement shows a loss, or finds no gain at all where a proof had promised one."""
    gain = job.scores.gain
    if gain is None or gain.value > 0:
        return False
    return gain.high < 0 or any(
        gain.split == Split.HELD_IN or proof.split not in (None, Split.HELD_IN)
        for keep in reading.keeps(conn, job)
        if (proof := keep.evidence.landed) and not keep.evidence.simplification
    )


def measured_means(job: Job) -> tuple[float, float] | None:
    """The baseline's and the best's mean in the last measurement. No other two means may be compared."""
    scores = job.scores
    if scores.gain is None:
        return None
    before, after = (wording.mean_on(side, scores.gain.split) for side in (scores.baseline, scores.best))
    return None if before is None or after is None else (before, after)


def change_text(before: float, after: float) -> str:
    """In percent, where that has a meaning."""
    return (
        f" ({percent(after / before - 1)})"
        if before > 0 and after >= 0 and len(set(figures(before, after))) > 1
        else ""
    )


def result_text(job: Job) -> str:
    scores = job.scores
    if means := measured_means(job):
        return " → ".join(figures(*means)) + change_text(*means)
    if scores.gain:
        return wording.gain_size(scores.gain)
    best = scores.best if scores.keeps else scores.baseline
    for split in (Split.HELD_IN, Split.HELD_OUT):
        if (mean := wording.mean_on(best, split)) is not None:
            return f"{'best' if scores.keeps else 'baseline'} {figure(mean)}"
    return "not measured"


def _warnings(conn: Connection, job: Job, counts: Counter[Status]) -> list[str]:
    warnings = [job.branch_note] if job.branch_note else []
    for status, phrase in FAILURE_PHRASES.items():
        if counts[status] >= FEWEST_FAILURES and 2 * counts[status] > counts.total():
            last = reading.latest(conn, job, status)
            share = f"{counts[status]:,} of {count(counts.total(), 'proposal')} {phrase}."
            why = f" The last, #{last.number}: {shorten(one_line(last.reason), 300)}"
            warnings.append(share if last.reason in job.reason else share + why)
    return warnings


def overview_of(conn: Connection, job: Job, counts: Counter[Status], moment: float) -> Overview:
    unattended, contradicted = wording.is_unattended(job, moment), is_contradicted(conn, job)
    warnings = ["The last measurement does not bear out what was kept. Do not merge it."] if contradicted else []
    warnings += _warnings(conn, job, counts)
    if job.state is JobState.FAILED:
        tone: Tone = "failed"
    elif warnings or unattended or (job.waiting and not job.state.ended):
        tone = "attention"
    elif not job.state.ended:
        tone = "active"
    else:
        tone = "gained" if job.scores.keeps else "quiet"
    return Overview(
        id=job.id,
        name=job.name,
        parent_id=job.parent_id,
        forked_from=job.forked_from,
        repo=job.repo,
        base_commit=job.base_commit[:7],
        goal=job.spec["goal"],
        metric=wording.metric_of(job),
        state="waiting" if unattended else STATE_NAMES.get(job.state, job.state),
        tone=tone,
        note=wording.state_note(job, moment),
        warnings=warnings,
        result=result_text(job),
        merge_advised=job.branch_commit != job.base_commit and not contradicted,
        keeps=job.scores.keeps,
        proposals=job.scores.proposals,
        candidate_limit=wording.candidate_limit(job),
        trials=job.scores.trials,
        spent_usd=job.spent_usd,
    )


def overviews(conn: Connection, jobs: list[Job]) -> list[Overview]:
    """Those that need attention, then those that have not ended, then the newest. A fork follows its parent."""
    counts, moment = reading.status_counts(conn, [job.id for job in jobs]), now(conn)
    families: defaultdict[int, list[Overview]] = defaultdict(list)
    roots: dict[int | None, int] = {}
    for job in jobs:
        roots[job.id] = roots.get(job.parent_id, job.id)
        families[roots[job.id]].append(overview_of(conn, job, counts[job.id], moment))

    def urgency(family: list[Overview]) -> tuple[bool, bool, int]:
        return any(job.needs_attention for job in family), family[0].tone == "active", family[0].id

    return [job for family in sorted(families.values(), key=urgency, reverse=True) for job in family]
