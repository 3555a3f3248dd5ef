"""The jobs that a repo's own files suggest, the likeliest first."""

import json
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from farm.init.answers import Answers
from farm.init.repo_files import RepoFiles
from farm.job.scope import matches
from farm.words import WALL_SECONDS

PROMPTS = ("*[Pp]rompt*.md", "*PROMPT*.md", "*prompt*.txt", "**/prompts/*.md", "**/prompts/*.txt", "*.prompt")
TABLES = ("*.csv", "*.tsv", "*.jsonl", "*.CSV", "*.xlsx", "*.parquet")
NODE_INSTALLS = {
    "pnpm-lock.yaml": "npx --yes pnpm install --frozen-lockfile",
    "yarn.lock": "npx --yes yarn install --frozen-lockfile",
    "package-lock.json": "npm ci",
    "package.json": "npm install --no-package-lock",
}


class ProjectCommands(NamedTuple):
    """How a repo's code is installed and tested."""

    setup: str
    tests: str
    image: str  # for Docker, where its default one will not do
    python: str = "python3"
    build: str = ""


def _npm_scripts(repo: RepoFiles) -> dict[str, str]:
    with suppress(ValueError, TypeError, KeyError):
        scripts = dict(json.loads(repo.text("package.json"))["scripts"])
        return {name: line for name, line in scripts.items() if "no test specified" not in line}
    return {}


def _node(repo: RepoFiles) -> ProjectCommands | None:
    if "package.json" not in repo.files:
        return None
    install = next(command for file, command in NODE_INSTALLS.items() if file in repo.files)
    needed = re.search(r'"(?:dev|optional)?[dD]ependencies"\s*:\s*\{\s*"|"workspaces"', repo.text("package.json"))
    scripts = _npm_scripts(repo)
    tests, build = "npm test" * ("test" in scripts), "npm run -s build" * ("build" in scripts)
    return ProjectCommands(install if needed else "", tests, "node:22", build=build)


def _python(repo: RepoFiles, command: str = "") -> ProjectCommands | None:
    if not (modules := repo.matching("*.py")):
        return None
    tests = repo.matching("test_*.py", "*_test.py", "tests.py")
    packaged = "setup.py" in repo.files or re.search(r"(?m)^\[(project|tool\.poetry)\]", repo.text("pyproject.toml"))
    beside = [f"/{folder}/requirements*.txt" for folder in re.findall(r"([\w/.-]+)/[\w.-]+\.py\b", command)]
    wanted = [f"-r {shlex.quote(file)}" for file in repo.matching("/requirements*.txt", *beside, "!*doc*")]
    wanted += ["-e ."] * bool(packaged) + ["pytest"] * bool(tests)
    setup, python = "", "python3"
    if venv := next(repo.root.glob("*/pyvenv.cfg"), None):
        python = shlex.quote(f"{venv.parent.name}/bin/python")
    elif "uv.lock" in repo.files:
        setup, python = "uv sync --frozen", ".venv/bin/python"
    elif wanted and len(modules) > len(tests):
        setup, python = f"python3 -m venv .venv && .venv/bin/pip install -q {' '.join(wanted)}", ".venv/bin/python"
    named = "" if any(not path.endswith("tests.py") for path in tests) else "".join(f" {path}" for path in tests)
    # Or each trial would time the compiler too. With an editable install, no copy of the code can hide behind it.
    packages = sorted(
        {path.partition("/")[0] for path in repo.matching("__init__.py", "!tests/**", "!test/**")} - {"__init__.py"}
    )
    compiling = f"{python} -m compileall -q --invalidation-mode checked-hash {shlex.join(packages)} || true"
    build = compiling if packaged and setup and packages else ""
    return ProjectCommands(setup, f"{python} -m pytest -q{named}" if tests else "", "", python, build)


def project_commands(repo: RepoFiles, command: str = "") -> ProjectCommands:
    """That of the command, or else of the repo."""
    node, python = _node(repo), _python(repo, command)
    if python and re.search(r"\b(python[\d.]*|pytest|uv)\b", command):
        return python
    if known := node or python:
        return known
    if "Cargo.toml" in repo.files:
        build = "cargo build --offline --release" * ("release" in command)
        return ProjectCommands("cargo fetch", "cargo test --offline", "rust:1", build=build)
    if "go.mod" in repo.files:
        return ProjectCommands("go mod download", "go test -count=1 -v ./...", "golang:1")
    return ProjectCommands("", "make test" if re.search(r"(?m)^test *:", repo.text("Makefile")) else "", "")


def _autoresearch(repo: RepoFiles) -> Iterator[Answers]:
    """One script to train, and a `program.md` that says how it is run and judged, as in karpathy/autoresearch."""
    program = repo.text("program.md")
    launches = re.findall(r"`((?:uv run|python3?) ([\w./-]+\.py))[^`]*`", program)
    scripts = [script for _, script in launches if script in repo.files]
    if not scripts:
        return
    script = "train.py" if "train.py" in scripts else max(scripts, key=scripts.count)
    code = repo.text(script) + repo.text("prepare.py")
    objective = re.search(
        r"(?i)\b(lowest|minimi[sz]e|highest|maximi[sz]e) `?([a-z]\w*_\w+|loss|accuracy|score)\b", program
    )
    lower = objective is not None and objective[1].lower().startswith(("low", "min"))
    limit = re.search(r"exceeds (\d+ minutes)", program)
    caches = set(re.findall(r"~/\.cache/[\w-]+", program + code)) - {"~/.cache/huggingface"}  # it holds a token
    tools = _python(repo) or project_commands(repo)
    yield Answers(
        name="research",
        goal=f"Get the {'lowest' if lower else 'highest'} {objective[2]}."
        if objective
        else f"Improve what {script} reports.",
        run=f"{tools.python} {script}",
        setup=tools.setup,
        build="",
        metric=objective[2] if objective else None,
        direction=("min" if lower else "max") if objective else None,
        edit=[script],
        timeout=limit[1] if limit else None,
        steering="program.md",
        mounts=sorted(caches),
        gpus=int("cuda" in code),
        network=bool(re.search(r"\b(get_kernel|from_pretrained)\(", repo.text(script))),
    )


def _prompts(repo: RepoFiles) -> Iterator[Answers]:
    tables = repo.matching(*TABLES)
    for prompt in repo.matching(*PROMPTS)[:6] if tables else []:
        nearest = max(tables, key=lambda table: len(os.path.commonpath([table, prompt])))
        yield Answers(name="better-prompt", goal="Answer more of the cases correctly.", prompt=prompt, cases=nearest)


def _benchmarks(repo: RepoFiles) -> Iterator[Answers]:
    commands = [f"npm run -s {shlex.quote(name)}" for name in _npm_scripts(repo) if re.match(r"bench|perf", name)]
    commands += ["make bench"] if re.search(r"(?m)^bench *:", repo.text("Makefile")) else []
    python = _python(repo)
    for script in repo.matching("bench*", "*_bench.py", "*_benchmark.py", "perf/", "!__init__.py", "!conftest.py"):
        if python and script.endswith(".py"):
            commands.append(f"{python.python} {shlex.quote(script)}")
        elif matches(["*.sh", "*.js", "*.mjs"], script):
            commands.append(f"{'sh' if script.endswith('.sh') else 'node'} {shlex.quote(script)}")
    for command in commands[:3]:
        yield Answers(name="faster-code", goal="Make the benchmark faster without changing any result.", run=command)


def _test_suite(repo: RepoFiles) -> Iterator[Answers]:
    if tests := project_commands(repo).tests:
        goal = "Make the test suite faster without testing any less."
        yield Answers(name="faster-tests", goal=goal, run=tests, metric=WALL_SECONDS)


def suggestions(repo: RepoFiles) -> list[Answers]:
    return [*_autoresearch(repo), *_prompts(repo), *_benchmarks(repo), *_test_suite(repo)]


def for_goal(found: list[Answers], goal: str) -> list[Answers]:
    """The same suggestions, with those first that the goal speaks of."""
    topics = {"faster-tests": r"\btests?\b|\bsuite\b", "faster-code": r"\bbench", "better-prompt": r"\bprompt"}

    def unrelated(suggestion: Answers) -> bool:
        return goal != suggestion.goal and not re.search(topics.get(suggestion.name or "", "(?!)"), goal, re.IGNORECASE)

    return sorted(found, key=unrelated)
