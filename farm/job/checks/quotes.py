"""Files of the repo that give away held-out or sealed fixtures: by their names, or by what they hold."""

import json
import re
import string
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, compress, count, pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

from farm.job.checks.unpack import unpacked
from farm.job.fixtures.content import LoadedFixture, members_of
from farm.words import Split

LONG_BYTES = 24  # so much of an input is in no other file by chance
CELL_BYTES = 100_000  # a longer input is looked for only as an exact copy
PIECE_BYTES = 4_000_000  # of a file at a time, as its words take ten times its size
NEAR_WORDS = 4  # allowed between the cells of a row, for each cell: keys, ids and the like
MOST_VISITS = 1000  # to the places of one key in one piece, so that a file of numbers takes no longer than prose
NAME_PARTS = re.compile(r"[^\W_]+")
ESCAPES = re.compile(rb"\\(?:u[0-9a-fA-F]{4}|[nrt])(?:\\u[0-9a-fA-F]{4})*")
SEPARATORS = string.punctuation.encode() + bytes(range(32))
TO_WORDS = bytes.maketrans(
    string.ascii_uppercase.encode() + SEPARATORS, string.ascii_lowercase.encode() + b" " * len(SEPARATORS)
)

Words = list[bytes]


class Quote(NamedTuple):
    """What shows that a file holds a fixture."""

    source: str
    cells: list[Words]  # all must occur, close together
    conclusive: bool  # it cannot be chance, so that one is enough

    def occurs(self, words: Words, cell: Words, start: int) -> bool:
        """Whether this one of its cells begins at `start`, with the others around it."""
        if words[start : (end := start + len(cell))] != cell:
            return False
        others = [other for other in self.cells if other is not cell]
        reach = sum(len(other) + NEAR_WORDS for other in others)
        around = b" ".join([b"", *words[max(0, start - reach) : start], b"|", *words[end : end + reach], b""])
        return all(b" %b " % b" ".join(other) in around for other in others)


class QuoteIndex:
    """Each quote under its rarest word and a neighbour, as few places in other files have both."""

    def __init__(self, quotes: list[Quote]) -> None:
        uses = Counter(chain.from_iterable(cell for quote in quotes for cell in quote.cells))
        self._by_key: dict[tuple[bytes, ...], list[tuple[Quote, Words, int]]] = {}  # with the key's cell and offset
        for quote in quotes:
            rarest = min(chain.from_iterable(quote.cells), key=lambda word: (uses[word], -len(word)))
            cell = next(cell for cell in quote.cells if rarest in cell)
            offset = max(0, cell.index(rarest) - 1)
            self._by_key.setdefault(tuple(cell[offset : offset + 2]), []).append((quote, cell, offset))
        self._key_lengths = set(map(len, self._by_key))

    def find(self, content: bytes) -> Iterator[Quote]:
        is_text = b"\0" not in content  # among other bytes, the words of a short case occur by chance
        for start in range(0, len(content), PIECE_BYTES):
            words = _words(content[start : start + PIECE_BYTES + 2 * CELL_BYTES])
            for length in self._key_lengths:
                yield from (quote for quote in self._among(words, length) if is_text or quote.conclusive)

    def _among(self, words: Words, key_length: int) -> Iterator[Quote]:
        visits: Counter[tuple[bytes, ...]] = Counter()
        # Every word of the repo passes through here, so the loop over them is left to itertools.
        phrases = zip(words) if key_length == 1 else pairwise(words)
        for at in compress(count(), map(self._by_key.__contains__, phrases)):
            key = tuple(words[at : at + key_length])
            visits[key] += 1
            for quote, cell, offset in self._by_key[key] if visits[key] <= MOST_VISITS else ():
                if quote.occurs(words, cell, at - offset):
                    yield quote


def named_after_fixtures(fixtures: list[LoadedFixture], paths: Collection[str]) -> list[str]:
    """Sets of files that go with the fixtures by name, such as `expected/7.txt` for each `inputs/7.txt`."""
    places = [(PurePosixPath(d.source), d.split != Split.HELD_IN) for d in fixtures if d.kind in ("file", "folder")]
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


def quoting_fixtures(fixtures: list[LoadedFixture], files: Iterable[tuple[str, bytes]]) -> dict[str, str]:
    """The files that hold one long secret input, or a quarter of the short cases; each with one such case.

    Words are compared, so that the format, quoting and letter case of a copy make no difference.
    """
    secret = [fixture for fixture in fixtures if fixture.split != Split.HELD_IN]
    if not secret:
        return {}
    held_in = {tuple(cell) for fixture in fixtures if fixture.split == Split.HELD_IN for cell in _inputs(fixture)}
    index = QuoteIndex([quote for fixture in secret for quote in _quotes(fixture, held_in)])
    found = {}
    for path, content in files:
        quoted = set()
        for quote in chain.from_iterable(map(index.find, unpacked(content))):
            quoted.add(quote.source)
            if quote.conclusive or len(quoted) >= max(2, len(secret) / 4):
                found[path] = quote.source
                break
    return found


def _quotes(fixture: LoadedFixture, held_in: set[tuple[bytes, ...]]) -> Iterator[Quote]:
    inputs = _inputs(fixture)
    own = max((cell for cell in inputs if tuple(cell) not in held_in), key=_size, default=[])
    cells = inputs + _cells(fixture, fixture.expected)
    if _size(own) >= LONG_BYTES:
        yield Quote(fixture.source, [own], conclusive=True)
    elif len(cells) > 1:
        yield Quote(fixture.source, cells, conclusive=False)
    if fixture.kind != "row":  # a list of the fixtures' names is likely to give their answers too
        name = PurePosixPath(fixture.source)
        is_an_id = len(name.stem) > 3 and re.search(r"\d", name.stem) and not name.stem.isdigit()
        if (is_an_id or name.suffix) and (words := _words((name.stem if is_an_id else name.name).encode())):
            yield Quote(fixture.source, [words], conclusive=False)


def _inputs(fixture: LoadedFixture) -> list[Words]:
    if fixture.kind != "row":
        return _cells(fixture, fixture.content)
    return list(filter(None, (_words(text.encode(errors="replace")) for text in _texts(json.loads(fixture.content)))))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)
    elif value is not None:
        yield str(value)


def _cells(fixture: LoadedFixture, content: bytes | None) -> list[Words]:
    if not content:
        return []
    texts = [member.content for member in members_of(content)] if fixture.kind == "folder" else [content]
    return list(filter(None, (_words(text) for text in texts if len(text) <= CELL_BYTES)))


def _words(text: bytes) -> Words:
    plain = ESCAPES.sub(lambda escapes: json.loads(b'"%b"' % escapes[0]).encode(errors="replace"), text)
    return plain.translate(TO_WORDS).split()


def _size(words: Words) -> int:
    return sum(map(len, words)) + len(words) - 1


def _numbers(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\d+", name))
