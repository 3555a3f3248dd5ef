"""Changes that help other jobs of the repo, as ideas for a job with the same weakness."""

from collections.abc import Collection, Mapping
from textwrap import indent

from sqlalchemy import Connection, func, select

from farm.job.requests import EXPERIMENT, REQUEST
from farm.store.jobs import FIXTURE, JOB
from farm.words import Split, Status
from scheduler.briefs.text import changed_lines, clip
from scheduler.search.state import Candidate

MOST_CHANGES, DIFF_CHARS = 4, 1400  # in one idea, so that it fits its room in a brief
OPENING = "Other jobs with the same weakness were helped by these changes. Make the like of each here, in one change."
SHARED = (Status.KEEP, Status.PROVING, Status.PROMISING)  # an unproven change is a good idea too: it is judged anew
OFFERS = REQUEST.c.kind == "sibling"


def takers_in(conn: Connection, job_id: int) -> set[int]:
    return set(conn.scalars(select(REQUEST.c.taken_by).where(OFFERS, REQUEST.c.job_id == job_id)))


class SiblingIdeas:
    """Each offer is stored as a request of kind "sibling", whose `experiment` is the id of the change's row."""

    def __init__(self, job_id: int) -> None:
        self._job_id = job_id
        self._unsaved: dict[int, tuple[int, str]] = {}  # by that id: the experiment that got it, and the description
        self._may_share: dict[int, bool] = {}  # by job
        self.takers: set[int] = set()  # the experiments that got one

    def is_being_tried(self, candidates: Mapping[int, Candidate]) -> bool:
        return any(candidates[number].status in (Status.PROPOSING, Status.SCREENING) for number in self.takers)

    def offer(self, conn: Connection, number: int, weaknesses: Collection[str]) -> str | None:
        """All that this job has not tried, in one idea, as each candidate costs a screen.

        Only descriptions and diffs pass on, and their authors saw nothing that either job holds out.
        """
        me = conn.execute(select(*JOB.c["repo", "created_at", "parent_id"]).where(JOB.c.id == self._job_id)).one()
        family = me.parent_id or self._job_id
        siblings = select(JOB.c.id).where(JOB.c.repo == me.repo, JOB.c.id != family, JOB.c.parent_id.is_(None))
        tried = select(REQUEST.c.experiment).where(
            OFFERS, REQUEST.c.job_id == self._job_id, REQUEST.c.taken_by != number
        )
        is_copy = select(REQUEST.c.id).where(
            OFFERS, REQUEST.c.job_id == EXPERIMENT.c.job_id, REQUEST.c.taken_by == EXPERIMENT.c.number
        )
        diff = func.substr(EXPERIMENT.c.diff, 1, 8 * DIFF_CHARS).label("diff")
        helped = select(*EXPERIMENT.c["id", "job_id", "description"], diff).where(
            EXPERIMENT.c.job_id.in_(siblings),
            EXPERIMENT.c.status.in_(SHARED),
            EXPERIMENT.c.weakness.in_(list(weaknesses)),
            EXPERIMENT.c.created_at >= me.created_at,
            EXPERIMENT.c.id.not_in(tried),
            ~is_copy.exists(),
        )
        changes = [
            change
            for change in conn.execute(helped.order_by(EXPERIMENT.c.status != Status.KEEP, EXPERIMENT.c.id)).all()
            if self._unsaved.get(change.id, (number,))[0] == number and self._shares_safely(conn, change.job_id)
        ][:MOST_CHANGES]
        self._unsaved |= {change.id: (number, change.description) for change in changes}
        self.takers |= {number for _ in changes}
        diffs = (indent(clip(changed_lines(change.diff), DIFF_CHARS), "    ") for change in changes)
        texts = [f"{change.description}\n\n{diff}" for change, diff in zip(changes, diffs, strict=True)]
        return "\n\n".join([OPENING, *texts]) if changes else None

    def _shares_safely(self, conn: Connection, sibling: int) -> bool:
        if sibling not in self._may_share:
            held_in = FIXTURE.c.split == Split.HELD_IN
            seen_there = select(FIXTURE.c.content).where(FIXTURE.c.job_id == sibling, held_in)
            unseen_here = select(FIXTURE.c.content).where(FIXTURE.c.job_id == self._job_id, ~held_in)
            self._may_share[sibling] = conn.execute(seen_there.intersect(unseen_here).limit(1)).first() is None
        return self._may_share[sibling]

    def save(self, conn: Connection, now: float) -> None:
        for change_id, (number, text) in self._unsaved.items():
            row = {"job_id": self._job_id, "kind": "sibling", "text": text, "experiment": change_id}
            conn.execute(REQUEST.insert().values(**row, taken_by=number, created_at=now))
        self._unsaved.clear()
