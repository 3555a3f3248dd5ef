"""Which files make up the evaluator, and which of them the job file opens to edits on purpose."""

import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from farm.intake.commands import Named, named_paths
from farm.scope import matches
from farm.spec.job import JobSpec


def evaluator_paths(spec: JobSpec) -> set[Named]:
    """What the job's commands name. The arguments of `setup`, `build` and a proposer are the code under test."""
    evaluate = spec.evaluate
    measuring = (evaluate.run, evaluate.verify, evaluate.gate and evaluate.gate.command)
    preparing = (evaluate.setup, evaluate.build, spec.propose.command)
    named = {name for command in measuring if command for name in named_paths(command)}
    named |= {name for command in preparing if command for name in named_paths(command) if name.role == "program"}
    return {name for name in named if name.path != "." and not name.path.startswith(("/", "..", "~"))}


def closed_paths(spec: JobSpec, files: Iterable[str], root: Path) -> list[str]:
    """The evaluator's files and folders in the repo, less those that `edit` names. A link stands for its target too."""
    files = set(files)
    folders = {str(folder) for parent in {path.rpartition("/")[0] for path in files} for folder in _chain(parent)}
    closed = set()
    named = evaluator_paths(spec)
    named |= {Named(os.path.relpath(os.path.realpath(root / path), root), role) for path, role in named}
    for path, role in named:
        if (path in files and not _opens_file(spec.edit, path, exactly=role != "argument")) or (
            path in folders and not _opens_folder(spec.edit, path)
        ):
            closed.add(path)
    return sorted(closed - {"."})


def _chain(folder: str) -> list[PurePosixPath]:
    return [PurePosixPath(folder), *PurePosixPath(folder).parents]


def _fixed_part(pattern: str) -> PurePosixPath:
    """The leading folders and name that hold no wildcard."""
    return PurePosixPath(re.sub(r"[^/]*(?<!\\)[*?\[].*", "", pattern).replace("\\", "").strip("/"))


def _opens_file(edit: list[str], path: str, *, exactly: bool) -> bool:
    """A program is opened only by its own name; an argument also by a pattern that names its folder."""
    fixed = [_fixed_part(pattern) for pattern in edit if matches([pattern], path)]
    if exactly:
        return any(str(part) in (path, PurePosixPath(path).name) for part in fixed)
    return any(part.parts for part in fixed)


def _opens_folder(edit: list[str], path: str) -> bool:
    folder = PurePosixPath(path)
    fixed = [_fixed_part(pattern) for pattern in edit if not pattern.startswith("!")]
    return any(part.parts and (part.is_relative_to(folder) or folder.is_relative_to(part)) for part in fixed)
