"""What a call costs: by the job's [prices], else by the list in `genai-prices`."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

from pydantic import AliasPath, BaseModel, Field, model_validator

from farm.errors import FarmError
from farm.job.spec import MOST_TOKENS, Price
from farm.model import completions
from farm.model.completions import stop_reason_of
from farm.model.providers import ANTHROPIC, VERTEX, provider_of, vertex_region
from farm.words import Json

REGIONAL_RATE = 1.1  # Claude's, where inference is kept to one region; the list holds only Bedrock's
EXTRA_ITERATIONS = ("compaction", "advisor_message")  # whose tokens the call's own counts leave out
BYTES_PER_TOKEN = 3  # usual; prose has more
FEWEST_BYTES_PER_TOKEN = 2
HIDDEN_INPUT = 1000  # tokens that the service adds, such as its instructions for tools
IMAGE_BYTES = 12_000  # of text that costs as much as the largest picture, once the service has scaled it down
FASTEST_THINKING = 500  # tokens a second


class NoPrice(FarmError):
    def __init__(self, model: str) -> None:
        super().__init__(
            f'No price is known for the model "{model}", so spending could not be capped. Check its name, or give '
            f'its dollars per million tokens under [prices]: "{model}" = {{ input = 0, output = 0 }}'
        )


class Usage(BaseModel):
    """The Messages API's account of one call. All input is `input_tokens` plus both cache counts."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int = 0
    cache_creation_input_tokens: int = 0
    cache_creation_1h: int = Field(default=0, validation_alias=AliasPath("cache_creation", "ephemeral_1h_input_tokens"))
    web_searches: int = Field(default=0, validation_alias=AliasPath("server_tool_use", "web_search_requests"))
    speed: str = "standard"
    service_tier: str = "standard"
    inference_geo: str = "global"
    iterations: "list[Iteration]" = []

    @model_validator(mode="before")
    @classmethod
    def _nulls_are_absent(cls, reported: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in reported.items() if value is not None}

    def updated(self, reported: Mapping[str, Any]) -> Self:
        """A stream reports totals so far, and leaves out those that have not changed."""
        later = Usage.model_validate(reported)
        return self.model_copy(update={key: value for key, value in later if value and key in later.model_fields_set})


class Iteration(Usage):
    """One of several samplings within a call, perhaps by another model."""

    type: str = "message"
    model: str | None = None


def cost(model: str, usage: Usage, prices: Mapping[str, Price]) -> float:
    """Raises NoPrice."""

    def of(iteration: Iteration) -> float:
        counts = iteration.model_copy(update=usage.model_dump(include={"speed", "service_tier", "inference_geo"}))
        with suppress(NoPrice):
            return _cost(provider_of(model).prefix + iteration.model if iteration.model else model, counts, prices)
        return _cost(model, counts, prices)

    own = _cost(model, usage, prices)
    if not usage.iterations:
        return own
    searches = _cost(model, Usage().model_copy(update={"web_searches": usage.web_searches}), prices)
    replies = sum(of(iteration) for iteration in usage.iterations if iteration.type not in EXTRA_ITERATIONS)
    extra = sum(of(iteration) for iteration in usage.iterations if iteration.type in EXTRA_ITERATIONS)
    return max(own, replies + searches) + extra


def _cost(model: str, usage: Usage, prices: Mapping[str, Price]) -> float:
    price = prices.get(model)
    if price is None:
        return _listed_cost(model, usage)
    return (
        usage.input_tokens * price.input
        + usage.output_tokens * price.output
        + usage.cache_read_input_tokens * (price.input if price.cache_read is None else price.cache_read)
        + usage.cache_creation_input_tokens * (price.input if price.cache_write is None else price.cache_write)
    ) / 1e6


def _listed_cost(model: str, usage: Usage) -> float:
    import genai_prices

    written = usage.cache_creation_input_tokens
    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens + usage.cache_read_input_tokens + written,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_input_tokens,
        cache_write_tokens=written,
        cache_write_1h_tokens=min(usage.cache_creation_1h, written),
        web_searches=usage.web_searches,
    )
    provider, variant = provider_of(model), usage.model_dump(include={"speed", "service_tier"})
    name = model.removeprefix(provider.prefix)
    try:
        listed = genai_prices.calc_price(tokens, name, provider_id=provider.price_list, price_context=variant)
    except LookupError:
        raise NoPrice(model) from None
    regional = (provider is ANTHROPIC and usage.inference_geo == "us") or (
        provider is VERTEX and vertex_region() != "global"
    )
    return float(listed.total_price) * (REGIONAL_RATE if regional else 1)


class Bill:
    """The most that one call can cost (`ceiling`), and from its reply's events what it did cost (`usd`)."""

    def __init__(self, request: Json, prices: Mapping[str, Price]) -> None:
        self.model: str = request["model"]
        self._prices = prices
        text = json.dumps(_without_images(request), ensure_ascii=False)
        self._size = len(text.encode(errors="replace"))
        limit = max(request.get("max_tokens") or 0, request.get("max_completion_tokens") or 0)
        self._most_output = min(limit, MOST_TOKENS) * (request.get("n") or 1)
        most_input = self._size // FEWEST_BYTES_PER_TOKEN + HIDDEN_INPUT
        rates = {key: request.get(key) for key in ("speed", "service_tier")}
        self._usage = Usage.model_validate(rates | {"inference_geo": request.get("inference_geo")})
        # The account may have a region set, and any server may write the whole input to its cache.
        worst_case = self._usage.model_copy(update={"output_tokens": self._most_output, "inference_geo": "us"})
        written = {"cache_creation_input_tokens": most_input, "cache_creation_1h": most_input * ('"ttl": "1h"' in text)}
        inputs = {"input_tokens": most_input}, written
        self.ceiling = max(cost(self.model, worst_case.model_copy(update=counts), prices) for counts in inputs)
        self.begun = self._stopped = self._complete = self._writing = False
        self._written = 0
        self._last_event_at = self._silent_seconds = 0.0

    def start(self) -> None:
        self._last_event_at = time.monotonic()

    def record(self, event: Json) -> None:
        """Takes in one event of a stream, or a whole reply, in either format."""
        now, written = time.monotonic(), _written_in(event)
        self._silent_seconds += 0 if written and self._writing else now - self._last_event_at
        self.begun, self._last_event_at, self._writing = True, now, written > 0
        self._written += written
        self._stopped = self._stopped or stop_reason_of(event) is not None
        if reported := completions.usage_of(event) if "choices" in event else event.get("message", event).get("usage"):
            self._usage, self._complete = self._usage.updated(reported), self._stopped

    @property
    def usd(self) -> float:
        return cost(self.model, self._billed(), self._prices)

    @property
    def tokens(self) -> dict[str, int]:
        """By their names as metrics. The input includes what was cached."""
        usage = self._billed()
        cached = usage.cache_read_input_tokens + usage.cache_creation_input_tokens
        return {"input_tokens": usage.input_tokens + cached, "output_tokens": usage.output_tokens}

    def _billed(self) -> Usage:
        """Without the service's own account, all the time in which no text came counts as thinking at top speed."""
        usage = self._usage.model_copy()
        counted = usage.input_tokens or usage.cache_read_input_tokens or usage.cache_creation_input_tokens
        if not counted:
            usage.input_tokens = self._size // BYTES_PER_TOKEN
        if not (self._complete and (counted or usage.output_tokens)):
            thinking = FASTEST_THINKING * (self._silent_seconds + time.monotonic() - self._last_event_at)
            estimate = min(int(self._written / FEWEST_BYTES_PER_TOKEN + thinking), self._most_output)
            usage.output_tokens = max(usage.output_tokens, estimate, self._written // BYTES_PER_TOKEN)
        return usage


def _written_in(event: Json) -> int:
    """Bytes of the answer. Thinking is left out, as what is shown of it may be a summary."""
    if "choices" in event:
        parts = [choice.get("delta") or choice.get("message") or {} for choice in event["choices"] or ()]
    else:
        parts = [event.get("delta") or event]
    texts = (part.get(key) for part in parts for key in ("text", "partial_json", "content", "tool_calls"))
    return sum(len(str(text).encode(errors="replace")) for text in texts if text)


def _without_images(node: Any) -> Any:
    """A picture's price does not follow the size of its file."""
    if isinstance(node, list):
        return [_without_images(item) for item in node]
    if not isinstance(node, dict):
        return node
    if node.get("type") in ("image", "image_url") and ("source" in node or "image_url" in node):
        return {"cache_control": node.get("cache_control"), "text": " " * IMAGE_BYTES}
    return {key: _without_images(value) for key, value in node.items()}
