"""The review of one change: a second model looks for gaming, and writes inputs on which the commits may differ."""

import hashlib
from pathlib import PurePosixPath

from pydantic import BaseModel, Field, ValidationError

from farm.git.command import git
from farm.job.fixtures.content import input_text, members_of
from farm.job.shell import named_paths
from farm.messages import Review, ReviewOrder
from farm.model.cache import text_block
from farm.model.caller import Caller
from farm.model.chat import Reply, ToolCall, ask, describe_errors, tool, tool_result
from farm.model.roles import review_model
from farm.model.service import TooLong
from farm.store.tables import Fixture
from farm.text import one_line, printable
from farm.words import MEASURED, Json
from workers.context import Context, Memos
from workers.crashes import Crash
from workers.prompts import render
from workers.proposers.editor import Editor, ToolError
from workers.proposers.tools import ReadFile, SearchFiles
from workers.trial.baseline import measures_speed, printed_unit
from workers.trial.checks import TIMED_OUT, Counterexample, ReviewInput
from workers.trial.outputs import STATUS

TURNS, MOST_INPUTS = 5, 8
CONTEXT_LINES = 30
LONGEST_DIFF, LONGEST_SUSPICION = 200_000, 1000


class ReviewReport(BaseModel):
    """End the review."""

    suspicion: str = Field(description="Why the change games the measure. Empty if it does not.")
    inputs: list[ReviewInput] = Field(default=[], description="Inputs on which you expect the two commits to differ.")


class ReviewCost(BaseModel):
    usd: float


def run_review(context: Context, order: ReviewOrder) -> Review:
    caller, spent = Caller(context), Memos(context, "review", ReviewCost)
    sample = next(iter(context.held_in_fixtures()), None)
    allowance = context.spec.review.share * context.spec.stop.usd - sum(one.usd for one in spent.all().values())
    try:
        report = _ask(context, caller, order, sample, allowance)
    except TooLong:
        report = _unreviewed("it is too long for the model")
    spent.put(f"{order.parent} {order.commit}", ReviewCost(usd=caller.cost_usd))
    inputs = report.inputs[:MOST_INPUTS] if _must_keep_behaviour(context) else []
    differences = (_difference(context, order, given, sample) for given in inputs)
    return Review(
        difference=printable(next(filter(None, differences), "")),
        suspicion=_suspicion(report.suspicion),
        cost_usd=caller.cost_usd,
    )


def _must_keep_behaviour(context: Context) -> bool:
    """Only a change that saves time or memory should leave all results alone. Others are made to change them."""
    evaluate = context.spec.evaluate
    saves = evaluate.metric in MEASURED or measures_speed(context)
    return bool(evaluate.run and not evaluate.gateway and (saves or evaluate.same_output))


def _runs_fixtures(context: Context, sample: Fixture | None) -> bool:
    """Where `run` prints the score, its output differs between any two commits."""
    evaluate = context.spec.evaluate
    return sample is not None and bool(evaluate.same_output or evaluate.verify) and not printed_unit(context)


def _ask(
    context: Context, caller: Caller, order: ReviewOrder, sample: Fixture | None, allowance: float
) -> ReviewReport:
    mirror, spec = context.mirror, context.spec
    mirror.ensure(order.parent, order.commit)
    patch = git(mirror.path, "diff-tree", "-p", f"-U{CONTEXT_LINES}", "--no-renames", order.parent, order.commit)
    if len(diff := patch.decode(errors="replace").replace("\0", "")) > LONGEST_DIFF:
        return _unreviewed(f"its diff has over {LONGEST_DIFF:,} characters")
    editor = Editor(mirror.path, order.commit, lambda _: "A reviewer edits nothing")
    system = render(
        "review",
        spec=spec,
        scripts=_scripts(context),
        keep_behaviour=_must_keep_behaviour(context),
        sample=sample if _runs_fixtures(context, sample) else None,
        sample_text=sample and (sample.content.decode() if sample.kind == "row" else input_text(sample)),
        sample_files=sample and sample.kind == "folder" and [member.path for member in members_of(sample.content)],
    )
    messages: list[Json] = [{"role": "user", "content": render("review_now", order=order, diff=diff)}]
    tools = [
        tool("report", ReviewReport),
        *([tool("read", ReadFile), tool("search", SearchFiles)] if allowance > 0 else []),
    ]
    request = {"tools": tools, "system": [text_block(system, "5m")], "messages": messages}
    settings, last, problem = spec.review.model_copy(update={"model": review_model(spec)}), False, ""
    for turn in range(TURNS):
        reply = ask(caller, settings, request | {"cache_control": {"type": "ephemeral"}}, spec.propose.fallbacks)
        if reply.problem:
            return _unreviewed(reply.problem)
        try:
            if given := reply.arguments("report", "suspicion"):
                return ReviewReport.model_validate(given[0])
            problem, answer = "the model gave no report", _serve_reads(editor, reply)
        except ValidationError as error:
            problem = f"the report was malformed: {describe_errors(error)}"
            answer = reply.corrected(problem)[-1]["content"]
        if last:
            break
        if last := turn == TURNS - 2 or caller.cost_usd >= allowance or not reply.uses_tools:
            answer.append(text_block("Your next reply is the last: call `report` in it."))
        messages += reply.answered(answer)
    return _unreviewed(problem)


def _scripts(context: Context) -> dict[str, str]:
    """The evaluator's own programs, which show what could be gamed."""
    evaluate = context.spec.evaluate
    named = (name for command in (evaluate.run, evaluate.verify) for name in named_paths(command or ""))
    paths = [name.path for name in named if name.role == "program"]
    contents = {path: context.read(context.base_commit, path) for path in paths}
    return {path: text.decode(errors="replace") for path, text in contents.items() if text and b"\0" not in text}


def _serve_reads(editor: Editor, reply: Reply) -> list[Json]:
    def result(call: ToolCall) -> Json:
        try:
            arguments = (SearchFiles if call.name == "search" else ReadFile).model_validate(call.input)
            return tool_result(call, arguments.look(editor), failed=False)
        except (ToolError, ValidationError) as error:
            return tool_result(call, str(error), failed=True)

    return [result(call) for call in reply.calls(["read", "search"])]


def _unreviewed(why: str) -> ReviewReport:
    """A change that nobody has read is not taken for a clean one."""
    return ReviewReport(suspicion=f"The change could not be reviewed: {why}.")


def _suspicion(text: str) -> str:
    words = one_line(text)[:LONGEST_SUSPICION]
    return "" if words.strip(" .\"'").lower() in ("none", "no", "n/a", "null") else words


def _difference(context: Context, order: ReviewOrder, given: ReviewInput, sample: Fixture | None) -> str:
    """How the commit really differs from its parent on this input."""
    if not _is_runnable(given, sample if _runs_fixtures(context, sample) else None):
        return ""
    example = Counterexample(input=given, name=sample.name if sample else "")
    try:
        old, new = example.run(context, order.parent), example.run(context, order.commit)
        if old == new or old.parts[STATUS] == TIMED_OUT.encode():
            return ""
        base = example.run(context, context.base_commit)
        repeatable = example.run(context, order.parent) == old
    except Crash:
        return ""  # a commit that cannot be built shows that in its trials
    if not repeatable or new == base:
        return ""
    if old == base:  # or the check would fail what has landed already
        key = hashlib.sha256(given.model_dump_json().encode()).hexdigest()[:16]
        Memos(context, "counterexample", Counterexample).put(key, example.model_copy(update={"digest": base.digest}))
    return example.describe(old.difference(new))


def _is_runnable(given: ReviewInput, sample: Fixture | None) -> bool:
    if given.fixture is None:
        return bool(given.script) and "\0" not in (given.script or "")
    if sample is None or given.script or isinstance(given.fixture, dict) != (sample.kind == "folder"):
        return False
    paths = [PurePosixPath(name) for name in given.fixture] if isinstance(given.fixture, dict) else []
    plain = all(path.parts and not path.is_absolute() and ".." not in path.parts for path in paths)
    fits = all("\0" not in str(path) and len(str(path).encode(errors="replace")) < 256 for path in paths)
    return plain and fits and not any(parent in paths for path in paths for parent in path.parents)
