"""The acceptance rule."""

from dataclasses import dataclass
from enum import Enum, auto

from scheduler.contest import Estimate

CLEARLY = 1.65  # standard errors
PATIENCE = 12  # runs, with a change that has to gain on held-out and shows no sign of it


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
    parity: bool  # the change is worth having at the same score: it is shorter, or crashes less
    must_generalise: bool  # it looks fitted to held-in, so it must gain on held-out
    rounding: float  # so that 8.7 - 8.4 is 0.3


def accept(held_in: Estimate, held_out: Estimate | None, bar: Bar) -> tuple[Answer, Answer]:
    """The answer on each split, for a change whose effect is proven. It is kept on two of YES."""
    inside = _no_loss(held_in, 0, bar, CLEARLY) if bar.parity else _gains(held_in, bar)
    if held_out is None:
        return inside, Answer.YES
    if bar.must_generalise:
        return inside, _generalises(held_out, bar)
    return inside, _no_loss(held_out, bar.tolerance, bar, bar.held_out_doubt)


def _gains(gain: Estimate, bar: Bar) -> Answer:
    if gain.value - bar.doubt * gain.error <= bar.rounding:
        return Answer.NO if gain.final or gain.value + gain.error < 0.4 * bar.promised else Answer.OPEN
    if gain.value - (0 if gain.final else 0.5 * gain.error) >= bar.min_delta - bar.rounding:
        return Answer.YES
    return Answer.TOO_SMALL if gain.final or gain.value + CLEARLY * gain.error < bar.min_delta else Answer.OPEN


def _no_loss(gain: Estimate, tolerance: float, bar: Bar, doubt: float) -> Answer:
    if gain.value - doubt * gain.error >= -tolerance - bar.margin - bar.rounding:
        return Answer.YES
    return Answer.NO if gain.final or gain.value + 2 * gain.error < -tolerance - bar.rounding else Answer.OPEN


def _generalises(gain: Estimate, bar: Bar) -> Answer:
    if gain.value - max(2.3, bar.held_out_doubt) * gain.error > bar.rounding:
        return Answer.YES
    hopeless = gain.value <= gain.error and (gain.value + gain.error < 0.7 * bar.promised or gain.runs >= PATIENCE)
    return Answer.NO if gain.final or hopeless else Answer.OPEN
