"""Removes from FARM_HOME what can be made again. Workers do so now and then, and `farm gc` starts this at once."""

import time
from contextlib import suppress
from pathlib import Path

from sqlalchemy import select

from farm.settings import settings, worktrees_folder
from farm.store.database import Database, now, open_database
from farm.store.jobs import JOB
from workers.workspace.worktrees.files import remove
from workers.workspace.worktrees.pool import remove_abandoned

DAY = 24 * 3600
JOB_CACHES = ("mirrors", "branches")


def tidy(db: Database, home: Path, *, keep_seconds: float) -> None:
    """An ended job's caches stay for `keep_seconds`. With none, and no job at work, setup's products go too."""
    with db.read() as conn:
        moment = now(conn)
        jobs = conn.execute(select(JOB.c.key, JOB.c.ended_at, JOB.c.lease_until)).all()
    live = {job.key for job in jobs if job.lease_until >= moment or (job.ended_at or moment) + keep_seconds >= moment}
    over = {job.key: job.key not in live for job in jobs}  # forks share their parent's key
    caches = [folder for kind in JOB_CACHES for folder in (home / kind).glob("*")]
    # A cache of no job here may be that of a `farm check`, or of a farm on another database.
    unwanted = [folder for folder in caches if over.get(folder.name, _idle(folder) > DAY)]
    unwanted += [log for log in (home / "logs").glob("*.log") if _idle(log) > 7 * DAY]
    remove_abandoned(worktrees_folder(home))
    if not keep_seconds and not live and not any(worktrees_folder(home).glob("*/*")):
        unwanted += (home / "setup").glob("*/")
    for path in unwanted:
        with suppress(OSError):
            remove(path)


def _idle(path: Path) -> float:
    with suppress(OSError):
        return time.time() - path.stat().st_mtime
    return 0


if __name__ == "__main__":
    tidy(open_database(), settings().home, keep_seconds=0)
