"""What the interview settles, and the job file that says the same."""

import re
from dataclasses import dataclass, field
from typing import Any

import tomlkit

from farm.job.spec import DEFAULT_MODEL, StopSpec

SECONDS_IN = {"s": 1, "m": 60, "h": 3600}
DURATION = re.compile(r"(\d*\.?\d+) *(?:([smh])(?:ec|econd|in|inute|r|our)?s?)?(?: max)?\.?", re.IGNORECASE)


@dataclass(slots=True)
class Answers:
    """None is a question that is still open; an empty text is the answer "none"."""

    name: str | None = None
    goal: str | None = None
    run: str | None = None
    setup: str | None = None
    build: str | None = None
    test: str | None = None
    prompt: str | None = None
    cases: str | None = None
    expected: str | None = None
    inputs: list[str] | None = None
    hide: list[str] = field(default_factory=list)
    match: str | None = None
    lists: str | None = None
    metric: str | None = None
    pattern: str | None = None
    direction: str | None = None
    edit: list[str] | None = None
    off_limits: list[str] | None = None
    timeout: str | None = None
    target: float | None = None
    candidates: int | None = None
    usd: float | None = None
    model: str | None = None
    proposer: str | None = None
    image: str | None = None
    simplify: bool | None = None
    steering: str | None = None
    mounts: list[str] = field(default_factory=list)
    gpus: int = 0
    network: bool = False
    same_output: bool = False
    exclusive: bool = False
    constraints: list[str] = field(default_factory=list)
    guards: dict[str, str] = field(default_factory=dict)


def parse_seconds(text: str) -> float | None:
    """None for `auto`."""
    if text.strip().lower() in ("", "auto"):
        return None
    if not (match := DURATION.fullmatch(text.strip())) or not float(match[1]):
        raise ValueError(f'"{text}" is no time; write one such as "90s", "5 minutes" or "auto"')
    return float(match[1]) * SECONDS_IN[(match[2] or "s").lower()]


def _filled(table: dict[str, Any]) -> dict[str, Any]:
    """Without what is unset, and with whole numbers written as such."""
    kept = {key: _filled(value) if isinstance(value, dict) else value for key, value in table.items()}
    kept = {key: value for key, value in kept.items() if value or isinstance(value, float)}
    return {
        key: int(value) if isinstance(value, float) and value.is_integer() else value for key, value in kept.items()
    }


def _command(text: str) -> str:
    """In single quotes, where that saves escaping double ones."""
    return tomlkit.string(text, literal='"' in text and "'" not in text and text.isprintable())


def job_text(answers: Answers, repo: str = "") -> str:
    evaluate = {
        "setup": answers.setup,
        "build": answers.build,
        "test": answers.test,
        "run": answers.run and _command(answers.run),
        "same_output": answers.same_output,
        "runner": answers.prompt and "prompt",
        "metric": answers.metric,
        "pattern": answers.pattern and tomlkit.string(answers.pattern, literal="'" not in answers.pattern),
        "direction": answers.direction,
        "exclusive": answers.exclusive,
        "timeout": parse_seconds(answers.timeout or ""),
        "prompt": {
            "file": answers.prompt,
            "model": answers.prompt and (answers.model or DEFAULT_MODEL),
            "match": answers.match,
            "lists": answers.lists,
        },
    }
    settings = {
        "name": answers.name,
        "goal": answers.goal,
        "constraints": " ".join(answers.constraints),
        "steering": answers.steering,
        "edit": answers.edit,
        "repo": repo,
        "fixtures": {
            "all": answers.cases,
            "expected": answers.expected,
            "inputs": answers.inputs,
            "hide": answers.hide,
        },
        "evaluate": evaluate,
        "propose": {"command": answers.proposer} if answers.proposer else {"model": answers.model or DEFAULT_MODEL},
        "accept": {"guards": answers.guards, "simplify": answers.simplify},
        "stop": {"target": answers.target, "candidates": answers.candidates, "usd": answers.usd or StopSpec().usd},
        "sandbox": {"image": answers.image, "network": answers.network, "gpus": answers.gpus, "mounts": answers.mounts},
    }
    filled = _filled(settings)
    if repo and answers.run:  # a temporary file, tried to find out whether the output stays the same
        filled["evaluate"]["same_output"] = answers.same_output
    return tomlkit.dumps(filled)
