"""A job's orders that are out, from the search's request to the stored Work row."""

import secrets
import time
from dataclasses import dataclass

from sqlalchemy import Connection

from farm.messages import SEED_LIMIT, LabelOrder, Order, ReviewOrder, TrialOrder
from farm.store import work
from farm.store.database import Database
from farm.words import Purpose
from scheduler.search.state import ProposalRequest, ReviewRequest, TrialRequest
from scheduler.service.fairness import Fairness, SlotAccount
from scheduler.service.loaded_job import LoadedJob
from scheduler.service.stored_work import AnyRequest, StoredProposalOrder


@dataclass(slots=True)
class OpenOrder:
    request: AnyRequest
    since: float
    charged: float = 0
    order: Order | None = None  # until it is stored


class Orders:
    def __init__(
        self, db: Database, loaded: LoadedJob, pending: dict[int, AnyRequest], fairness: Fairness, account: SlotAccount
    ) -> None:
        self._db, self._loaded, self._fairness, self._account = db, loaded, fairness, account
        self._stored = {work_id: OpenOrder(request, time.monotonic()) for work_id, request in pending.items()}
        self._new: list[OpenOrder] = []
        self._cancelling: dict[int, AnyRequest] = {}
        self._cancelled: dict[int, AnyRequest] = {}  # one that had ended by then comes with the next news
        self._seen: list[int] = []
        self.trials = sum(isinstance(request, TrialRequest) for request in pending.values())
        self.labelling = any(isinstance(request, LabelOrder) for request in pending.values())

    def __len__(self) -> int:
        return len(self._stored) + len(self._new)

    def requests(self) -> list[AnyRequest]:
        return [out.request for out in (*self._stored.values(), *self._new)]

    def add(self, request: AnyRequest) -> None:
        self._new.append(
            OpenOrder(request, time.monotonic(), self._fairness.charge(self._account), self._order(request))
        )
        self.trials += isinstance(request, TrialRequest)
        self.labelling |= isinstance(request, LabelOrder)

    def take(self, work_id: int) -> AnyRequest | None:
        """The request behind work that has ended. It is marked as seen with the next `save`."""
        self._seen.append(work_id)
        if out := self._stored.pop(work_id, None):
            return self._close(out)
        return self._cancelled.pop(work_id, None) or self._cancelling.pop(work_id, None)

    def cancel(self, requests: list[AnyRequest]) -> None:
        unwanted = set(map(id, requests))
        for work_id, out in list(self._stored.items()) if unwanted else ():
            if id(out.request) in unwanted:
                self._cancelling[work_id] = self._close(self._stored.pop(work_id))
        for out in [out for out in self._new if id(out.request) in unwanted]:
            self._new = [other for other in self._new if other is not out]
            self._close(out)

    def save(self, conn: Connection) -> bool:
        """Whether any work was cancelled."""
        loaded = self._loaded
        work.mark_seen(conn, self._seen)
        work.cancel(conn, self._cancelling)
        for out in self._new:
            assert out.order
            request = out.request
            work_id = work.add(
                conn,
                loaded.job.id,
                loaded.spec,
                out.order,
                purpose=_purpose(request),
                title=self._title(request),
                experiment=None if isinstance(request, LabelOrder) else request.experiment,
                round=request.round if isinstance(request, TrialRequest) else 0,
            )
            out.order, self._stored[work_id] = None, out
        self._cancelled, self._cancelling = self._cancelling, {}
        self._new, self._seen = [], []
        return bool(self._cancelled)

    def _close(self, out: OpenOrder) -> AnyRequest:
        self._fairness.settle(self._account, out.charged, time.monotonic() - out.since)
        self.trials -= isinstance(out.request, TrialRequest)
        self.labelling &= not isinstance(out.request, LabelOrder)
        return out.request

    def _order(self, request: AnyRequest) -> Order:
        loaded = self._loaded
        if isinstance(request, TrialRequest):
            return TrialOrder(
                fixture_id=request.fixture,
                commits=list(request.commits),
                seeds=[secrets.randbelow(SEED_LIMIT) for _ in request.commits],
                timeout=loaded.spec.evaluate.timeout or loaded.search.timeout(),
            )
        if isinstance(request, ProposalRequest):
            with self._db.read() as conn:
                return StoredProposalOrder(**dict(loaded.briefs.order(conn, request)), aim=request)
        if isinstance(request, ReviewRequest):
            description = loaded.journal[request.experiment].description
            return ReviewOrder(parent=request.parent, commit=request.commit, description=description)
        return request

    def _title(self, request: AnyRequest) -> str:
        title = self._loaded.job.name
        if not isinstance(request, LabelOrder) and request.experiment is not None:
            title += f" #{request.experiment}"
        title += f" {_purpose(request)}"
        return f"{title} {self._loaded.fixtures[request.fixture].name}" if isinstance(request, TrialRequest) else title


def _purpose(request: AnyRequest) -> Purpose:
    if isinstance(request, TrialRequest):
        return request.purpose
    return {ProposalRequest: Purpose.PROPOSE, ReviewRequest: Purpose.REVIEW}.get(type(request), Purpose.LABEL)
