"""What must hold when the faults are over. Each check yields a line for each violation."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path

import docker
import psutil
from sqlalchemy import Row, select

from benchmarks.chaos.records import rows
from benchmarks.cluster.world import mended, true_score
from farm.git.command import git_text, resolve, try_git
from farm.git.mirror import Mirror
from farm.git.trees import list_tree
from farm.store.database import Database
from farm.store.jobs import FIXTURE, JOB
from farm.store.tables import Experiment, Job, Trial, table
from farm.store.work import WORK
from farm.words import JobState, Origin, Outcome, Status, WorkState, branch_name, next_name

TRIAL, EXPERIMENT = table(Trial), table(Experiment)
FINISHED = select(WORK.c["id", "lease", "host", "finished_at"]).where(WORK.c.state == WorkState.DONE)


class Witness:
    """Notes finished work while the faults rage, to see afterwards that all of it is still there, unchanged."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._seen: set[Row] = set()
        self._latest = 0.0

    def look(self) -> None:
        recent = rows(self._db, FINISHED.where(WORK.c.finished_at > self._latest - 10))
        self._seen.update(recent)
        self._latest = max([self._latest, *(row.finished_at for row in recent)])

    def losses(self) -> Iterator[str]:
        for row in self._seen - set(rows(self._db, FINISHED)):
            yield f"work {row.id} was seen finished, and was then lost or changed"


class JobAudit:
    def __init__(self, db: Database, job: Job, scratch: Path) -> None:
        self.job = job
        self.work, self.trials, self.experiments = (
            rows(db, select(each).where(each.c.job_id == job.id)) for each in (WORK, TRIAL, EXPERIMENT)
        )
        self._fixtures = dict(rows(db, select(FIXTURE.c.id, FIXTURE.c.content)))
        self._mirror = Mirror(db, job, scratch / job.key)
        self._files = cache(self._files_of)

    def violations(self) -> Iterator[str]:
        for check in (self._ended, self._stored_once, self._counted_once, self._judged_fairly, self._branch):
            yield from (f"{self.job.name}: {line}" for line in check())

    def _ended(self) -> Iterator[str]:
        if self.job.state not in (JobState.COMPLETE, JobState.BUDGET_EXHAUSTED):
            yield f"it is {self.job.state}: {self.job.reason or self.job.waiting}"
        for each in self.experiments:
            rests = each.status == Status.PROMISING and each.number in self.job.scores.next
            if not (each.status.decided or rests) or each.status == Status.ABANDONED:
                yield f"experiment {each.number} is left {each.status}"

    def _stored_once(self) -> Iterator[str]:
        stored = defaultdict(list)
        for trial in self.trials:
            stored[trial.work_id].append((trial.commit, trial.seed))
        for work in self.work:
            done = work.state == WorkState.DONE and work.order["kind"] == "trial"
            ordered = list(zip(work.order["commits"], work.order["seeds"], strict=True)) if done else []
            if sorted(stored[work.id]) != sorted(ordered):
                yield f"work {work.id} ({work.state}) has {len(stored[work.id])} trials, not {len(ordered)}"
        for run, times in Counter((trial.commit, trial.fixture_id, trial.seed) for trial in self.trials).items():
            if times > 1:
                yield f"the trial {run} was stored {times} times"

    def _counted_once(self) -> Iterator[str]:
        if (counted := self.job.scores.trials) != len(self.trials):
            yield f"its search counted {counted} trials, and {len(self.trials)} are stored"
        paid = [work for work in self.work if work.state == WorkState.DONE and work.order["kind"] == "proposal"]
        logged = [each for each in self.experiments if each.origin == Origin.PROPOSAL]
        if sorted(work.experiment for work in paid) != sorted(each.number for each in logged):
            yield f"{len(paid)} proposals finished, and its log has {len(logged)}"

    def _judged_fairly(self) -> Iterator[str]:
        for trial in self.trials:
            truth = true_score(self._files(trial.commit), self._fixtures[trial.fixture_id])
            if trial.outcome != Outcome.SCORED or trial.score != truth:
                yield f"trial {trial.id} on {trial.host} {trial.outcome} {trial.score}, not {truth}: {trial.failures}"
        for each in self.experiments:
            if each.status in (Status.CRASH, Status.REFUSED):
                yield f"experiment {each.number} got the verdict {each.status}: {each.reason}"

    def _branch(self) -> Iterator[str]:
        repo, branch = Path(self.job.repo), branch_name(self.job.name)
        moves = try_git(repo, "reflog", "show", "--format=%H", branch).stdout.decode().split()
        for later, earlier in pairwise(moves):
            if try_git(repo, "merge-base", "--is-ancestor", earlier, later).returncode:
                yield f"its branch moved back, from {earlier} to {later}"
        tip = moves[0] if moves else self.job.base_commit
        if tip != self.job.branch_commit:
            yield f"its branch is at {tip}, and the database says {self.job.branch_commit}: {self.job.branch_note}"
        if (found := resolve(repo, next_name(self.job.name)) or "") != self.job.next_commit:
            yield f"its next branch is at {found or 'nothing'}, and should be at {self.job.next_commit or 'nothing'}"
        commits = git_text(repo, "rev-list", f"{self.job.base_commit}..{tip}").split()
        keeps = {each.branch_commit: each for each in self.experiments if each.status == Status.KEEP}
        if sorted(commits) != sorted(keeps):
            yield f"{len(keeps)} keeps made {len(commits)} commits"
            return
        # A useless change may ride along in a landing, but the landing as a whole must gain.
        landings: Counter[int] = Counter()
        for commit, keep in keeps.items():
            after, before = ({*mended(entry.path for entry in list_tree(repo, at))} for at in (commit, f"{commit}^"))
            landings[min([keep.number, *keep.evidence.landed_with])] += len(after) - len(before)
        yield from (f"the landing of experiment {number} mends nothing" for number, n in landings.items() if n < 1)

    def _files_of(self, commit: str) -> list[str]:
        self._mirror.ensure(commit)
        return [entry.path for entry in list_tree(self._mirror.path, commit)]


def audit_jobs(db: Database, scratch: Path) -> list[JobAudit]:
    return [JobAudit(db, Job(**row._mapping), scratch) for row in rows(db, select(JOB).order_by(JOB.c.id))]


def containers_left(folder: Path) -> Iterator[str]:
    """Those, in any state, that mount something of this run's."""
    with docker.APIClient(**docker.utils.kwargs_from_env()) as engine:
        for container in engine.containers(all=True):
            if any(Path(mount["Source"]).is_relative_to(folder) for mount in container["Mounts"]):
                yield f"container {container['Id'][:12]} is left ({container['State']})"


def processes_left(expected: set[int]) -> Iterator[str]:
    """The run has a process namespace of its own, so whatever else is in it was left by a worker or a scheduler."""
    for process in psutil.process_iter(["pid", "ppid", "cmdline", "username"]):
        if process.pid not in expected and process.info["username"] != "postgres" and process.info["cmdline"]:
            yield f"a process is left: {' '.join(process.info['cmdline'])[:100]}"
