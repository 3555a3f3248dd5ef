"""One trial: checks, build, run, then gate, and verify or judge."""

import os
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel

from farm.errors import FarmError
from farm.job.figures import tests_passed
from farm.job.fixtures.content import place_expected, place_input
from farm.job.rules import only_output_can_check
from farm.messages import Failure, Trace, TrialOrder
from farm.store.tables import Fixture
from farm.words import MEASURED, Outcome
from workers.context import Context, Memos, base_commit
from workers.reported_cost import ReportedCost, reported_cost
from workers.sandboxes.base import OUTPUT_BYTES
from workers.sandboxes.output import clip
from workers.trial.baseline import Baseline
from workers.trial.checks import require_checks
from workers.trial.context import RunResult, TrialContext
from workers.trial.crashes import Crash, failure_of
from workers.trial.fixtures import held_in_ids
from workers.trial.outputs import Observed, Outputs
from workers.trial.runners import runner_for
from workers.trial.scores import Notation, ParsedScores, read_output
from workers.workspace.worktrees.files import empty, is_folder, remove, walk

STORED_BYTES = 32 << 10  # of each stream
SCORE, WALL_SECONDS, TESTS_PASSED, COST_USD = "score", "wall_seconds", "tests_passed", "cost_usd"


def run_trials(context: Context, order: TrialOrder) -> list[Trace]:
    fixture = context.provider.fixture(context.job, order.fixture_id)
    return [
        run_trial(context, commit, fixture, seed, order.timeout)
        for commit, seed in zip(order.commits, order.seeds, strict=True)
    ]


def run_trial(context: Context, commit: str, fixture: Fixture, seed: int, timeout: float) -> Trace:
    return observe_trial(context, commit, fixture, seed, timeout).trace


def observe_trial(context: Context, commit: str, fixture: Fixture, seed: int, timeout: float) -> Observed:
    seen = _observe(context, commit, fixture, seed, timeout)
    if seen.outputs and not seen.outputs.size and only_output_can_check(context.spec):
        _require_some_output(context, fixture, seed, timeout)
    return seen


class OutputFound(BaseModel):
    fixture_id: int


def _require_some_output(context: Context, silent: Fixture, seed: int, timeout: float) -> None:
    """No output may be the right result for one fixture. For all of them, it leaves nothing to compare."""

    def find() -> OutputFound:
        for fixture_id in held_in_ids(context) or [silent.id]:
            fixture = context.provider.fixture(context.job, fixture_id)
            if (outputs := _observe(context, base_commit(context), fixture, seed, timeout).outputs) and outputs.size:
                return OutputFound(fixture_id=fixture_id)
        raise FarmError(
            "`run` prints nothing and writes nothing to $FARM_OUTPUT, so no result is compared, and a change that does "
            "no work would win. Have it print its result, or add `test` or `verify`. If its exit status is check "
            "enough, set same_output = false."
        )

    Memos(context, "output", OutputFound).once("found", find)


def _observe(context: Context, commit: str, fixture: Fixture, seed: int, timeout: float) -> Observed:
    def perform(commit: str, baseline: Mapping[str, Notation]) -> Observed:
        seen = Observed()
        trace = seen.trace
        try:
            require_checks(context, commit)
            with context.provider.workspace(context, commit, built=True) as ws:
                (output := ws.io / "output").mkdir()
                trial = TrialContext(context, ws, fixture, _place(fixture, ws.io), output, seed, timeout)
                TrialSteps(trial, seen, baseline).perform()
        except Crash as crash:
            if crash.done:
                trace.stdout, trace.stderr = crash.done.stdout, crash.done.stderr
            seen.crash(crash.failure, outcome=_ending(crash.done is not None and crash.done.timed_out))
        trace.stdout, trace.stderr = clip(trace.stdout, STORED_BYTES), clip(trace.stderr, STORED_BYTES)
        return seen

    evaluate = context.spec.evaluate
    return Baseline(context, fixture, perform).trial(commit) if evaluate.run or evaluate.verify else perform(commit, {})


class TrialSteps:
    """Fills in a trace, step by step, until a step fails."""

    def __init__(self, trial: TrialContext, seen: Observed, baseline: Mapping[str, Notation]) -> None:
        self._trial, self._seen, self._trace, self._baseline = trial, seen, seen.trace, baseline
        self._evaluate = trial.context.spec.evaluate
        self._watched = [self._evaluate.metric, *trial.context.spec.accept.guards]
        self._usage: dict[str, float] = {}
        self._measured = (self._evaluate.metric in MEASURED and not self._evaluate.pattern) or self._evaluate.metered

    def perform(self) -> None:
        evaluate, trace = self._evaluate, self._trace
        if build := self._trial.ws.worktree.build:
            self._seen.tests["build"] = build.tests_passed
        with reported_cost(self._trial.context, evaluate.run) as cost:
            result = self._run(cost)
        if COST_USD in self._watched:  # before a judge or `verify` adds its own
            self._usage[COST_USD] = trace.cost_usd
        if self._going and evaluate.same_output:
            self._seen.outputs = Outputs.of(self._trial.ws, result.raw_stdout or b"", self._trial.output)
        if self._going and (evaluate.gate or evaluate.verify or evaluate.judge):
            _hand_over(self._trial.output, result)
        if self._going and evaluate.gate:
            self._gate(result)
        if self._going and evaluate.verify:
            with reported_cost(self._trial.context, evaluate.verify) as cost:
                self._verify(evaluate.verify, cost)
        if self._going and evaluate.judge:
            self._judge(result)
        if self._going:
            trace.metrics = {**self._usage, **trace.metrics, WALL_SECONDS: result.seconds}
            trace.score = self._score()
            self._require_watched()

    def _require_watched(self) -> None:
        """A guard on a metric that trials lack shows at the baseline, before any proposal is paid for."""
        trace, metric = self._trace, self._evaluate.metric
        if trace.score is not None:
            trace.metrics[metric] = trace.score
        if missing := metric if trace.score is None else next((n for n in self._watched if n not in trace.metrics), ""):
            key = "evaluate.metric" if missing == metric else "A name in accept.guards"
            given = f"{key} can be one of: {', '.join(trace.metrics)}."
            self._seen.crash(Failure(cause=f"nothing gave a {missing}", detail=given))

    @property
    def _going(self) -> bool:
        return self._trace.outcome == Outcome.SCORED

    def _score(self) -> float | None:
        """Beside the score of a runner or a judge, any metric that it gives can be the job's."""
        evaluate, trace = self._evaluate, self._trace
        built_in = evaluate.judge or (evaluate.runner and not evaluate.verify)
        if built_in and trace.score is None and evaluate.gate:
            trace.score = 1  # a gate alone: commits differ in how often they pass it
        if built_in and trace.score is not None:
            trace.metrics[SCORE] = trace.score
        if not (built_in or self._measured):
            return trace.score
        names_the_score = evaluate.runner and evaluate.maximise  # as `metric = "accuracy"` does
        return trace.metrics.get(evaluate.metric, trace.score if names_the_score else None)

    def _run(self, cost: ReportedCost) -> RunResult:
        evaluate, trace = self._evaluate, self._trace
        result = runner_for(evaluate)(self._trial)
        self._usage = dict(self._trial.ws.usage)
        trace.stdout, trace.stderr, trace.events = result.stdout, result.stderr, result.events
        trace.seconds, trace.cost_usd, trace.feedback = result.seconds, result.cost_usd, result.feedback
        trace.score, trace.metrics, trace.failures = result.score, dict(result.metrics), list(result.failures)
        if evaluate.run:
            stdout = "" if evaluate.same_output else result.stdout  # the program's own product, and no report
            reading = self._read("run", stdout, result.stderr, result.cost_usd)
            cost.take(max(0, reading.cost_usd - result.cost_usd), succeeded=not result.crash)
            if not evaluate.verify:
                self._take(reading)
                self._seen.unlike_baseline = reading.unlike_baseline and not result.crash
                result.crash = result.crash or reading.problem
        if result.crash:
            self._seen.crash(result.crash, outcome=_ending(result.timed_out))
        return result

    def _gate(self, result: RunResult) -> None:
        from workers.trial.gate import check

        if failures := check(self._trial, result):
            self._seen.crash(*failures, outcome=Outcome.GATE_FAILED)

    def _verify(self, command: str, cost: ReportedCost) -> None:
        trial, trace = self._trial, self._trace
        with trial.base_workspace() as base:
            env = trial.env | {"FARM_CANDIDATE": str(trial.ws.path)}
            if fixture_path := _place(trial.fixture, base.io):  # its own copy, as `run` could have changed the other
                env["FARM_FIXTURE"] = str(fixture_path)
            if trial.fixture.expected is not None:
                env["FARM_EXPECTED"] = str(place_expected(trial.fixture, base.io / "expected"))
            done, cost_usd = trial.evaluate(base, command, env)
        trace.seconds += done.seconds
        trace.cost_usd += cost_usd
        trace.stdout, trace.stderr = _joined(trace.stdout, done.stdout), _joined(trace.stderr, done.stderr)
        trace.score = None
        reading = self._read("verify", done.stdout, done.stderr, cost_usd)
        cost.take(max(0, reading.cost_usd - cost_usd), succeeded=done.exit == 0)
        self._take(reading)
        self._seen.unlike_baseline = reading.unlike_baseline and done.exit == 0
        if crash := failure_of("verify", done) or reading.problem:
            self._seen.crash(crash, outcome=_ending(done.timed_out))

    def _judge(self, result: RunResult) -> None:
        from workers.trial.judge import judge

        verdict = judge(self._trial, result)
        self._trace.cost_usd += verdict.cost_usd
        if verdict.score is None:
            return self._seen.crash(*verdict.failures)
        self._take(ParsedScores(verdict.score, None, verdict.metrics, verdict.failures, verdict.feedback))

    def _read(self, step: str, stdout: str, stderr: str, metered_usd: float) -> ParsedScores:
        """Read a command's output, and count the cost that it reports beyond what the gateway has metered."""
        evaluate = self._evaluate
        stdout, stderr = (clip(text, OUTPUT_BYTES) if len(text) > OUTPUT_BYTES else text for text in (stdout, stderr))
        watched, self._seen.printed = self._watched, stdout
        if TESTS_PASSED in watched:
            if (passed := tests_passed(f"{stdout}\n{stderr}")) is not None:
                stdout = f"{TESTS_PASSED}: {passed}\n{stdout}"  # first, so that the evaluator's own word comes after
        elif self._measured:  # elsewhere a failed test may be meant to lower the score, and no more
            self._seen.tests[step] = tests_passed(f"{stdout}\n{stderr}")
        scores = not (self._measured or evaluate.judge or (evaluate.verify and step == "run"))
        metric = evaluate.metric if scores else None
        reading = read_output(stdout, metric, evaluate.pattern, stderr, guards=watched, baseline=self._baseline)
        self._trace.cost_usd += max(0, reading.cost_usd - metered_usd)
        return reading

    def _take(self, reading: ParsedScores) -> None:
        trace = self._trace
        trace.score = trace.score if reading.score is None else reading.score
        trace.metrics |= reading.metrics
        self._seen.notations |= reading.notations
        trace.failures += reading.failures
        trace.feedback = reading.feedback or trace.feedback


def _ending(timed_out: bool) -> Outcome:
    return Outcome.TIMED_OUT if timed_out else Outcome.CRASHED


def _place(fixture: Fixture, io: Path) -> Path | None:
    return None if fixture.kind == "implicit" else place_input(fixture, io / "fixture")


def _hand_over(output: Path, result: RunResult) -> None:
    """Add stdout, and drop what could lead a checker to the answer or to the host's files, or make it hang."""
    if not is_folder(output):
        empty(output)
    output.chmod(0o755)
    for entry in list(walk(output)):
        real = Path(os.path.realpath(entry.path))
        if not real.is_relative_to(output) or not (real.is_file() or real.is_dir()):
            remove(Path(entry.path))
    remove(output / "stdout")
    raw = result.stdout.encode(errors="replace") if result.raw_stdout is None else result.raw_stdout
    (output / "stdout").write_bytes(raw)


def _joined(of_run: str, of_verify: str) -> str:
    return (
        f"{clip(of_run, STORED_BYTES // 2)}\n--- verify ---\n{of_verify}"
        if of_run and of_verify
        else of_run + of_verify
    )
