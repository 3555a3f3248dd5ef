"""The commands that read results. Each imports only what it prints with, so that it starts quickly."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from farm.cli.flags import NAME, AsJson, JobName
from farm.errors import FarmError
from farm.store import reading
from farm.store.database import now, open_database
from farm.text import count

SIGNATURE = b"\n<!-- farm report "


def status(name: Annotated[str | None, NAME] = None, as_json: AsJson = False) -> None:
    """Show what one job gained and how, or list all jobs, with those that need attention first."""
    with open_database().read() as conn:
        jobs = reading.jobs(conn) if name is None else [reading.job_named(conn, name)]
        if as_json:
            from farm.results.records import job_result, to_json

            moment = now(conn)
            results = [job_result(conn, job, moment) for job in jobs]
            print(to_json(results if name is None else results[0]))
            return
        from farm.results import overview, terminal

        if name is None:
            terminal.print_jobs(terminal.new_console(), overview.overviews(conn, jobs))
        else:
            from farm.results.summary import summarise

            terminal.print_summary(terminal.new_console(), summarise(conn, jobs[0]))


def log(
    name: JobName,
    as_json: AsJson = False,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Print each verdict until the job ends.")] = False,
) -> None:
    """List a job's experiments, each with its verdict and the reason."""
    if follow and as_json:
        raise FarmError("--follow prints status lines, not JSON. Leave out one of --follow and --json.")
    db = open_database()
    with db.read() as conn:
        job = reading.job_named(conn, name)
        experiments = [] if follow else reading.experiments(conn, job)
    if as_json:
        from farm.results.records import experiment_result, to_json

        print("[" + ",\n ".join(to_json(experiment_result(job, experiment), None) for experiment in experiments) + "]")
    elif follow:
        from farm.results.progress import print_result, watch

        watch(db, [job.id], lambda: True, replay=True)
        print_result(db, job.id)
    else:
        from farm.results.log import print_log

        print_log(job, experiments)


def show(
    name: JobName,
    number: Annotated[int, typer.Argument(help="The experiment's number; 0 is the baseline.")],
    trial: Annotated[int | None, typer.Option(help="Show the whole trace of this trial instead.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show one experiment: weakness, hypothesis, diff, trials, and why it was kept or not."""
    from farm.results.log import print_experiment, print_trace
    from farm.results.records import experiment_result, fields_of, runs_of, to_json

    with open_database().read() as conn:
        job = reading.job_named(conn, name)
        experiment = reading.experiment(conn, job, number)
        diff, runs = reading.diff(conn, job.id, number), runs_of(conn, experiment, reading.fixtures(conn, job))
        if trial is not None and trial not in (run.id for run in runs):
            raise FarmError(f"Experiment {number} has no trial {trial}. `farm show {name} {number}` lists its trials.")
        trace = None if trial is None else reading.trace(conn, job.id, trial)
    if as_json:
        whole = fields_of(experiment_result(job, experiment)) | {"diff": diff, "trials": runs}
        print(to_json(trace or whole))
    elif trace:
        print_trace(trace)
    else:
        print_experiment(job, experiment, diff, runs)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FarmError(f"Cannot write {error.filename or path}: {error.strerror}.") from None


def export(
    name: JobName,
    folder: Annotated[Path, typer.Argument(help="Where to write; made if missing.", file_okay=False)],
    traces: Annotated[bool, typer.Option(help="Write one JSON file for each trial.")] = True,
    force: Annotated[bool, typer.Option("--force", help="Overwrite files that another export or tool wrote.")] = False,
) -> None:
    """Write a job's `results.tsv`, its trace files and its lab journal, `.lab/`."""
    from farm.results.export import export_job

    with open_database().read() as conn, _writing(folder):
        written = export_job(conn, reading.job_named(conn, name), folder, traces=traces, force=force)
    print(f"Wrote results.tsv, .lab/ and {count(written, 'trace')} to {folder}. Start at {folder / '.lab/summary.md'}")


def report(
    name: JobName,
    file: Annotated[Path, typer.Argument(help="The file to write: Markdown for `.md`, else HTML.", dir_okay=False)],
    megabytes: Annotated[float, typer.Option(min=0, help="Room for diffs and traces; keeps come first.")] = 8,
    force: Annotated[bool, typer.Option("--force", help="Overwrite a file that is no untouched report.")] = False,
) -> None:
    """Write a job's result as Markdown for a pull request, or as the whole web page in one file that works offline."""
    with open_database().read() as conn:
        job = reading.job_named(conn, name)
        if file.suffix.lower() in (".md", ".markdown"):
            from farm.results.summary import summarise, summary_markdown

            page = summary_markdown(summarise(conn, job))
        else:
            from farm.results.web.page import render_report

            page = render_report(conn, job, round(megabytes * 1e6))
    with _writing(file):
        if not force and file.is_file() and not _is_replaceable(file.read_bytes()):
            raise FarmError(f"{file} holds something other than a farm report. Choose another name, or pass --force.")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(_signed(page.encode()))
    print(f"Wrote {file}.")


def _signed(report: bytes) -> bytes:
    """A comment, in HTML and Markdown alike, shows later that nobody has edited the report."""
    return b"%b%b%08x -->\n" % (report, SIGNATURE, zlib.crc32(report))


def _is_replaceable(content: bytes) -> bool:
    return not content or content == _signed(content.rpartition(SIGNATURE)[0])


def ui(
    address: Annotated[str, typer.Option(help="Any but loopback needs FARM_PASSWORD.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8765,
    browser: Annotated[bool, typer.Option("--open", help="Open the page in a browser.")] = False,
) -> None:
    """Serve a live, read-only web page of all jobs. With FARM_PASSWORD set, log in as `farm`."""
    from farm.results.web.server import serve

    serve(open_database(), address, port, browser=browser)
