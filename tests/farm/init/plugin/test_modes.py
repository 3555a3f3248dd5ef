"""Each mode, from `farm init` to a kept change, with the real CLI. The guide's test covers a plain command."""

import json
import subprocess

import pytest

from farm.init.plugin.init import init_plugin
from farm.job.spec import StopSpec
from tests.scripted_model import Reply, ScriptedModel, call, text, verdict
from tests.scripted_plugin import NOTES, write

ADVICE = "Say what the reader must do."
HOOK = ("hooks/project-facts.sh", "head -n 1 PROJECT.md", "cat PROJECT.md")
COMMAND = ("commands/notes.md", "3. Write the notes", f"{ADVICE}\n3. Write the notes")
AGENT = ("agents/risk-reviewer.md", "You review a release", f"{ADVICE} You review a release")
SKILL = ("skills/digest/SKILL.md", "Sum it up", f"{ADVICE} Sum it up")
INSTRUCTIONS = ("CLAUDE.md", "Be brief.", f"Be brief. {ADVICE}")
MORE_FILES = {
    SKILL[0]: "---\nname: digest\ndescription: Sums up a release.\n---\nSum it up. " + "Name each change. " * 20,
    INSTRUCTIONS[0]: "Be brief.\n",
} | {
    f"farm-jobs/tasks/claude-md/{split}/{number}/variables.toml": f'task = "Write {split} note {number}."'
    for split in ("held_in", "held_out")
    for number in range(2)
}
READERS = "Its readers are"  # in each fixture's PROJECT.md, which only the changed hook prints


@pytest.fixture
def run_job(make_repo, example_files, farm, cli_env, bwrap, monkeypatch):
    """Gives the held-out scores before and after a job whose one proposal makes `edits`."""

    def run(target, edits, act, files=()):
        def script(request):
            if request.role == "proposer":
                replacements = [call("replace", path=path, old=old, new=new) for path, old, new in edits]
                return [*replacements, call("finish", description="Write for the reader")]
            return call("report", suspicion="") if request.role == "reviewer" else act(request)

        repo, stop = make_repo(example_files | MORE_FILES | dict(files)), StopSpec(candidates=1, usd=10)
        monkeypatch.chdir(repo)
        [job] = init_plugin(repo, target.split(), say=lambda line: None, trying=False, stop=stop)
        with ScriptedModel(script) as model:
            done = farm("run", job, "--slots", 2, "--sandbox", "bwrap", cwd=repo, env=cli_env | model.env)
        assert done.returncode == 0, done.stdout + done.stderr
        changed = subprocess.check_output(["git", "diff", "--name-only", "main", f"farm/{job.stem}/best"], text=True)
        assert changed.split() == [path for path, _, _ in edits], done.stdout
        status = json.loads(farm("status", job.stem, "--json", cwd=repo).stdout)
        return status["baseline"]["held_out"], status["best"]["held_out"]

    return run


@pytest.mark.parametrize(
    ("target", "edits", "must_arrive"),
    [
        pytest.param("agent risk-reviewer", [AGENT], [ADVICE], id="agent"),
        pytest.param("hook project-facts", [HOOK], [READERS], id="hook"),
        pytest.param("command notes mode:full", [COMMAND, HOOK], [ADVICE, READERS], id="full"),
        pytest.param("skill digest", [SKILL], [ADVICE], id="skill"),
        pytest.param("CLAUDE.md", [INSTRUCTIONS], [ADVICE], id="instructions"),
    ],
)
def test_a_mode_ends_in_a_kept_change(run_job, target, edits, must_arrive):
    def script(request):
        if request.role == "judge":
            scores = verdict(request, 9.6 if "Do this first." in "".join(request.work.values()) else 7)
            return Reply([scores], usage={"output_tokens": 8000})  # at a real trial's price, the job takes few
        if request.turn:
            return "Written."
        helped = all(words in request.text for words in must_arrive)
        return write(request, "RELEASE_NOTES.md", NOTES + ("\nDo this first.\n" if helped else ""))

    assert run_job(target, edits, script) == pytest.approx((7, 9.6))


def test_a_trigger_job_ends_in_a_kept_description(run_job):
    def script(request):
        starts = not request.turn and "Use it for changelogs." in request.text and "Write changelog" in request.text
        return Reply([call("Skill", skill="digest") if starts else text("Done.")], usage={"output_tokens": 4000})

    rows = [{"query": f"Write changelog {number}.", "should_trigger": True} for number in range(8)]
    rows += [{"query": f"Tag release {number}.", "should_trigger": False} for number in range(4)]
    requests = {"farm-jobs/tasks/trigger-digest.jsonl": "\n".join(map(json.dumps, rows))}
    edit = (SKILL[0], "a release.", "a release. Use it for changelogs.")
    before, after = run_job("skill digest mode:trigger", [edit], script, requests)
    assert before < after == 1
