"""Advice for proposers: a way to look for a change, and signs that the search is going in circles."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise, takewhile

from farm.job.spec import JobSpec
from farm.words import Outcome, Status
from scheduler.search.state import HELPED, REDO, Candidate, Strategies

# Ways to look for a change, so that proposals made side by side differ. Each job gets those that fit it.

ADVICE = {
    "repair": "Work out why each run shown goes wrong, and mend that for all inputs of its kind.",
    "hot spot": "Find where the most is spent, and do less work there.",
    "isolation": "Make the smallest change that could work, so that its effect can be told from any other.",
    "decomposition": "Split the weak step into parts, and improve the weakest.",
    "analogy": "Carry over an approach that works in a neighbouring problem or elsewhere in this repo.",
    "ablation": "Remove or reword a part that may be doing harm.",
    "sweep": "Move one constant or threshold to a clearly different value.",
    "scaling": "Make something much larger or much smaller.",
    "re-read": "Read the goal and any template again, and take up a demand that nothing addresses yet.",
    "checklist": "Go through the rubric, and take up a criterion that nothing covers yet.",
    "simplification": "Make the files clearly shorter without changing what they achieve.",
    "amplification": "Take the earlier try that came closest, and carry it further.",
    "inversion": "Name an assumption that all tries so far share, and do the opposite.",
    REDO: "Make this change again, if it still makes sense: it seemed to help, and no longer applies.",
}


def strategies_for(spec: JobSpec) -> Strategies:
    evaluate = spec.evaluate
    usual: tuple[str, ...]
    if evaluate.runner:
        usual = ("repair", "repair", "decomposition", "repair", "ablation")
    elif evaluate.maximise and not evaluate.runs_alone:
        usual = ("repair", "isolation", "decomposition", "analogy", "ablation", "sweep")
    else:
        usual = ("hot spot", "isolation", "decomposition", "analogy", "ablation", "sweep", "scaling")
    fitting = {"checklist": evaluate.judge, "simplification": spec.accept.simplify}
    later = ("re-read", "checklist", "simplification", "amplification", "inversion")
    return Strategies(usual, tuple(name for name in later if fitting.get(name, True)))


# Five signs that a search is going in circles, as advice for proposers. Each looks at the latest decided candidates in
# the order in which they were proposed, and skips those still at work, so that it means the same however the results
# came in.

LOOKED_AT = 40
MISSED = (Status.DISCARD, Status.CRASH)
ACTIONS = {
    "discards": "Change the approach completely, or take up a parked idea.",
    "plateau": "Small changes are used up: try a radical one.",
    "same area": "Look elsewhere: at another file, or another part of this one.",
    "alternating": "Change one thing only.",
    "time-outs": "Scale down: try something cheaper.",
}


@dataclass(frozen=True, slots=True)
class ConvergenceSignal:
    name: str
    meaning: str
    action: str


def convergence_signals(
    candidates: dict[int, Candidate], files_of: Callable[[int], list[str]]
) -> list[ConvergenceSignal]:
    newest = islice(reversed(candidates.values()), LOOKED_AT)
    latest = [each for each in newest if each.status in HELPED + MISSED and each.evidence.counts]
    return [ConvergenceSignal(name, meaning, ACTIONS[name]) for name, meaning in _signs(latest, files_of)]


def _signs(latest: list[Candidate], files_of: Callable[[int], list[str]]) -> Iterator[tuple[str, str]]:
    missed = [each.status in MISSED for each in latest]
    if (discards := len(list(takewhile(bool, missed)))) >= 5:
        yield "discards", f"The last {discards} candidates were discarded."
    if len(latest) >= 5 and 0 < _relative_gain(latest[:5]) < 0.005:
        yield "plateau", "None of the last five candidates moved the score by 0.5%."
    touched = Counter(path for each in latest[:5] if each.status in MISSED for path in files_of(each.number))
    several_files = len({path for each in latest for path in files_of(each.number)}) > 1
    for path, times in touched.most_common(1):
        if several_files and times >= 3:
            yield "same area", f"{times} of the last five candidates changed {path} to no avail."
    if len(latest) >= 6 and all(newer != older for newer, older in pairwise(missed[:6])):
        yield "alternating", "Keeps and discards alternate, so changes may be mixing several variables."
    if len(latest) >= 2 and all(each.evidence.failure == Outcome.TIMED_OUT for each in latest[:2]):
        yield "time-outs", "The last two candidates timed out."


def _relative_gain(candidates: list[Candidate]) -> float:
    """The most that one of them gained on its targets, as a share of its score there."""
    helped = [each.evidence for each in candidates if each.status in HELPED]
    return max((one.held_in.value / abs(one.score) if one.held_in and one.score else 1.0 for one in helped), default=0)
