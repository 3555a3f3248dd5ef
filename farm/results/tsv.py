"""The two `results.tsv` files of an export, safe to open in a spreadsheet."""

import csv
import io
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from sqlalchemy import Connection

from farm.results.summary import measurement_text
from farm.results.wording import commit_of, failed_gate, mean_on, metric_of, own_commits, plateau_of, score_of
from farm.store import reading
from farm.store.reading import Experiment, Job, in_flight
from farm.text import one_line
from farm.words import Status, branch_name

Cell = str | float | None
FORMULA_STARTS = ("=", "+", "-", "@")
NUMBER_LIKE = re.compile(r"\d+(e\d*)?")
NAMED_STATUSES = (Status.KEEP, Status.CRASH, Status.PROMISING, Status.UNDECIDED)  # any other verdict is a "discard"
TSV_STATUS = {Status.BASELINE: Status.KEEP} | {status: status for status in NAMED_STATUSES}


def _cell(value: Cell) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        return str(value if isinstance(value, int) else float(f"{value:.12g}"))
    text = one_line(value)
    return f"'{text}" if text.startswith(FORMULA_STARTS) else text


def to_tsv(rows: Iterable[Iterable[Cell]]) -> str:
    text = io.StringIO()
    csv.writer(text, csv.excel_tab, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def short_commit(commit: str | None) -> str:
    """Seven digits of a commit, or as many more as keep a spreadsheet from taking it for a number like 1234e56."""
    commit, length = commit or "", 7
    while length < len(commit) and NUMBER_LIKE.fullmatch(commit[:length]):
        length += 1
    return commit[:length]


def result_rows(job: Job, experiments: Iterable[Experiment]) -> Iterator[list[Cell]]:
    """A row for each verdict, one after each plateau, and one that says why the job ended."""
    yield ["commit", "structural", "score", "status", "description"]
    for experiment in experiments:
        if in_flight(experiment.status):
            continue
        commit, score = short_commit(commit_of(job, experiment)), score_of(job, experiment)
        status = TSV_STATUS.get(experiment.status, Status.DISCARD)
        words = experiment.description or experiment.status
        if status is not Status.KEEP and experiment.reason:
            words += f" ({experiment.reason})"
        if failed_gate(experiment):
            yield [commit, "FAIL", 0.0, "discard", words]
        else:
            scored = experiment.status is not Status.CRASH and (score is not None or experiment.evidence.held_in)
            yield [commit, "PASS" if scored else None, score, status, words]
        if experiment.evidence.plateau:
            yield [None, None, None, "plateau", f"{plateau_of(job)} discards in a row: a new strategy"]
    if job.state.ended:
        score = mean_on(job.scores.best or job.scores.baseline)
        words = " ".join(filter(None, (job.reason, measurement_text(job.scores))))
        yield [short_commit(job.branch_commit), None if score is None else "PASS", score, job.state, words]


def mean_metrics(conn: Connection, job: Job, experiments: list[Experiment]) -> dict[int, dict[str, float]]:
    """Of each experiment's own trials, which leaves out its parent's in the same pairs."""
    readings: defaultdict[int, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    own = {(experiment.number, commit) for experiment in experiments for commit in own_commits(experiment)}
    for trial in reading.trial_metrics(conn, job.id):
        if trial.experiment is not None and (trial.experiment, trial.commit) in own:
            for name, value in trial.metrics.items():
                readings[trial.experiment][name].append(value)
    return {n: {name: statistics.fmean(values) for name, values in named.items()} for n, named in readings.items()}


def lab_rows(
    job: Job,
    experiments: Iterable[Experiment],
    seconds: Mapping[int, float],
    metrics: Mapping[int, Mapping[str, float]],
) -> Iterator[list[Cell]]:
    yield [
        *("experiment", "branch", "parent", "commit", "metric"),
        *("secondary_metrics", "status", "duration_s", "description"),
    ]
    for experiment in experiments:
        others = metrics.get(experiment.number, {})
        yield [
            experiment.number,
            branch_name(job.name),
            experiment.parent,
            short_commit(commit_of(job, experiment)),
            score_of(job, experiment),
            " ".join(f"{name}={value:.6g}" for name, value in others.items() if name != metric_of(job)),
            experiment.status,
            round(seconds.get(experiment.number, 0.0), 2),
            experiment.description or experiment.reason,
        ]
