"""What one job's commands get on this worker: their paths, variables, mounts and limits."""

import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from farm.errors import FarmError
from farm.git.command import try_git
from farm.job.file.values import parse_mount, parse_size
from farm.job.scope import path_refusal
from farm.job.shell import named_paths
from farm.job.spec import JobSpec
from farm.settings import worktrees_folder
from farm.store.tables import Job
from workers.sandboxes import toolchain
from workers.sandboxes.base import HOME, SYSTEM, Limits, Mount, Sandbox
from workers.workspace import venvs
from workers.workspace.worktrees.objects import Tree
from workers.workspace.worktrees.worktree import MountPoint

STAND_IN_REPO = Path("/sandbox/repo")
PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy")


class AllowList:
    """What whoever started the worker lets jobs take from its host."""

    def __init__(self, mounts: Iterable[str | Path], env: Iterable[str]) -> None:
        self._env = set(env)
        try:
            parsed = [parse_mount(f"{Path(mount).expanduser().resolve()}") for mount in map(str, mounts)]
        except (ValueError, RuntimeError) as error:
            raise FarmError(f"--allow-mount: {error}.") from None
        self._mounts = [(Path(path).resolve(), writable) for path, writable in parsed]

    def variables(self, names: Iterable[str]) -> dict[str, str]:
        for name in names:
            if name not in self._env:
                raise FarmError(f"The job asks for the variable {name}. To allow it, add `--allow-env {name}`.")
            if name not in os.environ:
                raise FarmError(f"The job asks for the variable {name}, which is not set where the worker runs.")
        return {name: os.environ[name] for name in names}

    def check_mount(self, host: Path, writable: bool) -> None:
        """An allowed folder covers all that is in it. Links are followed first, so none leads out of it."""
        real = host.resolve()
        if not any(real.is_relative_to(path) and (may_write or not writable) for path, may_write in self._mounts):
            mount = f"{real}:rw" if writable else str(real)
            raise FarmError(f"The job asks to mount {mount}. To allow it, add `--allow-mount {shlex.quote(mount)}`.")
        if not real.exists():
            raise FarmError(f"The job asks to mount {host}, which does not exist where the worker runs.")


class SandboxPolicy:
    """Raises FarmError for a job that asks too much, or whose trials would not run the candidate's code."""

    def __init__(self, job: Job, spec: JobSpec, root: Tree, sandbox: Sandbox, allowed: AllowList, home: Path) -> None:
        self.sandbox = sandbox
        self._job, self._spec, self._root = job, spec, root
        self.repo = _repo_path(job.repo)
        evaluate = spec.evaluate
        self._commands = evaluate.commands
        memory = parse_size(spec.sandbox.memory) if spec.sandbox.memory else _half_of_memory()
        self.limits = Limits(memory, spec.sandbox.processes, spec.sandbox.cpus)
        self.disk_limit = parse_size(spec.sandbox.disk) if spec.sandbox.disk else None
        self._covered = (home, self.repo, *{worktrees_folder(home)} - {home / "work"})
        self.hidden = tuple(dict.fromkeys([*self._covered, *self._git_folders(), *self._fixture_folders()]))
        self.mounts: list[Mount] = []
        self.mount_points: list[MountPoint] = []
        self.toolchain: tuple[Path, ...] = ()
        self.user_venvs = [] if evaluate.setup else [v for v in venvs.venvs_in(self.repo) if not root.find(v.name)]
        self.host_sites: list[Path] = []
        self._import_roots: list[Path] = []
        # Bytecode that a trial writes is thrown away, so uv must write it when it installs, as pip does.
        self._env = {"LANG": "C.UTF-8", "USER": os.environ.get("USER", "farm"), "UV_COMPILE_BYTECODE": "1"}
        if sandbox.uses_host_programs:
            self._use_host_programs()
        else:
            self._refuse_host_venvs()
        self._env |= allowed.variables(spec.sandbox.env)
        for text in spec.sandbox.mounts:
            self._add_mount(*parse_mount(text), allowed)
        if not sandbox.isolates:
            self._refuse_paths_into_checkout()

    @property
    def cache_key(self) -> object:
        """What must be the same for two jobs to share worktrees and what `setup` made."""
        return self.sandbox.name, self._spec.sandbox.image, self._job.repo, self.user_venvs, self._env.get("PATH")

    def workdir(self, folder: Path) -> Path:
        return self.repo if self.sandbox.isolates else folder / "tree"

    def env(self, folder: Path, gpus: list[str], network: bool) -> dict[str, str]:
        workdir, isolated = self.workdir(folder), self.sandbox.isolates
        home = HOME if isolated else folder / "home"
        env = {"HOME": str(home), "TMPDIR": "/tmp" if isolated else str(folder / "tmp")}
        env |= self._env | {"GIT_CEILING_DIRECTORIES": str(workdir.parent)}
        if not isolated:
            for name in {"PATH", "VIRTUAL_ENV", "PYTHONPATH"} & env.keys():
                env[name] = ":".join(_moved(entry, str(self.repo), str(workdir)) for entry in env[name].split(":"))
        if self._import_roots:
            roots = [str(workdir / root) for root in self._import_roots]
            env["PYTHONPATH"] = ":".join(filter(None, [env.get("PYTHONPATH"), *roots]))
        if self.sandbox.uses_host_programs:
            env["PATH"] = f"{home}/.local/bin:{env['PATH']}"
            if gpus:
                env["CUDA_VISIBLE_DEVICES"] = ",".join(gpus)
                env["CUDA_DEVICE_ORDER"] = os.getenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # as nvidia-smi numbers them
        if not network and (self.user_venvs or self._spec.evaluate.setup):
            env["UV_NO_SYNC"] = "1"  # or `uv run` would take a fresh checkout's file times for a reason to reinstall
        if network:  # but for a proxy's password
            env |= {name: os.environ[name] for name in PROXIES if "@" not in os.environ.get(name, "@")}
        return env

    def editable_files(self) -> list[str]:
        return [path for path, _ in self._root.files() if not path_refusal(self._spec, self._job.protected, path)]

    def _use_host_programs(self) -> None:
        commands = [*self._commands, self._spec.propose.command or ""]
        words = [Path(named.path) for command in commands for named in named_paths(command)]
        named = {word.parent.parent for word in words if word.is_absolute() and venvs.is_venv(word.parent.parent)}
        self._env |= toolchain.variables(user_site=not self._spec.evaluate.setup)
        prefixes = {*venvs.host_prefixes(), *named} - {Path.home() / ".local"}
        prefixes |= {Path(self._env["PYTHONUSERBASE"])} if "PYTHONUSERBASE" in self._env else set()
        self.host_sites = venvs.site_folders(prefixes)
        for venv in self.user_venvs:
            venvs.refuse_other_checkouts(venv, self.repo, self.editable_files)
        if not (self._spec.evaluate.setup or self._spec.evaluate.build):
            venvs.refuse_copies(
                [*self.host_sites, *venvs.site_folders(self.user_venvs)], self.repo, self.editable_files
            )
        if not self.sandbox.isolates:
            outside = [site for site in self.host_sites if not site.is_relative_to(self.repo)]
            self._import_roots = venvs.import_roots([*outside, *venvs.site_folders(named)], self.repo)
            return
        needed = toolchain.folders(self._env, [*named, *self.user_venvs, Path(sys.prefix)])
        self.toolchain = tuple(sorted(path for path in needed if not any(map(path.is_relative_to, self._covered))))
        for venv in self.user_venvs:
            self.mounts.append(Mount(venv.resolve(), at=venv, scratch=True))
            self.mount_points.append(MountPoint(f"tree/{venv.name}", venv, link=False))

    def _refuse_host_venvs(self) -> None:
        for venv in self.user_venvs:
            if any(re.search(rf"(?<![\w.]){re.escape(venv.name)}/", command) for command in self._commands):
                raise FarmError(
                    f"The job uses {venv}, which was made for this host's Python and cannot run in a container. "
                    f'Have it made there, with a line such as: setup = "python -m venv {venv.name} && '
                    f'{venv.name}/bin/pip install -e ."'
                )
        self.user_venvs = []

    def _refuse_paths_into_checkout(self) -> None:
        for command in self._commands:
            for match in re.finditer(re.escape(str(self.repo)) + r"(/[^\s'\";:&|)]*)?(?![^\s'\";:&|)])", command):
                if self._root.find((match[1] or "").strip("/")):
                    raise FarmError(
                        f"The job names {match[0]}, which without a sandbox is your checkout and not the candidate. "
                        "Write the path from the repo's root."
                    )
            if self._import_roots and re.search(r"PYTHONPATH=(?!\S*\$\{?PYTHONPATH)|python[\d.]* -\w*[IE]\b", command):
                raise FarmError(
                    "An editable install leads Python to your checkout. Without a sandbox only PYTHONPATH can lead it "
                    f"to the candidate, and `{command}` sets that aside. Keep $PYTHONPATH in it, or use a sandbox."
                )

    def _add_mount(self, path: str, writable: bool, allowed: AllowList) -> None:
        in_home = path == "~" or path.startswith("~/")
        host = Path.home() / path[2:] if in_home else self.repo / path
        allowed.check_mount(host, writable)
        real = host.resolve()
        for secret in self.hidden:
            if secret.is_relative_to(real) or (secret != self.repo and real.is_relative_to(secret)):
                raise FarmError(f"The mount {path} would show candidates {secret}. Mount a folder apart from it.")
        if in_home:
            self.mount_points.append(
                MountPoint(f"home/{host.relative_to(Path.home())}", real, link=not self.sandbox.isolates)
            )
        elif host.is_relative_to(self.repo):
            if self._root.find(str(host.relative_to(self.repo))):
                raise FarmError(f"The mount {path} is in git, and would cover the candidate's files. Remove it.")
            self.mount_points.append(
                MountPoint(f"tree/{host.relative_to(self.repo)}", real, link=not self.sandbox.isolates)
            )
        self.mounts.append(Mount(real, writable, HOME / path[2:] if in_home else host))

    def _git_folders(self) -> list[Path]:
        """Where the repo's objects are, which for a linked worktree is outside it."""
        if (self.repo / ".git").is_file():
            found = try_git(self.repo, "rev-parse", "--git-common-dir", user=True).stdout.strip()
            shared = (self.repo / os.fsdecode(found)).resolve()
            return [shared.parent if shared.name == ".git" else shared]
        return [self.repo / ".git"]

    def _fixture_folders(self) -> Iterator[Path]:
        fixtures = self._spec.fixtures
        for pattern in filter(None, (fixtures.held_out, fixtures.sealed, fixtures.all)):
            fixed = re.split(r"[^/]*[*?\[]", pattern, maxsplit=1)[0]
            yield (self.repo / os.path.expanduser(fixed)).resolve()  # noqa: PTH111 (never raises)


def _repo_path(repo: str) -> Path:
    """The repo's own path, unless it has none, or a sandbox could not make a folder there."""
    path = Path(repo)
    fits = path.is_absolute() and path.name and (os.path.isdir(path) or not any(map(path.is_relative_to, SYSTEM)))  # noqa: PTH112
    return path if fits else STAND_IN_REPO


def _moved(path: str, old: str, new: str) -> str:
    return new + path[len(old) :] if f"{path}/".startswith(f"{old}/") else path


def _half_of_memory() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2
