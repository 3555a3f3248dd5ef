"""Finds the tip's weaknesses, and chooses what the next proposal is shown."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from farm.evidence import Weakness
from farm.words import Split
from scheduler.search import tuning
from scheduler.search.history import History
from scheduler.search.state import Candidate

MOST_WEAKNESSES = 64


class Focus(NamedTuple):
    weakness: Weakness | None  # None: several small ones, or the worst runs
    shown: list[int]
    traces: tuple[int, ...]
    targets: list[int]


class Miner:
    def __init__(self, history: History) -> None:
        self._history = history
        self._mined_at = -1, False
        self._weaknesses: dict[str, Weakness] = {}
        self._failing: list[int] = []
        self._shown: Counter[int] = Counter()
        self._shown_at: dict[int, int] = {}  # the last trial there was when each fixture was last shown
        self.tries: Counter[str | None] = Counter()
        self.failures: Counter[str | None] = Counter()  # since a change last helped there

    @property
    def weaknesses(self) -> dict[str, Weakness]:
        """By cause, the costliest first."""
        self._mine()
        return self._weaknesses

    def note_brief(self, candidate: Candidate) -> None:
        self.tries[candidate.weakness] += 1
        self._shown.update(candidate.shown)
        self._shown_at.update(dict.fromkeys(candidate.shown, self._history.last_id))

    def fresh_failures(self) -> list[int]:
        """The failing fixtures that no brief has shown; or once all have been run, not since their last run."""
        self._mine()
        history = self._history
        all_run = len(history.seen[Split.HELD_IN]) == len(history.fixtures[Split.HELD_IN])
        return [
            f
            for f in self._failing
            if f not in self._shown_at or (all_run and history.recent[f][-1].id > self._shown_at[f])
        ]

    def choose(self, at_work: Iterable[Candidate], claimed: set[str], *, idle: bool) -> Focus | None:
        """The focus most worth a proposal. `idle`: slots are idle, so it may be one that others have already."""
        history, weaknesses = self._history, self.weaknesses
        busy = Counter(candidate.weakness for candidate in at_work)
        large = history.is_large(Split.HELD_IN)
        # On a large split, a weakness gets a brief of its own once it would have more than one place in a mixed one.
        least = max(tuning.FAILURES_SHOWN, len(self._failing) / tuning.FAILURES_SHOWN) if large else 1
        broad = [weakness for weakness in weaknesses.values() if len(weakness.fixtures) >= least]
        free = [
            w for w in broad if w.cause not in claimed and busy[w.cause] < (tuning.PARALLEL_PROPOSALS if idle else 1)
        ]
        stuck = all(self.failures[w.cause] > tuning.PARALLEL_PROPOSALS + self.failures[None] for w in broad)
        if free and not (stuck and not busy[None]):
            return self.focus(
                max(
                    free,
                    key=lambda w: w.loss / (1 + busy[w.cause] + self.failures[w.cause] / tuning.PARALLEL_PROPOSALS),
                )
            )
        return self.focus(None, claimed) if large or not broad or (stuck and idle) else None

    def focus(self, weakness: Weakness | None, claimed: Iterable[str] = ()) -> Focus:
        history, fresh = self._history, set(self.fresh_failures())
        large = history.is_large(Split.HELD_IN)
        fixtures = list(weakness.fixtures) if weakness else self._failing or history.seen[Split.HELD_IN]
        fixtures = sorted(fixtures, key=lambda f: (large and f not in fresh, self._shown[f]))
        first: list[int] = []
        later: list[int] = []  # with a cause that another in the brief has
        covered = set(claimed)
        for fixture in fixtures if not weakness else ():
            causes = history.causes(fixture)
            (later if causes and covered.issuperset(causes) else first).append(fixture)
            covered.update(causes)
            if len(first) == tuning.FAILURES_SHOWN:
                break
        shown = (first + later or fixtures)[: tuning.FAILURES_SHOWN]
        traces = (self._trace(fixture, weakness) for fixture in shown)
        targets = shown if large else list(dict.fromkeys(shown + fixtures))
        if not (weakness or large):
            targets += [f for f in history.seen[Split.HELD_IN] if f not in targets and history.has_room(f)]
        return Focus(weakness, shown, tuple(traces), targets)

    def mean_score(self) -> tuple[float | None, int]:
        """Of the held-in fixtures' last runs, and how many they are.

        None for a sample: its failures are run again until they pass, so it would flatter.
        """
        history = self._history
        if history.is_large(Split.HELD_IN):
            return None, len(history.seen[Split.HELD_IN])
        runs = {fixture: [history.recent[fixture][-1]] for fixture in history.seen[Split.HELD_IN]}
        return history.mean_of(runs).mean, len(runs)

    def passing_traces(self) -> list[int]:
        """Two runs that go best, where there is such a thing as going wrong."""
        history = self._history
        if history.relative and not history.names_causes:
            return []
        values = {f: value for f in history.seen[Split.HELD_IN] if (value := history.value(f)) is not None}
        clean = [
            f
            for f, value in values.items()
            if not history.causes(f) and (history.names_causes or value > min(values.values()))
        ]
        return [history.recent[fixture][-1].id for fixture in sorted(clean, key=values.__getitem__)[-2:]]

    def unexplained_traces(self) -> list[int]:
        """The runs that score under the top and name no cause, the worst first."""
        history = self._history
        poor = (f for f in self.any_targets() if history.value(f) != history.top or history.top == history.bottom)
        return [history.recent[fixture][-1].id for fixture in poor if not history.causes(fixture)]

    def any_targets(self) -> list[int]:
        """For a change that may be aimed at anything: the worst fixtures first."""
        self._mine()
        return self._failing or list(self._history.seen[Split.HELD_IN])

    def _trace(self, fixture: int, weakness: Weakness | None) -> int:
        causes = self._history.causes(fixture)
        return (
            causes[weakness.cause] if weakness else next(iter(causes.values()), self._history.recent[fixture][-1])
        ).id

    def _mine(self) -> None:
        history = self._history
        if self._mined_at == (state := (history.version, history.failures_are_intermittent)):
            return
        self._mined_at, seen = state, history.seen[Split.HELD_IN]
        values = {fixture: history.value(fixture) for fixture in seen}
        scored = [value for value in values.values() if value is not None] or [0]
        top, spread = max(scored), max(scored) - min(scored) or 1
        members: dict[str, list[int]] = defaultdict(list)
        losses: dict[str, float] = defaultdict(float)
        failing = []
        for fixture, value in values.items():
            causes = history.causes(fixture)
            if causes or (history.has_room(fixture) and not history.names_causes):
                failing.append(fixture)
            for cause in causes:
                members[cause].append(fixture)
                # Even the best fixture loses something to each cause that it shows.
                shortfall = 2 * spread if value is None else top - value + spread / (1 + len(causes))
                losses[cause] += history.weight[fixture] * shortfall / len(causes)
        self._failing = sorted(failing, key=lambda f: -inf if (value := values[f]) is None else value)
        whole = sum(history.weight[fixture] for fixture in seen)
        self._weaknesses = {
            cause: Weakness(cause, tuple(members[cause]), history.share(members[cause]), losses[cause] / whole)
            for cause in sorted(losses, key=losses.__getitem__, reverse=True)[:MOST_WEAKNESSES]
        }
