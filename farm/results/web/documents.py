"""The JSON documents that the page draws. The server and the report give them under the same paths."""

from sqlalchemy import Connection

from farm.evidence import Standing
from farm.results import wording
from farm.results.detail import experiment_facts, trace_parts
from farm.results.overview import Overview, overviews
from farm.results.progress import in_order_of_verdict
from farm.results.records import runs_of
from farm.results.summary import group_by_landing, summarise
from farm.store import reading
from farm.store.reading import Experiment, Fixture, Job, Trial
from farm.text import printable
from farm.words import Json, Origin, Split, Status

TRIALS_LISTED = 1000
CHARS_LISTED = 300
LANDINGS_IN_GRID = 11


def job_list(conn: Connection, ids: list[int] | None = None) -> list[Overview]:
    return overviews(conn, reading.jobs(conn, ids))


def _listed(job: Job, experiment: Experiment) -> Json:
    """What the charts and lists need of an experiment."""
    gain = None if experiment.status is Status.CRASH else experiment.evidence.held_in
    moment = experiment.decided_at or experiment.created_at
    return {
        "number": experiment.number,
        "status": experiment.status,
        "parent": experiment.parent,
        "weakness": experiment.weakness,
        "description": experiment.description[:CHARS_LISTED],
        "reason": wording.reason_of(experiment)[:CHARS_LISTED],
        "gain": gain and (gain.value, gain.low, gain.high),
        "cost_usd": experiment.cost_usd,
        "seconds": 0 if experiment.origin is Origin.BASELINE else round(moment - job.created_at, 2),
    }


def _step(number: int, standing: Standing | None) -> Json:
    return {"number": number} | {split: wording.mean_on(standing, split) for split in (Split.HELD_IN, Split.HELD_OUT)}


def job_detail(conn: Connection, job_id: int) -> Json:
    job = reading.job(conn, job_id)
    experiments = reading.experiments(conn, job)
    settled = in_order_of_verdict(experiments)
    keeps = [experiment for experiment in settled if experiment.status is Status.KEEP]
    in_flight = [experiment for experiment in experiments if reading.in_flight(experiment.status)]
    return {
        "summary": summarise(conn, job),
        "forks": overviews(conn, [fork for fork in reading.jobs(conn, [job_id]) if fork.id != job_id]),
        "maximise": wording.maximises(job),
        "target": job.spec["stop"]["target"],
        "steps": [_step(0, job.scores.baseline), *(_step(keep.number, keep.evidence.standing) for keep in keeps)],
        "experiments": [_listed(job, experiment) for experiment in settled + in_flight],
        "weaknesses": [{"cause": weakness.cause, "share": weakness.share} for weakness in job.scores.weaknesses],
        "ideas": [idea.text for idea in reading.ideas(conn, job_id) if idea.taken_by is None],
    }


def totals(conn: Connection, job_id: int) -> Json:
    """What takes a pass over all of a job's trials: the grid of fixtures, and where time and money went."""
    job = reading.job(conn, job_id)
    landings = group_by_landing(reading.keeps(conn, job))[-LANDINGS_IN_GRID:]
    # Each keep is one commit of the best's history. Of those that landed together, only the last was measured.
    history, columns = reading.best_history(conn, job), {}
    for landing in reversed(landings):
        commits = [commit for _, commit in zip(landing, history, strict=False)]
        more = f" +{len(landing) - 1}" if len(landing) > 1 else ""
        columns[f"#{min(keep.number for keep in landing)}{more}"] = next(iter(commits), "")
    columns = {"Baseline": job.root_commit} | dict(reversed(columns.items()))
    scores, rows = reading.fixture_scores(conn, job_id, list(columns.values())), []
    for fixture in reading.fixtures(conn, job).values():
        if any(cells := [scores.get((commit, fixture.id)) for commit in columns.values()]):
            rows.append({"fixture": fixture.name, "split": fixture.split, "cells": cells})
    return {"columns": list(columns), "rows": rows, "purposes": reading.totals_by_purpose(conn, job_id)}


def experiment_detail(conn: Connection, job: Job, experiment: Experiment, fixtures: dict[int, Fixture]) -> Json:
    runs = runs_of(conn, experiment, fixtures)
    return {
        "facts": experiment_facts(job, experiment, runs),
        "diff": reading.diff(conn, job.id, experiment.number),
        "trials": runs[:TRIALS_LISTED],
        "more_trials": len(runs[TRIALS_LISTED:]),
    }


def trace_detail(trial: Trial) -> dict[str, str]:
    return {heading: printable(text) for heading, text in trace_parts(trial).items()}
