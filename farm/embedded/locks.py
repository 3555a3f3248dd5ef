"""File locks, which the system frees the moment that their holder dies."""

import fcntl
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from farm.errors import FarmError
from farm.settings import make_private


@contextmanager
def sole_use(home: Path, name: str, refusal: str) -> Iterator[None]:
    path = home / "run" / f"{hashlib.sha256(name.encode()).hexdigest()[:16]}.lock"
    make_private(path.parent)
    with path.open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FarmError(refusal) from None
        yield
