"""Work as a worker sees it: claimed by lease, let onto its host, and finished at most once."""

import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from pydantic import TypeAdapter
from sqlalchemy import Connection, bindparam, select

from farm.messages import Labels, Order, Proposal, Review, Trace, TrialOrder
from farm.store.database import lock, now
from farm.store.fleet import HostSharing
from farm.store.jobs import JOB
from farm.store.tables import Trial, Worker, table
from farm.store.work import FREED, WORK, end_leases
from farm.words import JobState, WorkState

LONGEST_BACK_OFF = 60
Result = list[Trace] | Proposal | Labels | Review
ORDER: TypeAdapter[Order] = TypeAdapter(Order)

CLAIMABLE = (
    select(
        *WORK.c["job_id", "purpose", "experiment", "order", "attempts", "company", "needs", "gpus"],
        JOB.c.revision,
    )
    .join(JOB)
    .where(WORK.c.id == bindparam("id"), WORK.c.state == WorkState.QUEUED, WORK.c.not_before <= bindparam("moment"))
    .where(JOB.c.farm == bindparam("farm"), JOB.c.state == JobState.RUNNING)
    .with_for_update(of=WORK, key_share=True)
)
CHANGE = WORK.update().where(WORK.c.id == bindparam("work_id"))
CHANGE_MINE = CHANGE.where(WORK.c.lease == bindparam("token"))
CHANGE_RUNNING = CHANGE_MINE.where(WORK.c.state == WorkState.RUNNING)
ON_HOST = (
    select(*WORK.c["id", "lease", "company", "needs", "gpus"])
    .where(WORK.c.lease_until > bindparam("moment"), WORK.c.host == bindparam("host"))
    .order_by(WORK.c.started_at, WORK.c.id)
)
ANY_ALONE = ON_HOST.where(WORK.c.company == HostSharing.ALONE).order_by(None).limit(1)
WANTED = (
    select(WORK.c.lease, JOB.c.state)
    .join(JOB)
    .where(WORK.c.lease_until > 0, WORK.c.worker == bindparam("name"), WORK.c.state == WorkState.RUNNING)
)
ADD_TRIAL = table(Trial).insert()


@dataclass(frozen=True, slots=True)
class Claim:
    work_id: int
    lease: str
    host: str
    job_id: int
    revision: int
    purpose: str
    experiment: int | None
    order: Order
    attempts: int
    may_start: bool  # else it must wait until `admit` lets it


def claim(conn: Connection, work_id: int, worker: Worker, seconds: float) -> Claim | None:
    """None if the work is taken, finished, not yet due, or its job is not running."""
    lock(conn, f"host {worker.host}")
    moment = now(conn)
    row = conn.execute(CLAIMABLE, {"id": work_id, "moment": moment, "farm": worker.farm}).first()
    if row is None:
        return None
    gpus: list[str] | None = None if row.gpus is None else []
    may_start = row.company == HostSharing.QUIET or (
        row.company == HostSharing.SHARED
        and gpus is None
        and conn.execute(ANY_ALONE, {"moment": moment, "host": worker.host}).first() is None
    )
    lease = secrets.token_hex(8)
    taken = {"state": WorkState.RUNNING, "lease": lease, "lease_until": moment + seconds, "started_at": moment}
    conn.execute(CHANGE, taken | {"work_id": work_id, "worker": worker.name, "host": worker.host, "gpus": gpus})
    return Claim(
        work_id=work_id,
        lease=lease,
        host=worker.host,
        job_id=row.job_id,
        revision=row.revision,
        purpose=row.purpose,
        experiment=row.experiment,
        order=ORDER.validate_python(row.order),
        attempts=row.attempts,
        may_start=may_start,
    )


def admit(conn: Connection, worker: Worker, waiting: Collection[str]) -> dict[str, list[str]]:
    """Which of these leases may start now, each with its GPUs. First come, first served, so that none starves."""
    lock(conn, f"host {worker.host}")
    rows = conn.execute(ON_HOST, {"moment": now(conn), "host": worker.host}).all()
    taken = {gpu for row in rows for gpu in row.gpus or ()}
    free = [gpu for gpu in worker.gpus if gpu not in taken]
    admitted: dict[str, list[str]] = {}
    for place, row in enumerate(row for row in rows if row.company != HostSharing.QUIET):
        if row.company == HostSharing.ALONE and place:
            break
        wants = row.needs["gpus"] if row.gpus == [] else 0
        given, free = free[:wants], free[wants:]  # another worker's waiting trial keeps its share too
        if row.lease in waiting and len(given) == wants:
            admitted[row.lease] = row.gpus or given
            if given:
                conn.execute(CHANGE, {"work_id": row.id, "gpus": given})
        if row.company == HostSharing.ALONE:
            break
    return admitted


def renew(conn: Connection, worker: str, leases: Collection[str], seconds: float) -> None:
    """A row that another transaction is changing waits for the next renewal, so that the two cannot deadlock."""
    held = select(WORK.c.id).where(WORK.c.lease_until > 0, WORK.c.worker == worker, WORK.c.lease.in_(leases))
    free = WORK.c.id.in_(held.with_for_update(key_share=True, skip_locked=True))
    conn.execute(WORK.update().where(free).values(lease_until=now(conn) + seconds))


def still_wanted(conn: Connection, worker: str) -> set[str]:
    """The worker's leases whose work should go on."""
    return {lease for lease, state in conn.execute(WANTED, {"name": worker}) if not state.ended}


def finish(conn: Connection, claim: Claim, result: Result) -> bool:
    """Stores the result, unless the lease has passed on, the work was cancelled, or it is stored already."""
    moment = now(conn)
    stored = None if isinstance(result, list) else result.model_dump(mode="json")
    if not _end(conn, claim, state=WorkState.DONE, result=stored, fault="", finished_at=moment):
        return False
    if isinstance(result, list) and isinstance(claim.order, TrialOrder):
        _add_trials(conn, claim, claim.order, result, moment)
    return True


def fail(conn: Connection, claim: Claim, state: WorkState, fault: str) -> None:
    _end(conn, claim, state=state, fault=fault, finished_at=now(conn))


def try_later(conn: Connection, claim: Claim, fault: str, attempts: int, after: float | None = None) -> None:
    """Queues the work again after an outage, with growing pauses; the last of `attempts` fails it."""
    tried = claim.attempts + 1
    if tried >= attempts:
        fail(conn, claim, WorkState.FAILED, f"{fault} (tried {tried} times)")
        return
    due = now(conn) + max(after or 0, min(2**claim.attempts, LONGEST_BACK_OFF))
    _end(conn, claim, state=WorkState.QUEUED, fault=fault, attempts=tried, not_before=due, sent_at=0)


def give_back(conn: Connection, claim: Claim) -> None:
    """Frees the slot, and leaves the work to others if it is still wanted."""
    end_leases(conn, (WORK.c.id == claim.work_id) & (WORK.c.lease == claim.lease))


def _end(conn: Connection, claim: Claim, **values: object) -> bool:
    mine = {"work_id": claim.work_id, "token": claim.lease, **FREED}
    if conn.execute(CHANGE_RUNNING, mine | values).rowcount:
        return True
    conn.execute(CHANGE_MINE, mine)
    return False


def _add_trials(conn: Connection, claim: Claim, order: TrialOrder, traces: Sequence[Trace], moment: float) -> None:
    shared = {
        "job_id": claim.job_id,
        "work_id": claim.work_id,
        "experiment": claim.experiment,
        "purpose": claim.purpose,
        "fixture_id": order.fixture_id,
        "host": claim.host,
        "finished_at": moment,
    }
    runs = zip(order.commits, order.seeds, traces, strict=True)
    conn.execute(ADD_TRIAL, [shared | trace.model_dump() | {"commit": c, "seed": seed} for c, seed, trace in runs])
