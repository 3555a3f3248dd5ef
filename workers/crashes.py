"""Why a command gave no result, in words that cluster well and help a proposer."""

import re
import signal

from farm.errors import Outage
from farm.messages import Failure
from farm.text import ESCAPES
from workers.sandboxes.base import CommandResult

TRY_AGAIN = 75  # EX_TEMPFAIL
DETAIL_LINES, DETAIL_CHARACTERS, CAUSE_CHARACTERS = 20, 2000, 160
ERROR_LINE = re.compile(r"(Error|Exception)\b|\b(?i:error|failed|fatal|panicked|not found|denied|no such file)\b")
INVISIBLE = re.compile(rf"{ESCAPES.pattern}|\x1b[()][A-Z0-9]|\ufeff")  # also what `tput sgr0` prints, and a BOM


class Crash(Exception):
    """A candidate's own fault: a step of its trial failed, or its edits cannot be taken."""

    def __init__(self, failure: Failure, done: CommandResult | None = None, *, timed_out: bool = False) -> None:
        super().__init__(f"{failure.cause}\n{failure.detail}".strip())
        self.failure, self.done, self.timed_out = failure, done, timed_out


def plain_lines(text: str) -> list[str]:
    """The lines that are not blank, without colours. A carriage return ends a line too."""
    return [line.rstrip() for line in re.split(r"[\r\n]+", INVISIBLE.sub("", text)) if line.strip()]


def failure_of(step: str, done: CommandResult) -> Failure | None:
    """Why this step (setup, build, run, ...) crashed, if it did. Raises Outage where it asks to be tried again."""
    lines = plain_lines(done.stderr[-20_000:]) or plain_lines(done.stdout[-20_000:])
    tail = "\n".join(lines[-DETAIL_LINES:])[-DETAIL_CHARACTERS:]
    if done.timed_out:
        return Failure(cause=f"{step} timed out", detail=f"Stopped after {done.seconds:.1f} s.\n{tail}".strip())
    if done.exceeded:
        detail = f"The limit is `{done.exceeded}` under [sandbox].\n{tail}".strip()
        return Failure(cause=f"{step} went over its limit on {done.exceeded}", detail=detail)
    if done.exit == 0:
        return None
    if done.exit == TRY_AGAIN:
        raise Outage(f"{step} asked to be tried again (exit status {TRY_AGAIN}): {' '.join(lines[-1:])[:500]}")
    cause = f"{step} {_ending(done.exit)}"
    if error := next((line for line in reversed(lines[-DETAIL_LINES:]) if ERROR_LINE.search(line)), None):
        cause += f": {error.strip()}"
    return Failure(cause=cause[:CAUSE_CHARACTERS], detail=tail)


def require_success(step: str, done: CommandResult) -> None:
    if failure := failure_of(step, done):
        raise Crash(failure, done, timed_out=done.timed_out)


def _ending(status: int) -> str:
    try:
        return f"was killed by {signal.Signals(status - 128).name}"
    except ValueError:
        return f"exited with status {status}"
