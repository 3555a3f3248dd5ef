"""`farm init` on a plugin. The ArcKit here is a small stand-in with the real one's layout."""

import json
import shutil
import subprocess
from pathlib import Path, PurePath

import pytest

from farm.errors import FarmError
from farm.gate.arckit import check_arckit
from farm.gate.markdown import parse
from farm.init.plugin.arckit import write_fixtures
from farm.init.plugin.init import init_plugin
from farm.job.file.load import load_job
from farm.job.plugin.hooks import beyond_hook
from farm.job.plugin.parts import MANIFEST, MARKETPLACE, split_front_matter
from farm.job.spec import StopSpec
from tests.scripted_model import Fault, Reply, ScriptedModel, call, verdict
from tests.scripted_plugin import NOTES, acts, draft, write
from workers.trial.plugin_runner.project import Project

WORK = "Work through the project's documents with care. " * 120
QUESTION = "**Question** - header: `Depth`\n> How deep?\n\n- **Brief**: less\n- **Full (Recommended)**: more\n"


def command(doc_type, body=WORK):
    return f"---\ndescription: Write: it\ndoc-type: {doc_type}\n---\n{body}\n${{CLAUDE_PLUGIN_ROOT}}/templates/t.md\n"


def hooks(graph_timeout=5, other_timeout=5):
    def entry(name, matcher, timeout):
        hook = {"type": "command", "command": "node", "args": [f"${{CLAUDE_PLUGIN_ROOT}}/hooks/{name}.mjs"]}
        return {"matcher": matcher, "hooks": [hook | {"timeout": timeout}]}

    graph = [entry("graph-inject", f"/arckit:{name}", graph_timeout) for name in ("health", "adr")]
    return json.dumps({"hooks": {"UserPromptSubmit": graph, "PostCompact": [entry("recall", ".*", other_timeout)]}})


ARCKIT = {
    ".claude-plugin/plugin.json": '{"name": "arckit"}',
    "commands/requirements.md": command("REQ"),
    "commands/adr.md": command("ADR", QUESTION + WORK),
    "commands/research.md": command("RSCH", WORK + "Start `arckit-research-reader`."),
    "commands/framework.md": command("FWRK", "Start the `arckit-research` agent."),
    "commands/health.md": command("none"),
    "agents/arckit-research.md": f"---\nname: arckit-research\ntools: [Read, WebSearch]\n---\n{WORK}",
    "agents/arckit-research-reader.md": f"---\nsubagent: true\ntools:\n  - WebFetch\n---\n{WORK}",
    "templates/t.md": "## Scope\n## Mermaid Syntax Reference\n",
    "hooks/hooks.json": hooks(),
    "hooks/graph-inject.mjs": "",
    "hooks/recall.mjs": "",
}


@pytest.fixture
def init(make_repo, monkeypatch):
    repo = make_repo({f"plugins/core/{path}": text for path, text in ARCKIT.items()})
    monkeypatch.chdir(repo)

    def run(words, **options):
        lines = []
        paths = init_plugin(repo, [words], say=lines.append, **{"trial_usd": 2} | options)
        return {path.stem: load_job(path) for path in paths}, "\n".join(lines)

    return run


def test_all_commands_get_a_job_or_a_reason(init):
    jobs, said = init("all")
    assert list(jobs) == ["adr", "requirements", "research"]
    assert "Skipped the command framework: it only hands its work to an agent" in said
    assert "Skipped the command health: it is a utility" in said
    assert "need the network, and their job files allow it: research." in said
    assert [job.sandbox.network for job in jobs.values()] == [False, False, True]
    adr = jobs["adr"]
    assert (adr.accept.min_delta, adr.accept.simplify, adr.stop.target, adr.stop.usd) == (0.3, True, 9.5, 25)
    assert (adr.stop.shared, adr.evaluate.judge.judges, bool(adr.fixtures.sealed)) == (True, 2, True)
    assert not {"candidates", "plateau"} & adr.stop.model_fields_set
    assert "Write: it" in adr.evaluate.judge.rubric["purpose"].description
    assert "A model" not in said + Path("farm-jobs/adr.toml").read_text()
    assert [job.evaluate.plugin.disallowed_tools for job in jobs.values()] == [["Skill", "Agent"]] * 2 + [["Skill"]]
    assert adr.evaluate.plugin.answers == {"Depth": "Full"}
    assert adr.evaluate.gate.template == "plugins/core/templates/t.md"
    assert adr.evaluate.gate.optional == ["Mermaid Syntax Reference"]


@pytest.mark.parametrize(
    ("words", "runs", "edit"),
    [
        ("command requirements", "requirements", ["commands/requirements.md"]),
        ("/arckit:adr", "adr", ["commands/adr.md"]),
        ("command adr mode:full", "adr", ["commands/adr.md", "templates/t.md", "hooks"]),
        ("agent research", "arckit-research", ["agents/arckit-research.md"]),
        ("agent research-reader", "research", ["agents/arckit-research-reader.md"]),
        ("hook graph-inject", "adr", ["hooks/graph-inject.mjs", "hooks/hooks.json"]),
        ("hook recall via:requirements", "requirements", ["hooks/recall.mjs", "hooks/hooks.json"]),
    ],
)
def test_each_mode_has_its_scope(init, words, runs, edit):
    [job] = init(words)[0].values()
    assert (job.evaluate.plugin.command or job.evaluate.plugin.agent) == runs
    assert job.edit == [f"/plugins/core/{path}" for path in edit]
    assert bool(job.evaluate.plugin.hook) == words.startswith("hook")
    assert job.accept.simplify == (words in ("command requirements", "/arckit:adr", "agent research"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("command requirments", "Did you mean requirements"),
        ("command adr mode:hook", "its modes are prompt and full"),
        ("agent", "Name the agent"),
        ("hook recall", "nothing to optimise"),
        ("CLAUDE.md", "no file CLAUDE.md"),
        ("skill all", "has no skill. It has: none"),
        ("all plugin:other", "It has: arckit"),
    ],
)
def test_a_bad_target_is_explained(init, words, message):
    with pytest.raises(FarmError, match=message):
        init(words)


def test_one_cap_is_for_all_and_only_as_many_jobs_are_advised_as_it_pays_for(init):
    assert init("all")[1].splitlines()[-1].count(".toml") == 1
    jobs, said = init("all", stop=StopSpec(usd=1000, candidates=30), force=True)
    assert said.splitlines()[-1].count(".toml") == 3
    assert {(job.stop.usd, "candidates" in job.stop.model_fields_set) for job in jobs.values()} == {(1000, True)}


def test_a_job_file_is_replaced_only_when_forced(init):
    init("adr")
    jobs, said = init("command adr requirements")
    assert (list(jobs), "Kept as they are" in said) == (["requirements"], True)
    assert list(init("adr", force=True)[0]) == ["adr"]


def test_a_command_gets_what_it_builds_on_and_never_its_own_output(init, tmp_path):
    given = {}
    for name, job in init("command adr requirements")[0].items():
        runner = job.evaluate.plugin
        fixture = shutil.copytree("farm-jobs/fixtures/held_in/payments", tmp_path / f"fixture of {name}")
        project = Project(tmp_path / name, Path(fixture), runner.omit)
        given[name] = (
            project.fill(runner.arguments),
            {path.name.split("-")[2] for path in project.folder.rglob("ARC-*")},
        )
    assert given["requirements"] == ("001", {"PRIN", "STKE", "RISK"})
    assert given["adr"][0].startswith("001 how payments are authorised")
    assert given["adr"][1] == {"PRIN", "STKE", "RISK", "REQ", "DATA", "DIAG", "WARD", "GCLD", "HLDR"}


def test_the_shipped_projects_are_split_and_pass_the_gate(tmp_path):
    write_fixtures(tmp_path)
    assert [len(list((tmp_path / split).iterdir())) for split in ("held_in", "held_out", "sealed")] == [3, 2, 3]
    documents = list(tmp_path.rglob("ARC-*.md"))
    assert len({path.read_text() for path in documents}) == 80
    assert [path for path in documents if check_arckit(parse(path.read_text()), PurePath(path))] == []


def test_the_forecast_comes_from_a_measured_trial(make_repo, example_files, farm, cli_env):
    def script(request):
        usage = {
            "input_tokens": 0,
            "output_tokens": 4000,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": 0,
        }
        if "draft" in request.tools:
            return draft(request)
        if request.role == "judge":
            return Reply([verdict(request, 7)], usage=usage)
        return "Written." if request.turn else Reply([write(request, "NOTES.md", NOTES)], usage=usage)

    repo = make_repo(example_files)
    with ScriptedModel(script) as model:
        done = farm("init", "command", "notes", "--usd", "9", "--sandbox", "none", cwd=repo, env=cli_env | model.env)
    assert "The trial scored 7 and cost $" in done.stdout, done.stdout + done.stderr
    cost = float(done.stdout.partition("cost $")[2].partition(",")[0])
    assert cost > 0.05
    assert f"At ${cost:.2f} a trial" in done.stdout
    assert load_job(repo / "farm-jobs/notes.toml").stop.usd == 9


@pytest.mark.parametrize(
    ("after", "refusal"),
    [
        (hooks(graph_timeout=9), None),
        (hooks(other_timeout=9), "only the entries of the hook graph-inject"),
        ('{"hooks": {}}', "only the entries"),
        ('{"hooks": 3}', "not valid"),
    ],
)
def test_a_hook_job_may_change_only_its_own_entries(after, refusal):
    found = beyond_hook("graph-inject", hooks().encode(), after.encode())
    assert refusal in found if refusal else found is None


def test_front_matter_that_is_not_strict_yaml_is_read():
    text = "---\nargument-hint: [a] [b]\nmodel: haiku\n---\nBody"
    assert split_front_matter(text) == ({"argument-hint": "[a] [b]", "model": "haiku"}, "Body")


SKILL = f"---\nname: digest\ndescription: Sums up a release.\n---\n{WORK}"
LISTING = {"plugins": [{"name": "kit", "source": "./", "strict": False, "skills": ["./docs/digest"]}]}


@pytest.fixture
def init_in(make_repo, monkeypatch):
    """Runs init in a new repo, with a scripted model if there is a script."""

    def run(files, words, script=None, **options):
        monkeypatch.chdir(repo := make_repo({}))
        for name, text in files.items():
            (repo / name).parent.mkdir(parents=True, exist_ok=True)
            (repo / name).symlink_to(text) if isinstance(text, Path) else (repo / name).write_text(text)
        subprocess.run(["git", "add", "--all"], check=True)
        lines = []
        with ScriptedModel(script) as model:
            for name, value in model.env.items() if script else ():
                monkeypatch.setenv(name, value)
            paths = init_plugin(repo, [words], say=lines.append, trying=False, **options)
        run.requests = model.requests
        return [load_job(path) for path in paths], "\n".join(lines)

    return run


@pytest.mark.parametrize(
    ("others", "file", "words", "path"),
    [
        ({}, "SKILL.md", "skill digest", "."),
        ({}, "skills/other-name/SKILL.md", "skill other-name", "."),
        ({}, ".claude/skills/digest/SKILL.md", "all", "."),
        ({}, ".claude/commands/team/digest.md", "command team:digest", "."),
        ({}, ".claude/agents/digest.md", "agent digest", "."),
        ({MARKETPLACE: json.dumps(LISTING), "template/SKILL.md": WORK}, "docs/digest/SKILL.md", "skill all", "."),
        ({MARKETPLACE: '{"plugins": [{"name": "kit", "source": "./kit"}]}'}, "kit/commands/digest.md", "digest", "kit"),
        ({MANIFEST: '{"name": "kit", "commands": "./own"}', ".claude/commands/dev.md": WORK}, "own/it.md", "all", "."),
        ({MANIFEST: '\ufeff{"name": "kit"}'}, ".claude/commands/dev.md", "command dev", "."),
        ({"CLAUDE.md": Path("AGENTS.md")}, "AGENTS.md", "CLAUDE.md", "."),
        ({}, "web/CLAUDE.md", "web/CLAUDE.md", "web"),
    ],
)
def test_parts_are_found_wherever_people_keep_them(init_in, others, file, words, path):
    [job], _ = init_in(others | {file: SKILL}, words)
    assert (job.edit, job.evaluate.plugin.path) == ([f"/{file}"], path)


def test_a_model_writes_the_goal_the_rubric_and_the_tasks(init_in, tmp_path):
    files = {"skills/digest/SKILL.md": SKILL + "${CLAUDE_PLUGIN_ROOT}/templates/t.md", "templates/t.md": "## Outlook"}
    [job], said = init_in(files, "skill digest", acts())
    [request] = init_in.requests
    assert "Sums up a release." in request.text and "## Outlook" in request.text
    assert "correctness, completeness, specificity" in request.text  # names that sibling jobs have in common
    assert (job.goal, [*job.evaluate.judge.rubric]) == (
        draft(request)["input"]["goal"],
        ["accuracy", "warnings", "audience"],
    )
    assert "A model wrote the goal and rubric of 1 job and the tasks" in said
    assert Path("farm-jobs/skill-digest.toml").read_text().startswith("# A model (claude-")
    held_in, held_out = (sorted(Path().glob(glob)) for glob in (job.fixtures.held_in, job.fixtures.held_out))
    project = Project(tmp_path / "project", held_out[0], [])
    assert (len(held_in), len(held_out), project.fill(job.evaluate.plugin.arguments)) == (
        3,
        2,
        "Handle case 3 of {five}.",
    )
    assert (project.folder / "data/case.txt").read_text() == "Case 3."


def test_the_users_own_tasks_are_kept(init_in):
    files = {"CLAUDE.md": WORK, "farm-jobs/tasks/claude-md/held_in/a/variables.toml": 'task = "Mine."'}
    [job], said = init_in(files, "CLAUDE.md", acts())
    assert [path.name for path in Path().glob(job.fixtures.held_in)] == ["a"]
    assert (job.evaluate.plugin.arguments, "the tasks" in said) == ("{task}", False)


OUTSIDE = [{"request": str(n), "files": [{"path": "../../x", "content": ""}]} for n in range(5)]


@pytest.mark.parametrize(
    ("script", "options", "calls", "reason"),
    [
        (lambda request: draft(request, tasks=OUTSIDE), {}, 2, "plain path inside the project"),
        (lambda _: call("draft"), {}, 2, "nothing usable"),
        ([Fault(401)], {}, 1, "not asked further"),
        (acts(), {"stop": StopSpec(usd=0.01)}, 0, "cap of $0.01"),
    ],
)
def test_a_job_is_written_even_if_the_model_fails(init_in, script, options, calls, reason):
    [job], said = init_in({"SKILL.md": SKILL}, "skill digest", script, **options)
    assert (reason in said, "A model wrote" in said, len(init_in.requests)) == (True, False, calls)
    assert "purpose" in job.evaluate.judge.rubric


def test_a_trigger_job_gets_requests_of_both_kinds(init_in):
    with pytest.raises(FarmError, match="No job was written"):
        init_in({"SKILL.md": SKILL}, "skill digest mode:trigger")
    [job], _ = init_in({"SKILL.md": SKILL}, "skill digest mode:trigger", acts())
    rows = [json.loads(line) for line in Path(job.fixtures.all).read_text().splitlines()]
    assert [row[job.fixtures.expected] for row in rows] == [True] * 20 + [False] * 20
    assert (job.evaluate.plugin.trigger, job.evaluate.judge, job.accept.min_delta) == (True, None, 0)
