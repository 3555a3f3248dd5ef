"""Turns stored trials into the search's, and has a model name the causes in those that name none."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import func

from farm.messages import Failure, LabelOrder, Labels
from farm.store import tables
from farm.words import Outcome
from scheduler.briefs.text import short_line
from scheduler.search.state import Trial

# The causes that a trace shows. Traces with an equal cause form one weakness.

MAX_CAUSES = 32  # of one trace
CAUSE_CHARS = 160
SENTENCE_WORDS = 4  # a shorter cause is the verifier's own word, numbers and all

NAME = re.compile("«[^ ].*»")  # marks a name, such as a class's; a cause that has one stays whole
QUOTED = re.compile(r"""(?<!\w)(?:"[^"]*"|'[^']*'|`[^`]*`)(?!\w)""")
WITH_A_DIGIT = re.compile(r"[-+]?(?:[\w/@-]|[.:,](?=\w))*\d(?:[\w/@-]|[.:,](?=\w))*")
EXIT_STATUS = re.compile(r"[\w ]+ exited with status \d+(?:: |$)")  # its number is no id
SEVERAL = re.compile(r"#(?:[,\s]+#)+")
PRAISE = re.compile(
    r"\W*(?:all (?:\S+ ){0,2})?(?:ok|okay|pass|passed|correct|right|good|fine|perfect|success)\W*", re.IGNORECASE
)


def without_values(text: str) -> str:
    """What remains of free text when ids, numbers and quoted values are set aside."""
    line = QUOTED.sub("#", short_line(text, 2 * CAUSE_CHARS))
    return short_line(SEVERAL.sub("#", WITH_A_DIGIT.sub("#", line)), CAUSE_CHARS)


def cause_of(failure: Failure) -> str:
    word = short_line(failure.cause, CAUSE_CHARS)
    if len(word.split()) < SENTENCE_WORDS or NAME.search(word):
        return word
    status = EXIT_STATUS.match(word)
    return f"{status[0]}{without_values(word[status.end() :])}".strip() if status else without_values(failure.cause)


def causes_of(outcome: Outcome, failures: Sequence[Failure], feedback: str = "") -> tuple[str, ...]:
    """`feedback` is that on a poor score. It counts only where no failure is named."""
    named = dict.fromkeys(filter(None, map(cause_of, failures[:MAX_CAUSES])))
    if named:
        return tuple(named)
    if outcome is not Outcome.SCORED:
        return (outcome.value,)
    first_line = feedback.strip().partition("\n")[0]
    # Long prose never repeats itself, so each would be a cluster of one. A model labels those.
    if not first_line or len(first_line) > CAUSE_CHARS or PRAISE.fullmatch(first_line):
        return ()
    return (without_values(first_line),)


LABEL_BATCH, BATCHES_PER_TIP, KNOWN_CAUSES = 8, 2, 30

TRIAL = tables.table(tables.Trial)
# All of a trial but its long texts.
TRIAL_COLUMNS = (
    *TRIAL.c["id", "work_id", "commit", "outcome", "score", "metrics", "failures", "seconds", "cost_usd"],
    func.substr(TRIAL.c.feedback, 1, CAUSE_CHARS + 2).label("feedback"),
)


class TraceReader:
    def __init__(self, held_in: set[int], *, maximise: bool) -> None:
        self.held_in = held_in
        self._sign = 1 if maximise else -1
        self._highest, self._lowest = float("-inf"), float("inf")
        self._names_causes = False
        self._crash: Failure | None = None
        self._asked: set[int] = set()
        self._batches = 0
        self._labels: dict[str, None] = {}

    def read(self, row: Any, fixture: int) -> Trial:
        """`row` has TRIAL_COLUMNS. A held-out run's causes are never mined: they show if a change carries over."""
        outcome, failures = Outcome(row.outcome), [Failure(**failure) for failure in row.failures]
        feedback = ""
        if row.score is not None:
            oriented = self._sign * row.score
            self._highest, self._lowest = max(self._highest, oriented), min(self._lowest, oriented)
            self._names_causes |= bool(failures)
            poor = oriented < self._highest or self._highest == self._lowest
            feedback = row.feedback if poor and not self._names_causes else ""
        elif failures and fixture in self.held_in:
            self._crash = failures[0]
        causes = tuple(map(sys.intern, causes_of(outcome, failures, feedback)))
        return Trial(row.id, sys.intern(row.commit), outcome, row.score, causes, row.metrics, row.seconds, row.cost_usd)

    def why_no_score(self) -> str:
        """The last words of the latest held-in trial that had no score."""
        return short_line(" ".join(self._crash.detail.splitlines()[-3:]), 500) if self._crash else ""

    def wants_labels(self, tips: int) -> bool:
        """An evaluator that can name causes needs no help. `tips`: how many the job has had."""
        return not self._names_causes and self._batches < BATCHES_PER_TIP * tips

    def to_label(self, unexplained: Iterable[int]) -> LabelOrder | None:
        if not (batch := [trial for trial in unexplained if trial not in self._asked][:LABEL_BATCH]):
            return None
        self.note_asked(batch)
        return LabelOrder(trial_ids=batch, known_causes=list(self._labels)[-KNOWN_CAUSES:])

    def note_asked(self, trial_ids: list[int]) -> None:
        self._asked.update(trial_ids)
        self._batches += 1

    def take_labels(self, labels: Labels) -> Iterable[tuple[int, tuple[str, ...]]]:
        for trial, failures in labels.failures.items():
            if trial in self._asked and (causes := causes_of(Outcome.SCORED, failures)):
                self._labels.update(dict.fromkeys(causes))
                yield trial, causes
