import json

import pytest

from farm.errors import FarmError, Outage
from farm.model import completions
from farm.model.completions import message_of
from farm.model.service import Rejected
from tests.farm.model.conftest import HELLO
from tests.scripted_model import KEY, Fault, Reply, call, text, thinking
from tests.scripted_providers import ScriptedBedrock, ScriptedCompletions, ScriptedVertex
from tests.workers.conftest import SCORE

LOCAL = '[prices]\n"openai/local" = { input = 1, output = 10, cache_read = 0.5 }\n'
CALL_USD = (600 * 1 + 400 * 0.5 + 50 * 10) / 1e6
PICTURE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}


def test_chat_completions_carry_turns_and_pictures(serve, work):
    server = serve(ScriptedCompletions([[thinking("Hm, whiskers."), text("A cat.")]]))
    turns = [("user", "Hi"), ("assistant", "Yes?"), ("user", [PICTURE, text("What is it?")])]
    request = {
        "system": [text("Be brief.") | {"cache_control": {"type": "ephemeral"}}],
        "messages": [{"role": role, "content": content} for role, content in turns],
    }
    reply, (sent,) = work.ask("openai/local", request, max_tokens=70, effort="low"), server.requests
    assert (reply.text, reply.problem, reply.usage["output_tokens"]) == ("A cat.", None, 50)
    assert (sent.path, sent.headers["authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert (sent.model, sent.body["max_tokens"], sent.body["reasoning_effort"]) == ("local", 70, "low")
    shown = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}, text("What is it?")]
    expected = [("system", "Be brief."), *turns[:2], ("user", shown)]
    assert [(message["role"], message["content"]) for message in sent.body["messages"]] == expected
    assert work.spent == pytest.approx(CALL_USD)


def test_an_openai_model_proposes_with_tools(serve, slot):
    edits = [call("replace", path="prompt.md", old="brief", new="kind"), call("search", pattern="Be")]
    server = serve(ScriptedCompletions([edits, call("finish", description="Be kind")]))
    job = slot(f'{SCORE}[propose]\nmodel = "openai/local"\n{LOCAL}')
    proposal = job.propose()
    assert job.mirror.read(proposal.commit, "prompt.md") == b"Be kind.\n"
    assert proposal.cost_usd == pytest.approx(job.spent) == pytest.approx(2 * CALL_USD)
    *_, asked, first, second = server.requests[1].body["messages"]
    assert [json.loads(made["function"]["arguments"]) for made in asked["tool_calls"]] == [e["input"] for e in edits]
    assert [(each["role"], each["tool_call_id"]) for each in (first, second)] == [("tool", e["id"]) for e in edits]


def test_an_openai_model_runs_the_prompt_and_judges_it(serve, slot):
    finding = {"dimension": "tone", "quote": "Good day", "criticism": "Stiff.", "score": 6}
    server = serve(ScriptedCompletions(["Good day.", call("verdict", findings=[finding])]))
    parts = 'prompt = { model = "openai/local" }\njudge = { model = "openai/local", rubric = { tone = 1 } }\n'
    trace = slot(f'[evaluate]\nrunner = "prompt"\n{parts}{LOCAL}').trial()
    assert (trace.score, trace.cost_usd) == (6, pytest.approx(2 * CALL_USD))
    assert server.requests[1].body["tools"][0]["function"]["name"] == "verdict"


def test_a_model_that_wants_max_completion_tokens_gets_it_at_its_listed_price(serve, work):
    refusal = Fault(400, message="Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    server = serve(ScriptedCompletions(lambda request: refusal if "max_tokens" in request.body else "Hi"))
    assert [work.ask("openai/gpt-5", max_tokens=70).text for _ in range(2)] == ["Hi", "Hi"]
    assert [request.body.get("max_completion_tokens") for request in server.requests] == [None, 70, 70]
    assert work.spent == pytest.approx(2 * (600 * 1.25 + 400 * 0.125 + 50 * 10) / 1e6)


@pytest.mark.parametrize("stop_reason", ["max_tokens", "refusal"])
def test_an_unfinished_completion_has_a_flaw(serve, work, stop_reason):
    serve(ScriptedCompletions([Reply([text("Half")], stop_reason)]))
    assert work.ask("openai/local").stop_reason == stop_reason


def test_calls_that_share_an_index_stay_apart_and_keep_their_signature():
    signed = {"extra_content": {"google": {"thought_signature": "s"}}}
    pieces = [{"index": 0, "id": name, "function": {"name": name, "arguments": "{}"}} | signed for name in "ab"]
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 100}
    chunk = {"choices": [{"delta": {"tool_calls": pieces}, "finish_reason": "stop"}], "usage": usage}
    message = message_of(completions.as_events([chunk], "m"))
    assert (message["stop_reason"], message["usage"]["output_tokens"]) == ("tool_use", 90)
    (back,) = completions.to_chat_request({"model": "m", "messages": [message]})["messages"]
    assert [(made["id"], made["extra_content"]) for made in back["tool_calls"]] == [(n, *signed.values()) for n in "ab"]


def test_what_chat_completions_cannot_carry_is_refused_unpaid(serve, work):
    server = serve(ScriptedCompletions())
    with pytest.raises(Rejected, match="search_result"):
        work.ask("openai/local", {"messages": [{"role": "user", "content": [{"type": "search_result"}]}]})
    assert not server.requests and work.spent == 0


def test_bedrock(serve, work):
    server = serve(ScriptedBedrock([[text("Hi"), call("look", at="me")]]))
    reply = work.ask("bedrock/eu.anthropic.claude-sonnet-5-6", HELLO | {"cache_control": {"type": "ephemeral"}})
    (sent,) = server.requests
    assert (reply.text, reply.calls([])[0].input) == ("Hi", {"at": "me"})
    assert sent.path == "/model/eu.anthropic.claude-sonnet-5-6/invoke-with-response-stream"
    assert sent.headers["authorization"].startswith("AWS4-HMAC-SHA256 Credential=dummy-id/")
    assert "cache_control" in sent.body["messages"][0]["content"][0] and "cache_control" not in sent.body
    assert work.spent == pytest.approx(1.1 * (1000 * 2 + 50 * 10) / 1e6)


def test_vertex(serve, work, tmp_path):
    server = serve(ScriptedVertex(tmp_path, "Hi"))
    assert work.ask("vertex/claude-sonnet-5-6").text == "Hi"
    (sent,) = server.requests
    assert sent.path.endswith(
        "trials/locations/europe-west1/publishers/anthropic/models/claude-sonnet-5-6:streamRawPredict"
    )
    assert sent.headers["authorization"] == f"Bearer {KEY}"
    assert work.spent == pytest.approx(1.1 * (1000 * 2 + 50 * 10) / 1e6)


@pytest.mark.parametrize("name", ["openai/local", "bedrock/anthropic.claude-sonnet-5-6", "vertex/claude-sonnet-5-6"])
def test_every_provider_is_retried_and_refused_alike(serve, work, tmp_path, name):
    kinds = {"openai": ScriptedCompletions, "bedrock": ScriptedBedrock, "vertex": lambda: ScriptedVertex(tmp_path)}
    server = serve(kinds[name.partition("/")[0]]())
    server.script = [Fault(429), Fault(503), Reply([text("Half")], None), "Whole"]
    assert work.ask(name).text == "Whole"
    for fault, error, words in [
        (Fault(403, message=f"Not {KEY[:8]}."), FarmError, "refused the worker's key .403.: Not scripted"),
        (Fault(404), FarmError, "does not know the model"),
        (Fault(500), Outage, "Scripted fault"),
    ]:
        server.script = [fault]
        with pytest.raises(error, match=words):
            work.ask(name)


def test_an_openai_model_needs_a_key_or_a_server(work):
    with pytest.raises(FarmError, match=r"OPENAI_API_KEY.*OPENAI_BASE_URL"):
        work.ask("openai/local")
