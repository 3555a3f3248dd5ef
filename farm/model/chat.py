"""One turn of a conversation with a model."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, ValidationError

from farm.job.spec import CallSpec
from farm.model.cache import text_block
from farm.model.caller import Caller
from farm.model.completions import message_of
from farm.model.roles import model_of
from farm.model.service import BrokenReply, Call, without_surrogates
from farm.words import Json as Json

MOST_BRACES = 200  # places in a reply at which JSON is looked for
# Only at the start, as an answer may speak of the tags. A server's chat template may have opened them already.
THINKING = re.compile(
    r"\A(?:(?:\s*<think>.*?(?:</think>|\Z))+|(?:(?!<think>).)*?^</think>)\s*", re.DOTALL | re.MULTILINE
)
COMPLETE = ("end_turn", "tool_use", "stop_sequence")
UNFINISHED = {
    "max_tokens": "the reply was cut off at max_tokens",
    "refusal": "the model refused",
    "model_context_window_exceeded": "the conversation outgrew the model's context",
}


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str  # empty for a call that was written as text
    name: str
    input: object


@dataclass(frozen=True, slots=True)
class Reply:
    stop_reason: str
    content: list[Json] = field(default_factory=list)  # to be passed back unchanged, thinking included
    model: str = ""
    usage: Json = field(default_factory=dict)

    @property
    def text(self) -> str:
        """Without the thinking that some models write before their answer."""
        return THINKING.sub("", "".join(block["text"] for block in self.content if block["type"] == "text"), count=1)

    @property
    def uses_tools(self) -> bool:
        return any(block["type"] == "tool_use" for block in self.content)

    @property
    def problem(self) -> str | None:
        """Why nothing in this reply may be used."""
        if self.stop_reason not in COMPLETE:
            return UNFINISHED.get(self.stop_reason, f"the reply ended with {self.stop_reason}")
        if not self.text.strip() and not self.uses_tools:
            return "the reply was empty, or held nothing but thinking"
        return None

    def calls(self, names: Sequence[str]) -> list[ToolCall]:
        """Small models often write their calls as JSON in the text."""
        made = [ToolCall(b["id"], b["name"], b["input"]) for b in self.content if b["type"] == "tool_use"]
        return made or [
            ToolCall("", written["name"], written.get("arguments", written.get("input", written.get("parameters"))))
            for written in self._json_objects()
            if written.get("name") in names
        ]

    def arguments(self, name: str, key: str) -> list[object]:
        """The arguments of each call of one tool, or else each bare JSON object that has this key."""
        called = [call.input for call in self.calls([name]) if call.name == name]
        return called or [written for written in self._json_objects() if key in written]

    def corrected(self, error: str) -> list[Json]:
        """This reply and the answer to it, as two turns."""
        results = [tool_result(call, error, failed=True) for call in self.calls([])]
        return self.answered(results or [text_block(error)])

    def answered(self, blocks: list[Json]) -> list[Json]:
        return [{"role": "assistant", "content": self.content}, {"role": "user", "content": blocks}]

    def _json_objects(self) -> list[Json]:
        text, found, end = self.text, [], 0
        for opening in list(re.finditer(r'\{\s*"', text))[:MOST_BRACES]:
            if opening.start() >= end:
                with suppress(ValueError, RecursionError):
                    value, end = json.JSONDecoder(strict=False).raw_decode(text, opening.start())
                    found.append(value)
        return found


def tool(name: str, arguments: type[BaseModel]) -> Json:
    """A tool's definition, from the class that validates its arguments."""
    schema = arguments.model_json_schema()
    definitions = schema.pop("$defs", {})

    def plain(node: Any) -> Any:
        # Local servers follow no references, and titles only cost tokens.
        if isinstance(node, list):
            return [plain(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            return plain(definitions[node["$ref"].rpartition("/")[2]])
        return {key: plain(value) for key, value in node.items() if not (key == "title" and isinstance(value, str))}

    return {"name": name, "description": schema.pop("description"), "input_schema": plain(schema)}


def tool_result(call: ToolCall, text: str, *, failed: bool) -> Json:
    if not call.id:
        return text_block(f"{call.name}: {text}")
    return {"type": "tool_result", "tool_use_id": call.id, "content": text, "is_error": failed}


def describe_errors(error: ValidationError) -> str:
    """What a model did wrong, in words that it can act on."""
    return "; ".join(f"{'.'.join(map(str, item['loc'])) or 'input'}: {item['msg']}" for item in error.errors()[:8])


def ask(caller: Caller, part: CallSpec, request: Json, fallbacks: Sequence[str] = ()) -> Reply:
    """`request` holds the system prompt, tools and messages, in the Messages format. The reply may have a `problem`."""
    settings: Json = {"max_tokens": part.max_tokens, "stream": True}
    if part.effort:
        settings["output_config"] = {"effort": part.effort}
    models = [model_of(caller.spec, part), *fallbacks]
    return caller.with_retries(models, lambda model: _reply(caller, Call({"model": model, **settings, **request})))


def _reply(caller: Caller, call: Call) -> Reply:
    with caller.metered(call) as events:
        try:
            message = message_of(events)
        except (LookupError, TypeError):
            raise BrokenReply("The model service's reply is garbled.") from None
    content = without_surrogates(message["content"])
    # The API refuses a blank text block when it is passed back.
    kept = [block for block in content if block["type"] != "text" or block["text"].strip()]
    usage = {key: count for key, count in message["usage"].items() if count is not None}
    return Reply(message["stop_reason"], kept, call.model, usage)
