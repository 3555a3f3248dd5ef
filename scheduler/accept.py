"""The acceptance rule."""

from dataclasses import dataclass
from enum import Enum, auto
from math import sqrt

from scheduler.contest import Estimate

CLEARLY = 1.65  # standard errors
HOPE = 0.6  # of the promised gain, which the runs that chose the change flatter
SIGNLESS_RUNS = 12  # with a change that has to gain on held-out and shows no sign of it


class Answer(Enum):
    YES = auto()
    NO = auto()
    TOO_SMALL = auto()
    OPEN = auto()  # more runs are needed


@dataclass(frozen=True, slots=True)
class Bar:
    min_delta: float
    tolerance: float
    margin: float  # the loss that noise may hide
    doubt: float  # the standard errors by which the held-in gain must show
    held_out_doubt: float  # and by which the held-out loss must stay within the limit
    promised: float  # the gain where the change aims; far less over all fixtures means side effects
    patience: float  # the log odds against that gain at which to give up
    parity: bool  # the change is worth having at the same score: it is shorter, or crashes less
    alike: bool  # its cause went away on both splits, so both tell of one gain
    must_generalise: bool  # it looks fitted to held-in, so it must gain on held-out
    rounding: float  # so that 8.7 - 8.4 is 0.3


def accept(held_in: Estimate, held_out: Estimate | None, bar: Bar) -> tuple[Answer, Answer]:
    """The answer on each split, for a change whose effect is proven. It is kept on two of YES."""
    net = _pooled(held_in, held_out) if held_out and bar.alike else held_in
    inside = _no_loss(held_in, 0, bar, CLEARLY) if bar.parity else _gains(held_in, net, bar)
    if held_out is None:
        return inside, Answer.YES
    if bar.must_generalise:
        return inside, _generalises(held_out, bar)
    return inside, _no_loss(held_out, bar.tolerance, bar, bar.held_out_doubt)


def _pooled(held_in: Estimate, held_out: Estimate) -> Estimate:
    """Held-out may back up a held-in gain, but never stand in for it."""
    if not (held_in.error and held_out.error):
        return held_in
    weight = held_out.error**2 / (held_in.error**2 + held_out.error**2)
    value = min(weight * held_in.value + (1 - weight) * held_out.value, 2 * held_in.value)
    return Estimate(value, sqrt(weight) * held_in.error, held_in.runs, held_in.final)


def _disappoints(gain: Estimate, bar: Bar) -> bool:
    """Whether no gain at all explains the runs far better than the promised one does."""
    hoped = HOPE * bar.promised
    if not hoped:
        return gain.value + gain.error < 0
    return hoped * (gain.value - hoped / 2) < -bar.patience * gain.error**2


def _gains(gain: Estimate, net: Estimate, bar: Bar) -> Answer:
    if net.value - bar.doubt * net.error <= bar.rounding:
        return Answer.NO if net.final or _disappoints(net, bar) else Answer.OPEN
    if gain.value - (0 if gain.final else 0.5 * gain.error) >= bar.min_delta - bar.rounding:
        return Answer.YES
    return Answer.TOO_SMALL if gain.final or gain.value + CLEARLY * gain.error < bar.min_delta else Answer.OPEN


def _no_loss(gain: Estimate, tolerance: float, bar: Bar, doubt: float) -> Answer:
    if gain.value - doubt * gain.error >= -tolerance - bar.margin - bar.rounding:
        return Answer.YES
    loses = gain.value + 2 * gain.error < -tolerance - bar.rounding and _disappoints(gain, bar)
    return Answer.NO if gain.final or loses else Answer.OPEN


def _generalises(gain: Estimate, bar: Bar) -> Answer:
    if gain.value - max(2.3, bar.held_out_doubt) * gain.error > bar.rounding:
        return Answer.YES
    short = gain.value + gain.error < 0.7 * bar.promised or gain.runs >= SIGNLESS_RUNS
    return Answer.NO if gain.final or (gain.value <= gain.error and short) else Answer.OPEN
