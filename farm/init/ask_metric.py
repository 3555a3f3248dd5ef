"""The middle of the interview: a real trial, and what is learnt from its output."""

import os
import re
import time
from dataclasses import replace

from farm.errors import FarmError
from farm.init.answers import Answers
from farm.init.ask_scope import ASK_SETUP, ASK_TEST
from farm.init.baseline import (
    DIRECTIONS,
    SPEEDS,
    WANTS_SPEED,
    Attempt,
    MetricChoice,
    aim_of,
    is_mixed,
    kind_by_name,
    meant_by,
    numbers_in,
    try_job,
)
from farm.init.interview import Interview, direction, required
from farm.job.figures import tests_passed
from farm.job.protection import TESTS
from farm.job.scope import matches
from farm.job.shell import TEST_COMMAND
from farm.results.text import count, duration, figure
from farm.words import CPU_SECONDS, MEASURED, MEMORY_MB, WALL_SECONDS

MOST_LISTED = 12
OWN_FIGURES = {WALL_SECONDS: "the command's own time", CPU_SECONDS: "its CPU time", MEMORY_MB: "its peak memory"}
WAITING_COUNTS = re.compile(r"\b(wall|latency|parallel|concurren|thread|cores|wait|i/o|network|disk)", re.IGNORECASE)


def _attempt(interview: Interview, job: Answers) -> Attempt:
    metric = job.metric or ("score" if job.prompt or job.pattern else WALL_SECONDS)
    with interview.draft(replace(job, name="init", metric=metric, direction="max", proposer="true")) as path:
        attempt = try_job(path, interview.sandbox, job.mounts)
    attempt.error = attempt.error and attempt.error.replace(str(path), "The job")
    return attempt


def try_out(interview: Interview) -> Attempt | None:
    """A trial that gave a score; None where the user would rather go on without one."""
    job, talk = interview.job, interview.talk
    while True:
        after = f", after `{job.setup}`" if job.setup else ""
        shared = f", with {', '.join(job.mounts)} mounted read-only" if job.mounts else ""
        talk.say(f"Trying `{job.run or job.prompt}` once on the last commit{after}{shared} ...")
        attempt = _attempt(interview, job if job.pattern or job.prompt else replace(job, metric=None))
        if attempt.score is not None:
            interview.trial_costs = attempt.cost_usd > 0
            return attempt
        talk.say(f"That gave no score: {attempt.problem}")
        if not talk.asking:
            tests = f'`{job.test}` must pass on the last commit. Name other tests with --test, or none with --test "".'
            mend = "Mend what the trial met, or add --no-try to write the job untried."
            raise FarmError(f"Nothing was written. {tests if attempt.problem.startswith('test ') else mend}")
        if not talk.confirm("Try again? With no, the job is written untried."):
            return None
        if job.run:
            job.setup = talk.ask(ASK_SETUP, "--setup", job.setup or "", str)
            if job.build:
                job.build = talk.ask("What builds it, untimed?", "--build", job.build, str)
            job.test = talk.ask(ASK_TEST, "--test", job.test or "", str)
            job.run = talk.ask("How is it measured?", "--run", job.run, required)


def ask_metric(interview: Interview, attempt: Attempt | None) -> None:
    job, hint, talk = interview.job, interview.hint, interview.talk
    if job.prompt or job.pattern:
        name = job.metric or "score"
        chosen = MetricChoice(name, (attempt and attempt.score) or 0, kind_by_name(name), job.pattern or "")
    elif attempt:
        chosen = _choose(interview, attempt)
    else:
        likely = hint.metric or (_own_figure(interview, None) if interview.runs_tests or job.cases else "score")
        question = f"What is the metric's name in the output? ({WALL_SECONDS} is the command's own time.)"
        name = job.metric or talk.ask(question, "--metric", likely, required)
        chosen = MetricChoice(name, 0, kind_by_name(name))
        job.same_output = bool(job.cases) and name in MEASURED
    job.metric, job.pattern = chosen.metric, chosen.pattern
    job.exclusive = chosen.kind in SPEEDS and chosen.metric not in MEASURED
    if attempt:
        case = " on one case" if job.cases else ""
        talk.say(f"It read {job.metric} = {figure(chosen.value)}{case}, in a trial of {duration(attempt.seconds)}.")
    if not (job.direction or job.prompt):
        known = hint.direction if job.metric == hint.metric else None
        better = {"min": "lower", "max": "higher"}.get(known or DIRECTIONS.get(chosen.kind, ""))
        job.direction = talk.ask(f"Is a lower or a higher {job.metric} better?", "--direction", better, direction)


def _choose(interview: Interview, attempt: Attempt) -> MetricChoice:
    """Also settles `same_output`."""
    job, goal = interview.job, interview.job.goal or ""
    printed = numbers_in(attempt, goal)
    own = [
        MetricChoice(name, attempt.metrics.get(name, 0), kind_by_name(name), "", line)
        for name, line in OWN_FIGURES.items()
    ]
    found = {one.metric: one for one in [*printed, *own]} | {one.metric: one for one in printed}
    saves = _own_figure(interview, attempt)
    # What a command prints for an input is its product, unless it varies, as a printed time does.
    steady = _keeps_output(interview, job.metric or saves) if job.cases and (job.metric or saves) in MEASURED else None
    meant = meant_by(goal, printed)
    if saves and (steady or not meant or (interview.runs_tests and not any(one.of_tool for one in meant))):
        meant = [found[saves]]
    elif interview.hint.metric in found.keys() - MEASURED:
        meant = [found[interview.hint.metric]]
    if job.metric and job.metric not in found:  # such as a sum over nested JSON
        if (named := _attempt(interview, replace(job, test=None))).score is None:
            raise FarmError(f"--metric: {named.problem}\nThese were found: {', '.join([*found][:MOST_LISTED])}.")
        return MetricChoice(job.metric, named.score, kind_by_name(job.metric))
    chosen = found[job.metric] if job.metric else _ask_which(interview, found, meant)
    if chosen in own and not interview.runs_tests:
        job.same_output = _keeps_output(interview, chosen.metric) if steady is None else steady
        if not (job.same_output or job.test or TEST_COMMAND.search(job.build or "")):
            raise FarmError(
                "Nothing would show that a change is still right, so one that does no work would win. Have the command "
                "print its result or write it to {output}, with times on stderr, or name the tests with --test."
            )
    return chosen


def _ask_which(interview: Interview, found: dict[str, MetricChoice], meant: list[MetricChoice]) -> MetricChoice:
    talk, likely = interview.talk, meant[0].metric if len(meant) == 1 else None
    listed = list(dict.fromkeys([*meant, *found.values()]))
    listed = [one for place, one in enumerate(listed) if place < MOST_LISTED or one.metric in MEASURED]
    choices = {str(place): one for place, one in enumerate(listed, 1)}
    if talk.asking or not likely:
        for place, one in choices.items():
            talk.say(f"{place:>4}. {one.metric} = {figure(one.value)}" + (f"  ({one.line})" if one.line else ""))

    def choice(answer: str) -> MetricChoice:
        if answer not in choices | found:
            raise ValueError(f"Give a name from the list, or its place: 1 to {len(listed)}.")
        return (choices | found)[answer]

    return talk.ask("Which number is the metric?", "--metric", likely, choice)


def _keeps_output(interview: Interview, metric: str | None) -> bool:
    """Whether the command has an output that stays the same from run to run."""
    talk, attempt = (
        interview.talk,
        _attempt(interview, replace(interview.job, metric=metric, same_output=True, test=None)),
    )
    for note in attempt.notes:
        talk.say(note)
    if attempt.score is None:
        talk.say(f"Candidates' output cannot be compared: {attempt.problem}")
    return attempt.score is not None and attempt.output_bytes > 0


def _own_figure(interview: Interview, attempt: Attempt | None) -> str | None:
    """The farm's own measure that fits the goal. Of the two times, CPU time is the steadier on a busy machine."""
    if is_mixed(goal := aim_of(interview.job.goal or "")):
        return None
    if re.search(r"\b(memory|ram)\b", goal, re.IGNORECASE):
        return MEMORY_MB
    if re.search(r"\bcpu\b", goal, re.IGNORECASE):
        return CPU_SECONDS
    if not (WANTS_SPEED.search(goal) or interview.hint.metric == WALL_SECONDS):
        return None
    if not attempt or interview.runs_tests or WAITING_COUNTS.search(goal):
        return WALL_SECONDS
    cores = attempt.metrics.get(CPU_SECONDS, 0) / attempt.metrics[WALL_SECONDS]
    waits, parallel = cores < _share_of_a_core() / 2, cores > 2
    return WALL_SECONDS if waits or parallel else CPU_SECONDS


def _share_of_a_core() -> float:
    """What a process that never waits is given, which on a busy machine is far from all of one."""
    start, used = time.monotonic(), time.process_time()
    while (elapsed := time.monotonic() - start) < 0.1:
        pass
    by_load = (os.cpu_count() or 1) / max(1, os.getloadavg()[0])  # for the trial, which ran a while ago
    return min(by_load, (time.process_time() - used) / elapsed)


def guard_tests(interview: Interview, attempt: Attempt | None) -> None:
    """Deleting tests is the fastest edit of all."""
    job, repo, talk = interview.job, interview.repo, interview.talk
    passed = (
        tests_passed(f"{attempt.stdout}\n{attempt.stderr}") if attempt and job.run and not job.same_output else None
    )
    editable = any(matches(job.edit or [], path) for path in repo.matching(*TESTS))
    if passed or (attempt is None and editable and interview.runs_tests):
        job.guards["tests_passed"] = ">= baseline"
        job.constraints.append("Do not delete, skip or weaken any test.")
        talk.say(f"{count(passed, 'test')} passed." if passed else "`farm check` shows if tests_passed can be read.")
    elif editable and (interview.runs_tests or TEST_COMMAND.search(job.build or "")):
        job.edit = [*(job.edit or []), *(f"!{pattern}" for pattern in repo.tests())]
        talk.say("No count of passing tests is read from this run, so the tests are closed to edits.")
