"""The farm's vocabulary, as it is stored and shown."""

from enum import StrEnum
from typing import Any, Literal

Json = dict[str, Any]
SandboxChoice = Literal["auto", "docker", "bwrap", "none"]

WALL_SECONDS, CPU_SECONDS, MEMORY_MB = "wall_seconds", "cpu_seconds", "memory_mb"
MEASURED = (WALL_SECONDS, CPU_SECONDS, MEMORY_MB)  # the metrics that every sandbox takes of `run`
COST_USD = "cost_usd"
MODEL_USAGE = (COST_USD, "input_tokens", "output_tokens")  # of the calls that `run` or a runner makes


class Split(StrEnum):
    HELD_IN = "held_in"
    HELD_OUT = "held_out"
    SEALED = "sealed"


class JobState(StrEnum):
    RUNNING = "running"
    PAUSED = "paused"
    COMPLETE = "complete"
    BUDGET_EXHAUSTED = "budget-exhausted"
    CANCELLED = "cancelled"
    FAILED = "failed"

    @property
    def ended(self) -> bool:
        return self not in (JobState.RUNNING, JobState.PAUSED)


class Origin(StrEnum):
    """Where an experiment came from. Only proposals count against `stop.candidates`."""

    BASELINE = "baseline"
    PROPOSAL = "proposal"
    COMBINATION = "combination"
    PATCH = "patch"
    FORK = "fork"


class Status(StrEnum):
    """An experiment's stage, or its verdict."""

    PROPOSING = "proposing"
    SCREENING = "screening"
    PROMISING = "promising"  # on the tip and on farm/NAME/next: likely to help, and not proven
    PROVING = "proving"

    BASELINE = "baseline"
    KEEP = "keep"
    DISCARD = "discard"
    UNDECIDED = "undecided"  # its runs could not tell whether it helps
    CRASH = "crash"  # crashes, times out or fails the gate more often than its parent
    INTERESTING = "interesting"  # a real gain, but under min_delta
    THOUGHT = "thought"
    REFUSED = "refused"  # never ran: empty, out of scope, already tried, or the proposer failed
    ABANDONED = "abandoned"  # undecided when the job ended

    @property
    def decided(self) -> bool:
        return self not in OPEN_STATUSES


OPEN_STATUSES = frozenset({Status.PROPOSING, Status.SCREENING, Status.PROMISING, Status.PROVING})


class Purpose(StrEnum):
    """Why a piece of work is run."""

    BASELINE = "baseline"
    PROPOSE = "propose"
    SCREEN = "screen"
    PROVE = "prove"
    CHECK = "check"  # a search for side effects, on fixtures that a change was not aimed at
    HOLD_OUT = "hold-out"  # whether its gain carries over to fixtures that its author did not see
    RECHECK = "recheck"  # the tip again, for its noise and for fresh traces
    MEASURE = "measure"  # the baseline and the best in pairs, at the job's end
    LABEL = "label"
    REVIEW = "review"

    # Only in jobs that version 0.1 stored.
    LAND = "land"
    CONFIRM = "confirm"
    SEALED = "sealed"


class Outcome(StrEnum):
    """How a trial ended. Only the first has a score."""

    SCORED = "scored"
    CRASHED = "crashed"
    TIMED_OUT = "timed-out"
    GATE_FAILED = "gate-failed"


class WorkState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    CANCELLED = "cancelled"
    OVER_BUDGET = "over-budget"
    FAILED = "failed"  # a FarmError, or outages past the retry limit


def branch_name(job_name: str) -> str:
    return f"farm/{job_name}/best"


def next_name(job_name: str) -> str:
    return f"farm/{job_name}/next"


def is_maximised(metric: str, direction: str | None) -> bool:
    """Unless the job says otherwise, what the farm measures or counts should fall, and any other metric rise."""
    return direction == "max" if direction else metric not in (*MEASURED, *MODEL_USAGE)
