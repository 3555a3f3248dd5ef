"""What the CLI's stream of JSON events says about a run."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ValidationError

from farm.messages import Failure

MOST_EVENTS, DETAIL_CHARACTERS = 400, 300
SUBJECTS = ("file_path", "command", "pattern", "url", "query", "subagent_type", "skill")
PATHS = ("file_path", "path")
TOKEN_COUNTS = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")


class ContentBlock(BaseModel):
    type: str
    id: str = ""
    name: str = ""
    input: dict[str, Any] = {}
    tool_use_id: str = ""
    is_error: bool | None = None
    content: Any = ""


class Message(BaseModel):
    content: list[ContentBlock] | str


class PermissionDenial(BaseModel):
    tool_name: str
    tool_use_id: str = ""
    tool_input: dict[str, Any] = {}


class PluginError(BaseModel):
    message: str = ""


class StreamEvent(BaseModel):
    """The fields that are read, of all kinds of event."""

    type: str
    subtype: str = ""
    message: Message | str | None = None
    slash_commands: list[str] = []
    plugin_errors: list[PluginError] = []
    hook_name: str = ""
    hook_event: str = ""
    outcome: str = ""
    exit_code: int | None = None
    output: str = ""
    is_error: bool = False
    result: str | None = None
    errors: list[str] = []
    terminal_reason: str | None = None
    api_error_status: int | None = None
    num_turns: int = 0
    total_cost_usd: float = 0
    permission_denials: list[PermissionDenial] = []
    modelUsage: dict[str, dict[str, Any]] = {}


class LoggedToolCall(BaseModel):
    """One line of $FARM_TOOL_CALLS."""

    tool: str
    input: dict[str, Any]
    output: str = ""
    error: bool = False


class Transcript:
    def __init__(self, lines: Iterable[str], short_paths: dict[str, str]) -> None:
        self.start: StreamEvent | None = None
        self.end: StreamEvent | None = None  # the last result: a background task may bring more than one
        self.events: list[dict[str, Any]] = []
        self.tokens = 0
        self.calls: dict[str, LoggedToolCall] = {}  # by id, in order
        self._short_paths = short_paths
        self._call_events: dict[str, dict[str, Any]] = {}
        self._denied: dict[str, PermissionDenial] = {}
        self._errors: list[tuple[str, Failure]] = []  # by the id of the call, where there is one
        for line in lines:
            with suppress(ValidationError):
                self._take(StreamEvent.model_validate_json(line))
        self._finish()

    @property
    def failures(self) -> list[Failure]:
        """What got in the way without ending the run, once for each cause."""
        denials = [
            Failure(cause=f"permission denied: {each.tool_name}", detail=self._subject(each.tool_input))
            for each in self._denied.values()
        ]
        others = [failure for call, failure in self._errors if call not in self._denied]
        return list({failure.cause: failure for failure in denials + others}.values())

    def _take(self, event: StreamEvent) -> None:
        if event.type == "result":
            self.end = event
            self._denied |= {denial.tool_use_id: denial for denial in event.permission_denials}
        elif event.subtype == "init":
            self.start = self.start or event
        elif event.subtype == "hook_response":
            self._take_hook(event)
        elif isinstance(event.message, Message) and isinstance(event.message.content, list):
            for block in event.message.content:
                self._take_block(block)

    def _take_hook(self, event: StreamEvent) -> None:
        """Hooks run at every tool call, so only their failures are recorded, and each once."""
        if event.outcome == "success":
            return
        output, what = self._excerpt(event.output), "blocked" if event.exit_code == 2 else "failed"
        entry = {"type": "hook", "hook": event.hook_name, "outcome": event.outcome, "output": output}
        if entry not in self.events:
            self.events.append(entry)
            self._errors.append(("", Failure(cause=f"hook {what}: {event.hook_event}", detail=output)))

    def _take_block(self, block: ContentBlock) -> None:
        if block.type == "tool_use":
            arguments = {
                key: self._with_short_paths(value) if key in PATHS else value for key, value in block.input.items()
            }
            self.calls[block.id] = LoggedToolCall(tool=block.name, input=arguments)
            self._call_events[block.id] = {"type": "tool", "tool": block.name, "input": self._subject(block.input)}
            self.events.append(self._call_events[block.id])
        elif block.type == "tool_result" and (call := self.calls.get(block.tool_use_id)):
            call.output, call.error = _text(block.content), bool(block.is_error)
            if call.error:
                entry = self._call_events[block.tool_use_id]
                entry["error"] = self._excerpt(call.output)
                failure = Failure(cause=f"tool error: {call.tool}", detail=f"{entry['input']}: {entry['error']}")
                self._errors.append((block.tool_use_id, failure))

    def _finish(self) -> None:
        if (extra := len(self.events) - MOST_EVENTS) > 0:
            self.events[MOST_EVENTS // 2 : -MOST_EVENTS // 2] = [{"type": "left_out", "events": extra}]
        for denial in self._denied.values():
            self.events.append({"type": "denied", "tool": denial.tool_name, "input": self._subject(denial.tool_input)})
        counts = [
            usage.get(key) for usage in (self.end.modelUsage.values() if self.end else ()) for key in TOKEN_COUNTS
        ]
        self.tokens = sum(count for count in counts if isinstance(count, int))

    def _subject(self, arguments: dict[str, Any]) -> str:
        return self._excerpt(next((str(arguments[key]) for key in SUBJECTS if key in arguments), json.dumps(arguments)))

    def _excerpt(self, text: str) -> str:
        return self._with_short_paths(text).strip()[:DETAIL_CHARACTERS]

    def _with_short_paths(self, value: object) -> str:
        text = str(value)
        for path, short in self._short_paths.items():
            text = text.replace(path, short)
        return text


def _text(content: object) -> str:
    """A tool's result is text, or a list of blocks."""
    if isinstance(content, list):
        return "\n".join(str(block.get("text", "")) for block in content if isinstance(block, dict))
    return str(content)
