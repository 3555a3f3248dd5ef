"""docs/guides/plugin.md, run as it is written."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.scripted_model import Reply, ScriptedModel, call, verdict
from tests.scripted_plugin import NOTES, draft, write
from tests.workers.trial.plugin_runner.conftest import cli_env  # noqa: F401

ROOT = Path(__file__).parents[2]
ADVICE = "Say what the reader must do."


def test_the_guide_ends_with_a_merged_command(tmp_path, bwrap, cli_env):  # noqa: F811
    commands = "".join(re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/guides/plugin.md").read_text()))
    (tmp_path / "source").mkdir()
    (tmp_path / "source/fixtures").symlink_to(ROOT / "fixtures")

    def script(request):
        if "draft" in request.tools:
            return draft(request)
        if request.role == "reviewer":
            return call("report", suspicion="")
        if request.role == "proposer":
            if ADVICE in request.text:
                return call("finish", thought="Nothing is left to gain.")
            fix = call("replace", path="commands/notes.md", old="3. Write", new=f"{ADVICE}\n3. Write")
            return [fix, call("finish", description="Write for the reader")]
        if request.role == "judge":
            scores = verdict(request, 9.6 if "Do this first." in "".join(request.work.values()) else 7)
            return Reply([scores], usage={"output_tokens": 8000})  # at a real trial's price, the job takes few
        notes = NOTES + "\nDo this first.\n" * (ADVICE in request.text)
        return "Written." if request.turn else write(request, "RELEASE_NOTES.md", notes)

    user = {f"GIT_{who}_{key}": "a@example.com" for who in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
    with ScriptedModel(script) as model:
        env = os.environ | model.env | user | {"PATH": f"{Path(sys.executable).parent}:{cli_env['PATH']}"}
        done = subprocess.run(["sh", "-ec", commands], cwd=tmp_path / "source", env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert ADVICE in (tmp_path / "release-plugin/commands/notes.md").read_text()
    brief = next(request.text for request in model.requests if request.role == "proposer")
    assert 'In RELEASE_NOTES.md, under "Notes"' in brief
