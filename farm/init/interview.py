"""An interview in progress, and how its questions are asked."""

import math
import re
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import typer

from farm.errors import FarmError
from farm.init.answers import Answers, job_text
from farm.init.repo_files import RepoFiles
from farm.job.shell import TEST_COMMAND
from farm.text import one_line, printable

T = TypeVar("T")
NOTHING = ("none", "no", "nothing", "-")


class Dialogue:
    """Questions on the terminal, or none where flags and suggestions are to settle everything."""

    def __init__(self, *, asking: bool) -> None:
        self.asking = asking

    def say(self, text: str = "") -> None:
        print(printable(text), flush=True)

    def ask(self, question: str, flag: str, suggestion: str | None, parse: Callable[[str], T]) -> T:
        """An answer that `parse` accepts. It is given "" for "none", which a suggestion of "" stands for too."""
        while True:
            answer = self._read(question, suggestion) or suggestion
            if answer is None and not self.asking:
                raise FarmError(f"{question} The answer is not clear from this repo: give it with {flag}.")
            try:
                return parse(required("") if answer is None else "" if answer.lower() in NOTHING else answer)
            except (ValueError, FarmError) as error:
                if not self.asking:
                    raise FarmError(f"{flag}: {error}") from None
                self.say(f"  {error}")

    def confirm(self, question: str, suggestion: str = "yes") -> bool:
        return self.ask(question, "--yes", suggestion, _yes_or_no)

    def _read(self, question: str, suggestion: str | None) -> str:
        if not self.asking:
            return ""
        default = "" if suggestion is None else f" [{one_line(suggestion) or 'none'}]"
        typer.secho(question, bold=True, nl=False)
        try:
            answer = input(f"{default}\n> ").strip()
        except EOFError:
            if sys.stdin.isatty():
                raise typer.Abort from None
            self.asking, answer = False, ""  # piped answers have run out
        if not sys.stdin.isatty():
            self.say(answer)
        return answer


def _yes_or_no(answer: str) -> bool:
    if answer.lower() not in ("yes", "y", "n", ""):
        raise ValueError("Answer yes or no.")
    return answer.lower().startswith("y")


def required(answer: str) -> str:
    if not answer.strip():
        raise ValueError("This needs an answer.")
    return answer


def direction(answer: str) -> str:
    for word, spellings in (("min", ("lower", "low", "l", "min")), ("max", ("higher", "high", "h", "max"))):
        if answer.lower() in spellings:
            return word
    raise ValueError("Answer lower or higher.")


def number(answer: str) -> float:
    try:
        value = float(answer.removeprefix("$"))
    except ValueError:
        raise ValueError(f'"{answer}" is no number; write a plain one, such as 0.5.') from None
    if not math.isfinite(value):
        raise ValueError(f'"{answer}" is not finite.')
    return value


def amount(answer: str) -> float:
    if (value := number(answer)) <= 0:
        raise ValueError("Give a number above 0.")
    return value


def joined_words(words: list[str]) -> str | None:
    return " ".join(shlex.quote(word) if re.search(r"""[\s'"`,\\]""", word) else word for word in words) or None


def split_words(answer: str) -> list[str]:
    """Paths as people list them: with spaces, commas, backticks or "and" between."""
    lexer = shlex.shlex(required(answer), posix=True)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters, lexer.quotes = " \t,", True, "", "'\"`"
    return [word for word in lexer if word != "and"]


@dataclass
class Interview:
    repo: RepoFiles
    dialogue: Dialogue
    sandbox: str
    answers: Answers  # at first those that flags give, whose questions are not asked
    suggested: Answers = field(default_factory=Answers)  # the suggestion whose way to measure was chosen

    @property
    def runs_tests(self) -> bool:
        return bool(TEST_COMMAND.search(self.answers.run or ""))

    @contextmanager
    def job_file(self, answers: Answers) -> Iterator[Path]:
        """A temporary job file outside the repo, whose path errors do not name."""
        with TemporaryDirectory(prefix="farm-init-") as folder:
            path = Path(folder) / "job.toml"
            path.write_text(job_text(answers, str(self.repo.root)), encoding="utf-8", errors="replace")
            try:
                yield path
            except FarmError as error:
                raise FarmError(str(error).replace(str(path), "The job")) from None
