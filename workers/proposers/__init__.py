"""Proposers. `command` and `model` each have a `propose` that gives an UncheckedProposal."""

from dataclasses import dataclass

from farm.messages import Proposal


@dataclass(frozen=True, slots=True)
class UncheckedProposal:
    """What a proposer said, and the files as it left them, not yet checked against the job's scope."""

    proposal: Proposal
    tree: str | None = None
