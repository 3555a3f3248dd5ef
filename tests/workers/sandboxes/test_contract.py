"""What every sandbox promises, and what the two that isolate promise besides."""

import os
import random
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from farm.errors import Cancelled
from tests.workers.trial.conftest import each_real_sandbox, each_sandbox, eventually, in_sandboxes, running
from workers.sandboxes.base import Mount

HELD_OUT = '[fixtures]\nheld_in = "in/*"\nheld_out = "out/*"'
SETSID = """perl -MPOSIX -e 'setsid; exec @ARGV'"""  # macOS has no such program
WORKER = """
import sys
from farm.store.database import open_database
from farm.store.jobs import get_job, load_spec
from workers.workspace.provider import WorkspaceProvider
from workers.context import Context

db = open_database()
with db.read() as conn:
    job = get_job(conn, int(sys.argv[1]))
context = Context(db, job, load_spec(job), WorkspaceProvider(db, sys.argv[2]), None)
with context.provider.workspace(context, job.root_commit) as ws:
    ws.run(sys.argv[3], timeout=200)
"""


@pytest.fixture
def nap() -> str:
    """A number of seconds that tells this test's `sleep` from all others."""
    return f"200.{random.SystemRandom().randrange(10**9)}"


@each_sandbox
def test_a_command_gets_its_input_and_gives_its_output(make_job):
    job = make_job()
    done = job.sh('cat a.txt -; printf %s "$WORDS" >&2; exit 3', stdin=b"in\0\xff" * 50_000, env={"WORDS": "it's\n$x"})
    assert (done.exit, done.timed_out, done.stderr) == (3, False, "it's\n$x")
    assert done.raw_stdout == b"a\n" + b"in\0\xff" * 50_000
    assert job.sh("cat; echo end").stdout == "end\n"
    assert job.sh("kill -SEGV $$").exit == 139
    assert job.sh("kill -INT $$; echo ignored").exit == 130
    assert job.sh("yes | head -n 1").stderr == ""
    assert job.sh("trap 'kill 0' EXIT; echo 1").stdout == "1\n"


@each_sandbox
def test_a_flood_keeps_its_head_and_tail(make_job):
    done = make_job().sh("echo first; yes flood | head -n 1000000; echo last")
    assert done.stdout.startswith("first\nflood\n") and done.stdout.endswith("\nflood\nlast\n")
    assert "bytes left out" in done.stdout and len(done.stdout) < 2_200_000


@each_sandbox
def test_every_child_ends_with_its_command(make_job, nap):
    job = make_job()
    escape = f"{SETSID} sh -c 'touch up; exec env -i sleep {nap}' & until [ -e up ]; do sleep 0.01; done"
    assert job.sh(f"{escape}; echo 4").stdout == "4\n"
    assert not running(nap)
    done = job.sh(f"trap '' TERM; echo begun; {escape}; sleep {nap}", timeout=1)
    assert done.timed_out
    assert not running(nap)
    assert job.sh("echo again").stdout == "again\n"


@each_sandbox
def test_cancelling_ends_the_command(make_job, nap):
    job = make_job()
    with ThreadPoolExecutor() as pool:
        future = pool.submit(job.sh, f"sleep {nap}", timeout=200)
        assert eventually(lambda: running(nap))
        job.context.cancelled.set()
        assert isinstance(future.exception(), Cancelled)
    assert not running(nap)
    job.context.cancelled = threading.Event()
    assert job.sh("echo again").stdout == "again\n"


@each_sandbox
def test_nothing_outlives_a_killed_worker(make_job, sandbox_name, nap, farm_home):
    job = make_job()
    argv = [sys.executable, "-c", WORKER, str(job.context.job.id), sandbox_name, f"{SETSID} sleep {nap} & sleep {nap}"]
    with subprocess.Popen(argv) as worker:
        started = eventually(lambda: len(running(nap)) == 2)
        worker.kill()
    assert started
    assert eventually(lambda: not running(nap))
    if sandbox_name == "docker":
        import docker

        mine = {"label": f"farm.worker={socket.gethostname()}-{worker.pid}"}
        assert eventually(lambda: not docker.from_env().api.containers(all=True, filters=mine))
    left = {path.parent for path in farm_home.glob("work/*/0")}
    assert left
    make_job(repo=job.repo)
    assert eventually(lambda: not any(folder.exists() for folder in left))


@each_sandbox
def test_the_environment_is_clean(make_job, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "FARM_DATABASE_PASSWORD", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "s3cret")
    monkeypatch.setenv("WANTED", "yes")
    done = make_job(sandbox={"env": ["WANTED"]}, allow_env=["WANTED", "AWS_SECRET_ACCESS_KEY"]).sh("env; ls -A ~")
    assert "s3cret" not in done.stdout and "WANTED=yes" in done.stdout
    assert f"HOME={os.environ['HOME']}\n" not in done.stdout


@each_sandbox
def test_git_finds_no_repo_above_the_worktree(make_job, farm_home):
    subprocess.run(["git", "init", "-q", farm_home], check=True)
    assert "not a git repository" in make_job().sh("git rev-parse --git-dir").stderr


@each_sandbox
def test_memory_and_processes_are_bounded(make_job):
    job = make_job(sandbox={"memory": "64m", "processes": 30})
    assert job.sh("""python3 -c 'import time; x = b"x" * 200_000_000; time.sleep(50)'""").exceeded == "memory"
    many = "i=0; while [ $i -lt 40 ]; do sleep 50 & i=$((i + 1)); done; wait"
    assert job.sh(many).exceeded == "processes"
    assert job.sh("sleep 0.3; echo fine").stdout == "fine\n"


@each_sandbox
def test_a_brief_peak_of_memory_passes_the_limit_too(make_job):
    assert make_job(sandbox={"memory": "32m"}).sh("dd if=/dev/zero of=/dev/null bs=48M count=1").exceeded == "memory"


@in_sandboxes("none", "bwrap")
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can pin a process")
def test_cpus_are_bounded(make_job):
    assert make_job(sandbox={"cpus": 0.5}).sh("nproc").stdout == "1\n"
    assert make_job().sh("nproc").stdout == f"{len(os.sched_getaffinity(0))}\n"


@each_sandbox
def test_what_a_command_writes_is_bounded(make_job):
    job = make_job({"run.sh": "echo 1"}, run="sh run.sh", sandbox={"disk": "1m"})
    endless = job.trial(job.commit({"run.sh": "while head -c 300000 /dev/zero; do sleep 0.02; done > debug.log"}))
    assert endless.failures[0].cause == "run went over its limit on disk" and "debug.log" in endless.failures[0].detail
    assert job.trial(job.commit({"run.sh": "head -c 900000 /dev/zero > ~/small; echo 2"})).score == 2


@each_sandbox
def test_paths_have_no_spaces_though_the_home_has(make_job, tmp_path, monkeypatch):
    monkeypatch.setenv("FARM_HOME", str(tmp_path / "Application Support"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    job = make_job(
        {"in/1/input": "3", "in/1/answer": "3", "a.txt": ""},
        more='[fixtures]\nheld_in = "in/*"\nexpected = "answer"',
        run="set -e; cp $FARM_FIXTURE/input $HOME/x; cp $HOME/x $TMPDIR/x; cp $TMPDIR/x $FARM_OUTPUT/x",
        verify="cmp $FARM_OUTPUT/x $FARM_EXPECTED && cat $FARM_CANDIDATE/a.txt $FARM_OUTPUT/x",
    )
    assert job.trial().score == 3


@each_sandbox
def test_fault_shared_state(make_job):
    job = make_job({"src/b.txt": "b\n"})
    look = 'find . ~ "$TMPDIR/left" | sort; cat a.txt src/b.txt; ls -l a.txt | cut -c 1-10'
    before = job.sh(look).stdout
    mess = """set -e; git init -q .; git init -q src; echo x >> a.txt; chmod +x a.txt; rm src/b.txt
        mkdir -p ~/.cache/deep locked/inner; chmod 0 locked; touch "$TMPDIR/left" """
    assert job.sh(mess).exit == 0
    assert job.sh(look).stdout == before


@each_real_sandbox
def test_fault_shared_state_of_ports_and_shared_memory(make_job):
    server = """
import ctypes, os, socket, time
assert not os.listdir("/dev/shm") and not os.path.exists("/dev/left")
open("/dev/shm/left", "w").close()
assert ctypes.CDLL(None).shmget(42, 4096, 0o3600) >= 0
server = socket.create_server(("127.0.0.1", 8000))
client = socket.create_connection(("127.0.0.1", 8000))
server.accept()[0].close()
time.sleep(0.3)
print(1)
"""
    job = make_job({"server.py": server}, run="python3 server.py")
    with ThreadPoolExecutor(3) as pool:
        assert [trace.score for trace in pool.map(lambda _: job.trial(), range(6))] == [1] * 6


@each_real_sandbox
def test_the_host_is_out_of_reach(make_job, farm_home, tmp_path):
    (tmp_path / "diary").write_text("private")
    job = make_job({"in/1": "shown", "out/1": "hidden"}, more=HELD_OUT)
    (job.repo / "notes.txt").write_text("private")
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f'python3 -c "import socket; socket.create_connection({server.getsockname()})"'
        assert "ConnectionRefusedError" in job.sh(connect).stderr
    assert job.sh("pwd; ls -A").stdout == f"{job.repo}\na.txt\njob.toml\n"
    for path in (tmp_path / "diary", farm_home / "farm.db", farm_home / "mirrors"):
        assert path.exists() and job.sh(f"test -e '{path}'").exit
    assert job.sh("test -w /usr/bin || test -w /etc || test -w /").exit
    job.sh(f"echo x > a.txt; echo x > '{tmp_path}/diary'")
    assert (job.repo / "a.txt").read_text() == "a\n" and (tmp_path / "diary").read_text() == "private"


@each_real_sandbox
def test_mounts_are_read_only_unless_marked(make_job, tmp_path):
    for name in ("data", "cache"):
        (tmp_path / name).mkdir()
    (tmp_path / "data/x").write_text("x")
    (tmp_path / "file").write_text("f")
    mounts = [f"{tmp_path}/data", f"{tmp_path}/cache:rw"]
    job = make_job(sandbox={"mounts": mounts}, allow_mount=mounts)
    done = job.sh(f"cd {tmp_path}; cat data/x file; touch cache/y data/y", mounts=[Mount(tmp_path / "file")])
    assert done.stdout == "xf" and "Read-only" in done.stderr
    assert (tmp_path / "cache/y").exists() and not (tmp_path / "data/y").exists()


@each_sandbox
def test_mounts_land_in_the_home_and_in_the_worktree(make_job, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    (tmp_path / "me/.cache/set").mkdir(parents=True)
    (tmp_path / "me/.cache/set/x").write_text("x")
    job = make_job(sandbox={"mounts": ["~/.cache/set", "data/big"]}, allow_mount=[tmp_path])
    (job.repo / "data/big").mkdir(parents=True)
    (job.repo / "data/big/y").write_text("y")
    for after in ("touch ~/.cache/other", "mv ~/.cache ~/moved; chmod 700 data", "true"):
        assert job.sh(f"cat ~/.cache/set/x data/big/y; ls ~/.cache; {after}").stdout == "xyset\n"
    with job.workspace() as ws:
        ws.run("chmod 700 .", timeout=60)
        assert ws.snapshot() == ws.worktree.tree.id
