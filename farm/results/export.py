"""`farm export`: a job's tables, traces and lab journal, as files."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import tomlkit
from sqlalchemy import Connection

from farm.errors import FarmError
from farm.job.spec import JobSpec
from farm.results import detail, wording
from farm.results.records import fields_of, to_json
from farm.results.summary import summarise, summary_markdown
from farm.results.tsv import lab_rows, mean_metrics, result_rows, to_tsv
from farm.store import reading
from farm.store.reading import Experiment, Job
from farm.templates import templates
from farm.text import escape_markdown, printable
from farm.words import Status, branch_name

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
        "summary": summary_markdown(summarise(conn, job)),
        "spec": spec,
        "settings": _settings(spec),
        "experiments": experiments,
        "seconds": seconds,
        "family": reading.jobs(conn, [job.id]),
        "ideas": reading.ideas(conn, job.id),
        "fixtures": list(reading.fixtures(conn, job).values()),
        "words": wording,
        "branch_name": branch_name,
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
        to_tsv(lab_rows(job, experiments, seconds, mean_metrics(conn, job, experiments))),
    )
    for name, content in lab_pages(conn, job, experiments, seconds):
        _write(folder / ".lab" / name, content)
    return _write_traces(conn, job, folder) if traces else 0
