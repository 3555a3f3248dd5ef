"""Sends the edited file to a model as its instructions, with the fixture as input."""

import math
import time
from functools import lru_cache

from farm.errors import FarmError
from farm.job.fixtures.content import expected_text
from farm.job.fixtures.grading import ONE_ITEM, Grader, grader_of
from farm.job.fixtures.prompt import read_prompt, request_for
from farm.job.spec import PromptSpec
from farm.messages import Failure
from farm.model.caller import Caller
from farm.model.chat import ask
from farm.model.roles import prompt_file
from farm.model.service import Rejected, TooLong
from farm.store.database import Database
from farm.text import printable
from workers.crashes import Crash
from workers.trial.context import TrialContext
from workers.workspace.worktrees.files import file_inside

LARGEST_PROMPT = 4_000_000


def run(trial: TrialContext) -> None:
    context, trace, spec = trial.context, trial.trace, trial.context.spec
    settings, name = spec.evaluate.prompt or PromptSpec(), prompt_file(spec)
    content = _read(trial, name)
    try:
        prompt = read_prompt(name, content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n"))
    except FarmError as error:
        raise Crash(Failure(cause="the prompt file is malformed", detail=str(error))) from None
    request = request_for(prompt.content, trial.fixture.kind, trial.fixture.content, spec.fixtures.inputs)
    if (temperature := prompt.temperature if settings.temperature is None else settings.temperature) is not None:
        request["temperature"] = temperature
    caller, began = Caller(context), time.monotonic()
    try:
        reply = ask(caller, settings, request)
    except TooLong as error:
        raise Crash(Failure(cause="the prompt is too long", detail=error.reason)) from None
    except Rejected as error:
        if content == trial.read_base(name):
            raise
        raise Crash(Failure(cause="the model service refused the prompt", detail=error.reason)) from None
    trace.seconds, trace.cost_usd = time.monotonic() - began - caller.waited, caller.cost_usd
    trace.stdout, trace.failures = printable(reply.text), [Failure(cause=reply.problem)] if reply.problem else []
    if not (spec.evaluate.verify or spec.evaluate.judge):
        _grade(trial, settings)
    trace.metrics.update(caller.tokens)
    in_doubt = settings.lists is None and any(failure.cause == ONE_ITEM for failure in trace.failures)
    if in_doubt and content == trial.read_base(name):
        raise FarmError(
            f"{trial.fixture.name} expects a list, and the reply is one of its items. Under [evaluate.prompt], "
            'set lists = "any" if any item is right, or lists = "whole" if the reply must be the whole list.'
        )
    # Only the job's own limit: a default one would hold the service's slow moments against a candidate.
    if trace.seconds > (spec.evaluate.timeout or math.inf):
        raise Crash(Failure(cause="the reply took too long", detail=f"It took {trace.seconds:.1f} s."), timed_out=True)


def _read(trial: TrialContext, name: str) -> bytes:
    """From the worktree, as `build` may have made it."""
    if not (path := file_inside(trial.ws.path, name)):
        raise Crash(Failure(cause="the prompt file is missing", detail=f"There is no file {name}."))
    if path.stat().st_size > LARGEST_PROMPT:
        raise Crash(Failure(cause="the prompt is too long", detail=f"{name} is over {LARGEST_PROMPT:,} bytes."))
    return path.read_bytes()


def _grade(trial: TrialContext, settings: PromptSpec) -> None:
    context, trace = trial.context, trial.trace
    grader = _grader(context.db, trial.fixture.job_id, context.job.key, settings)
    if not trace.failures and (failure := grader.grade(trace.stdout, expected_text(trial.fixture)).failure):
        trace.failures = [failure]
    trace.score = 0 if trace.failures else 1
    if "accuracy" in (context.spec.evaluate.metric, *context.spec.accept.guards):
        trace.metrics["accuracy"] = trace.score


@lru_cache(maxsize=256)
def _grader(db: Database, source_id: int, _job_key: str, settings: PromptSpec) -> Grader:
    with db.read() as conn:
        return grader_of(conn, source_id, settings)
