"""The parking lot: ideas from users and proposers that wait for a proposal to take them up."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, func, insert, or_, update
from sqlmodel import col, select

from farm.store.tables import Request
from scheduler.briefs.siblings import SiblingIdeas
from scheduler.briefs.text import short_line

MAX_PARKED = 50  # by proposers; a user's ideas always find room
MAX_PER_PROPOSAL = 5
IDEA_CHARS = 500
LISTED = 8

IDEAS = (
    select(Request.id, Request.text, Request.experiment, Request.taken_by)
    .where(Request.job_id == bindparam("job"), Request.kind == "idea")
    .where(or_(col(Request.taken_by).is_(None), col(Request.taken_by) == bindparam("number")))
    .order_by(col(Request.experiment).is_not(None), col(Request.id))
    .limit(2 * MAX_PARKED)
)


@dataclass(frozen=True, slots=True)
class IdeaOffer:
    idea: str | None  # for this proposal to try
    parked: list[str]


class ParkingLot:
    def __init__(self, job_id: int) -> None:
        self._job_id = job_id
        self.taken: dict[int, int] = {}  # not saved yet: the experiment, by request id
        self._parked: list[tuple[int, str]] = []
        self.siblings = SiblingIdeas(job_id)

    def park(self, number: int, ideas: list[str]) -> None:
        lines = dict.fromkeys(short_line(idea, IDEA_CHARS) for idea in ideas[:MAX_PER_PROPOSAL])
        self._parked += [(number, line) for line in lines if line]

    def take(self, request_id: int, taker: int) -> None:
        """Mark a request of any kind as taken up."""
        self.taken[request_id] = taker

    def offer(self, conn: Connection, number: int, *, stuck: bool, weaknesses: Collection[str] = ()) -> IdeaOffer:
        """A user's idea comes first, then a sibling job's; a proposer's waits until the search is `stuck`."""
        rows = conn.execute(IDEAS, {"job": self._job_id, "number": number}).all()
        rows = [row for row in rows if self.taken.get(row.id, number) == number]
        chosen = next((row for row in rows if row.taken_by == number), None)
        ours_first = chosen or (rows and rows[0].experiment is None)
        if weaknesses and not ours_first and (idea := self.siblings.offer(conn, number, weaknesses)):
            return IdeaOffer(idea, [])
        if not chosen and rows and (stuck or rows[0].experiment is None):
            chosen = rows[0]
            self.take(chosen.id, number)
        parked = [short_line(row.text, IDEA_CHARS) for row in rows if row is not chosen]
        return IdeaOffer(chosen.text if chosen else None, parked[:LISTED])

    def save(self, conn: Connection, now: float) -> None:
        self.siblings.save(conn, now)
        for request_id, taker in self.taken.items():
            conn.execute(update(Request).where(col(Request.id) == request_id).values(taken_by=taker))
        for number, text in self._parked:
            ideas = select(func.count()).where(Request.job_id == self._job_id, Request.kind == "idea")
            known = conn.scalar(ideas.where(Request.text == text))
            if not known and conn.execute(ideas.where(col(Request.taken_by).is_(None))).scalar_one() < MAX_PARKED:
                row = {"job_id": self._job_id, "kind": "idea", "text": text, "experiment": number, "created_at": now}
                conn.execute(insert(Request), row)
        self.taken.clear()
        self._parked.clear()
