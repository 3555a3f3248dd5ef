"""Submit a job, wait for it and read its results from Python. The FARM_* variables choose the farm."""

import re
import subprocess
import sys
import time
from dataclasses import dataclass, field
from functools import cache
from os import PathLike
from pathlib import Path

from farm.embedded.process import module_command
from farm.errors import FarmError
from farm.job.file.load import load_job
from farm.job.submit import submit as submit_job
from farm.results.comparison import CompareResult
from farm.results.records import ExperimentResult, JobResult, Run, experiment_result, job_result, runs_of
from farm.settings import settings
from farm.store import reading
from farm.store.database import Database, now, open_database

__all__ = [
    "CompareResult",
    "ExperimentResult",
    "FarmError",
    "Job",
    "JobResult",
    "Run",
    "compare",
    "get",
    "jobs",
    "run",
    "submit",
]

POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Job:
    """A handle on a stored job. Each call reads the database anew."""

    name: str
    id: int
    _db: Database = field(repr=False, compare=False)

    def status(self) -> JobResult:
        with self._db.read() as conn:
            return job_result(conn, reading.job(conn, self.id), now(conn))

    def wait(self, timeout: float | None = None) -> JobResult:
        """The job's result once it has ended. Raises TimeoutError after `timeout` seconds; the job goes on."""
        began = time.monotonic()
        while not (result := self.status()).state.ended:
            if timeout is not None and time.monotonic() - began >= timeout:
                raise TimeoutError(f"{self.name} is still {result.state}{result.reason and ': '}{result.reason}")
            time.sleep(POLL_SECONDS)
        return result

    def experiments(self) -> list[ExperimentResult]:
        with self._db.read() as conn:
            job = reading.job(conn, self.id)
            return [experiment_result(job, entry) for entry in reading.experiments(conn, job)]

    def diff(self, number: int) -> str:
        with self._db.read() as conn:
            entry = reading.experiment(conn, reading.job(conn, self.id), number)
            return reading.diff(conn, self.id, entry.number)

    def trials(self, number: int) -> list[Run]:
        with self._db.read() as conn:
            job = reading.job(conn, self.id)
            return runs_of(conn, reading.experiment(conn, job, number), reading.fixtures(conn, job))


@cache
def _database_at(url: str) -> Database:
    return open_database(url)


def _database() -> Database:
    return _database_at(settings().database_url)


def get(name: str) -> Job:
    """The job called NAME, or NAME@REPO."""
    with _database().read() as conn:
        job = reading.job_named(conn, name)
    return Job(job.name, job.id, _database())


def jobs() -> list[Job]:
    with _database().read() as conn:
        return [Job(job.name, job.id, _database()) for job in reading.jobs(conn)]


def submit(path: str | PathLike[str], *, priority: int = 0, restart: bool = False) -> Job:
    """Queue a job file on a long-lived farm, and return at once."""
    job = submit_job(_database(), Path(path), priority=priority, restart=restart)
    return Job(job.name, job.id, _database())


def run(path: str | PathLike[str], *, slots: int | None = None, sandbox: str = "auto", restart: bool = False) -> Job:
    """Run a job file to its end on an embedded farm, as `farm run` does. Progress goes to stdout."""
    spec = load_job(Path(path))
    options = ["--sandbox", sandbox, *(["--slots", str(slots)] if slots else []), *(["--restart"] if restart else [])]
    command = module_command("farm", "run", str(Path(path).resolve()), *options)
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True, errors="replace")
    notes, *error = re.split(r"(?m)^Error: ", done.stderr, maxsplit=1)
    sys.stderr.write(notes)
    if done.returncode and error:
        raise FarmError(error[0].strip())
    job = get(f"{spec.name}@{spec.repo}")
    if done.returncode:
        raise FarmError((result := job.status()).reason or f"{job.name} is {result.state}.")
    return job


def compare(
    path: str | PathLike[str],
    base: str,
    head: str,
    *,
    usd: float | None = None,
    minutes: float | None = None,
    pairs: int | None = None,
    slots: int | None = None,
    sandbox: str = "auto",
) -> CompareResult:
    """Find out whether the commit `head` is better or worse than `base`, as `farm compare` does."""
    given = {"usd": usd, "minutes": minutes, "pairs": pairs, "slots": slots, "sandbox": sandbox}
    options = [f"--{name}={value}" for name, value in given.items() if value is not None]
    command = module_command("farm", "compare", "--json", *options, "--", str(path), base, head)
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode not in (0, 1) or not done.stdout:
        raise FarmError(done.stderr.removeprefix("Error: ").strip())
    return CompareResult.model_validate_json(done.stdout)
