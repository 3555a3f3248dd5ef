"""Prompt caching: where to mark a request, and who goes first."""

import json
import threading
import time
from collections.abc import Iterator
from typing import Literal

from farm.words import Json

SHORTEST_CACHED = 2000  # characters; the service caches nothing shorter
WARM_SECONDS = 300
LONGEST_WAIT = 30


def text_block(text: str, cached: Literal["5m", "1h"] | None = None) -> Json:
    """With `cached`, the request up to and including this block is cached for that long."""
    marker = {"cache_control": {"type": "ephemeral", "ttl": cached}} if cached else {}
    return {"type": "text", "text": text, **marker}


class CacheWarmer:
    """A cache entry can be read once the reply that wrote it has begun. So of calls with one prefix, one goes first."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._prefixes: dict[int, tuple[float, threading.Event]] = {}

    def wait_for_writer(self, request: Json, cancelled: threading.Event) -> threading.Event:
        """The caller must set the event when its reply begins, or fails."""
        mine, now, keys = threading.Event(), time.monotonic(), list(_cached_prefixes(request))
        with self._lock:
            self._prefixes = {key: entry for key, entry in self._prefixes.items() if entry[0] > now}
            writers = [self._prefixes.get(key, (now, mine))[1] for key in keys]
            self._prefixes |= {key: (now + WARM_SECONDS, writer) for key, writer in zip(keys, writers, strict=True)}
        for writer in writers:
            while writer is not mine and time.monotonic() < now + LONGEST_WAIT and not cancelled.is_set():
                if writer.wait(0.2):
                    break
        return mine


def _cached_prefixes(request: Json) -> Iterator[int]:
    """A key for each breakpoint up to the end of the first message. Later turns belong to one conversation."""
    first = request["messages"][0].get("content") if request["messages"] else None
    parts = [part for part in (request.get("tools"), request.get("system"), first) if part]
    prefix = request["model"]
    for block in (block for part in parts for block in (part if isinstance(part, list) else [part])):
        prefix += json.dumps(block)
        if isinstance(block, dict) and block.get("cache_control") and len(prefix) >= SHORTEST_CACHED:
            yield hash(prefix)
