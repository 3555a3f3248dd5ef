import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from farm.git.merge import keep_both_insertions
from farm.git.mirror import Mirror
from tests.farm.job.repos import edit, files, run_git

LINES = b"".join(b"line %d\n" % number for number in range(9))


@pytest.fixture
def job(make_repo, hand_in):
    return hand_in(make_repo(files({"a.txt": LINES})))


def after(anchor, text):
    return {"a.txt": LINES.replace(anchor, anchor + text)}


def test_changes_far_apart_merge_cleanly_and_reach_another_mirror(job, mirror_of):
    mirror, root = mirror_of(job), job.root_commit
    first, second = edit(mirror, root, after(b"1\n", b"A\n")), edit(mirror, root, after(b"7\n", b"B\n") | {"new": b"x"})
    merged, clean = mirror.apply(second, root, first)
    other = mirror_of(job, "other")
    assert clean
    assert other.read(merged, "a.txt") == LINES.replace(b"1\n", b"1\nA\n").replace(b"7\n", b"7\nB\n")
    assert [change.path for change in other.changed(first, merged)] == ["a.txt", "new"]
    assert run_git(other.path, "rev-parse", f"{merged}^@") == first


def test_two_insertions_at_one_place_are_both_kept(job, mirror_of):
    mirror, root = mirror_of(job), job.root_commit
    first, second = edit(mirror, root, after(b"4\n", b"A\n")), edit(mirror, root, after(b"4\n", b"B\n"))
    merged, clean = mirror.apply(second, root, first)
    assert (mirror.read(merged, "a.txt"), clean) == (after(b"4\n", b"A\nB\n")["a.txt"], False)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"a.txt": LINES.replace(b"4", b"A")}, {"a.txt": LINES.replace(b"4", b"B")}),
        ({"a.txt": None}, after(b"4\n", b"B\n")),
        ({"new": b"A\n"}, {"new": b"B\n"}),
        ({"new": b"A\n"}, {"new/file": b"B\n"}),
        (after(b"4\n", b"\0A\n"), after(b"4\n", b"\0B\n")),
        (after(b"4\n", b"same\n"), after(b"4\n", b"same\n")),
    ],
)
def test_a_conflict_or_no_change_gives_none(job, mirror_of, ours, theirs):
    mirror, root = mirror_of(job), job.root_commit
    assert mirror.apply(edit(mirror, root, theirs), root, edit(mirror, root, ours)) is None


def test_only_the_change_since_the_given_base_is_applied(job, mirror_of):
    mirror, root = mirror_of(job), job.root_commit
    first = edit(mirror, root, {"first": b"1"})
    second = edit(mirror, first, {"second": b"2"})
    assert [change.path for change in mirror.changed(root, mirror.apply(second, first, root)[0])] == ["second"]
    assert run_git(mirror.path, "rev-parse", mirror.apply(second, root, root)[0] + "^") == root
    assert mirror.apply(second, first, first) == (second, True)


@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
def test_insertions_keep_line_ends_and_lines_that_look_like_markers(end):
    base = end.join([b"Title", b"=======", b"<<<<<<< ours", b""])
    assert keep_both_insertions(base, base + b"A" + end, base + b"B" + end) == base + b"A" + end + b"B" + end


def test_a_lost_mirror_is_rebuilt_by_many_threads_at_once(db, job, mirror_of):
    mirror = mirror_of(job)
    commits = [edit(mirror, job.root_commit, {"a.txt": b"%d" % number}) for number in range(4)]
    shutil.rmtree(mirror.path)
    with ThreadPoolExecutor(4) as pool:
        read = list(pool.map(lambda commit: Mirror(db, job, mirror.path).read(commit, "a.txt"), commits))
    assert read == [b"0", b"1", b"2", b"3"]


def test_changes_and_diff_with_odd_names(job, mirror_of):
    mirror, root = mirror_of(job), job.root_commit
    changes, diff = mirror.changed_and_diff(root, edit(mirror, root, {"é x.txt": b"\xff\n", "a.txt": None}))
    assert [(change.path, change.new_mode) for change in changes] == [("a.txt", "000000"), ("é x.txt", "100644")]
    assert diff.startswith("diff --git a/a.txt") and "+++ b/é x.txt" in diff
    assert mirror.changed_and_diff(root, root) == ([], "")


def test_a_change_is_applied_only_once_and_always_gives_the_same_commit(job, mirror_of, monkeypatch):
    mirror, root = mirror_of(job), job.root_commit
    first, second, clash = (edit(mirror, root, {name: text}) for name, text in (("a", b"1"), ("b", b"2"), ("a", b"3")))
    results = [mirror.apply(commit, root, first) for commit in (second, clash)]
    assert results == [mirror_of(job, "other").apply(second, root, first), None]
    monkeypatch.setattr("git.Git.execute", None)
    assert [mirror_of(job).apply(commit, root, first) for commit in (second, clash)] == results


def test_threads_that_share_a_mirror_each_get_their_own_commit(job, mirror_of):
    mirror, root = mirror_of(job), job.root_commit
    onto, *commits = (edit(mirror, root, {f"{n}": b"%d" % n}) for n in range(9))
    with ThreadPoolExecutor(8) as pool:
        stacked = pool.map(lambda commit: mirror.changed(onto, mirror.apply(commit, root, onto)[0]), commits)
        assert [change.path for (change,) in stacked] == list("12345678")
