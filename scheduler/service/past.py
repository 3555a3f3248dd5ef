"""A job's orders as Work rows, and back again."""

import sys
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, bindparam, select

from farm.messages import LabelOrder, Labels, ProposalOrder
from farm.store.tables import Job, Trial, table
from farm.store.work import NOT_SEEN, WORK
from farm.words import Purpose, WorkState
from scheduler.service.journal import Journal
from scheduler.service.traces import RUN_COLUMNS, Traces
from scheduler.state import Aim, Block, Run

Wish = Block | Aim | LabelOrder

TRIAL = table(Trial)
TRIALS_OF = select(*RUN_COLUMNS).where(TRIAL.c.work_id.in_(bindparam("ids", expanding=True))).order_by(TRIAL.c.id)


class AimedOrder(ProposalOrder):
    """Workers pass over `aim`; a scheduler that takes the job over needs it."""

    aim: Aim


@dataclass(slots=True)
class Past:
    finished: list[tuple[Block, list[Run]]] = field(default_factory=list)
    pending: dict[int, Wish] = field(default_factory=dict)  # by work id
    proposal_costs: list[float] = field(default_factory=list)
    labels: list[tuple[int, tuple[str, ...]]] = field(default_factory=list)


def trials_of(conn: Connection, work_ids: Collection[int]) -> dict[int, list[Any]]:
    """Rows of RUN_COLUMNS, by work id."""
    trials = defaultdict(list)
    for row in conn.execute(TRIALS_OF, {"ids": list(work_ids)}) if work_ids else ():
        trials[row.work_id].append(row)
    return trials


def note_runs(journal: Journal, traces: Traces, block: Block, runs: list[Run], commit: str | None) -> None:
    """Remember why an experiment's `commit` crashed on a held-in fixture."""
    if block.experiment is not None and block.fixture in traces.held_in:
        for run in runs:
            if run.score is None and run.commit == commit:
                journal[block.experiment].crash = run.causes[0]


def note_order(journal: Journal, traces: Traces, block: Block) -> None:
    if block.experiment is not None and block.fixture not in traces.held_in:
        journal[block.experiment].exposed = True


def read_past(conn: Connection, job: Job, journal: Journal, traces: Traces, commits: dict[int, str | None]) -> Past:
    """All that was taken in, and all that is yet to be. `commits` has each experiment's."""
    past = Past()
    for block, runs in _finished(conn, job, traces):
        note_order(journal, traces, block)
        note_runs(journal, traces, block, runs, commits.get(block.experiment or 0))
        past.finished.append((block, runs))
    proposed = (WORK.c.purpose == Purpose.PROPOSE) & (WORK.c.state == WorkState.DONE) & WORK.c.seen
    results = conn.scalars(select(WORK.c.result).where(WORK.c.job_id == job.id, proposed))
    past.proposal_costs = [result["cost_usd"] for result in results]
    labelled = (WORK.c.purpose == Purpose.LABEL) & (WORK.c.state == WorkState.DONE)
    columns = WORK.c["id", "purpose", "experiment", "round", "order", "seen", "result"]
    for row in conn.execute(select(*columns).where(WORK.c.job_id == job.id, NOT_SEEN | labelled).order_by(WORK.c.id)):
        wish = _wish(row)
        if isinstance(wish, Block):
            note_order(journal, traces, wish)
        if isinstance(wish, LabelOrder):
            traces.note_asked(wish.trial_ids, job.best_commit)
        if row.seen:
            past.labels += traces.take_labels(Labels(**row.result))
        else:
            past.pending[row.id] = wish
    return past


def _finished(conn: Connection, job: Job, traces: Traces) -> list[tuple[Block, list[Run]]]:
    query = (
        select(*RUN_COLUMNS, TRIAL.c.fixture_id, *WORK.c["purpose", "experiment", "round"])
        .join_from(TRIAL, WORK)
        .where(TRIAL.c.job_id == job.id, WORK.c.seen)
        .order_by(WORK.c.finished_at, WORK.c.id, TRIAL.c.id)
    )
    finished: list[tuple[Block, list[Run]]] = []
    work_id = None
    for row in conn.execute(query.execution_options(yield_per=1000)):
        if row.work_id != work_id:
            work_id = row.work_id
            finished.append((Block(Purpose(row.purpose), row.experiment, row.round, row.fixture_id, ()), []))
        block, runs = finished[-1]
        block.commits += (sys.intern(row.commit),)
        runs.append(traces.read(row, row.fixture_id, job.best_commit))
    return finished


def _wish(row: Any) -> Wish:
    if row.purpose == Purpose.PROPOSE:
        return AimedOrder(**row.order).aim
    if row.purpose == Purpose.LABEL:
        return LabelOrder(**row.order)
    return Block(Purpose(row.purpose), row.experiment, row.round, row.order["fixture_id"], tuple(row.order["commits"]))
