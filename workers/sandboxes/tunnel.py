"""Makes a unix socket of the worker's reachable in a container, over the stdin and stdout of a `docker exec`.

A bind mount would not do: Docker Desktop's engine is in a virtual machine, and passes no socket through one. Each line
is a connection's number and its next bytes in hex. One without bytes ends that direction.
"""

import contextlib
import shlex
import socket
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from docker.utils.socket import SocketError, frames_iter

from farm.errors import Outage

READY, OPEN_SECONDS = b"ready", 30
PERL = r"""
use Socket;
$| = 1; $SIG{PIPE} = "IGNORE";
socket(my $listener, AF_UNIX, SOCK_STREAM, 0);
bind($listener, pack_sockaddr_un(shift)) && listen($listener, 128) or die "$!\n";
print "ready\n";
my (%open, %sending, $count, $lines);
while (1) {
    my $waiting = "";
    vec($waiting, fileno $_, 1) = 1 for \*STDIN, $listener, values %sending;
    select $waiting, undef, undef, undef;
    for my $id (grep { vec $waiting, fileno $sending{$_}, 1 } keys %sending) {
        sysread($sending{$id}, my $data, 65536) or delete $sending{$id};
        print "$id ", unpack("H*", $data), "\n";
    }
    if (vec($waiting, fileno $listener, 1) and accept my $client, $listener) {
        $count++;
        $open{$count} = $sending{$count} = $client;
    }
    next unless vec $waiting, 0, 1;
    sysread(STDIN, $lines, 65536, length $lines) or exit;
    while ($lines =~ s/\A(\d+) (\w*)\n//) {
        if (length $2) { send $open{$1}, pack("H*", $2), 0 } else { shutdown delete $open{$1}, 1 }
    }
}
"""
PYTHON = """
import itertools, socket, sys, threading
listener, clients, lock = socket.socket(socket.AF_UNIX), {}, threading.Lock()
listener.bind(sys.argv[1])
listener.listen(128)
print("ready", flush=True)
def pump(number, client, data=True):
    while data:
        try: data = client.recv(65536)
        except OSError: data = b""
        with lock: print(number, data.hex(), flush=True)
def accept():
    for number in map(str, itertools.count()):
        clients[number] = listener.accept()[0]
        threading.Thread(target=pump, args=(number, clients[number]), daemon=True).start()
threading.Thread(target=accept, daemon=True).start()
for line in sys.stdin:
    number, data = line[:-1].split(" ")
    try: clients[number].sendall(bytes.fromhex(data)) if data else clients.pop(number).shutdown(socket.SHUT_WR)
    except OSError: pass
"""
# With neither, the command itself finds that out, and says so.
OPEN_TUNNEL = f"""mkdir -p "${{0%/*}}"
command -v perl >/dev/null && PERL_BADLANG=0 exec perl -e {shlex.quote(PERL)} "$0"
command -v python3 >/dev/null && exec python3 -IS -c {shlex.quote(PYTHON)} "$0"
echo ready"""
LONGEST_LINE, MOST_CONNECTIONS = 1 << 18, 256


@contextlib.contextmanager
def tunnel(api: Any, container: str, path: Path) -> Iterator[None]:
    """Serves `path` in the container. Its end there is killed with the next command's processes."""
    started = api.exec_create(container, ["/bin/sh", "-c", OPEN_TUNNEL, str(path)], stdin=True)
    with contextlib.closing(api.exec_start(started, socket=True)) as stream:
        end = TunnelEnd(getattr(stream, "_sock", stream), path)
        try:
            if not end.started.wait(OPEN_SECONDS) or end.first_line != READY:
                said = end.first_line.decode(errors="replace") or "no answer"
                raise Outage(f"The model gateway cannot be reached from the container: {said}")
            yield
        finally:
            end.close()


class TunnelEnd:
    """The worker's end. A candidate can write to the other one, so a malformed line only ends the tunnel."""

    def __init__(self, stream: socket.socket, path: Path) -> None:
        self._stream, self._path = stream, path
        self._lock = threading.Lock()
        self._connections: dict[int, socket.socket] = {}
        self.started, self.first_line = threading.Event(), b""
        stream.settimeout(None)
        self._reader = threading.Thread(target=self._serve, name="tunnel", daemon=True)
        self._reader.start()

    def close(self) -> None:
        for each in (self._stream, *self._connections.copy().values()):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self._reader.join()
        self._stream.close()

    def _serve(self) -> None:
        unread = b""
        with contextlib.suppress(OSError, ValueError, SocketError):
            for _, data in frames_iter(self._stream, tty=False):  # type: ignore[no-untyped-call,unused-ignore]
                *lines, unread = (unread + data).split(b"\n")
                if lines and not self.started.is_set():
                    self.first_line = lines.pop(0)
                    self.started.set()
                for number, _, content in (line.partition(b" ") for line in lines):
                    self._pass_on(int(number), bytes.fromhex(content.decode()))
                if len(unread) > LONGEST_LINE or len(self._connections) > MOST_CONNECTIONS:
                    break
        self.started.set()

    def _pass_on(self, number: int, data: bytes) -> None:
        if not (connection := self._connections.get(number)):
            connection = self._connections[number] = socket.socket(socket.AF_UNIX)
            connection.connect(str(self._path))
            threading.Thread(target=self._answer, args=(number, connection), daemon=True).start()
        with contextlib.suppress(OSError):
            if data:
                connection.sendall(data)
            else:
                del self._connections[number]
                connection.shutdown(socket.SHUT_WR)

    def _answer(self, number: int, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError):
            try:
                while data := connection.recv(1 << 16):
                    self._send(number, data)
            finally:
                self._send(number, b"")

    def _send(self, number: int, data: bytes) -> None:
        with self._lock:
            self._stream.sendall(b"%d %s\n" % (number, data.hex().encode()))
