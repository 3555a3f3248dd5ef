"""The figures that the search reports. Scores are in the metric's units; a gain above 0 is always better."""

from dataclasses import dataclass, field

PANEL = 50  # of each split, the fixtures on which every best is scored


@dataclass(frozen=True, slots=True)
class Gain:
    """An estimate with its 95% interval."""

    value: float
    low: float
    high: float
    runs: int


@dataclass(frozen=True, slots=True)
class Score:
    mean: float | None  # over the runs that have a score
    runs: int
    crashes: int


@dataclass(frozen=True, slots=True)
class Standing:
    held_in: Score
    held_out: Score | None


@dataclass(slots=True)
class Evidence:
    """What is known of one experiment."""

    held_in: Gain | None = None  # over its parent
    held_out: Gain | None = None
    score: float | None = None  # its parent's held-in score plus its gain
    standing: Standing | None = None  # the best's fresh scores when it landed
    landed: Gain | None = None  # on held-in, measured afresh, together with those that it landed with
    odds: float | None = None  # the evidence against luck that its proof reached ...
    odds_needed: float | None = None  # ... and had to reach
    margin: float | None = None  # for noise, allowed on held-out
    simplification: bool = False
    failure: str | None = None  # the Outcome that made it a crash
    counts: bool = True  # toward a plateau: not so if another change overtook it
    plateau: bool = False  # its discard completed a plateau
    parts: list[int] = field(default_factory=list)  # the near misses that a combination joins
    landed_with: list[int] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Weakness:
    """A cluster of failures in the best's held-in traces."""

    cause: str
    fixtures: tuple[int, ...]
    share: float  # of the held-in fixtures that have been run
    loss: float  # the held-in score that it seems to cost


@dataclass(slots=True)
class Scoreboard:
    """Where a job stands."""

    baseline: Standing | None = None
    best: Standing | None = None
    best_number: int = 0
    sealed: Gain | None = None
    noise: float | None = None  # the standard deviation of one run
    proposals: int = 0
    trials: int = 0
    keeps: int = 0
    discards: int = 0
    streak: int = 0
    plateaus: int = 0  # since the last keep
    backlog: int = 0  # about how many more slots the job could use now
    weaknesses: list[Weakness] = field(default_factory=list)
