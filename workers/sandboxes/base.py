"""What every sandbox takes and gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from farm.words import CPU_SECONDS, MEMORY_MB

HOME = Path("/sandbox/home")
SYSTEM = tuple(map(Path, ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/sys", "/nix/store"]))
OUTPUT_BYTES = 2 << 20
KILLED = 137

Poll = Callable[[], None]  # called now and then while a command runs; raises to have it stopped


@dataclass(frozen=True, slots=True)
class Mount:
    host: Path
    writable: bool = False
    at: Path | None = None  # default: at its host path
    scratch: bool = False  # where the sandbox can, writes succeed and are thrown away

    @property
    def target(self) -> Path:
        return self.at or self.host


@dataclass(frozen=True, slots=True)
class Limits:
    memory: int  # bytes
    processes: int  # threads count too
    cpus: float | None = None


@dataclass(frozen=True, slots=True)
class SandboxCommand:
    script: str  # for `sh -c`
    folder: Path  # the worktree's folder on the host, which holds tree/, home/, tmp/ and io/
    workdir: Path  # where the command sees tree/
    env: Mapping[str, str]
    timeout: float
    limits: Limits
    stdin: bytes = b""
    mounts: tuple[Mount, ...] = ()
    toolchain: tuple[Path, ...] = ()  # the host's programs, for a sandbox that has none of its own
    hidden: tuple[Path, ...] = ()  # stays out of reach even where it lies inside the toolchain
    network: bool = False
    socket: Path | None = None  # a unix socket under /tmp, which the command can reach at the same path
    image: str | None = None
    gpus: tuple[str, ...] = ()
    output_bytes: int = OUTPUT_BYTES  # of each stream; past that, its head and tail are kept

    def all_mounts(self) -> list[Mount]:
        """The worktree's own folders and the extra mounts, outer ones first."""
        own = [
            Mount(self.folder / "home", True, HOME),
            Mount(self.folder / "tree", True, self.workdir),
            Mount(self.folder / "io", True),
        ]
        return sorted([*own, *self.mounts], key=lambda mount: len(mount.target.parts))


@dataclass(frozen=True, slots=True)
class CommandResult:
    exit: int  # 128 plus the signal's number for a command that was killed
    timed_out: bool
    stdout: str
    stderr: str
    seconds: float
    exceeded: str = ""  # "memory", "processes" or "disk", if that limit ended it
    raw_stdout: bytes = b""
    usage: Mapping[str, float] = field(default_factory=dict)  # cpu_seconds and memory_mb, of all its processes


class Sandbox(ABC):
    """One for each worker, shared by its threads. Its constructor raises FarmError where it cannot be used."""

    name: str  # as in `--sandbox`
    isolates: bool  # True: a command sees `all_mounts()` and starts in `workdir`. False: it sees the host's files.
    uses_host_programs: bool  # and not those of an image

    @abstractmethod
    def run(self, command: SandboxCommand, poll: Poll) -> CommandResult:
        """Run the command, and end all of its processes. Raises Outage for a fault of the sandbox."""

    def forget(self, folder: Path) -> None:  # noqa: B027
        """Let go of whatever is kept for a worktree that is being removed."""

    @abstractmethod
    def close(self) -> None: ...


def command_result(
    exit: int, stopped: str, stdout: bytes, stderr: bytes, seconds: float, cpu_seconds: float = 0, peak_bytes: int = 0
) -> CommandResult:
    """`stopped` is the limit that ended the command: "time", one of `CommandResult.exceeded`, or none."""
    out, err = stdout.decode(errors="replace"), stderr.decode(errors="replace")
    usage = {CPU_SECONDS: round(cpu_seconds, 6), MEMORY_MB: round(peak_bytes / 2**20, 2)}
    measured = {name: value for name, value in usage.items() if value}
    return CommandResult(
        exit, stopped == "time", out, err, seconds, "" if stopped == "time" else stopped, stdout, measured
    )


def poll_interval(seconds: float) -> float:
    """How long a command that has run this long may go on before the next poll."""
    return min(0.05 + seconds / 20, 1)
