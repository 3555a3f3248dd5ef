"""Jobs whose edits cannot matter, and what a trigger job may change."""

from contextlib import nullcontext

import pytest

from farm.errors import FarmError
from farm.git.command import git_text
from farm.git.trees import Change
from farm.job.file.load import load_job
from farm.job.scope import out_of_scope
from farm.job.submit import submit
from tests.workers.trial.plugin_runner.conftest import example_files

__all__ = ["example_files"]

OTHERS = {"README.md": "Read me.", "CLAUDE.md": "A rule.", "style/tone.md": "Dry.", "style/words.md": "Short."}
SKILL = "---\nname: digest\ndescription: >\n  Sums up\n  a release.\nmodel: haiku\n---\nThe instructions.\n"
TRIGGER = """goal = "Test."
edit = ["skills/**"]
fixtures = { all = "requests.csv", expected = "should_trigger" }
evaluate = { runner = "plugin", plugin = { skill = "digest", trigger = true, arguments = "{query}" } }
"""


@pytest.mark.parametrize(
    ("edit", "matters"),
    [("README.md", False), ("commands/upgrade.md", False), ("CLAUDE.md", True), ("style/words.md", True)],
)
def test_a_job_that_edits_nothing_that_a_trial_loads_is_refused(db, make_repo, example_files, edit, matters):
    example_files["job.toml"] = example_files["job.toml"].replace("/commands/notes.md", edit)
    example_files["templates/notes.md"] += "Write as tone.md says, and with the words that it lists."
    example_files["agents/risk-reviewer.md"] = "---\nname: risk-reviewer\n---\nFind risks."
    with nullcontext() if matters else pytest.raises(FarmError, match=f"no change to {edit} can matter"):
        submit(db, make_repo(example_files | OTHERS) / "job.toml", say=lambda line: None)


def test_a_job_that_cannot_edit_its_prompt_is_refused(db, make_repo):
    job = """goal = "Test."
edit = ["README.md"]
fixtures = { held_in = "cases.csv", expected = "answer" }
evaluate = { runner = "prompt", prompt = { file = "prompt.md" } }
"""
    repo = make_repo({"job.toml": job, "README.md": "", "prompt.md": "Add.", "cases.csv": "sum,answer\n1+1,2\n"})
    with pytest.raises(FarmError, match=r"reads only prompt\.md"):
        submit(db, repo / "job.toml", say=lambda line: None)


@pytest.mark.parametrize(
    ("old", "new", "refusal"),
    [
        (">\n  Sums up\n  a release.", "Use it: for releases.", None),
        ("The instructions.", "", "only the `description`"),
        ("haiku", "opus", "only the `description`"),
        ("a release.", "word " * 300, "1 to 1024 characters"),
    ],
)
def test_a_trigger_job_changes_only_the_description(make_repo, old, new, refusal):
    repo = make_repo({"job.toml": TRIGGER, "before": SKILL, "after": SKILL.replace(old, new)})
    before, after = git_text(repo, "rev-parse", "HEAD:before", "HEAD:after").split()
    change = Change(
        path="skills/digest/SKILL.md", old_mode="100644", new_mode="100644", old_blob=before, new_blob=after
    )
    found = out_of_scope(load_job(repo / "job.toml"), [], [change], repo)
    assert refusal in found if refusal else found is None
