"""The user's repo: where it is read from, its base commit, and work that the base does not hold."""

import os
from collections.abc import Callable
from pathlib import Path

from farm.errors import FarmError
from farm.git.command import git, records, resolve, try_git
from farm.job.file import parse_toml
from farm.job.protection import evaluator_paths
from farm.job.scope import is_protected, matches
from farm.job.spec import JobSpec
from farm.results.text import first_few

CLONE_SECONDS = 1800
INSTALLED = ["node_modules/", "bin/", ".venv/", "venv/"]  # ignored programs that the machine provides
LITTER = ["__pycache__/", "*.pyc", ".DS_Store", "*.swp", "*~", "/.lab/"]


def clone(url: str, base: str, folder: Path) -> Path:
    """A checkout of `base`, with as little history as the server allows."""

    def run(where: Path, *args: str | Path) -> None:
        git(where, *args, user=True, timeout=CLONE_SECONDS)

    plain = ("--config=core.autocrlf=false", "--template=")
    run(folder.parent, "clone", "-q", "--depth=1", "--no-checkout", *plain, "--", url, folder)
    if base != "HEAD":
        fetched = try_git(folder, "fetch", "-q", "--depth=1", "--", "origin", base, user=True, timeout=CLONE_SECONDS)
        if fetched.returncode:  # a short id or `main~2` is found only in the whole history
            run(folder, "fetch", "-q", "--depth=2147483647", "--tags", "-u", "origin", "+refs/heads/*:refs/heads/*")
        else:
            base = "FETCH_HEAD"
    run(folder, "checkout", "-q", "-f", "--detach", pin(folder, base, url))
    if (folder / ".gitmodules").exists():
        run(folder, "submodule", "update", "-q", "--init", "--recursive")
    return folder


def pin(root: Path, base: str, repo: str) -> str:
    if commit := resolve(root, base):
        return commit
    if base == "HEAD":
        raise FarmError(f"{repo} has no commit yet. Commit your files, since the farm works on commits.")
    raise FarmError(f'base: {repo} has no commit, branch or tag "{base}".')


def check_uncommitted(
    spec: JobSpec, root: Path, files: set[str] | None, copied: list[str], say: Callable[[str], None], *, strict: bool
) -> None:
    """Say what the checkout holds that trials would not. Where `strict`, refuse if it is the job's own code.

    `files` are those of the base commit, where known; `copied` are patterns for what is read from the checkout instead.
    """
    status = git(root, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", user=True)
    states = {
        record[3:].rstrip("/"): "untracked" if record[0] == "?" else "deleted" if "D" in record[:2] else "modified"
        for record in records(status)
        if not matches(LITTER, record[3:]) and not is_protected(copied, record[3:]) and not _is_job(root / record[3:])
    }
    named = evaluator_paths(spec)
    if files is not None and not (spec.evaluate.setup or spec.evaluate.build):
        for path, role in named:
            on_disk = os.path.isfile(root / path)  # noqa: PTH113 - Path raises on a word too long for a file's name
            if role == "program" and on_disk and path not in files and not matches(INSTALLED, path):
                states.setdefault(path, "not in the base commit")
    inside = tuple(f"{name.path}/" for name in named)
    needed = {path for path in states if matches(spec.edit, path) or f"{path}/".startswith(inside)}
    if needed and strict:
        raise FarmError(
            f"Uncommitted work: {first_few(f'{path} ({states[path]})' for path in needed)}. "
            "The farm runs the last commit, so commit this first (or have git ignore it). "
            "To run without it, set `base` to a branch or commit."
        )
    if states:
        say(
            f"Trials will not see uncommitted work: {first_few(f'{path} ({state})' for path, state in states.items())}."
        )


def _is_job(file: Path) -> bool:
    """Other jobs' files, as `farm init` writes them side by side, need no commit either."""
    try:
        return file.suffix == ".toml" and {"goal", "edit", "evaluate"} <= parse_toml(file).keys()
    except FarmError:
        return False
