"""Which of a plugin job's edits reach the model, and which a candidate may make."""

import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath

from farm.errors import FarmError
from farm.job.file.values import allowing
from farm.job.plugin.parts import FRONT_MATTER, INSTRUCTION_FILES, PROJECT_FOLDER, Part, Plugin, split_front_matter
from farm.job.spec import JobSpec

DESCRIPTION = re.compile(r"^description:.*\n(?:[ \t].*\n|\n)*", re.M)
WORD = re.compile(r"[\w-]+")
LONGEST_DESCRIPTION = 1024  # the Agent Skills format allows no more
ALWAYS_LOADED = ("hooks", "bin", ".claude-plugin", ".mcp.json", "settings.json")

Reader = Callable[[Iterable[str]], Iterable[tuple[str, bytes]]]  # gives each path with its content


def started_part(plugin: Plugin, spec: JobSpec) -> Part | None:
    """The command, skill or agent that the job names."""
    assert spec.evaluate.plugin
    if not (named := spec.evaluate.plugin.named):
        return None
    kind, name = named
    if not (part := plugin.find(kind, name)):
        raise FarmError(f"The plugin has no {kind} {name}. It has: {', '.join(plugin.parts(kind)) or 'none'}.")
    return part


def works_in_repo(spec: JobSpec, part: Part | None) -> bool:
    """The CLI reads CLAUDE.md and .claude/ from the folder that it works in, so a job on those runs in the repo."""
    if part:
        return part.in_project or any(_names(pattern, INSTRUCTION_FILES) for pattern in allowing(spec.edit))
    return any(map(_names_project_file, allowing(spec.edit)))


def loads_plugin(spec: JobSpec, part: Part | None) -> bool:
    return not (part.in_project if part else all(map(_names_project_file, allowing(spec.edit))))


def check_plugin_edits(
    spec: JobSpec, repo: Path, files: Collection[str], editable: Collection[str], read: Reader
) -> None:
    """Refuses a job that may edit only files which no trial loads, and which no loaded file names."""
    settings = spec.evaluate.plugin
    assert settings
    plugin, part = Plugin.at(repo, settings.path), None
    with suppress(FarmError):  # the base commit may differ from the checkout; a trial says so if it has none either
        part = started_part(plugin, spec)
    if settings.named and not part:
        return
    home = PurePosixPath(settings.path)
    commands = {str(home / each.path) for each in plugin.parts("command").values()}
    if works_in_repo(spec, part):
        loaded = set(files) - commands if part else set(files)
    else:
        offered = [*plugin.parts("skill").values(), *plugin.parts("agent").values()]
        parts = [part, *offered] if part else [*offered, *plugin.parts("command").values()]
        places = [
            *map(PurePosixPath, ALWAYS_LOADED),
            *(each.path.parent if each.kind == "skill" else each.path for each in parts),
        ]
        loaded = {path for path in files if any(PurePosixPath(path).is_relative_to(home / place) for place in places)}
    loaded |= {str(home / part.path)} & set(files) if part else set()
    unread, others = loaded, {path for path in files if PurePosixPath(path).is_relative_to(home)} - loaded
    while loaded.isdisjoint(editable):
        if not unread:
            raise FarmError(
                f"edit: no change to {', '.join(sorted(editable)[:5])} can matter, as a trial loads no such file and "
                "none of its files names one. List the file of the command, skill or agent that evaluate.plugin "
                "starts, a file that it uses, or CLAUDE.md by its name."
            )
        words = {word for _, content in read(unread) for word in WORD.findall(content.decode(errors="replace"))}
        named = {path for path in others if words & _mentions(PurePosixPath(path).relative_to(home), path in commands)}
        loaded, unread, others = loaded | named, named, others - named


def beyond_description(path: str, before: bytes, after: bytes) -> str | None:
    """Why a trigger job may not make this change. Its trials never run the skill, so they cannot vouch for more."""
    old, new = (content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n") for content in (before, after))
    if PurePosixPath(path).name != "SKILL.md" or _without_description(old) != _without_description(new):
        return "a trigger job may change only the `description` in the skill's front matter"
    was, now = (len(split_front_matter(text)[0].get("description", "")) for text in (old, new))
    if not 0 < now <= max(was, LONGEST_DESCRIPTION):
        return f"a skill's description must have 1 to {LONGEST_DESCRIPTION} characters, and this has {now}"
    return None


def _without_description(text: str) -> str:
    end = match.end() if (match := FRONT_MATTER.match(text)) else 0
    return DESCRIPTION.sub("", text[:end]) + text[end:]


def _mentions(path: PurePosixPath, is_command: bool) -> set[str]:
    """Words that may lead to a file: its name, or that of a folder which is read as a whole."""
    names = [path.name, *(() if is_command else path.parts[:-1])]
    return {word for name in names for word in WORD.findall(name)[:1]}


def _names(pattern: str, names: Collection[str]) -> bool:
    return any(part in names for part in pattern.split("/"))


def _names_project_file(pattern: str) -> bool:
    return _names(pattern, (*INSTRUCTION_FILES, PROJECT_FOLDER))
