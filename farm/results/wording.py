"""Scores, gains and verdicts in plain words, the same in the terminal, on the page and in the exports."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from farm.evidence import Gain, Score, Standing
from farm.job.limits import FREE_CANDIDATES, PLATEAU
from farm.results.text import DIGITS, count, digits_for, dollars, figure
from farm.store.reading import Experiment, Job
from farm.words import JobState, Origin, Outcome, Split, Status

if TYPE_CHECKING:
    from farm.job.spec import StopSpec

VERDICTS = {
    Status.PROPOSING: "Being proposed",
    Status.SCREENING: "Being screened",
    Status.PROMISING: "Likely to help, but not proven",
    Status.PROVING: "Being proven against the best",
    Status.BASELINE: "The baseline",
    Status.KEEP: "Kept",
    Status.DISCARD: "Discarded",
    Status.UNDECIDED: "Undecided",
    Status.CRASH: "Crashed",
    Status.INTERESTING: "A real gain, but under min_delta",
    Status.THOUGHT: "A thought, which cost no trial",
    Status.REFUSED: "Refused before any trial",
    Status.ABANDONED: "Unfinished when the job ended",
}


def branch_of(job: Job, kind: str = "best") -> str:
    return f"farm/{job.name}/{kind}"


def metric_of(job: Job) -> str:
    return str(job.spec["evaluate"]["metric"])


def split_name(split: str | None) -> str:
    """Gains that name no split were measured on held-in."""
    return (split or Split.HELD_IN).replace("_", "-")


def candidate_limit(job: Job) -> int | None:
    limit: int | None = job.spec["stop"]["candidates"]
    return FREE_CANDIDATES if limit is None and not job.spent_usd else limit


def plateau_of(job: Job) -> int:
    return job.spec["stop"]["plateau"] or PLATEAU


def commit_of(job: Job, entry: Experiment) -> str | None:
    """The commit in the user's history where there is one, else the farm's own."""
    if entry.origin is Origin.BASELINE and job.parent_id is None:
        return job.base_commit
    return entry.branch_commit or entry.commit


def mean_on(standing: Standing | None, split: str | None = None) -> float | None:
    score: Score | None = getattr(standing, split or Split.HELD_IN, None)
    return score.mean if score else None


def score_of(job: Job, entry: Experiment) -> float | None:
    """An experiment's held-in score, where one was measured. A keep has the best's, from when it landed."""
    standing = job.scores.baseline if entry.origin is Origin.BASELINE else entry.evidence.standing
    if (mean := mean_on(standing)) is not None:
        return mean
    # Version 0.1 listed no commits, and stored an estimate as the score.
    return entry.evidence.score if entry.evidence.commits and entry.status is not Status.CRASH else None


def failed_gate(entry: Experiment) -> bool:
    return entry.evidence.failure == Outcome.GATE_FAILED


def score_text(score: Score | None, digits: int = DIGITS) -> str:
    if score is None or not score.runs:
        return "-"
    crashes = count(score.crashes, "crash") if score.crashes else "no crashes"
    return f"{figure(score.mean, digits=digits)} ({count(score.runs, 'run')}, {crashes})"


def standing_text(standing: Standing | None, beside: Standing | None = None) -> str:
    """Each split that has runs, with the digits that tell it from the standing that it is read beside."""
    parts = [
        f"{split_name(split)} {score_text(score, digits_for(score.mean, mean_on(beside, split)))}"
        for split in Split
        if (score := getattr(standing, split, None)) and score.runs
    ]
    return ",\n".join(parts) or "not measured"


def gain_words(gain: Gain, runs: str = "pair") -> str:
    """Without signs, which mislead where lower is better."""
    digits = digits_for(gain.value, gain.low, gain.high)
    value, low, high = (figure(abs(number), digits=digits) for number in (gain.value, gain.low, gain.high))
    if gain.low < 0 < gain.high or not gain.value:
        interval = f"{low} worse to {high} better"
    else:
        interval = f"{low} to {high}" if gain.value > 0 else f"{high} to {low}"
    size = f"{'better' if gain.value > 0 else 'worse'} by {value}" if gain.value else "no different"
    if math.isinf(gain.high - gain.low):
        return f"{size} ({count(gain.runs, runs)}, too few for an interval)"
    if math.isclose(gain.low, gain.high, rel_tol=1e-12):
        return f"{size} ({count(gain.runs, runs)}, no noise seen)"
    return f"{size} (95% interval {interval}, {count(gain.runs, runs)})"


def numbers_text(numbers: list[int]) -> str:
    return ", ".join(f"#{number}" for number in numbers)


def reason_of(entry: Experiment) -> str:
    """A keep needs no reason but its proof."""
    proof, others = entry.evidence.landed, entry.evidence.landed_with
    if entry.reason or not proof:
        return entry.reason
    company = f"with {count(len(others), 'other change')}" if others else "alone"
    return f"Proven {company} on {split_name(proof.split)}, over {count(proof.runs, 'pair')} of runs."


def verdict_text(entry: Experiment) -> str:
    verdict = VERDICTS[entry.status]
    if entry.status is Status.KEEP and entry.evidence.simplification:
        verdict += " as a simplification"
    return f"{verdict}. {reason_of(entry)}".rstrip()


def evidence_facts(entry: Experiment) -> dict[str, str]:
    """The proof first. The runs that chose a change flatter it, and those of a crash say nothing of its worth."""
    evidence, facts = entry.evidence, {}
    if evidence.landed:
        together = "shared with its landing, " if evidence.landed_with else ""
        facts["Proof"] = f"{together}on {split_name(evidence.landed.split)}: {gain_words(evidence.landed)}"
    if evidence.odds is not None and evidence.odds_needed is not None:
        odds, needed = (
            f"{each:,.0f}" if 1e3 <= each < 1e12 else figure(each) for each in (evidence.odds, evidence.odds_needed)
        )
        facts["Against luck"] = f"odds of {odds} to 1, where {needed} are needed"
    if evidence.standing:
        facts["Best on landing" if entry.number else "Measured"] = standing_text(evidence.standing)
    for label, numbers in (("Combines", evidence.parts), ("Landed with", evidence.landed_with)):
        if numbers:
            facts[label] = numbers_text(numbers)
    targets = f"the {count(evidence.targets, 'held-in fixture')} that it aimed at" if evidence.targets else "held-in"
    screens = {targets: evidence.held_in, "other held-in fixtures": evidence.elsewhere, "held-out": evidence.held_out}
    lines = [f"on {where}: {gain_words(gain, 'run')}" for where, gain in screens.items() if gain]
    if lines and entry.status is not Status.CRASH:
        chosen = entry.status in (Status.KEEP, Status.PROMISING)
        facts["Screening"] = "\n".join(lines + ["These runs chose it, so they flatter it."] * chosen)
    return facts


def stages_text(counts: Mapping[Status, int]) -> str:
    """What is not decided yet."""
    return ", ".join(f"{counts[status]} {status}" for status in Status if counts.get(status) and not status.decided)


def stop_text(stop: "StopSpec", *, spends: bool) -> str:
    """`spends` is whether the job is known to spend money."""
    unsure = " if it spends no money" if stop.candidates is None and not spends else ""
    rules = [
        f"at a score of {stop.target:g}" if stop.target is not None else "",
        f"after {count(stop.candidate_limit(spends=spends), 'candidate')}{unsure}",
        f"after {stop.minutes:g} minutes" if stop.minutes else "",
        f"at {dollars(stop.usd)}",
    ]
    return f"{', '.join(filter(None, rules))}, or after two plateaus, whichever comes first"


def is_unattended(job: Job, now: float) -> bool:
    return job.state is JobState.RUNNING and job.lease_until < now


def state_note(job: Job, now: float) -> str:
    """Why the job ended, or why it does not move."""
    if is_unattended(job, now):
        return "No farm is running it: " + ("`farm run` resumes it." if job.farm else "it waits for a scheduler.")
    return job.waiting if job.state is JobState.RUNNING else job.reason
