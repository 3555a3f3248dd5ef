"""Work as the scheduler sees it: added, sent, cancelled, and taken in once it has ended."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, bindparam, case, false, func, select

from farm.job.spec import JobSpec
from farm.messages import Order
from farm.store.database import now
from farm.store.fleet import HostSharing, Requirements
from farm.store.jobs import JOB
from farm.store.spend import RESERVATION, write_off
from farm.store.tables import Work, Worker, table
from farm.words import JobState, Json, Purpose, WorkState

WORK = table(Work)
REVOKED = "revoked in Flower"
HELD_UP = "held up by "
LOST_AFTER = 5  # seconds for which sent work stays unclaimed before its message may count as lost
FREED = {"lease": None, "lease_until": 0}
NOT_SEEN = WORK.c.seen == false()
OPEN = NOT_SEEN & ((WORK.c.state == WorkState.QUEUED) | (WORK.c.state == WorkState.RUNNING))
ENDED_STATES = [WorkState.DONE, WorkState.CANCELLED, WorkState.OVER_BUDGET, WorkState.FAILED]

ADD = WORK.insert().returning(WORK.c.id)
MARK_SEEN = WORK.update().where(WORK.c.id == bindparam("work_id")).values(seen=True)
MARK_SENT = WORK.update().where(WORK.c.id == bindparam("work_id")).values(sent_at=bindparam("moment"))
# Not a join, which the planner may start from the job, and so walk all of its past work.
JOB_STATE = select(JOB.c.state).where(JOB.c.id == WORK.c.job_id, JOB.c.farm == bindparam("farm")).scalar_subquery()
DUE = (
    select(WORK.c.id, WORK.c.title, WORK.c.needs, WORK.c.company, WORK.c.sent_at)
    .where(NOT_SEEN, WORK.c.state == WorkState.QUEUED, WORK.c.not_before <= bindparam("moment"))
    .where(WORK.c.sent_at < bindparam("stale"), JOB_STATE == JobState.RUNNING)
    .order_by(WORK.c.id)
)
LATEST_STARTED = select(func.max(WORK.c.sent_at)).where(
    WORK.c.lease_until > 0, WORK.c.needs.is_(None), WORK.c.company != HostSharing.ALONE
)


class EndedWork(NamedTuple):
    id: int
    job_id: int
    state: str
    fault: str
    result: Json | None


UNSEEN = (
    select(*(WORK.c[name] for name in EndedWork._fields))
    .where(NOT_SEEN, WORK.c.state.in_(ENDED_STATES))
    .order_by(WORK.c.finished_at, WORK.c.id)
)


class Dispatch(NamedTuple):
    """What is sent to the queue."""

    id: int
    title: str
    worker: str | None = None  # None: whichever is free first


def add(
    conn: Connection,
    job_id: int,
    spec: JobSpec,
    order: Order,
    *,
    purpose: Purpose,
    title: str,
    experiment: int | None = None,
    round: int = 0,
) -> int:
    needs, company = Requirements.of(spec), HostSharing.QUIET
    if order.kind == "trial":
        company = HostSharing.ALONE if spec.evaluate.runs_alone else HostSharing.SHARED
    elif order.kind != "label" and (spec.propose.command or spec.evaluate.run):  # each may build, test or profile
        company = HostSharing.SHARED
    row = {
        "job_id": job_id,
        "purpose": purpose,
        "experiment": experiment,
        "round": round,
        "title": title,
        "order": order.model_dump(mode="json"),
        "state": WorkState.QUEUED,
        "needs": needs._asdict() if any(needs) else None,
        "company": company,
        "gpus": [] if needs.gpus and order.kind == "trial" else None,
    }
    return int(conn.execute(ADD, row).scalar_one())


def cancel(conn: Connection, work_ids: Collection[int]) -> None:
    """Work that has already ended keeps its result, and still comes from `unseen`."""
    if work_ids:
        _cancel(conn, WORK.c.id.in_(work_ids), seen=True)


def cancel_job(conn: Connection, job_id: int) -> None:
    _cancel(conn, WORK.c.job_id == job_id, seen=True)


def revoke(conn: Connection, work_ids: Collection[int]) -> None:
    """Cancels at a user's wish, so the scheduler has yet to hear of it."""
    _cancel(conn, WORK.c.id.in_(work_ids), fault=REVOKED)


def _cancel(conn: Connection, which: ColumnElement[bool], **values: object) -> None:
    conn.execute(WORK.update().where(OPEN, which).values(state=WorkState.CANCELLED, finished_at=now(conn), **values))


def unseen(conn: Connection, job_ids: Collection[int]) -> list[EndedWork]:
    """These jobs' work that has ended and is not yet marked as seen, oldest first."""
    # Filtered here, or the planner may walk all of a job's past work instead of the few unseen rows.
    return [EndedWork(*row) for row in conn.execute(UNSEEN) if row.job_id in job_ids]


def mark_seen(conn: Connection, work_ids: Collection[int]) -> None:
    if work_ids:
        conn.execute(MARK_SEEN, [{"work_id": work_id} for work_id in work_ids])


def unsent(conn: Connection, farm: str, workers: Sequence[Worker]) -> list[Dispatch]:
    """Work to send now, which is marked as sent: new work, retries that are due, and work whose message was lost."""
    moment = now(conn)
    due = conn.execute(DUE, {"farm": farm, "moment": moment, "stale": moment - LOST_AFTER}).all()
    busy: Counter[str] = Counter()
    latest_started = 0.0
    if any(row.sent_at or _needs_own_queue(row) for row in due):
        busy, latest_started = busy_slots(conn, moment), conn.scalar(LATEST_STARTED) or 0
    dispatches = []
    for row in due:
        able = list(filter(Requirements(**row.needs or {}).met_by, workers))
        # A message is lost if a slot idles beside it, or if one that came later to the same queue has been served.
        if row.sent_at and (_needs_own_queue(row) or row.sent_at >= latest_started):
            able = [each for each in able if busy[each.name] < each.slots]
        if able:
            chosen = min(able, key=lambda each: _load(each, workers, busy, alone=row.company == HostSharing.ALONE))
            busy[chosen.name] += 1
            dispatches.append(Dispatch(row.id, row.title, chosen.name if _needs_own_queue(row) else None))
    if dispatches:
        conn.execute(MARK_SENT, [{"work_id": dispatch.id, "moment": moment} for dispatch in dispatches])
    return dispatches


def _needs_own_queue(row: Row[*tuple[Any, ...]]) -> bool:
    """Not every worker will do for it, so it goes to the queue of one that does."""
    return bool(row.needs) or row.company == HostSharing.ALONE


def _load(worker: Worker, workers: Sequence[Worker], busy: Counter[str], *, alone: bool) -> float:
    if alone:
        return sum(busy[each.name] for each in workers if each.host == worker.host)
    return busy[worker.name] / worker.slots


def busy_slots(conn: Connection, moment: float) -> Counter[str]:
    leased = select(WORK.c.worker, func.count()).where(WORK.c.lease_until > moment).group_by(WORK.c.worker)
    return Counter(dict(conn.execute(leased).all()))


def expire(conn: Connection, attempts: int) -> None:
    """Hands out again the work of workers that have gone silent, and fails what has lost `attempts` of them."""
    moment = now(conn)
    overdue = select(WORK.c.id).where(WORK.c.lease_until > 0, WORK.c.lease_until < moment)
    # A worker that froze inside a transaction still has its rows locked.
    ids = conn.scalars(overdue.with_for_update(key_share=True, skip_locked=True)).all()
    if not ids:
        return
    lapsed = WORK.c.id.in_(ids)
    lost = WORK.update().where(lapsed, WORK.c.state == WorkState.RUNNING)
    conn.execute(lost.values(attempts=WORK.c.attempts + 1, fault="its worker stopped answering"))
    conn.execute(lost.where(WORK.c.attempts >= attempts).values(state=WorkState.FAILED, finished_at=moment))
    end_leases(conn, lapsed)


def end_leases(conn: Connection, which: ColumnElement[bool]) -> None:
    """Ends leases, so that their results are ignored, their money is counted, and unfinished work is queued again."""
    leased = which & (WORK.c.lease_until > 0)
    write_off(conn, RESERVATION.c.work_id.in_(select(WORK.c.id).where(leased)))
    running = WORK.update().where(leased, WORK.c.state == WorkState.RUNNING)
    conn.execute(running.values(state=WorkState.QUEUED, sent_at=0, **FREED))
    conn.execute(WORK.update().where(leased).values(FREED))


def take_over(conn: Connection, job_ids: Collection[int]) -> None:
    """Frees jobs whose farm is known to be gone, without waiting for its leases to run out."""
    conn.execute(JOB.update().where(JOB.c.id.in_(job_ids)).values(owner=None, lease_until=0))
    end_leases(conn, WORK.c.job_id.in_(job_ids))
    conn.execute(WORK.update().where(OPEN, WORK.c.job_id.in_(job_ids)).values(sent_at=0, not_before=0, attempts=0))


def set_delay(conn: Connection, work_id: int, why: str) -> None:
    """Says what holds up running work, or with "" that nothing does. It counts as a first failed attempt."""
    attempts = case((WORK.c.attempts == 0, 1), else_=WORK.c.attempts)
    running = WORK.update().where(WORK.c.id == work_id, WORK.c.state == WorkState.RUNNING)
    conn.execute(running.values(fault=why and HELD_UP + why, attempts=attempts))


def outages(conn: Connection) -> dict[int, str]:
    """For Job.waiting: by job, the fault for which some of its work is held up, or is being tried again."""
    troubled = select(WORK.c.job_id, WORK.c.fault).where(OPEN, WORK.c.attempts > 0, WORK.c.fault != "")
    return {
        job_id: fault if fault.startswith(HELD_UP) else f"trying again after: {fault}"
        for job_id, fault in conn.execute(troubled.order_by(WORK.c.attempts))
    }
