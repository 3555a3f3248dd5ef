"""Whether a change pastes in text from a held-in fixture or its answer."""

import re
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator

PHRASE_WORDS = 5
PHRASE_CHARS = 10  # shorter phrases occur by chance
NUMBER_DIGITS = 5  # and so do shorter numbers
MAX_CHARS = 1_000_000  # read from all of a job's fixtures together, and from one change

WORD = re.compile(r"\w+")
ESCAPED_SPACE = re.compile(r"\\[nrt]")
PIECE_END = re.compile(r'[\n"]')  # so that each value of a JSON row stands alone


def _words(text: str) -> list[str]:
    return WORD.findall(ESCAPED_SPACE.sub(" ", text).lower())


def _runs(words: list[str], size: int) -> Iterator[str]:
    return map(" ".join, zip(*(words[start:] for start in range(size)), strict=False))


def _telling_phrases(text: str) -> set[int]:
    phrases: set[str] = set()
    for words in map(_words, PIECE_END.split(text)):
        if len(words) > 1:
            phrases.update(run for run in _runs(words, min(len(words), PHRASE_WORDS)) if len(run) >= PHRASE_CHARS)
        phrases.update(word for word in words if sum(map(str.isdigit, word)) >= NUMBER_DIGITS)
    return set(map(hash, phrases))


def _all_phrases(text: str) -> set[int]:
    words = _words(text[:MAX_CHARS])
    return {hash(run) for size in range(1, PHRASE_WORDS + 1) for run in _runs(words, size)}


class Quotes:
    """The phrases that single out one fixture. What several share is their format, which an edit may name."""

    def __init__(self, fixtures: Iterable[str]) -> None:
        counts = Counter(phrase for text in fixtures for phrase in _telling_phrases(text))
        self._phrases = array("q", sorted(phrase for phrase, fixtures in counts.items() if fixtures == 1))

    def pasted(self, added: str, removed: str) -> bool:
        if not self._phrases:
            return False
        return any(map(self._holds, _all_phrases(added) - _all_phrases(removed)))

    def _holds(self, phrase: int) -> bool:
        at = bisect_left(self._phrases, phrase)
        return at < len(self._phrases) and self._phrases[at] == phrase
