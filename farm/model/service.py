"""The connection to the Messages API, and what its errors mean. The SDK is slow to import, so that waits for a call."""

import math
import os
from functools import lru_cache
from typing import TYPE_CHECKING

from farm.errors import FarmError, Outage

if TYPE_CHECKING:
    import anthropic

KEY_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
VARIABLES = (*KEY_VARIABLES, "ANTHROPIC_BASE_URL")
REFUSED_KEY_OR_ACCOUNT = ("authentication_error", "permission_error", "billing_error")


class RateLimited(Outage):
    """The account's limit, which all workers share."""


class Rejected(FarmError):
    """The service will not take this request, however often it is sent."""

    def __init__(self, status: int, reason: str, model: str) -> None:
        super().__init__(f'The model service refused a request for "{model}" ({status}): {reason}')
        self.status = status
        self.reason = reason

    @property
    def too_long(self) -> bool:
        return self.status == 413 or any(words in self.reason.lower() for words in ("too long", "context"))


def is_configured() -> bool:
    return any(os.environ.get(name) for name in VARIABLES)


def connect() -> "anthropic.Anthropic":
    return _client(*(os.environ.get(name) for name in VARIABLES))


@lru_cache(maxsize=1)
def _client(key: str | None, token: str | None, base_url: str | None) -> "anthropic.Anthropic":
    import anthropic

    if base_url and not base_url.startswith(("http://", "https://")):
        raise FarmError("ANTHROPIC_BASE_URL must start with http:// or https://, as in http://localhost:11434")
    if not all(secret.isascii() and secret.isprintable() for secret in (key, token) if secret):
        raise FarmError("The model key holds a line break or another stray character. Set it again.")
    keyless = bool(base_url) and not (key or token)  # a local server needs no key, but the SDK wants one
    try:
        client = anthropic.Anthropic(
            api_key="none" if keyless else None, base_url=base_url or None, max_retries=0, open_telemetry=False
        )
    except anthropic.CredentialsError as error:
        raise FarmError(f"The model service's credentials cannot be read: {error}") from None
    if not (client.api_key or client.auth_token or client.credentials):
        raise FarmError(
            "This job calls a model, and the worker has no key. Set ANTHROPIC_API_KEY where the farm runs, or point "
            'ANTHROPIC_BASE_URL at a local server. A proposer needs neither with command = "…" under [propose].'
        )
    return client


def without_key(text: str) -> str:
    """Some proxies quote the key in their errors."""
    for name in KEY_VARIABLES:
        if len(secret := os.environ.get(name, "")) >= 8:
            text = text.replace(secret, "[key]")
    return text


def meaning(error: "anthropic.APIError", model: str) -> Outage | FarmError:
    """Whether waiting can help, and what to tell the user."""
    import anthropic

    if not isinstance(error, anthropic.APIStatusError):
        url = error.request.url
        return Outage(f"The model service at {url.netloc.decode()} cannot be reached: {error.message}")
    status, reason = error.status_code, without_key(str(error.api_message or error.message))[:1000]
    if error.error_code == "enforced_spend_limit_reached" or "credit balance" in reason:
        return FarmError(f"The model account can spend no more: {reason} Raise its limit, then run the job again.")
    if status in (401, 402, 403) or error.type in REFUSED_KEY_OR_ACCOUNT:
        return FarmError(f"The model service refused the worker's key ({status}): {reason} Check ANTHROPIC_API_KEY.")
    if status == 429 or error.type == "rate_limit_error":
        return RateLimited(f"The model service is rate limited: {reason}", _retry_after(error))
    if status >= 500 or status in (200, 408, 409):  # 200: an error inside a stream
        return Outage(f"The model service failed ({error.type or status}): {reason}", _retry_after(error))
    return Rejected(status, reason, model)


def _retry_after(error: "anthropic.APIStatusError") -> float | None:
    try:
        seconds = float(error.response.headers.get("retry-after", ""))
    except ValueError:
        return None
    return seconds if math.isfinite(seconds) and seconds >= 0 else None
