"""Forks: child jobs that start from one of a job's experiments, and whose result comes back as a candidate."""

from dataclasses import dataclass

from sqlalchemy import Connection, select

from farm.job.requests import EXPERIMENT, fork_allowance
from farm.store.database import now
from farm.store.jobs import JOB, get_job, job_in
from farm.store.tables import Job
from farm.words import JobState, Origin, Status
from scheduler.briefs.brief import ForkNote
from scheduler.briefs.text import clip
from scheduler.service.loaded_job import LoadedJob, StoredJobState

FEWEST_CANDIDATES = 8  # a fork with fewer is not started unasked
CANDIDATES_PER_KEEP = 3  # ... nor one that could not make up for the keeps that it leaves behind
ADVICE_CHARS, KEEPS_NAMED = 2000, 10


@dataclass(frozen=True, slots=True)
class ForkPlan:
    experiment: int
    advice: str
    without: int | None = None  # a keep that it must do without


def candidates_to_spare(loaded: LoadedJob) -> int:
    proposed = sum(candidate.origin is Origin.PROPOSAL for candidate in loaded.search.candidates.values())
    return fork_allowance(loaded.candidates, proposed, spends=loaded.search.spends)


def plan_at_plateau(loaded: LoadedJob) -> ForkPlan | None:
    """The greatest gain may be what blocks a greater one, so the fork starts just before it, and does without it."""
    stored, candidates = loaded.stored, loaded.search.candidates
    kept = [keep.experiment for keep in stored.keeps]
    gains = {number: candidates[number].expected.gain for number in kept}
    untried = [number for number in gains if number not in stored.inverted]
    unlimited = loaded.candidates is None and loaded.search.spends  # a fork would take the money of the last proof
    if unlimited or loaded.open_forks or not untried or len(stored.inverted) >= loaded.spec.stop.forks:
        return None
    without = max(untried, key=gains.__getitem__)
    place = kept.index(without)
    if candidates_to_spare(loaded) < max(FEWEST_CANDIDATES, CANDIDATES_PER_KEEP * (len(kept) - place)):
        return None
    advice = f"Assume that this change was a wrong turn, and do without it: {loaded.journal[without].description}"
    return ForkPlan(kept[place - 1] if place else 0, advice, without)


def start(conn: Connection, loaded: LoadedJob, plan: ForkPlan, candidates: int) -> int:
    """Add the child job. Its dollars count against its parent's cap as they are spent."""
    parent, spec, stored = get_job(conn, loaded.job.id), loaded.spec, loaded.stored
    number = 1
    while job_in(conn, parent.repo, name := f"{parent.name}-fork{number}"):
        number += 1
    stop = spec.stop.model_copy(update={"candidates": candidates, "minutes": None, "forks": 0})
    landed = {keep.experiment: keep.commit for keep in stored.keeps}
    root = landed.get(plan.experiment) or loaded.search.candidates[plan.experiment].commit or parent.root_commit
    kept = [loaded.journal[number].description for number in landed][-KEEPS_NAMED:]
    note = ForkNote(experiment=plan.experiment, advice=clip(plan.advice, ADVICE_CHARS), kept_elsewhere=kept)
    banned = None if plan.without is None else loaded.search.candidates[plan.without].fingerprint
    shared = {"key", "repo", "measure", "steering", "protected", "priority", "farm", "base_commit", "budget_id"}
    child = Job(
        **parent.model_dump(include=shared | {"reported_costs"}),
        name=name,
        spec=spec.model_copy(update={"name": name, "stop": stop, "notify": type(spec.notify)()}).model_dump(
            mode="json"
        ),
        state=JobState.RUNNING,
        root_commit=root,
        best_commit=root,
        branch_commit=parent.base_commit,
        search=StoredJobState(fork=note, banned=banned).model_dump(mode="json"),
        parent_id=parent.id,
        forked_from=plan.experiment,
        source_id=parent.source_id or parent.id,
        created_at=now(conn),
    )
    if plan.without is not None:
        stored.inverted.append(plan.without)
    child_id: int = conn.execute(JOB.insert().returning(JOB.c.id), child.model_dump(exclude={"id"})).scalar_one()
    loaded.open_forks.add(child_id)
    return child_id


def is_awaited(loaded: LoadedJob) -> bool:
    """Until a fork's result is judged, a proposal on the best may be one on code that is about to go."""
    candidates = loaded.search.candidates
    unjudged = (each for each in map(candidates.get, loaded.stored.returned_as) if each and not each.status.decided)
    return bool(loaded.open_forks) or any(each.status is not Status.PROMISING for each in unjudged)


def kept_by(conn: Connection, fork_id: int) -> list[str]:
    kept = select(EXPERIMENT.c.description).where(EXPERIMENT.c.job_id == fork_id, EXPERIMENT.c.status == Status.KEEP)
    return list(conn.scalars(kept.order_by(EXPERIMENT.c.number)))


def bring_back(loaded: LoadedJob, fork: Job, kept: list[str]) -> None:
    """Offer an ended fork's files in place of the best's."""
    loaded.stored.returned.append(fork.id)
    loaded.open_forks.discard(fork.id)
    if fork.best_commit == fork.root_commit:
        return
    best = loaded.search.best
    patch = loaded.code.patch(best, loaded.code.with_tree_of(fork.best_commit, best, f"Take the result of {fork.name}"))
    if patch.files:
        number = loaded.search.add(Origin.FORK, best, patch.edit)
        loaded.stored.returned_as.append(number)
        claim = f"The line forked from experiment {fork.forked_from} is the better one. It kept:"
        hypothesis = "\n- ".join([claim, *kept])
        loaded.journal.describe(number, f"Take the result of the fork {fork.name}", patch, hypothesis)
