"""Hands free slots to jobs, fairly, and orders no more than the slots can take."""

import heapq
import math
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from farm.store.fleet import Needs, capacity
from farm.words import JobState
from scheduler.service.driver import Driver
from scheduler.service.fairness import Fairness, weight_of
from scheduler.service.steward import Steward
from scheduler.service.survey import Survey

SLOTS_PER_SPARE, MOST_SPARE = 8, 8  # orders that wait in the queue, so that no slot waits for the scheduler


@dataclass(frozen=True, slots=True)
class Claimant:
    """A job as the last survey found it."""

    kind: Hashable  # jobs of one kind compete for the same workers, GPUs or hosts
    room: int  # for that kind
    trials_only: bool  # its proposals take none of that room
    share: int
    stalled: int  # of its orders, those that take up no slot

    def held(self, driver: Driver) -> int:
        return max(0, len(driver.orders) - self.stalled)


class Slots:
    def __init__(self, fairness: Fairness) -> None:
        self._fairness = fairness
        self._total = self._spare = 0
        self._claimants: dict[int, Claimant] = {}

    def count(self, survey: Survey, stewards: dict[int, Steward]) -> None:
        slots = capacity(survey.workers)
        running = [job for job in survey.jobs.values() if job.state == JobState.RUNNING]
        weights = sum(weight_of(job.priority) for job in running) or 1
        # Other schedulers' jobs keep what they use, up to their share. Beyond it they are crowded out.
        others = [job for job in running if job.id not in stewards]
        theirs = sum(survey.running[job.id] + survey.queued[job.id] for job in others)
        theirs = min(theirs, math.floor(slots * sum(weight_of(job.priority) for job in others) / weights))
        spare = min(slots // SLOTS_PER_SPARE, MOST_SPARE)
        self._total = slots + spare - theirs
        self._claimants = {}
        rooms: dict[Hashable, int] = {}
        for steward in stewards.values():
            if not steward.driver:
                continue
            spec = steward.driver.lab.spec
            needs, alone = Needs.of(spec), spec.evaluate.runs_alone
            kind = (tuple(needs.labels), needs.cpus, needs.gpus, alone)
            if kind not in rooms:
                rooms[kind] = capacity(survey.workers, spec)
            room = rooms[kind]
            idle = survey.queued[steward.id] if steward.state is not JobState.RUNNING or not room else 0
            self._claimants[steward.id] = Claimant(
                kind=kind,
                room=room,
                trials_only=alone or needs.gpus > 0,
                share=min(room, math.ceil(slots * steward.account.weight / weights)),
                stalled=survey.stalled[steward.id] + idle,
            )
        self._spare = spare

    def knows(self, steward: Steward) -> bool:
        return steward.id in self._claimants

    def fill(self, stewards: Iterable[Steward]) -> None:
        """Ask jobs for orders in turn: first as their shares allow, then for the slots that others left."""
        jobs = [(each, each.driver, self._claimants[each.id]) for each in stewards if each.driver and self.knows(each)]
        free = self._total - sum(claimant.held(driver) for _, driver, claimant in jobs)
        if free <= 0:
            return
        taken: Counter[Hashable] = Counter()
        for _, driver, claimant in jobs:
            taken[claimant.kind] += _room_taken(driver, claimant)
        jobs = [(steward, driver, claimant) for steward, driver, claimant in jobs if _may_order(steward, driver)]
        for leftovers in (False, True):
            turns = [(self._fairness.turn(job[0].account), place) for place, job in enumerate(jobs)]
            heapq.heapify(turns)
            while turns and free > 0:
                _, place = heapq.heappop(turns)
                steward, driver, claimant = jobs[place]
                offer = claimant.share
                if leftovers:
                    offer = max(offer, min(claimant.room, claimant.held(driver) + free - self._spare))
                room = claimant.room + (0 if claimant.trials_only else self._spare)
                # Orders that an outage has stalled make room for other jobs', but not for more of the same.
                choked = claimant.stalled and len(driver.orders) >= claimant.room
                if offer <= driver.content_with or taken[claimant.kind] >= room or choked or not steward.driver:
                    continue
                before = _room_taken(driver, claimant)
                with steward.guarded():
                    if driver.order(offer):
                        free -= 1
                        taken[claimant.kind] += _room_taken(driver, claimant) - before
                        heapq.heappush(turns, (self._fairness.turn(steward.account), place))


def _may_order(steward: Steward, driver: Driver) -> bool:
    return steward.state is JobState.RUNNING and not driver.ending and not driver.outdated


def _room_taken(driver: Driver, claimant: Claimant) -> int:
    return min(driver.orders.trials, claimant.held(driver)) if claimant.trials_only else claimant.held(driver)
