"""The end of the interview: the limits, the plan repeated back, and the job file."""

import itertools
import os
import re
import shlex
from pathlib import Path

from farm.errors import FarmError
from farm.init.answers import job_text, parse_seconds
from farm.init.interview import Interview, amount, number
from farm.job.file.load import load_job
from farm.job.forecast import pays_for_models
from farm.job.limits import FREE_CANDIDATES
from farm.job.spec import JobSpec, StopSpec
from farm.model.checks import check_credentials, check_models
from farm.results.check import CheckReport
from farm.results.terminal import new_console, print_facts
from farm.results.wording import stop_text
from farm.text import count, duration


def ask_limits(interview: Interview, baseline: CheckReport | None) -> None:
    answers, ask = interview.answers, interview.dialogue.ask

    def timeout(answer: str) -> str:
        seconds = parse_seconds(answer)
        if seconds and baseline and seconds < baseline.seconds:
            raise ValueError(f"The trial took {duration(baseline.seconds)}, so the baseline itself would time out.")
        return answer

    if answers.timeout is None:
        question = "How long may one run take? (auto is a multiple of the baseline's time.)"
        answers.timeout = ask(question, "--timeout", interview.suggested.timeout or "auto", timeout)
    if answers.target is None:
        question = f"At what {answers.metric} is the job done?"
        answers.target = ask(question, "--target", "", lambda answer: number(answer) if answer else None)
    if answers.candidates is None:
        auto = f"as many as the money pays for, or {FREE_CANDIDATES} that cost nothing"
        question = f"How many candidates at most? (auto is {auto}.)"
        answers.candidates = ask(question, "--candidates", "auto", _whole_or_auto)
    if answers.usd is None:
        answers.usd = ask("How many dollars at most?", "--usd", f"{StopSpec().usd:g}", amount)
    if answers.simplify is None:
        answers.simplify = interview.dialogue.confirm("Also keep a clearly shorter version that scores no worse?", "no")


def _whole_or_auto(answer: str) -> int | None:
    if answer in ("", "auto"):
        return None
    if not (value := amount(answer)).is_integer():
        raise ValueError("Give a whole number.")
    return int(value)


def _free_name(interview: Interview, *, force: bool) -> str:
    words = re.findall(r"[^\W_]+", (interview.answers.goal or "").lower())
    stem = interview.suggested.name or "-".join([word for word in words if word not in ("a", "the")][:3])[:40] or "job"
    names = itertools.chain([stem], (f"{stem}-{place}" for place in itertools.count(2)))
    return next(name for name in names if force or not (interview.repo.root / f"{name}.toml").exists())


def _plan_facts(spec: JobSpec, *, spends: bool) -> dict[str, str]:
    evaluate, sandbox = spec.evaluate, spec.sandbox
    cases = f"{spec.fixtures.all}, against its column {spec.fixtures.expected}; some rows are held out"
    needs = [sandbox.image, sandbox.gpus and count(sandbox.gpus, "GPU"), sandbox.network and "network", *sandbox.mounts]
    facts = {
        "Goal": spec.goal,
        "Set up by": evaluate.setup,
        "Built by": evaluate.build,
        "Tested by": evaluate.test,
        "Inputs": evaluate.run and spec.fixtures.all and f"{spec.fixtures.all}; some are held out",
        "Output": "must stay the same, on each input" if evaluate.same_output else "",
        "Measured by": evaluate.run or (evaluate.prompt and f"{evaluate.prompt.file} on {cases}"),
        "Columns sent": ", ".join(spec.fixtures.inputs),
        "Metric": f"{evaluate.metric}, {'higher' if evaluate.maximise else 'lower'} is better",
        "Guard": ", ".join(f"{metric} {bound}" for metric, bound in spec.accept.guards.items()),
        "Also kept": "a clearly shorter version that scores no worse" if spec.accept.simplify else "",
        "May change": " ".join(spec.edit),
        "Constraints": spec.constraints,
        "Steered by": spec.steering,
        "Proposer": spec.propose.command or spec.propose.model,
        "Sandbox has": ", ".join(str(need) for need in needs if need),
        "One run": f"at most {duration(evaluate.timeout)}" if evaluate.timeout else "a multiple of the baseline's time",
        "Stops": stop_text(spec.stop, spends=spends),
    }
    return {label: fact for label, fact in facts.items() if fact}


def write_job(interview: Interview, baseline: CheckReport | None, *, force: bool) -> Path | None:
    """None where the user turns the plan down."""
    answers, dialogue = interview.answers, interview.dialogue
    answers.name = answers.name or _free_name(interview, force=force)
    with interview.job_file(answers) as temporary:
        spec = load_job(temporary)
    path = interview.repo.root / f"{answers.name}.toml"
    shown = shlex.quote(os.path.relpath(path))
    dialogue.say("\nThe plan:")
    print_facts(new_console(), _plan_facts(spec, spends=pays_for_models(spec) or bool(baseline and baseline.cost_usd)))
    dialogue.say()
    if not dialogue.confirm(f"Write this to {shown}?"):
        return None
    text = job_text(answers)
    try:
        path.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise FarmError(f"Cannot write {path}: {error.strerror}. The job file would be:\n\n{text}") from None
    flags = [word for mount in answers.mounts for word in ("--allow-mount", mount)]
    flags += [] if interview.sandbox == "auto" else ["--sandbox", interview.sandbox]
    dialogue.say(f"Wrote {shown}. Next: farm run {shown} {shlex.join(flags)}".rstrip())
    try:
        check_models(spec)
        check_credentials(spec)
    except FarmError as error:
        dialogue.say(f"Before that: {error}")
    return path
