"""bubblewrap: fresh namespaces for each command, with the host's programs read-only."""

import os
import re
import shutil
import stat
from functools import lru_cache
from pathlib import Path

from farm.embedded.bwrap import ISOLATION, why_unusable
from farm.errors import FarmError, Outage
from workers.sandboxes.base import SYSTEM, CommandResult, Mount, Poll, Sandbox, SandboxCommand
from workers.sandboxes.launcher import Launcher

GPU_DEVICES = ("nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", "dxg")
# Ends what the command leaves running while the sandbox's init can still reap it, or its CPU time would be lost.
END_ORPHANS = """exec 3>&2 2>/dev/null; (exec /bin/sh -c "$0" 2>&3 3>&-); status=$?
while [ $$ = 2 ] && kill -9 -1; do :; done; exit $status"""


class Bubblewrap(Sandbox):
    name = "bwrap"
    isolates = True
    uses_host_programs = True

    def __init__(self) -> None:
        if problem := why_unusable():
            raise FarmError(problem)
        self._program = shutil.which("bwrap") or "bwrap"  # found once, not for each command
        self._sizes = not why_unusable("--size", "4096", "--tmpfs", "/tmp")
        self._overlays = not why_unusable("--overlay-src", "/etc", "--tmp-overlay", "/etc")
        self._prlimit = _process_limiter()
        self._secrets = _secrets()
        self._launcher = Launcher()

    def run(self, command: SandboxCommand, poll: Poll) -> CommandResult:
        argv = [self._program, *ISOLATION, *self._layout(command), "--"]
        if self._prlimit:  # a little above the limit, so that the supervisor sees it passed and names it
            argv += [self._prlimit, f"--nproc={command.limits.processes + 16}", "--"]
        done = self._launcher.run([*argv, "/bin/sh", "-c", END_ORPHANS, command.script], command, poll, wrapped=True)
        if done.exit == 1 and done.stderr.startswith("bwrap: "):
            self._secrets = _secrets()  # the host's files may have changed
            _host_view.cache_clear()
            raise Outage(f"The sandbox could not be set up: {done.stderr.strip()[:500]}")
        return done

    def close(self) -> None:
        self._launcher.close()

    def _layout(self, command: SandboxCommand) -> list[str]:
        tmpfs = ("--size", str(command.limits.memory), "--tmpfs") if self._sizes else ("--tmpfs",)
        options = ["--proc", "/proc", "--dev", "/dev", *tmpfs, "/dev/shm", *tmpfs, "/tmp"]
        options += _host_view(command.toolchain, command.hidden + self._secrets, command.network, tmpfs)
        options += _gpu_devices(command.gpus)
        for mount in [*command.all_mounts(), *([Mount(command.socket)] if command.socket else [])]:
            options += self._mount(mount)
        options += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", str(command.workdir)]
        return [*options, "--share-net"] if command.network else options

    def _mount(self, mount: Mount) -> list[str]:
        if mount.scratch and self._overlays:
            return ["--overlay-src", str(mount.host), "--tmp-overlay", str(mount.target)]
        return ["--bind" if mount.writable else "--ro-bind", str(mount.host), str(mount.target)]


@lru_cache(maxsize=1024)
def _host_view(
    toolchain: tuple[Path, ...], hidden: tuple[Path, ...], network: bool, tmpfs: tuple[str, ...]
) -> tuple[str, ...]:
    """The options that show the host's programs, and cover what lies among them but must not be seen."""
    options: list[str] = []
    resolver = [Path("/etc/resolv.conf").resolve()] if network else []
    shown: list[Path] = []
    links: list[Path] = []
    for path in sorted({*SYSTEM, *toolchain, *resolver}):
        if not path.exists() or any(map(path.is_relative_to, shown)):
            continue
        if path.is_symlink() and (path in SYSTEM or (path.is_file() and path.resolve() in toolchain)):
            options += ["--symlink", str(path.resolve()), str(path)]
            links.append(path)
        else:
            options += ["--ro-bind-try", str(path), str(path)]
        shown.append(path)
    for root in shown:
        real = root.resolve()
        for path in hidden if root not in links else ():
            if path != real and path.is_relative_to(real) and path.exists():
                seen_at = str(root / path.relative_to(real))
                options += [*tmpfs, seen_at] if path.is_dir() else ["--dev-bind", os.devnull, seen_at]
    return tuple(options)


def _secrets() -> tuple[Path, ...]:
    """What only its owner may read in /etc, such as private keys. A sandbox that root starts is that owner."""
    found = []
    for folder, folders, files in os.walk("/etc") if os.geteuid() == 0 else ():
        for name in [*folders, *files]:
            if not (status := Path(folder, name).lstat()).st_mode & stat.S_IROTH and status.st_size:
                found.append(Path(folder, name))
                if name in folders:
                    folders.remove(name)
    return tuple(found)


def _gpu_devices(gpus: tuple[str, ...]) -> list[str]:
    """All cards are shown, as their device numbers need not be CUDA's; CUDA_VISIBLE_DEVICES picks among them."""
    devices = [*Path("/dev").glob("nvidia[0-9]*"), *(Path("/dev", name) for name in GPU_DEVICES)] if gpus else []
    return [word for device in devices for word in ("--dev-bind-try", str(device), str(device))]


def _process_limiter() -> str | None:
    """The kernel limits processes in each user namespace since Linux 5.14, but never root's."""
    version = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    return shutil.which("prlimit", path=os.defpath) if os.geteuid() and version >= (5, 14) else None
