"""Prompt caching: where to mark a request, and who goes first."""

import json
import threading
import time
from typing import Any, Literal

from farm.model.bill import Request

SHORTEST_CACHED = 2000  # characters; the service caches nothing shorter
WARM_SECONDS = 300
LONGEST_WAIT = 30


def text_block(text: str, cached: Literal["5m", "1h"] | None = None) -> dict[str, Any]:
    """With `cached`, the request up to and including this block is cached for that long."""
    marker = {"cache_control": {"type": "ephemeral", "ttl": cached}} if cached else {}
    return {"type": "text", "text": text, **marker}


class Warming:
    """A cache entry can be read once the reply that wrote it has begun. So of calls with one prefix, one goes first."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._prefixes: dict[int, tuple[float, threading.Event]] = {}

    def wait_turn(self, request: Request) -> threading.Event:
        """The caller must set the event when its reply begins, or fails."""
        prefix = json.dumps([request["model"], request.get("tools"), request.get("system")])
        if len(prefix) < SHORTEST_CACHED or '"cache_control"' not in prefix:
            return threading.Event()
        mine, now = threading.Event(), time.monotonic()
        with self._lock:
            self._prefixes = {key: entry for key, entry in self._prefixes.items() if entry[0] > now}
            _, warm = self._prefixes.get(hash(prefix), (now, mine))
            self._prefixes[hash(prefix)] = (now + WARM_SECONDS, warm)
        if warm is not mine:
            warm.wait(LONGEST_WAIT)
        return warm
