"""A job's answer: what improved, on which inputs, how sure that is, through which changes, and at what cost."""

import math
import shlex
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from farm.evidence import Gain, Scoreboard
from farm.results import wording
from farm.results.overview import Overview, change_text, measured_means, overview_of
from farm.results.wording import gain_words, maximises, metric_of, split_name, standing_text
from farm.store import reading
from farm.store.database import now
from farm.store.reading import Experiment, Job
from farm.text import count, dollars, duration, escape_for_github, figures
from farm.words import JobState, Split, Status, branch_name, next_name

if TYPE_CHECKING:
    from farm.results.classification import ClassTables

CHANGES_IN_MARKDOWN = 100  # a pull request's text may have 65,536 characters
EXAMPLES = 3  # of fixtures that got better, and of those that got worse
INPUTS: dict[str | None, str] = {
    Split.HELD_IN: "the held-in fixtures, the inputs that the search worked on",
    Split.HELD_OUT: "held-out fixtures, inputs that no proposer saw",
    Split.SEALED: "the sealed fixtures, inputs that were kept for this measurement alone",
}
STATUS_PHRASES = {
    Status.PROMISING: "likely but unproven",
    Status.UNDECIDED: "undecided",
    Status.INTERESTING: "under min_delta",
    Status.DISCARD: "discarded",
    Status.CRASH: "crashed",
    Status.REFUSED: "refused",
    Status.THOUGHT: "only thought about",
}
MORE_RUNS = "More fixtures or more runs could settle it: raise the [stop] limits, and run the job again."
ADVICE = {
    Status.PROMISING: MORE_RUNS,
    Status.UNDECIDED: MORE_RUNS,
    Status.INTERESTING: "To keep gains as small as these, lower accept.min_delta.",
    Status.CRASH: "`farm show {name} {last}` shows the last crash. Say in `constraints` what a change must not break.",
    Status.REFUSED: "`farm log {name}` says why each was refused.",
    Status.DISCARD: "Suggest a direction with `farm idea {name}`, or let the job edit more files.",
}


@dataclass(frozen=True, slots=True)
class ChangeGroup:
    """Changes that were proven in the same way, or those that wait on `next`."""

    text: str
    changes: list[tuple[int, str]]  # each experiment's number and description


@dataclass(frozen=True, slots=True)
class Example:
    """A fixture on which the baseline and the best differed in the last measurement."""

    fixture: str
    better: bool
    before: str
    after: str
    trials: tuple[int, int]


@dataclass(frozen=True, slots=True)
class Summary:
    job: Overview
    headline: str
    details: list[str]  # how sure it is and what it cost; or why nothing was kept, and what would help
    take: str  # the shell command that brings the result into the user's checkout
    branch: str
    landings: list[ChangeGroup]
    next: ChangeGroup | None
    examples_text: str
    examples: list[Example]
    classes: "ClassTables | None"
    facts: dict[str, str]


def measurement_text(scores: Scoreboard) -> str:
    """The last measurement in one sentence; empty where there is none."""
    return f"On {split_name(scores.gain.split)}, the best was {gain_words(scores.gain)}." if scores.gain else ""


def _measured(job: Job, gain: Gain, overview: Overview) -> list[str]:
    where, means = INPUTS[gain.split or Split.HELD_IN], measured_means(job)
    if means is None:
        headline = f"{metric_of(job)} was compared on {where}."
    elif len(set(shown := figures(*means))) == 1:
        headline = f"{metric_of(job)} stayed at {shown[0]} on {where}."
    else:
        moved = "rose" if means[1] > means[0] else "fell"
        headline = f"{metric_of(job)} {moved} from {shown[0]} to {shown[1]}{change_text(*means)} on {where}."
    lines = [headline, f"Run afresh in pairs with the baseline, the best was {gain_words(gain)}."]
    before, after = (
        getattr(side, gain.split or Split.HELD_IN, None) for side in (job.scores.baseline, job.scores.best)
    )
    if before and after and (before.crashes or after.crashes):
        lines.append(f"That leaves out crashes: {after.crashes:,} of the best, and {before.crashes:,} of the baseline.")
    if overview.merge_advised and gain.low <= 0:
        lines.append("These runs alone do not show a gain, so the case for merging rests on the proofs below.")
    return lines


def _not_measured(job: Job, keeps: list[Experiment]) -> list[str]:
    lines = [f"{count(len(keeps), 'change')} kept{'' if job.state.ended else ' so far'}."]
    if proof := keeps[-1].evidence.landed:
        where = INPUTS[proof.split or Split.HELD_IN]
        lines.append(f"In the latest proof, {metric_of(job)} was {gain_words(proof)} on {where}.")
    total = "was not measured" if job.state.ended else "is measured when the job ends"
    return [*lines, f"The total gain over the baseline {total}."]


def _nothing_kept(conn: Connection, job: Job, counts: Counter[Status]) -> list[str]:
    if not job.state.ended:
        return ["No change is proven yet." if job.scores.proposals else "The baseline is being measured."]
    lines = ["No change was proven to help, so the baseline stays." if counts else "No change was tried."]
    if tally := ", ".join(
        f"{counts[status]:,} {phrase}" for status, phrase in STATUS_PHRASES.items() if counts[status]
    ):
        lines.append(f"Of {count(counts.total(), 'proposal')}: {tally}.")
    if job.state is not JobState.FAILED and counts[usual := max(ADVICE, key=counts.__getitem__)]:
        status = Status.PROMISING if counts[Status.PROMISING] else usual
        lines.append(ADVICE[status].format(name=shlex.quote(job.name), last=reading.latest(conn, job, status).number))
    return lines


def group_by_landing(keeps: list[Experiment]) -> list[list[Experiment]]:
    landings: defaultdict[frozenset[int], list[Experiment]] = defaultdict(list)
    for keep in keeps:
        landings[frozenset([keep.number, *keep.evidence.landed_with])].append(keep)
    return list(landings.values())


def _changes(experiments: list[Experiment]) -> list[tuple[int, str]]:
    return [(experiment.number, experiment.description) for experiment in experiments]


def _proof_text(keeps: list[Experiment], *, with_gain: bool) -> str:
    text = "Proven together" if len(keeps) > 1 else "Proven alone"
    if all(keep.evidence.simplification for keep in keeps):
        text = "Shorter, and proven to lose nothing"
    if proof := keeps[-1].evidence.landed:
        text += f" on {split_name(proof.split)}" + (f": {gain_words(proof)}" if with_gain else "")
    return text


def _landings(keeps: list[Experiment], *, with_gains: bool) -> list[ChangeGroup]:
    """A proof stops when it is ahead, so proofs' gains add up to too much. They give way to the measured total."""
    groups: list[ChangeGroup] = []
    for landing in group_by_landing(keeps):
        text = _proof_text(landing, with_gain=with_gains)
        if groups and groups[-1].text == text and len(landing) == 1:
            groups[-1].changes.extend(_changes(landing))
        else:
            groups.append(ChangeGroup(text, _changes(landing)))
    return groups


def _next(conn: Connection, job: Job) -> ChangeGroup | None:
    if not job.scores.next:
        return None
    gain = job.scores.next_gain
    measured = f". Against the best on {split_name(gain.split)}: {gain_words(gain)}" if gain else ""
    return ChangeGroup(f"Likely to help but not kept, on {next_name(job.name)}{measured}", reading.on_next(conn, job))


def examples_of(conn: Connection, job: Job) -> tuple[str, list[Example]]:
    """The fixtures that moved most. A crash counts as the greatest move."""
    if job.scores.gain is None:
        return "", []
    fixtures, by_fixture = reading.fixtures(conn, job), defaultdict(list)
    for pair in reading.measured_pairs(conn, job):
        if fixtures[pair[0].fixture_id].split == job.scores.gain.split:
            by_fixture[pair[0].fixture_id].append(pair)
    if len(by_fixture) < 2:
        return "", []
    sign, moves = 1 if maximises(job) else -1, []
    for fixture, pairs in by_fixture.items():
        before, after = (
            [trial.score for trial in side if trial.score is not None] for side in zip(*pairs, strict=True)
        )
        means = [sum(scores) / len(scores) if len(scores) == len(pairs) else None for scores in (before, after)]
        if means[0] is None or means[1] is None:
            size = math.inf * (len(after) - len(before)) if len(after) != len(before) else 0
        else:
            size = sign * (means[1] - means[0])
        shown = [text if mean is not None else "crash" for mean, text in zip(means, figures(*means), strict=True)]
        trials = pairs[-1][0].id, pairs[-1][1].id
        moves.append((size, Example(fixtures[fixture].name, size > 0, shown[0], shown[1], trials)))
    moves.sort(key=lambda move: -abs(move[0]))
    better, worse = [move for size, move in moves if size > 0], [move for size, move in moves if size < 0]
    tally = f"{len(better):,} did better, {len(worse):,} worse and {len(moves) - len(better) - len(worse):,} the same"
    text = f"Of {len(moves):,} {split_name(job.scores.gain.split)} fixtures in the last measurement, {tally}"
    return text, better[:EXAMPLES] + worse[:EXAMPLES]


def _classes(conn: Connection, job: Job) -> "ClassTables | None":
    if not wording.is_graded_by_answer(job):
        return None
    from farm.results.classification import class_tables, classification_of  # late, for other jobs' `farm status`

    found = classification_of(conn, job)
    return class_tables(found) if found else None


def take_command(job: Job) -> str:
    """A branch that once moved and now cannot is checked out, or has the user's commits, so a new one is named."""
    branch, pull = branch_name(job.name), ["farm", "pull", job.name]
    if job.published_commit == job.branch_commit:
        return shlex.join(["git", "merge", branch])
    if job.published_commit and job.branch_note:
        branch = f"{branch}-{job.branch_commit[:7]}"
        pull += ["--branch", branch]
    return f"{shlex.join(pull)} && {shlex.join(['git', 'merge', branch])}"


def _facts(job: Job, counts: Counter[Status]) -> dict[str, str]:
    scores = job.scores
    facts = {
        "Repo": f"{job.repo}, from {job.base_commit[:7]}",
        "Metric": f"{metric_of(job)}, {'higher' if maximises(job) else 'lower'} is better",
        "Baseline": standing_text(scores.baseline, scores.best),
        "Best": standing_text(scores.best, scores.baseline) if scores.keeps else "",
        "In flight": "" if job.state.ended else wording.stages_text(counts),
    }
    return {label: fact for label, fact in facts.items() if fact}


def summarise(conn: Connection, job: Job) -> Summary:
    scores, counts = job.scores, reading.status_counts(conn, [job.id])[job.id]
    overview, keeps = overview_of(conn, job, counts, now(conn)), reading.keeps(conn, job)
    if scores.gain:
        lines = _measured(job, scores.gain, overview)
    else:
        lines = _not_measured(job, keeps) if keeps else _nothing_kept(conn, job, counts)
    if scores.trials:
        work = f"{count(scores.proposals, 'proposal')} and {count(scores.trials, 'trial')}"
        money = f"{dollars(job.spent_usd)} of the {dollars(job.spec['stop']['usd'])} allowed"
        lines.append(f"{work} took {duration(job.run_seconds)} and cost {money if job.spent_usd else 'nothing'}.")
    with_gains = not (scores.gain and overview.merge_advised)
    examples_text, examples = examples_of(conn, job)
    return Summary(
        job=overview,
        headline=lines[0],
        details=lines[1:],
        take=take_command(job) if overview.merge_advised else "",
        branch=branch_name(job.name),
        landings=_landings(keeps, with_gains=with_gains),
        next=_next(conn, job),
        examples_text=examples_text,
        examples=examples,
        classes=_classes(conn, job),
        facts=_facts(job, counts),
    )


def summary_markdown(summary: Summary) -> str:
    """Fit for a pull request."""
    from farm.templates import templates  # late, as `farm status` needs no Jinja

    template = templates("farm.results", text=escape_for_github).get_template("summary.md.jinja")
    return template.render(summary=summary, job=summary.job, most=CHANGES_IN_MARKDOWN)
