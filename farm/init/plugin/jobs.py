"""The job file for one plan."""

from pathlib import Path, PurePosixPath

import tomlkit

from farm.gate.markdown import parse
from farm.init.plugin import arckit, uses
from farm.init.plugin.drafts import Rubric
from farm.init.plugin.fixtures import QUERY, TASK, PluginFixtures
from farm.init.plugin.plans import JobPlan
from farm.job.scope import literal
from farm.job.spec import (
    DEFAULT_RUBRIC,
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

MIN_DELTA, TARGET = 0.3, 9.5  # on the judge's scale of 1 to 10
JUDGES = 2  # a second verdict reads the cache, so it costs far less than a second trial
TRIGGER_TURNS = 3  # enough to look around before starting a skill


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
