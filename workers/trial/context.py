"""What the steps of a trial work on, and the result that they fill in."""

from dataclasses import dataclass, field
from pathlib import Path

from farm.job.spec import TOOL_CALLS_FILE
from farm.messages import Failure, Trace
from farm.store.tables import Fixture
from farm.words import Outcome
from workers.context import Context
from workers.trial.outputs import Outputs
from workers.trial.scores import Notation
from workers.workspace.workspace import Workspace


@dataclass(frozen=True, slots=True)
class TrialContext:
    """A runner or judge writes what it finds into `trace`, and raises Crash where the trial can have no score."""

    context: Context
    ws: Workspace  # the candidate, built
    fixture: Fixture
    fixture_path: Path | None  # without its expected answer; None for the implicit fixture
    output: Path  # empty before the runner; after it, holds no link that leads out of it
    seed: int
    timeout: float
    trace: Trace

    @property
    def env(self) -> dict[str, str]:
        """Its paths are the same on the host and in the sandbox."""
        env = {"FARM_SEED": str(self.seed), "FARM_OUTPUT": str(self.output)}
        if self.context.spec.evaluate.plugin:
            env["FARM_TOOL_CALLS"] = str(self.ws.io / TOOL_CALLS_FILE)
        return env | ({"FARM_FIXTURE": str(self.fixture_path)} if self.fixture_path else {})

    def read_base(self, path: str) -> bytes | None:
        """A file of the base commit, which no candidate can have changed."""
        return self.context.read(self.context.base_commit, path)


@dataclass(slots=True)
class TrialResult:
    """A trial's trace, with what is compared with the baseline and then dropped."""

    trace: Trace = field(default_factory=lambda: Trace(outcome=Outcome.SCORED))
    notations: dict[str, Notation] = field(default_factory=dict)
    unlike_baseline: bool = False
    tests: dict[str, int | None] = field(default_factory=dict)  # the passes that each step counted
    outputs: Outputs | None = None  # with `same_output`
    printed: str = ""  # the stdout from which metrics were read

    def fail(self, *failures: Failure, outcome: Outcome = Outcome.CRASHED) -> None:
        trace = self.trace
        trace.outcome, trace.score, trace.metrics, trace.failures = outcome, None, {}, [*failures, *trace.failures]
