"""`setup` and `build`, and that the code which is measured is the candidate's."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from farm.errors import FarmError
from farm.words import Outcome
from tests.workers.trial.conftest import each_sandbox, in_sandboxes, job_file

TOKEN = "od -An -N4 -tu4 /dev/urandom"
# Writes what `pip install -e .` does for a src/ package, or with "copy" what `pip install .` does.
INSTALL = """
import json, pathlib, shutil, sys, sysconfig
site, here, copy = pathlib.Path(sysconfig.get_path("purelib")), pathlib.Path.cwd(), "copy" in sys.argv
record = site / "pkg-1.dist-info"
record.mkdir()
(record / "direct_url.json").write_text(json.dumps({"url": here.as_uri(), "dir_info": {"editable": not copy}}))
(record / "RECORD").write_text("pkg/__init__.py,,\\n" if copy else "pkg.pth,,\\n")
shutil.copytree("src/pkg", site / "pkg") if copy else (site / "pkg.pth").write_text(f"{here}/src\\n")
"""
PROJECT = {"src/pkg/__init__.py": "x = 1", "install.py": INSTALL, ".gitignore": ".venv\n", "uv.lock": "1"}
SHOW = "python -c 'import pkg; print(pkg.x)'"
MAKE_VENV = "python3 -m venv --without-pip .venv && .venv/bin/python install.py"


def install(repo: Path, venv: Path, *how: str) -> None:
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    subprocess.run([venv / "bin/python", "install.py", *how], cwd=repo, check=True)


def in_two_worktrees(job, script: str, commit: str | None = None) -> list[str]:
    with ExitStack() as stack:
        both = [stack.enter_context(job.workspace(commit, built=True)) for _ in range(2)]
        return [ws.run(script, timeout=60).stdout for ws in both]


@each_sandbox
def test_fault_missing_files_after_a_trial_deletes_node_modules(make_job):
    setup = f"mkdir -p node_modules/dep ~/.local/bin; {TOKEN} > node_modules/dep/n; cp /bin/cat ~/.local/bin/show"
    job = make_job(
        {".gitignore": "node_modules"}, setup=setup, run="show node_modules/dep/n && rm -r node_modules ~/.local"
    )
    with ThreadPoolExecutor(2) as pool:
        scores = {trace.score for trace in pool.map(lambda _: job.trial(), range(4))}
    assert len(scores) == 1 and None not in scores
    assert {make_job(repo=job.repo).trial().score} == scores, "another worker runs setup again"


@each_sandbox
def test_fault_wrong_code_measured_after_a_lock_file_changes(make_job):
    job = make_job({"web/package-lock.json": "1"}, setup=f"cp web/*.json got; {TOKEN} > token", run="cat got")
    edited, locked = job.commit({"a.txt": "b"}), job.commit({"web/package-lock.json": "2"})
    assert [trace.score for trace in job.trials(job.root, locked, edited, locked)] == [1, 2, 1, 2]
    base, same, other, again = (job.sh("cat token", commit).stdout for commit in (job.root, edited, locked, locked))
    assert base == same != other == again


def test_a_failing_setup_stops_the_job_on_the_base_and_is_a_crash_on_a_candidate(make_job):
    job = make_job({"requirements.txt": "true"}, setup=". ./requirements.txt")
    trace = job.trial(job.commit({"requirements.txt": "echo no such package; false"}))
    assert trace.outcome == Outcome.CRASHED and trace.failures[0].detail == "no such package"
    assert job.trial().score == 1
    with pytest.raises(FarmError, match=r"(?s)setup exited with status 4.*broken"):
        make_job(setup="echo broken; exit 4").trial()


@in_sandboxes("bwrap")
def test_only_setup_has_the_network(make_job):
    job = make_job(setup="readlink /proc/self/ns/net > net")
    of_setup, of_run = job.sh("cat net; readlink /proc/self/ns/net").stdout.split()
    assert of_setup == os.readlink("/proc/self/ns/net") != of_run  # noqa: PTH115


@each_sandbox
def test_each_candidate_is_built_once(make_job):
    job = make_job(build=f"mkdir out; cat a.txt > out/a; {TOKEN} > out/token", run="cat out/token; rm out/a")
    other = job.commit({"a.txt": "b\n"})
    first, second, *again = (trace.score for trace in job.trials(job.root, other, job.root, other, other))
    assert first != second and again == [first, second, second]
    shown = in_two_worktrees(job, "cat out/*; find a.txt -newer out/a", other)
    assert [text.split() for text in shown] == [["b", str(int(second))]] * 2


def test_a_binary_that_holds_its_worktrees_path_is_built_in_each(make_job):
    job = make_job(build='pwd > text; ln -s "$PWD" link; printf \'%s\\0\' "$PWD" > binary')
    for shown in in_two_worktrees(job, "pwd; cat text; readlink link; tr '\\0' '\\n' < binary"):
        assert len(shown.splitlines()) == 4 and len(set(shown.splitlines())) == 1


@each_sandbox
def test_fault_wrong_code_measured_with_an_editable_install_by_setup(make_job):
    job = make_job(PROJECT, edit="src/**", setup=MAKE_VENV, run=f".venv/bin/{SHOW}")
    with job.workspace():
        assert job.trial(job.commit({"src/pkg/__init__.py": "x = 2"})).score == 2
    assert job.trial().score == 1


@in_sandboxes("none", "bwrap")
@pytest.mark.parametrize("use", ["by its path", "activated", "outside", "outside, by its path"])
def test_fault_wrong_code_measured_with_the_users_editable_install(make_job, tmp_path, monkeypatch, use):
    outside = tmp_path / "env"
    run = {"by its path": f".venv/bin/{SHOW}", "outside, by its path": f"{outside}/bin/{SHOW}"}.get(use, SHOW)
    job = make_job(PROJECT, edit="src/**", run=f"{run}; rm -rf .venv/lib")
    venv = outside if "outside" in use else job.repo / ".venv"
    install(job.repo, venv)
    if run == SHOW:
        monkeypatch.setenv("PATH", f"{venv}/bin:{os.environ['PATH']}")
    commit = job.commit({"src/pkg/__init__.py": "x = 2"})
    assert [trace.score for trace in job.trials(commit, job.root)] == [2, 1]
    assert (venv / "lib").is_dir()


@in_sandboxes("docker")
def test_fault_wrong_code_measured_is_refused_for_the_users_virtualenv_in_docker(make_job):
    job = make_job(PROJECT, edit="src/**", run=f".venv/bin/{SHOW}")
    install(job.repo, job.repo / ".venv")
    with pytest.raises(FarmError, match=r"cannot run in a container.*setup"):
        job.trial()


def test_an_import_hook_leads_to_the_candidate_too(make_job, tmp_path):
    job = make_job(PROJECT, edit="src/**", run=f"{tmp_path}/env/bin/{SHOW}")
    install(job.repo, tmp_path / "env")
    pth = next(tmp_path.glob("env/lib/*/*/pkg.pth"))
    pth.with_name("__editable___pkg_finder.py").write_text(f"MAPPING = {json.dumps({'pkg': f'{job.repo}/src/pkg'})}")
    pth.unlink()
    assert job.trial(job.commit({"src/pkg/__init__.py": "x = 2"})).score == 2


def test_a_borrowed_script_starts_in_a_home_with_a_space(make_job, make_repo, tmp_path, monkeypatch):
    monkeypatch.setenv("FARM_HOME", str(tmp_path / "Application Support"))
    job = make_job(repo=make_repo(PROJECT | {"job.toml": job_file("src/**", run=".venv/bin/tool")}, "plain"))
    install(job.repo, job.repo / ".venv")
    (job.repo / ".venv/bin/tool").write_text(f"#!{job.repo}/.venv/bin/python\nimport pkg; print(pkg.x)\n")
    (job.repo / ".venv/bin/tool").chmod(0o755)
    assert job.trial(job.commit({"src/pkg/__init__.py": "x = 2"})).score == 2


def test_what_would_measure_other_code_is_refused(make_job, tmp_path):
    with pytest.raises(FarmError, match="installed as a copy"):
        make_job(PROJECT, edit="src/**", setup=f"{MAKE_VENV} copy").trial()

    copied = make_job(PROJECT, edit="src/**")
    install(copied.repo, copied.repo / ".venv", "copy")
    with pytest.raises(FarmError, match="installed as a copy"):
        copied.trial()

    job, moved = make_job(PROJECT, edit="src/**", run=f".venv/bin/{SHOW}"), make_job(PROJECT, edit="src/**")
    install(job.repo, job.repo / ".venv")
    assert job.trial(job.commit({"uv.lock": "2"})).failures[0].cause == "a changed lock file cannot take effect"
    shutil.copytree(job.repo / ".venv", moved.repo / ".venv", symlinks=True)
    with pytest.raises(FarmError, match="another checkout"):
        moved.trial()

    overriding = make_job(PROJECT, edit="src/**", run=f"PYTHONPATH=tests {tmp_path}/env/bin/{SHOW}")
    install(overriding.repo, tmp_path / "env")
    with pytest.raises(FarmError, match=r"Keep \$PYTHONPATH"):
        overriding.trial()

    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "shared"], check=True)
    with pytest.raises(FarmError, match="which all trials share"):
        make_job(PROJECT, edit="src/**", setup=f"{tmp_path}/shared/bin/python install.py").trial()


def test_a_path_into_the_checkout_is_refused_without_a_sandbox(make_job, make_repo, tmp_path):
    job = make_job(repo=make_repo({"a.txt": "1", "job.toml": job_file(run=f"cat {tmp_path}/plain/a.txt")}, "plain"))
    with pytest.raises(FarmError, match="your checkout and not the candidate"):
        job.trial()


def test_a_build_can_keep_compiling_out_of_the_trials(make_job):
    build = "python3 -m compileall -q --invalidation-mode checked-hash value.py"
    job = make_job({"value.py": "x = 1"}, build=build)
    for shown in in_two_worktrees(job, "python3 -v -c 'import value' 2>&1 | grep 'code object.*value'"):
        assert ".pyc" in shown
