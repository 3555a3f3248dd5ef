"""The one Celery task: claim a piece of work, do it, and store how it ended."""

import logging
from collections.abc import Callable
from functools import lru_cache

from sqlalchemy import Connection

from farm.errors import Cancelled, FarmError, Outage, OverBudget
from farm.git.command import GitError
from farm.job.spec import JobSpec
from farm.messages import Order, Proposal
from farm.queue import Queue
from farm.settings import Settings, disk_is_full
from farm.store import claims, jobs
from farm.store.claims import Claim, Result
from farm.store.database import UNAVAILABLE, Database, describe_fault, persistently
from farm.store.tables import Job
from farm.words import WorkState
from workers.context import Context
from workers.meter import Meter
from workers.process.leases import Lease, Leases, tolerating_outage
from workers.trial.steps import run_trials
from workers.workspace.provider import WorkspaceProvider

log = logging.getLogger(__name__)

ATTEMPTS_AFTER_A_BUG = 3
StoreOutcome = Callable[[Connection], object]


def perform(context: Context, order: Order) -> Result:
    if order.kind == "trial":
        return run_trials(context, order)
    # Imported late, so that the first trials need not wait for them.
    if order.kind == "proposal":
        from workers.proposers.propose import run_proposal

        return run_proposal(context, order)
    if order.kind == "review":
        from workers.review import run_review

        return run_review(context, order)
    from workers.label import run_labels

    return run_labels(context, order)


def failure_in(result: Result) -> str:
    """Why work that ran to its end gave no score or no change. Causes only: details may quote held-out data."""
    if isinstance(result, Proposal):
        return result.refusal
    unscored = [trace for trace in result if trace.score is None] if isinstance(result, list) else []
    return "; ".join(dict.fromkeys(trace.failures[0].cause if trace.failures else trace.outcome for trace in unscored))


class WorkExecutor:
    """One for each worker, shared by its slots' threads."""

    def __init__(
        self, db: Database, queue: Queue, leases: Leases, provider: WorkspaceProvider, settings: Settings
    ) -> None:
        self._db, self._queue, self._leases, self._provider, self._settings = db, queue, leases, provider, settings
        self._job = lru_cache(maxsize=settings.max_jobs)(self._load_job)

    def work(self, work_id: int) -> str:
        """Gives a summary for Flower. That of a failure starts with "failed" or "outage"."""
        lease = None
        with tolerating_outage():  # unclaimed work is sent again
            lease = self._leases.take(work_id)
        if lease is None:
            return "not claimed"
        try:
            summary, record = self._attempt(lease)
            persistently(self._db, record)
            return summary
        finally:
            self._leases.drop(lease)

    def _attempt(self, lease: Lease) -> tuple[str, StoreOutcome]:
        claim = lease.claim
        try:
            result = self._perform(lease)
        except Cancelled:
            return WorkState.CANCELLED, lambda conn: claims.give_back(conn, claim)
        except Exception as error:
            return self._handle_error(claim, error)
        summary = f"{WorkState.FAILED}: {failure}" if (failure := failure_in(result)) else WorkState.DONE
        return summary, lambda conn: claims.finish(conn, claim, result)

    def _perform(self, lease: Lease) -> Result:
        claim = lease.claim
        job, spec = self._job(claim.job_id, claim.revision)
        meter = Meter(self._db, job.id, claim.work_id, lease.cancelled, self._queue)
        self._leases.wait_for_host(lease)
        context = Context(self._db, job, spec, self._provider, meter, cancelled=lease.cancelled, gpus=lease.gpus)
        result = perform(context, claim.order)
        if disk_is_full(self._settings.home):
            raise Outage("its result may be the disk's fault")
        return result

    def _handle_error(self, claim: Claim, error: Exception) -> tuple[str, StoreOutcome]:
        """Whether the work is tried again. No error here is a verdict on the candidate."""
        fault, attempts, after = str(error), self._settings.attempts, None
        if disk_is_full(self._settings.home) or "No space left on device" in fault:
            fault = f"the disk that holds {self._settings.home} on {claim.host} is full"
        elif isinstance(error, Outage):
            after = error.retry_after
        elif isinstance(error, UNAVAILABLE):
            fault = f"the database is out of reach: {describe_fault(error)}"
        elif isinstance(error, OverBudget | FarmError) and not isinstance(error, GitError):
            state = WorkState.OVER_BUDGET if isinstance(error, OverBudget) else WorkState.FAILED
            return f"{state}: {fault}", lambda conn: claims.fail(conn, claim, state, fault)
        else:
            log.error("Work %s broke", claim.work_id, exc_info=error)
            fault, attempts = f"{type(error).__name__}: {fault}", min(attempts, ATTEMPTS_AFTER_A_BUG)
        log.warning("Work %s met an outage: %s", claim.work_id, fault)
        return f"outage: {fault}", lambda conn: claims.try_later(conn, claim, fault, attempts, after)

    def _load_job(self, job_id: int, _revision: int) -> tuple[Job, JobSpec]:
        with self._db.read() as conn:
            job = jobs.get_job(conn, job_id)
        return job, jobs.load_spec(job)
