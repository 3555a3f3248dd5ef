"""A submitted job on a real WorkspaceProvider, in each sandbox."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from sqlmodel import select

from farm.git.trees import ABSENT, Entry, write_blob, write_tree
from farm.job.submit import submit
from farm.messages import Trace, TrialOrder
from farm.store.jobs import load_spec
from farm.store.tables import Fixture
from workers.context import Context
from workers.meter import Meter
from workers.sandboxes.base import CommandResult
from workers.trial.steps import run_trials
from workers.workspace.provider import WorkspaceProvider


@dataclass
class SandboxedJob:
    repo: Path
    context: Context

    @property
    def root(self) -> str:
        return self.context.job.root_commit

    def commit(self, files: Mapping[str, str | None]) -> str:
        """A candidate with these files changed; None deletes one."""
        mirror = self.context.provider.mirror(self.context.job)
        mirror.ensure(self.root)
        entries = [
            Entry(path, ABSENT, "0" * 40)
            if text is None
            else Entry(path, "100644", write_blob(mirror.path, text.encode()))
            for path, text in files.items()
        ]
        commit = mirror.commit_tree(write_tree(mirror.path, entries, self.root), self.root, "Change")
        mirror.store(commit, self.root)
        return commit

    def workspace(self, commit: str | None = None, **options):
        return self.context.provider.workspace(self.context, commit or self.root, **options)

    def sh(self, script: str, commit: str | None = None, timeout: float = 60, **options) -> CommandResult:
        with self.workspace(commit) as ws:
            return ws.run(script, timeout=timeout, **options)

    def trials(self, *commits: str, timeout: float = 60) -> list[Trace]:
        with self.context.db.read() as conn:
            fixture_id = conn.scalar(select(Fixture.id).filter_by(job_id=self.context.job.id, split="held_in"))
        seeds = [100 + number for number in range(len(commits))]
        order = TrialOrder(fixture_id=fixture_id, commits=list(commits), seeds=seeds, timeout=timeout)
        return run_trials(self.context, order)

    def trial(self, commit: str | None = None, timeout: float = 60) -> Trace:
        return self.trials(commit or self.root, timeout=timeout)[0]


def job_file(edit: str = "a.txt", more: str = "", sandbox: Mapping[str, object] = {}, **evaluate: object) -> str:
    def table(values: Mapping[str, object]) -> str:
        return "".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items())

    evaluate = {"run": "echo 1"} | evaluate
    head = f'goal = "Test."\nedit = ["{edit}"]\n{more}\n[propose]\ncommand = "true"\n'
    return f"{head}[evaluate]\n{table(evaluate)}[sandbox]\n{table(sandbox)}"


@pytest.fixture
def sandbox_name(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> str:
    """`none`, unless the test is marked with `each_sandbox` or `each_real_sandbox`."""
    name = getattr(request, "param", "none")
    if name == "bwrap":
        request.getfixturevalue("bwrap")
    if name == "docker":
        monkeypatch.setenv("FARM_DOCKER_IMAGE", request.getfixturevalue("docker_image"))
    return name


def in_sandboxes(*names: str) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("sandbox_name", names, indirect=True)


each_sandbox = in_sandboxes("none", "bwrap", "docker")
each_real_sandbox = in_sandboxes("bwrap", "docker")


@pytest.fixture
def make_job(db, make_repo, sandbox_name: str) -> Iterator[Callable[..., SandboxedJob]]:
    """Makes a repo with a job file and submits it. Other keywords go to `job_file`."""
    providers: list[WorkspaceProvider] = []

    def make(
        files: Mapping[str, str] = {}, *, repo: Path | None = None, allow_mount=(), allow_env=(), **job
    ) -> SandboxedJob:
        repo = repo or make_repo({"a.txt": "a\n", "job.toml": job_file(**job), **files})
        row = submit(db, repo / "job.toml", say=lambda _: None)
        providers.append(WorkspaceProvider(db, sandbox_name, allow_mount, allow_env))
        return SandboxedJob(repo, Context(db, row, load_spec(row), providers[-1], Meter(db, row.id)))

    yield make
    for provider in providers:
        provider.close()


def running(marker: str) -> list[psutil.Process]:
    """The live processes with this word among their arguments."""
    return [found for found in psutil.process_iter(["cmdline"]) if marker in (found.info["cmdline"] or [])]


def eventually(condition: Callable[[], object], seconds: float = 60) -> bool:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return bool(condition())
