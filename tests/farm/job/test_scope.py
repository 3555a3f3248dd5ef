import pytest

from farm.errors import FarmError
from farm.job.checks.protection import protected_scripts
from farm.job.scope import out_of_scope, path_refusal
from farm.job.spec import JobSpec
from farm.store.jobs import load_spec
from tests.farm.job.repos import CASES, SPLITS, change, commit_files, edit, files, job_text

REPO = ["Makefile", "package.json", "bench.py", "train.py", "src/main.py", "tests/test_a.py", "pkg/__main__.py"]


def test_fault_out_of_scope(make_repo, hand_in, mirror_of, notes):
    extra = CASES | {"steer.md": "Be bold."}
    job = hand_in(
        make_repo(files(extra, edit='["**"]', more='verify = "true"', top=f'steering = "steer.md"\n{SPLITS}'))
    )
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
        ("python src/main.py", ["/src/main.py"], []),
        ("python -u src/main.py", ["src/**"], ["src/main.py"]),
        ("python -u src/main.py", ["src"], ["src/main.py"]),
        ("python bench.py src/main.py", ["src/**"], ["bench.py"]),
        ("A=1 uv run python ./bench.py --code=train.py > src/main.py", ["src/**"], ["bench.py"]),
        ("cd src&&python main.py", ["src/**"], ["src/main.py"]),
        ("bash -c 'python bench.py; true'", ["src/**"], ["bench.py"]),
        ("true\npython -m pkg", ["pkg/**"], ["pkg/__main__.py"]),
        ("python bench.py # it's quick", ["src/**"], ["bench.py"]),
    ],
)
def test_a_script_that_a_command_starts_is_closed_unless_edit_names_it(tmp_path, run, patterns, closed):
    assert (
        protected_scripts(JobSpec(name="j", goal="g", edit=patterns, evaluate={"run": run}), REPO, tmp_path) == closed
    )


def test_a_job_with_nothing_left_to_edit_is_refused(make_repo, hand_in):
    with pytest.raises(FarmError, match=r"all that it covers is protected \(bin/score.sh\)"):
        hand_in(make_repo(files({"bin/score.sh": ""}, edit='["bin/**"]', run="sh bin/score.sh")))


def test_links_open_no_way_round(make_repo, hand_in):
    repo = make_repo(files(edit='["link.sh"]', run="sh link.sh"))
    (repo / "link.sh").symlink_to("score.sh")
    commit_files(repo, {})
    with pytest.raises(FarmError, match="only symbolic links"):
        hand_in(repo)
    commit_files(repo, files(run="sh link.sh"))
    assert {"/link.sh", "/score.sh"} <= set(hand_in(repo).protected)


def refused(job, *paths):
    return [path for path in paths if path_refusal(load_spec(job), job.protected, path)]


@pytest.mark.parametrize(
    ("pattern", "more"),
    [
        ("**", ""),
        (".", ""),
        ("*.py", ""),
        ("**/*.py", ""),
        ("/*", ""),
        ("**", 'verify = "true"\nbuild = "pytest"'),
        ("**", 'verify = "true"\ntest = "pytest"'),
        ("**", 'verify = "true"\nmetric = "wall_seconds"'),
        ("**", 'verify = "cd $FARM_CANDIDATE && pytest"'),
    ],
)
def test_a_pattern_that_names_nothing_is_refused_where_the_candidates_tree_measures(make_repo, hand_in, pattern, more):
    with pytest.raises(FarmError, match=r"names no file or folder.*out of:.*src/\*\*"):
        hand_in(make_repo(files({"src/a.py": "", "b.py": ""}, edit=f'["src/**", "{pattern}"]', more=more)))


def test_a_verify_script_that_runs_the_candidates_tests_counts_too(make_repo, hand_in):
    check = {"check.sh": 'cd "$FARM_CANDIDATE" && pytest'}
    with pytest.raises(FarmError, match="names no file or folder"):
        hand_in(make_repo(files(check, edit='["**"]', more='verify = "sh check.sh"')))


@pytest.mark.parametrize(
    ("asked", "opened"),
    [
        ("pkg/a.py", []),
        ("pkg/Makefile", ["pkg/Makefile"]),
        ("pkg/tests/**", ["pkg/tests/test_a.py"]),
        ("pkg/tests", ["pkg/tests/test_a.py"]),
        ("pkg/*.test.js", ["pkg/a.test.js"]),
    ],
)
def test_in_a_named_folder_tests_and_settings_open_only_by_name(make_repo, hand_in, notes, asked, opened):
    old = ["pkg/tests/test_a.py", "pkg/a.test.js", "pkg/pyproject.toml", "pkg/Makefile"]
    job = hand_in(make_repo(files(dict.fromkeys([*old, "pkg/a.py"], ""), edit=f'["pkg/**", "{asked}"]')))
    paths = [*old, "pkg/conftest.py", "pkg/pytest.ini"]
    assert refused(job, "pkg/a.py", "pkg/new.py", *paths) == [path for path in paths if path not in opened]
    assert "pkg/pyproject.toml" in notes[0]


def test_a_stored_job_with_a_wide_edit_carries_on(db, make_repo, hand_in):
    repo = make_repo(files({"scoring.py": ""}))
    job = hand_in(repo)
    change(db, job, spec=job.spec | {"edit": ["**"]}, protected=["/scoring.py"])
    for patterns in ('["**"]', '["**", "!b.txt"]'):
        (repo / "job.toml").write_text(job_text(edit=patterns))
        again = hand_in(repo)
        assert (again.id, refused(again, "a.txt", "scoring.py")) == (job.id, ["scoring.py"])
    with pytest.raises(FarmError, match="names no file or folder"):
        hand_in(repo, restart=True)
