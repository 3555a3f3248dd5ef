"""Money: set aside before it is spent, then counted against the job, the jobs it forked from, and a shared budget.

A model call has a known highest cost. A command that reports its own cost has none, so its past runs stand in for one.
"""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, false, select

from farm.errors import OverBudget
from farm.job.spec import JobSpec, StopSpec
from farm.store.database import Database, lock
from farm.store.jobs import JOB, family, update_job
from farm.store.tables import Budget, Reservation, table
from farm.words import Json

BUDGET, RESERVATION = table(Budget), table(Reservation)
OPEN = RESERVATION.c.written_off == false()
ROUNDING = 1e-9
HEADROOM = 2  # a command in flight holds this many times the cost of its costliest run


class Cap(NamedTuple):
    name: str  # the setting that raises it
    usd: float
    spent: float
    job_id: int | None = None
    budget_id: int | None = None

    @property
    def left(self) -> float:
        return self.usd - self.spent


class PastRuns(NamedTuple):
    """The runs of one command whose cost is known."""

    runs: int = 0
    max_usd: float = 0


def add_budget(conn: Connection, cap_usd: float) -> int:
    added = BUDGET.insert().values(cap_usd=cap_usd).returning(BUDGET.c.id)
    return int(conn.execute(added).scalar_one())


def tightest_cap(conn: Connection, job_id: int) -> Cap:
    return min(_caps(conn, job_id), key=lambda cap: cap.left)


def usd_left(conn: Connection, job_id: int) -> float:
    """Leaving aside what is in flight."""
    return tightest_cap(conn, job_id).left


def reserve(conn: Connection, job_id: int, work_id: int | None, usd: float, *, in_command: bool = False) -> int | None:
    """For a model call: a reservation's id, or None while others in flight are in the way. Raises OverBudget.

    A call made by a command that holds money does not wait for commands, which may be waiting likewise.
    """
    lock(conn, "spend")
    for cap, others in _in_flight(conn, job_id, usd, "the next call"):
        if sum(other.held for other in others) + usd > cap.left + ROUNDING:
            if in_command and all(other.command for other in others):
                raise _over_budget(cap, usd + sum(other.held for other in others), "the work in flight")
            return None
    return _add(conn, job_id=job_id, work_id=work_id, usd=usd)


def reserve_run(conn: Connection, job_id: int, work_id: int | None, command: str) -> int | None:
    """As `reserve`, for a run of a command. Each run whose cost is known lets one more be in flight."""
    lock(conn, "spend")
    past = PastRuns(*_reported(conn, job_id).get(command, ()))
    for cap, others in _in_flight(conn, job_id, past.max_usd, "the next run"):
        held = sum(other.held for other in others)
        if (
            (others and held + HEADROOM * past.max_usd > cap.left + ROUNDING)
            or sum((other.job_id, other.command) == (job_id, command) for other in others) > past.runs
            or (not past.runs and any(other.cost_unknown for other in others))
        ):
            return None
    return _add(conn, job_id=job_id, work_id=work_id, usd=past.max_usd, command=command, cost_unknown=not past.runs)


def settle(conn: Connection, reservation: int, usd: float | None) -> None:
    """Replaces a reservation by the real cost. Where that is None, the reservation counts in full."""
    lock(conn, "spend")
    row = conn.execute(RESERVATION.delete().where(RESERVATION.c.id == reservation).returning(RESERVATION)).first()
    if row is not None:
        _count(conn, row.job_id, (row.usd if usd is None else usd) - (row.usd if row.written_off else 0))
        if row.command and usd is not None:
            _remember(conn, row.job_id, row.command, usd)


def charge(conn: Connection, job_id: int, command: str, usd: float) -> None:
    """Counts a cost that a command was not expected to report."""
    lock(conn, "spend")
    _count(conn, job_id, usd)
    _remember(conn, job_id, command, usd)


def write_off(conn: Connection, which: ColumnElement[bool]) -> None:
    """Counts in full the reservations of a worker that is gone. Should it come back, `settle` corrects that."""
    # Without the lock on spending: the scheduler comes here holding the jobs' rows, for which that lock's holder waits.
    for row in conn.execute(select(RESERVATION).where(OPEN, which).with_for_update(skip_locked=True)).all():
        _count(conn, row.job_id, row.usd)
        conn.execute(RESERVATION.update().where(RESERVATION.c.id == row.id).values(written_off=True))


class InFlight(NamedTuple):
    job_id: int
    usd: float
    command: str | None
    cost_unknown: bool

    @property
    def held(self) -> float:
        return self.usd * HEADROOM if self.command else self.usd


def _in_flight(conn: Connection, job_id: int, usd: float, what: str) -> list[tuple[Cap, list[InFlight]]]:
    """Each cap, with the reservations under it. Raises OverBudget where `usd` would not fit even without them."""
    # Read before the caps, so that one which is written off in between is not missed in both.
    reservations = [InFlight(*row) for row in conn.execute(select(*RESERVATION.c[InFlight._fields]).where(OPEN))]
    # A run that has ended since may have shown that the command costs more than those in flight set aside.
    reported = {job: _reported(conn, job) for job in {other.job_id for other in reservations if other.command}}
    reservations = [
        other._replace(usd=PastRuns(*reported[other.job_id].get(other.command, ())).max_usd) if other.command else other
        for other in reservations
    ]
    caps = _caps(conn, job_id)
    tightest = min(caps, key=lambda cap: cap.left)
    if usd > tightest.left + ROUNDING:
        raise _over_budget(tightest, usd, what)
    covered = ((cap, _jobs_under(conn, cap) if reservations else set()) for cap in caps)
    return [(cap, [other for other in reservations if other.job_id in jobs]) for cap, jobs in covered]


def _over_budget(cap: Cap, usd: float, what: str) -> OverBudget:
    return OverBudget(f"${cap.spent:.2f} of the ${cap.usd:.2f} in {cap.name} is spent, and {what} may cost ${usd:.2f}")


def _add(conn: Connection, **values: object) -> int:
    return int(conn.execute(RESERVATION.insert().returning(RESERVATION.c.id), values).scalar_one())


def _count(conn: Connection, job_id: int, usd: float) -> None:
    for cap in _caps(conn, job_id) if usd else ():
        rows = BUDGET if cap.job_id is None else JOB
        counted = rows.update().where(rows.c.id == (cap.job_id or cap.budget_id))
        conn.execute(counted.values(spent_usd=rows.c.spent_usd + usd))


def _reported(conn: Connection, job_id: int) -> Json:
    return conn.scalar(select(JOB.c.reported_costs).where(JOB.c.id == job_id)) or {}


def _remember(conn: Connection, job_id: int, command: str, usd: float) -> None:
    reported = _reported(conn, job_id)
    past = PastRuns(*reported.get(command, ()))
    update_job(conn, job_id, reported_costs=reported | {command: [past.runs + 1, max(past.max_usd, usd)]})


def _caps(conn: Connection, job_id: int) -> list[Cap]:
    caps: list[Cap] = []
    next_id: int | None = job_id
    while next_id is not None:
        columns = select(JOB.c.name, JOB.c.spec, JOB.c.spent_usd, JOB.c.parent_id, JOB.c.budget_id)
        job = conn.execute(columns.where(JOB.c.id == next_id)).one()
        usd = StopSpec.model_validate(job.spec.get("stop", {})).usd
        caps.append(Cap(f"stop.usd of {job.name}", usd, job.spent_usd, job_id=next_id))
        next_id = job.parent_id
    if job.budget_id is not None:
        budget = conn.execute(select(BUDGET).where(BUDGET.c.id == job.budget_id)).one()
        caps.append(Cap("the shared cap (--usd or stop.shared)", budget.cap_usd, budget.spent_usd, budget_id=budget.id))
    return caps


def _jobs_under(conn: Connection, cap: Cap) -> set[int]:
    roots = [cap.job_id] if cap.job_id else conn.scalars(select(JOB.c.id).where(JOB.c.budget_id == cap.budget_id)).all()
    return {member for root in roots for member in family(conn, root)}


def shared_budgets(db: Database, specs: Sequence[JobSpec], usd: float | None = None) -> list[int | None]:
    """The budget of each job, if any. `usd` is a cap on them all, and stands instead of `stop.shared`."""
    sharing = [usd is not None or spec.stop.shared for spec in specs]
    if usd is None and sum(sharing) < 2:
        return [None] * len(specs)
    with db.write() as conn:
        budget = add_budget(conn, usd or max(spec.stop.usd for spec in specs if spec.stop.shared))
    return [budget if shares else None for shares in sharing]


def count_earlier_spending(db: Database, budget_id: int | None, usd: float) -> None:
    """So that the same command resumes under the same cap."""
    if budget_id is not None:
        with db.write() as conn:
            row = BUDGET.update().where(BUDGET.c.id == budget_id)
            conn.execute(row.values(spent_usd=BUDGET.c.spent_usd + usd))
