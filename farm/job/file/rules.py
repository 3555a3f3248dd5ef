"""The rules of a job file that span several keys."""

import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from farm.job.file.values import allowing
from farm.job.scope import matches
from farm.job.shell import TEST_COMMAND
from farm.job.spec import EvaluateSpec, FixturesSpec, JobSpec
from farm.model.roles import review_model
from farm.words import MEASURED, MODEL_USAGE, WALL_SECONDS

COMPILES = re.compile(r"\b(run|yarn|pnpm|go) build\b|(^|[;&|])\s*(make(?! (install|deps|setup|venv))|tsc|gcc|cc)(\s|$)")
PLUGIN_METRICS = ("turns", "tokens", "tool_calls", *MEASURED)
NAME = re.compile(r"\w[\w.+-]{0,99}")


def problems(spec: JobSpec) -> Iterator[str]:
    """One line for each rule that is broken, with its key and how to fix it."""
    if not NAME.fullmatch(spec.name) or ".." in spec.name or spec.name.endswith((".", ".lock")):
        yield f'name: "{spec.name}" cannot name a branch; use up to 100 letters, digits, - and _, and no spaces.'
    if not spec.goal.strip():
        yield "goal: empty; say what should get better."
    if re.match(r"\w+://[^/@]*:[^/@]*@|https?://[^/@]{20,}@", spec.repo):
        yield "repo: the URL holds a password or token, which would be stored; use a git credential helper or ssh."
    commands = (*spec.evaluate.commands, spec.propose.command)
    paths = (spec.repo, spec.base, spec.steering, *spec.fixtures.model_dump().values())
    if any("\0" in text for text in (*commands, *paths) if isinstance(text, str)):
        yield "A command or path holds a zero character (\\u0000); put text with a backslash in single quotes."
    if spec.notify.webhook and urlsplit(spec.notify.webhook).scheme not in ("http", "https"):
        yield "notify.webhook: should start with https:// or http://."
    if spec.review.enabled and not review_model(spec):
        yield "review.model: missing; this job has no other model to review with."
    yield from _edit(spec.edit)
    yield from _fixtures(spec.fixtures)
    yield from _runner(spec.evaluate)
    yield from _scoring(spec.evaluate)
    if spec.evaluate.plugin and spec.evaluate.plugin.trigger and not spec.fixtures.expected:
        yield 'fixtures.expected: missing; a trigger job needs a column of true and false, such as "should_trigger".'


def problems_of_a_new_job(spec: JobSpec) -> Iterator[str]:
    """Rules that a stored job may predate. It carries on without them."""
    yield from _runner_metrics(spec)
    if spec.evaluate.build is None and COMPILES.search(spec.evaluate.setup or ""):
        yield (
            "evaluate.setup: it builds the project, but runs on the base commit, so no edit would take effect. "
            'Move that step to evaluate.build. If it builds only dependencies, say so with build = "".'
        )


def nothing_checks_the_result(spec: JobSpec) -> bool:
    """Whether the job saves time or memory, and would take a program that does nothing for the best."""
    return only_output_can_check(spec) and not spec.evaluate.same_output


def only_output_can_check(spec: JobSpec) -> bool:
    evaluate = spec.evaluate
    checks = (evaluate.verify, evaluate.gate, evaluate.build, evaluate.test, spec.accept.guards)
    return bool(evaluate.run and evaluate.metric in MEASURED and not (any(checks) or TEST_COMMAND.search(evaluate.run)))


def _edit(patterns: list[str]) -> Iterator[str]:
    if not allowing(patterns):
        yield 'edit: allows nothing; list what a candidate may change, as in edit = ["src/**"].'
    for pattern in patterns:
        if pattern.startswith("~") or ".." in pattern.split("/"):
            yield f'edit: "{pattern}" leads out of the repo; give it from the repo\'s root.'
    yield from _patterns("edit", patterns)


def _patterns(key: str, patterns: list[str]) -> Iterator[str]:
    for pattern in patterns:
        try:
            matches([pattern], "any")
        except (ValueError, re.error):
            yield f'{key}: "{pattern}" is no gitignore pattern; write one such as "src/**" or "docs/*.md".'


def _fixtures(fixtures: FixturesSpec) -> Iterator[str]:
    yield from _patterns("fixtures.hide", fixtures.hide)
    yield from _patterns("fixtures.public", fixtures.public)
    for key in ("held_in", "held_out", "sealed", "all"):
        if (source := getattr(fixtures, key)) is not None and not source.strip():
            yield f"fixtures.{key}: empty; give a glob or a table, or remove the key."
    if fixtures.all and (fixtures.held_in or fixtures.held_out or fixtures.sealed):
        yield "fixtures.all: stands instead of held_in, held_out and sealed; remove it or them."
    elif not (fixtures.all or fixtures.held_in) and any(fixtures.model_dump(exclude={"hide", "public"}).values()):
        yield "fixtures.held_in: missing; add it, or give `all` to have one set of fixtures split."


def _runner(evaluate: EvaluateSpec) -> Iterator[str]:
    if evaluate.run and evaluate.runner:
        yield "evaluate.runner: stands instead of `run`; remove one of them."
    if not ((evaluate.run or "").strip() or evaluate.runner):
        yield 'evaluate.run: missing; give a command that prints a score, or set runner = "prompt" or "plugin".'
    for runner in ("prompt", "plugin"):
        if getattr(evaluate, runner) and evaluate.runner != runner:
            yield f'evaluate.{runner}: has no effect without runner = "{runner}"; set that, or remove the table.'
    if evaluate.runner == "plugin" and not evaluate.plugin:
        yield "evaluate.plugin: missing; add that table, with the plugin's path and the command to run."
    scorer = evaluate.verify or evaluate.gate or evaluate.judge
    if evaluate.plugin and evaluate.plugin.trigger:
        if scorer:
            yield "evaluate.plugin.trigger: scores by itself; remove it, or the judge, gate or `verify`."
    elif evaluate.runner == "plugin" and not scorer:
        yield "evaluate.judge: missing; a plugin's output is scored by a judge, a gate or `verify`."


def _scoring(evaluate: EvaluateSpec) -> Iterator[str]:
    if evaluate.verify and (evaluate.gate or evaluate.judge):
        yield "evaluate.verify: stands instead of the gate and judge tables; remove it or them."
    if not evaluate.metric.strip():
        yield 'evaluate.metric: empty; give the name that the output prints, such as "score".'
    elif not evaluate.direction and evaluate.metric not in ("score", *MEASURED, *MODEL_USAGE):
        yield f'evaluate.direction: missing; say whether {evaluate.metric} should rise ("max") or fall ("min").'
    if evaluate.same_output and not evaluate.run:
        yield "evaluate.same_output: compares what `run` prints and writes, and there is no `run`; remove it."
    elif evaluate.same_output and not (evaluate.metric in MEASURED or evaluate.verify or evaluate.pattern):
        yield (
            f"evaluate.same_output: stdout cannot both stay the same and show a better {evaluate.metric}; set metric = "
            '"cpu_seconds", "wall_seconds" or "memory_mb", or check the results with `test` instead.'
        )
    if evaluate.pattern is None:
        return
    if evaluate.metric == WALL_SECONDS:
        yield 'evaluate.pattern: has no effect with metric = "wall_seconds", which the farm times; remove one.'
    elif evaluate.judge or (evaluate.runner and not evaluate.verify):
        yield "evaluate.pattern: has no effect where a judge or a runner gives the score; remove it."
    try:
        if not re.compile(evaluate.pattern).groups:
            yield "evaluate.pattern: needs a group around the number, as in 'took ([0-9.]+) ms'."
    except re.error as error:
        yield f"evaluate.pattern: is no regular expression: {error}."


def _runner_metrics(spec: JobSpec) -> Iterator[str]:
    """Without `verify`, all the numbers that a runner's trial gives are known beforehand."""
    evaluate = spec.evaluate
    if not evaluate.runner or evaluate.verify:
        return
    known = ["score", *(evaluate.judge.rubric if evaluate.judge else ())]
    if evaluate.runner == "plugin":
        known += [*PLUGIN_METRICS, *(MODEL_USAGE if evaluate.plugin and evaluate.plugin.gateway else ["cost_usd"])]
        more = ""
    else:
        known += [*([] if evaluate.judge else ["accuracy"]), *MODEL_USAGE, WALL_SECONDS]
        more = (
            " Precision, recall and macro-F1 are in a job's results, and fixtures.balance = true makes all classes "
            "count equally."
        )
    for key, name in [("evaluate.metric", evaluate.metric), *(("accept.guards", name) for name in spec.accept.guards)]:
        if name not in known:
            yield f'{key}: the {evaluate.runner} runner gives no "{name}"; use one of {", ".join(known)}.{more}'
