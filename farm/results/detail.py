"""One experiment and its traces in words, for `farm show`, the page and the lab journal."""

from collections import Counter

from farm.results.records import Run, to_json
from farm.results.wording import (
    commit_of,
    gain_words,
    mean_on,
    numbers_text,
    reason_of,
    score_of,
    split_name,
    standing_text,
)
from farm.store.reading import Experiment, Job, Trial
from farm.text import count, dollars, duration, figure, figures
from farm.words import Origin, Status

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


def verdict_text(experiment: Experiment) -> str:
    verdict = VERDICTS[experiment.status]
    if experiment.status is Status.KEEP and experiment.evidence.simplification:
        verdict += " as a simplification"
    return f"{verdict}. {reason_of(experiment)}".rstrip()


def evidence_facts(experiment: Experiment) -> dict[str, str]:
    """The proof first. The runs that chose a change flatter it, and those of a crash say nothing of its worth."""
    evidence, facts = experiment.evidence, {}
    if evidence.landed:
        together = "shared with its landing, " if evidence.landed_with else ""
        facts["Proof"] = f"{together}on {split_name(evidence.landed.split)}: {gain_words(evidence.landed)}"
    if evidence.odds is not None and evidence.odds_needed is not None:
        odds, needed = (
            f"{each:,.0f}" if 1e3 <= each < 1e12 else figure(each) for each in (evidence.odds, evidence.odds_needed)
        )
        facts["Against luck"] = f"odds of {odds} to 1, where {needed} are needed"
    if evidence.standing:
        facts["Best on landing" if experiment.number else "Measured"] = standing_text(evidence.standing)
    for label, numbers in (("Combines", evidence.parts), ("Landed with", evidence.landed_with)):
        if numbers:
            facts[label] = numbers_text(numbers)
    targets = f"the {count(evidence.targets, 'held-in fixture')} that it aimed at" if evidence.targets else "held-in"
    screens = {targets: evidence.held_in, "other held-in fixtures": evidence.elsewhere, "held-out": evidence.held_out}
    lines = [f"on {where}: {gain_words(gain, 'run')}" for where, gain in screens.items() if gain]
    if lines and experiment.status is not Status.CRASH:
        chosen = experiment.status in (Status.KEEP, Status.PROMISING)
        facts["Screening"] = "\n".join(lines + ["These runs chose it, so they flatter it."] * chosen)
    return facts


def _crashes(runs: list[Run]) -> str:
    own = [run for run in runs if run.side in ("baseline", "candidate")]
    ran, crashed = Counter(run.split for run in own), Counter(run.split for run in own if run.score is None)
    return ", ".join(f"{number:,} of its {ran[split]:,} {split_name(split)} runs" for split, number in crashed.items())


def experiment_facts(job: Job, experiment: Experiment, runs: list[Run]) -> dict[str, str]:
    score = None if experiment.evidence.standing else score_of(job, experiment)
    facts = {
        "Verdict": verdict_text(experiment),
        "Weakness": experiment.weakness or "",
        "Strategy": experiment.strategy,
        "Hypothesis": experiment.hypothesis,
        "Held-in score": "" if score is None else figures(score, mean_on(job.scores.baseline))[0],
        "Crashes": _crashes(runs),
        **evidence_facts(experiment),
        "Insight": experiment.insight,
        "Origin": "" if experiment.origin in (Origin.BASELINE, Origin.PROPOSAL) else experiment.origin,
        "Parent": "" if experiment.parent is None else f"#{experiment.parent}",
        "Commit": (commit_of(job, experiment) or "")[:12],
        "Cost": dollars(experiment.cost_usd) if experiment.cost_usd else "",
    }
    return {label: value for label, value in facts.items() if value}


def trace_parts(trace: Trial) -> dict[str, str]:
    """The texts of a trace under their headings, without the empty ones."""
    result = trace.outcome if trace.score is None else f"{trace.score:.12g}"
    cost = f", for {dollars(trace.cost_usd)}" if trace.cost_usd else ""
    parts = {
        "Result": f"{result} in {duration(trace.seconds)}{cost}; commit {trace.commit[:7]}, seed {trace.seed}",
        "Metrics": "\n".join(f"{name}: {value:g}" for name, value in trace.metrics.items()),
        "Failures": "\n".join(": ".join(filter(None, (f["cause"], f.get("detail")))) for f in trace.failures),
        "Feedback": trace.feedback,
        "Output": trace.stdout,
        "Errors": trace.stderr,
        "Events": "\n".join(to_json(event, None) for event in trace.events),
    }
    return {heading: text.rstrip() for heading, text in parts.items() if text.strip()}
