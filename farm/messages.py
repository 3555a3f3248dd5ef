"""What the scheduler asks of workers, and what they answer."""

from typing import Any, Literal

from pydantic import BaseModel

from farm.words import Outcome

SEED_LIMIT = 2**31  # fits every language's integers, and NumPy's seeds


class Failure(BaseModel):
    cause: str
    detail: str = ""


class Trace(BaseModel):
    """All that one trial leaves. A trial with no score says why in its first failure."""

    outcome: Outcome
    score: float | None = None
    metrics: dict[str, float] = {}
    failures: list[Failure] = []
    feedback: str = ""
    stdout: str = ""
    stderr: str = ""
    events: list[dict[str, Any]] = []  # tool calls, hook events, denied permissions, token counts
    seconds: float = 0
    cost_usd: float = 0


class TrialOrder(BaseModel):
    """Run each commit on one fixture, in this order and in one slot, so that they share a host and a moment."""

    kind: Literal["trial"] = "trial"
    fixture_id: int
    commits: list[str]
    seeds: list[int]
    timeout: float


class ProposalOrder(BaseModel):
    kind: Literal["proposal"] = "proposal"
    parent: str
    brief: dict[str, Any]  # written to $FARM_BRIEF
    standing: str  # the part of the brief's Markdown that is the same all through a job, and so is cached
    current: str  # the rest of it
    fixture_ids: list[int] = []  # the held-in fixtures that the brief shows; the proposer sees no others


class Proposal(BaseModel):
    """A proposer's answer. It has a commit, is a thought, or says in `refusal` why it is neither."""

    description: str = ""
    hypothesis: str = ""
    thought: str = ""
    ideas: list[str] = []
    insights: dict[int, str] = {}  # what the proposer drew from earlier experiments, by their number
    refusal: str = ""
    commit: str | None = None
    cost_usd: float = 0


class LabelOrder(BaseModel):
    """Have the job's model name the causes in held-in traces that name none."""

    kind: Literal["label"] = "label"
    trial_ids: list[int]
    known_causes: list[str]


class Labels(BaseModel):
    failures: dict[int, list[Failure]]  # by trial id
    cost_usd: float = 0


class ReviewOrder(BaseModel):
    """Have a second model look for gaming and for changed behaviour in the change from `parent` to `commit`."""

    kind: Literal["review"] = "review"
    parent: str
    commit: str
    description: str


class Review(BaseModel):
    """Both texts are empty for a clean change."""

    difference: str = ""  # how the two commits really differed, on an input that the reviewer wrote
    suspicion: str = ""  # why the change looks like gaming of the measure
    cost_usd: float = 0


Order = TrialOrder | ProposalOrder | LabelOrder | ReviewOrder
