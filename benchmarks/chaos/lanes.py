"""Faults come in lanes, one for each victim. The lanes run side by side, so that their faults overlap."""

import random
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from sqlalchemy import func, select, true

from benchmarks.chaos.records import value
from benchmarks.cluster.parts import wait_for
from farm.store.database import Database
from farm.store.work import WORK
from farm.words import WorkState

RESUME_SECONDS = 30
GIVE_UP_SECONDS = 120


@dataclass(frozen=True)
class Kind:
    inflict: Callable[[], AbstractContextManager[None]]
    shortest: float  # seconds for which the damage lasts
    longest: float


@dataclass(frozen=True)
class Fault:
    kind: str
    victim: str
    ended_at: float
    resumed_in: float  # until work that was ordered after its end had finished, on the victim if that is a worker


@dataclass
class Lane:
    db: Database
    victim: str
    kinds: Mapping[str, Kind]
    is_worker: bool = False
    rest: float = 1  # the mean seconds between a recovery and the next fault
    faults: list[Fault] = field(default_factory=list)
    violations: list[str] = field(default_factory=list)

    def run(self, seed: int, rounds: int, stop: threading.Event) -> None:
        """Each round brings each kind once. Their order, length and spacing follow from the seed."""
        dice = random.Random(f"{seed} {self.victim}")
        for name in [name for _ in range(rounds) for name in dice.sample(sorted(self.kinds), len(self.kinds))]:
            kind = self.kinds[name]
            if stop.wait(dice.uniform(0, 2 * self.rest)):
                return
            if not wait_for(self._is_busy, GIVE_UP_SECONDS):
                self.violations.append(f"{self.victim} had no work for {GIVE_UP_SECONDS} s")
                return
            with kind.inflict():
                time.sleep(dice.uniform(kind.shortest, kind.longest))
            ended_at = time.time()
            fault = Fault(name, self.victim, ended_at, self._resumed_at() - ended_at)
            self.faults.append(fault)
            line = f"{time.strftime('%X', time.localtime(ended_at))} {self.victim}: {name}"
            line += f", work resumed in {fault.resumed_in:.1f} s"
            print(line, flush=True)
            if fault.resumed_in > RESUME_SECONDS:
                self.violations.append(line)

    @property
    def _its_work(self):
        return WORK.c.host == self.victim if self.is_worker else true()

    def _is_busy(self) -> bool:
        return value(self.db, select(func.count()).where(self._its_work, WORK.c.lease_until > time.time())) > 0

    def _resumed_at(self) -> float:
        newest = value(self.db, select(func.max(WORK.c.id)))
        first = select(func.min(WORK.c.finished_at))
        first = first.where(WORK.c.id > newest, WORK.c.state == WorkState.DONE, self._its_work)
        wait_for(lambda: value(self.db, first), GIVE_UP_SECONDS, step=0.5)
        return value(self.db, first) or float("inf")
