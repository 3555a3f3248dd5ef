"""The real scheduler on a real database, broker and git, with the test itself as the worker.

A job's one editable file, rules.txt, has a section for each cause. A fixture names its causes, and scores a point
for each whose section has a line `fix`.
"""

import time
from collections.abc import Callable
from pathlib import Path

from sqlalchemy import select

from farm.git.command import git_text, resolve
from farm.git.mirror import Mirror
from farm.git.trees import Entry, write_blob, write_tree
from farm.job.submit import submit
from farm.messages import Failure, LabelOrder, Labels, Proposal, ProposalOrder, Review, ReviewOrder, Trace, TrialOrder
from farm.queue import Queue
from farm.settings import settings
from farm.store import claims, fleet, work
from farm.store.database import Database
from farm.store.jobs import get_fixture, get_job, load_spec
from farm.store.tables import Experiment, Fixture, Job, Worker, table
from farm.store.work import WORK
from farm.words import Outcome, Purpose, WorkState
from scheduler.service.driver import Driver
from scheduler.service.loop import Scheduler

CAUSES = ("commas", "dates", "quotes")
BLANK = "".join(f"[{cause}]\n.\n.\n.\n" for cause in CAUSES)
CANARY = "canary7f3a"
PATIENCE = 120


def job_files(settings: str = "", evaluate: str = "", propose: str = 'command = "true"') -> dict[str, str]:
    job = f"""goal = "Parse every line."
edit = ["rules.txt"]
{settings}
[fixtures]
held_in = "in/*"
held_out = "out/*"
[evaluate]
run = "true"
{evaluate}
[propose]
{propose}
"""
    files = {"job.toml": job, "rules.txt": BLANK, "notes.md": "Prefer small changes."}
    for number, cause in enumerate(CAUSES):
        files[f"in/{cause}"] = f"{cause} {CAUSES[number - 1]}"
        files[f"out/{CANARY}{number}"] = f"{cause} {CAUSES[number - 1]} # {CANARY}"
    return files


def with_line(rules: str, cause: str, line: str) -> str:
    return rules.replace(f"[{cause}]\n", f"[{cause}]\n{line}\n")


def count_fixes(rules: str, fixture: Fixture) -> Trace:
    causes = fixture.content.decode().partition("#")[0].split()
    left = [cause for cause in causes if f"[{cause}]\nfix" not in rules]
    failures = [Failure(cause=cause, detail=fixture.content.decode()) for cause in left]
    return Trace(outcome=Outcome.SCORED, score=len(causes) - len(left), failures=failures, seconds=0.1)


def mend_the_weakness(rules: str, brief: dict) -> str:
    if brief["weakness"]:
        return with_line(rules, brief["weakness"]["cause"], "fix")
    return change_nothing(rules, brief)


def change_nothing(rules: str, brief: dict) -> str:
    return f"{rules}remark {brief['experiment']}\n"


class Rig:
    def __init__(self, db: Database, queue: Queue, make_repo: Callable[..., Path]) -> None:
        self.db, self.queue, self._make_repo = db, queue, make_repo
        self.evaluate: Callable[[str, Fixture], Trace] = count_fixes
        self.propose: Callable[[str, dict], str | Proposal | tuple[str, Proposal]] = mend_the_weakness
        self.label: Callable[[LabelOrder], Labels] = lambda order: Labels(failures={})
        self.review: Callable[[ReviewOrder], Review] = lambda order: Review()
        self.proposals: list[ProposalOrder] = []
        self.worker = self.add_worker("first", 4)
        self.scheduler = self.new_scheduler()
        self._rules: dict[str, str] = {}

    def new_scheduler(self, **options: bool) -> Scheduler:
        return Scheduler(self.db, self.queue, **options)

    def add_worker(self, name: str, slots: int, labels: tuple[str, ...] = ()) -> Worker:
        worker = Worker(name=name, host=name, slots=slots, labels=list(labels), cpus=8, gpus=[], alive_until=0)
        with self.db.write() as conn:
            fleet.announce(conn, worker, 600)
        return worker

    def submit(self, settings: str = "[stop]\ncandidates = 4", *, priority: int = 0, **tables: str) -> int:
        repo = self._make_repo(job_files(settings, **tables))
        return submit(self.db, repo / "job.toml", priority=priority).id

    def submit_again(self, job_id: int, old: str = "", new: str = "") -> None:
        file = Path(self.job(job_id).repo) / "job.toml"
        file.write_text(file.read_text().replace(old, new))
        submit(self.db, file)

    def crash(self) -> None:
        """Replace the scheduler by one that knows only what is stored."""
        with self.db.write() as conn:
            conn.execute(table(Job).update().values(lease_until=1).where(table(Job).c.owner.is_not(None)))
        self.scheduler = self.new_scheduler()

    def until(self, condition: Callable[[], object], *, working: bool = True) -> None:
        deadline = time.monotonic() + PATIENCE
        self.scheduler.turn()
        while not condition():
            assert time.monotonic() < deadline, "it never came to pass"
            waiting = self.queued() if working else []
            for work_id in waiting:
                self.perform(work_id)
            if not waiting:
                self.queue.wait_for_news(0.05)
            self.scheduler.turn()

    def finish(self, job_id: int) -> Job:
        self.until(lambda: self.is_over(job_id))
        return self.job(job_id)

    def is_over(self, job_id: int) -> bool:
        job = self.job(job_id)
        return job.state.ended and not job.lease_until

    def queued(self, job_id: int | None = None) -> list[int]:
        rows = self.rows(select(WORK.c.id, WORK.c.job_id).where(work.OPEN, WORK.c.state == WorkState.QUEUED))
        return sorted(row.id for row in rows if job_id in (None, row.job_id))

    def claim(self, work_id: int) -> claims.Claim | None:
        with self.db.write() as conn:
            return claims.claim(conn, work_id, self.worker, 600)

    def next_claim(self, purpose: Purpose) -> claims.Claim:
        wanted = select(WORK.c.id).where(work.OPEN, WORK.c.state == WorkState.QUEUED, WORK.c.purpose == purpose)
        self.until(lambda: self.rows(wanted))
        return self.claim(self.rows(wanted)[0].id)

    def perform(self, work_id: int) -> None:
        if claim := self.claim(work_id):
            self.complete(claim)

    def complete(self, claim: claims.Claim) -> None:
        job, order = self.job(claim.job_id), claim.order
        if isinstance(order, TrialOrder):
            with self.db.read() as conn:
                fixture = get_fixture(conn, order.fixture_id)
            result = [self.evaluate(self.rules(job, commit), fixture) for commit in order.commits]
        elif isinstance(order, ReviewOrder):
            result = self.review(order)
        else:
            result = self._proposal(job, order) if isinstance(order, ProposalOrder) else self.label(order)
        with self.db.write() as conn:
            claims.finish(conn, claim, result)

    def driver(self, job_id: int) -> Driver:
        self.until(lambda: getattr(self.scheduler._lifecycles.get(job_id), "driver", None), working=False)
        return self.scheduler._lifecycles[job_id].driver

    def job(self, job_id: int) -> Job:
        with self.db.read() as conn:
            return get_job(conn, job_id)

    def rows(self, query) -> list:
        with self.db.read() as conn:
            return conn.execute(query).all()

    def experiments(self, job_id: int) -> list:
        experiment = table(Experiment)
        return self.rows(select(experiment).where(experiment.c.job_id == job_id).order_by(experiment.c.number))

    def rules(self, job: Job, commit: str) -> str:
        if commit not in self._rules:
            self._rules[commit] = self._mirror(job).read(commit, "rules.txt").decode()
        return self._rules[commit]

    def branch(self, job_id: int, which: str = "best") -> str:
        """The editable file there; empty if there is no such branch."""
        job = self.job(job_id)
        commit = resolve(job.repo, f"farm/{job.name}/{which}")
        return git_text(job.repo, "show", f"{commit}:rules.txt") if commit else ""

    def git(self, job_id: int, *arguments: str) -> str:
        return git_text(self.job(job_id).repo, *arguments)

    def _mirror(self, job: Job) -> Mirror:
        return Mirror(self.db, job, settings().home / "worker" / job.key)

    def _proposal(self, job: Job, order: ProposalOrder) -> Proposal:
        self.proposals.append(order)
        answer = self.propose(self.rules(job, order.parent), order.brief)
        if isinstance(answer, Proposal):
            return answer
        rules, proposal = (answer, Proposal()) if isinstance(answer, str) else answer
        mirror = self._mirror(job)
        mirror.ensure(order.parent)
        entry = Entry(load_spec(job).edit[0], "100644", write_blob(mirror.path, rules.encode()))
        proposal.description = proposal.description or f"Edit {order.brief['experiment']}"
        proposal.commit = mirror.commit_tree(write_tree(mirror.path, [entry], order.parent), order.parent, "Edit")
        mirror.store(proposal.commit, order.parent)
        self._rules[proposal.commit] = rules
        return proposal
