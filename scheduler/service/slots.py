"""Hands free slots to jobs, fairly, and orders no more than the slots can take."""

import heapq
import math
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from farm.store.fleet import Requirements, capacity
from farm.words import JobState
from scheduler.service.driver import Driver
from scheduler.service.fairness import Fairness, weight_of
from scheduler.service.lifecycle import JobLifecycle
from scheduler.service.snapshot import FarmSnapshot

SLOTS_PER_SPARE, MOST_SPARE = 8, 8  # orders that wait in the queue, so that no slot waits for the scheduler


@dataclass(frozen=True, slots=True)
class SlotDemand:
    """A job as the last snapshot found it."""

    kind: Hashable  # jobs of one kind compete for the same workers, GPUs or hosts
    room: int  # for that kind
    trials_only: bool  # its proposals take none of that room
    share: int
    stalled: int  # of its orders, those that take up no slot

    def held(self, driver: Driver) -> int:
        return max(0, len(driver.orders) - self.stalled)


class SlotAllocator:
    def __init__(self, fairness: Fairness) -> None:
        self._fairness = fairness
        self._total = self._spare = 0
        self._demands: dict[int, SlotDemand] = {}

    def count(self, snapshot: FarmSnapshot, lifecycles: dict[int, JobLifecycle]) -> None:
        slots = capacity(snapshot.workers)
        running = [job for job in snapshot.jobs.values() if job.state == JobState.RUNNING]
        weights = sum(weight_of(job.priority) for job in running) or 1
        # Other schedulers' jobs keep what they use, up to their share. Beyond it they are crowded out.
        others = [job for job in running if job.id not in lifecycles]
        theirs = sum(snapshot.running[job.id] + snapshot.queued[job.id] for job in others)
        theirs = min(theirs, math.floor(slots * sum(weight_of(job.priority) for job in others) / weights))
        spare = min(slots // SLOTS_PER_SPARE, MOST_SPARE)
        self._total = slots + spare - theirs
        self._demands = {}
        rooms: dict[Hashable, int] = {}
        for lifecycle in lifecycles.values():
            if not lifecycle.driver:
                continue
            spec = lifecycle.driver.loaded.spec
            needs, alone = Requirements.of(spec), spec.evaluate.runs_alone
            kind = (tuple(needs.labels), needs.cpus, needs.gpus, alone)
            if kind not in rooms:
                rooms[kind] = capacity(snapshot.workers, spec)
            room = rooms[kind]
            idle = snapshot.queued[lifecycle.id] if lifecycle.state is not JobState.RUNNING or not room else 0
            self._demands[lifecycle.id] = SlotDemand(
                kind=kind,
                room=room,
                trials_only=alone or needs.gpus > 0,
                share=min(room, math.ceil(slots * lifecycle.account.weight / weights)),
                stalled=snapshot.stalled[lifecycle.id] + idle,
            )
        self._spare = spare

    def knows(self, lifecycle: JobLifecycle) -> bool:
        return lifecycle.id in self._demands

    def fill(self, lifecycles: Iterable[JobLifecycle]) -> None:
        """Ask jobs for orders in turn: first as their shares allow, then for the slots that others left."""
        jobs = [(each, each.driver, self._demands[each.id]) for each in lifecycles if each.driver and self.knows(each)]
        free = self._total - sum(demand.held(driver) for _, driver, demand in jobs)
        if free <= 0:
            return
        taken: Counter[Hashable] = Counter()
        for _, driver, demand in jobs:
            taken[demand.kind] += _room_taken(driver, demand)
        jobs = [(lifecycle, driver, demand) for lifecycle, driver, demand in jobs if _may_order(lifecycle, driver)]
        for leftovers in (False, True):
            turns = [(self._fairness.turn(job[0].account), place) for place, job in enumerate(jobs)]
            heapq.heapify(turns)
            while turns and free > 0:
                _, place = heapq.heappop(turns)
                lifecycle, driver, demand = jobs[place]
                offer = demand.share
                if leftovers:
                    offer = max(offer, min(demand.room, demand.held(driver) + free - self._spare))
                room = demand.room + (0 if demand.trials_only else self._spare)
                # Orders that an outage has stalled make room for other jobs', but not for more of the same.
                blocked = demand.stalled and len(driver.orders) >= demand.room
                if offer <= driver.idle_at_share or taken[demand.kind] >= room or blocked or not lifecycle.driver:
                    continue
                before = _room_taken(driver, demand)
                with lifecycle.guarded():
                    if driver.order(offer):
                        free -= 1
                        taken[demand.kind] += _room_taken(driver, demand) - before
                        heapq.heappush(turns, (self._fairness.turn(lifecycle.account), place))


def _may_order(lifecycle: JobLifecycle, driver: Driver) -> bool:
    return lifecycle.state is JobState.RUNNING and not (driver.ending or driver.outdated or driver.waits_for_money)


def _room_taken(driver: Driver, demand: SlotDemand) -> int:
    return min(driver.orders.trials, demand.held(driver)) if demand.trials_only else demand.held(driver)
