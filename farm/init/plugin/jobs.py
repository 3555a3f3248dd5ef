"""The job file for one plan, and its fixtures."""

import json
import re
from collections.abc import Callable
from os.path import relpath
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import tomlkit

from farm.gate.markdown import parse
from farm.init.plugin import arckit, uses
from farm.init.plugin.drafts import HELD_IN_TASKS, Requests, Rubric, Task
from farm.init.plugin.plans import JobPlan
from farm.job.file.load import parse_toml
from farm.job.scope import literal
from farm.job.spec import (
    DEFAULT_RUBRIC,
    VARIABLES_FILE,
    AcceptSpec,
    Criterion,
    EvaluateSpec,
    FixturesSpec,
    GateSpec,
    JobSpec,
    JudgeSpec,
    PluginSpec,
    ProposeSpec,
    SandboxSpec,
    StopSpec,
)
from farm.text import read_text
from farm.words import Split

MIN_DELTA, TARGET = 0.3, 9.5  # on the judge's scale of 1 to 10
JUDGES = 2  # a second verdict reads the cache, so it costs far less than a second trial
TRIGGER_TURNS = 3  # enough to look around before starting a skill


class PluginFixtures(NamedTuple):
    spec: FixturesSpec
    has_tasks: bool  # each fixture gives the request, as the variable `task`


def job_for(
    plan: JobPlan, repo: Path, found: PluginFixtures | None, draft: Rubric | None, model: str, stop: StopSpec
) -> JobSpec:
    home = PurePosixPath(plan.plugin.folder.relative_to(repo))
    started = {} if plan.runs.kind == "instructions" else {plan.runs.kind: plan.runs.name}
    runner = PluginSpec.model_validate(
        {"path": str(home), "hook": plan.hook, "model": model, "arguments": _arguments(plan, found), **started}
    )
    # CLAUDE.md is often a link to AGENTS.md, and a candidate can edit only the file behind a link.
    files = [(plan.plugin.folder / path).resolve().relative_to(repo).as_posix() for path in plan.edit]
    purpose = plan.writes_as.settings.get("description", "").strip().partition("\n")[0]
    goal = f"Improve the {plan.subject}, for better work from {plan.runs.name}: {purpose}".removesuffix(": ")
    constraints = "Make one small change that would help on any task, and keep the safeguards."
    if plan.trigger:
        goal = f"The model starts the skill {runner.skill} on the requests that call for it, and on no others."
        constraints = "Change only the description in the front matter. Say when to use it; quote no requests."
        runner = runner.model_copy(update={"trigger": True, "max_turns": TRIGGER_TURNS})
        evaluate = EvaluateSpec(runner="plugin", plugin=runner)
    else:
        evaluate = _judged(plan, runner, draft, purpose, files[0])
        stop = stop.model_copy(update={"target": TARGET if stop.target is None else stop.target})
    return JobSpec(
        name=plan.name,
        goal=draft.goal if draft else goal,
        constraints=constraints,
        edit=[literal(path) for path in files],
        fixtures=found.spec if found else FixturesSpec(),
        evaluate=evaluate,
        propose=ProposeSpec(model=model),
        # A hook or an agent that no fixture calls on could be emptied at no loss, so those are not simplified.
        accept=AcceptSpec(simplify=plan.edit == [plan.runs.path], min_delta=0 if plan.trigger else MIN_DELTA),
        stop=stop,
        sandbox=SandboxSpec(network=not plan.trigger and uses.needs_network(plan.plugin, plan.runs)),
    )


def job_text(job: JobSpec, author: str | None) -> str:
    """Defaults are left out, but for those that a user named or is likely to change."""
    tables = job.model_dump(exclude_defaults=True)
    assert job.evaluate.plugin
    tables["evaluate"]["plugin"]["model"] = job.evaluate.plugin.model
    tables["stop"] = job.stop.model_dump(exclude_unset=True, exclude_none=True) | {"usd": job.stop.usd}
    credit = f"# A model ({author}) wrote the goal and the rubric. They decide what counts as better.\n"
    return (credit if author else "") + tomlkit.dumps(tables)


def _judged(plan: JobPlan, runner: PluginSpec, draft: Rubric | None, purpose: str, edited: str) -> EvaluateSpec:
    plugin, command, home = plan.plugin, plan.writes_as, PurePosixPath(runner.path)
    doc_type = _doc_type(plan)
    templates = uses.templates(plugin, command)
    # With several templates and no declared document, it is unknown which file follows which.
    template = templates[0] if templates and (doc_type or len(templates) == 1) else None
    template_path = str(home / template) if template else None
    gate = GateSpec(template=template_path) if template else None
    if doc_type:
        optional = arckit.optional_sections(parse(read_text(plugin.folder / template))) if template else []
        gate = GateSpec(preset="arckit", files=[arckit.own_file(doc_type)], template=template_path, optional=optional)
    runner = runner.model_copy(
        update={
            "answers": uses.answers(command),
            "omit": arckit.omitted(doc_type) if doc_type else [],
            "outputs": ["projects/**/*.md", "ARC-*.md"] if doc_type else [],
            "disallowed_tools": uses.unused_tools(plugin, plan.runs) if plan.edit == [plan.runs.path] else [],
        }
    )
    references = [template_path] if template_path else []
    if draft:
        rubric = {each.name: Criterion(weight=each.weight, description=each.description) for each in draft.rubric}
    else:
        rubric = _plain_rubric(purpose, template_path)
        if command.kind == "instructions":  # they have no description to say what is wanted
            references.append(edited)
    judge = JudgeSpec(model=runner.model, rubric=rubric, references=references, judges=JUDGES)
    return EvaluateSpec(runner="plugin", plugin=runner, gate=gate, judge=judge)


def _doc_type(plan: JobPlan) -> str | None:
    return arckit.doc_type(plan.writes_as) if arckit.is_arckit(plan.plugin) else None


def _arguments(plan: JobPlan, found: PluginFixtures | None) -> str:
    if plan.trigger:
        return f"{{{QUERY}}}"
    if found and found.has_tasks:
        return f"{{{TASK}}}"
    kind = plan.runs.kind
    if _doc_type(plan):
        arguments = arckit.arguments(plan.writes_as)
        return f"Do your work on project {arguments}." if kind == "agent" else arguments
    if kind == "instructions":
        return "Make one small, useful change to this project, and say what you did."
    if kind == "command":
        return ""
    return "Do your work on the project in this folder." if found else "Make up a typical request, and carry it out."


def _plain_rubric(purpose: str, template: str | None) -> dict[str, Criterion]:
    """What can be said without a model."""
    filled = f"Each section of {template} is filled with substance." if template else "Nothing asked for is missing."
    return {
        "purpose": Criterion(weight=2, description=f"It does what it is for: {purpose or 'what the input asks.'}"),
        "correctness": Criterion(description="All that it states or does is right, and follows from the input."),
        "completeness": Criterion(description=filled),
        **{name: DEFAULT_RUBRIC[name] for name in ("specificity", "actionability")},
    }


# The fixtures of a plugin's job: the user's own, ArcKit's sample projects, or tasks that a model wrote.

TASK, QUERY, SHOULD_TRIGGER = "task", "query", "should_trigger"


def own_fixtures(plan: JobPlan, folder: Path) -> Path:
    """Where the fixtures of this job alone are kept."""
    return folder / "tasks" / (f"{plan.name}.jsonl" if plan.trigger else plan.name)


def find_fixtures(plan: JobPlan, repo: Path, folder: Path, say: Callable[[str], None]) -> PluginFixtures | None:
    own, shared = own_fixtures(plan, folder), folder / "fixtures"
    if plan.trigger:
        table = FixturesSpec(all=str(own.relative_to(repo)), expected=SHOULD_TRIGGER)
        return PluginFixtures(table, has_tasks=False) if own.is_file() else None
    # A project is enough for a command. ArcKit's skills and a repo's instructions must be asked something.
    is_arckit = arckit.is_arckit(plan.plugin)
    needs_tasks = plan.runs.kind == "instructions" or (is_arckit and plan.runs.kind == "skill")
    if is_arckit and not needs_tasks and not (shared / Split.HELD_IN).is_dir():
        arckit.write_fixtures(shared)
        say(f"Wrote fictional projects to {relpath(shared)}. Add your own to its held_in and held_out folders.")
    for place in (own, shared, plan.plugin.folder / "fixtures", repo / "fixtures"):
        splits = [split for split in Split if (place / split).is_dir()]
        if Split.HELD_IN not in splits:
            continue
        fixtures = [path for split in splits for path in (place / split).iterdir() if not path.name.startswith(".")]
        has_tasks = bool(fixtures) and all(map(_gives_a_task, fixtures))
        if has_tasks or not needs_tasks:
            globs = {split: f"{place.relative_to(repo) / split}/*" for split in splits}
            return PluginFixtures(FixturesSpec.model_validate(globs), has_tasks)
    return None


def write_tasks(place: Path, tasks: list[Task]) -> None:
    for number, task in enumerate(tasks, 1):
        name = "-".join([str(number), *re.findall(r"\w{1,20}", task.request.lower())[:4]])
        fixture = place / (Split.HELD_IN if number <= HELD_IN_TASKS else Split.HELD_OUT) / name
        files = {file.path: file.content for file in task.files} | {VARIABLES_FILE: tomlkit.dumps({TASK: task.request})}
        for path, content in files.items():
            (fixture / path).parent.mkdir(parents=True, exist_ok=True)
            (fixture / path).write_text(content, encoding="utf-8")


def write_requests(table: Path, requests: Requests) -> None:
    answers = dict.fromkeys(requests.should_trigger, True) | dict.fromkeys(requests.should_not_trigger, False)
    rows = [json.dumps({QUERY: query, SHOULD_TRIGGER: answer}, ensure_ascii=False) for query, answer in answers.items()]
    table.parent.mkdir(parents=True, exist_ok=True)
    table.write_text("".join(f"{row}\n" for row in rows), encoding="utf-8")


def _gives_a_task(fixture: Path) -> bool:
    return (fixture / VARIABLES_FILE).is_file() and TASK in parse_toml(fixture / VARIABLES_FILE)
