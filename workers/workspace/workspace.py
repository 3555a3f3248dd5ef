"""A worktree, lent to one piece of work, and the way to run commands in it."""

import contextlib
import threading
import weakref
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

from farm.errors import Cancelled
from farm.job.fixtures.content import place_input
from farm.job.spec import JobSpec
from farm.results.listening import candidate_online
from farm.store.database import Database
from farm.store.tables import Fixture, Job
from workers.sandboxes.base import KILLED, OUTPUT_BYTES, CommandResult, Mount, SandboxCommand, command_result
from workers.workspace.disk import DiskLimit, OverDiskLimit
from workers.workspace.policy import SandboxPolicy
from workers.workspace.worktrees.edits import EditCollector
from workers.workspace.worktrees.objects import Objects
from workers.workspace.worktrees.worktree import Worktree, add_dot_git

_locks: weakref.WeakValueDictionary[Hashable, threading.Semaphore] = weakref.WeakValueDictionary()
_locks_guard = threading.Lock()


@dataclass(slots=True)
class JobContext:
    """What a workspace needs to know of a piece of work."""

    db: Database
    job: Job  # as it was when its spec last changed: scores, spend and the best commit are stale
    spec: JobSpec
    _: KW_ONLY
    cancelled: threading.Event = field(default_factory=threading.Event)
    gpus: list[str] = field(default_factory=list)

    @contextlib.contextmanager
    def lock(self, key: Hashable) -> Iterator[None]:
        """Lets one of this worker's threads at a time make what the key names. Raises Cancelled while it waits."""
        with _locks_guard:
            lock = _locks.setdefault(key, threading.Semaphore())
        while not lock.acquire(timeout=0.2):
            if self.cancelled.is_set():
                raise Cancelled
        try:
            yield
        finally:
            lock.release()


@dataclass
class Workspace:
    context: JobContext
    policy: SandboxPolicy
    objects: Objects
    worktree: Worktree
    mounts: tuple[Mount, ...] = ()  # that all of its commands get
    output_bytes: int = OUTPUT_BYTES
    trusted: bool = False  # only the base commit's own code is running

    def __post_init__(self) -> None:
        folder = self.worktree.folder
        self.path = folder / "tree"  # on the host
        self.workdir = self.policy.workdir(folder)  # where commands see it
        self.home = folder / "home"  # the host's side of $HOME
        self.io = folder / "io"  # empty and writable, at the same path on the host and in the sandbox
        self.usage: Mapping[str, float] = {}  # of the last command

    def run(
        self,
        command: str,
        *,
        timeout: float,
        env: Mapping[str, str] = {},
        stdin: bytes = b"",
        mounts: Sequence[Mount] = (),
        network: bool | None = None,
        socket: Path | None = None,
    ) -> CommandResult:
        """Run a shell command in the job's sandbox. Raises Cancelled once the work is no longer wanted."""
        context, policy, folder = self.context, self.policy, self.worktree.folder
        network = context.spec.sandbox.network if network is None else network
        request = SandboxCommand(
            script=command,
            folder=folder,
            workdir=self.workdir,
            env=policy.env(folder, context.gpus, network) | dict(env),
            timeout=timeout,
            limits=policy.limits,
            stdin=stdin,
            mounts=(*policy.mounts, *self.mounts, *mounts),
            toolchain=policy.toolchain,
            hidden=policy.hidden,
            network=network,
            socket=socket,
            image=context.spec.sandbox.image,
            gpus=tuple(context.gpus),
            output_bytes=self.output_bytes,
        )
        disk = DiskLimit(folder, policy.disk_limit)

        def poll() -> None:
            if context.cancelled.is_set():
                raise Cancelled
            disk.check()

        if context.cancelled.is_set():
            raise Cancelled
        try:
            with disk, candidate_online() if network and not self.trusted else contextlib.nullcontext():
                done = policy.sandbox.run(request, poll)
        except OverDiskLimit as error:
            done = command_result(KILLED, "disk", b"", str(error).encode(errors="replace"), 0)
        self.usage = done.usage
        return done

    def add_git(self, commit: str) -> None:
        add_dot_git(self.path, self.objects.mirror.path, commit)
        self.mounts += (Mount(self.objects.mirror.path / "objects"),)

    def place_fixtures(self, fixtures: Sequence[Fixture]) -> dict[str, str]:
        """For a run outside a trial: places them, without their answers, and gives the variables that `run` needs."""
        folder, output = self.io / "fixtures", self.io / "output"
        folder.mkdir()
        output.mkdir()
        paths = [place_input(fixture, folder) for fixture in fixtures]
        env = {"FARM_SEED": "1", "FARM_OUTPUT": str(output), "FARM_FIXTURES": str(folder)}
        return env | ({"FARM_FIXTURE": str(paths[0])} if paths else {})

    def snapshot(self) -> str:
        """The id of a tree, in the job's mirror, with the edits made here. Raises Crash if they cannot be taken."""
        return EditCollector(self.worktree, self.objects).take().id
