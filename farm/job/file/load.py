"""Reads a job file, and refuses a bad one with the key and how to fix it."""

import json
import os
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from farm.errors import FarmError
from farm.git.command import is_url, repo_root
from farm.job import limits
from farm.job.file.explain import explain
from farm.job.file.rules import problems
from farm.job.spec import JobSpec


def load_job(path: Path | str, *, content: Path | None = None) -> JobSpec:
    """The job in this file, with `repo` as the absolute path of a checkout's top, or as a URL.

    `content` holds another version of the file, to be read in its place.
    """
    path = Path(path)
    settings = {"name": re.sub(r"[^\w.+-]+", "-", path.stem).strip(".-")} | parse_toml(content or path)
    try:
        spec = JobSpec.model_validate_json(json.dumps(settings, default=str), strict=True)
        found = list(problems(spec))
    except ValidationError as error:
        found = explain(error)
    refuse(path, found)
    edit = [re.sub(r"^(!?)\./", r"\1/", pattern) if pattern not in (".", "./") else "**" for pattern in spec.edit]
    return spec.model_copy(update={"repo": _find_repo(spec.repo, path), "edit": edit})


def refuse(path: Path | str, problems: Iterable[str]) -> None:
    if lines := "".join(f"\n  {problem}" for problem in problems):
        raise FarmError(f"{path}:{lines}")


def load_jobs(paths: Iterable[Path]) -> list[JobSpec]:
    """Several job files, so that none starts unless all can be read and no two are the same job."""
    files: dict[tuple[str, str], Path] = {}
    specs = []
    for path in paths:
        spec = load_job(path)
        first = files.setdefault((spec.repo, spec.name), path)
        if first.resolve() != path.resolve():
            raise FarmError(f"{first} and {path} are both the job {spec.name} of one repo. Give one another `name`.")
        specs.append(spec)
    return specs


def read_utf8(path: Path, limit: int) -> str:
    """A user's text file, with its line ends as `\\n`."""
    try:
        if path.exists() and not path.is_file():
            raise FarmError(f"{path} is not a file.")
        limits.check_size(path.stat().st_size, limit, str(path), "Is it the right file?")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise FarmError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise FarmError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    if "\0" in text:
        raise FarmError(f"{path} is not UTF-8 text: it holds a zero byte. Save the file as UTF-8.")
    return text


def parse_toml(path: Path) -> dict[str, Any]:
    text = read_utf8(path, limits.JOB_FILE_BYTES)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise FarmError(f"{path} is nested too deeply for a job file.") from None
    except ValueError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1].strip() if place else ""
        raise FarmError(
            f"{path} is not valid TOML: {error}.\n  {line[:200]}\n{_toml_advice(line, str(error))}"
        ) from None


def _toml_advice(line: str, error: str) -> str:
    if "overwrite" in error or "twice" in error:
        return "This key or table is given twice; keep one."
    if re.search("[\u2018\u2019\u201c\u201d\u00a0]", line):
        return 'Replace its curly quotes or no-break spaces with plain ones (").'
    if "\\" in line:
        return "Put text that holds a backslash in single quotes, and write paths with /."
    return 'Each line is `key = value` or `[table]`, with text in "quotes" and numbers such as 0.5.'


def _find_repo(repo: str, job_file: Path) -> str:
    if is_url(repo):
        return repo
    here = job_file.resolve().parent
    named = Path(os.path.expanduser(repo))  # noqa: PTH111 - Path raises on an unknown user
    # Like every path it counts from the root of the repo that holds the job file, where there is one.
    holder = None if named.is_absolute() else repo_root(here)
    if holder and named == Path():
        return str(holder)
    folder = ((holder or here) / named).resolve()
    if not folder.is_dir():
        raise FarmError(f"{job_file}: repo: {folder} does not exist. Give the path or URL of a git repo.")
    if (folder / "HEAD").is_file() and (folder / "objects").is_dir():
        return folder.as_uri()
    if not (root := repo_root(folder)):
        raise FarmError(
            f"{job_file}: repo: {folder} is not in a git repo. Run `git init` there and commit, or set `repo`."
        )
    return str(root)
