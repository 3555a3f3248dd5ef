"""`farm init`."""

from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from farm.cli.flags import SandboxFlag
from farm.errors import FarmError
from farm.init.answers import Answers, parse_seconds
from farm.init.ask_limits import ask_limits, write_job
from farm.init.ask_metric import ask_metric, guard_tests, try_baseline
from farm.init.ask_scope import ask_scope
from farm.init.interview import Dialogue, Interview
from farm.init.repo_files import RepoFiles
from farm.job.plugin.parts import find_plugins
from farm.job.spec import StopSpec

WHAT, SCORE, LIMITS, PLUGIN = "What is run", "The score", "Limits", "Plugins"


def init(
    targets: Annotated[
        list[str] | None,
        Argument(help="`command NAME`, `skill NAME`, `agent NAME`, `hook NAME`, `CLAUDE.md` or `all`."),
    ] = None,
    goal: Annotated[str | None, Option(help="What should get better, in words.")] = None,
    name: Annotated[str | None, Option(help="The job's name. The file is NAME.toml, at the repo's root.")] = None,
    run: Annotated[str | None, Option(help="The command; `{input}` is one input.", rich_help_panel=WHAT)] = None,
    setup: Annotated[str | None, Option(help="Installs dependencies, with network.", rich_help_panel=WHAT)] = None,
    build: Annotated[str | None, Option(help="Builds each candidate; not timed.", rich_help_panel=WHAT)] = None,
    test: Annotated[str | None, Option(help="The tests that each must pass.", rich_help_panel=WHAT)] = None,
    prompt: Annotated[str | None, Option(help="Instead of --run: a prompt file.", rich_help_panel=WHAT)] = None,
    cases: Annotated[str | None, Option(help="The prompt's table of cases.", rich_help_panel=WHAT)] = None,
    expected: Annotated[str | None, Option(help="That table's answer column.", rich_help_panel=WHAT)] = None,
    inputs: Annotated[
        list[str] | None,
        Option(help="A command's folder of inputs; or a table's input column, repeatable.", rich_help_panel=WHAT),
    ] = None,
    image: Annotated[str | None, Option(help="The Docker image to run in.", rich_help_panel=WHAT)] = None,
    metric: Annotated[str | None, Option(help="Its name, such as `cpu_seconds`.", rich_help_panel=SCORE)] = None,
    pattern: Annotated[str | None, Option(help="A regex whose group is the score.", rich_help_panel=SCORE)] = None,
    direction: Annotated[Literal["min", "max"] | None, Option(help="Which is better.", rich_help_panel=SCORE)] = None,
    edit: Annotated[list[str] | None, Option(help="What may change. Repeatable.", rich_help_panel=LIMITS)] = None,
    off_limits: Annotated[list[str] | None, Option(help="Files, or words. Repeatable.", rich_help_panel=LIMITS)] = None,
    timeout: Annotated[str | None, Option(help="For one run, such as `5m`.", rich_help_panel=LIMITS)] = None,
    target: Annotated[float | None, Option(help="Stop at this score.", rich_help_panel=LIMITS)] = None,
    candidates: Annotated[int | None, Option(min=1, help="Stop after so many.", rich_help_panel=LIMITS)] = None,
    usd: Annotated[float | None, Option(min=0.01, help="Spend at most this.", rich_help_panel=LIMITS)] = None,
    simplify: Annotated[
        bool | None, Option(help="Also keep a shorter version that scores no worse.", rich_help_panel=SCORE)
    ] = None,
    model: Annotated[str | None, Option(help="The model that proposes, and that runs a prompt or plugin.")] = None,
    proposer: Annotated[str | None, Option(help="A command that proposes, instead of a model.")] = None,
    trial_usd: Annotated[float | None, Option(min=0, help="A trial's cost, if known.", rich_help_panel=PLUGIN)] = None,
    sandbox: SandboxFlag = "auto",
    trying: Annotated[bool, Option("--try/--no-try", help="Run one trial, to read its numbers.")] = True,
    yes: Annotated[bool, Option("--yes", "-y", help="Ask nothing, and take every suggestion.")] = False,
    force: Annotated[bool, Option("--force", help="Replace a job file of the same name.")] = False,
) -> None:
    """Write a job file for this repo: a short interview, with answers suggested from its files.

    A flag answers its question. With --yes, or with --goal and --run or --prompt, nothing is asked.
    """
    flags = {key: value for key, value in locals().items() if value is not None}
    given = Answers(**{field.name: flags[field.name] for field in fields(Answers) if field.name in flags})
    repo = RepoFiles(Path.cwd())
    dialogue = Dialogue(asking=not (yes or (goal and (run or prompt))))
    if targets or (not (goal or run or prompt) and find_plugins(repo.root)):
        question = "This repo holds a plugin. Which parts should get jobs (`command NAME`, `all`, or none)?"
        targets = targets or dialogue.ask(question, "a target", "all", str.split)
    if targets:
        from farm.init.plugin.init import init_plugin

        limits = {key: flags[key] for key in ("target", "candidates", "usd") if key in flags}
        _refuse_unused(flags, "a plugin's jobs", {field.name for field in fields(Answers)} - {"model", *limits})
        init_plugin(
            repo.root,
            targets,
            say=dialogue.say,
            stop=StopSpec(**limits),
            trial_usd=trial_usd,
            trying=trying,
            model=model,
            sandbox=sandbox,
            force=force,
        )
        return
    _refuse_unused(flags, "a job without a plugin target", {"trial_usd"})
    if prompt or expected:
        _refuse_unused(flags, "a prompt's job", {"run", "setup", "build", "test", "pattern"})
    if name and not force and (repo.root / f"{name}.toml").exists():
        raise FarmError(f"{name}.toml exists. Choose another --name, or add --force to replace it.")
    try:
        parse_seconds(timeout or "")
    except ValueError as error:
        raise FarmError(f"--timeout: {error}.") from None

    interview = Interview(repo, dialogue, sandbox, given)
    ask_scope(interview)
    baseline = try_baseline(interview) if trying else None
    ask_metric(interview, baseline)
    guard_tests(interview, baseline)
    ask_limits(interview, baseline)
    if not write_job(interview, baseline, force=force):
        dialogue.say("Nothing was written.")
        raise Exit(1)


def _refuse_unused(flags: Iterable[str], where: str, unused: set[str]) -> None:
    if flag := next((flag for flag in flags if flag in unused), None):
        raise FarmError(f"--{flag.replace('_', '-')} has no effect on {where}. Leave it out.")
