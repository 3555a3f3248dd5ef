"""Runs a command, skill, agent, hook or instruction file through the `claude` CLI."""

import json
import re
import shlex
import shutil
from pathlib import Path

from farm.errors import FarmError, Outage
from farm.job.fixtures.content import expected_text
from farm.job.plugin.edits import loads_plugin, started_part, works_in_repo
from farm.job.plugin.parts import MANIFEST, Part, Plugin
from farm.job.scope import matches
from farm.job.spec import TOOL_CALLS_FILE, PluginSpec
from farm.messages import Failure
from farm.store.tables import Fixture
from workers import gateway
from workers.crashes import Crash, failure_of
from workers.prompts import render
from workers.reported_cost import reported_cost
from workers.sandboxes.base import CommandResult, Mount
from workers.trial.context import TrialContext
from workers.trial.plugin_runner.project import Project
from workers.trial.plugin_runner.transcript import StreamEvent, Transcript
from workers.workspace.worktrees.files import cleared, is_regular

MOST_TRANSCRIPT_BYTES = 200_000_000
NOT_FOUND = (126, 127)
OUT_OF_TURNS = "ran out of turns"
BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
WEB_TOOLS = ("WebFetch", "WebSearch")
EFFORTS = ("low", "medium", "high", "xhigh", "max")
MISSING = (
    "The plugin runner needs the `claude` CLI, and {where}. Install it (npm install -g @anthropic-ai/claude-code) "
    "where the worker runs; or, for Docker, have `setup` install it and name it in evaluate.plugin.cli."
)
ENVIRONMENT = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",  # nothing outlives a trial, so its instructions would only cost tokens
    "DISABLE_AUTOUPDATER": "1",
    "ENABLE_CLAUDEAI_MCP_SERVERS": "false",  # a subscription's connectors lead to the user's own mail and files
}


def run(trial: TrialContext) -> None:
    spec, ws, trace = trial.context.spec, trial.ws, trial.trace
    settings = spec.evaluate.plugin
    assert settings
    program, mounts = _find_program(trial, settings)
    wanted = settings.trigger and _should_start(trial.fixture)
    try:
        if not (ws.path / settings.path).resolve().is_relative_to(ws.path.resolve()):
            raise FarmError(f"{settings.path} is a link that leads out of the repo.")
        plugin = Plugin.at(ws.path, settings.path)
        part = started_part(plugin, spec)
    except FarmError as error:
        raise Crash(Failure(cause="the plugin does not load", detail=str(error))) from None
    project, workdir, loading = _prepare(trial, settings, plugin, part)
    request = project.fill(settings.arguments)
    opening, slash_commands = _opening(settings, plugin, part)
    answers = render("plugin_answers", answers={key: project.fill(text) for key, text in settings.answers.items()})
    agent = part if settings.agent else None
    prefix, stream = plugin.prefix(part) if part else "", ws.io / "transcript.jsonl"
    words = [program, *loading, *_options(settings, prefix, agent, answers=answers, network=spec.sandbox.network)]
    short_paths = {f"{workdir}/": "", str(workdir): ".", f"{ws.workdir}/": ""}

    with reported_cost(trial.context, None if settings.gateway else "the claude CLI", network=True) as cost:
        done, cost_usd = gateway.run(
            trial.context,
            trial.ws,
            f"cd {shlex.quote(str(workdir))} && exec {shlex.join(words)} > {shlex.quote(str(stream))}",
            timeout=trial.timeout,
            env={**trial.env, **ENVIRONMENT, "CLAUDE_CONFIG_DIR": str(trial.ws.io / "claude")},
            stdin=f"{opening} {request}".strip().encode(),
            mounts=mounts,
            wanted=settings.gateway,
        )
        transcript = _read(stream, short_paths)
        end = transcript.end
        if end and not settings.gateway:
            cost.usd = cost_usd = max(end.total_cost_usd, 0)
    _raise_setup_error(done, transcript, program, through_gateway=settings.gateway)

    calls = [call.model_dump_json() + "\n" for call in transcript.calls.values()]
    cleared(ws.io, TOOL_CALLS_FILE).write_text("".join(calls), encoding="utf-8")
    trace.stdout, trace.stderr = (end and end.result) or "", done.stderr
    trace.seconds, trace.cost_usd = done.seconds, cost_usd
    trace.events, trace.failures = transcript.events, transcript.failures
    trace.metrics = {"turns": end.num_turns, "tokens": transcript.tokens, "tool_calls": len(calls)} if end else {}
    failure = _failure(done, transcript, slash_commands)
    if settings.trigger:
        assert part
        trace.failures = _trigger_failures(plugin, part, transcript, request, wanted)
        trace.score = float(not trace.failures)
        if failure and failure.cause == OUT_OF_TURNS:  # it set to work without the skill
            failure = None
    else:
        try:
            trace.events.append({"type": "wrote", "files": project.collect(settings.outputs, trial.output)[:50]})
        except Crash as crash:
            failure = failure or crash.failure
    if failure:
        raise Crash(failure, timed_out=done.timed_out)


def _prepare(
    trial: TrialContext, settings: PluginSpec, plugin: Plugin, part: Part | None
) -> tuple[Project, Path, list[str]]:
    """The project, its folder in the sandbox, and the options that make the CLI load the candidate's files."""
    spec, ws = trial.context.spec, trial.ws
    in_repo, as_plugin = works_in_repo(spec, part), loads_plugin(spec, part)
    hooks = _stop_hook(part) if part and settings.trigger else {}
    options = _setting_sources(ws.workdir if in_repo else None, hooks)
    if as_plugin:
        options += ["--plugin-dir", str(ws.workdir / settings.path)]
        if not plugin.has_manifest:
            cleared(plugin.folder, MANIFEST).write_text(json.dumps(plugin.manifest), encoding="utf-8")
    if not in_repo:
        return Project(ws.io / "project", trial.fixture_path, settings.omit), ws.io / "project", options
    inside = Path() if as_plugin else Path(settings.path)
    if matches(spec.edit, str(inside / "AGENTS.md")):  # beside a CLAUDE.md, the CLI would not read it
        cleared(ws.path / inside, ".claude/rules/farm-agents.md").write_text("@../../AGENTS.md\n", encoding="utf-8")
    return Project(ws.path / inside, trial.fixture_path, settings.omit), ws.workdir / inside, options


def _opening(settings: PluginSpec, plugin: Plugin, part: Part | None) -> tuple[str, set[str]]:
    """The words that start the part, and the slash commands of which the CLI must then know one."""
    if not part or settings.agent or settings.trigger:
        return "", set()
    name = plugin.prefix(part) + part.name
    if part.settings.get("user-invocable") == "false":
        return f"Use the {name} skill.", set()
    return f"/{name}", plugin.qualified(part)


def _read(stream: Path, short_paths: dict[str, str]) -> Transcript:
    if not is_regular(stream) or stream.stat().st_size > MOST_TRANSCRIPT_BYTES:
        return Transcript([], short_paths)
    with stream.open(encoding="utf-8", errors="replace") as lines:
        return Transcript(lines, short_paths)


def _raise_setup_error(done: CommandResult, transcript: Transcript, program: str, *, through_gateway: bool) -> None:
    """Raises what is the fault of the set-up or of the service, and so no verdict on the candidate."""
    stderr = done.stderr.strip()[-500:]
    if not transcript.start and done.exit in NOT_FOUND:
        raise FarmError(MISSING.format(where=f"{program} does not start in the sandbox ({stderr})"))
    if not transcript.start and "unknown option" in stderr:
        raise FarmError(f"This `claude` CLI is too old ({stderr}). Update it with `claude update`.")
    end = transcript.end
    if through_gateway or not end or end.terminal_reason != "api_error":
        return
    status = end.api_error_status
    if status in (401, 403) or "/login" in (end.result or ""):
        raise FarmError(
            f"The `claude` CLI could not sign in: {end.result}. With gateway = false, name its token in sandbox.env, "
            "and start the worker with --allow-env for it."
        )
    if status is None or status == 429 or status >= 500:
        raise Outage(f"The `claude` CLI could not reach the model: {end.result}")


def _failure(done: CommandResult, transcript: Transcript, slash_commands: set[str]) -> Failure | None:
    """The CLI exits with 0 where a command is unknown or a plugin half loaded, so its events are read too."""
    start, end = transcript.start, transcript.end
    if start and start.plugin_errors:
        return Failure(cause="the plugin does not load", detail="; ".join(each.message for each in start.plugin_errors))
    if start and slash_commands and slash_commands.isdisjoint(start.slash_commands):
        return Failure(cause="the plugin does not load", detail=f"The CLI does not know /{min(slash_commands)}.")
    if end and end.is_error and not done.timed_out:
        return Failure(cause=_stop_cause(end), detail="; ".join(end.errors) or end.result or "")
    return failure_of("claude", done) or (None if end else Failure(cause="claude gave no result", detail=done.stderr))


def _stop_cause(end: StreamEvent) -> str:
    reason = end.terminal_reason or end.subtype
    return {"max_turns": OUT_OF_TURNS, "api_error": "model call failed"}.get(reason, f"claude stopped: {reason}")


def _find_program(trial: TrialContext, settings: PluginSpec) -> tuple[str, list[Mount]]:
    """A job's own `cli` is never mounted, so that it cannot name a file of the host to get it into the sandbox."""
    if settings.cli:
        return str(trial.ws.workdir / settings.cli) if "/" in settings.cli else settings.cli, []
    if not trial.ws.policy.sandbox.uses_host_programs:
        return "claude", []
    found = shutil.which("claude")
    if not found:
        raise FarmError(MISSING.format(where="it is not on the worker's PATH"))
    program = Path(found).resolve()
    return str(program), [Mount(program)]


def _options(settings: PluginSpec, prefix: str, agent: Part | None, *, answers: str, network: bool) -> list[str]:
    # The CLI heeds a command's own model and effort, but not those of an agent that it is started as.
    own = agent.settings if agent else {}
    model = own.get("model", "inherit")
    return [
        *("--print", "--output-format", "stream-json", "--verbose", "--include-hook-events"),
        *("--model", settings.model if model == "inherit" else model),
        *(("--effort", own["effort"]) if own.get("effort") in EFFORTS else ()),
        *(("--agent", prefix + agent.name) if agent else ()),
        *("--max-turns", own["maxTurns"] if own.get("maxTurns", "").isdecimal() else str(settings.max_turns)),
        *("--permission-mode", "acceptEdits", "--permission-prompts", "none"),
        *("--allowedTools", ",".join([*settings.tools, *(WEB_TOOLS if network else ())])),
        *(("--disallowedTools", ",".join(settings.disallowed_tools)) if settings.disallowed_tools else ()),
        "--no-session-persistence",
        *(() if network else ("--strict-mcp-config",)),
        # The scratch project's path would otherwise keep trials from sharing the cached system prompt.
        "--exclude-dynamic-system-prompt-sections",
        *("--append-system-prompt", answers),
    ]


def _setting_sources(repo: Path | None, hooks: dict[str, object]) -> list[str]:
    """The options that load the repo's own instructions and settings, if any, and nothing from above it."""
    above = [str(folder / name) for folder in (repo.parents if repo else ()) for name in ("*.md", ".claude/**")]
    extra = json.dumps({"claudeMdExcludes": above, "hooks": hooks})
    return ["--setting-sources", "project" if repo else "", "--settings", extra]


def _should_start(fixture: Fixture) -> bool:
    """A trigger job scores whether the model starts a skill on the requests that call for it, and on no others."""
    answer = expected_text(fixture).strip()
    if answer.lower() not in BOOLEANS:
        raise FarmError(f'In a trigger job each answer is true or false, and one is "{answer[:40]}".')
    return BOOLEANS[answer.lower()]


def _stop_hook(skill: Part) -> dict[str, object]:
    """A hook that ends the run when the skill starts: its work would cost money and tell nothing more."""
    names = "|".join(re.sub(r"\W", ".", name) for name in sorted(skill.names))
    called = shlex.quote(f'"skill": ?"([^"]*[:/])?({names})"')
    command = f"""if grep -Eq {called}; then echo '{{"continue": false}}'; fi"""
    return {"PreToolUse": [{"matcher": "Skill", "hooks": [{"type": "command", "command": command}]}]}


def _trigger_failures(plugin: Plugin, skill: Part, transcript: Transcript, request: str, wanted: bool) -> list[Failure]:
    """Empty where the skill was started, or left alone, as it should be."""
    # The CLI also takes a bare name, unless another skill has it.
    names = plugin.qualified(skill) | skill.names - set(transcript.start.slash_commands if transcript.start else ())
    calls = [call for call in transcript.calls.values() if call.tool == "Skill" and not call.error]
    started = [str(call.input.get("skill")).removeprefix("/") for call in calls]
    if wanted == (not names.isdisjoint(started)):
        return []
    if not wanted:
        return [Failure(cause="the skill started when it should not", detail=f"Request: {request}")]
    instead = f"\nStarted instead: {', '.join(started)}" if started else ""
    return [Failure(cause="the skill did not start", detail=f"Request: {request}{instead}")]
