import pytest

from farm.model.chat import Reply
from tests.scripted_model import text


@pytest.mark.parametrize(
    ("written", "answer"),
    [
        ("<think>\nMaybe 6? No.\n</think>\n\n7", "7"),
        (" <think>a</think><think>b</think> 7", "7"),
        ("The template opened it.\n</think>\n7", "7"),
        ("<think>It never ends", ""),
        ("Reason in\n<think>\nand\n</think>\ntags.", "Reason in\n<think>\nand\n</think>\ntags."),
        ("<think>a</think>Close it with </think>.", "Close it with </think>."),
    ],
)
def test_thinking_is_set_aside(written, answer):
    reply = Reply("end_turn", [text(written)])
    assert (reply.text, bool(reply.problem)) == (answer, not answer)


def test_a_call_that_was_only_thought_of_is_not_made():
    assert Reply("end_turn", [text('<think>{"name": "delete"}</think>{"name": "finish"}')]).calls(["delete"]) == []
