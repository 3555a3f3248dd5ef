"""The questions about a prompt's table of cases."""

import re
from collections import Counter
from pathlib import Path

from farm.errors import FarmError
from farm.init.interview import Interview, joined_words, required, split_words
from farm.init.suggest import TABLES
from farm.job import limits
from farm.job.checks.quotes import quoting_fixtures
from farm.job.fixtures.answers import accepted_answers, is_number, list_items
from farm.job.fixtures.content import as_text
from farm.job.fixtures.formats import Row, column_key, read_rows
from farm.job.fixtures.grading import classes_among
from farm.job.fixtures.load import load_fixtures
from farm.job.fixtures.prompt import VARIABLE
from farm.job.fixtures.table import ANSWER_NAMES, columns_of, is_table, leaking_columns
from farm.job.scope import literal
from farm.job.spec import EvaluateSpec, FixturesSpec, JobSpec

PLACEHOLDER = re.compile(r"(?<!\{)\{ *(\w+) *\}")  # as Python's `format` takes it
NO_INPUT = re.compile(r"\b(id|idx|index|notes?|split|reasoning|predicted|prediction)\b")
ASKS_FOR_A_LIST = re.compile(r"\b(json|list|array|all|every)\b", re.IGNORECASE)


def ask_table(interview: Interview) -> None:
    answers, repo, dialogue = interview.answers, interview.repo, interview.dialogue

    def table(answer: str) -> str:
        path = repo.relative(required(answer))
        if not is_table(repo.root / Path(path).expanduser(), or_json=True):
            raise FarmError(f"{answer} is no CSV, TSV, JSON, JSON Lines, Excel or Parquet file.")
        return path

    likely = interview.suggested.cases or next(iter(repo.matching(*TABLES)), None)
    question = "Which table holds the cases?"
    answers.cases = table(answers.cases) if answers.cases else dialogue.ask(question, "--cases", likely, table)
    rows = [row for _, row in read_rows(repo.root / Path(answers.cases).expanduser(), answers.cases, answers.expected)]
    prompt = repo.text(answers.prompt or "")
    answer = _ask_columns(interview, rows, prompt)
    _ask_match(interview, Counter(as_text(row.get(answer)) for row in rows), prompt)
    _hide_copies(interview, answers.cases, answer)

    sent = set(map(column_key, answers.inputs or []))
    for variable in VARIABLE.finditer(prompt):
        if column_key(variable[1]) not in sent:
            dialogue.say(f"{variable[0]} in the prompt names no input column, so it is sent as it is.")
    for variable in PLACEHOLDER.finditer(prompt):
        if column_key(variable[1]) in sent:
            dialogue.say(
                f"{variable[0]} in the prompt is sent as it is. Write {{{variable[0]}}} to have it filled from the row."
            )


def _ask_columns(interview: Interview, rows: list[Row], prompt: str) -> str:
    """Gives the answer's column."""
    answers, dialogue = interview.answers, interview.dialogue
    columns = {column_key(name): name for name in columns_of(rows)}
    names = ", ".join(columns.values())[:200]

    def column(answer: str) -> str:
        if column_key(answer) not in columns:
            raise FarmError(f'{answers.cases} has no column "{answer}". It has: {names}.')
        return columns[column_key(answer)]

    if answers.expected is None:
        question = f"Which column holds the right answer ({names})?"
        answers.expected = dialogue.ask(question, "--expected", _likely_answer(columns), column)
    answer = column(answers.expected)
    others = [name for name in columns.values() if name != answer]
    if answers.inputs is None and len(others) > 1:
        likely = joined_words(_likely_inputs(rows, others, answer, prompt))
        question = "Which columns does the model get?"
        answers.inputs = dialogue.ask(question, "--inputs", likely, lambda words: [*map(column, split_words(words))])
    answers.inputs = answers.inputs or others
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
    variables = set(map(column_key, VARIABLE.findall(prompt) + PLACEHOLDER.findall(prompt)))
    named = [name for name in columns if column_key(name) in variables]
    if named and 2 * len({as_text([row.get(name) for name in named]) for row in rows}) > len(rows):
        return named
    unfit = {*leaking_columns(rows, columns, answer), *(name for name in columns if NO_INPUT.search(column_key(name)))}
    return [name for name in columns if name in named or name not in unfit]


def _ask_match(interview: Interview, counts: Counter[str], prompt: str) -> None:
    answers, dialogue = interview.answers, interview.dialogue

    def kind_of_list(answer: str) -> str:
        if answer.lower() not in ("any", "whole"):
            raise ValueError("Answer any or whole.")
        return answer.lower()

    if items := Counter(item for answer in counts for item in set(list_items(answer))):
        tags = items.total() >= 2 * len(items)  # other words for one answer seldom turn up in the list of another
        likely = "whole" if tags or ASKS_FOR_A_LIST.search(prompt) else "any"
        question = "The answers are lists. Is any item right, or only the whole list (any, whole)?"
        answers.lists = dialogue.ask(question, "evaluate.prompt.lists", likely, kind_of_list)
        dialogue.say(
            f"A reply is right if it is {'any item of the' if answers.lists == 'any' else 'the whole JSON'} list."
        )
    results = {answer: accepted_answers(answer)[0] for answer in counts}
    worked = any(result != answer.strip() for answer, result in results.items())
    if worked or (all(map(is_number, results.values())) and not classes_among(counts.items())):
        answers.match = "contains"
        dialogue.say("A reply may show its working: its final answer is what counts.")


def _hide_copies(interview: Interview, table: str, answer: str) -> None:
    """A prompt's trial reads no other file, so those that quote held-out rows can go at no loss."""
    answers, repo = interview.answers, interview.repo
    fixtures = FixturesSpec(all=table, expected=answer, inputs=answers.inputs or [])
    spec = JobSpec(name="init", goal="", edit=[], fixtures=fixtures, evaluate=EvaluateSpec(runner="prompt"))
    files = ((name, repo.root / name) for name in repo.files if name not in (table, answers.prompt))
    contents = (
        (name, file.read_bytes()) for name, file in files if file.is_file() and file.stat().st_size <= limits.REPO_BYTES
    )
    if copies := quoting_fixtures(load_fixtures(spec, [repo.root], lambda _: None).members, contents):
        answers.hide = [literal(name) for name in copies]
        interview.dialogue.say(
            f"The proposer will not see these, as they quote held-out rows: {', '.join(copies)[:500]}"
        )
