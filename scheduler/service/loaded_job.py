"""All that the scheduler knows of one job, rebuilt from the database."""

import zlib
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel
from sqlalchemy import Row, select

from farm.git.mirror import Mirror, mirror_folder
from farm.job.requests import own_candidates
from farm.job.spec import JobSpec
from farm.messages import LabelOrder
from farm.model.roles import review_model
from farm.store.database import Database
from farm.store.jobs import FIXTURE, JOB, get_job, load_spec
from farm.store.tables import Job
from farm.words import Split
from scheduler.briefs.advice import strategies_for
from scheduler.briefs.brief import BriefWriter, ForkNote, standing_brief
from scheduler.briefs.ideas import ParkingLot
from scheduler.briefs.journal import Journal
from scheduler.briefs.siblings import takers_in
from scheduler.briefs.traces import TraceReader
from scheduler.search.allowance import Share
from scheduler.search.search import Search
from scheduler.search.state import Fixture, Keep, Saved
from scheduler.service.code import JobCode
from scheduler.service.stored_work import AnyRequest, read_work

TIMES = ("wall_seconds", "cpu_seconds")  # the metrics that the farm takes by its own clock


class StoredJobState(BaseModel):
    """What Job.search holds: the search's own state, and the service's."""

    search: dict[str, Any] = {}
    revision: int | None = None  # of the job, when the search last read its rules
    keeps: list[Keep] = []
    next: list[Keep] = []  # the steps from the best to farm/NAME/next
    inverted: list[int] = []  # the keeps that forks were started to do without
    returned: list[int] = []  # the forks whose result has come back
    returned_as: list[int] = []  # the experiments that those results became
    share: Share | None = None  # what the other jobs under its cap need to know
    fork: ForkNote | None = None  # set on a fork, as is the next
    banned: str | None = None  # the fingerprint of the change that it does without


@dataclass(slots=True)
class LoadedJob:
    job: Job  # as it was when it was read
    spec: JobSpec
    stored: StoredJobState
    search: Search
    code: JobCode
    journal: Journal
    traces: TraceReader
    parking_lot: ParkingLot
    briefs: BriefWriter
    fixtures: dict[int, Row[Any]]  # by id: its name and split
    open_forks: set[int]  # whose result has yet to come back
    candidates: int | None  # the job's budget of them, less what its forks have taken

    @classmethod
    def read(cls, db: Database, job_id: int) -> tuple[Self, dict[int, AnyRequest]]:
        """The job, and its orders that are yet to be taken in, by work id."""
        with db.read() as conn:
            job = get_job(conn, job_id)
            spec, stored, source_id = load_spec(job), StoredJobState(**job.search), job.source_id or job.id
            listed = select(*FIXTURE.c["id", "split", "weight", "name"]).where(FIXTURE.c.job_id == source_id)
            fixtures = conn.execute(listed.order_by(FIXTURE.c.id)).all()
            forks = set(conn.scalars(select(JOB.c.id).where(JOB.c.parent_id == job.id)))
            stop = spec.stop.model_copy(update={"candidates": own_candidates(conn, job)})
            takers = takers_in(conn, job.id)
            journal = Journal(job.id)
            candidates = journal.load(conn)
            traces = TraceReader(
                {row.id for row in fixtures if row.split == Split.HELD_IN}, maximise=spec.evaluate.maximise
            )
            work = read_work(conn, job, journal, traces, {each.number: each.commit for each in candidates})

        code = JobCode(Mirror(db, job, mirror_folder(job)))
        code.mirror.ensure(job.best_commit)
        pending = [request for request in work.pending.values() if not isinstance(request, LabelOrder)]
        # Sealed fixtures are run once, and that is the parent's to do.
        listed_fixtures = [Fixture(row.id, Split(row.split), row.weight) for row in fixtures]
        search = Search(
            spec.accept,
            stop,
            maximise=spec.evaluate.maximise,
            timed=spec.evaluate.runs_alone or spec.evaluate.metric in TIMES,
            dealt=spec.fixtures.all is not None,
            strategies=strategies_for(spec),
            reviews=review_model(spec) is not None,
            fixtures=[each for each in listed_fixtures if not (job.parent_id and each.split is Split.SEALED)],
            root=job.root_commit,
            code=code,
            seed=zlib.crc32(f"{job.key} {job.id}".encode()),
            saved=Saved(stored.search, candidates, work.finished, pending, work.proposal_costs) if candidates else None,
        )
        open_forks = forks - set(stored.returned)
        for trial, causes in work.labels:
            search.relabel(trial, causes)
        for review, usd in work.reviews:  # its verdict is stored with the experiment
            search.take_review(review, "", usd)
        if stored.revision not in (None, job.revision):
            search.reopen(spec.accept, stop)
            stored.share = None
        stored.revision = job.revision
        lot = ParkingLot(job.id)
        lot.siblings.takers |= takers
        briefs = BriefWriter(job.id, standing_brief(job, spec, stored.fork), search, journal, lot)
        by_id = {row.id: row for row in fixtures}
        loaded = cls(job, spec, stored, search, code, journal, traces, lot, briefs, by_id, open_forks, stop.candidates)
        return loaded, work.pending
