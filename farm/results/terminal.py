"""Rich tables. Foreign text enters as `Text`, so that it is never read as markup."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from farm.results.overview import Overview
from farm.text import count, dollars, one_line, printable
from farm.words import Status

if TYPE_CHECKING:
    from rich.table import Table

    from farm.results.summary import ChangeGroup, Summary

STYLES: Mapping[str, str] = {
    Status.KEEP: "bold green",
    Status.BASELINE: "bold",
    Status.DISCARD: "dim",
    Status.REFUSED: "dim",
    Status.ABANDONED: "dim",
    Status.CRASH: "red",
    Status.INTERESTING: "yellow",
    Status.THOUGHT: "magenta",
    Status.PROMISING: "green",
    Status.UNDECIDED: "none",
}
TONES = {"failed": "bold red", "attention": "bold yellow", "active": "cyan", "gained": "green", "quiet": "none"}
CHANGES_SHOWN = 30
CLASSES_SHOWN = 10
PIPE_WIDTH = 10_000


def new_console() -> Console:
    """Piped output is never wrapped or cut."""
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = PIPE_WIDTH
    return console


def new_table(*headings: str) -> "Table":
    """A heading that starts with `>` is aligned to the right."""
    from rich.table import Table  # late, as most summaries have none

    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        table.add_column(heading.lstrip(">"), justify="right" if heading[:1] == ">" else "left", overflow="fold")
    return table


def print_table(console: Console, table: "Table") -> None:
    with console.capture() as drawn:
        console.print(table)
    print("\n".join(line.rstrip() for line in drawn.get().splitlines()))


def print_facts(console: Console, facts: Mapping[str, str]) -> None:
    """One line for each fact, left to the terminal to wrap, so that a command in it can be copied whole."""
    width = max(map(len, facts), default=0) + 2
    for label, value in facts.items():
        lines = printable(value).strip().replace("\n", "\n  " + " " * width)
        console.print(Text.assemble("  ", (label.ljust(width), "dim"), lines), soft_wrap=True)


def _say(console: Console, text: str, style: str = "") -> None:
    console.print(Text(printable(text), style), soft_wrap=True)


def _print_state(console: Console, job: Overview, name: str) -> None:
    note = job.note and f". {printable(job.note)}"
    console.print(Text.assemble((name, "bold"), ": ", (job.state, TONES[job.tone]), note), soft_wrap=True)
    for warning in job.warnings:
        _say(console, f"  {warning}", "yellow")


def _print_groups(console: Console, groups: list["ChangeGroup"], indent: str) -> None:
    lines, room = [], CHANGES_SHOWN
    for group in groups:
        if room > 0:
            lines.append(Text(printable(indent + group.text), "dim" if indent else "bold"))
            lines += [Text(f"{indent}  #{number} {one_line(text)}") for number, text in group.changes[:room]]
        room -= len(group.changes)
    if room < 0:
        lines.append(Text(f"{indent}And {count(-room, 'more change')}, which `farm log` lists.", "dim"))
    console.print(Text("\n").join(lines), soft_wrap=True)


def _print_top(console: Console, lines: list[list[str]]) -> None:
    headings, *rows = lines
    table = new_table(*headings)
    for row in rows[:CLASSES_SHOWN]:
        table.add_row(*(Text(one_line(cell)) for cell in row))
    if rows:
        console.print()
        print_table(console, table)
    if rows[CLASSES_SHOWN:]:
        _say(console, f"And {len(rows) - CLASSES_SHOWN:,} more, which --json and `farm report` list.", "dim")


def print_summary(console: Console, summary: "Summary") -> None:
    _print_state(console, summary.job, summary.job.name)
    _say(console, f"\n{summary.headline}", "bold")
    _say(console, "\n".join(summary.details))
    if summary.landings:
        _say(console, f"\nKept, on {summary.branch}", "bold")
        _print_groups(console, summary.landings, "  ")
    if summary.next:
        console.print()
        _print_groups(console, [summary.next], "")
    if summary.examples:
        _say(console, f"\n{summary.examples_text}", "bold")
        moves = {
            label: ", ".join(
                f"{one_line(e.fixture)} ({e.before} → {e.after})" for e in summary.examples if e.better is side
            )
            for label, side in (("Better", True), ("Worse", False))
        }
        print_facts(console, {label: text for label, text in moves.items() if text})
    if summary.classes:
        _say(console, f"\n{summary.classes.caption}", "bold")
        _print_top(console, summary.classes.classes)
        _print_top(console, summary.classes.confusions)
    console.print()
    print_facts(console, summary.facts | ({"Take it": summary.take} if summary.take else {}))


def jobs_table(jobs: list[Overview], last_heading: str, last_column: Mapping[int, str]) -> "Table":
    table = new_table("Job", "State", "Result", ">Kept", ">Proposals", ">Cost", last_heading)
    for job in jobs:
        table.add_row(
            Text(("└ " if job.parent_id else "") + job.name),
            Text(job.state, TONES[job.tone]),
            Text(f"{one_line(job.metric)}: {job.result}"),
            str(job.keeps),
            f"{job.proposals}" + ("" if job.candidate_limit is None else f"/{job.candidate_limit}"),
            dollars(job.spent_usd),
            Text(one_line(last_column.get(job.id, "")), "dim"),
        )
    return table


def print_jobs(console: Console, jobs: list[Overview]) -> None:
    if not jobs:
        console.print("No jobs yet. `farm demo` runs one, and `farm init` writes a job file for this repo.")
        return
    if urgent := [job for job in jobs if job.needs_attention]:
        for job in urgent:
            _print_state(console, job, f"{job.name}@{one_line(job.repo)}")
        console.print()
    print_table(console, jobs_table(jobs, "Repo", {job.id: f"{job.repo} at {job.base_commit}" for job in jobs}))
