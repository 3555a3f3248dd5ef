"""The files of the repo in which `farm init` runs, and which of them are code or tests."""

import os
import re
from collections import Counter
from pathlib import Path, PurePosixPath

from farm.errors import FarmError
from farm.git.command import git, nul_separated, repo_root
from farm.job.checks.protection import TESTS
from farm.job.scope import matches

EVALUATORS = ["bench*", "*_bench.*", "*_benchmark.*", "/check*", "/verif*", "/eval*", "/scor*", "/grade*", "/harness*"]
NOT_SOURCE = [
    *TESTS,
    *(".*", "perf/", "doc/", "docs/", "example*/", "fuzz*/", "profil*/"),
    *("scripts/", "tools/", "dist/", "vendor/"),
    *("setup.py", "noxfile.py", "*.config.*", "*.d.ts", "*.test-d.ts"),
]
SOURCE = re.compile(r".*\.(py|pyx|[cm]?[jt]sx?|rs|go|c|cc|cpp|h|hpp|java|kt|rb|php|cs|swift)")
PEEK_BYTES = 1 << 20


class RepoFiles:
    """The tracked files of the repo in which `farm init` was run."""

    def __init__(self, folder: Path) -> None:
        if not (root := repo_root(folder)):
            raise FarmError(f"{folder} is not in a git repo. Run `git init` there and commit your files first.")
        self.root = root
        self.files = nul_separated(git(root, "ls-files", "-z", user=True))

    def text(self, path: str) -> str:
        """The start of a tracked file; empty where there is none."""
        if path not in self.files or not (self.root / path).is_file():
            return ""
        with (self.root / path).open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(PEEK_BYTES)

    def matching(self, *patterns: str) -> list[str]:
        """Tracked files, those nearest the root first."""
        return sorted((path for path in self.files if matches(patterns, path)), key=lambda path: path.count("/"))

    def relative(self, path: str) -> str:
        """A path from the repo's root, for one that may have been given from the current folder."""
        here = Path(path).expanduser().resolve()
        from_root = not Path(path).is_absolute() and os.path.lexists(self.root / path)
        if from_root or not (here.is_relative_to(self.root) and os.path.lexists(here)):
            return path.removeprefix("./") or "."
        return here.relative_to(self.root).as_posix()

    def pattern(self, word: str) -> str:
        """A folder becomes a pattern for its files, since git cannot except a file from a whole folder."""
        path = self.relative(word)
        if path == ".":
            return "**"
        folder = f"{path.strip('/')}/"
        return f"{folder}**" if any(file.startswith(folder) for file in self.files) else path

    def sources(self, evaluators: set[str]) -> list[str]:
        """Patterns for the code itself, without tests, benchmarks, checkers and tools."""
        code = [path for path in self.files if SOURCE.fullmatch(path)]
        closed = sorted(path for path in code if path in evaluators or matches(EVALUATORS, path))
        paths = (PurePosixPath(path) for path in code if path not in closed and not matches(NOT_SOURCE, path))
        tops = Counter(f"{path.parts[0]}/**" if len(path.parts) > 1 else str(path) for path in paths)
        patterns = sorted(top for top, _ in tops.most_common(8))
        return patterns + [f"!{path}" for path in closed if "/" in path and matches(patterns, path)]

    def tests(self) -> list[str]:
        """Patterns for the repo's tests."""
        patterns, found = [], set(self.matching(*TESTS))
        for pattern in TESTS:
            own = {path for path in found if matches([pattern], path)}
            found -= own
            if own and pattern.endswith("/"):
                patterns.append(f"{pattern}**" if all(path.startswith(pattern) for path in own) else f"**/{pattern}**")
            else:  # `edit` takes no pattern that names neither a file nor a folder
                patterns += sorted({f"{Path(path).parent}/{pattern}" if "/" in path else path for path in own})
        return patterns
