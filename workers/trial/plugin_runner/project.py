"""The folder that the CLI works in: given a fixture's files, and searched for what was written."""

import json
import os
import re
import shutil
import tomllib
from pathlib import Path

from farm.errors import FarmError
from farm.job.scope import matches
from farm.job.spec import VARIABLES_FILE
from farm.messages import Failure
from farm.text import read_text
from workers.crashes import Crash
from workers.workspace.worktrees.edits import is_ignore_pattern
from workers.workspace.worktrees.files import cleared, empty, is_regular, regular_files

VARIABLE = re.compile(r"(?<!\$)\{([A-Za-z_][\w-]*)\}")
MOST_FILES, MOST_BYTES = 1000, 50_000_000


class Project:
    """An empty folder, or one of the trial's own worktree."""

    def __init__(self, folder: Path, fixture: Path | None, omit: list[str]) -> None:
        self.folder = folder
        self.variables: dict[str, str] = {}
        ignore = folder / ".gitignore"  # the repo's: what its tests and builds leave behind is no part of the work
        self._unscored = [
            *filter(is_ignore_pattern, read_text(ignore).splitlines() if is_regular(ignore) else ()),
            ".*",
        ]
        folder.mkdir(exist_ok=True)
        if fixture and fixture.is_dir():
            for name, path in regular_files(fixture).items():
                if name == VARIABLES_FILE:
                    self.variables = _read_variables(path)
                elif matches(omit, name):
                    path.unlink()  # the trial's copy of the fixture is within the run's reach too
                else:
                    _copy(path, cleared(folder, name))
        elif fixture:
            _copy(fixture, cleared(folder, fixture.name))
            self.variables = {**_row(fixture), "fixture": fixture.name}
        self._real_folder = folder.resolve()
        self._before = {name: _size_and_time(path) for name, path in regular_files(folder).items()}

    def fill(self, text: str) -> str:
        """Puts the fixture's value in place of each {name}."""

        def value(match: re.Match[str]) -> str:
            if match[1] not in self.variables:
                raise FarmError(
                    f"[evaluate.plugin] uses {match[0]}, which a fixture does not give "
                    f"(it gives: {', '.join(self.variables) or 'nothing'}). "
                    f"Add it to its {VARIABLES_FILE}, or as a column."
                )
            return self.variables[match[1]]

        return VARIABLE.sub(value, text)

    def collect(self, patterns: list[str], output: Path) -> list[str]:
        """Copies the new and changed files that are wanted to `output`, and names all that were written."""
        files = (
            regular_files(self.folder) if self.folder.resolve() == self._real_folder else {}
        )  # not through a new link
        written = {name: path for name, path in files.items() if self._before.get(name) != _size_and_time(path)}
        visible = [name for name in written if not matches(self._unscored, name)]
        wanted = [name for name in written if matches(patterns, name)] if patterns else visible
        if len(wanted) > MOST_FILES or sum(written[name].stat().st_size for name in wanted) > MOST_BYTES:
            detail = f"At most {MOST_FILES} files and {MOST_BYTES // 10**6} MB are scored; choose them with `outputs`."
            raise Crash(Failure(cause="wrote too much", detail=detail))
        empty(output)  # the run could have left a link there for the copy to follow
        for name in wanted:
            _copy(written[name], output / name)
        return sorted({*visible, *wanted})


def _size_and_time(path: Path) -> tuple[int, int]:
    """A whole repo is too much to read twice in each trial."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
    if os.access(source, os.X_OK):
        target.chmod(0o755)


def _read_variables(path: Path) -> dict[str, str]:
    try:
        return {name: str(value) for name, value in tomllib.loads(read_text(path)).items()}
    except tomllib.TOMLDecodeError as error:
        raise FarmError(f"A fixture's {VARIABLES_FILE} is not TOML: {error}.") from error


def _row(fixture: Path) -> dict[str, str]:
    """A table's row comes as a JSON file."""
    try:
        row = json.loads(fixture.read_bytes()) if fixture.suffix == ".json" else None
    except ValueError:
        return {}
    return {name: str(value) for name, value in row.items()} if isinstance(row, dict) else {}
