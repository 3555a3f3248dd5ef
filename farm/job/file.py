"""Reads a job file, and refuses a bad one with the key and how to fix it."""

import json
import os
import re
import tomllib
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from farm.errors import FarmError
from farm.git.command import is_url, repo_root
from farm.job import limits
from farm.job.rules import problems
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
        found = _explain(error)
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


def read_text(path: Path, limit: int) -> str:
    """A user's text file, with its line ends as `\\n`."""
    try:
        if path.exists() and not path.is_file():
            raise FarmError(f"{path} is not a file.")
        limits.within(path.stat().st_size, limit, str(path), "Is it the right file?")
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
    text = read_text(path, limits.JOB_FILE_BYTES)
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


# Says in the job file's own words what is wrong with a key, and how to mend it.

Key = tuple[str, ...]
ANY_NAME = "*"
MISSING = {
    "goal": 'say what should get better, as in goal = "Parse the logs faster."',
    "edit": 'list what a candidate may change, as in edit = ["src/**"]',
    "evaluate": 'add a table [evaluate] with a command that prints a score, as in run = "python bench.py"',
}
WANTED = {
    "string_type": "text in quotes",
    "int_type": "a whole number, with no quotes or unit",
    "float_type": "a number, with no quotes or unit",
    "finite_number": "a finite number",
    "bool_type": "true or false, with no quotes",
    "list_type": 'a list, as in ["a", "b"]',
    "dict_type": "a table",
    "model_type": "a table",
}
# What other tools call our keys, where the spelling is too far off to be guessed.
SYNONYMS = {
    "budget": "stop.usd",
    "cost": "stop.usd",
    "iterations": "stop.candidates",
    "files": "edit",
    "scope": "edit",
    "objective": "goal",
    "train": "fixtures.held_in",
    "test": "fixtures.held_out",
    "evaluate.command": "evaluate.run",
    "evaluate.cmd": "evaluate.run",
}


def _explain(error: ValidationError) -> list[str]:
    """One line for each problem. A key that is missing only because it is misspelt is named once."""
    details = error.errors()
    meant = {_nearest(_key(detail)) for detail in details if detail["type"] == "extra_forbidden"}
    return [_line(detail) for detail in details if not (detail["type"] == "missing" and _key(detail) in meant)]


def known_keys(model: type[BaseModel] = JobSpec, above: Key = ()) -> Iterator[Key]:
    for name, field in model.model_fields.items():
        key = (*above, name)
        yield key
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from known_keys(kind, (*key, ANY_NAME) if get_origin(field.annotation) is dict else key)


def _key(detail: ErrorDetails) -> Key:
    return tuple(part for part in detail["loc"] if isinstance(part, str))


def _line(detail: ErrorDetails) -> str:
    key, kind = _key(detail), detail["type"]
    name = ".".join(key)
    if kind == "extra_forbidden":
        return f"{name}: unknown key. {_suggestion(key)}"
    if kind == "json_invalid":
        return "A value is nested too deeply, or is too large, for a job file."
    if kind == "missing":
        return f"{name}: missing; {MISSING.get(name, 'add it')}."
    if kind == "value_error":
        return f"{name}: {detail['msg'].removeprefix('Value error, ')}."
    wanted = f"should be {WANTED[kind]}" if kind in WANTED else detail["msg"].removeprefix("Input ")
    return f"{name}: {wanted}, but is {json.dumps(detail['input'], default=str)[:80]}."


def _siblings(key: Key) -> list[str]:
    return [
        known[-1]
        for known in known_keys()
        if len(known) == len(key)
        and all(ours in (theirs, ANY_NAME) for ours, theirs in zip(known[:-1], key, strict=False))
    ]


def _nearest(key: Key) -> Key | None:
    word, siblings = key[-1].strip().lower().replace("-", "_"), _siblings(key)
    if word in siblings:
        return (*key[:-1], word)
    if synonym := SYNONYMS.get(".".join(key)) or SYNONYMS.get(word):
        return tuple(synonym.split("."))
    everywhere = sorted((known for known in known_keys() if ANY_NAME not in known), key=len)
    if same_word := [known for known in everywhere if known[-1] == word]:
        return same_word[0]
    if close := get_close_matches(word, siblings, n=1):
        return (*key[:-1], close[0])
    return next((known for known in everywhere if get_close_matches(word, known[-1:], cutoff=0.8)), None)


def _suggestion(key: Key) -> str:
    nearest = _nearest(key)
    if not nearest:
        return f"The keys here are {', '.join(_siblings(key))}."
    if nearest[:-1] == key[:-1]:
        return f"Did you mean `{nearest[-1]}`?"
    place = f"under [{'.'.join(nearest[:-1])}]" if nearest[:-1] else "at the top of the file, above every table"
    return f"Did you mean `{nearest[-1]}`, {place}?"
