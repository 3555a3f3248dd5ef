"""The fixtures of a plugin's job: the user's own, ArcKit's sample projects, or tasks that a model wrote."""

import json
import re
from collections.abc import Callable
from os.path import relpath
from pathlib import Path
from typing import NamedTuple

import tomlkit

from farm.init.plugin import arckit
from farm.init.plugin.drafts import HELD_IN_TASKS, Requests, Task
from farm.init.plugin.plans import JobPlan
from farm.job.file.load import parse_toml
from farm.job.spec import (
    VARIABLES_FILE,
    FixturesSpec,
)
from farm.words import Split

TASK, QUERY, SHOULD_TRIGGER = "task", "query", "should_trigger"


class PluginFixtures(NamedTuple):
    spec: FixturesSpec
    has_tasks: bool  # each fixture gives the request, as the variable `task`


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
