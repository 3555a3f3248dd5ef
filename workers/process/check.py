"""The process behind `farm check`: baseline trials of a job that is stored in a scratch database."""

import contextlib
import secrets
import signal
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel
from sqlmodel import col, select

from farm.embedded.options import WorkerOptions
from farm.errors import FarmError, Outage, OverBudget
from farm.git.mirror import mirror_folder
from farm.job.fixtures.content import archive, members_of
from farm.job.forecast import forecast_job, mean_and_margin, pays_for_models
from farm.job.limits import FIRST_TIMEOUT
from farm.job.submit import submit
from farm.messages import SEED_LIMIT
from farm.results.check import CheckedTrial, CheckReport, print_report
from farm.store.database import open_database
from farm.store.jobs import load_spec
from farm.store.tables import Fixture
from farm.words import CPU_SECONDS, WALL_SECONDS, Split
from workers.context import Context
from workers.meter import Meter
from workers.reported_cost import reported_cost
from workers.trial.context import TrialResult
from workers.trial.scores import figures_in
from workers.trial.steps import trial_result
from workers.workspace.provider import WorkspaceProvider
from workers.workspace.worktrees.files import remove

NOTED_STARTUP_SHARE = 0.5
REPEATED_SHARE = 4  # one trial in so many runs a fixture again, as noise shows only so


class CheckRequest(BaseModel):
    file: Path
    repeats: int
    as_json: bool
    options: WorkerOptions


def check(request: CheckRequest) -> CheckReport:
    report = CheckReport()
    try:
        with _scratch_job(request) as context:
            _run(context, request, report)
    except (FarmError, Outage, OverBudget, OSError) as error:
        report.score, report.error = None, str(error)
    return report


@contextlib.contextmanager
def _scratch_job(request: CheckRequest) -> Iterator[Context]:
    options = request.options
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="farm-check-"))
        db = stack.enter_context(contextlib.closing(open_database(f"sqlite:///{folder}/check.db")))
        job = submit(db, request.file)
        spec = load_spec(job)
        gpus = options.require_gpus(spec.name, spec.sandbox.gpus)[: spec.sandbox.gpus]
        stack.callback(remove, mirror_folder(job))
        provider = stack.enter_context(
            contextlib.closing(WorkspaceProvider(db, options.sandbox, options.allow_mount, options.allow_env))
        )
        yield Context(db, job, spec, provider, Meter(db, job.id), gpus=gpus)


def _run(context: Context, request: CheckRequest, report: CheckReport) -> None:
    job, spec = context.job, context.spec
    report.name, report.metric = job.name, spec.evaluate.metric
    report.sandbox = context.provider.policy(context).sandbox.name
    with context.db.read() as conn:
        rows = conn.execute(select(Fixture.id, Fixture.split).order_by(col(Fixture.id))).all()
    report.fixtures = {split: sum(row.split == split for row in rows) for split in Split}
    held_in = [row.id for row in rows if row.split == Split.HELD_IN]
    # A table's rows may be sorted by their answers, so the fixtures are spread over all of it.
    distinct = min(len(held_in), max(1, request.repeats - max(1, request.repeats // REPEATED_SHARE)))
    chosen = [held_in[place * len(held_in) // distinct] for place in range(distinct)]
    scores: dict[int, list[float]] = {}
    for number in range(request.repeats):
        fixture, seed = context.provider.fixture(job, chosen[number % len(chosen)]), secrets.randbelow(SEED_LIMIT)
        result = trial_result(context, job.root_commit, fixture, seed, spec.evaluate.timeout or FIRST_TIMEOUT)
        trace = result.trace
        if not number:
            _inspect(context, fixture, result, report)
        report.add(CheckedTrial(fixture=fixture.name, seed=seed, score=trace.score, seconds=trace.seconds), trace)
        if trace.score is None:
            return
        scores.setdefault(fixture.id, []).append(trace.score)
    report.score, report.margin = mean_and_margin([*scores.values()], len(held_in))
    if request.repeats > 1:
        slots = 1 if spec.evaluate.runs_alone else request.options.slot_count()
        report.forecast = forecast_job(spec, [*scores.values()], len(held_in), report.seconds, report.cost_usd, slots)
        report.cap_usd, report.slots = spec.stop.usd, slots
        report.ends_at_cap = spec.stop.candidates is None and (report.cost_usd > 0 or pays_for_models(spec))


def _inspect(context: Context, fixture: Fixture, result: TrialResult, report: CheckReport) -> None:
    """What one trial shows about the measure itself."""
    report.figures = figures_in(result.printed)
    if result.trace.score is None:
        return
    if result.outputs:
        report.output_bytes = result.outputs.size
        if not report.output_bytes:
            report.notes.append("`run` printed nothing and wrote nothing to $FARM_OUTPUT, so no result is compared.")
    report.startup_share = share = _startup_share(context, fixture, result.trace.score, result.trace.seconds)
    if share and share >= NOTED_STARTUP_SHARE:
        report.notes.append(
            f"Start-up drowns the work: an empty input takes {share:.0%} of the time of {fixture.name}. "
            "Unless start-up is what should get faster, use larger inputs."
        )


def _startup_share(context: Context, fixture: Fixture, score: float, seconds: float) -> float | None:
    """The part of a trial's time that `run` also takes on the same fixture emptied. None where that cannot be told."""
    evaluate = context.spec.evaluate
    timed = evaluate.metric in (WALL_SECONDS, CPU_SECONDS) and not (evaluate.pattern or evaluate.gateway)
    if not (evaluate.run and timed and score > 0 and fixture.kind in ("file", "folder")):
        return None
    files = members_of(fixture.content) if fixture.kind == "folder" else []
    content = archive(member._replace(content=b"") for member in files) if files else b""
    empty = Fixture(job_id=fixture.job_id, split=fixture.split, name=fixture.name, kind=fixture.kind, content=content)
    with context.built(context.job.root_commit) as ws, reported_cost(context, evaluate.run):
        done = ws.run(evaluate.run, timeout=2 * seconds + 1, env=ws.place_fixtures([empty]))
    return None if done.timed_out else min(1, done.usage.get(evaluate.metric, done.seconds) / score)


def main() -> None:
    request = CheckRequest.model_validate_json(sys.argv[1])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        report = check(request)
    except KeyboardInterrupt:
        report = CheckReport(error="Interrupted.")
    if request.as_json:
        print(report.model_dump_json(indent=2))
    else:
        print_report(report)
    sys.exit(report.score is None)
