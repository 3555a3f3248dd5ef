"""The one HTML page, and the JSON documents that it draws."""

from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from farm.evidence import Standing
from farm.results import wording
from farm.results.detail import experiment_facts, runs_of, trace_parts
from farm.results.overview import Overview, overviews
from farm.results.progress import in_order_of_verdict
from farm.results.summary import group_by_landing, maximises, summarise
from farm.results.text import printable
from farm.store import reading
from farm.store.reading import Experiment, Fixture, Job, Trial
from farm.templates import templates
from farm.words import Origin, Split, Status

# The JSON documents that the page draws. The server and the report give them under the same paths.

Json = dict[str, Any]
TRIALS_LISTED = 1000
CHARS_LISTED = 300
LANDINGS_IN_GRID = 11


def jobs(conn: Connection, ids: list[int] | None = None) -> list[Overview]:
    return overviews(conn, reading.jobs(conn, ids))


def _listed(job: Job, entry: Experiment) -> Json:
    """What the charts and lists need of an experiment."""
    gain = None if entry.status is Status.CRASH else entry.evidence.held_in
    moment = entry.decided_at or entry.created_at
    return {
        "number": entry.number,
        "status": entry.status,
        "parent": entry.parent,
        "weakness": entry.weakness,
        "description": entry.description[:CHARS_LISTED],
        "reason": wording.reason_of(entry)[:CHARS_LISTED],
        "gain": gain and (gain.value, gain.low, gain.high),
        "cost_usd": entry.cost_usd,
        "seconds": 0 if entry.origin is Origin.BASELINE else round(moment - job.created_at, 2),
    }


def _step(number: int, standing: Standing | None) -> Json:
    return {"number": number} | {split: wording.mean_on(standing, split) for split in (Split.HELD_IN, Split.HELD_OUT)}


def job(conn: Connection, job_id: int) -> Json:
    row = reading.job(conn, job_id)
    entries = reading.experiments(conn, row)
    settled = in_order_of_verdict(entries)
    keeps = [entry for entry in settled if entry.status is Status.KEEP]
    in_flight = [entry for entry in entries if reading.in_flight(entry.status)]
    return {
        "summary": summarise(conn, row),
        "forks": overviews(conn, [fork for fork in reading.jobs(conn, [job_id]) if fork.id != job_id]),
        "maximise": maximises(row),
        "target": row.spec["stop"]["target"],
        "steps": [_step(0, row.scores.baseline), *(_step(keep.number, keep.evidence.standing) for keep in keeps)],
        "experiments": [_listed(row, entry) for entry in settled + in_flight],
        "weaknesses": [{"cause": weakness.cause, "share": weakness.share} for weakness in row.scores.weaknesses],
        "ideas": [idea.text for idea in reading.ideas(conn, job_id) if idea.taken_by is None],
    }


def totals(conn: Connection, job_id: int) -> Json:
    """What takes a pass over all of a job's trials: the grid of fixtures, and where time and money went."""
    row = reading.job(conn, job_id)
    landings = group_by_landing(reading.keeps(conn, row))[-LANDINGS_IN_GRID:]
    # Each keep is one commit of the best's history. Of those that landed together, only the last was measured.
    history, columns = reading.history(conn, row), {}
    for landing in reversed(landings):
        commits = [commit for _, commit in zip(landing, history, strict=False)]
        more = f" +{len(landing) - 1}" if len(landing) > 1 else ""
        columns[f"#{min(keep.number for keep in landing)}{more}"] = next(iter(commits), "")
    columns = {"Baseline": row.root_commit} | dict(reversed(columns.items()))
    scores, rows = reading.fixture_scores(conn, job_id, list(columns.values())), []
    for fixture in reading.fixtures(conn, row).values():
        if any(cells := [scores.get((commit, fixture.id)) for commit in columns.values()]):
            rows.append({"fixture": fixture.name, "split": fixture.split, "cells": cells})
    return {"columns": list(columns), "rows": rows, "purposes": reading.totals_by_purpose(conn, job_id)}


def experiment(conn: Connection, row: Job, entry: Experiment, fixtures: dict[int, Fixture]) -> Json:
    runs = runs_of(conn, entry, fixtures)
    return {
        "facts": experiment_facts(row, entry, runs),
        "diff": reading.diff(conn, row.id, entry.number),
        "trials": runs[:TRIALS_LISTED],
        "more_trials": len(runs[TRIALS_LISTED:]),
    }


def trace(trial: Trial) -> dict[str, str]:
    return {heading: printable(text) for heading, text in trace_parts(trial).items()}


# The one HTML page, and the files that it is made of.

STATIC = Path(__file__).with_name("static")
SCRIPTS = ("dom.js", "charts.js", "tree.js", "panels.js", "experiments.js", "job.js", "app.js")  # in the order of use
# Bars and axis labels are placed by inline styles, and the icon is a data URL.
POLICY = "default-src 'none'; style-src 'self' 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"


def render(**values: object) -> str:
    return templates("farm.results.web").get_template("page.html.jinja").render(values)
