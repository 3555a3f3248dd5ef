"""One request to a model service, through its maker's SDK, and what the service's errors mean."""

import json
import math
import re
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any

from farm.errors import FarmError, Outage
from farm.model import completions
from farm.model.completions import stop_reason_of
from farm.model.providers import ANTHROPIC, BEDROCK, OPENAI, VERTEX, provider_of, without_key
from farm.words import Json

MESSAGES, COUNT_TOKENS, COMPLETIONS = "/v1/messages", "/v1/messages/count_tokens", "/v1/chat/completions"

# Statuses do not tell these apart: a spent account may answer 400 or 429, and an error inside a stream has 200.
OUT_OF_MONEY = re.compile(r"spend_limit_reached|insufficient_quota|billing_|credit balance|usage limits")
REFUSED_KEY = ("authentication_error", "permission_error")
REFUSED_ACCOUNT = ("organization_", "parent_organization_", "workspace_", "user_profile_", "cmek_", "claude_code_")
RATE_LIMITS = ("rate_limit_error", "rate_limit_exceeded", "throttlingException")
BAD_REQUESTS = ("invalid_request_error", "validationException")
# The last versions of the Messages API that take a temperature. The SDK's own refuses one for every model.
SAMPLING_VERSIONS = {ANTHROPIC: "2023-06-01", BEDROCK: "bedrock-2023-05-31", VERTEX: "vertex-2023-10-16"}

_want_completion_tokens: set[str] = set()  # models that refuse `max_tokens`, which is all that some servers know


class RateLimited(Outage):
    """The account's limit, which all workers share."""


class BrokenReply(Outage):
    """The service took the request, and may bill it, but no whole reply came."""


class Rejected(FarmError):
    """The service will not take this request, however often it is sent. It may take others."""

    def __init__(self, status: int, reason: str, model: str) -> None:
        super().__init__(f'The model service refused a request for "{model}" ({status}): {reason}')
        self.status = status
        self.reason = reason


class TooLong(Rejected):
    """The request does not fit into the model's context."""


@dataclass(frozen=True, slots=True)
class Call:
    body: Json  # its model has the provider's prefix
    path: str = MESSAGES
    beta: bool = False
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def model(self) -> str:
        return str(self.body["model"])


def send(call: Call) -> Generator[Json, None, None]:
    """The reply's events, or the whole reply, in the format of the call's path."""
    translated = provider_of(call.model) is OPENAI and call.path == MESSAGES
    stopped = call.path == COUNT_TOKENS
    with closing(completions.as_events(_completion(call), call.model) if translated else _post(call)) as events:
        for event in events:
            stopped = stopped or stop_reason_of(event) is not None
            yield event
    if not stopped:
        raise BrokenReply("The model service's reply broke off before its end.")


def _completion(call: Call) -> Iterator[Json]:
    name = "max_completion_tokens" if call.model in _want_completion_tokens else "max_tokens"
    try:
        body = completions.to_chat_request(call.body) | {name: call.body["max_tokens"]}
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise Rejected(400, f"Chat Completions cannot carry this request ({error!r}).", call.model) from None
    try:
        yield from _post(Call(body, COMPLETIONS))
    except Rejected as rejected:
        if name != "max_tokens" or "max_completion_tokens" not in rejected.reason:
            raise
        _want_completion_tokens.add(call.model)
        yield from _completion(call)


def _post(call: Call) -> Generator[Json, None, None]:
    provider = provider_of(call.model)
    sdk, client = import_module("openai" if provider is OPENAI else "anthropic"), provider.client()
    if provider not in (ANTHROPIC, OPENAI) and "cache_control" in call.body:
        with suppress(LookupError, TypeError, ValueError):  # the service says what is wrong with such a request
            call = replace(call, body=_with_breakpoint(call.body))
    body = without_surrogates(call.body)
    body["model"] = call.model.removeprefix(provider.prefix)
    path = call.path.removeprefix("/v1") if provider is OPENAI else call.path + "?beta=true" * call.beta
    headers = dict(call.headers)
    if "temperature" in body and provider is ANTHROPIC:
        headers.setdefault("anthropic-version", SAMPLING_VERSIONS[provider])
    elif "temperature" in body and provider is not OPENAI:
        body.setdefault("anthropic_version", SAMPLING_VERSIONS[provider])
    streamed, options = bool(body.get("stream")), {"headers": headers}
    try:
        reply = client.post(
            path, cast_to=object, body=body, options=options, stream=streamed, stream_cls=sdk.Stream[object]
        )
    except sdk.APIError as error:
        raise classify_error(error, call.model) from None
    except json.JSONDecodeError:
        raise BrokenReply("The model service's reply is not JSON.") from None
    except Exception as error:  # the clouds' libraries look for credentials only now
        raise FarmError(f'The call of "{call.model}" cannot be made: {without_key(str(error))}') from None
    if not streamed:
        yield _checked(reply)
        return
    with reply:
        if "event" not in reply.response.headers.get("content-type", ""):
            raise FarmError(f"The server at {provider.url_variable} does not answer {path} with an event stream.")
        try:
            yield from map(_checked, reply)
        except sdk.APIError as error:
            raise classify_error(error, call.model) from None
        except ValueError:
            raise BrokenReply("The model service's reply is not JSON.") from None


def without_surrogates(value: Any) -> Any:
    """JSON can spell half of a character, which UTF-8 cannot."""
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def _checked(event: object) -> Json:
    if not isinstance(event, dict):
        raise BrokenReply("The model service's reply is no JSON object.")
    return event


def _with_breakpoint(body: Json) -> Json:
    """The request's own `cache_control` moved to its last block, which every cloud takes."""
    *earlier, last = body["messages"]
    *blocks, block = completions.blocks_of(last["content"])
    marked = last | {"content": [*blocks, block | {"cache_control": body["cache_control"]}]}
    return {key: value for key, value in body.items() if key != "cache_control"} | {"messages": [*earlier, marked]}


def classify_error(error: Any, model: str) -> Outage | FarmError:
    """For either SDK's APIError: whether waiting can help, whether other requests can pass, and what to say."""
    import httpx2

    if error.body is None and not hasattr(error, "response"):
        unsent = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError)
        where = f"The model service at {error.request.url.netloc.decode()}"
        return Outage(f"{where} cannot be reached.") if unsent else BrokenReply(f"{where} stopped answering.")
    details = error.body[0] if isinstance(error.body, list) and error.body else error.body  # Google's comes in a list
    details = details.get("error", details) if isinstance(details, dict) else details
    details = details if isinstance(details, dict) else {"message": details}
    status, kind = getattr(error, "status_code", 200), str(details.get("type") or "")
    code = getattr(error, "error_code", None) or str(details.get("code") or "")
    reason = without_key(str(details.get("message") or error.message))[:1000]
    if status == 402 or OUT_OF_MONEY.search(f"{kind} {code} {reason if status == 400 else ''}"):
        return FarmError(f"The model account can spend no more: {reason} Raise its limit, then run the job again.")
    if status in (401, 403) or kind in REFUSED_KEY:
        variable = provider_of(model).variables[0]
        return FarmError(f"The model service refused the worker's key ({status}): {reason} Check {variable}.")
    if status == 429 or kind in RATE_LIMITS or code in RATE_LIMITS:
        return RateLimited(f"The model service is rate limited: {reason}", _retry_after(error))
    if status >= 500 or status in (408, 409) or (status == 200 and kind not in BAD_REQUESTS):
        return Outage(f"The model service failed ({kind or status}): {reason}", _retry_after(error))
    if code.startswith(REFUSED_ACCOUNT) or code == "inference_geo_required":
        return FarmError(f"The model service refused the worker's account ({code}): {reason}")
    if (status == 404 and not code.startswith(("file_", "thread_"))) or "model identifier" in reason:
        return FarmError(f'The model service does not know the model "{model}": {reason}')
    too_long = status == 413 or any(words in reason.lower() for words in ("too long", "context"))
    return (TooLong if too_long else Rejected)(max(status, 400), reason, model)


def _retry_after(error: Any) -> float | None:
    try:
        seconds = float(error.response.headers.get("retry-after", ""))
    except (AttributeError, ValueError):
        return None
    return seconds if math.isfinite(seconds) and seconds >= 0 else None
