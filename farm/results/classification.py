"""How a prompt does on each class of a classification job, before and after."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from farm.results.wording import is_graded_by_answer
from farm.store import reading
from farm.store.reading import Job
from farm.text import count
from farm.words import Purpose

if TYPE_CHECKING:
    from farm.job.fixtures.grading import Grader

NO_CLASS = "(no class)"
ClassPair = tuple[str, str | None]  # the expected class and the given one


@dataclass(frozen=True, slots=True)
class ClassScore:
    name: str
    fixtures: float
    precision: float | None  # None where the class was never given
    recall: float | None  # None where it was never expected
    f1: float


@dataclass(frozen=True, slots=True)
class Confusion:
    expected: str
    given: str | None  # None where the reply was not taken for any class
    fixtures: float  # one that ran several times is shared among its replies


@dataclass(frozen=True, slots=True)
class ClassScores:
    accuracy: float
    macro_f1: float
    classes: list[ClassScore]
    confusions: list[Confusion]  # the commonest first


@dataclass(frozen=True, slots=True)
class Classification:
    fixtures: int
    measured: bool  # from the last paired measurement, and not from the search's own runs
    baseline: ClassScores
    best: ClassScores | None  # None while nothing has landed


@dataclass(frozen=True, slots=True)
class ClassTables:
    """The same in words, for the terminal and the page. The first row of a table holds its headings."""

    caption: str
    classes: list[list[str]]
    confusions: list[list[str]]


def classification_of(conn: Connection, job: Job) -> Classification | None:
    """On the fixtures that both commits ran. None unless the prompt runner scores the job's answers as classes."""
    if not is_graded_by_answer(job):
        return None
    from farm.job.fixtures.grading import grader_of  # late, so that other jobs' `status --json` loads none of it
    from farm.job.spec import PromptSpec

    grader = grader_of(conn, job.source_id or job.id, PromptSpec(**job.spec["evaluate"].get("prompt") or {}))
    commits = list(dict.fromkeys([job.root_commit, job.best_commit]))
    for purpose in (Purpose.MEASURE, Purpose.SEALED, None) if grader.classes else ():
        sides = [_class_pairs(conn, job, commit, grader, purpose) for commit in commits]
        if shared := sides[0].keys() & sides[-1].keys():
            tallies = [_tally([side[fixture] for fixture in sorted(shared)]) for side in sides]
            baseline, *best = map(class_scores, tallies)
            return Classification(len(shared), purpose is not None, baseline, next(iter(best), None))
    return None


def class_scores(tally: Mapping[ClassPair, float]) -> ClassScores:
    """Macro-F1 is the mean over the classes that were expected or given, as in scikit-learn."""
    expected, given = defaultdict[str, float](float), defaultdict[str | None, float](float)
    for (right, said), fixtures in tally.items():
        expected[right] += fixtures
        given[said] += fixtures
    classes = []
    for name in sorted({*expected, *filter(None, given)}):
        hits, support, predicted = tally.get((name, name), 0), expected.get(name, 0), given.get(name, 0)
        precision, recall = (hits / total if total else None for total in (predicted, support))
        classes.append(ClassScore(name, round(support, 6), precision, recall, 2 * hits / (support + predicted)))
    confusions = [Confusion(*pair, fixtures) for pair, fixtures in tally.items() if pair[0] != pair[1]]
    return ClassScores(
        accuracy=sum(tally.get((name, name), 0) for name in expected) / sum(expected.values()),
        macro_f1=sum(each.f1 for each in classes) / len(classes),
        classes=classes,
        confusions=sorted(confusions, key=lambda each: (-each.fixtures, each.expected, each.given or "")),
    )


def class_tables(found: Classification) -> ClassTables:
    """The weakest classes and the commonest confusions come first."""
    sides = [found.baseline, *([found.best] if found.best else [])]
    scores = [{each.name: each for each in side.classes} for side in sides]
    counts = [{(each.expected, each.given): each.fixtures for each in side.confusions} for side in sides]
    latest = scores[0] | scores[-1]

    def change(values: list[float | None], form: str = ".2f") -> str:
        return " → ".join("-" if value is None else format(value, form) for value in values)

    classes = [["Class", ">Fixtures", ">Precision", ">Recall", ">F1"]]
    for each in sorted(latest.values(), key=lambda each: (not each.fixtures, each.f1, -each.fixtures, each.name)):
        row = [[getattr(side.get(each.name), key, None) for side in scores] for key in ("precision", "recall", "f1")]
        classes.append([each.name, f"{each.fixtures:g}", *map(change, row)])
    confusions = [["Expected", "Given", ">Fixtures"]]
    for pair in counts[-1] | counts[0]:
        confusions.append([pair[0], pair[1] or NO_CLASS, change([round(side.get(pair, 0), 1) for side in counts], "g")])
    source = (
        "of all splits, in the last measurement"
        if found.measured
        else "that the search ran, which are no random sample"
    )
    caption = f"Macro-F1 {change([side.macro_f1 for side in sides], '.3f')}, on {count(found.fixtures, 'fixture')}"
    return ClassTables(f"{caption} {source}.", classes, confusions)


def _class_pairs(
    conn: Connection, job: Job, commit: str, grader: "Grader", purpose: Purpose | None
) -> dict[int, list[ClassPair]]:
    """By fixture. A trial's own verdict stands: its reply is graded again only to see which class it gave."""
    from farm.job.fixtures.content import answer_text

    grade, by_fixture = cache(grader.grade), defaultdict(list)
    for fixture, failures, reply, kind, expected in reading.replies(conn, job.id, commit, purpose):
        right, given, _ = grade(reply, answer_text(kind, expected))
        by_fixture[fixture].append((right, right if not failures else None if given == right else given))
    return by_fixture


def _tally(fixtures: list[list[ClassPair]]) -> dict[ClassPair, float]:
    """Each fixture counts once, however often it ran."""
    tally = defaultdict[ClassPair, float](float)
    for pairs in fixtures:
        for pair, runs in Counter(pairs).items():
            tally[pair] += runs / len(pairs)
    return tally
