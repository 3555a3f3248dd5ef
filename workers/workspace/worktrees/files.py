"""Removing, copying and walking files that a candidate may have left in any state. No link is followed out."""

import contextlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path


def is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def remove(path: Path) -> None:
    try:
        path.unlink()
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError:
        try:
            shutil.rmtree(path)
        except (OSError, RecursionError):  # locked folders, or very deep ones
            if is_folder(path):
                subprocess.run(["chmod", "-R", "u+rwx", path], capture_output=True)
            _run("rm", "-rf", "--", path)


def empty(folder: Path) -> None:
    """Leave an empty folder there. It stays the same one if it can, as a container may have it mounted."""
    if not is_folder(folder):
        remove(folder)
        folder.mkdir(parents=True)
    elif folder.stat().st_mode & 0o777 != 0o755:
        folder.chmod(0o755)
    for child in folder.iterdir():
        remove(child)


def copy(source: Path, target: Path) -> None:
    """Copy with modes and times, sharing blocks where the file system can."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if is_folder(source):
        _run("cp", "-a", "-c" if sys.platform == "darwin" else "--reflink=auto", source, target)
    elif source.is_symlink() or source.is_file():
        shutil.copy2(source, target, follow_symlinks=False)


def walk(folder: Path | str) -> Iterator[os.DirEntry[str]]:
    """All that can be read below a folder."""
    folders = [] if os.path.islink(folder) else [folder]  # noqa: PTH114
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                yield entry
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)


def cleared(folder: Path, name: str) -> Path:
    """A free place for a file. A link in its way is removed, as it could lead to the host's files."""
    path = folder
    for part in Path(name).parts[:-1]:
        path /= part
        if path.is_symlink() or not path.is_dir():
            remove(path)
            path.mkdir()
    remove(folder / name)
    return folder / name


def regular_files(folder: Path) -> dict[str, Path]:
    """By relative name. Links are never followed: a sandbox's link would lead to the host's files."""
    paths = [Path(entry.path) for entry in walk(folder)]
    return {path.relative_to(folder).as_posix(): path for path in sorted(paths) if is_regular(path)}


def is_regular(path: Path) -> bool:
    return not path.is_symlink() and path.is_file() and os.access(path, os.R_OK)


def file_inside(folder: Path, name: str) -> Path | None:
    """The file of that name, unless it is missing or a link leads out of the folder."""
    with contextlib.suppress(OSError, ValueError, RuntimeError):
        if (path := (folder / name).resolve()).is_relative_to(folder.resolve()) and path.is_file():
            return path
    return None


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(f"{folder}/")


def outermost(paths: Iterable[str]) -> list[str]:
    """Those paths that lie in none of the others."""
    kept: list[str] = []
    for path in sorted(set(paths), key=lambda path: path.split("/")):
        if not kept or not within(path, kept[-1]):
            kept.append(path)
    return kept


def _run(*argv: str | Path) -> None:
    done = subprocess.run(argv, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise OSError(done.stderr.strip()[-500:])
