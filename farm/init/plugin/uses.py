"""What a command, agent or skill uses, as far as its text tells."""

import re
from pathlib import PurePosixPath

from farm.errors import FarmError
from farm.job.plugin.hooks import HookEntry, read_entries
from farm.job.plugin.parts import Part, Plugin
from farm.job.spec import HOOKS_FILE

SHORTEST = 200  # characters of instructions that leave something to improve
SHORTEST_WRAPPER = 5000  # below this, a command that starts an agent does little else
WEB = re.compile(r"\bWeb(?:Search|Fetch)\b|\bmcp__")
PLUGIN_FILE = re.compile(r"\$\{CLAUDE_PLUGIN_ROOT\}/([\w./-]+\.md)")
QUESTION = re.compile(r"header: `([^`]+)`.*\n(?:>.*\n|\s*\n)*((?:\s*- \*\*.*\n)+)")
OPTION = re.compile(r"- \*\*(.+?)\*\*")
RECOMMENDED = "(Recommended)"


def templates(plugin: Plugin, part: Part) -> list[PurePosixPath]:
    """The plugin's templates that it names, in its own order. Partials, such as templates/_x/y.md, are none."""
    paths = [PurePosixPath(path) for path in dict.fromkeys(PLUGIN_FILE.findall(part.body))]
    return [
        path
        for path in paths
        if "template" in str(path)
        and "/_" not in f"/{path}"
        and ".." not in path.parts
        and (plugin.folder / path).is_file()
    ]


def agents(plugin: Plugin, part: Part) -> list[Part]:
    """The agents that it names in quotes, in code or before the word "agent"."""

    def named(agent: Part) -> bool:
        name = re.escape(agent.name)
        return bool(re.search(rf"[\"`*](?:{re.escape(plugin.name)}:)?{name}[\"`*]|\b{name} (?:sub)?agent", part.body))

    return [
        agent for agent in plugin.parts("agent").values() if agent != part and agent.name in part.body and named(agent)
    ]


def needs_network(plugin: Plugin, part: Part) -> bool:
    if part.kind == "instructions":  # they speak of every kind of work, and a task seldom needs the web
        return False
    own = part.settings.get("tools") or part.settings.get("allowed-tools", "") + part.body
    return any(WEB.search(text) for text in [own, *(each.settings.get("tools", "") for each in agents(plugin, part))])


def unused_tools(plugin: Plugin, part: Part) -> list[str]:
    """Skill and Agent each bring a list of all that they can start, which every turn pays for."""
    if part.kind == "instructions" or part.settings.get("user-invocable") == "false":
        return []
    started = agents(plugin, part)
    text = " ".join(f"{each.settings} {each.body}" for each in (part, *started))
    used = {
        "Skill": re.search(rf"(?i)skill|(?<!/){re.escape(plugin.name)}:\w", text),
        "Agent": started or re.search(r"(?i:agent)|\bTask\b", text),
    }
    return [tool for tool in used if not used[tool]]


def answers(part: Part) -> dict[str, str]:
    """For each multiple-choice question, the option that it recommends, or else its first."""
    chosen = {}
    for header, listing in QUESTION.findall(part.body):
        options: list[str] = OPTION.findall(listing)
        if options:
            best = next((option for option in options if RECOMMENDED in option), options[0])
            chosen[header] = best.replace(RECOMMENDED, "").strip()
    return chosen


def too_short(plugin: Plugin, part: Part) -> str | None:
    length = len(part.body.strip())
    if length < SHORTEST_WRAPPER and part.kind == "command" and (started := agents(plugin, part)):
        return f"it only hands its work to an agent; use `agent {started[0].name}` or mode:full"
    return f"its {length} characters of instructions leave too little to gain" if length < SHORTEST else None


def hooks(plugin: Plugin) -> dict[str, list[HookEntry]]:
    """The entries of each hook that runs a script of the plugin."""
    path = plugin.folder / HOOKS_FILE
    try:
        entries = read_entries(path.read_bytes()) if path.is_file() else []
    except ValueError as error:
        raise FarmError(f"{path} is not valid: {error}.") from error
    return {
        name: [entry for entry in entries if entry.name == name] for name in sorted({e.name for e in entries} - {""})
    }
