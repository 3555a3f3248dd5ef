"""Other searches on the same worlds, model, fixtures and slots. Their own overhead costs them no time.

GEPA is the whole `gepa.optimize`. OpenEvolve is its real population database, which picks parents and the best;
its process pool is replaced by the virtual clock. A crash costs a peer one more run, and never a score.
"""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from heapq import heappop, heappush, heapreplace
from statistics import fmean
from types import SimpleNamespace
from typing import Any

from benchmarks.search.virtual import Limits, Outcome
from benchmarks.search.worlds import Change, Text, World

MOST_FIXTURES = 100  # of each split: a peer would else spend its whole budget on one large table
Scored = tuple[list[float], list[list[int]]]


class Bench:
    """The slots, the clock and the budget of one peer's run."""

    def __init__(self, world: World, limits: Limits) -> None:
        self.world, self.limits = world, limits
        self.held_in = world.held_in[:MOST_FIXTURES]
        self.held_out = world.held_out[:MOST_FIXTURES] or self.held_in
        self.now, self.runs, self.proposals = 0.0, 0, 0
        self.best: Text = ()

    @property
    def over(self) -> bool:
        spent = self.runs >= self.limits.runs or self.proposals >= self.limits.candidates
        return spent or self.world.gain(self.best) >= self.limits.goal

    def outcome(self) -> Outcome:
        return Outcome.of(self.world, self.limits, self.best, self.now, self.runs)

    def span(self, calls: int, slots: int | None = None) -> float:
        """The time that so many calls take side by side."""
        self.runs += calls
        free = sorted((0.0, pace) for pace in self.world.paces(slots or self.limits.slots))
        for _ in range(calls):
            at, pace = free[0]
            heapreplace(free, (at + pace * self.world.duration(), pace))
        return max(free)[0]

    def propose(self, text: Text, shown: Sequence[list[int]]) -> Change:
        self.proposals += 1
        return self.world.propose(text, [flaw for flaws in shown for flaw in flaws])

    def score(self, text: Text, fixtures: Sequence[int]) -> Scored:
        scores, shown = [], []
        while len(scores) < len(fixtures):
            score, flaws = self.world.run(text, fixtures[len(scores)], self.now)
            self.runs += score is None
            if score is not None:
                scores.append(score if self.world.maximise else -score)
                shown.append(flaws)
        return scores, shown


def keep_or_discard(bench: Bench, threshold: float, width: int) -> None:
    """Measure once, and keep on a threshold. With a width, the best of so many samples is the one considered."""
    world = bench.world
    scores, shown = bench.score((), bench.held_in)
    inside, outside = fmean(scores), fmean(bench.score((), bench.held_out)[0])
    bench.now += bench.span(len(bench.held_in) + len(world.held_out[:MOST_FIXTURES]))
    while not bench.over:
        least = threshold * world.climate.size * (1 if world.maximise else abs(inside))
        texts = [(*bench.best, bench.propose(bench.best, shown)) for _ in range(width)]
        bench.now += bench.span(width) + bench.span(width * len(bench.held_in))
        (scores, seen), text = max(((bench.score(t, bench.held_in), t) for t in texts), key=lambda x: sum(x[0][0]))
        if fmean(scores) - inside < least:
            continue
        if world.held_out:
            bench.now += bench.span(len(bench.held_out))
            if (checked := fmean(bench.score(text, bench.held_out)[0])) < outside - least:
                continue
            outside = checked
        bench.best, inside, shown = text, fmean(scores), seen


class GepaAdapter:
    """A candidate's parts are lists of indexes into `changes`, so that GEPA can merge them."""

    def __init__(self, bench: Bench) -> None:
        self.bench, self.changes, self.top, self.unpaid = bench, list[Change](), float("-inf"), 0
        self.validation = [("validation", fixture) for fixture in bench.held_out]

    def text(self, candidate: dict[str, str]) -> Text:
        return tuple(self.changes[i] for i in sorted(int(i) for part in candidate.values() for i in part.split()))

    def batch_evaluate(self, items: list[tuple[dict[str, str], list[tuple[str, int]]]]) -> list[Any]:
        from gepa.core.adapter import EvaluationBatch

        bench, results = self.bench, []
        if bench.world.gain(bench.best) < bench.limits.goal:
            bench.now += bench.span(self.unpaid) + bench.span(sum(len(batch) for _, batch in items))
        self.unpaid = 0
        for candidate, batch in items:
            scores, shown = bench.score(self.text(candidate), [fixture for _, fixture in batch])
            if batch == self.validation and sum(scores) > self.top and bench.world.gain(bench.best) < bench.limits.goal:
                self.top, bench.best = sum(scores), self.text(candidate)
            results.append(EvaluationBatch(scores, scores, shown))
        return results

    def evaluate(self, batch: list[tuple[str, int]], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        return self.batch_evaluate([(candidate, batch)])[0]

    def make_reflective_dataset(self, candidate: dict[str, str], batch: Any, parts: list[str]) -> dict[str, Any]:
        return {part: [{"flaws": flaws} for flaws in batch.trajectories] for part in parts}

    def propose_new_texts(self, candidate: dict[str, str], data: dict[str, Any], parts: list[str]) -> dict[str, str]:
        self.unpaid += 1
        self.changes.append(self.bench.propose(self.text(candidate), [row["flaws"] for row in data[parts[0]]]))
        return {parts[0]: f"{candidate[parts[0]]} {len(self.changes) - 1}"}


def gepa_search(bench: Bench, parents: str, width: int, merge: bool = False) -> None:
    import gepa
    from gepa.strategies.proposal_sampling import IndependentSampling

    adapter = GepaAdapter(bench)
    gepa.optimize(
        seed_candidate={f"part {n}": "" for n in range(8 if merge else 1)},
        trainset=[("training", fixture) for fixture in bench.held_in],
        valset=adapter.validation,
        adapter=adapter,
        reflection_minibatch_size=min(3, len(bench.held_in)),
        candidate_selection_strategy=parents,
        sampling_strategy=IndependentSampling(width),
        use_merge=merge,
        max_merge_invocations=100,
        skip_perfect_score=False,
        track_best_outputs=False,
        stop_callbacks=lambda _: bench.over,
        logger=SimpleNamespace(log=lambda _: None),
        seed=bench.world.luck.getrandbits(16),
    )


def openevolve_search(bench: Bench, at_once: int, both_splits: bool, **settings: Any) -> None:
    from openevolve.config import DatabaseConfig
    from openevolve.database import Program, ProgramDatabase

    logging.getLogger("openevolve").setLevel(logging.ERROR)
    population = ProgramDatabase(DatabaseConfig(random_seed=bench.world.luck.getrandbits(16), **settings))
    fixtures = bench.held_in + (bench.world.held_out[:MOST_FIXTURES] if both_splits else [])
    islands, known = population.config.num_islands, dict[str, tuple[Text, list[list[int]]]]()

    def add(text: Text, island: int) -> None:
        scores, shown = bench.score(text, fixtures)
        name = str(len(known))
        known[name] = text, shown[: len(bench.held_in)]
        code = "\n".join(f"{change.serial:x}" for change in text)
        population.add(Program(name, code, metrics={"combined_score": fmean(scores)}), target_island=island)
        population.increment_island_generation(island)
        if population.should_migrate():
            population.migrate_programs()
        bench.best = lookup(population.get_best_program())[0]

    def lookup(program: Any) -> tuple[Text, list[list[int]]]:
        return known.get(program.id) or lookup(population.programs.get(program.parent_id) or SimpleNamespace(id="0"))

    add((), 0)
    bench.now += bench.span(len(fixtures))
    running: list[tuple[float, int, Text]] = []
    while not bench.over:
        while len(running) < at_once:
            island = bench.proposals % islands
            text, shown = lookup(population.sample_from_island(island, num_inspirations=0)[0])
            took = bench.span(1, 1) + bench.span(len(fixtures), max(1, bench.limits.slots // at_once))
            heappush(running, (bench.now + took, island, (*text, bench.propose(text, shown))))
        bench.now, island, text = heappop(running)
        add(text, island)


GREEDY = {"num_islands": 1, "exploration_ratio": 0.0, "exploitation_ratio": 1.0, "archive_size": 2}
PEERS: dict[str, dict[str, Callable[[Bench], None]]] = {
    "serial loop": {f"threshold {t}": partial(keep_or_discard, threshold=t, width=1) for t in (0.3, 0.1, 0.02)},
    "best of N": {
        f"N {n}, threshold {t}": partial(keep_or_discard, threshold=t, width=n) for n in (4, 16) for t in (0.1, 0.02)
    },
    "GEPA": {
        "default": partial(gepa_search, parents="pareto", width=1),
        "5 wide, merge": partial(gepa_search, parents="pareto", width=5, merge=True),
        **{f"greedy, {n} wide": partial(gepa_search, parents="current_best", width=n) for n in (1, 5, 16)},
    },
    "OpenEvolve": {
        "default, 4 at once": partial(openevolve_search, at_once=4, both_splits=False),
        "greedy, 2 at once": partial(openevolve_search, at_once=2, both_splits=False, **GREEDY),
        "greedy, 8 at once": partial(openevolve_search, at_once=8, both_splits=False, **GREEDY),
        "greedy, 2 at once, both splits": partial(openevolve_search, at_once=2, both_splits=True, **GREEDY),
    },
}
