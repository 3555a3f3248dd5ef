"""The plugin runner, with the real CLI and a scripted model."""

import json
import tomllib
import zipfile

import pytest

from farm.errors import FarmError, Outage
from farm.words import Outcome
from tests.scripted_model import KEY, Fault, ScriptedModel, call
from tests.scripted_plugin import NOTES, acts, project_of, write

LIST_OUTPUT = 'cd "$FARM_OUTPUT" && find . ! -type d | sort >&2; echo 1'


@pytest.fixture(autouse=True)
def cli_on_path(cli_env, monkeypatch):
    monkeypatch.setenv("PATH", cli_env["PATH"])


def causes(trace):
    return [failure.cause for failure in trace.failures]


def test_the_trace_holds_tools_errors_hook_trouble_denials_and_cost(trial, bwrap):
    def stumble(request):
        return [
            call("Read", file_path=f"{project_of(request)}/missing.txt"),
            call("Write", file_path="/tmp/elsewhere.md", content="x"),
            write(request, "RELEASE_NOTES.md", NOTES),
        ]

    commands = {"SessionStart": "echo chatter", "Stop": "echo broken >&2; exit 1"}
    hooks = {"hooks": {event: [{"hooks": [{"type": "command", "command": line}]}] for event, line in commands.items()}}
    trace = trial(acts(stumble), {"hooks/hooks.json": json.dumps(hooks)}, sandbox_name="bwrap")

    assert (trace.outcome, trace.score) == (Outcome.SCORED, 1)
    assert causes(trace) == ["permission denied: Write", "tool error: Read", "hook failed: Stop"]
    assert trace.failures[1].detail.startswith("missing.txt: ")
    assert [event["type"] for event in trace.events] == ["tool", "tool", "tool", "hook", "denied", "wrote"]
    billed = [count for request in trial.requests for name, count in request.usage.items() if name.endswith("tokens")]
    assert trace.metrics["tokens"] == sum(billed)
    assert trace.metrics["tool_calls"] == 3
    assert trace.cost_usd > 0
    assert KEY not in trace.model_dump_json()


def test_only_what_was_written_is_scored(trial, tmp_path):
    (tmp_path / "private").write_text("private")
    shell = f"echo more >> changes.txt; touch .state; echo new > new.md; ln -s {tmp_path}/private link.md"
    trace = trial(acts(lambda _: call("Bash", command=shell)), verify=LIST_OUTPUT)
    assert trace.stderr.split() == ["./changes.txt", "./new.md", "./stdout"]


def test_a_command_gets_arguments_and_answers_but_not_what_is_omitted(trial):
    files = {"fixtures/held_in/backup/variables.toml": "\ufeffversion = \"3.0 $(x) 'b'\"\r\n"}
    plugin = {"command": "notes", "arguments": "v{version}", "answers": {"Tone": "dry {version}"}, "omit": ["PROJ*"]}
    trial(acts(lambda _: call("Bash", command="echo files: $(ls -A; find .. -name PROJECT.md)")), files, plugin=plugin)
    first, second = trial.requests
    assert "for this project. v3.0 $(x) 'b'" in first.text
    assert "- Tone: dry 3.0" in first.system
    assert "files: changes.txt\n" in second.text + "\n"


def test_a_row_of_a_table_gives_variables(trial):
    fixtures = {"held_in": "cases.csv", "expected": ""}
    trial(
        files={"cases.csv": "topic\nzstd\n"}, fixtures=fixtures, plugin={"command": "notes", "arguments": "On {topic}"}
    )
    assert "On zstd" in trial.requests[0].text


def test_a_variable_that_no_fixture_gives_is_named(trial):
    with pytest.raises(FarmError, match=r"uses \{topic\}.*variables.toml"):
        trial(plugin={"command": "notes", "arguments": "{topic}"})


@pytest.mark.parametrize(
    ("path", "plugin"),
    [
        ("commands/deep/it.md", {"command": "deep:it"}),
        ("agents/it.md", {"agent": "it", "arguments": "Go."}),
        ("skills/it/SKILL.md", {"skill": "it"}),
    ],
)
def test_a_candidates_model_and_effort_take_effect(trial, path, plugin):
    plain = "---\nname: it\ndescription: It.\n{}---\nThe instructions.\n"
    if "command" in plugin:
        plain = plain.replace("name: it\n", "")
    trace = trial(
        "Done.", {path: plain.format("")}, {path: plain.format("model: haiku\neffort: high\n")}, plugin=plugin
    )
    [request] = trial.requests
    assert trace.outcome == Outcome.SCORED
    assert "The instructions." in request.text
    assert ("haiku" in request.model, request.body["output_config"]["effort"]) == (True, "high")


@pytest.mark.parametrize(
    "candidate", [{"commands/notes.md": None}, {"hooks/hooks.json": "{"}, {".claude-plugin/plugin.json": "[]"}]
)
def test_a_broken_plugin_is_a_crash_although_the_cli_exits_with_0(trial, candidate):
    trace = trial(candidate=candidate)
    assert (trace.outcome, causes(trace)) == (Outcome.CRASHED, ["the plugin does not load"])


def test_a_run_that_never_finishes_is_a_crash(trial):
    trace = trial(lambda _: call("Bash", command="true"), plugin={"command": "notes", "max_turns": 2})
    assert (trace.outcome, causes(trace)) == (Outcome.CRASHED, ["ran out of turns"])


def test_a_refused_key_stops_the_job(trial):
    with pytest.raises(FarmError, match="401"):
        trial([Fault(401)])


def test_a_missing_cli_is_explained(trial, monkeypatch):
    with pytest.raises(FarmError, match="needs the `claude` CLI, and no-such-cli does not start"):
        trial(plugin={"command": "notes", "cli": "no-such-cli"})
    monkeypatch.setattr("workers.trial.plugin_runner.shutil", type("NoPrograms", (), {"which": lambda name: None}))
    with pytest.raises(FarmError, match="not on the worker's PATH"):
        trial()


@pytest.mark.parametrize(("answer", "error"), [("Done.", None), (Fault(401), FarmError), (Fault(529), Outage)])
def test_without_the_gateway_the_cli_signs_in_by_itself(trial, monkeypatch, answer, error):
    with ScriptedModel([answer], key="scripted-token") as service:
        own = {"CLAUDE_CODE_OAUTH_TOKEN": "scripted-token", "CLAUDE_CODE_MAX_RETRIES": "0", "SERVICE": service.url}
        for name, value in own.items():
            monkeypatch.setenv(name, value)
        only_the_service = "ANTHROPIC_BASE_URL=$SERVICE HTTPS_PROXY=$SERVICE NO_PROXY=127.0.0.1"
        settings = {
            "build": f"""printf '#!/bin/sh\\n{only_the_service} exec claude "$@"' > cli && chmod +x cli""",
            "plugin": {"command": "notes", "gateway": False, "cli": "./cli"},
            "sandbox": {"env": list(own)},
        }
        if error:
            with pytest.raises(error):
                trial(allow_env=list(own), **settings)
        else:
            assert trial(allow_env=list(own), **settings).cost_usd > 0
    assert service.requests
    assert not trial.requests


def test_the_docker_recipe(trial, example_files, docker_image, claude_cli, tmp_path, monkeypatch):
    """The recipe's own `setup` runs, with a folder of wheels in place of the package index."""
    recipe = tomllib.loads(example_files["docker.toml"])["evaluate"]
    release = f"claude_agent_sdk-{recipe['setup'].rpartition('==')[2]}"
    wheels = tmp_path / "wheels"
    wheels.mkdir()
    with zipfile.ZipFile(wheels / f"{release}-py3-none-any.whl", "w") as wheel:
        wheel.write(claude_cli, "claude_agent_sdk/_bundled/claude")
        name, version = release.split("-")
        wheel.writestr(f"{release}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(f"{release}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{release}.dist-info/RECORD", "")
    pip = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels)}
    for name, value in pip.items():
        monkeypatch.setenv(name, value)

    trace = trial(
        acts(lambda request: write(request, "RELEASE_NOTES.md", NOTES)),
        sandbox_name="docker",
        allow_mount=[str(wheels)],
        allow_env=list(pip),
        sandbox={"image": docker_image, "env": list(pip), "mounts": [str(wheels)]},
        verify=None,
        judge={},
        **{key: recipe[key] for key in ("setup", "plugin", "gate")},
    )
    assert (trace.outcome, trace.failures) == (Outcome.SCORED, [])
    assert "snapkeep" in trial.requests[0].text


def test_an_agent_that_a_command_starts_works_in_the_same_project(trial):
    def script(request):
        if "You review a release" in request.system:
            return "One risk." if request.turn else write(request, "RISKS.md", "One.")
        start = call("Agent", subagent_type="release:risk-reviewer", description="Review", prompt="Review it.")
        return "Written." if request.turn else start

    trace = trial(script, plugin={"command": "upgrade"})
    assert (trace.outcome, trace.failures) == (Outcome.SCORED, [])
    assert [event["tool"] for event in trace.events if event["type"] == "tool"] == ["Agent", "Write"]
    assert trace.events[-1] == {"type": "wrote", "files": ["RISKS.md"]}


def test_a_hook_that_blocks_the_prompt_is_named(trial):
    trace = trial(candidate={"hooks/project-facts.sh": "echo no >&2; exit 2"})
    assert "hook blocked: UserPromptSubmit" in causes(trace)
    assert not trial.requests


def test_verify_reads_whole_tool_calls(trial):
    steps = acts(lambda request: [write(request, "RELEASE_NOTES.md", NOTES), call("Bash", command="echo no; false")])
    written, shell = map(json.loads, trial(steps, verify='cat "$FARM_TOOL_CALLS" >&2; echo 1').stderr.splitlines())
    assert (written["tool"], written["error"]) == ("Write", False)
    assert written["input"] == {"file_path": "RELEASE_NOTES.md", "content": NOTES}
    assert (shell["error"], shell["output"].split()[-1]) == (True, "no")


def test_disallowed_tools_and_their_lists_are_not_paid_for(trial):
    trial(plugin={"command": "notes", "disallowed_tools": ["Skill", "Agent"]})
    [request] = trial.requests
    assert not {"Skill", "Agent"} & set(request.tools)
    assert "risk-reviewer" not in request.text


@pytest.mark.parametrize(("edit", "loaded"), [("commands/notes.md", False), ("CLAUDE.md", True)])
def test_a_plugin_gets_the_repos_instructions_only_where_the_job_edits_them(trial, edit, loaded):
    trial(files={"CLAUDE.md": "Old rule."}, candidate={"CLAUDE.md": "New rule."}, edit=[edit])
    [request] = trial.requests
    assert ("New rule." in request.text, "Write the release notes" in request.text) == (loaded, True)


def test_an_instruction_file_is_tried_in_the_repo(trial, bwrap):
    files = {"CLAUDE.md": "House style.", "AGENTS.md": "Old rule.", ".gitignore": "*.log\n!\n", "app.py": "x = 1\n"}
    steps = acts(lambda _: call("Bash", command="cat changes.txt >> app.py; echo ran > test.log"))
    trace = trial(
        steps,
        files,
        {"AGENTS.md": "New rule."},
        edit=["AGENTS.md"],
        plugin={"arguments": "Mend it."},
        sandbox_name="bwrap",
    )
    first = trial.requests[0].text
    assert ("House style." in first, "New rule." in first, "release:notes" in first) == (True, True, False)
    assert (trace.failures, trace.events[-1]) == ([], {"type": "wrote", "files": ["app.py"]})


SKILL = "---\nname: digest\ndescription: Sums up a release.\n---\nThe instructions.\n"


@pytest.mark.parametrize(
    ("path", "plugin"),
    [
        (".claude/commands/it.md", {"command": "it"}),
        (".claude/agents/it.md", {"agent": "digest", "arguments": "Go."}),
        ("writing/summary/SKILL.md", {"skill": "digest"}),
    ],
)
def test_parts_run_without_a_manifest(trial, example_files, path, plugin):
    del example_files[".claude-plugin/plugin.json"]
    trace = trial(files={path: SKILL}, candidate={path: f"{SKILL}And more."}, edit=[path], plugin=plugin)
    assert (trace.outcome, trace.failures) == (Outcome.SCORED, [])
    assert "And more." in trial.requests[0].text


@pytest.mark.parametrize(
    ("wanted", "step", "failures"),
    [
        ("true", call("Skill", skill="release:digest"), []),
        ("false", call("Skill", skill="digest"), ["the skill started when it should not"]),
        ("TRUE", call("Skill", skill="release:notes"), ["the skill did not start"]),
    ],
)
def test_a_trigger_trial_scores_whether_the_skill_starts_and_stops_there(trial, wanted, step, failures):
    trace = trial(
        lambda request: call("Bash", command="true") if request.turn else step,
        {"skills/digest/SKILL.md": SKILL, "requests.csv": f"query,should_trigger\nSum it up.,{wanted}\n"},
        edit=["skills/digest/SKILL.md"],
        fixtures={"held_in": "requests.csv", "expected": "should_trigger"},
        plugin={"skill": "digest", "trigger": True, "arguments": "{query}", "max_turns": 2},
        verify=None,
    )
    assert (trace.score, causes(trace)) == (not failures, failures)
    assert "Sums up a release." in trial.requests[0].text
    assert len(trial.requests) == (1 if "digest" in step["input"]["skill"] else 2)
