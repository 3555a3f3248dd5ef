"""Planted worlds: a text whose true quality is known, and a simulated model that edits it.

The text has flaws, and each fixture suffers from some of them. An edit is aimed at one flaw, and its kind is drawn
by lot: it mends the flaw, is idle, harms every fixture, mends it on held-in only and harms held-out, or mends it
and loses as much on the other fixtures of each split.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from math import exp, prod
from random import Random
from typing import Literal, NamedTuple

KINDS = ("mend", "idle", "harm", "overfit", "trade")


class Change(NamedTuple):
    kind: str
    flaw: int
    serial: int


Text = tuple[Change, ...]


@dataclass(frozen=True)
class Climate:
    """A kind of world."""

    flaws: int = 16
    held_in: int = 12
    held_out: int = 12
    noise: float = 0.3
    odds: tuple[int, ...] = (35, 35, 20, 10, 0)  # of each of KINDS
    size: float = 1.0  # of a flaw's cost, on average
    harm: float = 0.3
    scale: Literal["plain", "judge", "pass-fail", "timing", "table"] = "plain"
    shows: Literal["all", "first", "none"] = "all"  # which of a fixture's flaws the evaluator names
    chained: bool = False  # only the first open flaw can be mended, and only it is named
    regions: int = 16  # edits made side by side in one region of the text conflict
    clashes: bool = False  # mending both of a pair of flaws does harm
    drift: float = 0.0  # that every score gains in a unit of time
    crashes: float = 0.0
    slow_slots: bool = False  # every other slot takes three times as long
    candidates: int = 1000  # in a race

    def barren(self) -> "Climate":
        """The same, but no edit helps."""
        _, idle, harm, overfit, trade = self.odds
        return replace(self, odds=(0, 2 * idle, harm, overfit, trade))


TRADING = (30, 25, 15, 10, 20)
CLIMATES = {
    "default": Climate(),
    "deterministic": Climate(noise=0),
    "triple noise": Climate(noise=0.9),
    "one flaw shows": Climate(shows="first"),
    "chained gains": Climate(flaws=8, chained=True),
    "conflicting edits": Climate(regions=2),
    "clashing gains": Climate(clashes=True),
    "trade-offs": Climate(odds=TRADING),
    "no causes": Climate(shows="none"),
    "one timing": Climate(flaws=8, held_in=1, held_out=0, noise=0.03, size=0.1, harm=0.05, scale="timing",
                          shows="none", odds=(25, 45, 30, 0, 0)),
    "pass/fail": Climate(flaws=6, held_in=24, held_out=24, size=0.3, harm=0.1, scale="pass-fail"),
    "judge, 3 + 2": Climate(flaws=6, held_in=3, held_out=2, size=0.7, scale="judge", crashes=0.02, candidates=30),
    "drift": Climate(drift=0.05),
    "flaky, uneven slots": Climate(crashes=0.01, slow_slots=True),
    "2,000 rows": Climate(flaws=8, held_in=1000, held_out=1000, noise=0, harm=0.05, scale="table"),
}  # fmt: skip
# Two hardships at once. Refuting one trade-off takes up to hundreds of runs here, so long jobs are slow to simulate.
MIXED_CLIMATES = {
    **{f"{name} with trade-offs": replace(CLIMATES[name], odds=TRADING)
       for name in ("triple noise", "no causes", "pass/fail", "2,000 rows")},
    **{f"{name} with no causes": replace(CLIMATES[name], shows="none")
       for name in ("triple noise", "pass/fail", "2,000 rows")},
}  # fmt: skip


class World:
    """Fixtures are numbered from 0, held-in first."""

    def __init__(self, climate: Climate, seed: int, luck: int = 0) -> None:
        self.climate = climate
        dice = Random(seed)
        self.luck = Random(f"{seed} {luck}")
        low, high = (0.02, 0.12) if climate.scale == "table" else (0.15, 0.6)
        lone, table = climate.held_in == 1, climate.scale == "table"
        self.reach = [1.0 if lone else dice.uniform(low, high) for _ in range(climate.flaws)]
        self.cost = [climate.size * (1 if table else dice.uniform(0.5, 1.5)) for _ in range(climate.flaws)]
        fixtures = range(climate.held_in + climate.held_out)
        self.flaws_of = [[k for k, reach in enumerate(self.reach) if dice.random() < reach] for _ in fixtures]
        self.held_in, self.held_out = list(fixtures[: climate.held_in]), list(fixtures[climate.held_in :])
        self.worth = [reach * cost for reach, cost in zip(self.reach, self.cost, strict=True)]
        self._shown = {k for fixture in self.held_in for k in self.flaws_of[fixture]}
        self._fragility = [dice.random() for _ in fixtures]
        self._state = lru_cache(maxsize=256)(self._read)

    @property
    def maximise(self) -> bool:
        return self.climate.scale != "timing"

    def run(self, text: Text, fixture: int, now: float = 0) -> tuple[float | None, list[int]]:
        """A score (None for a crash), and the flaws that the evaluator names."""
        climate, luck = self.climate, self.luck
        if climate.crashes and luck.random() < climate.crashes:
            return None, []
        mended, damage, trades, front = self._state(text, fixture < climate.held_in)
        flaws = [k for k in self.flaws_of[fixture] if k not in mended]
        damage += sum(loss for k, loss in trades if k not in self.flaws_of[fixture])
        loss = damage + sum(map(self.cost.__getitem__, flaws)) - climate.drift * now
        if climate.scale == "timing":
            hiccup = luck.paretovariate(2) if luck.random() < 0.1 else 1
            score = exp(loss + luck.gauss(0, climate.noise)) * hiccup
        elif climate.scale == "pass-fail":
            flaws = [k for k in flaws if luck.random() < self.cost[k]]
            score = float(not flaws and luck.random() >= damage)
        elif climate.scale == "table":
            score = float(not flaws and self._fragility[fixture] >= damage)
        else:
            score = 10 - loss + luck.gauss(0, climate.noise)
            score = round(min(10.0, max(1.0, score - 0.5)), 1) if climate.scale == "judge" else score
        if climate.chained:
            return score, [k for k in flaws if k == front]
        return score, flaws if climate.shows == "all" else flaws[:1] if climate.shows == "first" else []

    def propose(self, text: Text, flaws: list[int]) -> Change:
        """One edit of `text`, aimed at one of the flaws that the model was shown."""
        climate, luck = self.climate, self.luck
        kind = luck.choices(KINDS, climate.odds)[0]
        flaw = luck.choice(flaws) if flaws else luck.randrange(climate.flaws)
        if climate.chained and kind != "harm" and flaw != self._state(text, True)[3]:
            kind = "idle"
        return Change(kind, flaw, luck.getrandbits(48))

    def conflict(self, one: Change, other: Change) -> bool:
        return one.flaw % self.climate.regions == other.flaw % self.climate.regions

    def paces(self, slots: int) -> list[float]:
        return [3.0 if self.climate.slow_slots and slot % 2 else 1.0 for slot in range(slots)]

    def duration(self) -> float:
        return self.luck.lognormvariate(0, 0.5)

    def gain(self, text: Text) -> float:
        """The share of the possible gain that the text has on fixtures that no one has seen."""
        mended, damage, trades, _ = self._state(text, False)
        lost = damage + sum(self.worth[flaw] for flaw, _ in trades)
        worth = sorted(self.worth[k : k + 2] for k in range(0, self.climate.flaws, 2))
        possible = sum(map(max, worth)) if self.climate.clashes else sum(self.worth)
        return (sum(self.worth[k] for k in mended) - lost) / possible

    def false_keeps(self, text: Text) -> int:
        """The edits that brought no true gain when they were added."""
        gains = [self.gain(text[:length]) for length in range(len(text) + 1)]
        return sum(gains[i + 1] <= gains[i] + 1e-9 for i in range(len(text)))

    def _read(self, text: Text, held_in: bool) -> tuple[set[int], float, list[tuple[int, float]], int | None]:
        """The flaws that are gone, the loss on all fixtures, each trade's loss elsewhere, and the first open flaw."""
        mended: set[int] = set()
        damage, trades = 0.0, []
        for kind, flaw, _ in text:
            if kind in ("mend", "trade") or (kind == "overfit" and held_in):
                mended.add(flaw)
            if kind == "harm" or (kind == "overfit" and not held_in):
                damage += self.climate.harm
            if kind == "trade":
                trades.append((flaw, self._price(flaw, self.held_in if held_in else self.held_out, mended)))
        if self.climate.clashes:
            damage += 2 * sum(flaw % 2 and flaw - 1 in mended for flaw in mended)
        return mended, damage, trades, min(self._shown - mended, default=None)

    def _price(self, flaw: int, split: list[int], mended: set[int]) -> float:
        """The loss on each fixture without the flaw that cancels the gain on those with it."""

        def room(fixture: int) -> float:
            """A run that another flaw fails shows neither."""
            left = (1 - self.cost[k] for k in self.flaws_of[fixture] if k not in mended)
            return prod(left) if self.climate.scale == "pass-fail" else 1

        share = sum(room(fixture) for fixture in split if flaw in self.flaws_of[fixture]) / sum(map(room, split))
        return self.cost[flaw] * share / max(1 - share, 1e-9)


def heading(flaw: int) -> str:
    return f"# Part {flaw}\n"


def from_file(content: str) -> Text:
    rows = (line.split()[1:] for line in content.splitlines() if line.startswith("* "))
    return tuple(Change(kind, int(flaw), int(serial)) for kind, flaw, serial in rows)
