"""What each commit must pass once, before its trials count: the project's tests, and the reviewer's counterexamples."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

from pydantic import BaseModel, Field

from farm.git.command import git_text
from farm.git.trees import Entry, write_tree
from farm.job.checks.protection import TESTS
from farm.job.figures import tests_passed
from farm.job.fixtures.content import ArchiveMember, archive, place_input
from farm.job.scope import matches
from farm.messages import Failure
from farm.model.roles import review_model
from farm.store.tables import Fixture
from farm.text import cut_middle
from workers.context import Context, Memos
from workers.crashes import Crash, failure_of
from workers.sandboxes.output import fit_to_store
from workers.trial.outputs import COMPARED_BYTES, Outputs
from workers.workspace.build_cache import time_limit

KEPT_BYTES = 12_000  # of the output of failed tests
INPUT_SECONDS = 120  # for one run of a reviewer's input, unless the job's `timeout` is longer
SHOWN_CHARACTERS = 1500  # of such an input
TIMED_OUT = "timed out"


class CheckResult(BaseModel):
    failure: Failure | None = None
    passed: int | None = None
    seconds: float = 0


class ReviewInput(BaseModel):
    """Either a fixture for `run`, or a script."""

    why: str = Field(default="", description="What you expect to differ, in one line.")
    fixture: str | dict[str, str] | None = Field(
        default=None, description="The text of a fixture file; for a fixture that is a folder, texts by file name."
    )
    script: str | None = Field(default=None, description="Instead of a fixture: shell commands, run at the root.")


class Counterexample(BaseModel):
    """A reviewer's input. One on which a change really differed becomes a check for all later candidates."""

    input: ReviewInput
    name: str = ""  # of the fixture's file or folder
    digest: str = ""  # of the base commit's outputs

    def run(self, context: Context, commit: str) -> Outputs:
        evaluate, given = context.spec.evaluate, self.input
        with context.built(commit) as ws:
            ws.output_bytes = COMPARED_BYTES
            (output := ws.io / "output").mkdir()
            env = {"FARM_SEED": "1", "FARM_OUTPUT": str(output)}
            if given.fixture is not None:
                env["FARM_FIXTURE"] = str(place_input(self._fixture(given.fixture), ws.io / "fixture"))
            command = given.script or evaluate.run or ""
            done = ws.run(command, timeout=max(INPUT_SECONDS, evaluate.timeout or 0), env=env, network=False)
            return Outputs.of(ws, done.raw_stdout, output, TIMED_OUT if done.timed_out else str(done.exit))

    def check(self, context: Context, commit: str) -> CheckResult:
        outputs = self.run(context, commit)
        # The base commit runs again, as it may give other outputs on this worker.
        if outputs.digest != self.digest and (difference := self.run(context, context.base_commit).difference(outputs)):
            cause = "behaves differently on an input from a review"
            return CheckResult(failure=Failure(cause=cause, detail=self.describe(difference)))
        return CheckResult()

    def describe(self, difference: str) -> str:
        given = self.input
        text = cut_middle(given.script or str(given.fixture), SHOWN_CHARACTERS)
        return f"{given.why[:300]} {difference} The {'script' if given.script else 'input'}:\n{text}".strip()

    def _fixture(self, given: str | dict[str, str]) -> Fixture:
        if isinstance(given, str):
            return Fixture(job_id=0, split="", name=self.name, kind="file", content=given.encode(errors="replace"))
        members = {ArchiveMember(path, text.encode(errors="replace")) for path, text in given.items()}
        return Fixture(job_id=0, split="", name=self.name, kind="folder", content=archive(members))


def require_checks(context: Context, commit: str) -> None:
    """Raises Crash. Each check runs once for a commit's files, on whichever worker needs it first."""
    checks: dict[str, Callable[[], CheckResult]] = {}
    if context.spec.evaluate.test:
        checks["test"] = partial(_test, context, commit)
    if context.spec.evaluate.run and review_model(context.spec) and commit != context.base_commit:
        for key, example in Memos(context, "counterexample", Counterexample).all().items():
            checks[key] = partial(example.check, context, commit)
    for name, check in checks.items():
        if failure := _once(context, commit, name, check).failure:
            raise Crash(failure)


def fewer_tests(step: str, passed: int | None, on_base: int | None) -> Failure | None:
    """A test runner also exits with 0 where tests were skipped, or the code under test ended it early."""
    if not on_base or (passed or 0) >= on_base:
        return None
    now = "no count is printed" if passed is None else f"{passed} do"
    return Failure(cause=f"{step} passes fewer tests than the base commit", detail=f"There {on_base} pass; here {now}.")


def _once(context: Context, commit: str, name: str, check: Callable[[], CheckResult]) -> CheckResult:
    mirror, memos = context.mirror, Memos(context, "check", CheckResult)
    mirror.ensure(commit)
    key = f"{name} {_tree_of(mirror.path, commit)}"
    with context.lock((context.job.key, key)):
        return memos.once(key, check)


@lru_cache(maxsize=4096)
def _tree_of(mirror: Path, commit: str) -> str:
    return git_text(mirror, "rev-parse", f"{commit}^{{tree}}")


def _test(context: Context, commit: str) -> CheckResult:
    spec, base, on_base = context.spec, context.base_commit, None
    assert spec.evaluate.test
    if commit != base:
        with suppress(Crash):
            on_base = _once(context, base, "test", partial(_test, context, base))
    with context.built(_with_tests_of(context, base, commit)) as ws:
        done = ws.run(spec.evaluate.test, timeout=time_limit(spec, on_base.seconds if on_base else None))
    output = f"{done.stdout}\n{done.stderr}".strip()
    passed = tests_passed(output)
    if (failure := failure_of("test", done)) and not (done.timed_out or done.exceeded):
        failure.detail = fit_to_store(output, KEPT_BYTES)
    if failure and commit == base:
        raise Crash(failure)  # and so is not remembered: the user may mend the cause and go on
    failure = failure or fewer_tests("test", passed, on_base.passed if on_base else None)
    return CheckResult(failure=failure, passed=passed, seconds=done.seconds)


def _with_tests_of(context: Context, base: str, commit: str) -> str:
    """The commit, with its changes to tests taken back."""
    mirror = context.mirror
    changed = [c for c in mirror.changed(base, commit) if matches(TESTS, c.path)]
    if not changed:
        return commit
    tree = write_tree(mirror.path, (Entry(c.path, c.old_mode, c.old_blob) for c in changed), commit)
    return mirror.commit_tree(tree, commit, "With the base commit's tests")
