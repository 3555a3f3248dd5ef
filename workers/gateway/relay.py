"""Sends a sandbox's requests to the service, pays for them, and remembers what was not the sandbox's fault."""

import json
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from pydantic import BaseModel, Field, ValidationError

from farm.errors import Cancelled, FarmError, Outage, OverBudget
from farm.model.bill import Request
from farm.model.caller import Caller
from farm.model.chat import mistakes
from farm.model.prices import NoPrice
from farm.model.service import Rejected, connect, meaning, without_key
from workers.context import Context
from workers.sandboxes.base import Finished

if TYPE_CHECKING:
    import httpx2

MESSAGES, COUNT_TOKENS = "/v1/messages", "/v1/messages/count_tokens"
JSON, EVENTS = "application/json", "text/event-stream"
FEWEST_TOKENS = 4000
EXCUSED_SHARE = 0.05  # of its time limit: a command that waited longer for the service gets no time-out
EXCUSED_SECONDS = 1  # the same, for one request that its client gave up


@dataclass(frozen=True, slots=True)
class Call:
    path: str
    beta: bool
    headers: Mapping[str, str]
    body: bytes


@dataclass(frozen=True, slots=True)
class Ending:
    """The last of a reply."""

    data: bytes
    content_type: str
    stop_reason: str | None


class Client(Protocol):
    begun: bool

    def send(self, data: bytes, content_type: str) -> None: ...
    def fail(self, status: int, message: str) -> None: ...


class Outline(BaseModel, strict=True):
    """The parts of a request that decide its price and its reach."""

    model: str
    max_tokens: int = Field(ge=0, le=1_000_000)
    messages: list[dict[str, Any]]
    speed: str | None = None
    tools: list[dict[str, Any]] | None = None
    mcp_servers: list[Any] | None = None

    @property
    def reaches_the_web(self) -> bool:
        return bool(self.mcp_servers) or any(str(tool.get("type")).startswith("web_") for tool in self.tools or ())


class Relay:
    def __init__(self, context: Context, *, network: bool) -> None:
        self.spec, self.meter, self.cancelled = context.spec, context.meter, threading.Event()
        self._caller = Caller(self)
        self._network = network
        self._fatal: Exception | None = None
        self._unserved: dict[int, Outage] = {}  # by conversation, until the client asks again and is answered

    @property
    def cost_usd(self) -> float:
        return self._caller.cost_usd

    def close(self) -> None:
        self.cancelled.set()

    def raise_trouble(self, finished: Finished, timeout: float) -> None:
        """Even a command that exits 0 may have scored an error as a bad answer."""
        if trouble := self._fatal or next(iter(self._unserved.values()), None):
            raise trouble
        if finished.timed_out and self._caller.waited > EXCUSED_SHARE * timeout:
            raise Outage(f"The command timed out after waiting {self._caller.waited:.0f} s for the model service.")

    def serve(self, call: Call, client: Client) -> None:
        try:
            request = json.loads(call.body)
            outline = Outline.model_validate({"max_tokens": 0, **request} if call.path == COUNT_TOKENS else request)
        except (ValueError, TypeError, RecursionError) as error:
            why = mistakes(error) if isinstance(error, ValidationError) else "the body is no JSON object"
            return client.fail(400, f"This is no Messages API request: {why}")
        if outline.reaches_the_web and not self._network:
            return client.fail(400, "Web tools and MCP servers need `network = true` in the job's [sandbox].")
        if self._fatal:
            return client.fail(400, str(self._fatal))
        conversation, waited = hash(json.dumps(outline.messages)), self._caller.waited
        try:
            if call.path == COUNT_TOKENS:
                return self._count(call, request, client)
            self._send(call, request, client)
            self._unserved.pop(conversation, None)
        except Rejected as rejected:
            client.fail(rejected.status, rejected.reason)
        except NoPrice as unpriced:  # a candidate may have chosen the model
            client.fail(400, str(unpriced))
        except Outage as outage:
            self._unserved[conversation] = outage
            client.fail(529, str(outage))
        except (FarmError, OverBudget) as error:
            self._fatal = error
            client.fail(400, str(error))
        except (Cancelled, OSError):
            if self._caller.waited - waited > EXCUSED_SECONDS:
                self._unserved[conversation] = Outage("The command gave up waiting for the model service.")
        return None

    def _count(self, call: Call, request: Request, client: Client) -> None:
        """It is free, and clients do without it, so its failures are simply passed on."""
        import anthropic

        try:
            client.send(_post(call, request).read(), JSON)
        except anthropic.APIError as error:
            client.fail(getattr(error, "status_code", 529), str(meaning(error, request["model"])))

    def _send(self, call: Call, request: Request, client: Client, short: OverBudget | None = None) -> None:
        """Agents ask for far more `max_tokens` than they use, so it is lowered where the budget is too `short`."""
        try:
            trouble = self._caller.persist([request["model"]], lambda _: self._attempt(call, request, client, short))
        except OverBudget as over:
            if request["max_tokens"] <= FEWEST_TOKENS or "budget_tokens" in str(request.get("thinking")):
                raise
            halved = request | {"max_tokens": max(request["max_tokens"] // 2, FEWEST_TOKENS)}
            return self._send(call, halved, client, over)
        if trouble:
            raise trouble
        return None

    def _attempt(self, call: Call, request: Request, client: Client, short: OverBudget | None) -> Exception | None:
        """Trouble is raised while the call can still be made again unseen, and returned once it cannot."""
        try:
            with self._caller.paying(request) as see:
                response = _post(call, request)
                try:
                    ending = _pass_on(response, see, client)
                finally:
                    response.close()
        except Outage as outage:
            if not client.begun:
                raise
            return outage
        if short and ending.stop_reason == "max_tokens":
            return short
        client.send(ending.data, ending.content_type)  # only now, so that no command ends before its call is paid for
        return None


def _post(call: Call, request: Request) -> "httpx2.Response":
    import httpx2

    options: Any = {"headers": call.headers, "params": {"beta": "true"} if call.beta else {}}
    response: httpx2.Response = connect().post(
        call.path, cast_to=httpx2.Response, content=json.dumps(request).encode(), options=options, stream=True
    )
    return response


def _pass_on(response: "httpx2.Response", see: Callable[[Any], None], client: Client) -> Ending:
    """Send all but the end of the reply, and give that end."""
    import anthropic

    try:
        if EVENTS not in response.headers.get("content-type", ""):
            see(message := json.loads(response.read()))
            return Ending(response.content, JSON, message.get("stop_reason"))
        held, stop_reason = b"", None
        for event in anthropic.Stream.raw_events(response):
            data = event.json() if event.data else {}
            if event.event == "error":
                raise anthropic.APIStatusError(without_key(event.data), response=response, body=data)
            see(data)
            held += f"event: {event.event}\ndata: {json.dumps(data)}\n\n".encode()
            stop_reason = data.get("delta", {}).get("stop_reason") or stop_reason
            if event.event == "message_stop":
                return Ending(held, EVENTS, stop_reason)
            # An overload usually comes right after the start, which is therefore held back.
            if client.begun or event.event not in ("message_start", "ping"):
                client.send(held, EVENTS)
                held = b""
    except ValueError:
        raise Outage("The model service's reply is not JSON.") from None
    raise Outage("The model service's reply broke off before its end.")
