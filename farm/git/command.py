"""The one way to run git: through GitPython, with a `Git` of its own for each call.

Its `Repo` is not used. Shared between threads it gives wrong commits, and it reads only SHA-1 repos.
"""

import os
import subprocess
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack

from farm.errors import FarmError

if TYPE_CHECKING:
    from git import Git

OLDEST_GIT = (2, 38)  # for `merge-tree --write-tree`
# Whatever the user has configured, git runs no hook, signs nothing and does no upkeep on our behalf.
NO_SIDE_EFFECTS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.quotePath": "false",
    "commit.gpgSign": "false",
    "push.gpgSign": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
}
NO_USER_FILES = {"core.attributesFile": os.devnull, "core.excludesFile": os.devnull}
IDENTITY = {
    "GIT_AUTHOR_NAME": "experiment-farm",
    "GIT_AUTHOR_EMAIL": "farm@localhost",
    "GIT_COMMITTER_NAME": "experiment-farm",
    "GIT_COMMITTER_EMAIL": "farm@localhost",
}
SCRIPTED = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_REPLACE_OBJECTS": "1", "LC_ALL": "C"}
NO_USER_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
# The user's variables that say how to reach a remote. The rest, such as a hook's GIT_DIR, would misdirect git.
REMOTE_ACCESS = ("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_CONFIG_", "GIT_PROXY", "GIT_HTTP", "GIT_EXEC_PATH")
RAW_BYTES = "* -text -filter -ident -working-tree-encoding\n"


class GitError(FarmError):
    """git failed; the message holds what it said."""


class GitOptions(TypedDict, total=False):
    stdin: bytes
    env: Mapping[str, str] | None
    user: bool  # the repo or remote is the user's, so their configuration applies
    timeout: float | None


def git_environment() -> dict[str, str]:
    """For a git process that stays open on one of our own repos."""
    stray = _stray_variables(user=False)
    return {name: value for name, value in os.environ.items() if name not in stray} | _variables(user=False)


def _stray_variables(*, user: bool) -> list[str]:
    kept = REMOTE_ACCESS if user else ("GIT_EXEC_PATH",)
    return [name for name in os.environ if name.startswith("GIT_") and not name.startswith(kept)]


def _variables(*, user: bool) -> dict[str, str]:
    return IDENTITY | SCRIPTED | ({} if user else NO_USER_CONFIG)


@cache
def _git_class() -> "type[Git]":
    """GitPython takes 50 ms to import, and looks for git as it does."""
    try:
        from git import Git
    except ImportError:
        raise FarmError("git was not found. Install git 2.38 or newer, and put it on PATH.") from None
    if (version := Git().version_info) < OLDEST_GIT:
        raise FarmError(f"git {'.'.join(map(str, version))} is too old. Install git 2.38 or newer.")
    return Git


def try_git(
    folder: Path | str,
    *args: str | Path,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    user: bool = False,
    timeout: float | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Run git in a folder, and leave its exit status to the caller."""
    variables = _variables(user=user) | dict(env or {})
    # GitPython can add variables, but not take any away. And in place of a missing folder it takes the current one.
    unset = [f"-u{name}" for name in _stray_variables(user=user) if name not in variables]
    settings = NO_SIDE_EFFECTS if user else NO_SIDE_EFFECTS | NO_USER_FILES
    options = [word for key, value in settings.items() for word in ("-c", f"{key}={value}")]
    command = [*(["env", *unset] if unset else []), "git", "-C", str(folder), *options, *map(str, args)]
    running = _git_class()().execute(command, istream=subprocess.PIPE, as_process=True, env=variables)
    try:
        stdout, stderr = running.communicate(stdin, timeout)
    except subprocess.TimeoutExpired:
        running.kill()
        raise GitError(f"git {args[0]} gave no answer in {timeout:g} s") from None
    return subprocess.CompletedProcess(command, running.returncode, stdout, stderr)


def git(folder: Path | str, *args: str | Path, **options: Unpack[GitOptions]) -> bytes:
    """Run git in a folder and give its output, or raise GitError."""
    done = try_git(folder, *args, **options)
    if done.returncode:
        raise GitError(f"git {args[0]} failed in {folder}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def git_text(folder: Path | str, *args: str | Path, **options: Unpack[GitOptions]) -> str:
    """As `git`, for an answer such as an id or a path."""
    return os.fsdecode(git(folder, *args, **options)).removesuffix("\n")


def nul_separated(output: bytes) -> list[str]:
    """The fields of git's `-z` output."""
    return os.fsdecode(output).split("\0")[:-1]


def resolve(repo: Path | str, revision: str) -> str | None:
    """The commit that a name stands for in a user's repo, if any."""
    done = try_git(repo, "rev-parse", "-q", "--verify", "--end-of-options", f"{revision}^{{commit}}", user=True)
    return done.stdout.decode().strip() or None


def repo_root(folder: Path) -> Path | None:
    """The top of the checkout that holds this folder, if any."""
    done = try_git(folder, "rev-parse", "--show-toplevel", user=True)
    if b"dubious ownership" in done.stderr:
        raise GitError(done.stderr.decode(errors="replace").strip())
    return None if done.returncode else Path(os.fsdecode(done.stdout).removesuffix("\n")).resolve()


def common_folder(repo: Path) -> Path:
    """The `.git` folder that a user's repo shares with its other worktrees."""
    return Path(git_text(repo, "rev-parse", "--path-format=absolute", "--git-common-dir", user=True))


def is_url(repo: str) -> bool:
    """Whether git takes this for a remote: `scheme://host/path` or `host:path`."""
    return ":" in repo.partition("/")[0]


def object_format(any_id: str) -> str:
    return "sha256" if len(any_id) == 64 else "sha1"


def init_bare(folder: Path, like: str, *, first_commit: str | None = None) -> None:
    """Make a bare repo that converts no file's bytes, with ids of the same kind as `like`.

    With a `first_commit` it is shallow: git looks for no history before that.
    """
    (folder / "info").mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-q", "--bare", "--template=", f"--object-format={object_format(like)}")
    (folder / "info" / "attributes").write_text(RAW_BYTES)
    if first_commit:
        (folder / "shallow").write_text(f"{first_commit}\n")


def add_alternate(repo: Path, git_folder: Path) -> None:
    """Let a bare repo read the objects of another."""
    with (repo / "objects/info/alternates").open("ab") as alternates:
        alternates.write(os.fsencode(git_folder / "objects") + b"\n")
