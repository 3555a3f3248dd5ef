"""A job's log, one experiment and one trace, in the terminal."""

import shlex

from rich.text import Text

from farm.results.detail import experiment_facts, trace_parts
from farm.results.records import Run
from farm.results.terminal import STYLES, new_console, new_table, print_facts, print_table
from farm.results.wording import commit_of, reason_of, score_of, split_name
from farm.store.reading import Experiment, Job, Trial
from farm.text import count, digits_for, duration, figure, one_line, printable, shorten
from farm.words import Outcome

TRIALS_SHOWN = 60
DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan", "d": "bold"}


def print_log(job: Job, experiments: list[Experiment]) -> None:
    """Laid out by hand: a Rich table takes seconds for thousands of rows."""
    console = new_console()

    def columns(number: object, status: str, score: str, commit: str) -> str:
        return f"{number:>5}  {status:<11}  {score:>9}  {commit:<7}  "

    lines = [(columns("#", "Status", "Score", "Commit") + "Description", "bold")]
    scores = [score_of(job, experiment) for experiment in experiments]
    of_best = (
        score
        for experiment, score in zip(experiments, scores, strict=True)
        if experiment.branch_commit or not experiment.number
    )
    digits = max(digits_for(*scores), digits_for(*of_best))
    for experiment, mean in zip(experiments, scores, strict=True):
        score = figure(mean, digits=digits)
        start = columns(experiment.number, experiment.status, score, (commit_of(job, experiment) or "-")[:7])
        words = " | ".join(filter(None, (one_line(experiment.description), one_line(reason_of(experiment)))))
        lines.append((start + words, STYLES.get(experiment.status, "cyan")))
    if console.is_terminal:
        console.print(Text("\n").join(Text(line, style) for line, style in lines), soft_wrap=True)
    else:
        print("\n".join(line for line, _ in lines))


def print_experiment(job: Job, experiment: Experiment, diff: str, runs: list[Run]) -> None:
    console = new_console()
    console.print(
        Text(f"{job.name} #{experiment.number}: {one_line(experiment.description) or experiment.status}", "bold")
    )
    print_facts(console, experiment_facts(job, experiment, runs))
    if diff:
        lines = (Text(line, DIFF_STYLES.get(line[:1], "")) for line in printable(diff).splitlines())
        console.print(Text("\n").join([Text(), *lines]), soft_wrap=True)
    if not runs:
        return
    table = new_table(">Trial", "Purpose", "Code", "Split", "Fixture", ">Score", ">Time", "Causes")
    digits = digits_for(*(run.score for run in runs))
    for run in runs[:TRIALS_SHOWN]:
        score = Text(figure(run.score, digits=digits)) if run.outcome is Outcome.SCORED else Text(run.outcome, "red")
        fixture, causes = Text(one_line(run.fixture)), Text(shorten(one_line(", ".join(run.causes)), 70))
        where = run.purpose, run.side, split_name(run.split)
        table.add_row(str(run.id), *where, fixture, score, duration(run.seconds), causes)
    console.print()
    print_table(console, table)
    more = f" (the first {TRIALS_SHOWN} shown; --json gives all)" if len(runs) > TRIALS_SHOWN else ""
    command = f"farm show {shlex.quote(job.name)} {experiment.number} --trial {runs[0].id}"
    console.print(Text(f"\n{count(len(runs), 'trial')}{more}. For a trace: {command}", "dim"), soft_wrap=True)


def print_trace(trace: Trial) -> None:
    console = new_console()
    for heading, text in trace_parts(trace).items():
        console.print(Text.assemble((heading, "bold"), "\n", printable(text), "\n"), soft_wrap=True)
