"""The middle of the interview: a real trial, and what is learnt from its output."""

import os
import re
import time
from dataclasses import replace

from farm.errors import FarmError
from farm.init.answers import Answers
from farm.init.ask_scope import ASK_SETUP, ASK_TEST
from farm.init.baseline import run_baseline
from farm.init.interview import Interview, direction, required
from farm.init.numbers import (
    DIRECTIONS,
    SPEEDS,
    WANTS_SPEED,
    MetricChoice,
    is_mixed,
    kind_by_name,
    meant_by,
    numbers_in,
    without_conditions,
)
from farm.job.checks.protection import TESTS
from farm.job.figures import tests_passed
from farm.job.scope import matches
from farm.job.shell import TEST_COMMAND
from farm.results.check import CheckReport
from farm.text import count, duration, figure
from farm.words import CPU_SECONDS, MEASURED, MEMORY_MB, WALL_SECONDS

MOST_LISTED = 12
FARM_METRICS = {WALL_SECONDS: "the command's own time", CPU_SECONDS: "its CPU time", MEMORY_MB: "its peak memory"}
WAITING_COUNTS = re.compile(r"\b(wall|latency|parallel|concurren|thread|cores|wait|i/o|network|disk)", re.IGNORECASE)


def _run(interview: Interview, answers: Answers) -> CheckReport:
    metric = answers.metric or ("score" if answers.prompt or answers.pattern else WALL_SECONDS)
    with interview.job_file(replace(answers, name="init", metric=metric, direction="max", proposer="true")) as path:
        baseline = run_baseline(path, interview.sandbox, answers.mounts)
    baseline.error = baseline.error and baseline.error.replace(str(path), "The job")
    return baseline


def try_baseline(interview: Interview) -> CheckReport | None:
    """A trial that gave a score; None where the user would rather go on without one."""
    answers, dialogue = interview.answers, interview.dialogue
    while True:
        after = f", after `{answers.setup}`" if answers.setup else ""
        shared = f", with {', '.join(answers.mounts)} mounted read-only" if answers.mounts else ""
        dialogue.say(f"Trying `{answers.run or answers.prompt}` once on the last commit{after}{shared} ...")
        baseline = _run(interview, answers if answers.pattern or answers.prompt else replace(answers, metric=None))
        if baseline.score is not None:
            return baseline
        dialogue.say(f"That gave no score: {baseline.problem}")
        if not dialogue.asking:
            raise FarmError(f"Nothing was written. {_advice(answers, baseline)}")
        if not dialogue.confirm("Try again? With no, the job is written untried."):
            return None
        if answers.run:
            answers.setup = dialogue.ask(ASK_SETUP, "--setup", answers.setup or "", str)
            if answers.build:
                answers.build = dialogue.ask("What builds it, untimed?", "--build", answers.build, str)
            answers.test = dialogue.ask(ASK_TEST, "--test", answers.test or "", str)
            answers.run = dialogue.ask("How is it measured?", "--run", answers.run, required)


def _advice(answers: Answers, failed: CheckReport) -> str:
    if failed.problem.startswith("test "):
        return f'`{answers.test}` must pass on the last commit. Name other tests with --test, or none with --test "".'
    return "Mend what the trial met, or add --no-try to write the job untried."


def ask_metric(interview: Interview, baseline: CheckReport | None) -> None:
    answers, suggested, dialogue = interview.answers, interview.suggested, interview.dialogue
    if answers.prompt or answers.pattern:
        name = answers.metric or "score"
        chosen = MetricChoice(name, (baseline and baseline.score) or 0, kind_by_name(name), answers.pattern or "")
    elif baseline:
        chosen = _choose(interview, baseline)
    else:
        prints_no_score = interview.runs_tests or answers.cases
        likely = suggested.metric or (_farm_metric(interview, None) if prints_no_score else "score")
        question = f"What is the metric's name in the output? ({WALL_SECONDS} is the command's own time.)"
        name = answers.metric or dialogue.ask(question, "--metric", likely, required)
        chosen = MetricChoice(name, 0, kind_by_name(name))
        answers.same_output = bool(answers.cases) and name in MEASURED
    answers.metric, answers.pattern = chosen.metric, chosen.pattern
    answers.exclusive = chosen.kind in SPEEDS and chosen.metric not in MEASURED
    if baseline:
        value = figure(chosen.value) + (" on one case" if answers.cases else "")
        dialogue.say(f"It read {answers.metric} = {value}, in a trial of {duration(baseline.seconds)}.")
    if not (answers.direction or answers.prompt):
        known = suggested.direction if answers.metric == suggested.metric else None
        better = {"min": "lower", "max": "higher"}.get(known or DIRECTIONS.get(chosen.kind, ""))
        question = f"Is a lower or a higher {answers.metric} better?"
        answers.direction = dialogue.ask(question, "--direction", better, direction)


def _choose(interview: Interview, baseline: CheckReport) -> MetricChoice:
    """Also settles `same_output`."""
    answers, goal = interview.answers, interview.answers.goal or ""
    printed = numbers_in(baseline, goal)
    measured = [
        MetricChoice(name, baseline.metrics.get(name, 0), kind_by_name(name), "", line)
        for name, line in FARM_METRICS.items()
    ]
    found = {one.metric: one for one in [*printed, *measured]} | {one.metric: one for one in printed}
    fitting = _farm_metric(interview, baseline)
    # What a command prints for an input is its product, unless it varies, as a printed time does.
    likely = answers.metric or fitting
    stable = _has_stable_output(interview, likely) if answers.cases and likely in MEASURED else None
    meant = meant_by(goal, printed)
    if fitting and (stable or not meant or (interview.runs_tests and not any(one.from_benchmark for one in meant))):
        meant = [found[fitting]]
    elif interview.suggested.metric in found.keys() - MEASURED:
        meant = [found[interview.suggested.metric]]
    if answers.metric and answers.metric not in found:  # such as a sum over nested JSON
        if (named := _run(interview, replace(answers, test=None))).score is None:
            raise FarmError(f"--metric: {named.problem}\nThese were found: {', '.join([*found][:MOST_LISTED])}.")
        return MetricChoice(answers.metric, named.score, kind_by_name(answers.metric))
    chosen = found[answers.metric] if answers.metric else _ask_which(interview, found, meant)
    if chosen in measured and not interview.runs_tests:
        answers.same_output = _has_stable_output(interview, chosen.metric) if stable is None else stable
        if not (answers.same_output or answers.test or TEST_COMMAND.search(answers.build or "")):
            raise FarmError(
                "Nothing would show that a change is still right, so one that does no work would win. Have the command "
                "print its result or write it to {output}, with times on stderr, or name the tests with --test."
            )
    return chosen


def _ask_which(interview: Interview, found: dict[str, MetricChoice], meant: list[MetricChoice]) -> MetricChoice:
    dialogue, likely = interview.dialogue, meant[0].metric if len(meant) == 1 else None
    listed = list(dict.fromkeys([*meant, *found.values()]))
    listed = [one for place, one in enumerate(listed) if place < MOST_LISTED or one.metric in MEASURED]
    choices = {str(place): one for place, one in enumerate(listed, 1)}
    if dialogue.asking or not likely:
        for place, one in choices.items():
            dialogue.say(f"{place:>4}. {one.metric} = {figure(one.value)}" + (f"  ({one.line})" if one.line else ""))

    def choice(answer: str) -> MetricChoice:
        if answer not in choices | found:
            raise ValueError(f"Give a name from the list, or its place: 1 to {len(listed)}.")
        return (choices | found)[answer]

    return dialogue.ask("Which number is the metric?", "--metric", likely, choice)


def _has_stable_output(interview: Interview, metric: str | None) -> bool:
    """Whether the command has an output that stays the same from run to run."""
    dialogue = interview.dialogue
    baseline = _run(interview, replace(interview.answers, metric=metric, same_output=True, test=None))
    for note in baseline.notes:
        dialogue.say(note)
    if baseline.score is None:
        dialogue.say(f"Candidates' output cannot be compared: {baseline.problem}")
    return baseline.score is not None and baseline.output_bytes > 0


def _farm_metric(interview: Interview, baseline: CheckReport | None) -> str | None:
    """The farm's own measure that fits the goal. Of the two times, CPU time is the steadier on a busy machine."""
    if is_mixed(goal := without_conditions(interview.answers.goal or "")):
        return None
    if re.search(r"\b(memory|ram)\b", goal, re.IGNORECASE):
        return MEMORY_MB
    if re.search(r"\bcpu\b", goal, re.IGNORECASE):
        return CPU_SECONDS
    if not (WANTS_SPEED.search(goal) or interview.suggested.metric == WALL_SECONDS):
        return None
    if not baseline or interview.runs_tests or WAITING_COUNTS.search(goal):
        return WALL_SECONDS
    cores = baseline.metrics.get(CPU_SECONDS, 0) / baseline.metrics[WALL_SECONDS]
    waits, parallel = cores < _share_of_a_core() / 2, cores > 2
    return WALL_SECONDS if waits or parallel else CPU_SECONDS


def _share_of_a_core() -> float:
    """What a process that never waits is given, which on a busy machine is far from all of one."""
    start, used = time.monotonic(), time.process_time()
    while (elapsed := time.monotonic() - start) < 0.1:
        pass
    by_load = (os.cpu_count() or 1) / max(1, os.getloadavg()[0])  # for the trial, which ran a while ago
    return min(by_load, (time.process_time() - used) / elapsed)


def guard_tests(interview: Interview, baseline: CheckReport | None) -> None:
    """Deleting tests is the fastest edit of all."""
    answers, repo, dialogue = interview.answers, interview.repo, interview.dialogue
    passed = None
    if baseline and answers.run and not answers.same_output:
        passed = tests_passed(f"{baseline.stdout}\n{baseline.stderr}")
    editable = any(matches(answers.edit or [], path) for path in repo.matching(*TESTS))
    if passed or (baseline is None and editable and interview.runs_tests):
        answers.guards["tests_passed"] = ">= baseline"
        answers.constraints.append("Do not delete, skip or weaken any test.")
        untried = "`farm check` shows if tests_passed can be read."
        dialogue.say(f"{count(passed, 'test')} passed." if passed else untried)
    elif editable and (interview.runs_tests or TEST_COMMAND.search(answers.build or "")):
        answers.edit = [*(answers.edit or []), *(f"!{pattern}" for pattern in repo.tests())]
        dialogue.say("No count of passing tests is read from this run, so the tests are closed to edits.")
