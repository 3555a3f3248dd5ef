"""One trial: checks, build, run, then gate, and verify or judge."""

import os
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path

from pydantic import BaseModel

from farm.errors import FarmError
from farm.job.figures import tests_passed
from farm.job.file.rules import only_output_can_check
from farm.job.fixtures.content import place_expected, place_input
from farm.messages import Failure, Trace, TrialOrder
from farm.store.tables import Fixture
from farm.words import COST_USD, MEASURED, WALL_SECONDS, Outcome
from workers import gateway
from workers.context import Context, Memos
from workers.crashes import Crash, require_success
from workers.reported_cost import reported_cost
from workers.sandboxes.base import OUTPUT_BYTES, CommandResult
from workers.sandboxes.output import fit_to_store
from workers.trial.baseline import Baseline
from workers.trial.checks import require_checks
from workers.trial.context import TrialContext, TrialResult
from workers.trial.outputs import COMPARED_BYTES, Outputs
from workers.trial.scores import Notation, ParsedScores, read_output
from workers.workspace.workspace import Workspace
from workers.workspace.worktrees.files import empty, is_folder, remove, walk

STORED_BYTES = 32 << 10  # of each stream
SCORE, TESTS_PASSED = "score", "tests_passed"


def run_trials(context: Context, order: TrialOrder) -> list[Trace]:
    fixture = context.provider.fixture(context.job, order.fixture_id)
    return [
        run_trial(context, commit, fixture, seed, order.timeout)
        for commit, seed in zip(order.commits, order.seeds, strict=True)
    ]


def run_trial(context: Context, commit: str, fixture: Fixture, seed: int, timeout: float) -> Trace:
    return trial_result(context, commit, fixture, seed, timeout).trace


def trial_result(context: Context, commit: str, fixture: Fixture, seed: int, timeout: float) -> TrialResult:
    result = _against_baseline(context, commit, fixture, seed, timeout)
    if result.outputs and not result.outputs.size and only_output_can_check(context.spec):
        _require_some_output(context, fixture, seed, timeout)
    return result


class OutputFound(BaseModel):
    fixture_id: int


def _require_some_output(context: Context, silent: Fixture, seed: int, timeout: float) -> None:
    """No output may be the right result for one fixture. For all of them, it leaves nothing to compare."""

    def find() -> OutputFound:
        for fixture_id in context.held_in_ids() or [silent.id]:
            fixture = context.provider.fixture(context.job, fixture_id)
            if (
                outputs := _against_baseline(context, context.base_commit, fixture, seed, timeout).outputs
            ) and outputs.size:
                return OutputFound(fixture_id=fixture_id)
        raise FarmError(
            "`run` prints nothing and writes nothing to $FARM_OUTPUT, so no result is compared, and a change that does "
            "no work would win. Have it print its result, or add `test` or `verify`. If its exit status is check "
            "enough, set same_output = false."
        )

    Memos(context, "output", OutputFound).once("found", find)


def _against_baseline(context: Context, commit: str, fixture: Fixture, seed: int, timeout: float) -> TrialResult:
    def perform(commit: str, baseline: Mapping[str, Notation]) -> TrialResult:
        result = TrialResult()
        trace = result.trace
        try:
            require_checks(context, commit)
            with context.built(commit) as ws:
                (output := ws.io / "output").mkdir()
                trial = TrialContext(context, ws, fixture, _place(fixture, ws.io), output, seed, timeout, trace)
                TrialSteps(trial, result, baseline).perform()
        except Crash as crash:
            if crash.done and not (trace.stdout or trace.stderr):  # of `setup`, `build` or `test`
                trace.stdout, trace.stderr = crash.done.stdout, crash.done.stderr
            result.fail(crash.failure, outcome=Outcome.TIMED_OUT if crash.timed_out else Outcome.CRASHED)
        trace.stdout, trace.stderr = fit_to_store(trace.stdout, STORED_BYTES), fit_to_store(trace.stderr, STORED_BYTES)
        return result

    evaluate = context.spec.evaluate
    return Baseline(context, fixture, perform).trial(commit) if evaluate.run or evaluate.verify else perform(commit, {})


class TrialSteps:
    """Fills in a result, step by step. Runners, gate and judge are imported late, as most jobs use none of them."""

    def __init__(self, trial: TrialContext, result: TrialResult, baseline: Mapping[str, Notation]) -> None:
        self._trial, self._result, self._trace, self._baseline = trial, result, result.trace, baseline
        self._evaluate = evaluate = trial.context.spec.evaluate
        self._required = [evaluate.metric, *trial.context.spec.accept.guards]
        self._farm_measures = (evaluate.metric in MEASURED and not evaluate.pattern) or evaluate.metered

    def perform(self) -> None:
        """Raises Crash at the first step that fails."""
        evaluate, trial, trace = self._evaluate, self._trial, self._trace
        if build := trial.ws.worktree.build:
            self._result.tests["build"] = build.tests_passed
        raw_stdout = self._run()
        # Taken before a judge or `verify` adds its own.
        stdout, seconds = trace.stdout, trace.seconds
        usage = {**trial.ws.usage, **({COST_USD: trace.cost_usd} if COST_USD in self._required else {})}
        if evaluate.same_output:
            self._result.outputs = Outputs.of(trial.ws, raw_stdout, trial.output)
        if evaluate.gate or evaluate.verify or evaluate.judge:
            _prepare_output(trial.output, raw_stdout)
        if evaluate.gate:
            from workers.trial.gate import gate_failures

            if failures := gate_failures(trial):
                self._result.fail(*failures, outcome=Outcome.GATE_FAILED)
                return
        if evaluate.verify:
            self._verify(evaluate.verify)
        if evaluate.judge:
            from workers.trial.judge import judge

            judge(trial, stdout)
        trace.metrics = {**usage, **trace.metrics, WALL_SECONDS: seconds}
        trace.score = self._score()

    def _run(self) -> bytes:
        """Gives the stdout of `run`, or a runner's reply."""
        evaluate, trial = self._evaluate, self._trial
        if not evaluate.run:
            import_module(f"workers.trial.{evaluate.runner}_runner").run(trial)
            return self._trace.stdout.encode(errors="replace")
        if evaluate.verify or evaluate.same_output:
            trial.ws.output_bytes = COMPARED_BYTES
        return self._command("run", trial.ws, evaluate.run, trial.env).raw_stdout

    def _verify(self, command: str) -> None:
        trial = self._trial
        with trial.context.built(trial.context.base_commit, beside=trial.ws) as base:
            env = trial.env | {"FARM_CANDIDATE": str(trial.ws.path)}
            if fixture_path := _place(trial.fixture, base.io):  # its own copy, as `run` could have changed the other
                env["FARM_FIXTURE"] = str(fixture_path)
            if trial.fixture.expected is not None:
                env["FARM_EXPECTED"] = str(place_expected(trial.fixture, base.io / "expected"))
            self._command("verify", base, command, env)

    def _command(self, step: str, ws: Workspace, command: str, env: dict[str, str]) -> CommandResult:
        """Runs `run` or `verify`, and counts its cost. The last of the two gives the score."""
        evaluate, trace, context = self._evaluate, self._trace, self._trial.context
        is_last = step == "verify" or not evaluate.verify
        with reported_cost(context, command) as cost:
            done, metered = gateway.run(
                context, ws, command, timeout=self._trial.timeout, env=env, wanted=evaluate.gateway
            )
            is_product = step == "run" and evaluate.same_output  # the program's own output, and no report
            parsed = self._parse(step, "" if is_product else done.stdout, done.stderr, is_last=is_last)
            reported = max(0, parsed.cost_usd - metered)
            cost.report(reported, succeeded=done.exit == 0)
        trace.seconds += done.seconds
        trace.cost_usd += metered + reported
        trace.stdout, trace.stderr = _joined(trace.stdout, done.stdout), _joined(trace.stderr, done.stderr)
        if is_last:
            trace.score, trace.feedback = parsed.score, parsed.feedback
            trace.metrics |= parsed.metrics
            trace.failures += parsed.failures
            self._result.notations = parsed.notations
        require_success(step, done)
        self._result.unlike_baseline = is_last and parsed.unlike_baseline
        if is_last and parsed.problem:
            raise Crash(parsed.problem)
        return done

    def _parse(self, step: str, stdout: str, stderr: str, *, is_last: bool) -> ParsedScores:
        evaluate = self._evaluate
        stdout, stderr = (
            fit_to_store(text, OUTPUT_BYTES) if len(text) > OUTPUT_BYTES else text for text in (stdout, stderr)
        )
        self._result.printed = stdout
        if TESTS_PASSED in self._required:
            if (passed := tests_passed(f"{stdout}\n{stderr}")) is not None:
                stdout = f"{TESTS_PASSED}: {passed}\n{stdout}"  # first, so that the evaluator's own word comes after
        elif self._farm_measures:  # elsewhere a failed test may be meant to lower the score, and no more
            self._result.tests[step] = tests_passed(f"{stdout}\n{stderr}")
        metric = evaluate.metric if is_last and not (self._farm_measures or evaluate.judge) else None
        return read_output(stdout, metric, evaluate.pattern, stderr, guards=self._required, baseline=self._baseline)

    def _score(self) -> float:
        """Beside the score of a runner or a judge, any metric that it gives can be the job's."""
        evaluate, metrics, score = self._evaluate, self._trace.metrics, self._trace.score
        built_in = evaluate.judge or (evaluate.runner and not evaluate.verify)
        if built_in and score is None and evaluate.gate:
            score = 1  # a gate alone: commits differ in how often they pass it
        if built_in and score is not None:
            metrics[SCORE] = score
        if built_in or self._farm_measures:
            names_the_score = evaluate.runner and evaluate.maximise  # as `metric = "accuracy"` does
            score = metrics.get(evaluate.metric, score if names_the_score else None)
        if score is None:
            raise _missing(evaluate.metric, "evaluate.metric", metrics)
        metrics[evaluate.metric] = score
        # A guard on a metric that trials lack shows at the baseline, before any proposal is paid for.
        if guard := next((name for name in self._required if name not in metrics), None):
            raise _missing(guard, "A name in accept.guards", metrics)
        return score


def _missing(name: str, key: str, metrics: Mapping[str, float]) -> Crash:
    return Crash(Failure(cause=f"nothing gave a {name}", detail=f"{key} can be one of: {', '.join(metrics)}."))


def _place(fixture: Fixture, io: Path) -> Path | None:
    return None if fixture.kind == "implicit" else place_input(fixture, io / "fixture")


def _prepare_output(output: Path, stdout: bytes) -> None:
    """Add stdout, and drop what could lead a checker to the answer or to the host's files, or make it hang."""
    if not is_folder(output):
        empty(output)
    output.chmod(0o755)
    for entry in list(walk(output)):
        real = Path(os.path.realpath(entry.path))
        if not real.is_relative_to(output) or not (real.is_file() or real.is_dir()):
            remove(Path(entry.path))
    remove(output / "stdout")
    (output / "stdout").write_bytes(stdout)


def _joined(of_run: str, of_verify: str) -> str:
    if of_run and of_verify:
        return f"{fit_to_store(of_run, STORED_BYTES // 2)}\n--- verify ---\n{of_verify}"
    return of_run + of_verify
