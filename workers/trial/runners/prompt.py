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
from farm.model.chat import Reply, ask
from farm.model.roles import prompt_file
from farm.model.service import Rejected
from farm.results.text import printable
from farm.store.database import Database
from workers.trial.context import RunResult, TrialContext

LARGEST_PROMPT = 4_000_000


def run(trial: TrialContext) -> RunResult:
    context = trial.context
    settings, name = context.spec.evaluate.prompt or PromptSpec(), prompt_file(context.spec)
    path = (trial.ws.path / name).resolve()  # `build` may have made it, and the worker follows no link out
    if not (path.is_relative_to(trial.ws.path.resolve()) and path.is_file()):
        return RunResult(crash=Failure(cause="the prompt file is missing", detail=f"There is no file {name}."))
    if path.stat().st_size > LARGEST_PROMPT:
        return RunResult(
            crash=Failure(cause="the prompt is too long", detail=f"{name} is over {LARGEST_PROMPT:,} bytes.")
        )
    try:
        prompt = read_prompt(name, path.read_text(encoding="utf-8-sig", errors="replace"))
    except FarmError as error:
        return RunResult(crash=Failure(cause="the prompt file is malformed", detail=str(error)))
    request = request_for(prompt.content, trial.fixture.kind, trial.fixture.content, context.spec.fixtures.inputs)
    if (temperature := prompt.temperature if settings.temperature is None else settings.temperature) is not None:
        request["temperature"] = temperature
    caller, began = Caller(context), time.monotonic()
    try:
        reply = ask(caller, settings, request)
    except Rejected as rejected:
        if rejected.too_long:
            return RunResult(crash=Failure(cause="the prompt is too long", detail=rejected.reason))
        if path.read_bytes() == trial.read_base(name):
            raise
        return RunResult(crash=Failure(cause="the model service refused the prompt", detail=rejected.reason))
    result = _scored(trial, settings, reply)
    result.seconds, result.cost_usd = time.monotonic() - began - caller.waited, caller.cost_usd
    result.metrics.update(caller.tokens)
    in_doubt = settings.lists is None and any(failure.cause == ONE_ITEM for failure in result.failures)
    if in_doubt and path.read_bytes() == trial.read_base(name):
        raise FarmError(
            f"{trial.fixture.name} expects a list, and the reply is one of its items. Under [evaluate.prompt], "
            'set lists = "any" if any item is right, or lists = "whole" if the reply must be the whole list.'
        )
    # Only the job's own limit: a default one would hold the service's slow moments against a candidate.
    if result.seconds > (context.spec.evaluate.timeout or math.inf):
        result.crash = Failure(cause="the reply took too long", detail=f"It took {result.seconds:.1f} s.")
        result.timed_out = True
    return result


def _scored(trial: TrialContext, settings: PromptSpec, reply: Reply) -> RunResult:
    result = RunResult(stdout=printable(reply.text), failures=[Failure(cause=reply.flaw)] if reply.flaw else [])
    context = trial.context
    if context.spec.evaluate.verify or context.spec.evaluate.judge:
        return result
    if not reply.flaw:
        grader = _grader(context.db, trial.fixture.job_id, context.job.key, settings)
        failure = grader.grade(result.stdout, expected_text(trial.fixture)).failure
        result.failures = [failure] if failure else []
    result.score = 0 if result.failures else 1
    if "accuracy" in (context.spec.evaluate.metric, *context.spec.accept.guards):
        result.metrics["accuracy"] = result.score
    return result


@lru_cache(maxsize=256)
def _grader(db: Database, source_id: int, _job_key: str, settings: PromptSpec) -> Grader:
    with db.read() as conn:
        return grader_of(conn, source_id, settings)
