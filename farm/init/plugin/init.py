"""`farm init` for a plugin: one job file for each command, agent, skill, hook or instruction file that is named."""

import shlex
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from os.path import relpath
from pathlib import Path

from farm.errors import Cancelled, FarmError, Outage, OverBudget
from farm.init.baseline import run_baseline
from farm.init.plugin.drafts import Drafter, NoDraft, Requests, Rubric, RubricAndTasks
from farm.init.plugin.fixtures import (
    QUERY,
    SHOULD_TRIGGER,
    TASK,
    find_fixtures,
    own_fixtures,
    write_requests,
    write_tasks,
)
from farm.init.plugin.jobs import job_for, job_text
from farm.init.plugin.plans import JobPlan, Skip, plan_group
from farm.init.plugin.targets import parse_targets
from farm.job.file.load import load_job
from farm.job.fixtures.load import load_fixtures
from farm.job.forecast import forecast
from farm.job.spec import DEFAULT_MODEL, VARIABLES_FILE, JobSpec, StopSpec
from farm.model.providers import provider_of
from farm.text import count, dollars, figure, one_line
from farm.words import Split

Say = Callable[[str], None]
JOBS_FOLDER = "farm-jobs"
CALLS_AT_ONCE = 8


def init_plugin(
    repo: Path,
    targets: list[str],
    *,
    say: Say,
    stop: StopSpec | None = None,
    trial_usd: float | None = None,
    trying: bool = True,
    model: str | None = None,
    sandbox: str = "auto",
    force: bool = False,
) -> list[Path]:
    """Writes the job files, and returns them. Without `trial_usd`, one trial is run to learn its cost."""
    repo, model = repo.resolve(), model or DEFAULT_MODEL
    folder, stop = repo / JOBS_FOLDER, (stop or StopSpec()).model_copy(update={"shared": True})
    plans = {folder / f"{plan.name}.toml": plan for plan in _plans(repo, targets, say)}
    new = {path: plan for path, plan in plans.items() if force or not path.exists()}
    if len(new) < len(plans):
        say(f"Kept as they are (--force replaces them): {', '.join(path.name for path in plans if path not in new)}.")

    def job(plan: JobPlan, rubric: Rubric | None) -> JobSpec:
        return job_for(plan, repo, find_fixtures(plan, repo, folder, say), rubric, model, stop)

    lacking = [plan for plan in new.values() if not find_fixtures(plan, repo, folder, say)]
    asking = [plan for plan in new.values() if not plan.trigger or plan in lacking]
    rubrics = _draft(asking, lacking, folder, Drafter(job(asking[0], None), say), say) if asking else {}
    lacking = [plan for plan in lacking if not find_fixtures(plan, repo, folder, say)]
    _ask_for_fixtures(lacking, folder, say)
    jobs: dict[Path, JobSpec] = {}
    for path, plan in new.items():
        if plan.trigger and plan in lacking:
            continue
        jobs[path] = job(plan, rubrics.get(plan.name))
        folder.mkdir(exist_ok=True)
        path.write_text(job_text(jobs[path], model if plan.name in rubrics else None), encoding="utf-8")
        say(f"Wrote {relpath(path)}" + (f", which runs {plan.runs.name}" if plan.edit[0] != plan.runs.path else ""))
    if not (files := [path for path in plans if path.exists()]):
        raise FarmError("No job was written.")
    if online := [job.name for job in jobs.values() if job.sandbox.network]:
        say(f"These need the network, and their job files allow it: {', '.join(online)}.")
    if jobs and trying and trial_usd is None:
        trial_usd = _trial_cost(jobs, sandbox, say)
    _advise(files, stop.usd, trial_usd, say)
    return list(jobs)


def _plans(repo: Path, targets: list[str], say: Say) -> list[JobPlan]:
    asked = parse_targets(targets)
    outcomes = [outcome for group in asked.groups for outcome in plan_group(repo, asked.plugin, group)]
    for skip in outcomes:
        if isinstance(skip, Skip):
            say(f"Skipped the {skip.subject}: {skip.reason}.")
    if not (plans := [outcome for outcome in outcomes if isinstance(outcome, JobPlan)]):
        raise FarmError("There is nothing to optimise among those parts.")
    return plans


def _draft(plans: list[JobPlan], lacking: list[JobPlan], folder: Path, drafter: Drafter, say: Say) -> dict[str, Rubric]:
    """Has the model write each job's rubric, and the fixtures that are `lacking`. Gives the rubrics by job."""
    model = drafter.spec.propose.model or DEFAULT_MODEL
    if not provider_of(model).is_configured:
        say(f"No key is set for {model}, so goals and rubrics are made from each part's description.")
        return {}
    rubrics: dict[str, Rubric] = {}
    problems: list[str] = []
    written: list[JobPlan] = []

    def draft(plan: JobPlan) -> None:
        try:
            if plan.trigger:
                write_requests(own_fixtures(plan, folder), drafter.draft(plan, Requests))
            elif plan in lacking:
                rubrics[plan.name] = whole = drafter.draft(plan, RubricAndTasks)
                write_tasks(own_fixtures(plan, folder), whole.tasks)
            else:
                rubrics[plan.name] = drafter.draft(plan, Rubric)
            written.append(plan)
        except NoDraft as why:
            problems.append(f"The model wrote nothing usable for {plan.name} ({why})")
        except (FarmError, Outage, OverBudget) as why:
            drafter.cancelled.set()
            problems.append(f"The model was not asked further: {str(why).rstrip('.')}")
        except Cancelled:
            pass

    say(f"Asking {model} to draft {count(len(plans), 'job')}.")
    with ThreadPoolExecutor(CALLS_AT_ONCE) as pool:
        try:
            list(pool.map(draft, plans))
        finally:
            drafter.cancelled.set()  # so that Ctrl-C does not wait for, and pay for, the rest
    for problem in dict.fromkeys(problems):
        say(f"{one_line(problem)}. A plain rubric stands in.")
    what = [f"the goal and rubric of {count(len(rubrics), 'job')}"] if rubrics else []
    what += [f"the tasks in {relpath(folder / 'tasks')}"] if any(plan in lacking for plan in written) else []
    if what:
        say(f"A model wrote {' and '.join(what)}, for {dollars(drafter.spent_usd)}. Read them before you run a job.")
    return rubrics


def _ask_for_fixtures(plans: list[JobPlan], folder: Path, say: Say) -> None:
    for plan in plans:
        if plan.trigger:
            place, row = relpath(own_fixtures(plan, folder)), f'{{"{QUERY}": "…", "{SHOULD_TRIGGER}": true}}'
            say(f"Skipped the {plan.subject}: it needs requests. Put them in {place}, one a line, as {row}.")
    if names := [plan.name for plan in plans if not plan.trigger]:
        say(
            f"No fixtures, so nothing is held out, for: {', '.join(names)}. Put a folder for each task in "
            f'{relpath(folder)}/tasks/JOB/held_in and held_out, with {TASK} = "…" in its {VARIABLES_FILE}, and run '
            "this again with --force."
        )


def _trial_cost(jobs: dict[Path, JobSpec], sandbox: str, say: Say) -> float | None:
    """What was billed, with every turn and all thinking. One trial stands for all the jobs, as each costs money."""
    path = min(jobs, key=lambda path: jobs[path].sandbox.network)
    say(f"Running one trial of {jobs[path].name} to learn its cost (--no-try skips this).")
    trial = run_baseline(path, sandbox)
    if trial.score is None:  # one that stops early costs less than a whole one
        say(f"The trial gave no score, and cost {dollars(trial.cost_usd)}. {one_line(trial.problem)}")
        return None
    turns = count(int(trial.metrics.get("turns", 1)), "turn")
    say(f"The trial scored {figure(trial.score)} and cost {dollars(trial.cost_usd)}, in {turns}.")
    return trial.cost_usd


def _advise(files: list[Path], cap_usd: float, trial_usd: float | None, say: Say) -> None:
    """Names only as many jobs as the cap can take to a proof. More would spend it all on their baselines."""
    names, affordable = [shlex.quote(relpath(path)) for path in files], 1
    shared = ", which all that you start together share" if len(files) > 1 else ""
    say(f"{count(len(files), 'job')}, with a cap of {dollars(cap_usd)}{shared}.")
    if trial_usd is not None:
        first, second = _job_costs(load_job(files[0]), trial_usd)
        affordable = int(cap_usd // first) if first else len(files)
        say(
            f"At {dollars(trial_usd)} a trial, measuring a job's baseline and proving its first candidate takes about "
            f"{dollars(first)}, and each further candidate {dollars(second - first)}."
        )
        if not affordable:
            say("The cap is too small for that. Raise stop.usd in the job file, or run this with --force and --usd.")
        elif affordable < len(files):
            say(f"The cap pays for {count(affordable, 'job')}. To run more at once, give `farm run` a larger --usd.")
    say(f"Next: farm run {' '.join(names[: max(affordable, 1)])}")


def _job_costs(job: JobSpec, trial_usd: float) -> list[float]:
    """With one candidate, and with two."""
    drafts = load_fixtures(job, [Path(job.repo)], lambda _: None).members
    held_in = sum(draft.split == Split.HELD_IN for draft in drafts)
    scores = [[0.0], [1.0]] if job.evaluate.plugin and job.evaluate.plugin.trigger else []  # pass or fail
    return [forecast(scores, held_in, 0, trial_usd, candidates, 1).usd for candidates in (1, 2)]
