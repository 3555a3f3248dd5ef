"""The folders and variables that the host's programs need, wherever they were installed."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from workers.sandboxes.base import SYSTEM

# Version managers, whose shims need their whole folder.
MANAGERS = {
    ".pyenv",
    "pyenv",
    ".nvm",
    "nvm",
    ".rbenv",
    ".nodenv",
    ".goenv",
    ".asdf",
    ".sdkman",
    ".volta",
    "mise",
    "fnm",
}
VARIABLES = (
    "LANG", "LC_ALL", "LC_CTYPE", "TZ", "VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "PYENV_VERSION", "NVM_DIR",
    "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "JAVA_HOME", "GOROOT", "CUDA_HOME", "LD_LIBRARY_PATH", "SDKROOT",
    "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "PIP_CERT",
)  # fmt: skip
# Where these tools look in $HOME unless they are told, and $HOME is not the user's.
HOMES = {"RUSTUP_HOME": ".rustup", "PYENV_ROOT": ".pyenv", "ASDF_DATA_DIR": ".asdf", "VOLTA_HOME": ".volta"}
NAMING_FOLDERS = (*HOMES, "JAVA_HOME", "GOROOT", "CUDA_HOME", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS")


def variables(*, user_site: bool) -> dict[str, str]:
    """With `user_site`, Python finds what `pip install --user` put in the user's home."""
    home = Path.home()
    env = {name: str(home / folder) for name, folder in HOMES.items() if os.path.isdir(home / folder)}  # noqa: PTH112
    env |= {name: os.environ[name] for name in (*VARIABLES, *HOMES) if name in os.environ}
    if user_site and any(home.glob(".local/lib/python*")):
        env["PYTHONUSERBASE"] = str(home / ".local")
    return env | {"PATH": os.pathsep.join(map(str, search_path()))}


def search_path() -> list[Path]:
    return list(dict.fromkeys(Path(entry) for entry in os.get_exec_path() if entry.startswith("/")))


def folders(env: dict[str, str], venvs: Iterable[Path]) -> set[Path]:
    """What must be readable, besides the system's own folders, for PATH and these virtualenvs to work."""
    found = {Path(sys.base_prefix), *(Path(env[name]) for name in NAMING_FOLDERS if env.get(name))}
    if "PYTHONUSERBASE" in env:
        found.update(Path(env["PYTHONUSERBASE"]).glob("lib/python*"))
    for programs in {*search_path(), *(venv / "bin" for venv in venvs)}:
        if programs == Path("/usr/local/bin") or not _is_system(programs):
            found.update(_needed_by(programs))
    return {path for path in found if path.is_absolute() and not _is_system(path) and not _too_wide(path)}


def _needed_by(programs: Path, hops: int = 3) -> Iterator[Path]:
    """A folder of programs, the installation that it is part of, and those that its links lead to."""
    with contextlib.suppress(OSError):
        links = [Path(entry.path) for entry in os.scandir(programs) if entry.is_symlink()]
        yield _installation(programs)
        targets = {Path(os.path.normpath(programs / link.readlink())).parent for link in links}
        for folder in {programs.resolve(), *targets} - {programs}:
            if hops and not _is_system(folder) and not folder.is_relative_to(_installation(programs)):
                yield from _needed_by(folder, hops - 1)


def _installation(programs: Path) -> Path:
    if manager := next((folder for folder in programs.parents if folder.name in MANAGERS), None):
        return manager
    prefix = programs.parent
    whole = any((prefix / sign).exists() for sign in ("pyvenv.cfg", "lib", "libexec", "package.json"))
    return prefix if whole and not _too_wide(prefix) else programs


def _is_system(path: Path) -> bool:
    return any(map(path.is_relative_to, SYSTEM))


def _too_wide(path: Path) -> bool:
    shared = (Path.home(), Path.home() / ".local/share", Path("/tmp"), Path("/var/tmp"), Path("/run"), Path("/proc"))
    return any(folder.resolve().is_relative_to(path.resolve()) for folder in shared)
