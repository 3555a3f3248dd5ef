"""Reads the words after `farm init`, such as `command requirements adr mode:full`."""

from dataclasses import dataclass, field

from farm.errors import FarmError
from farm.job.plugin.parts import INSTRUCTION_FILES

KINDS = ("command", "agent", "hook", "skill")
MODES = {
    "command": ("prompt", "full"),
    "skill": ("prompt", "trigger", "full"),
    "instructions": ("prompt",),
    "agent": ("agent", "full"),
    "hook": ("hook", "full"),
}
EVERY = "all"
USAGE = "Write, for example: command notes, skill pdf mode:trigger, agent research, hook lint, CLAUDE.md, all."


@dataclass(slots=True)
class TargetGroup:
    """Names of one kind, with the settings that follow them."""

    kind: str
    names: list[str] = field(default_factory=list)
    mode: str = ""
    via: str = ""  # the command that starts an agent or fires a hook


@dataclass(slots=True)
class Targets:
    groups: list[TargetGroup]
    plugin: str = ""


def parse_targets(words: list[str]) -> Targets:
    targets = Targets([TargetGroup("command")])
    for word in " ".join(words).replace(",", " ").split():
        key, colon, value = word.partition(":")
        group = targets.groups[-1]
        if word.lower().removesuffix("s") in KINDS:
            targets.groups.append(TargetGroup(word.lower().removesuffix("s")))
        elif word.rpartition("/")[2] in INSTRUCTION_FILES:
            targets.groups.append(TargetGroup("instructions", [word]))
        elif colon and key == "plugin":
            targets.plugin = value
        elif colon and key in ("mode", "via"):
            setattr(group, key, value)
        else:
            if group.kind == "instructions":
                targets.groups.append(group := TargetGroup("command"))
            group.names.append(word)
    if len(targets.groups) > 1 and targets.groups[0] == TargetGroup("command"):
        del targets.groups[0]
    for group in targets.groups:
        _check_group(group)
    return targets


def _check_group(group: TargetGroup) -> None:
    modes = MODES[group.kind]
    group.mode = group.mode or modes[0]
    if not group.names:
        raise FarmError(f"Name the {group.kind} to optimise. {USAGE}")
    if group.mode not in modes:
        raise FarmError(f"mode:{group.mode} does not fit {group.names[0]}; its modes are {' and '.join(modes)}.")
    if group.via and group.kind not in ("agent", "hook"):
        raise FarmError("via:COMMAND names the command that starts an agent or fires a hook, and follows one of those.")
