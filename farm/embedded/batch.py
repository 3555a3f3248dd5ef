"""The jobs of one `farm run`."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from farm.embedded.local import exclusive_lock, farm_name_prefix
from farm.embedded.options import WorkerOptions, machine_cpus
from farm.errors import FarmError
from farm.job.file.load import load_jobs
from farm.job.spec import JobSpec
from farm.job.submit import submit
from farm.model.checks import check_credentials
from farm.results.progress import print_result, watch
from farm.settings import disk_is_full, settings
from farm.store import jobs, work
from farm.store.database import UNAVAILABLE, open_database
from farm.store.jobs import JOB
from farm.store.spend import count_earlier_spending, shared_budgets
from farm.store.tables import Job
from farm.words import JobState

NOTIFY_SECONDS = 35
NO_BUBBLEWRAP = "trials run in Docker's Python image, without your packages. To use those, install `bubblewrap`."


class JobBatch(ExitStack):
    """Holds its jobs against any other `farm run` until it is closed."""

    def __init__(self, options: WorkerOptions) -> None:
        super().__init__()
        self._options = options
        self._db = open_database()
        self._ids: list[int] = []
        self._started = self._restarted = False
        self.callback(self._db.close)

    def submit(self, files: Sequence[Path], *, restart: bool, usd: float | None) -> None:
        """No job starts until all have been accepted."""
        files = list({file.resolve(): file for file in files}.values())
        specs = load_jobs(files)
        for spec in specs:
            self._check_machine(spec)
            check_credentials(spec)
            self._lock_job(spec)
        staging = f"{self._options.farm} (starting)"
        for file, budget in zip(files, shared_budgets(self._db, specs, usd), strict=True):
            self._ids.append(submit(self._db, file, farm=staging, restart=restart, budget_id=budget).id)
        for job in self._jobs():
            count_earlier_spending(self._db, job.budget_id, job.spent_usd)
        with self._db.write() as conn:
            ours = JOB.update().where(JOB.c.id.in_(self._with_forks()))
            conn.execute(ours.values(farm=self._options.farm))
        self._started, self._restarted = True, restart

    def watch(self, alive: Callable[[], bool]) -> None:
        home, was_full = settings().home, False

        def carry_on() -> bool:
            nonlocal was_full
            if (full := disk_is_full(home)) and not was_full:  # which the scheduler cannot store for `status`
                print(f"The disk that holds {home} is full. The jobs carry on once there is room.", file=sys.stderr)
            was_full = full
            return alive()

        watch(self._db, self._ids, carry_on)
        deadline = time.monotonic() + NOTIFY_SECONDS
        while any(job.owner for job in self._jobs()) and alive() and time.monotonic() < deadline:
            time.sleep(0.05)  # the scheduler lets go of a job once it has told of its end

    def pause_and_report(self) -> None:
        """Once the farm has stopped: pauses what has not ended, and prints each job's result."""
        with suppress(*UNAVAILABLE), self._db.write() as conn:  # the same command resumes them either way
            members = self._with_forks()
            work.take_over(conn, members)
            running = JOB.update().where(JOB.c.id.in_(members), JOB.c.state == JobState.RUNNING)
            conn.execute(running.values(state=JobState.PAUSED, waiting=""))
        if not self._started:
            return
        for job_id in self._ids:
            print_result(self._db, job_id)
        if not all(job.state.ended for job in self._jobs()):
            print("\nPaused. The same command carries on" + (", without --restart." if self._restarted else "."))

    def succeeded(self) -> bool:
        return all(job.state in (JobState.COMPLETE, JobState.BUDGET_EXHAUSTED) for job in self._jobs())

    def _check_machine(self, spec: JobSpec) -> None:
        by_default = self._options.sandbox == "auto" and not (spec.sandbox.image or os.getenv("FARM_DOCKER_IMAGE"))
        if by_default and sys.platform == "linux" and not shutil.which("bwrap"):
            print(f"{spec.name}: {NO_BUBBLEWRAP}", file=sys.stderr)
        self._options.require_gpus(spec.name, spec.sandbox.gpus)
        if (cpus := spec.sandbox.cpus or 0) > machine_cpus():
            raise FarmError(
                f"{spec.name} has sandbox.cpus = {cpus:g}, and this machine has {machine_cpus()}. Lower it."
            )

    def _lock_job(self, spec: JobSpec) -> None:
        busy = f"{spec.name} is already running. Follow it with `farm log {spec.name} --follow`, or stop it first"
        self.enter_context(exclusive_lock(settings().home, f"{spec.repo}\0{spec.name}", f"{busy} with Ctrl-C."))
        with self._db.write() as conn:
            job = jobs.job_in(conn, spec.repo, spec.name)
            if job is None:
                return
            if not job.farm.startswith(farm_name_prefix()) and not job.state.ended and jobs.has_live_owner(conn, job):
                raise FarmError(f"{busy} with `farm pause {spec.name}`.")
            work.take_over(conn, jobs.family(conn, job.id))

    def _jobs(self) -> list[Job]:
        with self._db.read() as conn:
            return [jobs.get_job(conn, job_id) for job_id in self._ids]

    def _with_forks(self) -> list[int]:
        with self._db.read() as conn:
            return [member for job_id in self._ids for member in jobs.family(conn, job_id)]
