"""What the search tells of a job's scores."""

from collections import Counter

from farm.evidence import Scoreboard, Standing
from farm.words import Split, Status
from scheduler.search.history import History
from scheduler.search.measure import Measurement
from scheduler.search.state import Memory
from scheduler.search.tip import NOT_KEPT, Tip


def scores(memory: Memory, history: History, tip: Tip, measurement: Measurement | None) -> Scoreboard:
    """From the last measurement where there is one, else from the runs that did not choose the commit."""
    is_of_best = measurement and measurement.pairs.commits[1] == tip.best and (memory.at_once or measurement.done)
    gain = measurement.gain if measurement and is_of_best else None
    baseline = standing(history, memory.lineage[0])
    best = (memory.best_number and tip.candidates[memory.best_number].evidence.standing) or standing(history, tip.best)
    if measurement and gain:
        baseline, best = _measured(measurement, memory.lineage[0], baseline), _measured(measurement, tip.best, best)
    statuses = Counter(candidate.status for candidate in tip.candidates.values())
    promising = [candidate.number for candidate in tip.settled]
    return Scoreboard(
        baseline=baseline,
        best=best,
        best_number=memory.best_number,
        gain=gain,
        next=promising,
        next_gain=memory.tried.gain if memory.tried.numbers == promising else None,
        sealed=gain if gain and gain.split == Split.SEALED else None,
        noise=history.noise.spread().overall / 2**0.5 if history.noise.repeats else None,
        proposals=tip.proposals,
        keeps=statuses[Status.KEEP],
        discards=sum(statuses[status] for status in NOT_KEPT),
    )


def standing(history: History, commit: str) -> Standing:
    held_out = history.score(commit, Split.HELD_OUT) if history.fixtures[Split.HELD_OUT] else None
    return Standing(history.score(commit, Split.HELD_IN), held_out)


def _measured(measurement: Measurement, commit: str, known: Standing) -> Standing:
    held_in, held_out, sealed = (measurement.pairs.score(commit, split) for split in Split)
    return Standing(held_in or known.held_in, held_out or known.held_out, sealed)
