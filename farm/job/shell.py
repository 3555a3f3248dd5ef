"""What a shell command runs, and which of a repo's files it names, as far as its words tell."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from typing import Literal, NamedTuple

from farm.job.spec import JobSpec

TEST_COMMAND = re.compile(r"\b(tests?|pytest|unittest|jest|mocha|vitest|ava|tape?|rspec)\b(?![/.])")
INTERPRETER = re.compile(
    r"(python|pypy|node|ruby|perl|php|lua)[\d.]*|(ba|z|da)?sh|deno|bun|tsx|ts-node|Rscript|julia|source"
)
RECIPES = {"make": "Makefile", "just": "justfile"} | dict.fromkeys(("npm", "yarn", "pnpm"), "package.json")
TASK_RUNNERS = {*RECIPES, "cargo", "go"}  # a bare word after one is a task, as in `npm test`

Role = Literal["program", "recipe", "argument"]  # a recipe is read by a tool such as make


class NamedPath(NamedTuple):
    path: str  # from the repo's root; it need not exist
    role: Role


def evaluator_paths(spec: JobSpec) -> set[NamedPath]:
    """What the job's commands name. The arguments of `setup`, `build` and a proposer are the code under test."""
    evaluate = spec.evaluate
    measuring = (evaluate.run, evaluate.verify, evaluate.gate and evaluate.gate.command)
    preparing = (evaluate.setup, evaluate.build, evaluate.test, evaluate.profile, spec.propose.command)
    named = {name for command in measuring if command for name in named_paths(command)}
    named |= {name for command in preparing if command for name in named_paths(command) if name.role == "program"}
    return {name for name in named if name.path != "." and not name.path.startswith(("/", "..", "~"))}


def named_paths(command: str, folder: str = "") -> Iterator[NamedPath]:
    """Every word that could be a path. A command can hide one, so this finds the usual, not all."""
    for words in _simple_commands(command):
        if words[0] == "cd":
            folder = posixpath.join(folder, *words[1:2])
            continue
        program_is_next, runs_tasks = True, False
        for before, word in zip(["", *words], words, strict=False):
            tool = posixpath.basename(word)
            if runs_tasks and not {"/", "."} & set(word):
                continue
            runs_tasks = runs_tasks or tool in TASK_RUNNERS
            if before == "-c":
                yield from named_paths(word, folder)
            elif before == "-m":
                module = word.replace(".", "/")
                yield from (_named(folder, module + end, "program") for end in (".py", "/__main__.py"))
                program_is_next = False
            elif "=" in word:
                yield _named(folder, word.partition("=")[2], "argument")
            elif not word.startswith("-"):
                yield _named(folder, word.partition("::")[0], "program" if program_is_next else "argument")
                if tool in RECIPES:
                    yield _named(folder, RECIPES[tool], "recipe")
                starts = program_is_next and word in ("run", "exec", ".")
                program_is_next = starts or bool(INTERPRETER.fullmatch(tool))


def _named(folder: str, word: str, role: Role) -> NamedPath:
    return NamedPath(posixpath.normpath(posixpath.join(folder, re.sub(r"^\$\{?PWD\}?/", "", word))), role)


def _simple_commands(command: str) -> Iterator[list[str]]:
    """The words between operators, without the files that are written to."""
    lexer = shlex.shlex(command.replace("\\\n", " "), posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        tokens = list(lexer)
    except ValueError:  # an odd quote, as in a comment or a here-document
        tokens = command.split()
    words: list[str] = []
    for before, token in zip(["", *tokens], [*tokens, ";"], strict=True):
        if re.fullmatch(r"[();|&\n]+", token):
            if words:
                yield words
            words = []
        elif not re.fullmatch(r"[<>&|]+", token) and not re.fullmatch(r"&?>+[&|]?", before):
            words.append(token)
