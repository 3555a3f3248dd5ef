"""Who may import whom, and what the quick commands may load."""

import ast
import graphlib
import re
import sys
import tomllib
from collections import defaultdict
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from farm.job.submit import submit

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {"farm": {"farm"}, "scheduler": {"farm", "scheduler"}, "workers": {"farm", "workers"}}
OURS = {*MAY_IMPORT, "benchmarks", "fixtures", "tests"}
# A table may share its name with one view of it.
NAMED_TWICE = {"Job", "Fixture", "Trial"}
HEAVY = {"anthropic", "celery", "docker", "flower", "genai_prices", "git", "kombu", "redis", "scheduler", "workers"}

JOB = """
goal = "Raise the number."
edit = ["number.txt"]
[evaluate]
run = "cat number.txt"
[propose]
command = "echo 2 > number.txt"
"""


def imported_by(path: Path) -> set[str]:
    """All that a file imports, even inside a function or only for its types; `from a import b` gives `a.b`."""
    found = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            found |= {f"{node.module}.{alias.name}" for alias in node.names}
    return found


def imports_of(package: str) -> set[tuple[str, str]]:
    """Each top-level module that the package imports, with the file that does."""
    files = (ROOT / package).rglob("*.py")
    return {(name.partition(".")[0], str(path.relative_to(ROOT))) for path in files for name in imported_by(path)}


def test_there_is_no_import_circle():
    files = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for package in MAY_IMPORT
        for path in (ROOT / package).rglob("*.py")
    }
    graph = {
        module: {name if name in files else name.rpartition(".")[0] for name in imported_by(path)} & files.keys()
        for module, path in files.items()
    }
    assert "farm.errors" in graph["farm.api"]
    graphlib.TopologicalSorter(graph).prepare()  # its CycleError lists the circle


def test_no_class_or_type_name_has_two_meanings():
    places = defaultdict(set)
    for path in (path for package in MAY_IMPORT for path in (ROOT / package).rglob("*.py")):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.ClassDef):
                places[node.name].add(path.relative_to(ROOT).as_posix())
            elif isinstance(node, ast.Assign) and re.match(r"(?:[A-Z][a-z]+)+ = (?!TypeVar)", ast.unparse(node)):
                places[ast.unparse(node.targets[0])].add(path.relative_to(ROOT).as_posix())
    assert places["Job"] == {"farm/store/tables.py", "farm/api.py"}
    assert {name: paths for name, paths in places.items() if len(paths) > 1 + (name in NAMED_TWICE)} == {}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_a_package_imports_only_the_layers_below_it(package):
    ours = {(module, path) for module, path in imports_of(package) if module in OURS}
    assert "farm" in dict(ours)
    assert [(module, path) for module, path in ours if module not in MAY_IMPORT[package]] == []


def test_every_library_that_is_imported_is_a_declared_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = {canonicalize_name(Requirement(line).name) for line in project["dependencies"]}
    providers = packages_distributions()
    undeclared = {
        (module, path)
        for package in MAY_IMPORT
        for module, path in imports_of(package)
        if module not in OURS | sys.stdlib_module_names
        and declared.isdisjoint(map(canonicalize_name, providers.get(module, [])))
    }
    assert undeclared == set()


@pytest.mark.parametrize("command", ["--help", "status", "status job --json", "log job"])
def test_quick_commands_load_no_queue_docker_or_model_library(command, db, make_repo, farm):
    submit(db, make_repo({"job.toml": JOB, "number.txt": "1"}) / "job.toml")
    done = farm(*command.split(), env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0, done.stderr
    loaded = set(re.findall(r"^import time:.*\| +(\w+)", done.stderr, re.MULTILINE))
    assert "farm" in loaded
    assert loaded & HEAVY == set()
