"""What `farm check` found, as JSON and in words."""

import re
import statistics
import sys
import textwrap

from pydantic import BaseModel, Field

from farm.job.figures import Figure
from farm.job.forecast import SPREAD, Forecast
from farm.messages import Failure, Trace
from farm.text import count, dollars, duration, figure, one_line, printable
from farm.words import WALL_SECONDS, Outcome, Split

TAIL_CHARACTERS = 4000
SHOWN_FAILURES = 5
HINTS = {  # by what a crash says
    r"not found|No such file|No module named|Cannot find module": (
        "A trial has only the committed files, without the fixtures: its own is at $FARM_FIXTURE. "
        "Install dependencies with `setup`, and bring in other folders with `mounts` under [sandbox]."
    ),
    r"ANTHROPIC_API_KEY|authentication method|api\.anthropic\.com": (
        "Model keys stay outside a trial. To let it call the model, set `gateway = true` under [evaluate]."
    ),
    r"name resolution|Could not resolve host|Network is unreachable|EAI_AGAIN|ENOTFOUND": (
        "Only `setup` has the network, unless `network = true` is set under [sandbox]."
    ),
}


class CheckedTrial(BaseModel):
    fixture: str
    seed: int
    score: float | None
    seconds: float


class CheckReport(BaseModel):
    """`score` and `seconds` are means. From `outcome` to `stderr`, the fields are the last trial's."""

    score: float | None = None
    margin: float | None = None  # by which the mean over all held-in fixtures may differ from `score`
    error: str | None = None
    name: str = ""
    metric: str = ""
    sandbox: str = ""
    fixtures: dict[str, int] = {}
    seconds: float = 0
    cost_usd: float = 0  # of the dearest trial
    outcome: Outcome | None = None
    metrics: dict[str, float] = {}
    failures: list[Failure] = []
    feedback: str = ""
    stdout: str = ""
    stderr: str = ""
    trials: list[CheckedTrial] = []
    figures: list[Figure] = []  # the numbers in the first trial's output that could be the metric
    output_bytes: int = 0  # that `same_output` compares
    startup_share: float | None = None
    notes: list[str] = []
    forecast: Forecast | None = None
    ends_at_cap: bool = Field(False, exclude=True)  # and not after a set number of candidates
    cap_usd: float = Field(0, exclude=True)
    slots: int = Field(0, exclude=True)

    @property
    def problem(self) -> str:
        """Why there is no score."""
        return self.error or "\n".join(f"{failure.cause}\n{failure.detail}".strip() for failure in self.failures[:1])

    def add(self, trial: CheckedTrial, trace: Trace) -> None:
        self.trials.append(trial)
        self.seconds = statistics.fmean(trial.seconds for trial in self.trials)
        self.cost_usd = max(self.cost_usd, trace.cost_usd)
        self.outcome, self.metrics, self.failures = trace.outcome, trace.metrics, trace.failures
        self.feedback = trace.feedback
        self.stdout, self.stderr = trace.stdout[-TAIL_CHARACTERS:], trace.stderr[-TAIL_CHARACTERS:]


def print_report(report: CheckReport) -> None:
    if report.error:
        print(f"Error: {printable(report.error)}", file=sys.stderr)
    elif report.score is None:
        first, number = report.failures[0], len(report.trials)
        which = f"Trial {number} of the baseline" if number > 1 else "The baseline"
        lines = [f"{which} gave no score{_on_fixture(report)}: {first.cause}", textwrap.indent(first.detail, "  ")]
        lines += [hint for sign, hint in HINTS.items() if re.search(sign, first.detail)]
        print(printable("\n".join([*filter(None, lines), *_causes(report.failures[1:])])), file=sys.stderr)
    else:
        print(printable("\n".join([*_baseline(report), *report.notes, *_forecast(report)])))


def _baseline(report: CheckReport) -> list[str]:
    runs = f", the mean of {len(report.trials)} trials" if len(report.trials) > 1 else _on_fixture(report)
    if report.margin is not None:
        ran = len({trial.fixture for trial in report.trials})
        runs = f" ± {report.margin:.2g}{runs} on {ran} of {report.fixtures[Split.HELD_IN]:,} held-in fixtures"
    cost = f" and costs {dollars(report.cost_usd)}" if report.cost_usd else ""
    lines = [
        f"{report.name}: {report.metric} = {report.score:.6g}{runs}",
        f"A trial takes {duration(report.seconds)}{cost}. Sandbox: {report.sandbox}.",
    ]
    if sum(report.fixtures.values()) > 1:
        splits = [f"{number} {split.replace('_', '-')}" for split, number in report.fixtures.items() if number]
        lines.append(f"Fixtures: {', '.join(splits)}")
    others = {name: value for name, value in report.metrics.items() if name not in (report.metric, WALL_SECONDS)}
    if others:
        lines.append("Other metrics: " + ", ".join(f"{name} = {figure(value)}" for name, value in others.items()))
    if report.feedback:
        lines.append(f"Feedback: {one_line(report.feedback)[:300]}")
    return lines + _causes(report.failures)


def _forecast(report: CheckReport) -> list[str]:
    if not (forecast := report.forecast):
        return ["For the noise, and the job's likely cost and time, add --repeats 5."]
    noise = (
        f"Noise: {figure(forecast.noise)} in one run. Gains from about {figure(forecast.smallest_gain)} can be proven."
    )
    if forecast.pass_fail:
        points = f"{100 * forecast.smallest_share:.0f} points"
        noise = f"Runs pass or fail. Changes that gain about {points} together can be proven."
    elif not forecast.noise:
        noise = "No noise was seen in these few repeats."
    cap, cost = dollars(report.cap_usd), f", {dollars(forecast.usd)}" if forecast.usd else ""
    candidates = count(forecast.candidates, "candidate")
    needs = f"{cost} and {duration(forecast.minutes * 60)} on {count(report.slots, 'slot')}"
    if report.ends_at_cap and forecast.usd <= report.cap_usd:
        return [
            noise,
            f"A candidate takes {_about(forecast.trials_per_candidate)}, and the job goes on within its cap of {cap}.",
            f"At most {candidates}, or fewer as proposals cost money: about {count(forecast.trials, 'trial')}{needs}.",
        ]
    lines = [noise, f"{candidates}: {_about(forecast.trials)}{needs}, apart from proposals."]
    if forecast.usd > report.cap_usd:
        lines.append(f"That is more than the cap of {cap}: raise `usd` under [stop].")
    return lines


def _about(trials: int) -> str:
    low, high = (round(trials * factor) for factor in SPREAD)
    return f"about {count(trials, 'trial')} ({low:,} to {high:,})"


def _on_fixture(report: CheckReport) -> str:
    return f" on {report.trials[-1].fixture}" if sum(report.fixtures.values()) > 1 else ""


def _causes(failures: list[Failure]) -> list[str]:
    return [f"Failure: {one_line(f'{f.cause}: {f.detail}')[:200].removesuffix(':')}" for f in failures[:SHOWN_FAILURES]]
