"""Scores, gains and verdicts in plain words, the same in the terminal, on the page and in the exports."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from farm.evidence import Gain, Score, Standing
from farm.job.limits import FREE_CANDIDATES, PLATEAU
from farm.store.reading import Experiment, Job
from farm.text import count, digits_for, dollars, figure, figures
from farm.words import JobState, Origin, Outcome, Split, Status, is_maximised

if TYPE_CHECKING:
    from farm.job.spec import StopSpec


def metric_of(job: Job) -> str:
    return str(job.spec["evaluate"]["metric"])


def maximises(job: Job) -> bool:
    return is_maximised(metric_of(job), job.spec["evaluate"]["direction"])


def is_graded_by_answer(job: Job) -> bool:
    evaluate = job.spec["evaluate"]
    return evaluate.get("runner") == "prompt" and not (evaluate.get("verify") or evaluate.get("judge"))


def split_name(split: str | None) -> str:
    """Gains that name no split were measured on held-in."""
    return (split or Split.HELD_IN).replace("_", "-")


def candidate_limit(job: Job) -> int | None:
    """None for a job that its cap limits, and until a first proposal has shown whether it is one."""
    limit: int | None = job.spec["stop"]["candidates"]
    return FREE_CANDIDATES if limit is None and job.scores.proposals and not job.spent_usd else limit


def plateau_of(job: Job) -> int:
    return job.spec["stop"]["plateau"] or PLATEAU


def commit_of(job: Job, experiment: Experiment) -> str | None:
    """The commit in the user's history where there is one, else the farm's own."""
    if experiment.origin is Origin.BASELINE and job.parent_id is None:
        return job.base_commit
    return experiment.branch_commit or experiment.commit


def own_commits(experiment: Experiment) -> set[str | None]:
    """A change runs as another commit each time that it is moved along the tip."""
    return {experiment.commit, *experiment.evidence.commits}


def mean_on(standing: Standing | None, split: str | None = None) -> float | None:
    score: Score | None = getattr(standing, split or Split.HELD_IN, None)
    return score.mean if score else None


def score_of(job: Job, experiment: Experiment) -> float | None:
    """An experiment's held-in score, where one was measured. A keep has the best's, from when it landed."""
    standing = job.scores.baseline if experiment.origin is Origin.BASELINE else experiment.evidence.standing
    if (mean := mean_on(standing)) is not None:
        return mean
    # Version 0.1 listed no commits, and stored an estimate as the score.
    return experiment.evidence.score if experiment.evidence.commits and experiment.status is not Status.CRASH else None


def failed_gate(experiment: Experiment) -> bool:
    return experiment.evidence.failure == Outcome.GATE_FAILED


def _score_text(score: Score, beside: float | None) -> str:
    crashes = count(score.crashes, "crash") if score.crashes else "no crashes"
    return f"{figures(score.mean, beside)[0]} ({count(score.runs, 'run')}, {crashes})"


def standing_text(standing: Standing | None, beside: Standing | None = None) -> str:
    """Each split that has runs, with the digits that tell it from the standing that it is read beside."""
    parts = [
        f"{split_name(split)} {_score_text(score, mean_on(beside, split))}"
        for split in Split
        if (score := getattr(standing, split, None)) and score.runs
    ]
    return ",\n".join(parts) or "not measured"


def gain_size(gain: Gain) -> str:
    """Without a sign, which misleads where lower is better."""
    size = figure(abs(gain.value), digits=digits_for(gain.value, gain.low, gain.high))
    return f"{'better' if gain.value > 0 else 'worse'} by {size}" if gain.value else "no different"


def gain_words(gain: Gain, runs: str = "pair") -> str:
    size, digits = gain_size(gain), digits_for(gain.value, gain.low, gain.high)
    low, high = (figure(abs(bound), digits=digits) for bound in (gain.low, gain.high))
    if gain.low < 0 < gain.high or not gain.value:
        interval = f"{low} worse to {high} better"
    else:
        interval = f"{low} to {high}" if gain.value > 0 else f"{high} to {low}"
    if math.isinf(gain.high - gain.low):
        return f"{size} ({count(gain.runs, runs)}, too few for an interval)"
    if math.isclose(gain.low, gain.high, rel_tol=1e-12):
        return f"{size} ({count(gain.runs, runs)}, no noise seen)"
    return f"{size} (95% interval {interval}, {count(gain.runs, runs)})"


def numbers_text(numbers: list[int]) -> str:
    return ", ".join(f"#{number}" for number in numbers)


def reason_of(experiment: Experiment) -> str:
    """A keep needs no reason but its proof."""
    proof, others = experiment.evidence.landed, experiment.evidence.landed_with
    if experiment.reason or not proof:
        return experiment.reason
    company = f"with {count(len(others), 'other change')}" if others else "alone"
    return f"Proven {company} on {split_name(proof.split)}, over {count(proof.runs, 'pair')} of runs."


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
