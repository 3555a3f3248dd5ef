"""The job file as typed settings: one class for each of its tables."""

import re
from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from farm.job.file.values import parse_guard, parse_mount, parse_size
from farm.job.limits import FREE_CANDIDATES, MOST_CANDIDATES, PLATEAU
from farm.words import MEASURED, MODEL_USAGE, WALL_SECONDS, is_maximised


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


LEAST_MEMORY = 16 << 20


class SandboxSpec(Section):
    image: str | None = Field(None, min_length=1)
    network: bool = False
    memory: str | None = None  # default: half of the worker's
    disk: str | None = None  # that one command may write; default: half of what is free
    processes: int = Field(2048, ge=8)  # threads count too
    cpus: float | None = Field(None, ge=0.01)
    gpus: int = Field(0, ge=0)
    env: list[str] = []
    mounts: list[str] = []
    labels: list[str] = []

    @field_validator("memory")
    @classmethod
    def _memory_is_a_size(cls, memory: str | None) -> str | None:
        if memory is not None and parse_size(memory) < LEAST_MEMORY:
            raise ValueError(f'"{memory}" is too little to start a command in; give at least "16m"')
        return memory

    @field_validator("disk")
    @classmethod
    def _disk_is_a_size(cls, disk: str | None) -> str | None:
        if disk is not None and not parse_size(disk):
            raise ValueError(f'"{disk}" leaves no room; give a size such as "10g"')
        return disk

    @field_validator("env")
    @classmethod
    def _env_holds_names(cls, names: list[str]) -> list[str]:
        if not all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) for name in names):
            raise ValueError('list only the names of variables, such as "HF_TOKEN"; their values come from the worker')
        return names

    @field_validator("mounts")
    @classmethod
    def _mounts_parse(cls, mounts: list[str]) -> list[str]:
        for mount in mounts:
            parse_mount(mount)
        return mounts


DEFAULT_MODEL = "claude-sonnet-5-6"
MOST_TOKENS = 200_000  # of one reply; above what any model writes

Text = Annotated[str, Field(pattern=r"\S")]


class CallSpec(Section):
    """How a model is called."""

    model: Text | None = None
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    max_tokens: int = Field(default=16_000, ge=1, le=MOST_TOKENS)


class ProposeSpec(CallSpec):
    fallbacks: list[Text] = []  # tried in order while `model` is overloaded
    turns: int = Field(default=30, ge=1)
    tools: bool = True  # false: the model writes the one editable file anew
    shell_seconds: float = Field(default=600, ge=0)  # for all the commands of one proposal; 0: no shell
    usd: float | None = Field(default=None, gt=0)  # past this a proposal must finish; default: a tenth of stop.usd
    command: Text | None = None
    timeout: float = Field(default=3600, gt=0)
    network: bool | None = None  # default: as in [sandbox]
    gateway: bool | None = None  # default: where the worker has a key or a base URL

    @model_validator(mode="after")
    def _one_proposer(self) -> Self:
        # Values are compared, not keys, so that a stored spec with all its defaults loads again.
        changed = [key for key, field in type(self).model_fields.items() if getattr(self, key) != field.default]
        of_command = {"command", "timeout", "network", "gateway"}
        for key in changed:
            if self.command and key not in of_command:
                raise ValueError(f"`{key}` is for the model proposer; remove it, or remove `command`")
            if not self.command and key in of_command:
                raise ValueError(f"`{key}` is for a command proposer; remove it, or add `command`")
        return self


class ReviewSpec(CallSpec):
    enabled: bool | None = None  # default: wherever a change could game the measure
    max_tokens: int = Field(default=8_000, ge=1, le=MOST_TOKENS)
    share: float = Field(default=0.1, ge=0, le=1)  # of stop.usd; once it is spent, a review is one call


class PromptSpec(CallSpec):
    file: Text | None = None  # default: the one file that `edit` names
    max_tokens: int = Field(default=4_000, ge=1, le=MOST_TOKENS)
    temperature: float | None = Field(default=None, ge=0, le=2)  # default: a chat file's own, else the model's
    match: Literal["exact", "last_line", "contains"] = "exact"
    lists: Literal["any", "whole"] | None = None  # an answer that is a list: any item is right, or only all of it


class Criterion(Section):
    weight: float = Field(default=1, gt=0)
    description: str = ""


DEFAULT_RUBRIC = {
    "completeness": Criterion(description="Every section is filled with substance."),
    "specificity": Criterion(description="It draws on this input's own context, and is not boilerplate."),
    "traceability": Criterion(description="References to other artifacts are there, and right."),
    "actionability": Criterion(description="Those who must act on it could use it as it is."),
    "clarity": Criterion(description="It is well structured, and never contradicts itself."),
}


class JudgeSpec(CallSpec):
    max_tokens: int = Field(default=8_000, ge=1, le=MOST_TOKENS)
    rubric: dict[Text, Criterion] = Field(default=DEFAULT_RUBRIC, max_length=30)
    instructions: str = ""
    references: list[Text] = []  # files of the base commit that the judge is shown, such as a template
    judges: int = Field(default=1, ge=1, le=15)

    @field_validator("rubric", mode="before")
    @classmethod
    def _short_forms(cls, rubric: object) -> object:
        """A dimension may be given as its weight alone, or as its description alone."""
        if not isinstance(rubric, dict):
            return rubric
        keys: dict[type, str] = {str: "description", int: "weight", float: "weight"}
        full = {name: {keys[type(value)]: value} if type(value) in keys else value for name, value in rubric.items()}
        return full or DEFAULT_RUBRIC


class Price(Section):
    """Dollars per million tokens. Cached tokens cost as much as other input unless they are named."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)


VARIABLES_FILE = "variables.toml"  # in a fixture's folder; it stays out of the scratch project
TOOL_CALLS_FILE = "tool-calls.jsonl"  # $FARM_TOOL_CALLS, beside $FARM_OUTPUT
HOOKS_FILE = PurePosixPath("hooks/hooks.json")  # in a plugin's folder


class PluginSpec(Section):
    path: str = "."  # the plugin's folder in the repo
    command: str | None = None
    skill: str | None = None
    agent: str | None = None
    hook: str | None = None  # the one hook whose entries in hooks.json may change
    trigger: bool = False  # score whether the model starts the skill by itself
    arguments: str = ""  # {name} stands for a fixture's variable; alone, it is the whole prompt
    answers: dict[str, str] = {}
    omit: list[str] = []  # a fixture's files that the scratch project leaves out
    outputs: list[str] = []  # the written files that are scored; default: all that are not hidden
    model: str = DEFAULT_MODEL  # unless the front matter names one
    tools: list[str] = ["Bash", "Read", "Glob", "Grep", "Skill", "Agent"]  # allowed besides edits
    disallowed_tools: list[str] = []  # not even offered
    max_turns: int = Field(100, ge=1)
    cli: str | None = None  # a program in the sandbox or the worktree; default: the worker's own `claude`
    gateway: bool = True  # false: the CLI signs in by itself, with a variable named in sandbox.env

    @field_validator("path")
    @classmethod
    def _inside_the_repo(cls, path: str) -> str:
        folder = PurePosixPath(path)
        if folder.is_absolute() or ".." in folder.parts:
            raise ValueError("give the plugin's folder from the repo's root, such as plugins/mine")
        return str(folder)

    @model_validator(mode="after")
    def _runs_one_thing(self) -> Self:
        named = [key for key in ("command", "skill", "agent") if getattr(self, key)]
        if len(named) > 1:
            raise ValueError(f"{' and '.join(named)} are set; keep the one that a trial should start")
        if self.trigger and not (self.skill and self.arguments):
            raise ValueError('trigger needs skill, and the request in arguments, as in arguments = "{query}"')
        if self.trigger and "Skill" in self.disallowed_tools:
            raise ValueError("trigger needs the Skill tool; take it out of disallowed_tools")
        if not (self.command or self.skill or self.arguments):
            raise ValueError("say what to run: set command or skill, or give the prompt in arguments")
        return self

    @property
    def named(self) -> tuple[Literal["command", "skill", "agent"], str] | None:
        """The kind and name of the part that a trial is about."""
        if self.command:
            return "command", self.command
        if self.skill:
            return "skill", self.skill
        return ("agent", self.agent) if self.agent else None

    @property
    def hooks_file(self) -> str:
        return str(self.path / HOOKS_FILE)


class GateSpec(Section):
    preset: Literal["arckit"] | None = None
    files: list[str] = []  # gitignore patterns; each must match a written file, and the other checks read the matches
    template: str | None = None  # its second-level headings are required; read from the base commit
    optional: list[str] = []  # headings of the template that a document may leave out
    headings: list[str] = []
    fields: list[str] = []  # labels in a table's first column or header
    patterns: list[str] = []
    command: str | None = None

    @field_validator("patterns")
    @classmethod
    def _patterns_compile(cls, patterns: list[str]) -> list[str]:
        for pattern in patterns:
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"{pattern!r} is no regular expression: {error}") from error
        return patterns

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if not (self.files or self.reads_documents or self.command):
            raise ValueError(
                "this gate checks nothing; set preset, files, template, headings, fields, patterns or command"
            )
        if self.optional and not self.template:
            raise ValueError("optional names headings of a template, so set template too")
        return self

    @property
    def reads_documents(self) -> bool:
        return bool(self.preset or self.template or self.headings or self.fields or self.patterns)


class AcceptSpec(Section):
    min_delta: float = Field(default=0, ge=0)
    tolerance: float = Field(default=0, ge=0)
    guards: dict[str, str] = {}
    simplify: bool = False  # keep a clearly shorter version that loses nothing

    @field_validator("guards")
    @classmethod
    def _guards_parse(cls, guards: dict[str, str]) -> dict[str, str]:
        for metric, text in guards.items():
            parse_guard(metric, text)
        return guards


class StopSpec(Section):
    target: float | None = None
    candidates: int | None = Field(default=None, ge=0)
    plateau: int | None = Field(default=None, ge=1)
    usd: float = Field(default=25, gt=0)
    shared: bool = False  # jobs that say so, and are started together, spend at most the largest `usd` between them
    minutes: float | None = Field(default=None, gt=0)
    forks: int = Field(default=1, ge=0)  # that the job may start by itself at plateaus

    def candidate_limit(self, *, spends: bool) -> int:
        if self.candidates is not None:
            return self.candidates
        return MOST_CANDIDATES if spends else FREE_CANDIDATES

    @property
    def plateau_length(self) -> int:
        return self.plateau or PLATEAU


class FixturesSpec(Section):
    held_in: str | None = None
    held_out: str | None = None
    sealed: str | None = None
    all: str | None = None
    expected: str | None = None  # "" says that the fixtures hold no answers
    inputs: list[str] = []  # a table's input columns; default: all but the answer
    balance: bool = False  # a table's classes count equally
    hide: list[str] = []  # gitignore patterns for other files that workers must not get
    public: list[str] = []  # and for files that seem to give held-out fixtures away, but do not


class EvaluateSpec(Section):
    setup: str | None = None
    build: str | None = None
    test: str | None = None
    run: str | None = None
    runner: Literal["prompt", "plugin"] | None = None
    prompt: PromptSpec | None = None
    plugin: PluginSpec | None = None
    same_output: bool = False
    verify: str | None = None
    gate: GateSpec | None = None
    judge: JudgeSpec | None = None
    metric: str = "score"
    pattern: str | None = None
    direction: Literal["max", "min"] | None = None
    timeout: float | None = Field(default=None, gt=0)
    exclusive: bool | None = None
    profile: str | None = None
    gateway: bool = False  # `run` and `verify` may call the model

    @property
    def commands(self) -> list[str]:
        return list(filter(None, (self.setup, self.build, self.test, self.run, self.verify, self.profile)))

    @property
    def maximise(self) -> bool:
        return is_maximised(self.metric, self.direction)

    @property
    def metered(self) -> bool:
        """Whether the metric is the farm's own count of the model calls."""
        return self.metric in MODEL_USAGE and bool(self.runner or self.gateway) and not self.pattern

    @property
    def reads_answers(self) -> bool:
        """Whether anything is given a fixture's expected answer."""
        return bool(self.verify or self.judge or self.runner == "prompt")

    @property
    def runs_alone(self) -> bool:
        return self.metric == WALL_SECONDS if self.exclusive is None else self.exclusive


class NotifySpec(Section):
    command: str | None = None
    webhook: str | None = None


class JobSpec(Section):
    name: str
    goal: str
    constraints: str = ""
    steering: str | None = None  # a prose file in the repo that goes into every brief
    edit: list[str]
    repo: str = "."
    base: str = "HEAD"
    fixtures: FixturesSpec = FixturesSpec()
    evaluate: EvaluateSpec
    propose: ProposeSpec = ProposeSpec()
    review: ReviewSpec = ReviewSpec()
    accept: AcceptSpec = Field(default=AcceptSpec(), validate_default=True)
    stop: StopSpec = StopSpec()
    sandbox: SandboxSpec = SandboxSpec()
    notify: NotifySpec = NotifySpec()
    prices: dict[str, Price] = {}

    @field_validator("edit", mode="before")
    @classmethod
    def _one_pattern_is_a_list(cls, edit: object) -> object:
        return [edit] if isinstance(edit, str) else edit

    @field_validator("accept")
    @classmethod
    def _a_saving_keeps_the_score(cls, accept: AcceptSpec, info: ValidationInfo) -> AcceptSpec:
        """Or the best prompt would be an empty one. A guard of the job's own on the quality stands in."""
        evaluate: EvaluateSpec | None = info.data.get("evaluate")
        timed = evaluate and evaluate.runner and not evaluate.verify and evaluate.metric in MEASURED
        if not (timed or (evaluate and evaluate.metered)) or accept.guards.keys() - {*MEASURED, *MODEL_USAGE}:
            return accept
        return accept.model_copy(update={"guards": accept.guards | {"score": ">= baseline"}})
