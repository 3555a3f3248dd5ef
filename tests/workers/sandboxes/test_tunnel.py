"""A worker's socket, reached from a container that has no mount of it."""

import secrets
import threading
from socketserver import StreamRequestHandler, ThreadingUnixStreamServer

import pytest

from farm.errors import Outage
from farm.settings import make_private, short_folder
from tests.workers.trial.conftest import in_sandboxes
from workers.sandboxes import tunnel

CLIENT = """import os, socket, sys
from concurrent.futures import ThreadPoolExecutor
def ask(_):
    data, client = os.urandom(300_000), socket.socket(socket.AF_UNIX)
    client.connect(sys.argv[1])
    client.sendall(data)
    client.shutdown(socket.SHUT_WR)
    return client.makefile("rb").read() == data[::-1]
print(sum(ThreadPoolExecutor(4).map(ask, range(8))), sys.argv[1] in open("/proc/self/mountinfo").read())
"""


class Reverse(StreamRequestHandler):
    def handle(self):
        self.wfile.write(self.rfile.read()[::-1])


@pytest.fixture
def socket():
    path = make_private(short_folder()) / f"test-{secrets.token_hex(4)}"
    with ThreadingUnixStreamServer(str(path), Reverse) as server:
        threading.Thread(target=server.serve_forever).start()
        yield path
        server.shutdown()
    path.unlink()


@in_sandboxes("docker")
def test_connections_pass_side_by_side_with_perl_or_python_and_a_failure_is_an_outage(make_job, socket, monkeypatch):
    job, client = make_job({"client.py": CLIENT}), f"python3 client.py {socket}"
    assert job.sh(client, socket=socket).stdout == "8 False\n"
    monkeypatch.setattr(tunnel, "OPEN_TUNNEL", tunnel.OPEN_TUNNEL.replace("command -v perl", "command -v absent"))
    assert job.sh(client, socket=socket).stdout == "8 False\n"
    monkeypatch.setattr(tunnel, "OPEN_TUNNEL", tunnel.OPEN_TUNNEL.replace("mkdir -p", "touch"))
    with pytest.raises(Outage, match="gateway cannot be reached"):
        job.sh("sleep 200", socket=socket)
