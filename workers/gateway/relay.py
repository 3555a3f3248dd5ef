"""Sends a sandbox's requests to the service, pays for them, and remembers what was not the sandbox's fault."""

import json
import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Protocol

from pydantic import BaseModel, Field, ValidationError

from farm.errors import Cancelled, FarmError, Outage, OverBudget
from farm.model.caller import Caller
from farm.model.chat import describe_errors
from farm.model.completions import message_of, stop_reason_of
from farm.model.prices import Bill
from farm.model.providers import OPENAI, provider_of
from farm.model.service import COMPLETIONS, COUNT_TOKENS, MESSAGES, Call, Rejected, send
from farm.words import Json
from workers.context import Context
from workers.sandboxes.base import CommandResult

JSON, EVENTS = "application/json", "text/event-stream"
LIMITS = ("max_tokens", "max_completion_tokens")
FEWEST_TOKENS = 4000
DEFAULT_TOKENS = 16_000  # for a Chat Completions request with no limit, whose cost would have none
WAIT_SHARE = 0.05  # of its time limit: a command that waited longer for the service gets no time-out
WAIT_SECONDS = 1  # the same, for one request that its client gave up


class Client(Protocol):
    begun: bool

    def send(self, data: str, content_type: str) -> None: ...
    def fail(self, status: int, message: str) -> None: ...


class RequestFields(BaseModel, strict=True):
    """The parts of a request that decide its price and its reach."""

    model: str
    messages: list[dict[str, Any]]
    max_tokens: int | None = Field(default=None, ge=0, le=1_000_000)
    max_completion_tokens: int | None = Field(default=None, ge=0, le=1_000_000)
    n: int | None = Field(default=None, ge=1, le=128)
    stream: bool | None = None
    speed: str | None = None
    service_tier: str | None = None
    inference_geo: str | None = None
    tools: list[dict[str, Any]] | None = None
    mcp_servers: list[Any] | None = None
    web_search_options: dict[str, Any] | None = None

    @property
    def reaches_the_web(self) -> bool:
        web_tools = any(str(tool.get("type")).startswith("web_") for tool in self.tools or ())
        return web_tools or bool(self.mcp_servers) or self.web_search_options is not None


class Relay:
    def __init__(self, context: Context, *, network: bool) -> None:
        self.spec, self.meter, self.cancelled = context.spec, context.meter, threading.Event()
        self._caller = Caller(self)
        self._network = network
        self._fatal: Exception | None = None
        self._outages: dict[int, Outage] = {}  # by conversation, until the client asks again and is answered

    @property
    def cost_usd(self) -> float:
        return self._caller.cost_usd

    @property
    def tokens(self) -> dict[str, int]:
        return self._caller.tokens

    def close(self) -> None:
        self.cancelled.set()

    def raise_service_error(self, done: CommandResult, timeout: float) -> None:
        """Even a command that exits 0 may have scored an error as a bad answer."""
        if error := self._fatal or next(iter(self._outages.values()), None):
            raise error
        if done.timed_out and self._caller.waited > WAIT_SHARE * timeout:
            raise Outage(f"The command timed out after waiting {self._caller.waited:.0f} s for the model service.")

    def serve(self, call: Call, client: Client) -> None:
        try:
            fields = RequestFields.model_validate(call.body)
        except ValidationError as error:
            return client.fail(400, f"This is no request for {call.path}: {describe_errors(error)}")
        if call.path == MESSAGES and fields.max_tokens is None:
            return client.fail(400, "A request needs max_tokens.")
        if fields.reaches_the_web and not self._network:
            return client.fail(400, "Web tools and MCP servers need `network = true` in the job's [sandbox].")
        if call.path == COUNT_TOKENS:
            return _count(call, client)
        conversation, waited = hash(json.dumps(fields.messages)), self._caller.waited
        try:
            if self._fatal:
                raise self._fatal
            self._send(self._priced(call) if call.path == COMPLETIONS else call, client)
            self._outages.pop(conversation, None)
        except Rejected as rejected:
            client.fail(rejected.status, rejected.reason)
        except RecursionError:
            client.fail(400, "The request is nested too deeply.")
        except Outage as outage:
            self._outages[conversation] = outage
            client.fail(529, str(outage))
        except (Cancelled, OSError):
            if self._caller.waited - waited > WAIT_SECONDS:
                self._outages[conversation] = Outage("The command gave up waiting for the model service.")
        except Exception as error:  # the account, the cap, or a fault of the farm's own
            self._fatal = error
            client.fail(400, str(error))
        return None

    def _priced(self, call: Call) -> Call:
        """A Chat Completions request under its model's name in the job, and with a limit if its output has a price."""
        body = call.body | {"model": OPENAI.prefix + call.model}
        limited = body | {"max_completion_tokens": DEFAULT_TOKENS}
        unlimited = not any(map(body.get, LIMITS)) and Bill(limited, self.spec.prices).ceiling
        return replace(call, body=limited if unlimited else body)

    def _send(self, call: Call, client: Client, over_budget: OverBudget | None = None) -> None:
        """Agents ask for far more tokens than they use, so their limit is lowered where it does not fit the budget."""
        try:
            outcome = self._caller.with_retries([call.model], lambda _: self._attempt(call, client))
        except OverBudget as over:
            halved = {
                name: max(call.body[name] // 2, FEWEST_TOKENS)
                for name in LIMITS
                if (call.body.get(name) or 0) > FEWEST_TOKENS
            }
            if not halved or "budget_tokens" in str(call.body.get("thinking")):
                raise
            return self._send(replace(call, body=call.body | halved), client, over)
        if isinstance(outcome, Outage):
            raise outcome
        if over_budget and outcome in ("max_tokens", "length"):
            raise over_budget
        return None

    def _attempt(self, call: Call, client: Client) -> str | Outage | None:
        """Gives the stop reason. An outage is raised while the call can be made again unseen, and then returned."""
        asked = call.body.get("stream_options")
        options = asked if isinstance(asked, dict) else {}
        if call.path == COMPLETIONS and call.body.get("stream"):
            call = replace(call, body=call.body | {"stream_options": options | {"include_usage": True}})
        try:
            with self._caller.metered(call) as events:
                if call.body.get("stream"):
                    return _stream(events, client, call.path, wants_usage=bool(options.get("include_usage")))
                whole = [event for event in events if event.get("type") != "ping"]
        except Outage as outage:
            if not client.begun:
                raise
            return outage
        reply = whole[0] if call.path == COMPLETIONS else message_of(whole)
        client.send(json.dumps(reply), JSON)
        return stop_reason_of(reply)


def _stream(events: Iterator[Json], client: Client, path: str, *, wants_usage: bool) -> str | None:
    held, stop_reason = "", None
    for event in events:
        stop_reason, kind = stop_reason_of(event) or stop_reason, event.get("type")
        if path == MESSAGES:
            held += f"event: {kind}\ndata: {json.dumps(event)}\n\n"
        elif event.get("choices") or (wants_usage and kind != "ping"):
            held += f"data: {json.dumps(event)}\n\n"
        # An overload usually comes right after the start, which is therefore held back.
        if held and (client.begun or kind not in ("message_start", "ping")):
            client.send(held, EVENTS)
            held = ""
    if path == COMPLETIONS:
        client.send("data: [DONE]\n\n", EVENTS)
    return stop_reason


def _count(call: Call, client: Client) -> None:
    """It is free, and clients do without it, so its failures are simply passed on."""
    if provider_of(call.model) is OPENAI:
        return client.fail(404, "Chat Completions cannot count tokens.")
    try:
        (count,) = send(replace(call, body={key: value for key, value in call.body.items() if key != "stream"}))
    except (FarmError, Outage) as error:
        return client.fail(529 if isinstance(error, Outage) else 400, str(error))
    return client.send(json.dumps({"input_tokens": count.pop("inputTokens", None)} | count), JSON)  # Bedrock's name
