"""What no candidate may edit, because it takes part in measuring the candidate."""

import os
import re
from collections.abc import Collection
from itertools import chain
from pathlib import Path, PurePosixPath

from farm.errors import FarmError
from farm.git.snapshot import BaseSnapshot
from farm.git.trees import SYMLINK
from farm.job.checks.leaks import VisibleFiles
from farm.job.file.values import allowing
from farm.job.scope import is_protected, literal, matches
from farm.job.shell import evaluator_paths
from farm.job.spec import JobSpec
from farm.text import first_few
from farm.words import MEASURED

TESTS = [
    *("test/", "tests/", "__tests__/", "test_*.py", "*_test.*", "*_spec.rb", "*.test.*", "*.spec.*"),
    *("conftest.py", "test.*js", "test.ts", "tests.py"),
]
# Tools read these without being told to, and each can decide what runs and how it counts.
TOOL_SETTINGS = [
    *("pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"),
    *("package.json", "jest.config.*", "vitest.config.*", "ava.config.*", ".mocharc.*", ".rspec"),
    *("Makefile", "justfile"),
]
WILDCARD = re.compile(r"(?<!\\)[*?\[]")


def protected_patterns(visible: VisibleFiles, accepted: Collection[str] = ()) -> list[str]:
    """What no edit may touch. Refuses an `edit` that is unsafe or cannot work, bar the patterns already `accepted`."""
    job, spec, snapshot = visible.job, visible.job.spec, visible.snapshot
    scripts, evaluator = protected_scripts(spec, visible.paths, job.root), []
    if _scores_in_candidate(spec, snapshot):
        _refuse_unnamed_patterns([pattern for pattern in spec.edit if pattern not in accepted], visible.paths)
        evaluator = _tests_and_settings(spec.edit)
    files = [*scripts, *visible.copies, *snapshot.submodules, *snapshot.lfs_files.keys() - visible.hidden]
    if job.file.name in visible.paths and not job.in_repo(job.file.resolve()):
        files.append(job.file.name)  # the same file in a clone of the repo
    protected = [*evaluator, *spec.fixtures.hide, *job.copied_patterns, *sorted(map(literal, files))]

    covered = [path for path in snapshot.files if matches(spec.edit, path)]
    editable = [path for path in covered if not is_protected(protected, path)]
    advice = "To open a script, test or tool's setting, list it in `edit` by its own name."
    if covered and not editable:
        raise FarmError(
            f"edit: all that it covers is protected ({first_few(covered)}), as part of the evaluator, a fixture, the "
            f"job file, a submodule or an LFS file. {advice}"
        )
    if closed := [path for path in {*covered} - {*editable} if path in scripts or is_protected(evaluator, path)]:
        job.say(f"Protected as part of the evaluator, although `edit` covers it: {first_few(closed)}. {advice}")
    if covered and all(snapshot.files[path].mode == SYMLINK for path in covered):
        raise FarmError(f"edit: covers only symbolic links ({first_few(covered)}). Name the files that they lead to.")
    if not covered:
        if not (spec.evaluate.runner or set(spec.edit) <= set(accepted)):
            _check_new_files_matter(visible)
        job.say(f"edit ({', '.join(spec.edit)}) matches no file yet, so candidates can only make new ones.")
    _check_edits_matter(visible, editable)
    return protected


def _scores_in_candidate(spec: JobSpec, snapshot: BaseSnapshot) -> bool:
    """Whether scoring or tests run on the candidate's tree, and not on the base commit's alone."""
    evaluate, verify = spec.evaluate, spec.evaluate.verify
    run_scores = evaluate.run and (evaluate.metric in MEASURED or not (verify or evaluate.judge))
    if run_scores or evaluate.build or evaluate.test:
        return True
    return bool(verify and ("FARM_CANDIDATE" in verify or snapshot.holds(b"FARM_CANDIDATE")))


def unnamed_patterns(edit: list[str]) -> list[str]:
    """Those that name no file or folder, such as `**` and `*.py`."""
    return [pattern for pattern in allowing(edit) if all(map(WILDCARD.search, PurePosixPath(pattern.strip("/")).parts))]


def _refuse_unnamed_patterns(edit: list[str], files: Collection[str]) -> None:
    if unnamed := unnamed_patterns(edit):
        covered = (path for path in files if matches(edit, path) and not matches(TESTS + TOOL_SETTINGS, path))
        tops = sorted({re.sub("/.*", "/**", path) for path in covered if not path.startswith(".")})
        raise FarmError(
            f'edit: "{unnamed[0]}" names no file or folder. Scoring or tests run on the candidate\'s files, so a '
            "candidate could rewrite what measures it. List the files and folders of the code to improve"
            + (f", out of: {', '.join(tops[:12])}{' and more' * (len(tops) > 12)}" if tops else "")
        )


def protected_scripts(spec: JobSpec, files: Collection[str], root: Path) -> list[str]:
    """The scripts that the job's commands start, less those that `edit` names. A link stands for its target too."""
    programs = {name.path for name in evaluator_paths(spec) if name.role == "program"}
    programs |= {os.path.relpath(os.path.realpath(root / path), root) for path in programs}
    by_name = [pattern for pattern in spec.edit if not WILDCARD.search(pattern)]

    def is_named(path: str) -> bool:
        return any(matches([pattern], path) and Path(pattern).name == Path(path).name for pattern in by_name)

    return sorted(path for path in programs if path in files and not is_named(path))


def _tests_and_settings(edit: list[str]) -> list[str]:
    """Patterns that close these files, old or new, wherever no pattern of `edit` asks for them by name."""
    closed = TESTS + TOOL_SETTINGS
    asking = [pattern.rstrip("/") for pattern in allowing(edit) if matches(closed, f"{pattern}/")]
    return closed + [f"!{pattern}{inside}" for pattern in asking for inside in ("", "/**")]


# Whether an edit could change a score at all.


def _check_new_files_matter(visible: VisibleFiles) -> None:
    """A new file can matter only if a command or a file of the repo names it, as `import solution` does solution.py."""
    spec = visible.job.spec
    files = [path for path in visible.paths if not matches(visible.job.copied_patterns, path)]
    unseen = [
        {Path(part).stem.encode() for part in pattern.split("/") if part and not WILDCARD.search(part)}
        for pattern in allowing(spec.edit)
    ]
    for path, content in chain([(" ".join(spec.evaluate.commands), b"")], visible.snapshot.contents(files)):
        text = os.fsencode(path) + b" " + content
        unseen = [{name for name in names if name not in text} for names in unseen]
        if not all(unseen):
            return
    raise FarmError(
        f"edit ({', '.join(spec.edit)}) matches no file of the base commit, and no command or file names one that it "
        "could make. Give paths from the repo's root. To start from nothing, commit the file empty."
    )


def _check_edits_matter(visible: VisibleFiles, editable: list[str]) -> None:
    job, evaluate = visible.job, visible.job.spec.evaluate
    if evaluate.build:  # which may make what a runner loads from any file
        return
    prompt = evaluate.prompt and evaluate.prompt.file
    if prompt and not evaluate.verify and os.path.normpath(prompt) not in editable:
        raise FarmError(f"edit: no change can matter, as a trial reads only {prompt}. List that file in `edit`.")
    if evaluate.plugin and editable:
        from farm.job.plugin.edits import check_plugin_edits  # late, as it loads YAML

        check_plugin_edits(job.spec, job.root, visible.paths, editable, visible.snapshot.contents)
