import os
import shutil

import pytest

from farm.git.branch import cherry_pick, is_published, publish
from tests.farm.job.repos import CASES, SPLITS, change, commit_files, edit, files, job_text, keep, run_git

BRANCH, NEXT = "farm/job/best", "farm/job/next"


@pytest.fixture
def repo(make_repo):
    repo = make_repo(files(CASES, top=SPLITS))
    commit_files(repo, {"b.txt": "b"})
    return repo


@pytest.fixture
def kept(db, repo, hand_in, mirror_of):
    """A job with two keeps, after the first of them and after both. The first is published."""
    job = hand_in(repo)
    mirror = mirror_of(job)
    first = keep(db, job, mirror, {"a.txt": b"better"})
    assert publish(db, first) == ""
    return first, keep(db, first, mirror, {"b.txt": None, "c/d.txt": b"new"})


def test_keeps_land_on_the_real_history_and_never_move_back(db, repo, kept, farm_home):
    first, second = kept
    (repo / "a.txt").write_text("unsaved")
    run_git(repo, "gc", "-q", "--prune=now")
    shutil.rmtree(farm_home / "branches")
    assert [publish(db, job) for job in (second, second, first)] == ["", "", ""]
    assert run_git(repo, "rev-list", f"main..{BRANCH}").split() == [second.branch_commit, first.branch_commit]
    assert run_git(repo, "diff", "--name-status", "main", BRANCH).split() == [
        "M",
        "a.txt",
        "D",
        "b.txt",
        "A",
        "c/d.txt",
    ]
    assert run_git(repo, "log", "-1", "--format=%B", BRANCH) == "Keep an edit\n\n# It helps."
    assert run_git(repo, "status", "-sb").split() == ["##", "main", "M", "a.txt"]
    run_git(repo, "fsck", "--strict")


@pytest.mark.parametrize("where", ["checkout", "worktree", "rebase"])
def test_fault_the_users_branch_checked_out(db, repo, kept, farm, tmp_path, where):
    first, second = kept
    place = tmp_path / "side" if where == "worktree" else repo
    run_git(repo, *(("worktree", "add", place, BRANCH) if where == "worktree" else ("switch", BRANCH)))
    if where == "rebase":
        run_git(repo, "-c", "sequence.editor=echo break >>", "rebase", "-i", "main")
    assert "checked out" in publish(db, second) == change(db, second).branch_note
    assert (run_git(repo, "rev-parse", BRANCH), run_git(place, "status", "--porcelain")) == (first.branch_commit, "")
    if where == "checkout":
        run_git(repo, "switch", "main")
        assert farm("pull", "job").returncode == 0
        assert (run_git(repo, "rev-parse", BRANCH), change(db, second).branch_note) == (second.branch_commit, "")


def test_fault_the_users_branch_committed_on(db, repo, kept, farm):
    _, second = kept
    run_git(repo, "switch", BRANCH)
    theirs = commit_files(repo, {"mine.txt": "mine"})
    run_git(repo, "switch", "main")
    assert "farm pull job --branch NEW" in publish(db, second)
    assert farm("pull", "job", "--branch", "result", cwd=repo).returncode == 0
    assert run_git(repo, "rev-parse", BRANCH, "result").split() == [theirs, second.branch_commit]


def test_a_laptop_pulls_what_the_cluster_could_not_deliver(db, repo, kept, farm, tmp_path, farm_home):
    _, second = kept
    laptop = repo.rename(tmp_path / "laptop")
    assert "farm pull job" in publish(db, second)
    env = {"FARM_HOME": str(tmp_path / "own home"), "FARM_DATABASE_URL": f"sqlite:///{farm_home}/farm.db"}
    assert f"git merge {BRANCH}" in farm("pull", "job", cwd=laptop, env=env).stdout
    assert run_git(laptop, "rev-parse", BRANCH) == second.branch_commit


@pytest.mark.parametrize("base", ["HEAD", "main", "main~1"])
def test_a_url_is_pushed_to_but_never_over_others(db, repo, hand_in, mirror_of, tmp_path, base, monkeypatch):
    (tmp_path / "config").write_text("[safe]\nbareRepository = explicit\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    remote = tmp_path / "remote.git"
    run_git(tmp_path, "clone", "--bare", repo, remote)
    (tmp_path / "job.toml").write_text(job_text(top=f'repo = "{remote.as_uri()}"\nbase = "{base}"\n{SPLITS}'))
    job = hand_in(tmp_path)
    assert job.base_commit == run_git(repo, "rev-parse", base)
    commit_files(repo, {"later.txt": "later"})
    run_git(repo, "push", remote, "main")
    assert hand_in(tmp_path).id == job.id

    mirror = mirror_of(job)
    first = keep(db, job, mirror, {"a.txt": b"better"})
    assert (publish(db, first), run_git(remote, "rev-parse", BRANCH)) == ("", first.branch_commit)
    run_git(repo, "fetch", remote, BRANCH)
    run_git(repo, "switch", "--detach", "FETCH_HEAD")
    theirs = commit_files(repo, {"mine.txt": "mine"})
    run_git(repo, "push", remote, f"HEAD:{BRANCH}")
    assert "not this job's" in publish(db, keep(db, first, mirror, {"a.txt": b"best"}))

    hand_in(tmp_path, restart=True)
    listed = run_git(remote, "for-each-ref", "--format=%(refname:short) %(objectname)", "refs/heads/farm")
    assert listed == f"farm/job.1/best {theirs}"
    run_git(remote, "fsck", "--strict")


def test_submit_queues_the_good_files_and_names_the_bad(make_repo, farm):
    repo = make_repo(files({"bad.toml": job_text(top='base = "nowhere"')}))
    done = farm("submit", "bad.toml", "job.toml", "--priority", "2", cwd=repo)
    assert (done.returncode, done.stdout) == (1, "job is queued.\n")
    assert "bad.toml: base:" in done.stderr and "no worker" in done.stderr


def test_only_a_lock_left_by_our_own_kill_is_cleared(db, repo, kept):
    _, second = kept
    lock = repo / f".git/refs/heads/{BRANCH}.lock"
    for commit, cleared in ((run_git(repo, "rev-parse", "main~1"), False), (second.branch_commit, True)):
        lock.write_text(f"{commit}\n")
        os.utime(lock, (0, 0))
        assert (publish(db, second) == "") is cleared
    assert run_git(repo, "rev-parse", BRANCH) == second.branch_commit


def promise(db, job, mirror, text):
    """The job with one unproven change on top of its best."""
    visible = edit(mirror, job.best_commit, {"a.txt": text})
    return change(db, job, next_commit=cherry_pick(db, job, visible, job.branch_commit, "Likely"))


def farm_branches(repo):
    listed = run_git(repo, "for-each-ref", "--format=%(refname:short) %(objectname)", "refs/heads/farm")
    return dict(line.split() for line in listed.splitlines())


@pytest.mark.parametrize("remote", [False, True])
def test_next_is_made_rewritten_removed_and_set_aside(db, repo, hand_in, mirror_of, tmp_path, remote):
    folder = repo
    if remote:
        run_git(tmp_path, "clone", "--bare", repo, repo := tmp_path / "remote.git")
        ((folder := tmp_path) / "job.toml").write_text(job_text(top=f'repo = "{repo.as_uri()}"\n{SPLITS}'))
    job = hand_in(folder)
    for text in (b"one", b"another", None, b"last"):
        job = promise(db, job, mirror_of(job), text) if text else change(db, job, next_commit="")
        assert not is_published(job)
        assert publish(db, job) == ""
        assert farm_branches(repo) == ({NEXT: job.next_commit} if text else {})
        assert is_published(change(db, job))
    hand_in(folder, restart=True)
    assert farm_branches(repo) == {"farm/job.1/next": job.next_commit}


def test_next_is_left_alone_while_it_is_checked_out_or_holds_the_users_work(db, repo, kept, mirror_of):
    job = promise(db, kept[0], mirror_of(kept[0]), b"likely")
    publish(db, job)
    run_git(repo, "switch", NEXT)
    job = change(db, job, next_commit="")
    assert "checked out" in publish(db, job)
    theirs = commit_files(repo, {"mine.txt": "mine"})
    run_git(repo, "switch", "main")
    assert "not this job's" in publish(db, job)
    assert farm_branches(repo) == {BRANCH: job.branch_commit, NEXT: theirs}


def test_next_is_not_deleted_before_it_is_pulled(db, repo, hand_in, mirror_of, farm):
    job = hand_in(repo)
    job = promise(db, change(db, job, state="complete", ended_at=1), mirror_of(job), b"likely")
    assert "farm pull job" in farm("gc", "--delete", "job").stderr
    assert "unproven" in farm("pull", "job", cwd=repo).stdout
    assert farm_branches(repo) == {NEXT: job.next_commit}


@pytest.mark.parametrize("amended", [{}, {"a.txt": "one\ntwo\nthree\nfour\n"}])
def test_keeps_can_be_had_after_the_base_is_amended_and_pruned(db, make_repo, hand_in, mirror_of, farm, amended):
    repo = make_repo(files({"password": "committed by mistake"}))
    job = hand_in(repo)
    for contents in ({"a.txt": b"ONE\ntwo\nthree\n"}, {"score.sh": None, "new.txt": b"new"}):
        job = keep(db, job, mirror_of(job), contents)
    (repo / "password").unlink()
    for path, text in amended.items():
        (repo / path).write_text(text)
    for command in ("commit -a --amend -m Clean", "reflog expire --expire=now --all", "gc -q --prune=now"):
        run_git(repo, *command.split())
    (repo / "job.toml").write_text(job_text(edit='["a.txt", "new.txt"]'))
    assert hand_in(repo).id == job.id
    assert "farm pull job" in publish(db, job)
    take = farm("pull", "job", cwd=repo).stdout.partition("Take it with: git")[2].split()
    assert take[0] == ("cherry-pick" if amended else "merge")
    assert (run_git(repo, "rev-parse", "HEAD") in run_git(repo, "rev-list", BRANCH)) != bool(amended)
    run_git(repo, *take)
    assert (repo / "a.txt").read_text() == amended.get("a.txt", "one\ntwo\nthree\n").replace("one", "ONE")
    assert run_git(repo, "ls-files").split() == ["a.txt", "job.toml", "new.txt"]
    assert "password" not in run_git(repo, "rev-list", "--all", "--objects")
    run_git(repo, "fsck", "--strict")
