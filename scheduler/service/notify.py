"""Tells the user of each keep and of a job's end, by a command or a webhook."""

import contextlib
import logging
import os
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from farm.errors import FarmError
from farm.evidence import Standing
from farm.job.spec import NotifySpec
from farm.results.overview import STATE_NAMES
from farm.results.summary import measurement_text
from farm.results.wording import gain_words, numbers_text, split_name
from farm.store.tables import Experiment, Job
from farm.words import branch_name
from scheduler.briefs.text import short_line

SECONDS = 15  # for the command, and again for the webhook

log = logging.getLogger(__name__)


class Notification(BaseModel):
    event: Literal["keep", "end"]
    text: str  # the whole of it in a line; chat services' webhooks show this key
    job: str
    state: str
    branch: str
    commit: str
    experiment: int | None
    held_in: float | None
    held_out: float | None
    spent_usd: float


def objection(spec: NotifySpec, allowed: bool) -> str:
    """Why the job's [notify] table cannot be acted on; empty if it can."""
    if (spec.command or spec.webhook) and not allowed:
        return (
            "The job has a [notify] table, which would act from the scheduler's host. "
            "Start the scheduler with --allow-notify, or take the table out, and submit the job again."
        )
    return ""


def kept(job: Job, experiment: Experiment, commit: str) -> Notification:
    evidence = experiment.evidence
    text = f"{job.name}: kept experiment {experiment.number}: {experiment.description}"
    if proof := evidence.landed:
        company = f", together with {numbers_text(evidence.landed_with)}" if evidence.landed_with else ""
        text += f" | On {split_name(proof.split)}{company}: {gain_words(proof)}."
    return _event("keep", text, job, commit, experiment.number, evidence.standing)


def ended(job: Job) -> Notification:
    scores, state = job.scores, STATE_NAMES.get(job.state, job.state)
    text = f"{job.name}: {state}: {short_line(job.reason, 500)} {measurement_text(scores)}"
    return _event("end", text.strip(), job, job.branch_commit, None, scores.best)


def _event(
    kind: Literal["keep", "end"], text: str, job: Job, commit: str, experiment: int | None, best: Standing | None
) -> Notification:
    held_in = best.held_in.mean if best else None
    return Notification(
        event=kind,
        text=text,
        job=job.name,
        state=job.state,
        branch=branch_name(job.name),
        commit=commit,
        experiment=experiment,
        held_in=held_in,
        held_out=best.held_out.mean if best and best.held_out else None,
        spent_usd=job.spent_usd,
    )


def deliver(spec: NotifySpec, events: list[Notification], repo: str) -> None:
    """A notification that fails is logged, and costs the job nothing."""
    for event in events:
        try:
            if spec.command:
                _run(spec.command, event, repo)
        except (OSError, FarmError) as fault:
            log.warning("%s: the notify command failed: %s", event.job, fault)
        try:
            if spec.webhook:
                _post(spec.webhook, event)
        except FarmError as fault:
            log.warning("%s: the notify webhook failed: %s", event.job, fault)


def _run(command: str, event: Notification, repo: str) -> None:
    variables = {f"FARM_{name.upper()}": "" if value is None else str(value) for name, value in event}
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(
            ["sh", "-c", command],
            cwd=repo if Path(repo).is_dir() else None,
            env=os.environ | variables,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            process_group=0,
        ) as process,
    ):
        try:
            process.communicate(event.model_dump_json().encode() + b"\n", timeout=SECONDS)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise FarmError(f"it took more than {SECONDS} s") from None
        if process.returncode:
            output.seek(0)
            said = short_line(output.read(2000).decode(errors="replace"), 300)
            raise FarmError(f"exit status {process.returncode}: {said}")


def _post(url: str, event: Notification) -> None:
    import http.client
    import urllib.request

    try:
        request = urllib.request.Request(url, event.model_dump_json().encode(), {"Content-Type": "application/json"})
        urllib.request.urlopen(request, timeout=SECONDS).close()
    except (OSError, ValueError, http.client.HTTPException) as fault:
        # Such an address is usually a secret.
        raise FarmError(str(fault).replace(url, "its address")) from None
