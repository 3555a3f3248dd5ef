"""`farm export`: a job's tables, traces and lab journal, as files."""

import csv
import io
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import tomlkit
from sqlalchemy import Connection

from farm.errors import FarmError
from farm.job.spec import JobSpec
from farm.results import detail, wording
from farm.results.records import fields_of, to_json
from farm.results.summary import as_markdown, measurement_text, summarise
from farm.results.text import escape_markdown, one_line, printable
from farm.results.wording import (
    branch_of,
    commit_of,
    failed_gate,
    mean_on,
    metric_of,
    own_commits,
    plateau_of,
    score_of,
)
from farm.store import reading
from farm.store.reading import Experiment, Job, in_flight
from farm.templates import templates
from farm.words import Status

# The two results.tsv files, safe to open in a spreadsheet.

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


def _mean_metrics(conn: Connection, job: Job, experiments: list[Experiment]) -> dict[int, dict[str, float]]:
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
            branch_of(job),
            experiment.parent,
            short_commit(commit_of(job, experiment)),
            score_of(job, experiment),
            " ".join(f"{name}={value:.6g}" for name, value in others.items() if name != metric_of(job)),
            experiment.status,
            round(seconds.get(experiment.number, 0.0), 2),
            experiment.description or experiment.reason,
        ]


# The lab journal: the Markdown files of `.lab/`.

PAGES = ("config.md", "log.md", "branches.md", "parking-lot.md", "summary.md")


def _settings(spec: JobSpec) -> str:
    """Hooks are left out, as a webhook's address is often a secret."""
    chosen = spec.model_dump(mode="json", exclude_defaults=True, exclude_none=True, exclude={"notify"})
    return printable(tomlkit.dumps(chosen)).strip()


def lab_pages(
    conn: Connection, job: Job, experiments: list[Experiment], seconds: Mapping[int, float]
) -> Iterator[tuple[str, str]]:
    spec = JobSpec.model_validate(job.spec)
    values = {
        "job": job,
        "summary": as_markdown(summarise(conn, job)),
        "spec": spec,
        "settings": _settings(spec),
        "experiments": experiments,
        "seconds": seconds,
        "family": reading.jobs(conn, [job.id]),
        "ideas": reading.ideas(conn, job.id),
        "fixtures": list(reading.fixtures(conn, job).values()),
        "words": wording,
        "detail": detail,
        "Status": Status,
    }
    for page in PAGES:
        yield (
            page,
            templates("farm.results", "templates/lab", text=escape_markdown)
            .get_template(f"{page}.jinja")
            .render(values),
        )


# Writes an export, and never over files that are not its own.

TRACES = "traces/*/trial-*.json"
FILES = ("results.tsv", ".lab/results.tsv", ".lab/.gitignore", "traces/.gitignore", *(f".lab/{p}" for p in PAGES))


def _gitignore(job: Job) -> str:
    """Keeps the journal and the held-out traces out of git, and says whose they are."""
    return f"# Written by `farm export {job.name}`.\n*\n"


def _refuse_foreign_files(job: Job, folder: Path) -> None:
    mark = folder / ".lab" / ".gitignore"
    if mark.is_file() and mark.read_bytes() == _gitignore(job).encode():
        return
    if taken := [name for name in FILES if (folder / name).exists()]:
        raise FarmError(f"{folder / taken[0]} is not from an export of this job. Name another folder, or add --force.")


def _write(path: Path, content: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content, encoding="utf-8", errors="replace")


def _write_traces(conn: Connection, job: Job, folder: Path) -> int:
    for stale in folder.glob(TRACES):
        stale.unlink()
    _write(folder / "traces" / ".gitignore", _gitignore(job))
    fixtures, written = reading.fixtures(conn, job), 0
    for trace in reading.traces(conn, job.id):
        fixture = fixtures[trace.fixture_id]
        group = trace.purpose if trace.experiment is None else f"iteration-{trace.experiment}"
        record = {"split": fixture.split, "fixture": fixture.name} | fields_of(trace)
        _write(folder / "traces" / group / f"trial-{trace.id}.json", to_json(record, None) + "\n")
        written += 1
    return written


def export_job(conn: Connection, job: Job, folder: Path, *, traces: bool = True, force: bool = False) -> int:
    """Writes results.tsv, .lab/ and traces/, and gives the number of traces."""
    if not force:
        _refuse_foreign_files(job, folder)
    experiments, seconds = reading.experiments(conn, job), reading.trial_seconds(conn, job.id)
    _write(folder / ".lab" / ".gitignore", _gitignore(job))
    _write(folder / "results.tsv", to_tsv(result_rows(job, experiments)))
    _write(
        folder / ".lab" / "results.tsv",
        to_tsv(lab_rows(job, experiments, seconds, _mean_metrics(conn, job, experiments))),
    )
    for name, content in lab_pages(conn, job, experiments, seconds):
        _write(folder / ".lab" / name, content)
    return _write_traces(conn, job, folder) if traces else 0
