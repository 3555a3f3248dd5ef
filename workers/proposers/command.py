"""The command proposer: any coding agent or script, in a worktree of the parent."""

import json
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from farm.errors import FarmError
from farm.messages import Proposal, ProposalOrder
from farm.model.chat import describe_errors
from workers import gateway
from workers.context import Context
from workers.crashes import Crash, require_success
from workers.proposers import UncheckedProposal
from workers.reported_cost import reported_cost
from workers.sandboxes.base import CommandResult
from workers.workspace.workspace import Workspace

Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class CommandAnswer(BaseModel):
    """What a command may print as a line of JSON."""

    description: str = ""
    hypothesis: str = ""
    thought: str = ""
    ideas: list[str] = []
    insights: dict[int, str] = {}


class PrintedCost(BaseModel):
    """Read apart from the answer, so that it counts whatever else went wrong."""

    cost_usd: Dollars = 0
    total_cost_usd: Dollars = 0  # from `claude -p --output-format json`


def propose(context: Context, order: ProposalOrder) -> UncheckedProposal:
    proposal = Proposal()
    try:
        with context.provider.workspace(context, order.parent, git=True) as ws:
            done, proposal.cost_usd = _run(context, ws, order)
            require_success("the proposer", done)
            proposal = Proposal(**read_answer(done.stdout).model_dump(), cost_usd=proposal.cost_usd)
            return UncheckedProposal(proposal, ws.snapshot())
    except Crash as crash:
        proposal.refusal = f"{crash.failure.cause}: {crash.failure.detail}".removesuffix(": ")
    except ValidationError as error:
        proposal.refusal = f"the proposer's JSON is wrong: {describe_errors(error)}"
    return UncheckedProposal(proposal)


def _run(context: Context, ws: Workspace, order: ProposalOrder) -> tuple[CommandResult, float]:
    """Also gives all that it cost."""
    settings, sandbox = context.spec.propose, context.spec.sandbox
    assert settings.command
    network = sandbox.network if settings.network is None else settings.network
    brief = ws.io / "brief.json"
    brief.write_text(json.dumps(order.brief))
    with reported_cost(context, settings.command, network=network) as cost:
        done, metered = gateway.run(
            context,
            ws,
            settings.command,
            env={"FARM_BRIEF": str(brief)},
            stdin=f"{order.standing}\n\n{order.current}\n".encode(errors="replace"),
            timeout=settings.timeout,
            network=network,
            wanted=settings.gateway,
        )
        printed = _last_json(done.stdout, PrintedCost.model_fields)
        own_keys = sorted(gateway.OWN_CREDENTIALS.intersection(sandbox.env))
        if network and own_keys and done.exit == 0 and not (printed or metered):
            raise FarmError(
                f"The proposer has {own_keys[0]} and the network, and did not say what it spent, so the cap cannot "
                'hold. Add `--output-format json` to `claude -p`, or have the command print {"cost_usd": DOLLARS}. '
                "If it calls no model, set `network = false` under [propose]."
            )
        spent = PrintedCost.model_validate(printed)
        reported = max(spent.cost_usd - metered, 0 if metered else spent.total_cost_usd)
        cost.report(reported, succeeded=done.exit == 0)
    return done, metered + reported


def read_answer(stdout: str) -> CommandAnswer:
    """The last JSON object with one of the known keys, else the last line."""
    printed = _last_json(stdout, [*CommandAnswer.model_fields, *PrintedCost.model_fields])
    if "total_cost_usd" in printed and isinstance(printed.get("result"), str):
        return read_answer(printed["result"])
    return CommandAnswer.model_validate(printed) if printed else CommandAnswer(description="".join(_lines(stdout)[-1:]))


def _last_json(stdout: str, keys: Iterable[str]) -> dict[str, Any]:
    for text in (*reversed(_lines(stdout)), stdout.strip()):
        if text.startswith("{"):
            try:
                printed = json.loads(text)
            except (ValueError, RecursionError):
                continue
            if printed.keys() & keys:
                return {key: value for key, value in printed.items() if value is not None}
    return {}


def _lines(stdout: str) -> list[str]:
    return [line for line in map(str.strip, stdout.splitlines()) if line and not line.startswith("```")]
