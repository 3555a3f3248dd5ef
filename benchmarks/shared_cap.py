"""What ten commands that share a weakness pay for their gains: under one cap, and as ten separate jobs.

The searches, the division of the cap and the passing of ideas are the farm's own, on a virtual clock. The model and
the judges are simulated, as in `plugin_jobs`: a third of the edits are truly worth +0.5, and each judge's noise is 0.3.
"""

import argparse
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean, median

from sqlalchemy import Connection, create_engine
from sqlalchemy.dialects.sqlite import insert
from sqlmodel import SQLModel

from benchmarks.search.race import FIRST_SEED
from benchmarks.search.virtual import Limits, VirtualFarm
from benchmarks.search.worlds import Change, Climate, World
from farm.init.plugin.jobs import JUDGES
from farm.job.requests import EXPERIMENT
from farm.job.spec import AcceptSpec, JobSpec, StopSpec
from farm.job.storing import new_job
from farm.store.jobs import JOB
from farm.words import Outcome, Split, Status
from scheduler.briefs.siblings import SiblingIdeas
from scheduler.search.allowance import Prices, Share, allowances
from scheduler.search.budget import OUT_OF_MONEY
from scheduler.search.search import Search
from scheduler.search.state import Edit, Fixture, ProposalRequest, Trial, WorkRequest
from scheduler.service.driver import CENT

COMMANDS, HELD_IN, HELD_OUT, SEALED = 10, 3, 2, 3
GAIN, HELPFUL_SHARE, NOISE = 0.5, 1 / 3, 0.3
TRIAL_USD, PROPOSAL_USD = 0.44, 0.06  # as `plugin_jobs` measures them; a proposal's includes its share of the reviews
HELPS, IDLE = "<helps>", "<idle>"  # an edit's kind, which also stands in its description
WEAKNESS = "weak clarity"
WANTED = 0.8  # the share of commands that are to reach a gain
PRICES = (10, 12, 14, 16, 18, 20, 22, 25, 30, 35, 40, 50, 60)  # the caps that are tried, for each command


class Command(VirtualFarm):
    """`carries`: the chance that an edit which helped in another command helps in this one."""

    def __init__(self, conn: Connection, seed: int, usd: float, carries: float) -> None:
        world = World(Climate(held_in=HELD_IN, held_out=HELD_OUT, regions=10**9), seed)
        self.rules = StopSpec(usd=usd)
        super().__init__(world, Limits(slots=2), AcceptSpec(min_delta=0.3), self.rules, TRIAL_USD, PROPOSAL_USD, 120)
        spec = JobSpec.model_construct(name=str(seed), repo="plugin")
        row = new_job(spec, "0", "0", [], measure="").model_dump(exclude={"id"})
        self.id: int = conn.execute(JOB.insert().returning(JOB.c.id), row).scalar_one()
        self.share = Share(limit=usd)
        self._conn, self._ideas, self._carries = conn, SiblingIdeas(self.id), carries
        self.search.next_request = self._next_request  # type: ignore[method-assign]
        self._offers: dict[int, str | None] = {}
        self._kinds: dict[int, list[str]] = {}
        self._stored: dict[int, Status] = {}

    @property
    def gain(self) -> float:
        return GAIN * sum(change.kind == HELPS for change in self.best)

    def _next_request(self, slots: int) -> WorkRequest | None:
        """As the scheduler's driver does when it makes an order."""
        search = self.search
        search.held = self._ideas.is_being_tried(search.candidates)
        request = Search.next_request(search, slots)
        search.held = self._ideas.is_being_tried(search.candidates)
        if isinstance(request, ProposalRequest):
            self._offers[request.experiment] = self._ideas.offer(
                self._conn, request.experiment, search.miner.weaknesses
            )
            self._ideas.save(self._conn, 0)
            self.share.explores |= not self._ideas.takers
        return request

    def _fill(self) -> None:
        """The scheduler asks a job that has nothing at work again, as asking may have decided a change."""
        super()._fill()
        if not self.busy and not self.search.ending():
            super()._fill()

    def fixtures(self) -> list[Fixture]:
        first = HELD_IN + HELD_OUT
        return [*super().fixtures(), *(Fixture(each, Split.SEALED) for each in range(first, first + SEALED))]

    def edit(self, request: ProposalRequest) -> Edit:
        idea = self._offers[request.experiment]
        chances = [self._carries] * idea.count(HELPS) + [0] * idea.count(IDLE) if idea else [HELPFUL_SHARE]
        kinds = [HELPS if self.world.luck.random() < chance else IDLE for chance in chances]
        self._kinds[request.experiment] = kinds
        changes = (Change(kind, 100 * request.experiment + at, 0) for at, kind in enumerate(kinds))
        return Edit(self.repo.commit((*self.repo.texts[request.parent], *changes)), str(request.experiment))

    def trial(self, commit: str, fixture: int, when: float) -> Trial:
        mean = 5 + 0.3 * fixture + GAIN * sum(change.kind == HELPS for change in self.repo.texts[commit])
        score = median(round(self.world.luck.gauss(mean, NOISE), 1) for _ in range(JUDGES))
        return Trial(self.runs, commit, Outcome.SCORED, score, (WEAKNESS,))

    def take_turn(self, allowance: float, *, cap_left: float) -> None:
        """One step, with what the scheduler's driver does around it."""
        share, search = self.share, self.search
        if share.used_up:
            search.reopen(self.accept, self.rules)
        self.stop = self.rules.model_copy(update={"usd": self.spent + allowance})
        ended = self.step() is None
        limited_by_part = allowance < min(cap_left, share.limit - self.spent) - CENT
        share.used_up = ended and limited_by_part and search.ending() == OUT_OF_MONEY
        share.running = not ended or share.used_up
        share.spent, share.promising = self.spent, bool(search.next)
        share.prices = Prices.of(search) if search.budget.trials else None
        share.keeps = sum(each.status is Status.KEEP for each in search.candidates.values())
        for number, kinds in self._kinds.items():
            if (status := search.candidates[number].status) is not self._stored.get(number):
                self._stored[number] = status
                row = {"job_id": self.id, "number": number, "origin": "proposal", "weakness": WEAKNESS, "created_at": 0}
                added = insert(EXPERIMENT).values(**row, status=status, description="".join(kinds))
                self._conn.execute(added.on_conflict_do_update(set_={"status": status}))


@dataclass(frozen=True)
class Result:
    usd: float
    gains: list[float]
    hours: float

    def reach(self, gain: float) -> float:
        return fmean(each >= gain for each in self.gains)


def run(seeds: range, usd: float, carries: float) -> Result:
    """One `farm run --usd` of a command for each seed."""
    engine = create_engine("sqlite://")
    SQLModel.metadata.create_all(engine)
    with engine.connect() as conn:
        commands = {command.id: command for command in (Command(conn, seed, usd, carries) for seed in seeds)}
        shares, now = {key: command.share for key, command in commands.items()}, 0.0
        while funded := allowances(left := usd - sum(each.spent for each in commands.values()), shares):
            for key in funded:
                commands[key].now = max(commands[key].now, now)
            command = min((commands[key] for key in funded), key=lambda each: each.now)
            now = command.now
            command.take_turn(funded[command.id], cap_left=left)
    return Result(usd - left, [command.gain for command in commands.values()], now * 120 / 3600)


def together(plugins: int, usd: float, carries: float) -> Result:
    firsts = range(FIRST_SEED, FIRST_SEED + plugins * COMMANDS, COMMANDS)
    return _mean([run(range(first, first + COMMANDS), COMMANDS * usd, carries) for first in firsts])


def separately(plugins: int, usd: float) -> Result:
    mean = _mean([run(range(seed, seed + 1), usd, 0) for seed in range(FIRST_SEED, FIRST_SEED + plugins * COMMANDS)])
    return replace(mean, usd=COMMANDS * mean.usd)


def _mean(results: list[Result]) -> Result:
    gains = [gain for result in results for gain in result.gains]
    return Result(fmean(each.usd for each in results), gains, fmean(each.hours for each in results))


def money_to_reach(results: list[Result], gain: float) -> float | None:
    """Between the two caps on either side."""
    for less, more in pairwise([Result(0, [0], 0), *results]):
        if more.reach(gain) >= WANTED:
            return less.usd + (more.usd - less.usd) * (WANTED - less.reach(gain)) / (
                more.reach(gain) - less.reach(gain)
            )
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--plugins", type=int, default=20, help="how many times each cap is tried")
    parser.add_argument("--carries", type=float, default=1, help="the chance that a sibling's good edit helps too")
    parser.add_argument("--usd", type=float, nargs="+", default=PRICES, help="the caps to try, for each command")
    options = parser.parse_args()
    ways: dict[str, list[Result]] = {"separately": [], "together": []}
    print("  cap", *(f"{way:>12}:  +0.5  +1.0  mean  hours" for way in ways))
    for usd in options.usd:
        ways["separately"].append(separately(options.plugins, usd))
        ways["together"].append(together(options.plugins, usd, options.carries))
        cells = (
            f"{f'${each.usd:.0f} spent':>13} {each.reach(GAIN):5.0%} {each.reach(2 * GAIN):5.0%} "
            f"{fmean(each.gains):5.2f} {each.hours:6.1f}"
            for *_, each in ways.values()
        )
        print(f"{f'${COMMANDS * usd:g}':>5}", *cells, flush=True)
    for gain in (GAIN, 2 * GAIN, 3 * GAIN):
        apart, shared = (money_to_reach(results, gain) for results in ways.values())
        if apart and shared:
            print(f"{WANTED:.0%} reach +{gain}: ${apart:.0f} separately, ${shared:.0f} together ({shared / apart:.0%})")


if __name__ == "__main__":
    main()
