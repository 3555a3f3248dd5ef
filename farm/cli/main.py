"""The `farm` command. Each subcommand's module is imported only when it is called, so that all start quickly."""

import gc
import os
import pkgutil
import sys
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperCommand, TyperGroup

from farm.errors import FarmError, Outage
from farm.text import printable


class Command(NamedTuple):
    module: str  # under farm.cli; its function has the command's name
    summary: str


COMMANDS = {
    "Start here": {
        "demo": Command("demo", "Watch a real search that needs no key and no network."),
        "init": Command("init", "Write a job file, by interview or from flags."),
        "check": Command("run", "Validate a job file and run its baseline once."),
        "run": Command("run", "Run jobs to their end on this machine."),
        "compare": Command("run", "Find out whether one commit is better or worse than another."),
    },
    "Read results": {
        "status": Command("results", "Show where one job stands, or all of them."),
        "log": Command("results", "List a job's experiments."),
        "show": Command("results", "Show one experiment: its diff, trials and verdict."),
        "ui": Command("results", "Serve a live, read-only web page."),
        "report": Command("results", "Write a job's page as one offline HTML file."),
        "export": Command("results", "Write a job's tables, traces and lab journal."),
        "pull": Command("submit", "Bring a job's branches into the local repo."),
    },
    "Steer a job": {
        "pause": Command("steer", "Stop giving a job new work."),
        "resume": Command("steer", "Carry on with a paused job."),
        "cancel": Command("steer", "End a job and its running trials."),
        "idea": Command("steer", "Add an idea to a job's parking lot."),
        "patch": Command("steer", "Have a change of your own judged like any candidate."),
        "fork": Command("steer", "Start a child job from the baseline or any experiment."),
        "approve": Command("steer", "Overrule the reviewer's suspicion of a change."),
    },
    "A long-lived farm": {
        "up": Command("parts", "Start a whole farm on this machine."),
        "submit": Command("submit", "Queue jobs on a long-lived farm."),
        "worker": Command("parts", "Start a worker."),
        "scheduler": Command("parts", "Start a scheduler."),
        "flower": Command("parts", "Start Flower, the queue's monitor."),
    },
    "Tools": {
        "gate": Command("gate", "Run a structural gate on documents."),
        "gc": Command("gc", "Free the space that ended jobs take."),
    },
}


class LazyGroup(TyperGroup):
    """Lists commands from the table, and swaps in the real one when its name is given."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.modules: dict[str, str] = {}
        for panel, commands in COMMANDS.items():
            for name, command in commands.items():
                self.modules[name] = command.module
                self.add_command(TyperCommand(name, help=command.summary, rich_help_panel=panel))

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if module := self.modules.get(args[0]):
            single = typer.Typer(add_completion=False, rich_markup_mode="markdown")
            single.command(args[0])(pkgutil.resolve_name(f"farm.cli.{module}:{args[0]}"))
            self.add_command(typer.main.get_command(single))
            gc.freeze()
            gc.enable()
        return super().resolve_command(ctx, args)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("experiment-farm"))
        raise typer.Exit


def farm(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Improves whatever lives in a git repo and can be scored, and keeps only changes shown to help."""


def main() -> None:
    gc.disable()  # until the command is loaded: imports leave no garbage, and looking for it takes a third of `status`
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # looking for them reads every package's metadata
    app = typer.Typer(
        cls=LazyGroup,
        callback=farm,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    try:
        app(prog_name="farm")
    except (FarmError, Outage) as error:
        sys.exit(f"Error: {printable(str(error))}")
    finally:
        gc.freeze()  # or Python would look for garbage several times more on its way out
