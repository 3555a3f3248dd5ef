"""For each target: what a trial runs and what a candidate may edit, or why there is no job."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path, PurePosixPath
from typing import NamedTuple, cast

from farm.errors import FarmError
from farm.init.plugin import arckit, uses
from farm.init.plugin.targets import EVERY, TargetGroup
from farm.job.plugin.hooks import HookEntry
from farm.job.plugin.parts import PROJECT_FOLDER, Part, PartKind, Plugin, find_plugins
from farm.job.spec import HOOKS_FILE

HARNESS = ("hooks", "config")
UNATTENDED_EVENTS = {
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "Stop",
    "SubagentStart",
    "SubagentStop",
}


@dataclass(frozen=True, slots=True)
class JobPlan:
    plugin: Plugin
    name: str
    subject: str  # what is optimised, in words
    runs: Part
    edit: list[PurePosixPath]  # in the plugin
    writes_as: Part  # the command whose arguments, template and document the run has
    hook: str | None = None  # set where the other hooks' entries must stay as they are
    trigger: bool = False


class Skip(NamedTuple):
    subject: str
    reason: str


def plan_group(repo: Path, plugin_name: str, group: TargetGroup) -> Iterator[JobPlan | Skip]:
    if group.kind == "instructions":
        outcomes: Iterable[JobPlan | Skip] = [_plan_instructions(repo, name) for name in group.names]
    else:
        plugins = _ranked(repo, plugin_name, group.kind)
        outcomes = (outcome for name in group.names for outcome in _plan_named(plugins, group, name))
    for outcome in outcomes:
        yield replace(outcome, name=re.sub(r"[^\w.-]", "-", outcome.name)) if isinstance(outcome, JobPlan) else outcome


def _ranked(repo: Path, name: str, kind: str) -> list[Plugin]:
    """The declared plugins, from the one with the most parts of this kind; then the repo itself."""
    declared = [Plugin.at(repo, path) for path in find_plugins(repo)]
    declared.sort(key=lambda plugin: -len(plugin.parts("command" if kind == "hook" else cast(PartKind, kind))))
    plugins = declared if any(plugin.folder == repo for plugin in declared) else [*declared, Plugin.at(repo, ".")]
    if not (named := [plugin for plugin in plugins if name in ("", plugin.name)]):
        raise FarmError(
            f"This repo has no plugin {name}. It has: {', '.join(each.name for each in declared) or 'none'}."
        )
    return named


def _plan_named(plugins: list[Plugin], group: TargetGroup, name: str) -> Iterator[JobPlan | Skip]:
    """Takes the first plugin that has the name."""
    full, kind = group.mode == "full", group.kind
    known: list[str] = []
    if (kind, name) == ("command", EVERY) and not any(plugin.parts("command") for plugin in plugins):
        kind = "skill"
    for plugin in plugins:
        via = plugin.find("command", group.via) if group.via else None
        if kind == "hook":
            hooks = uses.hooks(plugin)
            found = [entries for stem, entries in hooks.items() if name == EVERY or stem == PurePosixPath(name).stem]
            outcomes = [_plan_hook(plugin, entries, via, full) for entries in found]
        else:
            outcomes = [
                _plan_part(plugin, part, via, group.mode) for part in _parts(plugin, cast(PartKind, kind), name)
            ]
        if outcomes and group.via and not via:
            raise _unknown("command", group.via, plugin.parts("command"))
        if outcomes:
            yield from outcomes
            return
        known += hooks if kind == "hook" else plugin.parts(cast(PartKind, kind))
    raise _unknown(group.kind, name, known)


def _parts(plugin: Plugin, kind: PartKind, name: str) -> list[Part]:
    """`all` leaves out what a plugin's repo keeps in .claude/ for its own developers."""
    if name == EVERY:
        parts = list(plugin.parts(kind).values())
        return [part for part in parts if not part.in_project] or parts
    part = plugin.find(kind, name) or plugin.find(kind, name.removesuffix(".md"))
    return [part] if part else []


def _plan_part(plugin: Plugin, part: Part, via: Part | None, mode: str) -> JobPlan | Skip:
    if mode == "trigger":
        return _plan_trigger(plugin, part)
    if part.kind == "agent":
        return _plan_agent(plugin, part, via, mode == "full")
    return _plan_prompt(plugin, part, mode == "full")


def _plan_prompt(plugin: Plugin, part: Part, full: bool) -> JobPlan | Skip:
    subject = f"{part.kind} {part.name}"
    if part.kind == "command" and arckit.is_arckit(plugin) and not arckit.doc_type(part):
        return Skip(subject, "it is a utility that writes no ArcKit document to score")
    if not full and (reason := uses.too_short(plugin, part)):
        return Skip(subject, reason)
    name = part.name if part.kind == "command" else f"skill-{part.name}"
    return _with_harness(JobPlan(plugin, name, subject, part, [part.path], part), full)


def _plan_trigger(plugin: Plugin, skill: Part) -> JobPlan | Skip:
    subject = f"trigger of {skill.name}"
    if skill.settings.get("disable-model-invocation") == "true":
        return Skip(subject, "its front matter lets only the user start it")
    return JobPlan(plugin, f"trigger-{skill.name}", subject, skill, [skill.path], skill, trigger=True)


def _plan_instructions(repo: Path, name: str) -> JobPlan:
    """The trials of a CLAUDE.md in a subfolder work in that folder."""
    file = Path(name).absolute()
    folder = (file.parents[1] if file.parent.name == PROJECT_FOLDER else file.parent).resolve()
    plugin = Plugin.at(repo, folder.relative_to(repo).as_posix()) if folder.is_relative_to(repo) else None
    parts = plugin.parts("instructions").values() if plugin and file.is_file() else ()
    if not (plugin and (part := next((each for each in parts if file.samefile(folder / each.path)), None))):
        raise FarmError(f"This repo has no file {name} that the CLI would load.")
    inside = (folder / part.path).relative_to(repo)
    job = "-".join(inside.parts).lower().replace(".", "-").strip("-")
    return JobPlan(plugin, job, f"instructions in {inside}", part, [part.path], part)


def _plan_agent(plugin: Plugin, agent: Part, via: Part | None, full: bool) -> JobPlan | Skip:
    short = agent.name.removeprefix(f"{plugin.name}-")
    subject = f"agent {agent.name}"
    namesake = plugin.find("command", short)
    if not via and agent.settings.get("subagent") == "true":  # it works only on what a command hands it
        callers = [each for each in _commands(plugin) if agent.name in each.body]
        via = max(callers, key=lambda each: short.startswith(each.name), default=None)
        if not via:
            return Skip(subject, "it is a subagent that no command starts; name one with via:COMMAND")
    return _with_harness(
        JobPlan(plugin, f"agent-{short}", subject, via or agent, [agent.path], via or namesake or agent), full
    )


def _plan_hook(plugin: Plugin, entries: list[HookEntry], via: Part | None, full: bool) -> JobPlan | Skip:
    name = entries[0].name
    subject = f"hook {name}"
    if not via and not UNATTENDED_EVENTS & {entry.event for entry in entries}:
        return Skip(subject, f"its event, {entries[0].event}, does not come up in an unattended run")
    command = via or _command_that_fires(plugin, entries)
    if not command:
        return Skip(subject, "no command with work to score fires it; name one with via:COMMAND")
    edit = [*dict.fromkeys(PurePosixPath(entry.script) for entry in entries), HOOKS_FILE]
    return _with_harness(JobPlan(plugin, f"hook-{name}", subject, command, edit, command, hook=name), full)


def _command_that_fires(plugin: Plugin, entries: list[HookEntry]) -> Part | None:
    """A command that a matcher names; else one that the hook is named after; else one that works offline."""
    commands = _commands(plugin)
    if all(entry.matcher.startswith("/") for entry in entries):
        named = [plugin.find("command", entry.matcher) for entry in entries]
        return next((command for command in named if command in commands), None)
    words = entries[0].name.split("-")
    for_agents = all(entry.matcher in ("Agent", "Task") or entry.event.startswith("Subagent") for entry in entries)
    return min(
        (command for command in commands if not for_agents or uses.agents(plugin, command)),
        key=lambda each: (each.name not in words, uses.needs_network(plugin, each), each.name != "requirements"),
        default=None,
    )


def _commands(plugin: Plugin) -> list[Part]:
    return [each for each in plugin.parts("command").values() if arckit.doc_type(each) or not arckit.is_arckit(plugin)]


def _with_harness(plan: JobPlan, full: bool) -> JobPlan:
    plugin = plan.plugin
    if not full:
        return plan
    parts = [plan.runs, *uses.agents(plugin, plan.runs)]
    edit = [
        *(path for path in plan.edit if path.parts[0] not in HARNESS),
        *(part.path.parent if part.kind == "skill" else part.path for part in parts),
        *(path for part in parts for path in uses.templates(plugin, part)),
        *(PurePosixPath(folder) for folder in HARNESS if (plugin.folder / folder).is_dir()),
    ]
    subject = f"{plan.subject} and its harness"
    return replace(plan, name=f"{plan.name}-full", subject=subject, edit=list(dict.fromkeys(edit)), hook=None)


def _unknown(kind: str, name: str, known: Iterable[str]) -> FarmError:
    names = list(dict.fromkeys(known))
    near = get_close_matches(name, names, n=1)
    advice = f"Did you mean {near[0]}?" if near else f"It has: {', '.join(names) or 'none'}."
    return FarmError(f"This repo has no {kind}{'' if name == EVERY else f' {name}'}. {advice}")
