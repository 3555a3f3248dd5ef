"""The user's repo: where it is read from, its base commit, and work that the base does not hold."""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from farm.errors import FarmError
from farm.git.command import git, is_url, nul_separated, resolve, try_git
from farm.job.file.load import parse_toml
from farm.job.fixtures.load import FixtureSet
from farm.job.scope import is_protected, literal, matches
from farm.job.shell import evaluator_paths
from farm.job.spec import JobSpec
from farm.text import first_few

CLONE_SECONDS = 1800
INSTALLED = ["node_modules/", "bin/", ".venv/", "venv/"]  # ignored programs that the machine provides
JUNK_PATTERNS = ["__pycache__/", "*.pyc", ".DS_Store", "*.swp", "*~", "/.lab/"]


@dataclass(frozen=True)
class CheckedOutJob:
    """A job file, and what it names in a checkout of its repo."""

    file: Path
    spec: JobSpec
    root: Path
    fixtures: FixtureSet
    say: Callable[[str], None]  # gets what the user should know
    steering: str = ""

    def in_repo(self, path: Path) -> str | None:
        """The path from the repo's root, if it lies inside. `root` may be a copy of the repo."""
        path = Path(os.path.normpath(path))
        top = next((top for top in (self.root, self.spec.repo) if path.is_relative_to(top)), None)
        return path.relative_to(top).as_posix() if top else None

    @cached_property
    def fixture_patterns(self) -> list[str]:
        """The fixtures' globs, as gitignore patterns."""
        patterns = []
        for glob in self.fixtures.patterns:
            place = self.root / Path(glob).expanduser()
            if path := self.in_repo(place):
                patterns.append(literal(path) if place.exists() else f"/{path}{'/' * glob.endswith('/')}")
        return patterns

    @cached_property
    def copied_patterns(self) -> list[str]:
        """What is read from the checkout and not from the commit: the job file, the steering file and fixtures."""
        files = [self.file.resolve(), *([self.root / self.spec.steering] if self.spec.steering else [])]
        return [literal(path) for file in files if (path := self.in_repo(file))] + self.fixture_patterns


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
    run(folder, "checkout", "-q", "-f", "--detach", base_commit_of(folder, base, url))
    if (folder / ".gitmodules").exists():
        run(folder, "submodule", "update", "-q", "--init", "--recursive")
    return folder


def base_commit_of(root: Path, base: str, repo: str) -> str:
    if commit := resolve(root, base):
        return commit
    if base == "HEAD":
        raise FarmError(f"{repo} has no commit yet. Commit your files, since the farm works on commits.")
    raise FarmError(f'base: {repo} has no commit, branch or tag "{base}".')


def check_uncommitted(job: CheckedOutJob, files: Collection[str] | None, *, strict: bool) -> None:
    """Say what the checkout holds that trials would not. Where `strict`, refuse if it is the job's own code.

    `files` are those of the base commit, where known.
    """
    spec, root, copied = job.spec, job.root, job.copied_patterns
    if is_url(spec.repo):
        return
    status = git(root, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", user=True)
    states = {
        record[3:].rstrip("/"): "untracked" if record[0] == "?" else "deleted" if "D" in record[:2] else "modified"
        for record in nul_separated(status)
        if not matches(JUNK_PATTERNS, record[3:])
        and not is_protected(copied, record[3:])
        and not _is_job(root / record[3:])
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
        job.say(
            f"Trials will not see uncommitted work: {first_few(f'{path} ({state})' for path, state in states.items())}."
        )


def _is_job(file: Path) -> bool:
    """Other jobs' files, as `farm init` writes them side by side, need no commit either."""
    try:
        return file.suffix == ".toml" and {"goal", "edit", "evaluate"} <= parse_toml(file).keys()
    except FarmError:
        return False
