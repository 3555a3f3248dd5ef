"""A job's part of a cap that it shares. Each job stores its own `Share`, so any scheduler can work out all parts."""

from dataclasses import replace

from pydantic import TypeAdapter
from sqlalchemy import Connection, select

from farm.store.jobs import JOB
from farm.store.spend import BUDGET
from farm.words import JobState
from scheduler.search.allowance import Prices, Share, allowances
from scheduler.service.loaded_job import LoadedJob

SHARE = TypeAdapter(Share)

Parts = dict[int, float | None]  # by running job: what it may still spend, or None if it waits


def read_parts(conn: Connection, budget_id: int) -> Parts:
    left = conn.execute(select(BUDGET.c.cap_usd - BUDGET.c.spent_usd).where(BUDGET.c.id == budget_id)).scalar_one()
    under = select(*JOB.c["id", "state", "spent_usd", "search"]).where(JOB.c.budget_id == budget_id)
    rows = conn.execute(under.where(JOB.c.parent_id.is_(None)).order_by(JOB.c.priority.desc(), JOB.c.id))
    shares = {
        job_id: replace(
            SHARE.validate_python(stored.get("share") or {}), spent=spent, running=state is JobState.RUNNING
        )
        for job_id, state, spent, stored in rows
    }
    funded = allowances(left, shares)
    return {job_id: funded.get(job_id) for job_id, share in shares.items() if share.running}


def share_of(loaded: LoadedJob, *, used_up: bool) -> Share:
    evaluate, budget = loaded.spec.evaluate, loaded.search.budget
    price_is_unknown = not budget.trials and (bool(evaluate.runner or evaluate.judge))
    return Share(
        limit=loaded.spec.stop.usd,
        keeps=len(loaded.stored.keeps),
        promising=bool(loaded.stored.next),
        prices=None if price_is_unknown else Prices.of(loaded.search),
        explores=len(loaded.search.candidates) > 1 and not loaded.parking_lot.siblings.takers,
        used_up=used_up,
    )
