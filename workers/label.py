"""Has the job's model name the causes in held-in traces that name none."""

import json
from dataclasses import dataclass

from pydantic import BaseModel, Field, ValidationError
from sqlmodel import Session, col, select

from farm.job.fixtures.content import input_text
from farm.job.spec import CallSpec
from farm.messages import Failure, LabelOrder, Labels
from farm.model.cache import text_block
from farm.model.caller import Caller
from farm.model.chat import ask, tool
from farm.model.roles import label_model
from farm.model.service import TooLong
from farm.store.tables import Fixture, Trial
from farm.text import one_line
from farm.words import Split
from workers.context import Context
from workers.prompts import render

MOST_CHARACTERS = 60_000  # of all the traces in one call
LONGEST_TEXT = 4000
MOST_KNOWN, MOST_CAUSES = 50, 3
MAX_TOKENS = 4000


class Label(BaseModel):
    trial: int
    evidence: str = Field(default="", description="What in the trace shows it.")
    cause: str


class Labelling(BaseModel):
    """Name the causes."""

    labels: list[Label]


@dataclass(frozen=True, slots=True)
class TraceToLabel:
    id: int
    result: str
    texts: dict[str, str]


def run_labels(context: Context, order: LabelOrder) -> Labels:
    """Labels are a help, so a reply that cannot be used leaves the traces as they are."""
    spec, trials = context.spec, _held_in(context, order.trial_ids)
    if not trials:
        return Labels(failures={})
    system = render("label", goal=spec.goal, metric=spec.evaluate.metric, maximise=spec.evaluate.maximise)
    room = min(LONGEST_TEXT, max(100, MOST_CHARACTERS // sum(len(trial.texts) for trial in trials)))
    traces = render("label_trials", known=order.known_causes[:MOST_KNOWN], trials=trials, room=room)
    request = {
        "tools": [tool("label", Labelling)],
        "system": [text_block(system)],
        "messages": [{"role": "user", "content": traces}],
    }
    caller = Caller(context)
    failures: dict[int, list[Failure]] = {trial.id: [] for trial in trials}
    spelling = {cause.casefold(): cause for cause in order.known_causes}
    settings = CallSpec(model=label_model(spec), max_tokens=MAX_TOKENS)
    try:
        reply = ask(caller, settings, request, spec.propose.fallbacks)
        calls = [] if reply.problem else reply.arguments("label", "labels")
        labels = [label for call in calls for label in Labelling.model_validate(call).labels]
    except (TooLong, ValidationError):
        labels = []
    for label in labels:
        words = one_line(label.cause).rstrip(".")[:100]
        cause, named = spelling.setdefault(words.casefold(), words), failures.get(label.trial)
        if cause and named is not None and len(named) < MOST_CAUSES and all(old.cause != cause for old in named):
            named.append(Failure(cause=cause, detail=f"Model-labelled. {one_line(label.evidence)[:500]}".strip()))
    return Labels(failures={number: named for number, named in failures.items() if named}, cost_usd=caller.cost_usd)


def _held_in(context: Context, ids: list[int]) -> list[TraceToLabel]:
    wanted = select(Trial, Fixture).join(Fixture).where(col(Trial.id).in_(ids), Fixture.split == Split.HELD_IN)
    with context.db.read() as conn, Session(conn) as session:
        return [_shown(trial, fixture) for trial, fixture in session.exec(wanted.order_by(col(Trial.id)))]


def _shown(trial: Trial, fixture: Fixture) -> TraceToLabel:
    texts = {
        "input": input_text(fixture),
        "feedback": trial.feedback,
        "stdout": trial.stdout,
        "stderr": trial.stderr,
        "events": "\n".join(map(json.dumps, trial.events)),
    }
    result = trial.outcome if trial.score is None else f"{trial.score:g}"
    return TraceToLabel(trial.id, result, {"input": "", **{name: text for name, text in texts.items() if text.strip()}})
