"""Small steps that the intake tests share."""

import subprocess
from pathlib import Path

from farm.git.branch import cherry_pick
from farm.git.mirror import Mirror
from farm.git.trees import ABSENT, Entry, write_blob, write_tree
from farm.store.jobs import get_job, update_job

JOB = """goal = "Improve."
edit = {edit}
{top}
[evaluate]
run = "{run}"
{more}
[propose]
command = "true"
"""
SPLITS = '[fixtures]\nheld_in = "cases/in/*"\nheld_out = "cases/out/*"'
CASES = {"cases/in/0": "a held-in case", "cases/out/0": "a secret case"}


def job_text(edit='["a.txt"]', run="sh score.sh", top="", more=""):
    return JOB.format(edit=edit, run=run, top=top, more=more)


def files(extra=None, **job):
    return {"job.toml": job_text(**job), "a.txt": "one\ntwo\nthree\n", "score.sh": "echo 1"} | (extra or {})


def run_git(repo, *args):
    who = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always"]
    bare = ["-c", "safe.bareRepository=all"]
    return subprocess.run(
        ["git", "-C", repo, *who, *bare, *args], check=True, capture_output=True, text=True
    ).stdout.strip()


def commit_files(repo: Path, contents):
    for path, text in contents.items():
        (repo / path).parent.mkdir(parents=True, exist_ok=True)
        (repo / path).write_text(text)
    run_git(repo, "add", "-A")
    run_git(repo, "commit", "-m", "More")
    return run_git(repo, "rev-parse", "HEAD")


def edit(mirror: Mirror, parent, contents, mode="100644"):
    """A stored candidate. None deletes a file."""
    mirror.ensure(parent)
    entries = [
        Entry(path, ABSENT, "0" * len(parent))
        if content is None
        else Entry(path, mode, write_blob(mirror.path, content))
        for path, content in contents.items()
    ]
    commit = mirror.commit_tree(write_tree(mirror.path, entries, parent), parent, "An edit")
    mirror.store(commit, parent)
    return commit


def keep(db, job, mirror, contents):
    """The job after one more keep, not yet published."""
    visible = edit(mirror, job.best_commit, contents)
    real = cherry_pick(db, job, visible, job.branch_commit, "Keep an edit\n\n# It helps.")
    return change(db, job, best_commit=visible, branch_commit=real)


def change(db, job, **values):
    with db.write() as conn:
        if values:
            update_job(conn, job.id, **values)
        return get_job(conn, job.id)
