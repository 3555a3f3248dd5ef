import json

import pytest

from farm.errors import FarmError
from farm.init.answers import Answers
from farm.init.ask_table import ask_table
from farm.init.interview import Dialogue, Interview
from farm.init.repo_files import RepoFiles


@pytest.fixture
def settle(make_repo):
    def run(row, prompt="Answer.", files=(), **given):
        repo = make_repo({"prompt.md": prompt, "t.json": json.dumps([row(n) for n in range(12)])} | dict(files))
        answers = Answers(prompt="prompt.md", cases="t.json", **given)
        interview = Interview(RepoFiles(repo), Dialogue(asking=False), "none", answers)
        ask_table(interview)
        return interview.answers

    return run


@pytest.mark.parametrize(
    ("row", "prompt", "expected", "inputs"),
    [
        (lambda n: {"id": n, "sum": f"{n}+1", "solution": "Add.", "answer": n + 1}, "", "answer", ["sum"]),
        (lambda n: {"text": f"t{n}", "label": n % 2, "label_text": "ab"[n % 2]}, "", "label_text", ["text"]),
        (lambda n: {"text": f"t{n}", "source": n % 5, "label": n % 2}, "Sort {{text}}", "label", ["text"]),
        (lambda n: {"text": f"t{n}", "tone": "dry", "label": n % 2}, "Be {{tone}}", "label", ["text", "tone"]),
    ],
)
def test_the_model_gets_what_it_needs_and_never_the_answer(settle, row, prompt, expected, inputs):
    job = settle(row, prompt)
    assert (job.expected, job.inputs) == (expected, inputs)


@pytest.mark.parametrize(
    ("answer", "prompt", "match", "lists"),
    [
        (lambda n: f"Two make {2 * n}.\n#### {2 * n}", "", "contains", None),
        (lambda n: n * n, "", "contains", None),
        (lambda n: n % 2, "", None, None),
        (lambda n: [f"Port {n}", f"Port {n} Town"], "", None, "any"),
        (lambda n: [f"Ann {n}", f"Bob {n}"], "List the people.", None, "whole"),
        (lambda n: ["ab"[n % 2], "xyz"[n % 3]], "", None, "whole"),
    ],
)
def test_the_answers_say_how_replies_are_matched(settle, answer, prompt, match, lists):
    job = settle(lambda n: {"question": f"q{n}", "ideal": answer(n)}, prompt)
    assert (job.match, job.lists) == (match, lists)


def test_a_column_that_is_not_there(settle):
    with pytest.raises(FarmError, match='has no column "Team"'):
        settle(lambda n: {"a": n, "b": n}, expected="Team")


def test_files_that_quote_held_out_rows_are_hidden(settle):
    texts = [f"This is the long question number {n}." for n in range(12)]
    job = settle(lambda n: {"text": texts[n], "label": n % 2}, files={"raw.txt": "\n".join(texts), "README": "Hello"})
    assert job.hide == ["/raw.txt"]
