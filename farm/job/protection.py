"""What no candidate may edit, because it takes part in measuring the candidate."""

import os
import re
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from farm.errors import FarmError
from farm.job.scope import matches
from farm.job.shell import NamedPath, named_paths
from farm.job.spec import JobSpec
from farm.words import MEASURED

TESTS = [
    *("test/", "tests/", "__tests__/", "test_*.py", "*_test.*", "*_spec.rb", "*.test.*", "*.spec.*"),
    *("conftest.py", "test.*js", "test.ts", "tests.py"),
]
# Tools read these without being told to, and each can decide what runs and how it counts.
TOOL_SETTINGS = [
    *("pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"),
    *("package.json", "jest.config.*", "vitest.config.*", "ava.config.*", ".mocharc.*", ".rspec"),
    *("Makefile", "justfile"),
]
TEST_COMMAND = re.compile(r"\b(tests?|pytest|unittest|jest|mocha|vitest|ava|tape?|rspec)\b(?![/.])")
WILDCARD = re.compile(r"(?<!\\)[*?\[]")


def measures_in_place(spec: JobSpec, *, reads_candidate: bool) -> bool:
    """Whether scoring or tests run on the candidate's tree, and not on the base commit's alone."""
    evaluate = spec.evaluate
    run_scores = evaluate.run and (evaluate.metric in MEASURED or not (evaluate.verify or evaluate.judge))
    return bool(run_scores or evaluate.build or evaluate.test or reads_candidate)


def unnamed_patterns(edit: list[str]) -> list[str]:
    """Those that name no file or folder, such as `**` and `*.py`."""
    opening = (pattern for pattern in edit if pattern.strip() and not pattern.startswith(("!", "#")))
    return [pattern for pattern in opening if all(map(WILDCARD.search, PurePosixPath(pattern.strip("/")).parts))]


def refuse_unnamed_patterns(edit: list[str], files: Collection[str]) -> None:
    if unnamed := unnamed_patterns(edit):
        covered = (path for path in files if matches(edit, path) and not matches(TESTS + TOOL_SETTINGS, path))
        tops = sorted({re.sub("/.*", "/**", path) for path in covered if not path.startswith(".")})
        raise FarmError(
            f'edit: "{unnamed[0]}" names no file or folder. Scoring or tests run on the candidate\'s files, so a '
            "candidate could rewrite what measures it. List the files and folders of the code to improve"
            + (f", out of: {', '.join(tops[:12])}{' and more' * (len(tops) > 12)}" if tops else "")
        )


def evaluator_paths(spec: JobSpec) -> set[NamedPath]:
    """What the job's commands name. The arguments of `setup`, `build` and a proposer are the code under test."""
    evaluate = spec.evaluate
    measuring = (evaluate.run, evaluate.verify, evaluate.gate and evaluate.gate.command)
    preparing = (evaluate.setup, evaluate.build, evaluate.test, evaluate.profile, spec.propose.command)
    named = {name for command in measuring if command for name in named_paths(command)}
    named |= {name for command in preparing if command for name in named_paths(command) if name.role == "program"}
    return {name for name in named if name.path != "." and not name.path.startswith(("/", "..", "~"))}


def closed_programs(spec: JobSpec, files: Collection[str], root: Path) -> list[str]:
    """The scripts that the job's commands start, less those that `edit` names. A link stands for its target too."""
    programs = {name.path for name in evaluator_paths(spec) if name.role == "program"}
    programs |= {os.path.relpath(os.path.realpath(root / path), root) for path in programs}
    by_name = [pattern for pattern in spec.edit if not WILDCARD.search(pattern)]

    def is_named(path: str) -> bool:
        return any(matches([pattern], path) and Path(pattern).name == Path(path).name for pattern in by_name)

    return sorted(path for path in programs if path in files and not is_named(path))


def tests_and_settings(edit: list[str]) -> list[str]:
    """Patterns that close these files, old or new, wherever no pattern of `edit` asks for them by name."""
    closed = TESTS + TOOL_SETTINGS
    asking = [pattern.rstrip("/") for pattern in edit if pattern[:1] not in "!#" and matches(closed, f"{pattern}/")]
    return closed + [f"!{pattern}{inside}" for pattern in asking for inside in ("", "/**")]
