"""A job's orders that are out, from the search's wish to the stored Work row."""

import secrets
import time
from dataclasses import dataclass

from sqlalchemy import Connection

from farm.messages import LabelOrder, Order, TrialOrder
from farm.store import work
from farm.store.database import Database
from farm.words import Purpose
from scheduler.service.fairness import Account, Fairness
from scheduler.service.lab import Lab
from scheduler.service.past import AimedOrder, Wish, note_order
from scheduler.state import Aim, Block

SEED_LIMIT = 2**31  # fits every language's integers, and NumPy's seeds


@dataclass(slots=True)
class Out:
    wish: Wish
    since: float
    charged: float = 0
    order: Order | None = None  # until it is stored


class Orders:
    def __init__(self, db: Database, lab: Lab, pending: dict[int, Wish], fairness: Fairness, account: Account) -> None:
        self._db, self._lab, self._fairness, self._account = db, lab, fairness, account
        self._stored = {work_id: Out(wish, time.monotonic()) for work_id, wish in pending.items()}
        self._new: list[Out] = []
        self._cancelling: dict[int, Wish] = {}
        self._cancelled: dict[int, Wish] = {}  # one that had ended by then comes with the next news
        self._seen: list[int] = []
        self.trials = sum(isinstance(wish, Block) for wish in pending.values())
        self.labelling = any(isinstance(wish, LabelOrder) for wish in pending.values())

    def __len__(self) -> int:
        return len(self._stored) + len(self._new)

    def wishes(self) -> list[Wish]:
        return [out.wish for out in (*self._stored.values(), *self._new)]

    def add(self, wish: Wish, best_score: float | None) -> None:
        self._new.append(
            Out(wish, time.monotonic(), self._fairness.charge(self._account), self._order(wish, best_score))
        )
        self.trials += isinstance(wish, Block)
        self.labelling |= isinstance(wish, LabelOrder)

    def take(self, work_id: int) -> Wish | None:
        """The wish behind work that has ended. It is marked as seen with the next `save`."""
        self._seen.append(work_id)
        if out := self._stored.pop(work_id, None):
            return self._close(out)
        return self._cancelled.pop(work_id, None) or self._cancelling.pop(work_id, None)

    def cancel(self, wishes: list[Wish]) -> None:
        unwanted = set(map(id, wishes))
        for work_id, out in list(self._stored.items()) if unwanted else ():
            if id(out.wish) in unwanted:
                self._cancelling[work_id] = self._close(self._stored.pop(work_id))
        for out in [out for out in self._new if id(out.wish) in unwanted]:
            self._new = [other for other in self._new if other is not out]
            self._close(out)

    def save(self, conn: Connection) -> bool:
        """Whether any work was cancelled."""
        lab = self._lab
        work.mark_seen(conn, self._seen)
        work.cancel(conn, self._cancelling)
        for out in self._new:
            assert out.order
            wish = out.wish
            work_id = work.add(
                conn,
                lab.job.id,
                lab.spec,
                out.order,
                purpose=_purpose(wish),
                title=self._title(wish),
                experiment=None if isinstance(wish, LabelOrder) else wish.experiment,
                round=wish.round if isinstance(wish, Block) else 0,
            )
            out.order, self._stored[work_id] = None, out
        self._cancelled, self._cancelling = self._cancelling, {}
        self._new, self._seen = [], []
        return bool(self._cancelled)

    def _close(self, out: Out) -> Wish:
        self._fairness.settle(self._account, out.charged, time.monotonic() - out.since)
        self.trials -= isinstance(out.wish, Block)
        self.labelling &= not isinstance(out.wish, LabelOrder)
        return out.wish

    def _order(self, wish: Wish, best_score: float | None) -> Order:
        lab = self._lab
        if isinstance(wish, Block):
            note_order(lab.journal, lab.traces, wish)
            return TrialOrder(
                fixture_id=wish.fixture,
                commits=list(wish.commits),
                seeds=[secrets.randbelow(SEED_LIMIT) for _ in wish.commits],
                timeout=lab.spec.evaluate.timeout or lab.search.timeout(wish),
            )
        if isinstance(wish, Aim):
            with self._db.read() as conn:
                return AimedOrder(**dict(lab.briefer.order(conn, wish, lab.memory.keeps, best_score)), aim=wish)
        return wish

    def _title(self, wish: Wish) -> str:
        title = self._lab.job.name
        if not isinstance(wish, LabelOrder) and wish.experiment is not None:
            title += f" #{wish.experiment}"
        title += f" {_purpose(wish)}"
        return f"{title} {self._lab.fixture_names[wish.fixture]}" if isinstance(wish, Block) else title


def _purpose(wish: Wish) -> Purpose:
    if isinstance(wish, Block):
        return wish.purpose
    return Purpose.PROPOSE if isinstance(wish, Aim) else Purpose.LABEL
