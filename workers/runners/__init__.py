"""The ways to run a candidate on a fixture. A runner is one file here with `run(scene) -> RunResult`."""

from collections.abc import Callable
from importlib import import_module

from farm.spec.job import EvaluateSpec
from workers.scene import RunResult, TrialScene


def runner_for(evaluate: EvaluateSpec) -> Callable[[TrialScene], RunResult]:
    run: Callable[[TrialScene], RunResult] = import_module(f"{__name__}.{evaluate.runner or 'command'}").run
    return run
