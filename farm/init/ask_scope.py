"""The first questions: the goal, what is run, and what may change."""

import glob
import re
import shutil
from collections import Counter
from pathlib import Path

from farm.errors import FarmError
from farm.init.answers import Answers
from farm.init.baseline import WANTS_SPEED
from farm.init.interview import Interview, joined_words, required, split_words
from farm.init.suggest import TABLES, for_goal, suggestions, toolchain
from farm.job import limits
from farm.job.fixtures.content import as_text
from farm.job.fixtures.files import find
from farm.job.fixtures.formats import Row, column_key, read_rows
from farm.job.fixtures.grading import accepted_answers, classes_among, is_number, list_items
from farm.job.fixtures.load import load_fixtures
from farm.job.fixtures.prompt import VARIABLE
from farm.job.fixtures.table import ANSWER_NAMES, columns_of, is_table, leaking_columns
from farm.job.leaks import quoting_fixtures
from farm.job.scope import literal
from farm.job.shell import TEST_COMMAND, named_paths
from farm.job.spec import EvaluateSpec, FixturesSpec, JobSpec

PROMPT_FILE = re.compile(r".+\.(md|txt|prompt|json|jsonl|ya?ml|toml)", re.IGNORECASE)
ASK_SETUP = "What installs its dependencies?"
ASK_TEST = "Which tests must each candidate pass?"


def ask_subject(interview: Interview) -> None:
    job, talk = interview.job, interview.talk
    found = [
        other for other in suggestions(interview.repo) if other.prompt or job.run or not (job.cases or job.expected)
    ]
    job.prompt = job.prompt and interview.repo.relative(job.prompt)
    if not job.goal:
        likely = _hint(found, job) if job.run or job.prompt else next(iter(found), Answers())
        job.goal = talk.ask("What is the goal?", "--goal", likely.goal, required)
    if not (job.run or job.prompt):
        _ask_way(interview, [other.run or other.prompt or "" for other in for_goal(found, job.goal)])
    interview.hint = hint = _hint(found, job)
    job.steering, job.mounts, job.gpus, job.network = hint.steering, hint.mounts, hint.gpus, hint.network
    if job.prompt:
        ask_cases(interview)
    else:
        ask_inputs(interview)
        _ask_commands(interview)
    _ask_scope(interview)


def _hint(found: list[Answers], job: Answers) -> Answers:
    """The suggestion that runs the same thing, or the same script in another way."""
    for other in found:
        if (other.run, other.prompt) == (job.run, job.prompt) or set(other.edit or []) & set((job.run or "").split()):
            return other
    return Answers()


def _ask_way(interview: Interview, ways: list[str]) -> None:
    job, repo, talk = interview.job, interview.repo, interview.talk
    if talk.asking and len(ways) > 1:
        talk.say("This repo could be measured by:" + "".join(f"\n  {way}" for way in ways))
    question = "How is it measured? Give a command, or a prompt file to run on a table of cases."
    way = talk.ask(question, "--run or --prompt", next(iter(ways), None), required)
    if PROMPT_FILE.fullmatch(way) and repo.relative(way) in repo.files:
        job.prompt = repo.relative(way)
    elif job.cases or job.expected:
        raise FarmError(f"--cases and --expected go with a prompt file, and git tracks none called {way}.")
    else:
        job.run = re.sub(r"^`([^`]+)`$", r"\1", way)


def _ask_commands(interview: Interview) -> None:
    job, hint, talk = interview.job, interview.hint, interview.talk
    tools = toolchain(interview.repo, job.run or "")
    if job.setup is None:
        job.setup = talk.ask(ASK_SETUP, "--setup", hint.setup or tools.setup, str)
    python = "python3" if tools.setup and ".venv" not in job.setup and "uv sync" not in job.setup else tools.python
    if python != "python3" and job.run:
        # A bare `python` would find no dependencies, or worse, an installed copy of the code under test.
        job.run = re.sub(r"^(python3? |(?=pytest\b))", lambda m: python + (" " if m[1] else " -m "), job.run)
    settled = "" in (job.build, hint.build) or TEST_COMMAND.search(job.build or "") or interview.runs_tests
    if job.test is None and not settled:
        job.test = talk.ask(ASK_TEST, "--test", tools.tests.replace(tools.python, python), str)
    if job.build is None and hint.build is None and job.setup == tools.setup and not interview.runs_tests:
        job.build = tools.build
    in_docker = interview.sandbox == "docker" or (interview.sandbox == "auto" and not shutil.which("bwrap"))
    if job.image is None and in_docker:
        job.image = tools.image


def _measuring(job: Answers) -> set[str]:
    """The scripts that time or check. One that is run on inputs, with its output compared, is the subject itself."""
    commands = (job.test, job.build, None if job.cases else job.run)
    return {name.path for command in commands for name in named_paths(command or "") if name.role == "program"}


def _ask_scope(interview: Interview) -> None:
    job, repo, talk = interview.job, interview.repo, interview.talk
    if not job.edit:
        likely = [job.prompt] if job.prompt else interview.hint.edit
        unwatched = job.proposer and WANTS_SPEED.search(job.goal or "")  # only a review sees that a test was emptied
        tests = repo.tests() if interview.runs_tests and not unwatched else []
        likely = likely or repo.sources(_measuring(job)) + tests
        job.edit = talk.ask("Which files may change?", "--edit", joined_words(likely), split_words)
    job.edit = [repo.pattern(word) for word in job.edit]
    if job.off_limits is None:
        job.off_limits = [talk.ask("What is off limits? Name files, or say it in words.", "--off-limits", "", str)]
    for limit in filter(str.strip, job.off_limits):
        for words in ([limit], re.findall(r"[^\s,`]+", limit.replace(" and ", " "))):
            patterns = [repo.pattern(word) for word in words]
            if all(repo.matching(pattern) for pattern in patterns):
                job.edit += [f"!{pattern}" for pattern in patterns]
                break
        else:
            job.constraints.append(f"Off limits: {limit.rstrip('.')}.")


# A command's folder of inputs, each of which becomes a fixture.

FIXTURE = '"$FARM_FIXTURE"'
INPUT = re.compile(r"""(["']?)(?<!\$)\{input\}\1""")
OUTPUT = re.compile(r"""(["']?)(?<!\$)\{output\}\1""")


def ask_inputs(interview: Interview) -> None:
    job, repo = interview.job, interview.repo
    run = OUTPUT.sub('"$FARM_OUTPUT/output"', INPUT.sub(FIXTURE, job.run or ""))

    def inputs(answer: str) -> str:
        path = repo.relative(required(answer))
        pattern = f"{glob.escape(path.rstrip('/'))}/*" if (repo.root / Path(path).expanduser()).is_dir() else path
        if not find(repo.root, pattern):
            raise FarmError(f"There are no inputs in {answer}.")
        return pattern

    given = [*(job.inputs or []), *filter(None, [job.cases])]
    if len(given) > 1:
        raise FarmError('A command takes one folder of inputs. Put a glob in quotes, as in --inputs "pages/*.md".')
    if given:
        job.cases, job.inputs = inputs(given[0]), None
    elif "FARM_FIXTURE" in run:
        job.cases = interview.talk.ask("Which folder holds the inputs?", "--inputs", None, inputs)
    if job.cases and "FARM_FIXTURE" not in run:
        run = _with_fixture(run, set(find(repo.root, job.cases)), repo.root)
    job.run = run


def _with_fixture(run: str, inputs: set[Path], root: Path) -> str:
    """In the place of the input that the command names, or else as its last argument."""
    for path in (name.path for name in named_paths(run) if root / name.path in inputs):
        spellings = "|".join(map(re.escape, (f'"{path}"', f"'{path}'", f"./{path}", path)))
        return re.sub(rf"(?<![\w/.])(?:{spellings})(?![\w/.])", FIXTURE, run)
    return f"{run} {FIXTURE}"


# The questions about a prompt's table of cases.

PLACEHOLDER = re.compile(r"(?<!\{)\{ *(\w+) *\}")  # as Python's `format` takes it
NO_INPUT = re.compile(r"\b(id|idx|index|notes?|split|reasoning|predicted|prediction)\b")
ASKS_FOR_A_LIST = re.compile(r"\b(json|list|array|all|every)\b", re.IGNORECASE)


def ask_cases(interview: Interview) -> None:
    job, repo, talk = interview.job, interview.repo, interview.talk

    def table(answer: str) -> str:
        path = repo.relative(required(answer))
        if not is_table(repo.root / Path(path).expanduser(), or_json=True):
            raise FarmError(f"{answer} is no CSV, TSV, JSON, JSON Lines, Excel or Parquet file.")
        return path

    likely = interview.hint.cases or next(iter(repo.matching(*TABLES)), None)
    job.cases = table(job.cases) if job.cases else talk.ask("Which table holds the cases?", "--cases", likely, table)
    rows = [row for _, row in read_rows(repo.root / Path(job.cases).expanduser(), job.cases, job.expected)]
    prompt = repo.text(job.prompt or "")
    answer = _ask_columns(interview, rows, prompt)
    _ask_match(interview, Counter(as_text(row.get(answer)) for row in rows), prompt)
    _hide_copies(interview, job.cases, answer)

    sent = set(map(column_key, job.inputs or []))
    for blank in VARIABLE.finditer(prompt):
        if column_key(blank[1]) not in sent:
            talk.say(f"{blank[0]} in the prompt names no input column, so it is sent as it is.")
    for blank in PLACEHOLDER.finditer(prompt):
        if column_key(blank[1]) in sent:
            talk.say(f"{blank[0]} in the prompt is sent as it is. Write {{{blank[0]}}} to have it filled from the row.")


def _ask_columns(interview: Interview, rows: list[Row], prompt: str) -> str:
    """Gives the answer's column."""
    job, talk = interview.job, interview.talk
    columns = {column_key(name): name for name in columns_of(rows)}
    names = ", ".join(columns.values())[:200]

    def column(answer: str) -> str:
        if column_key(answer) not in columns:
            raise FarmError(f'{job.cases} has no column "{answer}". It has: {names}.')
        return columns[column_key(answer)]

    if job.expected is None:
        question = f"Which column holds the right answer ({names})?"
        job.expected = talk.ask(question, "--expected", _likely_answer(columns), column)
    answer = column(job.expected)
    others = [name for name in columns.values() if name != answer]
    if job.inputs is None and len(others) > 1:
        likely = joined_words(_likely_inputs(rows, others, answer, prompt))
        question = "Which columns does the model get?"
        job.inputs = talk.ask(question, "--inputs", likely, lambda words: [*map(column, split_words(words))])
    job.inputs = job.inputs or others
    return answer


def _likely_answer(columns: dict[str, str]) -> str | None:
    """Where a class has a code and a name, as in `label` and `label_text`, a model knows only the name."""
    named = [key for key in columns if key in ANSWER_NAMES | {"ideal"}]
    named += [key for key in columns if ANSWER_NAMES & set(key.split())]
    if not named:
        return [*columns.values()][-1] if len(columns) == 2 else None
    return next(columns[key] for key in (f"{named[0]} text", f"{named[0]} name", named[0]) if key in columns)


def _likely_inputs(rows: list[Row], columns: list[str], answer: str, prompt: str) -> list[str]:
    """The columns that the prompt names, if they tell the rows apart. Or else all but ids and leaks."""
    blanks = set(map(column_key, VARIABLE.findall(prompt) + PLACEHOLDER.findall(prompt)))
    named = [name for name in columns if column_key(name) in blanks]
    if named and 2 * len({as_text([row.get(name) for name in named]) for row in rows}) > len(rows):
        return named
    unfit = {*leaking_columns(rows, columns, answer), *(name for name in columns if NO_INPUT.search(column_key(name)))}
    return [name for name in columns if name in named or name not in unfit]


def _ask_match(interview: Interview, answers: Counter[str], prompt: str) -> None:
    job, talk = interview.job, interview.talk

    def kind_of_list(answer: str) -> str:
        if answer.lower() not in ("any", "whole"):
            raise ValueError("Answer any or whole.")
        return answer.lower()

    if items := Counter(item for answer in answers for item in set(list_items(answer))):
        tags = items.total() >= 2 * len(items)  # other words for one answer seldom turn up in the list of another
        likely = "whole" if tags or ASKS_FOR_A_LIST.search(prompt) else "any"
        question = "The answers are lists. Is any item right, or only the whole list (any, whole)?"
        job.lists = talk.ask(question, "evaluate.prompt.lists", likely, kind_of_list)
        talk.say(f"A reply is right if it is {'any item of the' if job.lists == 'any' else 'the whole JSON'} list.")
    results = {answer: accepted_answers(answer)[0] for answer in answers}
    worked = any(result != answer.strip() for answer, result in results.items())
    if worked or (all(map(is_number, results.values())) and not classes_among(answers.items())):
        job.match = "contains"
        talk.say("A reply may show its working: its final answer is what counts.")


def _hide_copies(interview: Interview, table: str, answer: str) -> None:
    """A prompt's trial reads no other file, so those that quote held-out rows can go at no loss."""
    job, repo = interview.job, interview.repo
    fixtures = FixturesSpec(all=table, expected=answer, inputs=job.inputs or [])
    spec = JobSpec(name="init", goal="", edit=[], fixtures=fixtures, evaluate=EvaluateSpec(runner="prompt"))
    files = ((name, repo.root / name) for name in repo.files if name not in (table, job.prompt))
    contents = (
        (name, file.read_bytes()) for name, file in files if file.is_file() and file.stat().st_size <= limits.REPO_BYTES
    )
    if copies := quoting_fixtures(load_fixtures(spec, [repo.root], lambda _: None).members, contents):
        job.hide = [literal(name) for name in copies]
        interview.talk.say(f"The proposer will not see these, as they quote held-out rows: {', '.join(copies)[:500]}")
