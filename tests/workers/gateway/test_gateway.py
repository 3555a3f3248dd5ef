import json
import shlex
import shutil
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from farm.errors import FarmError, Outage, OverBudget
from tests.scripted_model import KEY, Fault, Reply, call, text
from tests.scripted_providers import ScriptedCompletions
from tests.workers.conftest import SCORE
from workers import gateway
from workers.gateway.relay import Relay

FILES = {"client.py": Path(__file__).with_name("client.py").read_text()}
PRICED = '[prices]\n"openai/m" = { input = 1, output = 10 }'


def client(**options):
    return f"python3 client.py {shlex.quote(json.dumps(options))}"


def calling(slot, command, settings="", **more):
    return slot(f"[evaluate]\nrun = {json.dumps(command)}\ngateway = true\n{settings}", FILES, **more)


@pytest.fixture(params=["none", "bwrap", "docker"])
def sandbox(request):
    """The sandbox's name, and what a job needs for it."""
    if request.param == "docker":
        return "docker", f'[sandbox]\nimage = "{request.getfixturevalue("docker_image")}"\n'
    if request.param == "bwrap":
        request.getfixturevalue("bwrap")
    return request.param, ""


def test_reaches_the_model_without_the_key(slot, model, sandbox):
    job = calling(slot, f"env; {client()}; {client(stream=True)}", sandbox[1], sandbox=sandbox[0])
    model.script = [Reply([text("Hello")], usage={"input_tokens": 1000, "output_tokens": 50})]
    trace = job.trial()
    assert trace.score == 1 and '"text": "Hello"' in trace.stdout and "event: message_stop" in trace.stdout
    assert "ANTHROPIC_API_KEY=farm-gateway" in trace.stdout and KEY not in trace.model_dump_json()
    assert trace.cost_usd == pytest.approx(2 * (1000 * 2 + 50 * 10) / 1e6) == job.spent
    assert all(r.headers["anthropic-beta"] == "some-beta" and r.path.endswith("beta=true") for r in model.requests)


def test_is_absent_unless_asked_for(slot, model):
    assert "ANTHROPIC" not in slot('[evaluate]\nrun = "env; echo 1"').trial().stdout


@pytest.mark.parametrize(("setting", "there"), [("", True), ("gateway = false", False)])
def test_a_command_proposer_has_it_where_the_worker_has_a_key(slot, model, setting, there):
    job = slot(f'{SCORE}[propose]\ncommand = "env > prompt.md"\n{setting}')
    seen = job.mirror.read(job.propose().commit, "prompt.md").decode()
    assert ("ANTHROPIC_BASE_URL=http://127.0.0.1" in seen) == there and KEY not in seen


@pytest.mark.parametrize("interpreter", ["perl", "python3", None])
def test_needs_perl_or_python(slot, model, tmp_path, interpreter):
    python = Path(shutil.which("python3", path="/usr/bin") or shutil.which("python3"))
    for name in filter(None, ("sh", interpreter)):
        (tmp_path / name).symlink_to(python if name == "python3" else shutil.which(name))
    job, model.script = slot(files=FILES), "long " * 50_000
    context, command = job.context(), f"{client().replace('python3', str(python))} > reply; read x; exit $x"
    with job.provider.workspace(context, job.job.root_commit) as ws:
        arguments = {"timeout": 60, "env": {"PATH": str(tmp_path)}, "stdin": b"7\n"}
        if interpreter is None:
            with pytest.raises(FarmError, match="perl or python3"):
                gateway.run(context, ws, command, **arguments)
        else:
            assert gateway.run(context, ws, command, **arguments)[0].exit == 7
            assert (ws.path / "reply").read_text().count("long") == 50_000


def test_streams_and_pays_for_a_reply_that_its_client_left(slot, model, monkeypatch):
    monkeypatch.setattr("farm.model.caller.CANCEL_SECONDS", 60)
    released, close = threading.Event(), Relay.close
    monkeypatch.setattr(Relay, "close", lambda relay: (close(relay), released.set()))
    model.script = [Reply([text("x" * 3000), text("Second")], pause=released.wait)]
    job = calling(slot, client(stream=True, until="content_block_stop"))
    trace = job.trial()
    assert trace.score == 1 and trace.stdout.count("x" * 1500) == 2
    assert trace.cost_usd == pytest.approx(job.spent) and job.spent >= 1000 * 10 / 1e6


@pytest.mark.parametrize(
    ("options", "answer"),
    [
        ({"path": "/v1/files"}, "404"),
        ({"path": "/v1/messages/../files"}, "404"),
        ({"path": "/v1/messages/batches"}, "404"),
        ({"key": "guess"}, "401"),
        ({"max_tokens": -5}, "max_tokens"),
        ({"temperature": float("nan")}, "not JSON"),
        ({"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}, "network = true"),
        ({"path": "/v1/messages/count_tokens"}, "input_tokens"),
    ],
)
def test_only_priced_messages_are_sent_on(slot, model, options, answer):
    trace = calling(slot, client(**options)).trial()
    assert answer in trace.stdout and not model.requests and trace.cost_usd == 0


def test_a_bad_request_is_the_commands_own_affair(slot, model):
    model.script = [Fault(400, message=f"Odd field, {KEY}.")]
    trace = calling(slot, client()).trial()
    assert trace.stdout.startswith("400") and "Odd field, [key]." in trace.stdout


def test_the_command_sees_no_rate_limit_or_overload(slot, model):
    model.script = [Fault(429, 0.2), Fault(529), Reply([text("Lost")], overload_after=2), "Hello"]
    trace = calling(slot, client(stream=True)).trial()
    assert trace.stdout.count("event: message_start") == 1 and "error" not in trace.stdout
    assert model.requests[1].at - model.requests[0].at >= 0.2


@pytest.mark.parametrize(
    ("answer", "raised"),
    [(Fault(401), FarmError), (Fault(529), Outage), (Reply([text("Half")], overload_after=4), Outage)],
)
def test_a_failed_service_gives_no_score_even_on_exit_0(slot, model, answer, raised):
    model.script = [answer]
    with pytest.raises(raised):
        calling(slot, client(stream=True)).trial()


def test_a_broken_stream_that_the_command_makes_good_is_scored(slot, model):
    model.script = [Reply([text("Half")], None), "Whole"]
    assert calling(slot, f"{client(stream=True)}; {client()}").trial().score == 1


def test_stops_at_the_cap(slot, model):
    with pytest.raises(OverBudget):
        calling(slot, client(max_tokens=128_000), "[stop]\nusd = 0.03").trial()
    assert not model.requests


def test_lowers_max_tokens_to_fit_the_cap_but_scores_no_reply_that_this_cut_off(slot, model):
    job = calling(slot, client(max_tokens=128_000, stream=True), "[stop]\nusd = 0.5")
    model.script = ["Whole", Reply([text("Half")], "max_tokens")]
    assert job.trial().score == 1 and model.requests[0].body["max_tokens"] == 32_000
    with pytest.raises(OverBudget):
        job.trial()


def test_a_time_out_under_a_rate_limit_is_no_crash_and_leaves_no_call_behind(slot, model, monkeypatch):
    job, model.script = slot(files=FILES), [Fault(429, 200)]
    context, before = job.context(), set(threading.enumerate())
    with job.provider.workspace(context, job.job.root_commit) as ws:
        cool_down, run = context.meter.cool_down, ws.run
        monkeypatch.setattr(
            context.meter, "cool_down", lambda seconds: (cool_down(seconds), (ws.path / "limited").touch())
        )
        monkeypatch.setattr(ws, "run", lambda *given, **named: replace(run(*given, **named), timed_out=True))
        with pytest.raises(Outage):
            gateway.run(context, ws, f"{client()} & until [ -e limited ]; do sleep 0.1; done; sleep 1.5", timeout=20)
    assert not [thread for thread in set(threading.enumerate()) - before if not thread.daemon]
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("options", "fault", "why"),
    [
        ({}, Fault(400, message="You have reached your specified API usage limits."), "spend no more"),
        ({}, Fault(429, code="contract_spend_limit_reached"), "spend no more"),
        ({}, Fault(400, code="organization_on_hold"), "organization_on_hold"),
        ({}, Fault(404), "does not know the model"),
        ({"model": "mystery"}, None, "No price is known"),
    ],
)
def test_the_job_stops_where_no_call_can_pass(slot, model, options, fault, why):
    model.script = [fault]
    with pytest.raises(FarmError, match=why):
        calling(slot, f"{client(**options)}; {client()}").trial()
    assert len(model.requests) == bool(fault)


@pytest.fixture
def completions(monkeypatch):
    with ScriptedCompletions("Hello") as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


def test_the_openai_sdk_reaches_its_model_without_the_key(slot, completions):
    script = """
import openai
def ask(**more):
    return openai.OpenAI().chat.completions.create(model="m", messages=[{"role": "user", "content": "Hi"}], **more)
streamed = "".join(chunk.choices[0].delta.content or "" for chunk in ask(stream=True, max_tokens=9))
print(ask().choices[0].message.content, streamed)
print("score: 1")
"""
    job = calling(slot, f"env; {sys.executable} -c {shlex.quote(script)}", PRICED)
    trace = job.trial()
    assert "Hello Hello" in trace.stdout and KEY not in trace.model_dump_json()
    assert trace.cost_usd == pytest.approx(job.spent) == pytest.approx(2 * (1000 + 50 * 10) / 1e6)
    assert [request.body.get("max_completion_tokens") for request in completions.requests] == [None, 16_000]


def test_a_client_of_the_messages_api_reaches_an_openai_model(slot, completions):
    command = f"{client(model='openai/m')}; {client(model='openai/m', stream=True)}"
    trace = calling(slot, command, PRICED).trial()
    assert '"text": "Hello"' in trace.stdout and "event: message_stop" in trace.stdout
    assert trace.cost_usd == pytest.approx(2 * (1000 + 50 * 10) / 1e6)


def test_a_key_that_the_job_brings_is_left_alone(slot, completions):
    job = calling(slot, "env; echo 1", '[sandbox]\nenv = ["OPENAI_API_KEY"]', allow_env=["OPENAI_API_KEY"])
    assert f"OPENAI_API_KEY={KEY}" in (seen := job.trial().stdout) and "OPENAI_BASE_URL" not in seen


@pytest.mark.parametrize("name", ["claude-sonnet-5-6", "openai/m"])
def test_a_coding_agent_as_proposer(slot, model, completions, claude_cli, bwrap, monkeypatch, name):
    monkeypatch.setenv("PATH", f"{Path(claude_cli).parent}:/usr/bin:/bin")
    command = f"{Path(claude_cli).name} -p --model {name} --permission-mode acceptEdits --output-format json"
    job = slot(f"{SCORE}[propose]\ncommand = {json.dumps(command)}\ntimeout = 120\n{PRICED}", sandbox="bwrap")
    path = f"{job.job.repo}/prompt.md"
    turns = [
        call("Read", file_path=path),
        call("Edit", file_path=path, old_string="brief", new_string="kind"),
        "Be kind",
    ]
    server = completions if name.startswith("openai/") else model
    server.script = lambda request: (
        turns[request.turn] if "Edit" in str(request.body.get("tools")) else "Side question."
    )
    proposal = job.propose(current="# Weakness\nToo curt.")
    assert (proposal.refusal, proposal.description) == ("", "Be kind")
    assert job.mirror.read(proposal.commit, "prompt.md") == b"Be kind.\n"
    assert any("Too curt." in request.text for request in server.requests)
    assert proposal.cost_usd == pytest.approx(job.spent) and job.spent > 0


def test_the_tokens_of_a_commands_calls_can_be_its_metric(slot, model):
    trace = calling(slot, f"{client()}; {client()}; echo; echo score: 1", 'metric = "input_tokens"').trial()
    assert (trace.score, trace.metrics["score"]) == (model.billed("input_tokens"), 1) and trace.score > 0
