"""Choosing a sandbox, what a job may ask of it, and what only one of them does."""

import os
import secrets
import sys
from contextlib import closing
from pathlib import Path

import pytest

from farm.errors import FarmError, Outage
from tests.workers.trial.conftest import in_sandboxes, running
from workers.sandboxes import toolchain
from workers.sandboxes.base import Limits, SandboxCommand
from workers.sandboxes.choice import Sandboxes
from workers.sandboxes.launcher import Launcher
from workers.sandboxes.none import NoSandbox


@pytest.fixture
def engine(docker_image):
    import docker

    with closing(docker.from_env()) as client:
        yield client


def test_auto_takes_docker_for_an_image_and_else_bubblewrap(bwrap, docker_image, farm_home, monkeypatch):
    with closing(Sandboxes("auto")) as sandboxes:
        assert [sandboxes.for_image(image).name for image in (docker_image, None)] == ["docker", "bwrap"]
    monkeypatch.setenv("PATH", "")
    with closing(Sandboxes("auto")) as sandboxes:
        assert sandboxes.for_image(None).name == "docker"


def test_with_neither_auto_says_how_to_get_one(farm_home, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{farm_home}/none")
    with pytest.raises(FarmError, match=r"(?s)install the package `bubblewrap`.*Docker cannot.*--sandbox none"):
        Sandboxes("auto").for_image(None)


def test_a_blocked_bubblewrap_gets_its_remedy_and_no_image_in_its_place(farm_home, tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(FarmError, match=rf"(?s)profile bwrap {tmp_path}/bwrap .*apparmor_parser.*--sandbox docker"):
        Sandboxes("auto").for_image(None)


def test_a_refusal_names_the_flag(make_job, tmp_path):
    data = tmp_path / "data"
    data.mkdir()
    (data / "link").symlink_to("/etc")
    for sandbox, allowed, flag in [
        ({"env": ["HF_TOKEN"]}, [], "--allow-env HF_TOKEN"),
        ({"mounts": [str(data)]}, [f"{data}2"], f"--allow-mount {data}"),
        ({"mounts": [f"{data}:rw"]}, [data], f"--allow-mount {data}:rw"),
        ({"mounts": [f"{data}/link"]}, [data], f"--allow-mount {Path('/etc').resolve()}"),
    ]:
        with pytest.raises(FarmError, match=f"`{flag}`"):
            make_job(sandbox=sandbox, allow_mount=allowed).trial()


def test_no_mount_shows_what_is_hidden(make_job, tmp_path, farm_home):
    files, fixtures = {"in/1": "1", "out/1": "2"}, '[fixtures]\nheld_in = "in/*"\nheld_out = "out/*"'
    for mount in (tmp_path, farm_home / "farm.db", ".git/objects", "out", "a.txt"):
        with pytest.raises(FarmError, match=r"would (show|cover)"):
            make_job(files, more=fixtures, sandbox={"mounts": [str(mount)]}, allow_mount=[tmp_path.parent]).trial()


@pytest.mark.parametrize(
    "bad", [{"memory": "512"}, {"disk": "0g"}, {"env": ["A=b"]}, {"mounts": ["/a:/b"]}, {"mounts": ["../x"]}]
)
def test_a_bad_setting_is_named(make_job, bad):
    with pytest.raises(FarmError, match=next(iter(bad))):
        make_job(sandbox=bad)


@in_sandboxes("none", "bwrap")
def test_a_trial_is_told_its_gpus(make_job):
    job = make_job(run="[ $CUDA_DEVICE_ORDER = PCI_BUS_ID ] && echo ${CUDA_VISIBLE_DEVICES#*,}")
    job.context.gpus = ["0", "3"]
    assert job.trial().score == 3


@in_sandboxes("bwrap")
def test_bubblewrap_shows_the_toolchain_and_no_more_of_the_home(make_job, tmp_path, monkeypatch):
    home = tmp_path / "me"
    node = home / ".nvm/versions/node/v1"
    for file, text in {
        node / "lib/tool.js": "#!/bin/sh\necho 5",
        home / ".local/share/app/versions/2": "#!/bin/sh\necho 6",
        home / ".local/share/keyring": "private",
        home / ".local/lib/x": "",
        home / ".cargo/credentials.toml": "private",
    }.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(0o755)
    programs = [node / "bin", home / ".local/bin", home / ".cargo/bin"]
    for folder in programs:
        folder.mkdir()
    (node / "bin/tool").symlink_to("../lib/tool.js")
    (home / ".local/bin/app").symlink_to(home / ".local/share/app/versions/2")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", ":".join(map(str, [*programs, home, os.environ["PATH"]])))
    done = make_job().sh(f"tool; app; grep -r private {home}; touch {node}/x; {sys.executable} -c 'print(7)'")
    assert done.stdout == "5\n6\n7\n" and "Read-only" in done.stderr


@in_sandboxes("bwrap")
def test_bubblewrap_shows_a_program_of_another_project_and_not_the_project(make_job, tmp_path, monkeypatch):
    programs = {
        "linked/hello": "echo 1",
        "checkout/bin/tool": '. "$(dirname "$0")/../lib/common"',
        "checkout/lib/common": "echo 2",
        "unpacked/bin/far": '. "$(dirname "$(readlink -f "$0")")/../lib/common"',
        "unpacked/lib/common": "echo 3",
        "flat/script": "echo 4",
    }
    private = [
        "linked/notes",
        "linked/.env",
        "checkout/.git/config",
        "checkout/cases/1",
        "unpacked/cases/1",
        "flat/.env",
    ]
    for name, text in (programs | dict.fromkeys(private, "private")).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755 if name in programs else 0o644)
    (tmp_path / "links").mkdir()
    (tmp_path / "links/hello").symlink_to("../linked/hello")
    (tmp_path / "linked/hop").symlink_to(tmp_path / "unpacked/bin/far")
    (tmp_path / "links/far").symlink_to(tmp_path / "linked/hop")
    monkeypatch.setenv("PATH", f"{tmp_path}/links:{tmp_path}/checkout/bin:{tmp_path}/flat:{os.environ['PATH']}")
    assert make_job().sh(f"hello; tool; far; script; grep -r private {tmp_path}").stdout == "1\n2\n3\n4\n"


@in_sandboxes("bwrap")
def test_bubblewrap_covers_what_is_hidden_inside_the_toolchain(make_job, tmp_path, monkeypatch):
    for folder in ("bin", "conda-meta", "cases"):
        (tmp_path / folder).mkdir()
    (tmp_path / "cases/1").write_text("canary")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("FARM_HOME", str(tmp_path / "state"))
    job = make_job({"in/1": "1"}, more=f'[fixtures]\nheld_in = "in/*"\nheld_out = "{tmp_path}/cases/*"')
    assert tmp_path in toolchain.folders({}, [])
    assert job.sh(f"cd {tmp_path}; ls cases state; ls -A repo*; cat /etc/shadow").stdout.split() == [
        *("cases:", "state:", "work", "a.txt", "job.toml")
    ]


@in_sandboxes("docker")
def test_fault_outage_scored_with_a_missing_image(make_job, monkeypatch):
    from docker import APIClient
    from docker.errors import NotFound

    def refuse(*_):
        raise NotFound("404", explanation="pull access denied")

    monkeypatch.setattr(APIClient, "pull", refuse)  # the engine itself would ask a public registry
    with pytest.raises(Outage, match="farm-test-absent is missing"):
        make_job(sandbox={"image": "farm-test-absent"}).trial()


@in_sandboxes("docker")
def test_an_image_without_bytecode_gets_it_once(make_job, engine, docker_image):
    look = "ls /usr/lib/python3*/json/__pycache__"
    stripped = engine.containers.run(docker_image, ["sh", "-c", f"rm -r {look[3:]}"], detach=True, network_mode="none")
    stripped.wait()
    image = stripped.commit(f"farm-test-{secrets.token_hex(4)}")
    stripped.remove()
    try:
        job = make_job(sandbox={"image": image.tags[0]})
        assert "decoder." in job.sh(look).stdout
        job.context.provider._sandboxes.close()
    finally:
        engine.images.remove(f"farm-prepared:{image.id[7:31]}", noprune=True)
        engine.images.remove(image.id)


@in_sandboxes("docker")
def test_a_command_cannot_reach_the_shell_that_runs_later_trials(make_job):
    assert make_job().sh("readlink /proc/1/fd/0 /proc/1/exe; ls /tmp/sh; echo end").stdout == "end\n"


@in_sandboxes("docker")
def test_a_container_stays_warm_until_it_is_soiled_or_lost(make_job, engine):
    job, since_start = make_job(), "cut -d ' ' -f 22 /proc/1/stat"
    first = job.sh(f"{since_start}; touch /tmp/x").stdout
    assert job.sh(f"{since_start}; ipcmk -M 4096 >/dev/null").stdout == first
    assert job.sh(since_start).stdout != first
    mine = {"label": f"farm.worker={os.uname().nodename}-{os.getpid()}"}
    (container,) = engine.api.containers(filters=mine)
    engine.api.kill(container)
    assert job.trial().score == 1
    job.context.provider._sandboxes.close()
    assert not engine.api.containers(all=True, filters=mine)


def test_a_worker_in_a_container_shares_worktrees_through_a_volume(engine, docker_image, tmp_path, monkeypatch):
    """The worker knows its home by a path that means nothing to the engine."""
    from workers.sandboxes.docker import Docker

    real, seen = tmp_path / "volume", tmp_path / "elsewhere"
    for folder, text in ((real, "in the volume"), (seen, "not shared")):
        for name in ("tree", "home", "io"):
            (folder / "0" / name).mkdir(parents=True)
        (folder / "0/tree/file").write_text(text)
    options = {"type": "none", "o": "bind", "device": str(real)}
    volume = engine.volumes.create(f"farm-test-{secrets.token_hex(4)}", driver_opts=options)
    holder = engine.containers.run(
        docker_image, ["sleep", "200"], volumes=[f"{volume.name}:/farm"], detach=True, network_mode="none"
    )
    try:
        monkeypatch.setenv("FARM_DOCKER_VOLUME", volume.name)
        command = SandboxCommand(
            "cat file", seen / "0", Path("/repo"), {}, 60, Limits(1 << 28, 100), image=docker_image
        )
        monkeypatch.setenv("FARM_HOME", str(seen))
        with closing(Docker()) as sandbox:
            assert sandbox.run(command, lambda: None).stdout == "in the volume"
    finally:
        holder.remove(force=True)
        volume.remove()


def test_children_end_where_orphans_cannot_be_adopted(tmp_path):
    """As on macOS."""
    (tmp_path / "tree").mkdir()
    nap = f"200.{secrets.randbelow(10**9)}"
    script = f'python3 -c \'import subprocess; subprocess.Popen(["sleep", "{nap}"], start_new_session=True)\'; echo 1'

    def run(script: str):
        command = SandboxCommand(script, tmp_path, tmp_path, {"PATH": os.environ["PATH"]}, 60, Limits(1 << 30, 8))
        return sandbox.run(command, lambda: None)

    with closing(NoSandbox(Launcher(subreaper=False))) as sandbox:
        assert run(script).stdout == "1\n" and not running(nap)
        assert run(f"sleep {nap} & " * 10 + "wait").exceeded == "processes" and not running(nap)
