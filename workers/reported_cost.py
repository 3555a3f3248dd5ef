"""Money that a command spends outside the gateway, and reports when it has run."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from pathlib import Path

from farm.git.command import try_git
from farm.words import COST_USD
from workers.context import Context

LARGEST_SCRIPT = 1 << 20

_unexpected: set[tuple[str, str]] = set()  # jobs' commands that reported a cost, though nothing spoke of one


@dataclass(slots=True)
class ReportedCost:
    usd: float | None = None  # None: unknown, so the run counts as the command's most costly

    def report(self, usd: float, *, succeeded: bool) -> None:
        """A run that failed may have spent money without getting to say so."""
        self.usd = usd if usd or succeeded else None


@contextmanager
def reported_cost(context: Context, command: str | None, *, network: bool | None = None) -> Iterator[ReportedCost]:
    """Sets money aside for one run of a command, and counts what the block gives to the ReportedCost."""
    cost, job = ReportedCost(), context.job
    if command is None:
        yield cost
        return
    key = sha256(command.encode()).hexdigest()[:12]
    expected = (
        (context.spec.sandbox.network if network is None else network)
        or key in job.reported_costs
        or (job.key, key) in _unexpected
        or _mentions_cost(context, command)
    )
    handle = context.meter.reserve_run(key) if expected else None
    try:
        yield cost
    finally:
        if handle is not None:
            context.meter.settle(handle, cost.usd)
        elif cost.usd:
            _unexpected.add((job.key, key))
            context.meter.charge(key, cost.usd)


def _mentions_cost(context: Context, command: str) -> bool:
    """A command with no network can pay nobody, but it may still put a price on its work."""
    mirror, root = context.mirror, context.job.root_commit
    mirror.ensure(root)
    return _in_command(command) or _in_commit(mirror.path, root)


@lru_cache(maxsize=1024)
def _in_command(command: str) -> bool:
    """With the scripts that it names by their full path."""
    return COST_USD in command or any(map(_in_script, map(Path, re.findall(r"(?<![\w.])/[^\s'\";&|<>]+", command))))


def _in_script(path: Path) -> bool:
    try:
        return path.is_file() and 0 < path.stat().st_size <= LARGEST_SCRIPT and COST_USD.encode() in path.read_bytes()
    except OSError:
        return False


@lru_cache(maxsize=1024)
def _in_commit(mirror: Path, commit: str) -> bool:
    return try_git(mirror, "grep", "--quiet", "-I", "--fixed-strings", COST_USD, commit).returncode != 1
