"""The one HTML page: bare for `farm ui`, and with its scripts and documents inside it for `farm report`."""

import base64
import hashlib
import time
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from sqlalchemy import Connection

from farm.results.records import to_json
from farm.results.summary import examples_of
from farm.results.web import documents
from farm.store import reading
from farm.store.reading import Experiment, Job
from farm.templates import templates
from farm.words import Status

STATIC = Path(__file__).with_name("static")
SCRIPTS = ("dom.js", "charts.js", "tree.js", "panels.js", "experiments.js", "job.js", "app.js")  # in the order of use
# Bars and axis labels are placed by inline styles, and the icon is a data URL.
POLICY = "default-src 'none'; style-src 'self' 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
MOST_INTERESTING = (Status.KEEP, Status.BASELINE, Status.PROMISING, Status.INTERESTING)
TRACE_CHARS = 20_000  # of each part of a trace


def render_live() -> str:
    return _render(report=None, scripts=SCRIPTS, policy=f"{POLICY}; script-src 'self'; connect-src 'self'")


def _render(**values: object) -> str:
    return templates("farm.results.web").get_template("page.html.jinja").render(values)


def _interest(experiment: Experiment) -> tuple[int, int]:
    ranks = {status: rank for rank, status in enumerate(MOST_INTERESTING)}
    return ranks.get(experiment.status, len(ranks)), -experiment.number


def _clip(text: str) -> str:
    half = TRACE_CHARS // 2
    return text if len(text) <= TRACE_CHARS else f"{text[:half]}\n[… `farm show` has the rest …]\n{text[-half:]}"


def _details(conn: Connection, family: list[Job], room: int) -> Iterator[tuple[str, str]]:
    """Experiments, which may take two thirds of the room, and then traces. Keeps and examples come first."""
    fixtures, used = {job.id: reading.fixtures(conn, job) for job in family}, 0
    experiments = [(job, experiment) for job in family for experiment in reading.experiments(conn, job)]
    included = []
    for job, experiment in sorted(experiments, key=lambda pair: _interest(pair[1])):
        if used >= room * 2 / 3:
            break
        included.append((job.id, experiment.number))
        text = to_json(documents.experiment_detail(conn, job, experiment, fixtures[job.id]), None)
        yield f"job/{job.id}/experiment/{experiment.number}", text
        used += len(text)
    examples = [(job.id, trial) for job in family for each in examples_of(conn, job)[1] for trial in each.trials]
    of_examples = (reading.trace(conn, job_id, trial) for job_id, trial in examples)
    of_experiments = (
        reading.first_traces(conn, job_id, number, documents.TRIALS_LISTED) for job_id, number in included
    )
    for trace in chain(of_examples, chain.from_iterable(of_experiments)):
        if used >= room:
            return
        text = to_json({heading: _clip(part) for heading, part in documents.trace_detail(trace).items()}, None)
        yield f"job/{trace.job_id}/trial/{trace.id}", text
        used += len(text)


def render_report(conn: Connection, job: Job, room: int) -> str:
    """`room` is the number of characters that diffs and traces may take."""
    family = reading.jobs(conn, [job.id])
    texts = {"jobs": to_json(documents.job_list(conn, [job.id]), None)}
    for member in family:
        texts[f"job/{member.id}"] = to_json(documents.job_detail(conn, member.id), None)
        texts[f"job/{member.id}/totals"] = to_json(documents.totals(conn, member.id), None)
    texts.update(_details(conn, family, room))
    scripts = [(STATIC / name).read_text(encoding="utf-8") for name in SCRIPTS]
    hashes = (base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts)
    report = {
        "job_id": job.id,
        "note": time.strftime("Report of %Y-%m-%d %H:%M UTC", time.gmtime()),
        "style": (STATIC / "style.css").read_text(encoding="utf-8"),
        "scripts": scripts,
        # One document a line, parsed only when opened. With no "<" left, none can end its script element.
        "documents": "\n".join(f"{path} {text}" for path, text in texts.items()).replace("<", "\\u003c"),
    }
    allowed = " ".join(f"'sha256-{digest}'" for digest in hashes)
    return _render(report=report, policy=f"{POLICY}; script-src {allowed}")
