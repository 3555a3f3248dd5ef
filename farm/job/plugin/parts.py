"""Where Claude Code finds commands, agents and skills: in a plugin, with or without a manifest, or in a project."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import yaml

from farm.errors import FarmError
from farm.git.command import git, nul_separated
from farm.text import read_text

MANIFEST, MARKETPLACE = ".claude-plugin/plugin.json", ".claude-plugin/marketplace.json"
PROJECT_FOLDER = ".claude"
INSTRUCTION_FILES = ("CLAUDE.md", "AGENTS.md")
FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?\n)?---[ \t]*(?:\n|$)", re.S)
PLAIN_SETTING = re.compile(r"^([\w-]+):[ \t]*(\S.*?)[ \t]*$", re.M)
LOOSE_SKILLS = ("SKILL.md", "*/SKILL.md", "*/*/SKILL.md", "*/*/*/SKILL.md")

PartKind = Literal["command", "agent", "skill", "instructions"]


@dataclass(frozen=True, slots=True)
class Part:
    """A command, an agent, a skill, or a file of instructions such as CLAUDE.md."""

    kind: PartKind
    name: str  # as the CLI knows it, after the plugin's prefix
    path: PurePosixPath  # in the plugin's folder
    settings: dict[str, str]  # the plain values of its front matter
    body: str
    in_project: bool = False  # the CLI takes it from the folder that it works in, and not from a plugin

    @property
    def names(self) -> set[str]:
        """A skill also goes by its folder's name."""
        return {self.name, self.path.parent.name or self.name} if self.kind == "skill" else {self.name}


@dataclass(frozen=True, slots=True)
class Plugin:
    folder: Path
    manifest: dict[str, Any]  # its own, or one that is made for it
    has_manifest: bool

    @classmethod
    def at(cls, repo: Path, path: str | PurePosixPath) -> "Plugin":
        folder = repo / path
        if (folder / MANIFEST).exists():
            manifest = _read_object(folder / MANIFEST)
            if not isinstance(manifest.get("name"), str):
                raise FarmError(f"{MANIFEST} must give the plugin's name.")
            return cls(folder, manifest, has_manifest=True)
        entries = [entry for source, entry in _marketplace_entries(repo) if source == PurePosixPath(path)]
        name = entries[0].get("name") if len(entries) == 1 else PurePosixPath(path).name
        return cls(folder, _inferred_manifest(folder, str(name or "local"), entries), has_manifest=False)

    @property
    def name(self) -> str:
        return str(self.manifest["name"])

    def parts(self, kind: PartKind, stem: str | None = None) -> dict[str, Part]:
        """The plugin's own, then those of the project. With `stem`, only files of that name are read."""
        found: dict[PurePosixPath, Part] = {}
        for place, in_project in self._places(kind):
            for path in _files(kind, place):
                if (
                    stem in (None, path.stem)
                    and path.is_file()
                    and path.resolve().is_relative_to(self.folder.resolve())
                ):
                    part = self._read(kind, path, place, in_project)
                    found.setdefault(part.path, part)
        named: dict[str, Part] = {}
        for part in found.values():
            named.setdefault(part.name, part)
        return named

    def find(self, kind: PartKind, name: str) -> Part | None:
        """An agent's name may leave out the plugin's own, as in `research` for `arckit-research`."""
        name = name.removeprefix("/").removeprefix(f"{self.name}:")
        if kind == "command" and (command := self.parts(kind, name.rpartition(":")[2]).get(name)):
            return command
        parts = self.parts(kind)
        by_folder = next((part for part in parts.values() if name in part.names), None)
        return parts.get(name) or by_folder or parts.get(f"{self.name}-{name}")

    def qualified(self, part: Part) -> set[str]:
        """The names by which the CLI lists it."""
        return {self.prefix(part) + name for name in part.names}

    def prefix(self, part: Part) -> str:
        return "" if part.in_project else f"{self.name}:"

    def _places(self, kind: PartKind) -> list[tuple[Path, bool]]:
        """A manifest's paths replace the usual folder of commands or agents, and add to that of skills."""
        if kind == "instructions":
            return [(self.folder / name, True) for name in (*INSTRUCTION_FILES, f"{PROJECT_FOLDER}/CLAUDE.md")]
        usual, declared = f"{kind}s", _paths(self.manifest.get(f"{kind}s"))
        own = [usual, *declared] if kind == "skill" else declared or [usual]
        places = [Path(os.path.normpath(self.folder / path)) for path in own]
        inside = [(place, False) for place in places if place.is_relative_to(self.folder)]
        return [*inside, (self.folder / PROJECT_FOLDER / usual, True)]

    def _read(self, kind: PartKind, path: Path, place: Path, in_project: bool) -> Part:
        settings, body = split_front_matter(read_text(path))
        inside = PurePosixPath(path.relative_to(self.folder))
        folders = path.relative_to(place).parts[:-1]
        names = {
            "command": (*folders, inside.stem),
            "agent": (*(() if in_project else folders), settings.get("name", inside.stem)),
            "skill": (settings.get("name", path.parent.name),),
            "instructions": (str(inside),),
        }
        return Part(kind, ":".join(names[kind]), inside, settings, body, in_project)


def split_front_matter(text: str) -> tuple[dict[str, str], str]:
    match = FRONT_MATTER.match(text)
    if not match:
        return {}, text
    try:
        loaded = yaml.load(match[1] or "", yaml.BaseLoader)
    except yaml.YAMLError:
        loaded = dict(PLAIN_SETTING.findall(match[1]))  # the CLI also takes unquoted colons and brackets
    settings = {}
    for key, value in loaded.items() if isinstance(loaded, dict) else ():
        items = value if isinstance(value, list) else [value]
        settings[key] = ", ".join(item for item in items if isinstance(item, str))
    return settings, text[match.end() :]


def find_plugins(repo: Path) -> list[PurePosixPath]:
    """The folders that a tracked manifest or marketplace declares as plugins, outermost first."""
    manifests = nul_separated(git(repo, "ls-files", "-z", "--", f":(glob)**/{MANIFEST}", user=True))
    folders = {PurePosixPath(path).parents[1] for path in manifests} | {
        source for source, _ in _marketplace_entries(repo)
    }
    return sorted(folders, key=lambda folder: (len(folder.parts), folder))


def _marketplace_entries(repo: Path) -> Iterator[tuple[PurePosixPath, dict[str, Any]]]:
    """The marketplace's plugins that lie in this repo, each with its folder."""
    listing = _read_object(repo / MARKETPLACE).get("plugins") if (repo / MARKETPLACE).is_file() else []
    for entry in listing if isinstance(listing, list) else ():
        if isinstance(entry, dict) and isinstance(entry.get("source"), str):
            source = PurePosixPath(entry["source"])
            if not source.is_absolute() and ".." not in source.parts and (repo / source).is_dir():
                yield source, entry


def _inferred_manifest(folder: Path, name: str, entries: list[dict[str, Any]]) -> dict[str, Any]:
    """What the marketplace says of the folder's plugins, as one. Without any, the skills that lie about in it."""
    manifest: dict[str, Any] = {"name": name}
    for key in ("commands", "agents", "skills"):
        if paths := [path for entry in entries for path in _paths(entry.get(key))]:
            manifest[key] = paths
    manifest |= {key: entry[key] for entry in entries for key in ("hooks", "mcpServers") if key in entry}
    if not entries:
        loose = sorted(path.parent.relative_to(folder) for pattern in LOOSE_SKILLS for path in folder.glob(pattern))
        apart = {PROJECT_FOLDER, "node_modules"}
        manifest["skills"] = [f"./{'/'.join(path.parts)}" for path in loose if not apart & set(path.parts)]
    return manifest


def _paths(declared: object) -> list[str]:
    items = declared if isinstance(declared, list) else [declared]
    return [item for item in items if isinstance(item, str)]


def _files(kind: PartKind, place: Path) -> list[Path]:
    if kind == "skill":
        return [place / "SKILL.md"] if (place / "SKILL.md").is_file() else sorted(place.glob("*/SKILL.md"))
    return sorted(place.glob("**/*.md")) if place.is_dir() else [place]


def _read_object(path: Path) -> dict[str, Any]:
    try:
        loaded = json.loads(read_text(path))
    except (OSError, ValueError, RecursionError) as error:
        raise FarmError(f"{path.parent.name}/{path.name} cannot be read as JSON: {error}.") from error
    if not isinstance(loaded, dict):
        raise FarmError(f"{path.parent.name}/{path.name} must hold a JSON object.")
    return loaded
