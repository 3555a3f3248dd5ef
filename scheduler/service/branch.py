"""Brings a job's branch into line with the database, which always leads. Safe to run again after a crash."""

import textwrap

from sqlalchemy import Connection, select

from farm.evidence import Evidence
from farm.git.branch import cherry_pick, is_published, publish, real_mirror
from farm.git.command import git_text
from farm.job.requests import EXPERIMENT
from farm.results import wording
from farm.store.database import Database
from farm.store.jobs import JOB, get_job, load_spec, lock_if_owned, update_job
from farm.store.tables import Experiment, Job
from farm.text import figure
from farm.words import Split
from scheduler.briefs.text import render, short_line
from scheduler.search.state import Keep
from scheduler.service.code import JobCode
from scheduler.service.loaded_job import StoredJobState

SUBJECT_CHARS = 72


class LeaseLost(Exception):
    """Another scheduler owns the job now, or it was deleted."""


def fence(conn: Connection, job_id: int, owner: str) -> None:
    if not lock_if_owned(conn, job_id, owner):
        raise LeaseLost


def reconcile(db: Database, job_id: int, owner: str) -> list[tuple[Experiment, str]]:
    """Give each change its commit on the real history, then move the branches. Gives the new keeps with theirs."""
    with db.read() as conn:
        job = get_job(conn, job_id)
        state = StoredJobState(**job.search)
        waiting = select(*EXPERIMENT.c["number", "description", "hypothesis", "weakness", "evidence"]).where(
            EXPERIMENT.c.job_id == job_id,
            EXPERIMENT.c.number.in_([step.experiment for step in (*state.keeps, *state.next)]),
            EXPERIMENT.c.branch_commit.is_(None),
        )
        experiments = {row.number: Experiment(**row._mapping) for row in conn.execute(waiting)}
        source_root = get_job(conn, job.source_id).root_commit if job.source_id else job.root_commit

    def add(step: Keep, onto: str, verdict: str) -> str:
        if onto == job.base_commit and job.root_commit != source_root:
            message = f"Start {job.name} from experiment {job.forked_from}"
            onto = cherry_pick(db, job, job.root_commit, onto, message, since=source_root)
        return cherry_pick(db, job, step.commit, onto, commit_message(job, experiments[step.experiment], verdict))

    landed = []
    for keep in state.keeps:
        if experiment := experiments.get(keep.experiment):
            commit = add(keep, job.branch_commit, proof_text(job, experiment.evidence))
            _record(db, job, owner, keep.experiment, commit)
            landed.append((experiment, commit))
    head = ""
    for step in state.next:
        head = add(step, head or job.branch_commit, "Likely to help, but not proven.")
    if head != job.next_commit:
        with db.write() as conn:
            fence(conn, job_id, owner)
            update_job(conn, job_id, next_commit=head)
        job.next_commit = head
    if not is_published(job):
        publish(db, job)
    return landed


def proof_text(job: Job, evidence: Evidence) -> str:
    company = f"together with {wording.numbers_text(evidence.landed_with)}" if evidence.landed_with else "alone"
    sentences = [
        f"A simplification, proven {company} to lose nothing." if evidence.simplification else f"Proven {company}."
    ]
    if gain := evidence.landed:
        metric, split = load_spec(job).evaluate.metric, wording.split_name(gain.split)
        sentences.append(f"On {split} fixtures, {metric} was {wording.gain_words(gain)}.")
        if gain.split == Split.HELD_IN:
            sentences.append("No held-out fixture had room to show it.")
    else:
        sentences.append("It has a score where the commit before had none.")
    if evidence.odds and evidence.odds_needed:
        sentences.append(
            f"Odds against luck: {figure(evidence.odds)} to 1, where {figure(evidence.odds_needed)} were needed."
        )
    return " ".join(sentences)


def commit_message(job: Job, experiment: Experiment, verdict: str) -> str:
    description = experiment.description or f"Keep experiment {experiment.number}"
    subject = textwrap.shorten(description, SUBJECT_CHARS, placeholder="…")
    return render(
        "scheduler.service",
        "commit.txt.jinja",
        subject=subject if subject != "…" else short_line(description, SUBJECT_CHARS),
        description=description,
        hypothesis=experiment.hypothesis,
        weakness=experiment.weakness,
        verdict=verdict,
        job=job.name,
        number=experiment.number,
    )


def _record(db: Database, job: Job, owner: str, number: int, commit: str) -> None:
    """A change may have lost lines that it shared with an earlier keep, so its diff is taken anew from its commit."""
    mirror = real_mirror(db, job)
    patch = JobCode(mirror).patch(git_text(mirror.path, "rev-parse", f"{commit}^"), commit)
    with db.write() as conn:
        unmoved = (JOB.c.id == job.id) & (JOB.c.owner == owner) & (JOB.c.branch_commit == job.branch_commit)
        if not conn.execute(JOB.update().where(unmoved).values(branch_commit=commit)).rowcount:
            raise LeaseLost
        kept = (EXPERIMENT.c.job_id == job.id) & (EXPERIMENT.c.number == number)
        conn.execute(EXPERIMENT.update().where(kept).values(branch_commit=commit, diff=patch.diff, files=patch.files))
    job.branch_commit = commit
