"""The scripted model's token counts and prompt cache. A token is four characters of JSON; entries never expire."""

import hashlib
import json
import threading
from collections import Counter

LOOKBACK = 20  # blocks before a breakpoint at which an entry is still found


def tokens(value):
    return len(json.dumps(value)) // 4


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


class PromptCache:
    def __init__(self, shortest):
        self._shortest = shortest
        self._entries = set()
        self._lock = threading.Lock()

    def use(self, body):
        """The input counts of a request: its longest cached prefix is read, and up to its last breakpoint written."""
        blocks = [*body.get("tools", []), *blocks_of(body.get("system", []))]
        blocks += [block for message in body["messages"] for block in blocks_of(message["content"])]
        digest, prefixes, total = hashlib.sha256(body["model"].encode()), [], 0
        for block in blocks:
            bare = {key: value for key, value in block.items() if key != "cache_control"}
            digest.update(json.dumps(bare, sort_keys=True).encode())
            total += tokens(bare)
            prefixes.append((digest.hexdigest(), total))
        marks = {at: block["cache_control"] for at, block in enumerate(blocks) if block.get("cache_control")}
        marks |= {len(blocks) - 1: body["cache_control"]} if body.get("cache_control") else {}
        written = Counter()
        with self._lock:
            looked_at = [prefix for at in marks for prefix in prefixes[max(0, at - LOOKBACK) : at + 1]]
            read = done = max((size for name, size in looked_at if name in self._entries), default=0)
            for at, mark in sorted(marks.items()):
                name, size = prefixes[at]
                if size >= self._shortest and size > done:
                    self._entries.add(name)
                    written[mark.get("ttl", "5m")] += size - done
                    done = size
        return {
            "input_tokens": total - done,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": done - read,
            "cache_creation": {f"ephemeral_{ttl}_input_tokens": written[ttl] for ttl in ("5m", "1h")},
        }
