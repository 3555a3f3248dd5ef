"""forward.pl for sandboxes that have no Perl. It runs on the sandbox's own Python, which may be an old one."""

import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer


def pump(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        for data in iter(lambda: source.recv(65536), b""):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


class Forwarder(BaseRequestHandler):
    def handle(self) -> None:
        with socket.socket(socket.AF_UNIX) as gateway:
            gateway.connect(sys.argv[1])
            threading.Thread(target=pump, args=(self.request, gateway)).start()
            pump(gateway, self.request)


if __name__ == "__main__":
    server = ThreadingTCPServer(("127.0.0.1", 0), Forwarder)
    server.socket.listen(128)
    os.environ["FARM_GATEWAY"] = f"http://127.0.0.1:{server.server_address[1]}"
    if os.fork():
        os.wait()
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execvp("sh", ["sh", "-c", sys.argv[2]])
    if not os.fork():
        for descriptor in (0, 1, 2):
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        server.serve_forever()
