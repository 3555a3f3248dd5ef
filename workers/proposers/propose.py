"""One proposal: run the job's proposer, check its change, and store it as a commit."""

from collections.abc import Sequence
from functools import partial

from farm.errors import OverBudget
from farm.git.trees import compare_trees
from farm.job.scope import out_of_scope
from farm.messages import Failure, Proposal, ProposalOrder
from farm.store.tables import Fixture
from farm.text import one_line, printable
from workers.context import Context
from workers.crashes import Crash
from workers.prompts import render
from workers.proposers import UncheckedProposal, command
from workers.proposers.profile import with_profile
from workers.trial.checks import require_checks
from workers.trial.steps import run_trial

LONGEST_LINE = 200
LONGEST_NOTE = 2000
MOST_NOTES = 10
PREFLIGHT_SECONDS = 600  # for one run, where the job has no `timeout`


def run_proposal(context: Context, order: ProposalOrder) -> Proposal:
    settings = context.spec.propose
    fixtures = context.held_in_fixtures(order.fixture_ids) if context.spec.evaluate.run else []
    order = with_profile(context, order, fixtures)
    first = _committed(context, order, _draft(context, order, fixtures))
    has_tool_loop = settings.tools and not settings.command  # and so has been told of its errors already
    if has_tool_loop or not first.commit or not (failure := _preflight(context, fixtures, first.commit)):
        return first
    retry = _repair_order(context, order, first.commit, failure)
    try:
        second = _committed(context, order, _draft(context, retry, fixtures))
    except OverBudget:
        return first
    return (second if second.commit else first).model_copy(update={"cost_usd": first.cost_usd + second.cost_usd})


def _preflight(context: Context, fixtures: Sequence[Fixture], commit: str) -> Failure | None:
    """Tried while its author can mend it: build and checks, which trials reuse, and `same_output` on a fixture."""
    evaluate = context.spec.evaluate
    try:
        if evaluate.build:
            with context.built(commit):
                pass
        require_checks(context, commit)
    except Crash as crash:
        return crash.failure
    if evaluate.same_output and fixtures and not (evaluate.judge or evaluate.gateway or context.spec.sandbox.gpus):
        trace = run_trial(context, commit, fixtures[0], 1, evaluate.timeout or PREFLIGHT_SECONDS)
        return trace.failures[0] if trace.score is None else None
    return None


def _repair_order(context: Context, order: ProposalOrder, commit: str, failure: Failure) -> ProposalOrder:
    """The second try starts from the parent too, so that a script that reads no brief does not build on the fault."""
    diff = context.mirror.diff(order.parent, commit)
    text = render("repair", failure=failure, diff=diff, commit=context.spec.propose.command and commit)
    brief = order.brief | {"failed": {"commit": commit, "diff": diff, **failure.model_dump()}}
    return order.model_copy(update={"current": f"{order.current}\n\n{text}", "brief": brief})


def _committed(context: Context, order: ProposalOrder, draft: UncheckedProposal) -> Proposal:
    proposal = _sanitised(draft.proposal)
    if draft.tree is None:
        return proposal
    mirror = context.mirror
    changes = compare_trees(mirror.path, order.parent, draft.tree)
    if not changes:
        proposal.refusal = "" if proposal.thought else "the proposer changed nothing"
    elif refusal := out_of_scope(context.spec, context.job.protected, changes, mirror.path):
        proposal.refusal = f"out of scope: {one_line(refusal)}"
    else:
        paths = ", ".join(change.path for change in changes)
        proposal.description = proposal.description or f"Change {paths}"[:LONGEST_LINE]
        proposal.hypothesis, proposal.thought = proposal.hypothesis or proposal.thought, ""
        proposal.commit = mirror.commit_tree(draft.tree, order.parent, proposal.description)
        mirror.store(proposal.commit, order.parent)
    return proposal


def _draft(context: Context, order: ProposalOrder, fixtures: Sequence[Fixture]) -> UncheckedProposal:
    if context.spec.propose.command:
        return command.propose(context, order)
    from workers.proposers import model

    return model.propose(context, order, fixtures, partial(_preflight, context, fixtures))


def _sanitised(proposal: Proposal) -> Proposal:
    """Bounded, and fit for a terminal and a database."""

    def note(text: str) -> str:
        return printable(text).strip()[:LONGEST_NOTE]

    return Proposal(
        description=one_line(proposal.description or proposal.thought)[:LONGEST_LINE],
        hypothesis=note(proposal.hypothesis),
        thought=note(proposal.thought),
        ideas=[note(idea) for idea in proposal.ideas[:MOST_NOTES] if note(idea)],
        insights={number: note(text) for number, text in list(proposal.insights.items())[:MOST_NOTES] if note(text)},
        refusal=note(proposal.refusal),
        cost_usd=proposal.cost_usd,
    )
