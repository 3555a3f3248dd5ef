"""A reused worktree equals a fresh checkout, whatever was done to it, and a snapshot equals what git would add."""

import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from farm.errors import Outage
from farm.git.command import git, git_text
from farm.git.trees import compare_trees
from tests.workers.trial.conftest import each_sandbox
from workers.crashes import Crash
from workers.workspace.worktrees import edits, pool
from workers.workspace.worktrees.changes import Inotify

FILES = {"src/a/x": "x", "src/a/y": "y", "src/b/x": "bx", "src/z": "z", "src.c": "c", ".gitignore": "*.log\n/out/\n"}
PATHS = ["src", "src/a", "src/a/x", "src/b", "src/b/x", "src/z", "a.txt", "new", "new/é x", "deps", "deps/lib", "made"]
MISCHIEF = [
    "rm -rf '{0}'",
    "echo more >> '{0}'",
    "mkdir -p '{0}/deep/er'; echo 1 > '{0}/deep/er/f'",
    "mv '{0}' '{1}'",
    "mv '{0}' t && mv '{1}' '{0}' && mv t '{1}'",
    "rm -rf '{0}'; ln -s '{1}' '{0}'",
    "chmod 700 '{0}'",
    "ln '{0}' hard; echo more >> hard",
    "cp -p '{0}' t && printf Q > '{0}' && touch -r t '{0}'; rm t",
]


@pytest.fixture(params=["inotify", "scan", "out of watches"])
def watching(request, monkeypatch):
    def missing():
        raise OSError

    if request.param == "scan":
        monkeypatch.setattr(pool, "Inotify", missing)
    elif request.param == "out of watches":
        watch = Inotify.watch
        monkeypatch.setattr(Inotify, "watch", lambda self, *args: args[2] != "tree/src/b" and watch(self, *args))


def contents(folder: Path) -> dict[str, object]:
    def describe(path: Path) -> object:
        content = path.readlink() if path.is_symlink() else path.is_dir() or path.read_bytes()
        return path.lstat().st_mode, content

    return {str(path.relative_to(folder)): describe(path) for path in folder.rglob("*")}


def test_any_mischief_is_undone(make_job, watching):
    job = make_job(
        FILES, setup="mkdir deps; echo 1 > deps/lib; echo 2 > src/a/made", build="cp a.txt made; rm -f src/z"
    )
    changes = [{}, {"src/a/x": "other", "a.txt": "b"}, {"src/b/x": None, "src/b": "a file"}, {"new/er": "n"}]
    fresh = {}
    for change in changes:
        commit = job.commit(change)
        with make_job(repo=job.repo).workspace(commit, built=True) as ws:
            fresh[commit] = contents(ws.path)
    assert {"deps/lib", "src/a/made", "made"} <= fresh[commit].keys() and "src/z" not in fresh[commit]
    draw = random.Random(1)
    for _ in range(50):
        commit = draw.choice(list(fresh))
        with job.workspace(commit, built=True) as ws:
            assert contents(ws.path) == fresh[commit]
            ws.run("\n".join(draw.choice(MISCHIEF).format(*draw.sample(PATHS, 2)) for _ in range(3)), timeout=60)


def test_a_snapshot_is_what_git_would_add(make_job, watching):
    job, draw = make_job(FILES), random.Random(2)
    paths = [*PATHS, "src/run.log", "out", "src/out"]
    for _ in range(25):
        with job.workspace(git=True) as ws:
            ws.run("\n".join(draw.choice(MISCHIEF).format(*draw.sample(paths, 2)) for _ in range(4)), timeout=60)
            taken = ws.snapshot()
            git(ws.path, "add", "-A")
            assert taken == git_text(ws.path, "write-tree")
    git(job.context.provider.mirror(job.context.job).path, "fsck", "--strict")


def test_only_what_changed_is_written_again(make_job):
    job = make_job({f"src/{n}": "x" for n in range(60)})
    job.sh("true")
    with job.workspace() as ws:
        before = (ws.path / "src/0").stat()
        (ws.path / "src/1").write_text("y")
    with job.workspace(job.commit({"src/2": "z"})) as ws:
        assert [(ws.path / f"src/{n}").read_text() for n in range(3)] == ["x", "x", "z"]
        assert (ws.path / "src/0").stat().st_ctime_ns == before.st_ctime_ns


def test_more_changes_than_inotify_can_tell_are_undone(make_job):
    job = make_job(FILES)
    with job.workspace() as ws:
        fresh = contents(ws.path)
        for number in range(20_000):
            os.utime(ws.path / ("src/z" if number % 2 else "a.txt"))
        (ws.path / "src/a/x").unlink()
        (ws.path / "src/b/x").write_text("no")
    with job.workspace() as ws:
        assert contents(ws.path) == fresh


@each_sandbox
def test_lost_folders_are_made_anew(make_job, farm_home):
    job = make_job(setup="echo 2 > made", build="cp made built", run="cat built")
    assert job.trial().score == 2
    for name in ("work", "mirrors", "setup"):
        shutil.rmtree(farm_home / name)
    assert job.trial().score == job.trial(job.commit({"a.txt": "b"})).score == 2


def test_a_worktree_lost_in_the_middle_of_a_trial_is_an_outage(make_job, farm_home):
    with pytest.raises(Outage, match="was removed"):
        make_job(run=f"rm -r '{farm_home}/work'; ls ./*").trial()


@each_sandbox
def test_a_proposer_has_a_git_of_its_own_without_fixtures(make_job):
    fixtures = '[fixtures]\nheld_in = "in/*"\nheld_out = "out/*"'
    job = make_job({"in/1": "one", "out/1": "canary", ".gitignore": "*.log"}, more=fixtures, setup="echo 1 > product")
    work = """set -e; git status --porcelain; git cat-file --batch-all-objects --batch | grep -ac canary || true
        echo b > a.txt; git commit -qam one; echo c > c.txt; git add c.txt; git commit -qm two
        echo d > d.txt; echo 2 > product; mkdir __pycache__; touch __pycache__/x.pyc run.log"""
    for _ in range(2):
        with job.workspace(git=True) as ws:
            done = ws.run(work, timeout=60)
            assert (done.exit, done.stdout) == (0, "?? product\n0\n"), done.stderr
            changed = compare_trees(ws.objects.mirror.path, job.root, ws.snapshot())
        assert [change.path for change in changed] == ["a.txt", "c.txt", "d.txt"]
    assert job.sh("test -e .git").exit == 1


def test_a_huge_change_is_refused(make_job, monkeypatch):
    monkeypatch.setattr(edits, "MOST_BYTES", 1000)
    with make_job().workspace() as ws, pytest.raises(Crash, match="too large"):
        (ws.path / "big").write_bytes(bytes(2000))
        ws.snapshot()


def test_python_never_takes_another_commits_bytecode(make_job):
    run = "python3 -c 'import value; print(value.x)'"
    job = make_job({"value.py": "x = 0"}, edit="value.py", setup=run, run=run)
    commits = [job.commit({"value.py": f"x = {number}"}) for number in range(1, 4)]
    assert [trace.score for trace in job.trials(job.root, *commits)] == [0, 1, 2, 3]


def test_modes_links_and_line_endings_are_as_committed(make_job, make_repo):
    repo = make_job({".gitattributes": "* text eol=crlf", "tool": "#!/bin/sh\necho 1\n"}).repo
    (repo / "tool").chmod(0o755)
    (repo / "link").symlink_to("tool")
    (repo / "job.toml").write_text('name = "other"\n' + (repo / "job.toml").read_text())
    subprocess.run("git add -A && git commit -qm More", shell=True, cwd=repo, check=True, capture_output=True)
    job = make_job(repo=repo)
    assert [job.sh("./link; rm link tool").stdout for _ in range(2)] == ["1\n", "1\n"]
