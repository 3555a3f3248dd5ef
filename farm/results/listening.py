"""The rule for every web server of the farm: it asks for a password wherever others, or candidates, can reach it."""

import base64
import fcntl
import hashlib
import hmac
import ipaddress
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from farm.errors import FarmError
from farm.settings import make_private, settings

USER = "farm"
CHALLENGE = 'Basic realm="farm", charset="UTF-8"'


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def listen(address: str, port: int) -> socket.socket:
    host = address.strip("[]")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise cannot_listen(address, port, error) from None


def cannot_listen(address: str, port: int, error: OSError) -> FarmError:
    cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
    return FarmError(f"Cannot listen on {address}, port {port}: {cause}. Try another --port or --address.")


def authorization(password: str) -> str:
    """The header that logs in with it."""
    return "Basic " + base64.b64encode(os.fsencode(f"{USER}:{password}")).decode()


def is_authorized(header: str, password: str) -> bool:
    return hmac.compare_digest(header.encode(), authorization(password).encode())


def configured_password(address: str) -> str:
    """The password that a server on this address asks for. Only on loopback may it be empty."""
    password = os.getenv("FARM_PASSWORD", "")
    if not password and not is_loopback(address):
        raise FarmError(f"Others can reach {address or 'all interfaces'}. Set FARM_PASSWORD, or listen on 127.0.0.1.")
    return password


def required_password(password: str) -> str:
    """What a server with this password, or none, must ask of a request that has just come in."""
    return password or (_generated_password() if _candidate_is_online() else "")


def _generated_password() -> str:
    """Made once, and kept in FARM_HOME, which no sandbox shows."""
    folder = make_private(settings().home / "run")
    with _locked(folder, fcntl.LOCK_EX):
        if not (folder / "password").exists():
            (folder / "password").write_text(secrets.token_hex(16))
        return (folder / "password").read_text().strip() or secrets.token_hex(16)


def login_hint(password: str) -> str:
    if password:
        return f"Log in as {USER}, with FARM_PASSWORD."
    return f"While a candidate has the network, log in as {USER}, with the password in {settings().home}/run/password."


@contextmanager
def candidate_online() -> Iterator[None]:
    """Held by a worker while a candidate's command has the network, and so can reach this machine's loopback."""
    with _locked(_online_lock(), fcntl.LOCK_SH):
        yield


def _candidate_is_online() -> bool:
    lock = _online_lock()
    try:
        with _locked(lock.parent, fcntl.LOCK_EX), _locked(lock, fcntl.LOCK_EX | fcntl.LOCK_NB):  # one asker at a time
            return False
    except BlockingIOError:
        return True


def _online_lock() -> Path:
    """The same for all on this machine that use the database, whatever their user and FARM_HOME."""
    url = settings().database_url
    if url.startswith("sqlite"):
        folder = Path(f"{url.partition(':///')[2]}-locks")
    else:
        folder = Path(f"/tmp/farm-locks-{hashlib.sha256(urlsplit(url).path.encode()).hexdigest()[:16]}")
    (folder / "online").mkdir(parents=True, exist_ok=True)
    return folder / "online"


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)
