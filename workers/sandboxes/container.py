"""A warm container whose first process is a shell that takes commands on its stdin.

That saves the cost of `docker exec`, and ties the container's life to the worker's: when the worker
dies the stream closes, the shell ends, and Docker removes the container.
"""

import contextlib
import re
import secrets
import shlex
import socket
import struct
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from docker import APIClient
from docker.errors import DockerException

from farm.errors import Outage
from workers.sandboxes.base import HOME, KILLED, CommandResult, Poll, SandboxCommand, command_result, poll_interval
from workers.sandboxes.output import HeadAndTail
from workers.sandboxes.tunnel import tunnel

STDOUT, STDERR = 1, 2
HEADER = struct.Struct(">BxxxL")
START_SECONDS = 60
REPORT_BYTES = 1 << 16
MEASURE = Path(__file__).with_name("measure.pl").read_text()

# The commands run as the shell's own user. The kernel keeps them out of its memory and its stdin only if they may not
# read the file that it was started from.
START = "cp /bin/sh /tmp/sh && chmod 111 /tmp/sh && exec /tmp/sh -s"
# `trial` runs a command beside a watcher that ends it if stdin closes, then ends all processes but this shell.
# `report` empties the scratch folders, and prints all that a trial could have left for the next one.
FUNCTIONS = f"""
exec 3<&0 4>&2 6>&1 2>/dev/null
case $(uname -m) in x86_64) getrusage=98;; aarch64|riscv64) getrusage=165;; *) getrusage=0;; esac
if perl=$(command -v perl); then
  measured() {{ PERL_BADLANG=0 exec "$perl" -e {shlex.quote(MEASURE)} $getrusage "$@"; }}
else
  measured() {{ exec "$@" 5>&-; }}
fi
cpu_microseconds() {{
  read -r _ cpu </sys/fs/cgroup/cpu.stat ||
    {{ read -r cpu </sys/fs/cgroup/cpuacct/cpuacct.usage; cpu=$((cpu / 1000)); }}
}}
trial() {{
  {{ read -r _ <&3; kill -9 -1; }} &
  cpu_microseconds; began=$cpu
  peak=$( exec 5>&1 >&6 2>&4 3<&- 4>&- 6>&- <"$2"
    cd "$1" && shift 2 && export PATH="{HOME}/.local/bin:$PATH" && measured env "$@" )
  status=$?
  while kill -9 -1; do (:); done
  wait
  cpu_microseconds
}}
report() {{
  printf '\\n%s %d %d %d\\n' "$1" "$status" $((cpu - began)) "${{peak:-0}}"
  printf '\\n%s\\n' "$1" >&4
  find /tmp /dev/shm /dev/mqueue -xdev -mindepth 1 -delete
  kept='/tmp /dev /dev/shm /dev/mqueue'
  find $kept -xdev -printf '%p %m\\n' >&4 || find $kept -xdev >&4 || echo "$1" >&4
  cat /proc/1/limits /proc/sysvipc/* /sys/fs/cgroup/pids.events /sys/fs/cgroup/pids/pids.events >&4
  grep -h '^oom_kill ' /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control >&4
  printf '%s.' "$1" >&4
}}
"""


class Container:
    def __init__(self, api: APIClient, settings: dict[str, Any], single_use: bool) -> None:
        self._api, self._single_use = api, single_use
        created = api.create_container(**settings, entrypoint=["/bin/sh", "-c"], command=[START], stdin_open=True)
        self._id = created["Id"]
        self._unread = bytearray()
        self._stream: Any = None
        self.reusable = False
        try:
            self._stream = api.attach_socket(self._id, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
            self._socket: socket.socket = getattr(self._stream, "_sock", self._stream)
            api.start(self._id)
            done, self._clean_state = self._execute(f"{FUNCTIONS}status=0", START_SECONDS, REPORT_BYTES, lambda: None)
            if done.timed_out:
                raise Outage(f"A container of {settings['image']} did not start within {START_SECONDS} s.")
        except BaseException:
            self.remove()
            raise

    @property
    def alive(self) -> bool:
        """An idle container says nothing, until its stream ends."""
        self._socket.settimeout(0)
        try:
            self._socket.recv(1)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def run(self, command: SandboxCommand, stdin: str, poll: Poll) -> CommandResult:
        self.reusable = False
        variables = [f"{name}={value}" for name, value in command.env.items()]
        call = shlex.join(["trial", str(command.workdir), stdin, *variables, "/bin/sh", "-c", command.script])
        with tunnel(self._api, self._id, command.socket) if command.socket else contextlib.nullcontext():
            done, state = self._execute(call, command.timeout, command.output_bytes, poll)
        self.reusable = state == self._clean_state and not self._single_use
        for limit, sign in (("memory", rb"^oom_kill [1-9]"), ("processes", rb"^max [1-9]")):
            if done.exit and re.search(sign, state, re.MULTILINE):
                return replace(done, exceeded=limit)
        return done

    def remove(self) -> None:
        if self._stream is not None:
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
            self._stream.close()
            self._socket.close()
        with contextlib.suppress(DockerException, OSError):
            self._api.kill(self._id)
        with contextlib.suppress(DockerException, OSError):
            self._api.remove_container(self._id, force=True, v=True)
        with contextlib.suppress(DockerException, OSError):  # Docker may have begun to remove it already
            self._api.wait(self._id, timeout=10, condition="removed")

    def _execute(self, call: str, timeout: float, limit: int, poll: Poll) -> tuple[CommandResult, bytes]:
        """How the call ended, and the container's state after it."""
        token = secrets.token_hex(16).encode()
        kept = {STDOUT: HeadAndTail(limit + 128), STDERR: HeadAndTail(limit + REPORT_BYTES)}
        recent = {STDOUT: b"", STDERR: b""}
        self._socket.settimeout(START_SECONDS)
        self._socket.sendall(b"%s; report %s\n" % (call.encode(errors="surrogateescape"), token))
        began, seconds, next_poll = time.monotonic(), None, poll_interval(0)
        while seconds is None or not recent[STDERR].endswith(token + b"."):
            spent = time.monotonic() - began
            left = (timeout if seconds is None else seconds + START_SECONDS) - spent
            if left <= 0:
                return command_result(KILLED, "time", kept[STDOUT].value(), kept[STDERR].value(), spent), b""
            if spent >= next_poll:
                poll()
                next_poll = spent + poll_interval(spent)
            for stream, data in self._frames(min(left, poll_interval(spent))):
                kept[stream].add(data)
                recent[stream] = (recent[stream] + data[-128:])[-128:]
                if seconds is None and token in recent[STDOUT] and recent[STDOUT].endswith(b"\n"):
                    seconds = time.monotonic() - began
        stdout, _, figures = kept[STDOUT].value().rpartition(b"\n" + token)
        stderr, _, state = kept[STDERR].value().partition(b"\n" + token + b"\n")
        status, cpu, peak = map(int, figures.split())
        return command_result(status, "", stdout, stderr, seconds, cpu / 1e6, peak), state.removesuffix(token + b".")

    def _frames(self, wait: float) -> list[tuple[int, bytes]]:
        self._socket.settimeout(wait)
        try:
            data = self._socket.recv(1 << 18)
        except TimeoutError:
            return []
        if not data:
            raise Outage("The container ended in the middle of a command.")
        self._unread += data
        frames = []
        while len(self._unread) >= HEADER.size:
            stream, size = HEADER.unpack_from(self._unread)
            if len(self._unread) < (end := HEADER.size + size):
                break
            frames.append((STDOUT if stream == STDOUT else STDERR, bytes(self._unread[HEADER.size : end])))
            del self._unread[:end]
        return frames
