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
from farm.results import text, wording
from farm.results.detail import own_commits
from farm.results.markdown import escape, render_summary
from farm.results.records import fields_of, to_json
from farm.results.summary import measurement_text, summarise
from farm.results.text import one_line
from farm.results.wording import branch_of, commit_of, failed_gate, mean_on, metric_of, plateau_of, score_of
from farm.store import reading
from farm.store.reading import Experiment, Job, in_flight
from farm.templates import templates
from farm.words import Status

# The two results.tsv files, safe to open in a spreadsheet.

Cell = str | float | None
FORMULA_STARTS = ("=", "+", "-", "@")
NUMBER_LIKE = re.compile(r"\d+(e\d*)?")
OWN_WORD = (Status.KEEP, Status.CRASH, Status.PROMISING, Status.UNDECIDED)
SHORT_STATUS = {Status.BASELINE: "keep"} | {status: status.value for status in OWN_WORD}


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


def short(commit: str | None) -> str:
    """Seven digits of a commit, or as many more as keep a spreadsheet from taking it for a number like 1234e56."""
    commit, length = commit or "", 7
    while length < len(commit) and NUMBER_LIKE.fullmatch(commit[:length]):
        length += 1
    return commit[:length]


def result_rows(job: Job, entries: Iterable[Experiment]) -> Iterator[list[Cell]]:
    """A row for each verdict, one after each plateau, and one that says why the job ended."""
    yield ["commit", "structural", "score", "status", "description"]
    for entry in entries:
        if in_flight(entry.status):
            continue
        commit, score = short(commit_of(job, entry)), score_of(job, entry)
        status = SHORT_STATUS.get(entry.status, "discard")
        words = entry.description or entry.status
        if status != "keep" and entry.reason:
            words += f" ({entry.reason})"
        if failed_gate(entry):
            yield [commit, "FAIL", 0.0, "discard", words]
        else:
            scored = entry.status is not Status.CRASH and (score is not None or entry.evidence.held_in)
            yield [commit, "PASS" if scored else None, score, status, words]
        if entry.evidence.plateau:
            yield [None, None, None, "plateau", f"{plateau_of(job)} discards in a row: a new strategy"]
    if job.state.ended:
        score = mean_on(job.scores.best or job.scores.baseline)
        words = " ".join(filter(None, (job.reason, measurement_text(job.scores))))
        yield [short(job.branch_commit), None if score is None else "PASS", score, job.state, words]


def lab_rows(
    job: Job,
    entries: Iterable[Experiment],
    seconds: Mapping[int, float],
    metrics: Mapping[int, Mapping[str, float]],
) -> Iterator[list[Cell]]:
    yield [
        *("experiment", "branch", "parent", "commit", "metric"),
        *("secondary_metrics", "status", "duration_s", "description"),
    ]
    for entry in entries:
        others = metrics.get(entry.number, {})
        yield [
            entry.number,
            branch_of(job),
            entry.parent,
            short(commit_of(job, entry)),
            score_of(job, entry),
            " ".join(f"{name}={value:.6g}" for name, value in others.items() if name != metric_of(job)),
            entry.status,
            round(seconds.get(entry.number, 0.0), 2),
            entry.description or entry.reason,
        ]


# The lab journal: the Markdown files of `.lab/`.

PAGES = ("config.md", "log.md", "branches.md", "parking-lot.md", "summary.md")


def _settings(spec: JobSpec) -> str:
    """Hooks are left out, as a webhook's address is often a secret."""
    chosen = spec.model_dump(mode="json", exclude_defaults=True, exclude_none=True, exclude={"notify"})
    return text.printable(tomlkit.dumps(chosen)).strip()


def lab_pages(
    conn: Connection, job: Job, entries: list[Experiment], seconds: Mapping[int, float]
) -> Iterator[tuple[str, str]]:
    spec = JobSpec.model_validate(job.spec)
    values = {
        "job": job,
        "summary": render_summary(summarise(conn, job)),
        "spec": spec,
        "settings": _settings(spec),
        "entries": entries,
        "seconds": seconds,
        "family": reading.jobs(conn, [job.id]),
        "ideas": reading.ideas(conn, job.id),
        "fixtures": list(reading.fixtures(conn, job).values()),
        "words": wording,
        "Status": Status,
    }
    for page in PAGES:
        yield page, templates("farm.results", "templates/lab", text=escape).get_template(f"{page}.jinja").render(values)


# Writes an export, and never over files that are not its own.

TRACES = "traces/*/trial-*.json"
FILES = ("results.tsv", ".lab/results.tsv", ".lab/.gitignore", "traces/.gitignore", *(f".lab/{p}" for p in PAGES))


def _mark(job: Job) -> str:
    """Keeps the journal and the held-out traces out of git, and says whose they are."""
    return f"# Written by `farm export {job.name}`.\n*\n"


def _refuse_foreign_files(job: Job, folder: Path) -> None:
    mark = folder / ".lab" / ".gitignore"
    if mark.is_file() and mark.read_bytes() == _mark(job).encode():
        return
    if taken := [name for name in FILES if (folder / name).exists()]:
        raise FarmError(f"{folder / taken[0]} is not from an export of this job. Name another folder, or add --force.")


def _write(path: Path, content: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content, encoding="utf-8", errors="replace")


def _write_traces(conn: Connection, job: Job, folder: Path) -> int:
    for stale in folder.glob(TRACES):
        stale.unlink()
    _write(folder / "traces" / ".gitignore", _mark(job))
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
    entries, seconds = reading.experiments(conn, job), reading.trial_seconds(conn, job.id)
    readings: defaultdict[int, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    own = {(entry.number, commit) for entry in entries for commit in own_commits(entry)}
    for trial in reading.trial_metrics(conn, job.id):
        if trial.experiment is not None and (trial.experiment, trial.commit) in own:
            for name, value in trial.metrics.items():
                readings[trial.experiment][name].append(value)
    means = {n: {name: statistics.fmean(values) for name, values in named.items()} for n, named in readings.items()}
    _write(folder / ".lab" / ".gitignore", _mark(job))
    _write(folder / "results.tsv", to_tsv(result_rows(job, entries)))
    _write(folder / ".lab" / "results.tsv", to_tsv(lab_rows(job, entries, seconds, means)))
    for name, content in lab_pages(conn, job, entries, seconds):
        _write(folder / ".lab" / name, content)
    return _write_traces(conn, job, folder) if traces else 0
