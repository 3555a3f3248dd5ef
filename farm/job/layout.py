"""What workers see of a repo, and what no candidate may edit."""

import json
import os
import re
import string
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from farm.errors import FarmError
from farm.git.snapshot import BaseSnapshot
from farm.git.trees import SYMLINK
from farm.job import protection
from farm.job.fixtures.content import members_of
from farm.job.fixtures.draft import Draft
from farm.job.fixtures.load import Fixtures
from farm.job.scope import is_protected, literal, matches
from farm.job.spec import JobSpec
from farm.results.text import first_few
from farm.words import Split

COINCIDENCE = 8  # bytes; a shorter file that equals a fixture's is no copy of it


def copied_patterns(spec: JobSpec, job_file: Path, root: Path, fixtures: Fixtures) -> list[str]:
    """What is read from the checkout and not from the commit: the job file, the steering file and fixtures."""
    files = [job_file.resolve(), *([root / spec.steering] if spec.steering else [])]
    return [literal(path) for file in files if (path := _inside(root, file))] + _fixture_patterns(root, fixtures)


def hidden_files(spec: JobSpec, root: Path, snapshot: BaseSnapshot, fixtures: Fixtures) -> set[str]:
    """The files of the base commit that workers never get."""
    patterns = _fixture_patterns(root, fixtures)
    named = {path for path in snapshot.files if matches(patterns, path) or matches(spec.fixtures.hide, path)}
    return named | _copies(root, snapshot, fixtures)


def check_visible(
    spec: JobSpec, root: Path, snapshot: BaseSnapshot, fixtures: Fixtures, hidden: set[str], say: Callable[[str], None]
) -> None:
    """Refuse a job whose workers would miss a file that it needs, or get one that gives a fixture away."""
    visible = snapshot.files.keys() - hidden
    _check_named_files(spec, visible, hidden)
    named = [*_fixture_patterns(root, fixtures), *spec.fixtures.hide]
    if copies := [path for path in hidden if not matches(named, path)]:
        say(f"Left out of every worktree, as copies of held-out fixtures or of answers: {first_few(copies)}.")
    doubtful = sorted(path for path in visible if not matches(spec.fixtures.public, path))
    otherwise = (
        "To leave files out of every worktree, list them in fixtures.hide. "
        "If they give nothing away, list them in fixtures.public."
    )
    if twins := named_after_fixtures(fixtures.drafts, doubtful):
        raise FarmError(
            f"fixtures: candidates and proposers could read {first_few(twins)}, "
            "named after held-out or sealed fixtures. "
            "If these are answers, make each fixture a folder that holds its input and its answer, and name the answer "
            f"in fixtures.expected: `verify` then finds it at $FARM_EXPECTED. {otherwise}"
        )
    if quoting := quoting_fixtures(fixtures.drafts, snapshot.contents(doubtful)):
        held = first_few(f"{path} (such as {source})" for path, source in quoting.items())
        raise FarmError(
            f"fixtures: candidates and proposers could read held-out or sealed cases in {held}. "
            f"Take those cases out of the fixtures or the files. {otherwise}"
        )


def protected_patterns(
    spec: JobSpec,
    job_file: Path,
    root: Path,
    snapshot: BaseSnapshot,
    fixtures: Fixtures,
    hidden: set[str],
    say: Callable[[str], None],
    accepted: Collection[str] = (),
) -> list[str]:
    """What no edit may touch. Refuses an `edit` that is unsafe or cannot work, bar the patterns already `accepted`."""
    visible = snapshot.files.keys() - hidden
    programs, patterns = protection.closed_programs(spec, visible, root), []
    verify = spec.evaluate.verify
    if protection.measures_in_place(
        spec, reads_candidate=bool(verify and ("FARM_CANDIDATE" in verify or snapshot.holds(b"FARM_CANDIDATE")))
    ):
        protection.refuse_unnamed_patterns([pattern for pattern in spec.edit if pattern not in accepted], visible)
        patterns = protection.tests_and_settings(spec.edit)
    wanted = [path for path in snapshot.files if matches(spec.edit, path)]
    closed = [path for path in wanted if path in programs or is_protected(patterns, path)]

    fixed = [*programs, *_copies(root, snapshot, fixtures), *snapshot.submodules, *snapshot.large.keys() - hidden]
    if job_file.name in visible and not _inside(root, job_file.resolve()):
        fixed.append(job_file.name)  # the same file in a clone of the repo
    copied = copied_patterns(spec, job_file, root, fixtures)
    protected = [*patterns, *spec.fixtures.hide, *copied, *sorted(map(literal, fixed))]

    mend = "To open a script, test or tool's setting, list it in `edit` by its own name."
    if wanted and all(is_protected(protected, path) for path in wanted):
        raise FarmError(
            f"edit: all that it covers is protected ({first_few(wanted)}), as part of the evaluator, a fixture, the "
            f"job file, a submodule or an LFS file. {mend}"
        )
    if closed:
        say(f"Protected as part of the evaluator, although `edit` covers it: {first_few(closed)}. {mend}")
    links = [path for path in wanted if snapshot.files[path].mode == SYMLINK]
    if links and links == wanted:
        raise FarmError(f"edit: covers only symbolic links ({first_few(links)}). Name the files that they lead to.")
    if not wanted:
        if not (spec.evaluate.runner or set(spec.edit) <= set(accepted)):
            _check_new_files_matter(spec, snapshot, [path for path in visible if not matches(copied, path)])
        say(f"edit ({', '.join(spec.edit)}) matches no file yet, so candidates can only make new ones.")
    _check_edits_matter(spec, root, snapshot, visible, [path for path in wanted if not is_protected(protected, path)])
    return protected


def _check_new_files_matter(spec: JobSpec, snapshot: BaseSnapshot, files: list[str]) -> None:
    """A new file can matter only if a command or a file of the repo names it, as `import solution` does solution.py."""
    commands = " ".join(filter(None, spec.evaluate.commands))
    opening = (pattern for pattern in spec.edit if pattern.strip() and not pattern.startswith(("!", "#")))
    unseen = [
        {Path(part).stem.encode() for part in pattern.split("/") if part and not protection.WILDCARD.search(part)}
        for pattern in opening
    ]
    for path, content in chain([(commands, b"")], snapshot.contents(files)):
        text = os.fsencode(path) + b" " + content
        unseen = [{name for name in names if name not in text} for names in unseen]
        if not all(unseen):
            return
    raise FarmError(
        f"edit ({', '.join(spec.edit)}) matches no file of the base commit, and no command or file names one that it "
        "could make. Give paths from the repo's root. To start from nothing, commit the file empty."
    )


def _check_edits_matter(
    spec: JobSpec, root: Path, snapshot: BaseSnapshot, visible: set[str], editable: list[str]
) -> None:
    evaluate = spec.evaluate
    if evaluate.build:  # which may make what a runner loads from any file
        return
    prompt = evaluate.prompt and evaluate.prompt.file
    if prompt and not evaluate.verify and os.path.normpath(prompt) not in editable:
        raise FarmError(f"edit: no change can matter, as a trial reads only {prompt}. List that file in `edit`.")
    if evaluate.plugin and editable:
        from farm.job.plugin_edits import check_plugin_edits

        check_plugin_edits(spec, root, visible, editable, snapshot.contents)


def _inside(root: Path, path: Path) -> str | None:
    path = Path(os.path.normpath(path))
    return path.relative_to(root).as_posix() if path.is_relative_to(root) else None


def _fixture_patterns(root: Path, fixtures: Fixtures) -> list[str]:
    patterns = []
    for pattern in fixtures.patterns:
        place = root / Path(pattern).expanduser()
        if path := _inside(root, place):
            patterns.append(literal(path) if place.exists() else f"/{path}{'/' * pattern.endswith('/')}")
    return patterns


def _copies(root: Path, snapshot: BaseSnapshot, fixtures: Fixtures) -> set[str]:
    """Other paths of secret files. What held-in fixtures hold too, such as a shared template, is no secret."""
    blobs = snapshot.blobs_of(fixtures.secret) - snapshot.blobs_of(fixtures.shown)
    copies = {path for path, entry in snapshot.files.items() if entry.blob in blobs and entry.size >= COINCIDENCE}
    linked = {_inside(root, file.resolve()) for file in fixtures.secret - fixtures.shown}
    return copies | {path for path in linked if path and path in snapshot.files}


def _check_named_files(spec: JobSpec, visible: set[str], hidden: set[str]) -> None:
    for path, _ in protection.evaluator_paths(spec):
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


# Files of the repo that give away held-out or sealed fixtures: by their names, or by what they hold.

LONG_BYTES = 24  # so much of an input is in no other file by chance
CELL_BYTES = 100_000  # a longer input is looked for only as an exact copy
PIECE_BYTES = 4_000_000  # of a file at a time, as its words take ten times its size
NEAR_WORDS = 4  # allowed between the cells of a row, for each cell: keys, ids and the like
LOOKS = 1000  # at the places of one word in one piece, so that a file of numbers takes no longer than prose
NAME_PARTS = re.compile(r"[^\W_]+")
ESCAPES = re.compile(rb"\\(?:u[0-9a-fA-F]{4}|[nrt])(?:\\u[0-9a-fA-F]{4})*")
TO_WORDS = bytes.maketrans(
    (string.ascii_uppercase + string.punctuation).encode(),
    (string.ascii_lowercase + " " * len(string.punctuation)).encode(),
)

Words = list[bytes]


class Quote(NamedTuple):
    """What shows that a file holds a fixture."""

    source: str
    cells: list[Words]  # all must occur, close together
    alone: bool  # it cannot be chance, so that one is enough


def named_after_fixtures(drafts: list[Draft], paths: Collection[str]) -> list[str]:
    """Sets of files that go with the fixtures by name, such as `expected/7.txt` for each `inputs/7.txt`."""
    places = [(PurePosixPath(d.source), d.split != Split.HELD_IN) for d in drafts if d.kind in ("file", "folder")]
    if not (secret := {place.stem for place, is_secret in places if is_secret}):
        return []
    by_parts = {tuple(NAME_PARTS.findall(place.stem)): place.stem for place, _ in places}
    by_number = {(str(place.parent.parent), _numbers(place.stem)): place.stem for place, _ in places}
    beside = {str(place.with_suffix("")) for place, is_secret in places if is_secret}
    lengths = set(map(len, by_parts)) - {0}
    # A set is the files whose paths differ only in the fixture's name or, in a folder beside the fixtures, its number.
    sets: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    found = set()
    for path in paths:
        bare = path.rpartition(".")[0] if "." in path.rpartition("/")[2] else path
        parts = NAME_PARTS.findall(path)
        for length in lengths:
            for start in range(len(parts)):
                if stem := by_parts.get(tuple(parts[start : start + length])):
                    sets[*parts[:start], "*", *parts[start + length :]][stem] = path
        folder, _, name = bare.rpartition("/")
        if (numbers := _numbers(name)) and (stem := by_number.get((folder.rpartition("/")[0] or ".", numbers))):
            sets[folder, re.sub(r"\d+", "*", name), path.removeprefix(bare)][stem] = path
        if bare in beside:
            found.add(path)
    for members in sets.values():
        if len(members) > 1 and 2 * len(members.keys() & secret) >= len(secret):
            found.update(members.values())
    return sorted(found)


def quoting_fixtures(drafts: list[Draft], files: Iterable[tuple[str, bytes]]) -> dict[str, str]:
    """The text files that hold one long secret input, or a quarter of the short cases; each with one such case.

    Words are compared, so that the format, quoting and letter case of a copy make no difference.
    """
    secret = [draft for draft in drafts if draft.split != Split.HELD_IN]
    if not secret:
        return {}
    shown = {tuple(cell) for draft in drafts if draft.split == Split.HELD_IN for cell in _inputs(draft)}
    quotes = [quote for draft in secret for quote in _quotes(draft, shown)]
    uses = Counter(word for quote in quotes for cell in quote.cells for word in cell)
    by_rarest: dict[bytes, list[tuple[Quote, Words, int]]] = defaultdict(list)
    for quote in quotes:
        rarest = min((word for cell in quote.cells for word in cell), key=lambda word: (uses[word], -len(word)))
        cell = next(cell for cell in quote.cells if rarest in cell)
        by_rarest[rarest].append((quote, cell, cell.index(rarest)))
    found = {}
    for path, content in files:
        held = set()
        starts = () if b"\0" in content else range(0, len(content), PIECE_BYTES)
        pieces = (_words(content[start : start + PIECE_BYTES + 2 * CELL_BYTES]) for start in starts)
        for quote in (quote for words in pieces for quote in _quotes_in(words, by_rarest)):
            held.add(quote.source)
            if quote.alone or len(held) >= max(2, len(secret) / 4):
                found[path] = quote.source
                break
    return found


def _quotes_in(words: Words, by_rarest: dict[bytes, list[tuple[Quote, Words, int]]]) -> Iterator[Quote]:
    if by_rarest.keys().isdisjoint(words):
        return
    looks: Counter[bytes] = Counter()
    for at in [at for at, word in enumerate(words) if word in by_rarest]:
        looks[words[at]] += 1
        for quote, cell, offset in by_rarest[words[at]] if looks[words[at]] <= LOOKS else ():
            start, end = at - offset, at - offset + len(cell)
            if words[start:end] != cell:
                continue
            others = [other for other in quote.cells if other is not cell]
            reach = sum(len(other) + NEAR_WORDS for other in others)
            around = b" ".join([b"", *words[max(0, start - reach) : start], b"|", *words[end : end + reach], b""])
            if all(b" %b " % b" ".join(other) in around for other in others):
                yield quote


def _quotes(draft: Draft, shown: set[tuple[bytes, ...]]) -> Iterator[Quote]:
    inputs = _inputs(draft)
    own = max((cell for cell in inputs if tuple(cell) not in shown), key=_size, default=[])
    cells = inputs + _cells(draft, draft.expected)
    if _size(own) >= LONG_BYTES:
        yield Quote(draft.source, [own], alone=True)
    elif len(cells) > 1:
        yield Quote(draft.source, cells, alone=False)
    if draft.kind != "row":  # a list of the fixtures' names is likely to give their answers too
        name = PurePosixPath(draft.source)
        is_an_id = len(name.stem) > 3 and re.search(r"\d", name.stem) and not name.stem.isdigit()
        if (is_an_id or name.suffix) and (words := _words((name.stem if is_an_id else name.name).encode())):
            yield Quote(draft.source, [words], alone=False)


def _inputs(draft: Draft) -> list[Words]:
    if draft.kind != "row":
        return _cells(draft, draft.content)
    return list(filter(None, (_words(text.encode(errors="replace")) for text in _texts(json.loads(draft.content)))))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)
    elif value is not None:
        yield str(value)


def _cells(draft: Draft, content: bytes | None) -> list[Words]:
    if not content:
        return []
    texts = [member.content for member in members_of(content)] if draft.kind == "folder" else [content]
    return list(filter(None, (_words(text) for text in texts if len(text) <= CELL_BYTES)))


def _words(text: bytes) -> Words:
    plain = ESCAPES.sub(lambda escapes: json.loads(b'"%b"' % escapes[0]).encode(errors="replace"), text)
    return plain.translate(TO_WORDS).split()


def _size(words: Words) -> int:
    return sum(map(len, words)) + len(words) - 1


def _numbers(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\d+", name))
