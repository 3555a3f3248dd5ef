"""The gateway's socket: it lives as long as one command, and lets only that command's Messages API requests by."""

import json
import secrets
import select
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from workers.gateway.relay import COUNT_TOKENS, MESSAGES, Call, Relay

LARGEST_REQUEST = 32_000_000  # as at the service
MOST_CONNECTIONS = 64
SECONDS_TO_SETTLE = 5
PASSED_HEADERS = ("anthropic-version", "anthropic-beta")
ERROR_TYPES = {401: "authentication_error", 404: "not_found_error", 413: "request_too_large", 529: "overloaded_error"}


@contextmanager
def serving(relay: Relay, folder: Path) -> Iterator[tuple[Path, str]]:
    """Gives the socket, and the token that stands in for the key. The port may be open to other users of the host."""
    path, token = folder / f"gateway-{secrets.token_hex(4)}", f"farm-gateway-{secrets.token_hex(16)}"
    exchanges: list[threading.Thread] = []
    stop, stopped = socket.socketpair()

    def accept() -> None:
        waiting = select.poll()
        waiting.register(listener, select.POLLIN)
        waiting.register(stopped, select.POLLIN)
        while stopped.fileno() not in dict(waiting.poll()):
            connection, _ = listener.accept()
            exchanges[:] = filter(threading.Thread.is_alive, exchanges)
            if len(exchanges) >= MOST_CONNECTIONS:
                connection.close()
                continue
            exchanges.append(threading.Thread(target=_exchange, args=(connection, relay, token), daemon=True))
            exchanges[-1].start()

    with socket.socket(socket.AF_UNIX) as listener, stop, stopped:
        _bind(listener, path)
        acceptor = threading.Thread(target=accept, daemon=True)
        acceptor.start()
        try:
            yield path, token
        finally:
            stop.close()
            acceptor.join()
            with suppress(OSError):
                path.unlink()
            relay.close()
            deadline = time.monotonic() + SECONDS_TO_SETTLE
            for exchange in exchanges:
                exchange.join(max(0, deadline - time.monotonic()))


def _bind(listener: socket.socket, path: Path) -> None:
    # A socket's path may be only about 100 bytes long, and FARM_HOME may be longer.
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        link = Path(short, "to")
        link.symlink_to(path.parent)
        listener.bind(str(link / path.name))
    path.chmod(0o666)  # a container may run as another user
    listener.listen(MOST_CONNECTIONS)


def _exchange(connection: socket.socket, relay: Relay, token: str) -> None:
    with connection, suppress(OSError):
        Exchange(connection, relay, token)


class Exchange(BaseHTTPRequestHandler):
    """One request and its answer, which ends when the connection closes."""

    protocol_version = "HTTP/1.1"
    timeout = 60

    def __init__(self, connection: socket.socket, relay: Relay, token: str) -> None:
        self._relay, self._token = relay, token
        self.begun = False
        super().__init__(connection, ("sandbox", 0), None)  # type: ignore[arg-type]

    def do_POST(self) -> None:
        path, _, query = self.path.partition("?")
        length = self.headers.get("content-length", "")
        if not length.isdecimal():
            return self.fail(411, "A request needs a Content-Length.")
        if len(length) > 12 or int(length) > LARGEST_REQUEST:
            return self.fail(413, f"A request may hold {LARGEST_REQUEST:,} bytes.")
        body = self.rfile.read(int(length))
        keys = (self.headers.get("x-api-key", ""), self.headers.get("authorization", "").removeprefix("Bearer "))
        if not any(secrets.compare_digest(key.encode(), self._token.encode()) for key in keys):
            return self.fail(401, "Send the ANTHROPIC_API_KEY that the sandbox was given.")
        if path not in (MESSAGES, COUNT_TOKENS):
            return self.do_GET()
        headers = {name: value for name in PASSED_HEADERS if (value := self.headers.get(name, ""))}
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            return self.fail(400, "A header is not plain text.")
        return self._relay.serve(Call(path, "beta=true" in query.split("&"), headers, body), self)

    def do_GET(self) -> None:
        self.fail(404, f"The farm's gateway passes only POST {MESSAGES} and POST {COUNT_TOKENS}.")

    do_HEAD = do_PUT = do_PATCH = do_DELETE = do_GET

    def send(self, data: bytes, content_type: str, status: int = 200) -> None:
        if not self.begun:
            self.begun = True
            self.send_response(status)
            self.send_header("content-type", content_type)
            self.send_header("connection", "close")
            self.send_header("x-should-retry", "false")  # the relay has tried as often as makes sense
            self.end_headers()
        self.wfile.write(data)

    def fail(self, status: int, message: str) -> None:
        error = {"type": ERROR_TYPES.get(status, "invalid_request_error"), "message": message}
        body = json.dumps({"type": "error", "error": error})
        self.send((f"event: error\ndata: {body}\n\n" if self.begun else body).encode(), "application/json", status)

    def log_message(self, *_: object) -> None:
        pass
