import os
from contextlib import closing
from pathlib import Path

import pytest
import tomlkit

from farm.job.spec import EvaluateSpec
from farm.job.submit import submit
from farm.store.jobs import load_spec
from tests.scripted_model import ScriptedModel
from tests.workers.trial.conftest import SandboxedJob
from workers.context import Context
from workers.meter import Meter
from workers.workspace.provider import WorkspaceProvider

EXAMPLE = Path(__file__).parents[4] / "fixtures" / "plugin"


@pytest.fixture
def example_files():
    return {str(path.relative_to(EXAMPLE)): path.read_text() for path in EXAMPLE.rglob("*") if path.is_file()}


@pytest.fixture
def cli_env(claude_cli, tmp_path_factory):
    """Puts the tests' own `claude` first on PATH, as a link, which is how its installers leave it."""
    folder = tmp_path_factory.mktemp("bin")
    (folder / "claude").symlink_to(claude_cli)
    return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


@pytest.fixture
def trial(db, make_repo, example_files, monkeypatch):
    """Runs one trial of the example plugin against a scripted model, and returns its trace.

    `files` change the base commit, `candidate` changes the commit that runs, and other keywords replace tables.
    """

    def run(script="Done.", files=(), candidate=(), *, sandbox_name="none", allow_mount=(), allow_env=(), **tables):
        job = {
            "goal": "Test.",
            "edit": ["commands", "agents", "skills", "hooks", "out"],
            "fixtures": {"held_in": "fixtures/held_in/backup"},
            "evaluate": {"runner": "plugin", "plugin": {"command": "notes"}},
            "propose": {"command": "true"},
        }
        if "verify" not in tables:  # a gate that all pass: with `verify`, the base commit would be run first
            job["evaluate"]["gate"] = {"patterns": ["^"]}
        job["evaluate"] |= {key: tables.pop(key) for key in list(tables) if key in EvaluateSpec.model_fields}
        job["evaluate"] = {key: value for key, value in job["evaluate"].items() if value is not None}
        repo = make_repo(example_files | {"job.toml": tomlkit.dumps(job | tables)} | dict(files))
        with (
            ScriptedModel(script) as model,
            closing(WorkspaceProvider(db, sandbox_name, allow_mount, allow_env)) as provider,
        ):
            for name, value in model.env.items():
                monkeypatch.setenv(name, value)
            row = submit(db, repo / "job.toml", say=lambda line: None)
            make_job = SandboxedJob(repo, Context(db, row, load_spec(row), provider, Meter(db, row.id)))
            run.requests = model.requests
            return make_job.trial(make_job.commit(dict(candidate)) if candidate else None, timeout=200)

    return run
