"""The model proposer without tools: one reply, which is the new text of the one editable file."""

import re

from farm.errors import FarmError
from farm.messages import ProposalOrder
from farm.model.cache import text_block
from farm.model.caller import Caller
from farm.model.chat import ask
from farm.model.roles import prompt_file
from workers.prompts import render
from workers.proposers import GaveUp
from workers.proposers.editor import Editor
from workers.proposers.tools import Finish

TAGGED = re.compile(r"<file>\n?(.*)</file>", re.DOTALL)
FENCED = re.compile(r"\A(?:[^\n`]*:\n+)?(`{3,})[^\n`]*\n(.*\n)\1\Z", re.DOTALL)  # after at most a line of preamble


def rewrite(caller: Caller, order: ProposalOrder, editor: Editor) -> Finish:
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
    if reply.flaw:
        raise GaveUp(reply.flaw)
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
