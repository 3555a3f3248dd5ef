"""All that is known of one experiment."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from sqlalchemy import Connection

from farm.results.records import to_json
from farm.results.text import dollars, duration, figures
from farm.results.wording import commit_of, evidence_facts, mean_on, score_of, split_name, verdict_text
from farm.store import reading
from farm.store.reading import Experiment, Fixture, Job, Trial
from farm.words import Origin, Outcome, Split

UNNAMED = ("land", "confirm")  # version 0.1 ran these on commits that it did not list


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


def own_commits(entry: Experiment) -> set[str | None]:
    """A change runs as another commit each time that it is moved along the tip."""
    return {entry.commit, *entry.evidence.commits}


def runs_of(conn: Connection, entry: Experiment, fixtures: Mapping[int, Fixture]) -> list[Run]:
    own, side = own_commits(entry), "baseline" if entry.origin is Origin.BASELINE else "candidate"
    return [
        Run(
            id=trial.id,
            purpose=trial.purpose,
            side=side if trial.commit in own else trial.commit[:7] if trial.purpose in UNNAMED else "parent",
            split=Split(fixtures[trial.fixture_id].split),
            fixture=fixtures[trial.fixture_id].name,
            outcome=Outcome(trial.outcome),
            score=trial.score,
            causes=[failure["cause"] for failure in trial.failures],
            metrics=trial.metrics,
            seconds=trial.seconds,
            cost_usd=trial.cost_usd,
        )
        for trial in reading.trials(conn, entry.job_id, entry.number)
    ]


def _crashes(runs: list[Run]) -> str:
    own = [run for run in runs if run.side in ("baseline", "candidate")]
    ran, crashed = Counter(run.split for run in own), Counter(run.split for run in own if run.score is None)
    return ", ".join(f"{number:,} of its {ran[split]:,} {split_name(split)} runs" for split, number in crashed.items())


def experiment_facts(job: Job, entry: Experiment, runs: list[Run]) -> dict[str, str]:
    score = None if entry.evidence.standing else score_of(job, entry)
    facts = {
        "Verdict": verdict_text(entry),
        "Weakness": entry.weakness or "",
        "Strategy": entry.strategy,
        "Hypothesis": entry.hypothesis,
        "Held-in score": "" if score is None else figures(score, mean_on(job.scores.baseline))[0],
        "Crashes": _crashes(runs),
        **evidence_facts(entry),
        "Insight": entry.insight,
        "Origin": "" if entry.origin in (Origin.BASELINE, Origin.PROPOSAL) else entry.origin,
        "Parent": "" if entry.parent is None else f"#{entry.parent}",
        "Commit": (commit_of(job, entry) or "")[:12],
        "Cost": dollars(entry.cost_usd) if entry.cost_usd else "",
    }
    return {label: value for label, value in facts.items() if value}


def trace_parts(trace: Trial) -> dict[str, str]:
    """The texts of a trace under their headings, without the empty ones."""
    result = trace.outcome if trace.score is None else f"{trace.score:.12g}"
    cost = f", for {dollars(trace.cost_usd)}" if trace.cost_usd else ""
    parts = {
        "Result": f"{result} in {duration(trace.seconds)}{cost}; commit {trace.commit[:7]}, seed {trace.seed}",
        "Metrics": "\n".join(f"{name}: {value:g}" for name, value in trace.metrics.items()),
        "Failures": "\n".join(": ".join(filter(None, (f["cause"], f.get("detail")))) for f in trace.failures),
        "Feedback": trace.feedback,
        "Output": trace.stdout,
        "Errors": trace.stderr,
        "Events": "\n".join(to_json(event, None) for event in trace.events),
    }
    return {heading: text.rstrip() for heading, text in parts.items() if text.strip()}
