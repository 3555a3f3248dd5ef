import json
import sys
import tomllib

import pytest

from farm.job.file.load import load_job
from farm.job.scope import matches
from tests.farm.results.conftest import cli

__all__ = ["cli"]

BENCH = {
    "bench.sh": "echo 'requests: 200'; echo 'p99_ms: 142'",
    "src/api/a.py": "",
    "src/db/b.py": "",
    "src/db/c.sql": "",
}
SUITE = {
    "calc.py": "def double(x): return 2 * x\n",
    "tests/__init__.py": "",
    "tests/test_a.py": "import unittest\nclass A(unittest.TestCase):\n    def test_one(self): pass\n",
    "tests/test_b.py": "import time, unittest\nclass B(unittest.TestCase):\n    def test_slow(self): time.sleep(0.3)\n",
}


@pytest.fixture
def init(cli, make_repo, monkeypatch):
    """Runs `farm init` in a new repo, and gives what it said and the job file, if it wrote one."""

    def run(files, *flags, typed=""):
        monkeypatch.chdir(repo := make_repo(files))
        done = cli("init", "--sandbox", "none", *flags, typed=typed)
        return done, next((path for path in repo.glob("*.toml") if path.name not in files), None)

    return run


def test_the_interview_and_flags_write_the_same_job(init):
    answers = ["Reduce p99 API latency", "`sh bench.sh`", "none", "", "`src/api/` and src/db", "Don't change the API"]
    answers += ["", "maybe", "lower", "5 minutes max", "50", "many", "40", "", "yes", "yes"]
    asked, by_answers = init(BENCH, "--name", "p99", typed="\n".join(answers) + "\n")
    for said in ("It read p99_ms = 142", "Answer lower or higher.", '"many" is no number', "Next: farm run p99.toml"):
        assert said in asked.out
    assert tomllib.loads(by_answers.read_text()) == {
        "name": "p99",
        "goal": "Reduce p99 API latency",
        "constraints": "Off limits: Don't change the API.",
        "edit": ["src/api/**", "src/db/**"],
        "evaluate": {"run": "sh bench.sh", "metric": "p99_ms", "direction": "min", "exclusive": True, "timeout": 300},
        "accept": {"simplify": True},
        "propose": {"model": "claude-sonnet-5-6"},
        "stop": {"target": 50, "candidates": 40, "usd": 25},
    }
    flags = ["--name", "p99", "--goal", answers[0], "--run", "sh bench.sh", "--edit", "src/api", "--edit", "src/db"]
    flags += ["--off-limits", answers[5], "--timeout", "5m", "--target", 50, "--candidates", 40, "--simplify"]
    silent, by_flags = init(BENCH, *flags)
    assert "?" not in silent.out
    assert by_flags.read_text() == by_answers.read_text()


def test_a_candidate_that_deletes_a_test_is_not_kept(init, farm):
    flags = ["--goal", "Faster tests", "--run", f"{sys.executable} -m unittest", "--setup", "", "--candidates", 1]
    assert load_job(init(SUITE, *flags, "--no-try", "--proposer", "true")[1]).edit == ["calc.py"]
    flags += ["--edit", "tests"]
    done, job = init(SUITE, *flags, "--proposer", "rm tests/test_b.py; echo Delete the slow test")
    assert "2 tests passed." in done.out
    assert load_job(job).accept.guards == {"tests_passed": ">= baseline"}
    ran = farm("run", job, "--sandbox", "none")
    assert ran.returncode == 0, ran.stdout + ran.stderr
    _, candidate = json.loads(farm("log", job.stem, "--json").stdout)
    assert candidate["status"] == "discard"
    assert "tests_passed" in candidate["reason"]


def test_tests_are_closed_where_their_count_cannot_be_read(init):
    done, job = init(SUITE | {"Makefile": "test:\n\t@true\n"}, "--goal", "Faster", "--run", "echo test", "--setup", "")
    assert "closed to edits" in done.out
    assert [matches(load_job(job).edit, path) for path in ("calc.py", "tests/test_a.py")] == [True, False]


def test_a_failed_trial_can_be_mended_in_the_interview_and_writes_nothing_otherwise(init):
    done, job = init(BENCH, "--goal", "Faster", "--run", "sh wrong.sh")
    assert "wrong.sh" in done.out.partition("That gave no score")[2]
    assert "--no-try" in done.error
    assert job is None
    done, job = init(BENCH, typed="Faster\nsh wrong.sh\n\n\n\n\nyes\n\n\nsh bench.sh\n")
    assert load_job(job).evaluate.run == "sh bench.sh"


def test_files_can_be_put_off_limits(init):
    _, job = init(BENCH, "-y", "--no-try", "--edit", "src/", "--off-limits", "src/api, *.sql")
    assert [path for path in BENCH if matches(load_job(job).edit, path)] == ["src/db/b.py"]


def test_a_node_suite_is_suggested_with_its_setup_and_guard(init):
    package = json.dumps({"scripts": {"test": "mocha", "bench": "node b.js"}, "devDependencies": {"mocha": "*"}})
    files = {"package.json": package, "package-lock.json": "{}", "lib/a.js": "", "test/a.js": ""}
    spec = load_job(init(files, "-y", "--no-try", "--goal", "npm test takes 94 seconds")[1])
    assert (spec.evaluate.setup, spec.evaluate.run, spec.evaluate.metric) == ("npm ci", "npm test", "wall_seconds")
    assert (spec.edit, spec.accept.guards) == (["lib/**", "test/**"], {"tests_passed": ">= baseline"})


def test_a_python_benchmark_runs_in_the_projects_own_environment_after_its_tests(init):
    files = {"pyproject.toml": "[project]\n", "src/p/__init__.py": "", "tests/test_a.py": "", "bench/run.py": ""}
    flags = ["--no-try", "--goal", "Faster", "--run", "python bench/run.py"]
    spec = load_job(init(files | {"bench/requirements.txt": "x"}, *flags)[1])
    assert spec.evaluate.setup.endswith("pip install -q -r bench/requirements.txt -e . pytest")
    assert "compileall" in spec.evaluate.build
    assert (spec.evaluate.run, spec.evaluate.test) == (
        ".venv/bin/python bench/run.py",
        ".venv/bin/python -m pytest -q",
    )
    assert spec.edit == ["src/**"]


def test_a_prompt_with_a_table_as_a_spreadsheet_saves_it(init):
    table = "\ufeffID;Message;True Label\r\n" + "".join(f"{n};text {n};{'ab'[n % 2]}\r\n" for n in range(8))
    spec = load_job(init({"prompts/triage.md": "Sort it.", "data/cases.csv": table}, "-y", "--no-try")[1])
    assert (spec.evaluate.runner, spec.edit) == ("prompt", ["prompts/triage.md"])
    assert (spec.fixtures.all, spec.fixtures.expected, spec.fixtures.inputs) == (
        "data/cases.csv",
        "True Label",
        ["Message"],
    )


def test_a_research_repo_works_as_it_is(init, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    (tmp_path / ".cache/lab").mkdir(parents=True)
    (tmp_path / ".cache/lab/data").write_text("0.997900")
    program = "Data: `~/.cache/lab/`. Use `uv run train.py`, get the lowest val_bpb. Kill what exceeds 10 minutes."
    train = (
        "import os  # cuda\nprint('step 1\\r---\\nval_bpb:  ', open(os.path.expanduser('~/.cache/lab/data')).read())\n"
    )
    done, job = init({"program.md": program, "train.py": train + "print('peak_vram_mb: 45060.2')"}, "-y")
    assert "It read val_bpb = 0.9979" in done.out
    assert "--allow-mount '~/.cache/lab'" in done.out
    spec = load_job(job)
    assert (spec.edit, spec.steering, spec.sandbox.gpus) == (["train.py"], "program.md", 1)
    assert (spec.evaluate.maximise, spec.evaluate.timeout) == (False, 600)


def test_plugin_targets_get_plugin_jobs(init, tmp_path):
    command = "---\ndescription: Plan\n---\n" + "Write the plan for the project to plan.md, step by step.\n" * 60
    files = {".claude-plugin/plugin.json": '{"name": "demo"}', "commands/plan.md": command}
    done, _ = init(files, "command", "plan", "--trial-usd", 1)
    assert not done.error
    assert [load_job(path).evaluate.runner for path in tmp_path.glob("*/farm-jobs/*.toml")] == ["plugin"]


@pytest.mark.parametrize(
    ("files", "flags", "message"),
    [
        ({"README.md": ""}, ["-y"], "give it with --goal"),
        (BENCH, ["-y", "--timeout", "soon"], '"soon" is no time'),
        (BENCH, ["-y", "--no-try", "--name", "a b"], 'name: "a b"'),
        (BENCH, ["-y", "--no-try", "--metric", "widgets"], "give it with --direction"),
        (BENCH | {"old.toml": ""}, ["-y", "--name", "old"], "old.toml exists"),
        (BENCH, ["--prompt", "p.md", "--run", "true"], "--run has no effect"),
        (BENCH, ["all", "--goal", "x"], "--goal has no effect"),
    ],
)
def test_mistakes_get_their_mend_and_write_nothing(init, files, flags, message):
    done, job = init(files, *flags)
    assert message in done.error
    assert job is None


PAGES = {f"my pages/{name}.txt": f"time: {name} ms\n" for name in "123"}
PROGRAM = PAGES | {"lib/show.sh": 'cat "$1"', "lib/a.py": "", "lib/benchmark.py": "", "check.py": ""}


@pytest.mark.parametrize("run", ["sh lib/show.sh {input}", "sh lib/show.sh 'my pages/2.txt'", "sh lib/show.sh"])
def test_a_command_and_a_folder_of_inputs_make_the_whole_job(init, run):
    trying = "--try" if "{" in run else "--no-try"
    done, job = init(PROGRAM, "--goal", "Use less CPU", "--run", run, "--inputs", "my pages", "--test", "true", trying)
    written = tomllib.loads(job.read_text())
    assert written["evaluate"] == {
        "test": "true",
        "run": 'sh lib/show.sh "$FARM_FIXTURE"',
        "same_output": True,
        "metric": "cpu_seconds",
        "direction": "min",
    }, done.out
    assert (written["fixtures"], written["edit"]) == ({"all": "my pages/*"}, ["lib/**", "!lib/benchmark.py"])
    assert written["stop"] == {"usd": 25}


def test_a_command_that_waits_is_timed_by_the_wall_and_told_of_its_start_up(init):
    done, job = init(PROGRAM, "--goal", "Faster", "--run", "sleep 0.5; cat {input}", "--inputs", "my pages")
    assert load_job(job).evaluate.metric == "wall_seconds" and "Start-up drowns the work" in done.out


@pytest.mark.parametrize(("run", "said"), [("echo $$", "varies by itself"), ("true", "no result is compared")])
def test_a_timing_that_nothing_checks_is_refused(init, run, said):
    done, job = init(PROGRAM, "--goal", "Faster", "--run", f"{run} | tr 0-9 a-j")
    assert job is None and said in done.out and "--test" in done.error


def test_an_unclear_metric_is_asked_for(init):
    files = BENCH | {"bench.sh": """echo '{"runs": [{"right": 3, "rows": 4}, {"right": 1, "rows": 4}]}'"""}
    flags = ["--goal", "More accuracy", "--run", "sh bench.sh"]
    done, job = init(files, *flags)
    assert job is None and "runs[0].right = 3" in done.out and "--metric" in done.error
    assert "= 4," in init(files, *flags, "--metric", "sum(runs[].right)", "--direction", "max")[0].out


@pytest.mark.parametrize(
    ("flags", "stops"),
    [([], "after 1,000 candidates, at $25.00"), (["--proposer", "true"], "after 30 candidates if it spends no money")],
)
def test_the_plan_gives_the_limit_that_holds_for_the_job(init, flags, stops):
    done, _ = init(BENCH, "--goal", "Faster", "--run", "sh bench.sh", "--metric", "p99_ms", "--no-try", *flags)
    assert stops in " ".join(done.out.split())
