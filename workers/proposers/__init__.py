"""Proposers. Each is one module with `propose(context, order) -> Draft`."""

from dataclasses import dataclass

from farm.messages import Proposal


@dataclass(frozen=True, slots=True)
class Draft:
    """What a proposer said, and the files as it left them, not yet checked against the job's scope."""

    proposal: Proposal
    tree: str | None = None
