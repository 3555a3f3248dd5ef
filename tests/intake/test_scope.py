import pytest

from farm.errors import FarmError
from farm.intake.protection import closed_paths
from farm.scope import out_of_scope, path_refusal
from farm.spec.job import JobSpec
from farm.store.jobs import load_spec
from tests.intake.repos import CASES, SPLITS, commit_files, edit, files

REPO = ["Makefile", "package.json", "bench.py", "train.py", "src/main.py", "tests/test_a.py", "pkg/__main__.py"]


def test_fault_out_of_scope(make_repo, hand_in, mirror_of, notes):
    extra = CASES | {"steer.md": "Be bold."}
    job = hand_in(make_repo(files(extra, edit='["**"]', top=f'steering = "steer.md"\n{SPLITS}')))
    spec, mirror, root = load_spec(job), mirror_of(job), job.root_commit

    def refusal(contents, mode="100644"):
        commit = edit(mirror, root, {"fine.txt": b"fine"} | contents, mode)
        return out_of_scope(spec, job.protected, mirror.changed(root, commit))

    assert refusal({"a.txt": b"better", "new/file.py": b""}) is None
    for path in ("score.sh", "SCORE.sh", "job.toml", "steer.md", "cases/in/0", "cases/out/new", "cases"):
        assert "protected" in refusal({path: b"x"}), path
    assert "protected" in refusal({"score.sh": None, "renamed.sh": b"echo 1"})
    assert "symbolic link" in refusal({"link": b"score.sh"}, mode="120000")
    for path in (
        "../x",
        "/etc/x",
        "a/../score.sh",
        ".git/config",
        "a/.GIT/x",
        ".g\u200cit/x",
        ".gitattributes",
        "a\nb",
    ):
        assert path_refusal(spec, job.protected, path), path
    assert "score.sh" in notes[0]


def test_edit_is_read_as_gitignore_patterns():
    spec = JobSpec(name="j", goal="g", edit=["src/", "*.md", "!src/keep.py"], evaluate={})
    allowed = [path for path in ("src/a/b.py", "docs/a.md", "src/keep.py", "b.py") if not path_refusal(spec, [], path)]
    assert allowed == ["src/a/b.py", "docs/a.md"]


@pytest.mark.parametrize(
    ("run", "patterns", "closed"),
    [
        ("python train.py", ["train.py"], []),
        ("python train.py", ["*.py"], ["train.py"]),
        ("python -u src/main.py", ["src/**"], ["src/main.py"]),
        ("python bench.py src/main.py", ["src/**"], ["bench.py"]),
        ("A=1 uv run python ./bench.py --code=train.py > src/main.py", ["**"], ["bench.py", "train.py"]),
        ("cd src&&python main.py", ["**"], ["src/main.py"]),
        ("bash -c 'python bench.py; true'", ["**"], ["bench.py"]),
        ("true\npython -m pkg", ["pkg/**"], ["pkg/__main__.py"]),
        ("python -m pytest tests/ -q", ["**"], ["tests"]),
        ("pytest tests", ["tests/**"], []),
        ("pytest tests/test_a.py::test_b .", ["**"], ["tests/test_a.py"]),
        ("make bench && npm test", ["**"], ["Makefile", "package.json"]),
        ("npm run tests; cargo test src", ["**"], ["package.json"]),
        ("npm test -- tests/", ["**"], ["package.json", "tests"]),
        ("npm test", ["**", "package.json"], []),
        ("python bench.py # it's quick", ["**"], ["bench.py"]),
    ],
)
def test_the_evaluator_is_closed_unless_edit_names_it(tmp_path, run, patterns, closed):
    assert closed_paths(JobSpec(name="j", goal="g", edit=patterns, evaluate={"run": run}), REPO, tmp_path) == closed


def test_what_a_build_compiles_stays_open(tmp_path):
    evaluate = {"setup": "npm ci", "build": "python bench.py train.py", "run": "./a.out"}
    assert closed_paths(JobSpec(name="j", goal="g", edit=["**"], evaluate=evaluate), REPO, tmp_path) == ["bench.py"]


def test_a_job_with_nothing_left_to_edit_is_refused(make_repo, hand_in):
    with pytest.raises(FarmError, match=r"all that it covers is protected \(score.sh\)"):
        hand_in(make_repo(files(edit='["*.sh"]')))


def test_links_open_no_way_round(make_repo, hand_in):
    repo = make_repo(files(edit='["link.sh"]', run="sh link.sh"))
    (repo / "link.sh").symlink_to("score.sh")
    commit_files(repo, {})
    with pytest.raises(FarmError, match="only symbolic links"):
        hand_in(repo)
    commit_files(repo, files(edit='["**"]', run="sh link.sh"))
    assert {"/link.sh", "/score.sh"} <= set(hand_in(repo).protected)
