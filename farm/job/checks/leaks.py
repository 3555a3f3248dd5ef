"""Keeps held-out fixtures and answers out of the files that workers get."""

import os

from farm.errors import FarmError
from farm.git.snapshot import BaseSnapshot
from farm.job.checks.checkout import CheckedOutJob
from farm.job.checks.quotes import named_after_fixtures, quoting_fixtures
from farm.job.scope import matches
from farm.job.shell import evaluator_paths
from farm.job.spec import JobSpec
from farm.text import first_few

SHORTEST_COPY = 8  # bytes; a shorter file that equals a fixture's is no copy of it


class VisibleFiles:
    """The files of the base commit that workers get, and those that they never do."""

    def __init__(self, job: CheckedOutJob, snapshot: BaseSnapshot) -> None:
        self.job, self.snapshot = job, snapshot
        self.copies = self._copies_of_secret_files()
        self.hidden = self.copies | set(filter(self._is_listed, snapshot.files))
        self.paths = snapshot.files.keys() - self.hidden

    def check(self) -> None:
        """Refuse a job whose workers would miss a file that it needs, or get one that gives a fixture away."""
        job = self.job
        _check_named_files(job.spec, self.paths, self.hidden)
        if copies := [path for path in self.copies if not self._is_listed(path)]:
            job.say(f"Left out of every worktree, as copies of held-out fixtures or of answers: {first_few(copies)}.")
        suspects = sorted(path for path in self.paths if not matches(job.spec.fixtures.public, path))
        otherwise = (
            "To leave files out of every worktree, list them in fixtures.hide. "
            "If they give nothing away, list them in fixtures.public."
        )
        if namesakes := named_after_fixtures(job.fixtures.members, suspects):
            raise FarmError(
                f"fixtures: candidates and proposers could read {first_few(namesakes)}, named after held-out or sealed "
                "fixtures. If these are answers, make each fixture a folder that holds its input and its answer, and "
                f"name the answer in fixtures.expected: `verify` then finds it at $FARM_EXPECTED. {otherwise}"
            )
        if quoting := quoting_fixtures(job.fixtures.members, self.snapshot.contents(suspects)):
            places = first_few(f"{path} (such as {source})" for path, source in quoting.items())
            raise FarmError(
                f"fixtures: candidates and proposers could read held-out or sealed cases in {places}. "
                f"Take those cases out of the fixtures or the files. {otherwise}"
            )

    def _is_listed(self, path: str) -> bool:
        return matches(self.job.fixture_patterns, path) or matches(self.job.spec.fixtures.hide, path)

    def _copies_of_secret_files(self) -> set[str]:
        """What held-in fixtures hold too, such as a shared template, is no secret."""
        fixtures, files = self.job.fixtures, self.snapshot.files
        blobs = self.snapshot.blobs_of(fixtures.secret_files) - self.snapshot.blobs_of(fixtures.held_in_files)
        copies = {path for path, entry in files.items() if entry.blob in blobs and entry.size >= SHORTEST_COPY}
        linked = {self.job.in_repo(file.resolve()) for file in fixtures.secret_files - fixtures.held_in_files}
        return copies | {path for path in linked if path and path in files}


def _check_named_files(spec: JobSpec, visible: set[str], hidden: set[str]) -> None:
    for path, _ in evaluator_paths(spec):
        if path in hidden:
            raise FarmError(
                f"evaluate: a command names {path}, which no worktree has, as a fixture or a hidden file. "
                "Have it read the trial's one fixture from $FARM_FIXTURE, or keep that file apart from the fixtures."
            )
    evaluate = spec.evaluate
    needed = [
        ("evaluate.plugin.path", evaluate.plugin and evaluate.plugin.path),
        ("evaluate.gate.template", evaluate.gate and evaluate.gate.template),
        ("evaluate.prompt.file", evaluate.prompt and evaluate.prompt.file),
        *(("evaluate.judge.references", path) for path in (evaluate.judge.references if evaluate.judge else ())),
    ]
    for key, given in needed:
        path = os.path.normpath(given or ".")
        if path != "." and path not in visible and not any(file.startswith(f"{path}/") for file in visible):
            raise FarmError(f"{key}: the base commit has no {path}. Give it from the repo's root, and commit it.")
