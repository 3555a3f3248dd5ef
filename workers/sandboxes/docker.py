"""Docker: each worktree has warm containers, with a read-only image, that are emptied after every command."""

import contextlib
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import docker
from docker.errors import APIError, DockerException, ImageNotFound
from docker.types import DeviceRequest, LogConfig
from docker.types import Mount as Bind

from farm.errors import FarmError, Outage
from farm.settings import settings
from workers.sandboxes.base import HOME, CommandResult, Poll, Sandbox, SandboxCommand
from workers.sandboxes.container import Container

DEFAULT_IMAGE = "python:3.12-slim"
LABEL = "farm.worker"
WARM_PER_WORKTREE = 3  # such as one for trials, one for proposals and one for setup
WARM_SECONDS, SWEEP_SECONDS = 120, 20
PREPARED = "farm-prepared"
COMPILE_SECONDS = 600
COMPILE = """import compileall, re, sysconfig
for folder in {sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")}:
    compileall.compile_dir(folder, quiet=2, rx=re.compile("/tests?/"), workers=0)
"""


class Images:
    """Pulls missing images, and compiles their Python: the official ones would do that in each trial, on the clock."""

    def __init__(self, api: Any) -> None:
        self._api = api
        self._lock = threading.Lock()

    def prepared(self, name: str) -> Any:
        """Docker's description of the image to run. It is made once, and stays on the engine."""
        with contextlib.suppress(ImageNotFound):
            return self._api.inspect_image(f"{PREPARED}:{_tag(self._api.inspect_image(name))}")
        with self._lock:
            tag = _tag(image := self._pulled(name))
            if not self._api.images(f"{PREPARED}:{tag}", quiet=True):
                self._compile(image, tag)
            return self._api.inspect_image(f"{PREPARED}:{tag}")

    def _pulled(self, name: str) -> Any:
        with contextlib.suppress(ImageNotFound):
            return self._api.inspect_image(name)
        try:
            self._api.pull(name)
            return self._api.inspect_image(name)
        except APIError as error:
            raise Outage(
                f"The image {name} is missing and could not be pulled. Build or pull it, or change `image` "
                f"under [sandbox] ({error.explanation})."
            ) from error

    def _compile(self, image: Any, tag: str) -> None:
        container = self._api.create_container(
            image["Id"],
            entrypoint=["/bin/sh", "-c", 'python3 -Ic "$0"'],
            command=[COMPILE],
            user="0:0",
            host_config=self._api.create_host_config(network_mode="none"),
        )["Id"]
        try:
            self._api.start(container)
            self._api.wait(container, timeout=COMPILE_SECONDS)
            self._api.commit(container, PREPARED, tag)
        finally:
            self._api.remove_container(container, force=True, v=True)


def _tag(image: Any) -> str:
    return str(image["Id"]).rpartition(":")[2][:24]


class IdleContainer(NamedTuple):
    folder: Path
    config_key: object
    container: Container
    since: float


class Docker(Sandbox):
    name = "docker"
    isolates = True
    uses_host_programs = False

    def __init__(self) -> None:
        self._home = settings().home
        self._idle: list[IdleContainer] = []  # oldest first
        self._lock = threading.Lock()
        self._closed = threading.Event()
        try:
            self._api: Any = docker.from_env(max_pool_size=64).api
            info = self._api.info()
            # A worker that is itself in a container has FARM_HOME on a named volume, which the engine knows elsewhere.
            volume = os.environ.get("FARM_DOCKER_VOLUME")
            self._engine_home = Path(self._api.inspect_volume(volume)["Mountpoint"]) if volume else self._home
        except (DockerException, OSError) as error:
            raise FarmError(f"Docker cannot be used. Start it, or set DOCKER_HOST ({error}).") from error
        rootless = "name=rootless" in (info.get("SecurityOptions") or [])
        self._user = "0:0" if rootless else f"{os.getuid()}:{os.getgid()}"
        self._images = Images(self._api)
        self._cpus = info["NCPU"]
        threading.Thread(target=self._remove_stale, name="docker-sweep", daemon=True).start()

    def run(self, command: SandboxCommand, poll: Poll) -> CommandResult:
        stdin = command.folder / "io" / ".stdin"
        try:
            if command.stdin:
                stdin.unlink(missing_ok=True)
                stdin.write_bytes(command.stdin)
            with self._container(command) as container:
                return container.run(command, str(stdin) if command.stdin else os.devnull, poll)
        except (DockerException, OSError) as error:
            raise Outage(f"Docker failed: {getattr(error, 'explanation', None) or error}") from error

    def forget(self, folder: Path) -> None:
        self._remove(lambda idle: idle.folder == folder)

    def close(self) -> None:
        self._closed.set()
        self._remove(lambda _: True)
        self._api.close()

    @contextlib.contextmanager
    def _container(self, command: SandboxCommand) -> Iterator[Container]:
        folder, config_key = command.folder, _config_key(command)
        taken = self._take(lambda idle: idle.folder == folder and idle.config_key == config_key)
        if taken and not taken[0].alive:
            taken.pop().remove()
        container = taken[0] if taken else self._start(command)
        try:
            yield container
        finally:
            if container.reusable:
                with self._lock:
                    self._idle.append(IdleContainer(folder, config_key, container, time.monotonic()))
                    surplus = [idle.container for idle in self._idle if idle.folder == folder][:-WARM_PER_WORKTREE]
                self._remove(lambda idle: idle.container in surplus)
            else:
                container.remove()

    def _take(self, wanted: Callable[[IdleContainer], bool]) -> list[Container]:
        with self._lock:
            taken = [idle.container for idle in self._idle if wanted(idle)]
            self._idle = [idle for idle in self._idle if idle.container not in taken]
        return taken

    def _remove(self, unwanted: Callable[[IdleContainer], bool]) -> None:
        if containers := self._take(unwanted):
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(Container.remove, containers))

    def _start(self, command: SandboxCommand) -> Container:
        image = self._images.prepared(command.image or os.environ.get("FARM_DOCKER_IMAGE") or DEFAULT_IMAGE)
        config = {
            "image": image["Id"],
            "user": self._user,
            "hostname": "localhost",
            "labels": {LABEL: f"{socket.gethostname()}-{os.getpid()}"},
            "healthcheck": {"test": ["NONE"]},
            "use_config_proxy": False,
            "host_config": self._host_config(command),
        }
        # An image's own volumes are writable, and nothing empties them.
        return Container(self._api, config, single_use=bool(image["Config"].get("Volumes")))

    def _host_config(self, command: SandboxCommand) -> Any:
        limits = command.limits
        binds = [
            Bind(str(mount.target), str(self._on_engine(mount.host)), type="bind", read_only=not mount.writable)
            for mount in command.all_mounts()
        ]
        gpus = [DeviceRequest(device_ids=list(command.gpus), capabilities=[["gpu"]])] if command.gpus else None
        return self._api.create_host_config(
            auto_remove=True,
            init=False,
            read_only=True,
            mounts=binds,
            tmpfs={"/tmp": f"exec,mode=1777,size={limits.memory}"},
            shm_size=limits.memory,
            network_mode="bridge" if command.network else "none",
            sysctls={"net.ipv4.tcp_max_tw_buckets": "0"},  # or a closed port would stay taken for the next trial
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            mem_limit=limits.memory,
            memswap_limit=limits.memory,
            oom_score_adj=500,  # when the host runs out of memory, the kernel ends a trial and not the farm
            pids_limit=limits.processes,
            nano_cpus=int(min(limits.cpus, self._cpus) * 1e9) if limits.cpus else None,
            device_requests=gpus,
            log_config=LogConfig(type="none"),
        )

    def _on_engine(self, path: Path) -> Path:
        return self._engine_home / path.relative_to(self._home) if path.is_relative_to(self._home) else path

    def _remove_stale(self) -> None:
        """Remove what has long been idle, and what any worker made but was killed before starting."""
        seen: set[str] = set()
        while True:
            self._remove(lambda idle: idle.since < time.monotonic() - WARM_SECONDS)
            with contextlib.suppress(DockerException, OSError):
                waiting = self._api.containers(all=True, filters={"label": LABEL, "status": "created"})
                for found in waiting:
                    if found["Id"] in seen or found["Created"] < time.time() - WARM_SECONDS:
                        self._api.remove_container(found["Id"], v=True)
                seen = {found["Id"] for found in waiting}
            if self._closed.wait(SWEEP_SECONDS):
                return


def _config_key(command: SandboxCommand) -> object:
    """All that a container is made with. A mount is lost if either of its ends is replaced on the host."""
    ends = [mount.host.stat().st_ino for mount in command.all_mounts()]
    for mount in command.mounts:
        for inside, name in ((command.workdir, "tree"), (HOME, "home")):
            if mount.target.is_relative_to(inside):
                point = command.folder / name / mount.target.relative_to(inside)
                ends.append(point.lstat().st_ctime_ns if point.exists() else time.time_ns())
    return command.image, command.workdir, command.mounts, command.limits, command.network, command.gpus, *ends
