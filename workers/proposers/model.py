"""The model proposer: a tool loop over the parent's files."""

import itertools
import re
from collections.abc import Callable, Sequence
from functools import partial

from farm.errors import FarmError
from farm.job.scope import path_refusal
from farm.messages import Failure, Proposal, ProposalOrder
from farm.model.cache import text_block
from farm.model.caller import Caller
from farm.model.chat import ask, tool
from farm.model.roles import prompt_file
from farm.model.service import TooLong
from farm.store.tables import Fixture
from farm.text import dollars
from farm.words import Json
from workers.context import Context
from workers.prompts import render
from workers.proposers import UncheckedProposal
from workers.proposers.editor import Editor
from workers.proposers.tools import Finish, GaveUp, Shell, ToolServer

SHOWN_BYTES = 60_000  # of editable files, put into the first turn
MOST_NAMES = 200
SHARE_OF_CAP = 0.1  # that one proposal may spend before it must finish
TAGGED = re.compile(r"<file>\n?(.*)</file>", re.DOTALL)
FENCED = re.compile(r"\A(?:[^\n`]*:\n+)?(`{3,})[^\n`]*\n(.*\n)\1\Z", re.DOTALL)  # after at most a line of preamble


def propose(
    context: Context, order: ProposalOrder, fixtures: Sequence[Fixture], preflight: Callable[[str], Failure | None]
) -> UncheckedProposal:
    """`preflight` tries a commit before the model may finish with it."""
    mirror = context.mirror
    mirror.ensure(order.parent)
    editor = Editor(mirror.path, order.parent, partial(path_refusal, context.spec, context.job.protected))
    caller = Caller(context)

    def check(tree: str) -> Failure | None:
        return preflight(mirror.commit_tree(tree, order.parent, "Try"))

    try:
        if context.spec.propose.tools:
            shell = Shell(context, order.parent, fixtures) if Shell.is_offered(context) else None
            finish = _tool_loop(caller, order, ToolServer(editor, shell, check))
        else:
            finish = _rewrite(caller, order, editor)
    except (TooLong, GaveUp) as error:
        refusal = f"too much text for the model: {error.reason}" if isinstance(error, TooLong) else str(error)
        return UncheckedProposal(Proposal(refusal=refusal, cost_usd=caller.cost_usd))
    insights = {insight.experiment: insight.lesson for insight in finish.insights}
    said = Proposal(**finish.model_dump(exclude={"insights"}), insights=insights, cost_usd=caller.cost_usd)
    return UncheckedProposal(said, editor.tree)


def _tool_loop(caller: Caller, order: ProposalOrder, server: ToolServer) -> Finish:
    settings = caller.spec.propose
    prompt = prompt_file(caller.spec) if caller.spec.evaluate.runner == "prompt" else None
    # From the most lasting part to the least, so that each call finds the longest prefix in the cache.
    opening = [text_block(_files(server.editor), "5m"), text_block(render("propose_now", current=order.current))]
    messages: list[Json] = [{"role": "user", "content": opening}]
    facts = {"prompt_file": prompt, "shell": "shell" in server.tools, "evaluate": caller.spec.evaluate}
    request = {
        "tools": [tool(name, arguments) for name, arguments in server.tools.items()],
        "system": [text_block(render("propose", standing=order.standing, **facts), "1h")],
        "messages": messages,
        "cache_control": {"type": "ephemeral"},
    }
    usd, last = settings.usd or SHARE_OF_CAP * caller.spec.stop.usd, settings.turns == 1
    for turn in itertools.count(1):
        reply = ask(caller, settings, request, settings.fallbacks)
        if reply.problem:
            raise GaveUp(reply.problem)
        calls = reply.calls(list(server.tools))
        server.may_repair &= not last
        answer = server.serve_calls(calls) if calls else server.serve_text(reply.text)
        if isinstance(answer, Finish):
            return answer
        if last:
            break
        if last := turn + 1 == settings.turns or caller.cost_usd >= usd:
            answer.append(text_block("Your next reply is the last: call `finish` in it."))
        messages += reply.answered(answer)
    limit = f"{turn} turns" if turn == settings.turns else f"the {dollars(usd)} of `propose.usd`"
    raise GaveUp(f"the model did not finish in {limit}")


def _files(editor: Editor) -> str:
    # Showing a part of a large scope would draw the model's attention to an arbitrary part.
    small = len(editor.editable) <= MOST_NAMES and sum(entry.size for entry in editor.editable) <= SHOWN_BYTES
    shown = editor.texts(editor.editable) if small else {}
    unshown = [entry.path for entry in editor.editable if entry.path not in shown]
    return render("propose_files", shown=shown, unshown=unshown, most_names=MOST_NAMES)


def _rewrite(caller: Caller, order: ProposalOrder, editor: Editor) -> Finish:
    """Without tools: one reply, which is the new text of the one editable file."""
    files = editor.texts(editor.editable) if len(editor.editable) == 1 else {}
    if not files:
        raise FarmError(f"`tools = false` needs `edit` to cover one text file. It covers {len(editor.editable)} files.")
    ((path, old),) = files.items()
    spec = caller.spec
    is_prompt = spec.evaluate.runner == "prompt" and path == prompt_file(spec)
    task = render("rewrite_now", current=order.current, path=path, text=old, spec=spec, is_prompt=is_prompt)
    request = {
        "system": [text_block(render("rewrite", standing=order.standing), "1h")],
        "messages": [{"role": "user", "content": task}],
    }
    reply = ask(caller, spec.propose, request, spec.propose.fallbacks)
    if reply.problem:
        raise GaveUp(reply.problem)
    new = _file_in(reply.text.strip()).rstrip()
    if new == old.rstrip():
        raise GaveUp(f"the model gave {path} back unchanged")
    editor.create(path, new + old[len(old.rstrip()) :])
    editor.apply()
    old_lines = set(old.splitlines())
    added = next((line for line in new.splitlines() if line.strip() and line not in old_lines), None)
    return Finish(description=f"Rewrite {path}: {added}" if added else f"Shorten or reorder {path}")


def _file_in(reply: str) -> str:
    if tagged := TAGGED.search(reply):
        return tagged[1]
    fenced = FENCED.match(reply)
    return fenced[2] if fenced else reply
