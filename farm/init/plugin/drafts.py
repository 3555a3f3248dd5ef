"""What a model writes for a job from a part's own text: a goal, a rubric and tasks, or requests for a trigger."""

import threading
import time
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, Field, ValidationError, field_validator

from farm.errors import OverBudget
from farm.git.command import git, nul_separated
from farm.init.plugin import uses
from farm.init.plugin.plans import JobPlan
from farm.job.file.rules import PLUGIN_METRICS
from farm.job.spec import DEFAULT_RUBRIC, VARIABLES_FILE, CallSpec, JobSpec, Text
from farm.model.caller import Caller
from farm.model.chat import ask, describe_errors, tool
from farm.templates import templates
from farm.text import read_text
from farm.words import MODEL_USAGE

HELD_IN_TASKS, HELD_OUT_TASKS = 3, 2
TASKS = HELD_IN_TASKS + HELD_OUT_TASKS
REQUESTS = 20  # of each kind, for a trigger job
LONGEST_FILE = 60_000  # characters that the model is shown
MOST_LISTED = 300
TRIES = 2
COMMON_NAMES = ("correctness", *DEFAULT_RUBRIC)  # jobs share a change only if their weaknesses have one name
TRIAL_METRICS = ("score", *PLUGIN_METRICS, *MODEL_USAGE)


def _plain_path(path: str) -> str:
    parts = PurePosixPath(path).parts
    if not parts or parts[0] in ("/", VARIABLES_FILE) or {"..", ".git"} & set(parts) or not path.isprintable():
        raise ValueError("give a plain path inside the project")
    return "/".join(parts)


class Dimension(BaseModel):
    name: str = Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")
    description: Text
    weight: int = Field(default=1, ge=1, le=3)


class File(BaseModel):
    path: Annotated[str, Field(max_length=200), AfterValidator(_plain_path)]
    content: str


class Task(BaseModel):
    request: Text
    files: list[File] = []

    @field_validator("files")
    @classmethod
    def _no_file_is_a_folder(cls, files: list[File]) -> list[File]:
        if any(other.path.startswith(f"{file.path}/") for file in files for other in files):
            raise ValueError("one path is both a file and a folder")
        return files


class Rubric(BaseModel):
    """Give the goal and the rubric."""

    goal: Text
    rubric: list[Dimension] = Field(min_length=3, max_length=5)

    @field_validator("rubric")
    @classmethod
    def _names_are_free(cls, rubric: list[Dimension]) -> list[Dimension]:
        if len({each.name for each in rubric} - set(TRIAL_METRICS)) < len(rubric):
            raise ValueError(f"each name must be its own, and none of {', '.join(TRIAL_METRICS)}")
        return rubric


class RubricAndTasks(Rubric):
    """Give the goal, the rubric and the tasks."""

    tasks: list[Task] = Field(min_length=TASKS, max_length=2 * TASKS)

    @field_validator("tasks")
    @classmethod
    def _tasks_differ(cls, tasks: list[Task]) -> list[Task]:
        if len({task.request for task in tasks}) < len(tasks):
            raise ValueError("each task needs a request of its own")
        return tasks[:TASKS]


class Requests(BaseModel):
    """Give the requests."""

    should_trigger: list[Text] = Field(min_length=REQUESTS // 2)
    should_not_trigger: list[Text] = Field(min_length=REQUESTS // 2)


Draft = TypeVar("Draft", bound=BaseModel)


class NoDraft(Exception):
    """The model's answers for one job could not be used."""


class Drafter:
    """Asks the model, and is the payer and the meter of its calls: no job is stored yet. Threads may share one."""

    def __init__(self, spec: JobSpec, say: Callable[[str], None]) -> None:
        self.spec, self.meter, self.cancelled = spec, self, threading.Event()
        self.spent_usd = self._reserved_usd = self._cool_until = 0.0
        self._money = threading.Condition()
        self._say = say

    def draft(self, plan: JobPlan, answer: type[Draft]) -> Draft:
        messages, why = [{"role": "user", "content": _prompt(plan, answer)}], ""
        settings = CallSpec(model=self.spec.propose.model)
        for _ in range(TRIES):
            reply = ask(Caller(self), settings, {"tools": [tool("draft", answer)], "messages": messages})
            if reply.problem:
                why = reply.problem
                continue
            try:
                return answer.model_validate(next(iter(reply.arguments("draft", next(iter(answer.model_fields)))), {}))
            except ValidationError as error:
                why = describe_errors(error)
            messages = [*messages, *reply.corrected(f"That was not taken: {why}. Call `draft` again.")]
        raise NoDraft(why)

    def reserve(self, usd: float, cancelled: threading.Event) -> float:
        cap = self.spec.stop.usd
        with self._money:
            self._money.wait_for(lambda: self._reserved_usd < 1e-9 or self.spent_usd + self._reserved_usd + usd <= cap)
            if self.spent_usd + usd > cap:
                raise OverBudget(f"its next call could pass the cap of ${cap:.2f}")
            self._reserved_usd += usd
        return usd

    def settle(self, reserved: float, usd: float) -> None:
        with self._money:
            self._reserved_usd -= reserved
            self.spent_usd += usd
            self._money.notify_all()

    def cool_down(self, seconds: float) -> None:
        self._cool_until = max(self._cool_until, time.monotonic() + seconds)

    def wait_for_rate_limit(self, cancelled: threading.Event) -> None:
        cancelled.wait(self._cool_until - time.monotonic())

    def report_delay(self, why: str) -> None:
        if why:
            self._say(f"Waiting for {why}")


def _prompt(plan: JobPlan, answer: type[BaseModel]) -> str:
    plugin = plan.plugin
    paths = [plan.runs.path, plan.writes_as.path, *uses.templates(plugin, plan.writes_as)[:1]]
    files = {path: read_text(plugin.folder / path)[:LONGEST_FILE] for path in paths}
    listing = nul_separated(git(plugin.folder, "ls-files", "-z", user=True)) if plan.runs.in_project else []
    return (
        templates("farm.init.plugin")
        .get_template("draft.j2")
        .render(
            subject=f"{plan.runs.kind} {plan.runs.name}",
            files=files,
            common_names=COMMON_NAMES,
            trigger=answer is Requests,
            requests=REQUESTS,
            tasks=TASKS if answer is RubricAndTasks else 0,
            listing="\n".join(sorted(listing, key=lambda path: path.count("/"))[:MOST_LISTED]),
        )
    )
