"""The model proposer's shell."""

import time
from collections.abc import Sequence

from farm.store.tables import Fixture
from workers.context import Context
from workers.crashes import Crash
from workers.prompts import shortened
from workers.proposers.editor import ToolError

LONGEST_OUTPUT = 12_000  # characters


class Shell:
    """Each command gets a clean, built worktree with no network. Nothing that it leaves there is kept."""

    def __init__(self, context: Context, parent: str, fixtures: Sequence[Fixture]) -> None:
        self._context, self._parent, self.fixtures = context, parent, fixtures
        self._seconds_left = context.spec.propose.shell_seconds

    @staticmethod
    def is_offered(context: Context) -> bool:
        """Without a sandbox, a command could show the model held-out fixtures and the user's own files."""
        wanted = context.spec.evaluate.run and context.spec.propose.shell_seconds
        return bool(wanted and context.provider.policy(context).sandbox.isolates)

    def run(self, command: str, tree: str, seconds: float) -> str:
        context, start = self._context, time.monotonic()
        if self._seconds_left <= 0:
            raise ToolError("The shell's time is used up. Complete your change, and call `finish`.")
        if "\0" in command:
            raise ToolError("A command cannot hold a NUL character.")
        mirror = context.mirror
        commit = tree if tree == self._parent else mirror.commit_tree(tree, self._parent, "Try")
        try:
            with context.built(commit) as ws:
                (script := ws.io / "command.sh").write_bytes(command.encode(errors="replace"))
                env = ws.place_fixtures(self.fixtures) | {"FARM_COMMAND": str(script)}
                timeout = min(seconds, self._seconds_left)
                done = ws.run('sh "$FARM_COMMAND" 2>&1', timeout=timeout, env=env, network=False)
        except Crash as crash:
            return f"The command did not start: {crash}"
        finally:
            self._seconds_left -= time.monotonic() - start
        ending = "timed out" if done.timed_out else f"exit status {done.exit}"
        left = f"{max(0, self._seconds_left):.0f} s of shell time left"
        return (
            f"{shortened(done.stdout.rstrip(), LONGEST_OUTPUT)}\n[{ending} after {done.seconds:.2f} s; {left}]".lstrip()
        )
