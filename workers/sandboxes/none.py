"""No isolation: commands run as the worker's user. Limits hold, and every child ends with its command."""

from workers.sandboxes.base import CommandResult, Poll, Sandbox, SandboxCommand
from workers.sandboxes.launcher import Launcher


class NoSandbox(Sandbox):
    name = "none"
    isolates = False
    uses_host_programs = True

    def __init__(self, launcher: Launcher | None = None) -> None:
        self._launcher = launcher or Launcher()

    def run(self, command: SandboxCommand, poll: Poll) -> CommandResult:
        return self._launcher.run(["/bin/sh", "-c", command.script], command, poll)

    def close(self) -> None:
        self._launcher.close()
