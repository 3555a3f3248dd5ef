"""A plugin's hooks.json: which hooks it holds, and whose entries a change touches."""

import json
import re
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, ValidationError

SCRIPT = re.compile(r"\$\{?CLAUDE_PLUGIN_ROOT\}?\"?/((?:[\w.-]+/)*([\w-]+)[\w.-]*)")


class _HookGroup(BaseModel):
    matcher: str | None = None
    hooks: list[dict[str, Any]]


class _File(BaseModel):
    model_config = ConfigDict(extra="allow")
    hooks: dict[str, list[_HookGroup]] = {}


class HookEntry(NamedTuple):
    event: str
    matcher: str
    name: str  # the stem of the script that it runs; empty for an inline command
    script: str  # its path in the plugin
    settings: str  # the whole entry, as JSON


def read_entries(content: bytes) -> list[HookEntry]:
    """Raises ValueError for a file that the CLI would not load."""
    entries = []
    for event, groups in _load(content).hooks.items():
        for group in groups:
            for hook in group.hooks:
                script = SCRIPT.search(f"{hook.get('command')} {hook.get('args')}")
                path, name = script.groups() if script else ("", "")
                entries.append(HookEntry(event, group.matcher or "", name, path, json.dumps(hook, sort_keys=True)))
    return entries


def beyond_hook(hook: str, before: bytes, after: bytes) -> str | None:
    """Why this change to hooks.json goes beyond one hook's own entries; None if it does not."""
    try:
        old, new = (sorted(entry for entry in read_entries(each) if entry.name != hook) for each in (before, after))
    except ValueError as error:
        return f"hooks.json is not valid: {error}"
    if old != new or _load(before).model_extra != _load(after).model_extra:
        return f"in hooks.json only the entries of the hook {hook} may change"
    return None


def _load(content: bytes) -> _File:
    try:
        return _File.model_validate(json.loads(content))
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from error
