"""The package as a user gets it: installed in an empty virtualenv, far from the checkout."""

import subprocess
import tomllib
from itertools import chain
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.cluster.programs import ROOT, run, uv


@pytest.fixture
def install(tmp_path):
    def into_new_virtualenv(source: object) -> Path:
        uv("venv", tmp_path / "venv")
        uv("pip", "install", "--python", tmp_path / "venv", "--constraints", ROOT / "constraints.txt", source)
        return tmp_path / "venv" / "bin" / "farm"

    return into_new_virtualenv


def assert_demo_keeps_a_change(farm: Path, folder: Path) -> None:
    # Bytecode is written as in a user's installation, or each of the farm's processes compiles every library.
    run(farm, "demo", folder / "demo", cwd=folder, env={"PYTHONDONTWRITEBYTECODE": ""})
    branch = run("git", "-C", folder / "demo", "for-each-ref", "--format=%(refname)", "refs/heads/farm").strip()
    assert branch.endswith("/best")
    assert int(run("git", "-C", folder / "demo", "rev-list", "--count", f"HEAD..{branch}")) >= 1


def test_the_demo_runs_from_a_wheel(install, tmp_path):
    uv("build", "--out-dir", tmp_path / "dist", ROOT)  # by way of the source archive
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    assert_demo_keeps_a_change(install(wheel), tmp_path)


def test_the_demo_runs_from_a_git_url(install, tmp_path):
    if subprocess.run(["git", "-C", ROOT, "rev-parse", "HEAD"], capture_output=True).returncode:
        pytest.skip("needs a git checkout")
    assert_demo_keeps_a_change(install(f"git+{ROOT.as_uri()}"), tmp_path)


def test_every_dependency_is_pinned_within_its_range():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted = chain(project["project"]["dependencies"], *project["dependency-groups"].values())
    pins = [Requirement(line) for line in (ROOT / "constraints.txt").read_text().splitlines()]
    assert not any(pin.url for pin in pins)
    versions = {canonicalize_name(pin.name): str(pin.specifier).removeprefix("==") for pin in pins}
    for requirement in map(Requirement, wanted):
        version = versions.get(canonicalize_name(requirement.name))
        assert version and version in requirement.specifier, f"{requirement}: run `make pins`"
