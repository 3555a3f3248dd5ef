"""The gateway's socket: it lives as long as one command, and passes only that command's calls of a model."""

import json
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingUnixStreamServer
from typing import Any

from farm.model.service import COMPLETIONS, COUNT_TOKENS, MESSAGES, Call
from farm.settings import make_private, short_folder
from workers.gateway.relay import JSON, Relay

PATHS = (MESSAGES, COUNT_TOKENS, COMPLETIONS)
LARGEST_REQUEST = 32_000_000  # as at the service
MOST_CONNECTIONS = 64
PASSED_HEADERS = ("anthropic-version", "anthropic-beta")
ERROR_TYPES = {401: "authentication_error", 404: "not_found_error", 413: "request_too_large", 529: "overloaded_error"}


@contextmanager
def serving(relay: Relay) -> Iterator[tuple[Path, str]]:
    """Gives the socket, and the token that stands in for the key. By its end every call has ended and is paid for."""
    path = make_private(short_folder()) / f"gateway-{secrets.token_hex(8)}"
    with Server(path, relay) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield path, server.token
        finally:
            relay.close()
            server.disconnect()
            with suppress(OSError):
                path.unlink()


class Server(ThreadingUnixStreamServer):
    """Closing it waits for its threads."""

    request_queue_size = MOST_CONNECTIONS

    def __init__(self, path: Path, relay: Relay) -> None:
        self.relay = relay
        self.token = f"farm-gateway-{secrets.token_hex(16)}"  # the port may be open to other users of the host
        self._connections: set[socket.socket] = set()
        super().__init__(str(path), RequestHandler)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        self._connections.add(request)
        return len(self._connections) <= MOST_CONNECTIONS

    def close_request(self, request: Any) -> None:
        self._connections.discard(request)
        request.close()

    def disconnect(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)  # wakes `serve_forever` before its next poll
        self.shutdown()
        for connection in self._connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class RequestHandler(BaseHTTPRequestHandler):
    """One request and its answer, which ends when the connection closes."""

    server: Server
    protocol_version = "HTTP/1.1"
    timeout = 60
    begun = False

    def handle(self) -> None:
        with suppress(OSError):
            self.handle_one_request()

    def do_POST(self) -> None:
        path, _, query = self.path.partition("?")
        length = self.headers.get("content-length", "")
        if not length.isdecimal():
            return self.fail(411, "A request needs a Content-Length.")
        if len(length) > 12 or int(length) > LARGEST_REQUEST:
            return self.fail(413, f"A request may hold {LARGEST_REQUEST:,} bytes.")
        content = self.rfile.read(int(length))
        keys = (self.headers.get("x-api-key", ""), self.headers.get("authorization", "").removeprefix("Bearer "))
        if not any(secrets.compare_digest(key.encode(), self.server.token.encode()) for key in keys):
            return self.fail(401, "Send the key that the sandbox was given.")
        if path not in PATHS:
            return self.do_GET()
        headers = {name: value for name in PASSED_HEADERS if (value := self.headers.get(name, ""))}
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            return self.fail(400, "A header is not plain text.")
        try:
            body = json.loads(content, parse_constant=int)  # which refuses NaN, as JSON does
        except (ValueError, RecursionError):
            return self.fail(400, "The body is not JSON.")
        return self.server.relay.serve(Call(body, path, "beta=true" in query.split("&"), headers), self)

    def do_GET(self) -> None:
        self.fail(404, f"The farm's gateway passes only POST to {', '.join(PATHS)}.")

    do_HEAD = do_PUT = do_PATCH = do_DELETE = do_GET

    def send(self, data: str, content_type: str, status: int = 200) -> None:
        if not self.begun:
            self.begun = True
            self.send_response(status)
            self.send_header("content-type", content_type)
            self.send_header("connection", "close")
            self.send_header("x-should-retry", "false")  # the relay has tried as often as makes sense
            self.end_headers()
        self.wfile.write(data.encode())

    def fail(self, status: int, message: str) -> None:
        error = {"type": ERROR_TYPES.get(status, "invalid_request_error"), "message": message}
        body = json.dumps({"type": "error", "error": error})
        self.send(f"event: error\ndata: {body}\n\n" if self.begun else body, JSON, status)

    def log_message(self, *_: object) -> None:
        pass
