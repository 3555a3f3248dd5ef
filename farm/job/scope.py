"""What a candidate may change."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from pathspec import GitIgnoreSpec

from farm.git.trees import ABSENT, SUBMODULE, SYMLINK, Change, read_blobs
from farm.job.spec import JobSpec

# Also the spellings that macOS and Windows take for `.git`.
GIT_FOLDER = re.compile(r"(\.git|git~1)[. ]*", re.IGNORECASE)
INVISIBLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
UNPRINTABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
GIT_SETTINGS = (".gitattributes", ".gitmodules", ".lfsconfig")


@lru_cache(maxsize=512)
def _compiled(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(patterns)


def matches(patterns: Iterable[str], path: str) -> bool:
    """Whether gitignore patterns cover a path."""
    return _compiled(tuple(patterns)).match_file(path)


def literal(path: str) -> str:
    """The gitignore pattern for just this file or folder."""
    return "/" + re.sub(r"([\\*?\[\] ])", r"\\\1", path)


def is_protected(protected: Sequence[str], path: str) -> bool:
    """Letter case is set aside, as it is on macOS."""
    return matches(map(str.lower, protected), path.lower())


def path_refusal(spec: JobSpec, protected: Sequence[str], path: str) -> str | None:
    """Why a candidate may not write this path, which is relative to the repo's root; None if it may."""
    parts = path.split("/")
    if UNPRINTABLE.search(path):
        return f"{path!a} has a name that is not plain text"
    if {"", ".", ".."} & set(parts):
        return f"{path} is not a plain path inside the repo"
    if any(GIT_FOLDER.fullmatch(INVISIBLE.sub("", part)) for part in parts) or parts[-1].lower() in GIT_SETTINGS:
        return f"{path} belongs to git"
    if is_protected(protected, path):
        return f"{path} is protected: the job file, fixtures, evaluator, submodules and LFS files cannot be edited"
    if not matches(spec.edit, path):
        return f"{path} is outside `edit` ({', '.join(spec.edit)})"
    return None


def out_of_scope(
    spec: JobSpec, protected: Sequence[str], changes: Iterable[Change], repo: Path | None = None
) -> str | None:
    """Why this change must be refused whole; None if all of it is allowed.

    `repo` holds the changed blobs, for a job that may edit only a hook's own entries, or a skill's description.
    """
    for change in changes:
        if refusal := path_refusal(spec, protected, change.path):
            return refusal
        if change.new_mode == SYMLINK:
            return f"{change.path} is a symbolic link, which a candidate may not make or change"
        if change.new_mode == SUBMODULE:
            return f"{change.path} is a git repo of its own"
        if change.old_mode != change.new_mode and _holds_protected(protected, change.path):
            return f"{change.path} would replace a folder that holds protected files"
        if repo and (refusal := _beyond_its_part(spec, change, repo)):
            return refusal
    return None


def _beyond_its_part(spec: JobSpec, change: Change, repo: Path) -> str | None:
    plugin = spec.evaluate.plugin
    if not (plugin and (plugin.trigger or (plugin.hook and change.path == plugin.hooks_file))):
        return None
    if ABSENT in (change.old_mode, change.new_mode):
        return f"{change.path} may be edited, but not made or deleted"
    from farm.job.plugin.edits import beyond_description  # late, as it loads YAML
    from farm.job.plugin.hooks import beyond_hook

    before, after = read_blobs(repo, (change.old_blob, change.new_blob))
    if plugin.hook and not plugin.trigger:
        return beyond_hook(plugin.hook, before, after)
    return beyond_description(change.path, before, after)


def _holds_protected(protected: Sequence[str], path: str) -> bool:
    """Fixtures are absent from a worktree, so nothing there stops a file from taking their folder's name."""
    folder = literal(path).lower() + "/"
    return any(pattern.lower().startswith(folder) for pattern in protected)
