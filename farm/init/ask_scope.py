"""The first questions: the goal, what is run, and what may change."""

import glob
import re
import shutil
from pathlib import Path

from farm.errors import FarmError
from farm.init.answers import Answers
from farm.init.ask_table import ask_table
from farm.init.interview import Interview, joined_words, required, split_words
from farm.init.numbers import WANTS_SPEED
from farm.init.suggest import for_goal, project_commands, suggestions
from farm.job.fixtures.files import find
from farm.job.shell import TEST_COMMAND, named_paths

PROMPT_FILE = re.compile(r".+\.(md|txt|prompt|json|jsonl|ya?ml|toml)", re.IGNORECASE)
ASK_SETUP = "What installs its dependencies?"
ASK_TEST = "Which tests must each candidate pass?"


def ask_scope(interview: Interview) -> None:
    answers, dialogue = interview.answers, interview.dialogue
    found = suggestions(interview.repo)
    if (answers.cases or answers.expected) and not answers.run:
        found = [other for other in found if other.prompt]
    answers.prompt = answers.prompt and interview.repo.relative(answers.prompt)
    if not answers.goal:
        likely = _matching_suggestion(found, answers) if answers.run or answers.prompt else next(iter(found), Answers())
        answers.goal = dialogue.ask("What is the goal?", "--goal", likely.goal, required)
    if not (answers.run or answers.prompt):
        _ask_command_or_prompt(interview, [other.run or other.prompt or "" for other in for_goal(found, answers.goal)])
    interview.suggested = suggested = _matching_suggestion(found, answers)
    answers.steering, answers.mounts = suggested.steering, suggested.mounts
    answers.gpus, answers.network = suggested.gpus, suggested.network
    if answers.prompt:
        ask_table(interview)
    else:
        _ask_inputs(interview)
        _ask_commands(interview)
    _ask_editable(interview)


def _matching_suggestion(found: list[Answers], answers: Answers) -> Answers:
    """The suggestion that runs the same thing, or the same script in another way."""
    words = set((answers.run or "").split())
    for other in found:
        if (other.run, other.prompt) == (answers.run, answers.prompt) or words.intersection(other.edit or []):
            return other
    return Answers()


def _ask_command_or_prompt(interview: Interview, ways: list[str]) -> None:
    answers, repo, dialogue = interview.answers, interview.repo, interview.dialogue
    if dialogue.asking and len(ways) > 1:
        dialogue.say("This repo could be measured by:" + "".join(f"\n  {way}" for way in ways))
    question = "How is it measured? Give a command, or a prompt file to run on a table of cases."
    way = dialogue.ask(question, "--run or --prompt", next(iter(ways), None), required)
    if PROMPT_FILE.fullmatch(way) and repo.relative(way) in repo.files:
        answers.prompt = repo.relative(way)
    elif answers.cases or answers.expected:
        raise FarmError(f"--cases and --expected go with a prompt file, and git tracks none called {way}.")
    else:
        answers.run = re.sub(r"^`([^`]+)`$", r"\1", way)


def _ask_commands(interview: Interview) -> None:
    answers, suggested, dialogue = interview.answers, interview.suggested, interview.dialogue
    tools = project_commands(interview.repo, answers.run or "")
    if answers.setup is None:
        answers.setup = dialogue.ask(ASK_SETUP, "--setup", suggested.setup or tools.setup, str)
    skips_virtualenv = tools.setup and ".venv" not in answers.setup and "uv sync" not in answers.setup
    python = "python3" if skips_virtualenv else tools.python
    if python != "python3" and answers.run:
        # A bare `python` would find no dependencies, or worse, an installed copy of the code under test.
        answers.run = re.sub(r"^(python3? |(?=pytest\b))", lambda m: python + (" " if m[1] else " -m "), answers.run)
    settled = "" in (answers.build, suggested.build) or TEST_COMMAND.search(answers.build or "") or interview.runs_tests
    if answers.test is None and not settled:
        answers.test = dialogue.ask(ASK_TEST, "--test", tools.tests.replace(tools.python, python), str)
    if answers.build is None and suggested.build is None and answers.setup == tools.setup and not interview.runs_tests:
        answers.build = tools.build
    in_docker = interview.sandbox == "docker" or (interview.sandbox == "auto" and not shutil.which("bwrap"))
    if answers.image is None and in_docker:
        answers.image = tools.image


def _evaluator_scripts(answers: Answers) -> set[str]:
    """The scripts that time or check. One that is run on inputs, with its output compared, is what gets improved."""
    commands = (answers.test, answers.build, None if answers.cases else answers.run)
    return {name.path for command in commands for name in named_paths(command or "") if name.role == "program"}


def _ask_editable(interview: Interview) -> None:
    answers, repo, dialogue = interview.answers, interview.repo, interview.dialogue
    if not answers.edit:
        likely = [answers.prompt] if answers.prompt else interview.suggested.edit
        # Only a review sees that a test was emptied.
        unreviewed = answers.proposer and WANTS_SPEED.search(answers.goal or "")
        tests = repo.tests() if interview.runs_tests and not unreviewed else []
        likely = likely or repo.sources(_evaluator_scripts(answers)) + tests
        answers.edit = dialogue.ask("Which files may change?", "--edit", joined_words(likely), split_words)
    answers.edit = [repo.pattern(word) for word in answers.edit]
    if answers.off_limits is None:
        answers.off_limits = [
            dialogue.ask("What is off limits? Name files, or say it in words.", "--off-limits", "", str)
        ]
    for limit in filter(str.strip, answers.off_limits):
        for words in ([limit], re.findall(r"[^\s,`]+", limit.replace(" and ", " "))):
            patterns = [repo.pattern(word) for word in words]
            if all(repo.matching(pattern) for pattern in patterns):
                answers.edit += [f"!{pattern}" for pattern in patterns]
                break
        else:
            answers.constraints.append(f"Off limits: {limit.rstrip('.')}.")


# A command's folder of inputs, each of which becomes a fixture.

FIXTURE = '"$FARM_FIXTURE"'
INPUT = re.compile(r"""(["']?)(?<!\$)\{input\}\1""")
OUTPUT = re.compile(r"""(["']?)(?<!\$)\{output\}\1""")


def _ask_inputs(interview: Interview) -> None:
    answers, repo = interview.answers, interview.repo
    run = OUTPUT.sub('"$FARM_OUTPUT/output"', INPUT.sub(FIXTURE, answers.run or ""))

    def inputs(answer: str) -> str:
        path = repo.relative(required(answer))
        pattern = f"{glob.escape(path.rstrip('/'))}/*" if (repo.root / Path(path).expanduser()).is_dir() else path
        if not find(repo.root, pattern):
            raise FarmError(f"There are no inputs in {answer}.")
        return pattern

    given = [*(answers.inputs or []), *filter(None, [answers.cases])]
    if len(given) > 1:
        raise FarmError('A command takes one folder of inputs. Put a glob in quotes, as in --inputs "pages/*.md".')
    if given:
        answers.cases, answers.inputs = inputs(given[0]), None
    elif "FARM_FIXTURE" in run:
        answers.cases = interview.dialogue.ask("Which folder holds the inputs?", "--inputs", None, inputs)
    if answers.cases and "FARM_FIXTURE" not in run:
        run = _with_fixture(run, set(find(repo.root, answers.cases)), repo.root)
    answers.run = run


def _with_fixture(run: str, inputs: set[Path], root: Path) -> str:
    """In the place of the input that the command names, or else as its last argument."""
    for path in (name.path for name in named_paths(run) if root / name.path in inputs):
        spellings = "|".join(map(re.escape, (f'"{path}"', f"'{path}'", f"./{path}", path)))
        return re.sub(rf"(?<![\w/.])(?:{spellings})(?![\w/.])", FIXTURE, run)
    return f"{run} {FIXTURE}"
