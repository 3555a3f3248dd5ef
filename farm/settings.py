"""The FARM_* environment variables."""

import hashlib
import os
import socket
from pathlib import Path

from platformdirs import user_data_path
from pydantic import Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from farm.errors import FarmError

LONGEST_SOCKET_PATH = 100


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FARM_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: user_data_path("experiment-farm"))
    database_url: str = Field(default_factory=lambda data: f"sqlite:///{data.get('home')}/farm.db")
    broker_url: str = Field(default_factory=lambda data: f"redis+socket://{socket_path(data['home'], 'up')}")
    host: str = Field(default_factory=socket.gethostname)
    lease_seconds: float = Field(15, ge=1)
    attempts: int = Field(12, ge=1)
    max_jobs: int = Field(1000, ge=1)

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().resolve()


def settings() -> Settings:
    """Reads the environment anew, so keep the result on hot paths."""
    try:
        return Settings()
    except ValidationError as error:
        first = error.errors()[0]
        raise FarmError(f"FARM_{str(first['loc'][0]).upper()}={first['input']}: {first['msg']}.") from None


def socket_path(home: Path, farm: str) -> Path:
    """Where a local farm's broker listens: in FARM_HOME, unless that is too long for a socket or unfit for a URL."""
    path = home / "run" / f"{farm}.sock"
    if len(bytes(path)) <= LONGEST_SOCKET_PATH and str(path).isascii() and not set(str(path)) & set(" #%?;@:[]"):
        return path
    return Path(f"/tmp/farm-{os.getuid()}") / f"{hashlib.sha256(bytes(path)).hexdigest()[:16]}.sock"
