import pytest

from farm.git.mirror import Mirror
from farm.git.trees import Entry, write_blob, write_tree
from farm.job.submit import submit
from scheduler.service.code import JobCode

LINES = "".join(f"line {number} of the rules, with words\n" for number in range(100))


@pytest.fixture
def change(db, make_repo, farm_home):
    job = 'goal = "Test."\nedit = ["a"]\n[evaluate]\nrun = "true"\n[propose]\ncommand = "true"'
    job = submit(db, make_repo({"job.toml": job, "a": LINES}) / "job.toml")
    mirror = Mirror(db, job, farm_home / "mirror")
    mirror.ensure(job.root_commit)
    code = JobCode(mirror)

    def commit(content: str, parent: str) -> str:
        entry = Entry("a", "100644", write_blob(mirror.path, content.encode()))
        return mirror.commit_tree(write_tree(mirror.path, [entry], parent), parent, "Edit")

    def change(after: str, before: str = LINES):
        parent = commit(before, job.root_commit)
        return code.patch(parent, commit(after, parent)).edit

    return change


def test_a_fingerprint_is_the_change_wherever_its_lines_have_moved(change):
    edited = LINES.replace("line 50 ", "line fifty ")
    assert change(edited).fingerprint == change("new\n" + edited, "new\n" + LINES).fingerprint
    assert change(edited).fingerprint != change(LINES.replace("line 50 ", "line  fifty ")).fingerprint
    assert change("x\n" + LINES).fingerprint != change(LINES + "x\n").fingerprint
    assert change("\0one").fingerprint != change("\0two").fingerprint


def test_only_a_clear_cut_is_simpler(change):
    lines = LINES.splitlines(keepends=True)
    assert change("".join(lines[10:])).simpler
    assert not change("".join(lines[2:])).simpler
    assert not change(LINES.replace(" ", "")).simpler
