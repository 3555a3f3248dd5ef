"""Output of any length, held in bounded memory."""


class HeadAndTail:
    """Keeps a stream's first and last bytes, cut between lines so that no half of a number is left."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._head, self._tail = bytearray(), bytearray()
        self._total = 0

    def add(self, data: bytes) -> None:
        self._total += len(data)
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -self._half]

    def value(self) -> bytes:
        head, tail = bytes(self._head), bytes(self._tail)
        if len(head) + len(tail) == self._total:
            return head + tail
        head_end = max(head.rfind(b"\n"), head.rfind(b"\r")) + 1
        breaks = [at for at in (tail.find(b"\n", 0, -1), tail.find(b"\r", 0, -2)) if at >= 0]
        head, tail = head[:head_end] or head, tail[min(breaks) + 1 :] if breaks else tail
        note = b"[... %d bytes left out ...]" % (self._total - len(head) - len(tail))
        return head + note + (b"\n" if breaks else b"") + tail


def fit_to_store(text: str, limit: int) -> str:
    """Text fit to store: about `limit` bytes at most, and without NUL, which PostgreSQL refuses."""
    kept = HeadAndTail(limit)
    kept.add(text.encode(errors="replace").replace(b"\0", b""))
    return kept.value().decode(errors="replace")
