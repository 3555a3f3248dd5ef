"""The FARM_* environment variables, and the folders that follow from them."""

import hashlib
import os
import re
import shutil
import socket
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path, user_data_path

from farm.errors import FarmError

LONGEST_SOCKET_PATH = 100
LEAST_FREE_BYTES = 16 << 20
LONG_LIVED = ""  # the name of the farm that `farm submit` reaches


@dataclass(frozen=True, slots=True)
class Settings:
    home: Path
    database_url: str
    broker_url: str
    host: str
    lease_seconds: int
    attempts: int
    max_jobs: int


def settings() -> Settings:
    """Reads the environment anew, so keep the result on hot paths."""
    home = Path(os.getenv("FARM_HOME") or user_data_path("experiment-farm")).expanduser().resolve()
    return Settings(
        home=home,
        database_url=os.getenv("FARM_DATABASE_URL") or f"sqlite:///{home}/farm.db",
        broker_url=os.getenv("FARM_BROKER_URL") or f"redis+socket://{socket_path(home, LONG_LIVED)}",
        host=os.getenv("FARM_HOST") or socket.gethostname(),
        lease_seconds=_count("FARM_LEASE_SECONDS", 15),
        attempts=_count("FARM_ATTEMPTS", 12),
        max_jobs=_count("FARM_MAX_JOBS", 1000),
    )


def socket_path(home: Path, farm: str) -> Path:
    """Where a local farm's broker listens: in FARM_HOME, unless that is too long for a socket or unfit for a URL."""
    path = home / "run" / f"{farm or 'up'}.sock"
    if len(bytes(path)) <= LONGEST_SOCKET_PATH and str(path).isascii() and not set(str(path)) & set(" #%?;@:[]"):
        return path
    return short_folder() / f"{hashlib.sha256(bytes(path)).hexdigest()[:16]}.sock"


def short_folder() -> Path:
    """For sockets, whose paths may be only about 100 bytes long."""
    return Path(f"/tmp/farm-{os.getuid()}")


def worktrees_folder(home: Path) -> Path:
    """In FARM_HOME, unless a shell would split that path: commands are given paths in it, and seldom quote them."""
    places = home / "work", user_cache_path("experiment-farm").resolve() / "work"
    plain = (place for place in places if not re.search(r"[\s*?\[]", str(place)))
    return next(plain, None) or Path("/var/tmp").resolve() / f"farm-{os.getuid()}"


def make_private(folder: Path) -> Path:
    """Makes a folder, such as one in FARM_HOME, that only this user can enter."""
    try:
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        if folder.lstat().st_uid != os.getuid():
            raise FarmError(f"{folder} belongs to another user. Remove it, or set FARM_HOME to a folder of your own.")
        folder.chmod(0o700)
    except OSError as error:
        raise FarmError(f"Cannot make {folder}: {error.strerror}. Set FARM_HOME to a folder of your own.") from error
    return folder


def disk_is_full(home: Path) -> bool:
    try:
        return shutil.disk_usage(home).free < LEAST_FREE_BYTES
    except FileNotFoundError:
        return False


def _count(variable: str, default: int) -> int:
    text = os.getenv(variable, "").strip() or str(default)
    if not text.isdecimal() or int(text) < 1:
        raise FarmError(f"{variable} is {text!r}; set it to a whole number of at least 1.")
    return int(text)
