"""Jobs, with their fixtures, code and memos, and the leases by which one scheduler owns each."""

from collections.abc import Collection

from sqlalchemy import Connection, Insert, Table, bindparam, func, or_, select
from sqlalchemy.dialects import postgresql, sqlite

from farm.errors import FarmError
from farm.job.spec import JobSpec
from farm.settings import settings
from farm.store.database import now
from farm.store.reading import job_id_of
from farm.store.tables import Fixture, Job, Memo, Pack, table
from farm.words import JobState, Json

JOB, FIXTURE = table(Job), table(Fixture)
ONE_JOB = select(JOB).where(JOB.c.id == bindparam("id"))
ONE_FIXTURE = select(FIXTURE).where(FIXTURE.c.id == bindparam("id"))


def get_job(conn: Connection, job_id: int) -> Job:
    row = conn.execute(ONE_JOB, {"id": job_id}).mappings().first()
    if row is None:
        raise FarmError(f"Job {job_id} has been deleted.")
    return Job(**row)


def job_in(conn: Connection, repo: str, name: str) -> Job | None:
    row = conn.execute(select(JOB).where(JOB.c.repo == repo, JOB.c.name == name)).mappings().first()
    return Job(**row) if row else None


def find_job(conn: Connection, name: str) -> Job:
    return get_job(conn, job_id_of(conn, name))


def load_spec(job: Job) -> JobSpec:
    return JobSpec.model_validate(job.spec)


def get_fixture(conn: Connection, fixture_id: int) -> Fixture:
    return Fixture(**conn.execute(ONE_FIXTURE, {"id": fixture_id}).mappings().one())


def family(conn: Connection, job_id: int) -> list[int]:
    """A job and its forks, parents first."""
    ids = [job_id]
    for parent in ids:
        ids += conn.scalars(select(JOB.c.id).where(JOB.c.parent_id == parent)).all()
    return ids


def update_job(conn: Connection, job_id: int, **values: object) -> None:
    conn.execute(JOB.update().where(JOB.c.id == job_id).values(values))


def set_state(conn: Connection, job_id: int, state: JobState, reason: str = "") -> None:
    """Workers start only a running job's work, and break off that of a job that has ended."""
    update_job(conn, job_id, state=state, reason=reason, waiting="", ended_at=now(conn) if state.ended else None)


def check_job_limit(conn: Connection) -> None:
    """Refuses one more job where the farm has as many unfinished ones as it may."""
    limit = settings().max_jobs
    unfinished = select(func.count()).where(JOB.c.state.in_([JobState.RUNNING, JobState.PAUSED]))
    if conn.execute(unfinished).scalar_one() >= limit:
        raise FarmError(f"The farm has {limit} unfinished jobs, its limit. Cancel some, or raise FARM_MAX_JOBS.")


def has_live_owner(conn: Connection, job: Job) -> bool:
    """Whether a live scheduler owns the job."""
    return job.owner is not None and job.lease_until > now(conn)


def lease_jobs(conn: Connection, farm: str, owner: str, seconds: float) -> list[int]:
    """Renews the owner's leases, takes the farm's running jobs that have no live owner, and gives all that it holds."""
    moment = now(conn)
    free = (JOB.c.state == JobState.RUNNING) & (JOB.c.lease_until < moment)
    takeable = select(JOB.c.id).where(JOB.c.farm == farm, or_(JOB.c.owner == owner, free))
    locked = takeable.with_for_update(key_share=True, skip_locked=True)
    conn.execute(JOB.update().where(JOB.c.id.in_(locked)).values(owner=owner, lease_until=moment + seconds))
    return list(conn.scalars(select(JOB.c.id).where(JOB.c.farm == farm, JOB.c.owner == owner).order_by(JOB.c.id)))


def lock_if_owned(conn: Connection, job_id: int, owner: str) -> bool:
    """Whether the job is still the owner's. If so, it stays so until the transaction ends."""
    mine = select(JOB.c.id).where(JOB.c.id == job_id, JOB.c.owner == owner).with_for_update(key_share=True)
    return conn.scalar(mine) is not None


def release_jobs(conn: Connection, owner: str, job_ids: Collection[int] | None = None) -> None:
    """Gives up some of the owner's jobs, or all."""
    release = JOB.update().where(JOB.c.owner == owner).values(owner=None, lease_until=0)
    conn.execute(release if job_ids is None else release.where(JOB.c.id.in_(job_ids)))


def delete_job(conn: Connection, job_id: int) -> None:
    """Deletes a job with its forks. Workers that still run its work break off, and their results are ignored."""
    for member in reversed(family(conn, job_id)):
        for rows in reversed(JOB.metadata.sorted_tables):
            if "job_id" in rows.c:
                conn.execute(rows.delete().where(rows.c.job_id == member))
        conn.execute(JOB.delete().where(JOB.c.id == member))


def ended_jobs(conn: Connection, seconds_ago: float) -> list[int]:
    """Those that ended at least this long ago, forks aside."""
    old = select(JOB.c.id).where(JOB.c.ended_at <= now(conn) - seconds_ago, JOB.c.parent_id.is_(None))
    return list(conn.scalars(old))


def any_running(conn: Connection) -> bool:
    return conn.scalar(select(JOB.c.id).where(JOB.c.state == JobState.RUNNING).limit(1)) is not None


# Code as git packs, so that a worker needs no shared disk.

PACK = table(Pack)
PART_BYTES = 8 << 20
PARTS = (
    select(PACK.c.needs, PACK.c.data)
    .where(PACK.c.job_id == bindparam("job_id"), PACK.c.commit == bindparam("commit"))
    .order_by(PACK.c.part)
)


def put_pack(conn: Connection, job_id: int, commit: str, needs: str | None, data: bytes) -> None:
    """The first pack of a commit stays; storing another does nothing."""
    for part, start in enumerate(range(0, len(data) or 1, PART_BYTES)):
        row = {"job_id": job_id, "commit": commit, "needs": needs, "part": part}
        insert = _insert_if_new(conn, PACK).returning(PACK.c.id)
        if conn.scalar(insert, row | {"data": data[start : start + PART_BYTES]}) is None:
            return


def get_pack(conn: Connection, job_id: int, commit: str) -> tuple[str | None, bytes] | None:
    """The commit that must be loaded first, and the pack."""
    parts = conn.execute(PARTS, {"job_id": job_id, "commit": commit}).all()
    return (parts[0].needs, b"".join(part.data for part in parts)) if parts else None


def has_pack(conn: Connection, job_id: int, commit: str) -> bool:
    return conn.scalar(select(PACK.c.id).where(PACK.c.job_id == job_id, PACK.c.commit == commit).limit(1)) is not None


# What one worker has found out about a job, for all workers to go by. The first value under a key stays.

MEMO = table(Memo)


def get_memo(conn: Connection, job_id: int, topic: str, key: str) -> Json | None:
    value: Json | None = conn.scalar(select(MEMO.c.value).filter_by(job_id=job_id, topic=topic, key=key))
    return value


def put_memo(conn: Connection, job_id: int, topic: str, key: str, value: Json) -> Json:
    """Gives the value that stays."""
    conn.execute(_insert_if_new(conn, MEMO), {"job_id": job_id, "topic": topic, "key": key, "value": value})
    return get_memo(conn, job_id, topic, key) or value


def memos_on(conn: Connection, job_id: int, topic: str) -> dict[str, Json]:
    found = select(MEMO.c.key, MEMO.c.value).where(MEMO.c.job_id == job_id, MEMO.c.topic == topic)
    return dict(conn.execute(found.order_by(MEMO.c.key)).all())


def _insert_if_new(conn: Connection, rows: Table) -> Insert:
    return (sqlite.insert(rows) if conn.dialect.name == "sqlite" else postgresql.insert(rows)).on_conflict_do_nothing()
