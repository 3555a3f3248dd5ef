import pytest

from farm.errors import FarmError, Outage
from farm.model.completions import blocks_of
from tests.farm.model.conftest import serve as serve
from tests.scripted_model import Fault, Reply, ScriptedModel, call, text, verdict
from tests.scripted_providers import ScriptedBedrock, ScriptedCompletions, ScriptedVertex

TABLE = {"cases.csv": "Text,Label\nWin money,spam\nLunch at one?,ham\nFree pills,spam\nSee you,ham\n"}
PROMPT = '[evaluate]\nrunner = "prompt"\n[fixtures]\nheld_in = "cases.csv"\n'
LABELLED = PROMPT + 'expected = "Label"\n'


def test_fault_answers_in_the_input(slot, model):
    with pytest.raises(FarmError, match="expected"):
        slot(PROMPT, TABLE)
    job, model.script = slot(LABELLED, TABLE), "Spam."
    right, wrong = job.trial(0), job.trial(1)
    assert [request.text for request in model.requests] == ["Be brief.\n\nWin money", "Be brief.\n\nLunch at one?"]
    assert (right.score, wrong.score, wrong.failures[0].cause) == (1, 0, "answers «spam» instead of «ham»")
    assert right.cost_usd + wrong.cost_usd == pytest.approx(job.spent) and job.spent > 0


def test_a_cut_off_answer_is_wrong_and_a_broken_one_is_no_verdict(slot, model):
    job, model.script = slot(LABELLED, TABLE), [Reply([text("spam")], "max_tokens"), Reply([text("spam")], None)]
    trace = job.trial()
    assert trace.score == 0 and "max_tokens" in trace.failures[0].cause
    with pytest.raises(Outage):
        job.trial()


def test_a_prompt_that_is_too_long_crashes(slot, model):
    model.script = [Fault(400, message="prompt is too long: 2000000 tokens")]
    trace = slot(LABELLED, TABLE).trial()
    assert trace.score is None and trace.failures[0].cause == "the prompt is too long"


def test_only_the_jobs_own_time_limit_holds(slot, model):
    model.script = "spam"
    assert slot(LABELLED, TABLE).trial(timeout=1e-6).score == 1
    assert slot(LABELLED.replace("[fixtures]", "timeout = 1e-6\n[fixtures]"), TABLE).trial().outcome == "timed-out"


def test_verify_can_score_the_reply(slot, model):
    model.script = "0.75"
    settings = PROMPT.replace("[fixtures]", 'verify = "cat $FARM_OUTPUT/stdout"\n[fixtures]')
    assert slot(settings, {"cases.csv": "Text\nHello\nBye\n"}).trial().score == 0.75


@pytest.mark.parametrize("verify", ["", 'verify = "echo score: 1"'])
@pytest.mark.parametrize("metric", ["cost_usd", "input_tokens", "output_tokens"])
def test_a_saving_is_the_metric_and_the_score_guards_it(slot, model, metric, verify):
    model.script = [Reply([text("spam")], usage={"input_tokens": 7, "cache_read_input_tokens": 90, "output_tokens": 3})]
    job = slot(LABELLED.replace("[fixtures]", f'metric = "{metric}"\n{verify}\n[fixtures]'), TABLE)
    trace = job.trial()
    assert trace.score == pytest.approx({"cost_usd": job.spent, "input_tokens": 97, "output_tokens": 3}[metric])
    assert (trace.metrics["score"], trace.events) == (1, [])
    assert job.context().spec.accept.guards == {"score": ">= baseline"}


@pytest.mark.parametrize(
    "keys", ['metric = "macro_f1"\ndirection = "max"', 'metric = "cpu_seconds"', '[accept.guards]\nbanana = "> 0"']
)
def test_a_number_that_no_trial_gives_is_refused_before_any_call(slot, keys):
    with pytest.raises(FarmError, match="the prompt runner gives no"):
        slot(LABELLED.replace("[fixtures]", f"{keys}\n[fixtures]"), TABLE)


def test_a_guard_needs_its_metric(slot, model):
    model.script = "spam"
    trace = slot(LABELLED + '[accept.guards]\ncost_usd = "<= 1"\naccuracy = ">= baseline"\n', TABLE).trial()
    assert (trace.metrics["cost_usd"], trace.metrics["accuracy"]) == (trace.cost_usd, 1)
    trace = slot('[evaluate]\nrun = "echo 1"\n[accept.guards]\nsize = "<= 1"\n').trial()
    assert (trace.score, trace.failures[0].cause) == (None, "nothing gave a size")


def test_a_filled_prompt_with_an_image_reaches_the_model(slot, model):
    files = {"cases.csv": "Photo,Part,Label\na.png,roof,red\n", "a.png": b"\x89PNG\r\n\x1a\n\0"}
    model.script = "red"
    assert slot(LABELLED, files | {"prompt.md": "Name the {{part}}'s colour."}).trial().score == 1
    image, words = model.requests[0].body["messages"][0]["content"]
    assert (image["source"]["media_type"], words["text"]) == ("image/png", "Name the roof's colour.")


def test_a_judge_sees_the_image_too(slot, model):
    model.script = lambda request: verdict(request, 8) if request.role == "judge" else "A red roof."
    files = {"cases.csv": "Photo\na.png\n", "a.png": b"\x89PNG\r\n\x1a\n\0"}
    assert slot(PROMPT + "[evaluate.judge]\n", files).trial().score == 8
    assert [request.body["messages"][0]["content"][0]["type"] for request in model.requests] == ["image", "image"]


def test_a_list_that_may_hold_accepted_answers_is_not_scored_until_the_job_says(slot, model):
    files, model.script = {"cases.csv": 'Text,Label\nThe Big Apple,"[""New York"", ""NYC""]"\n'}, "NYC"
    with pytest.raises(FarmError, match='set lists = "any"'):
        slot(LABELLED, files).trial()
    assert slot(LABELLED + '[evaluate.prompt]\nlists = "any"\n', files).trial().score == 1


CHAT = """modelParameters: {temperature: 0.5}
messages:
  - {role: system, content: Sort mail.}
  - {role: user, content: Cheap watches}
  - {role: assistant, content: spam}
  - {role: user, content: "Mail: {{text}}"}
"""


@pytest.mark.parametrize(("setting", "temperature"), [("", 0.5), ("temperature = 0", 0)])
@pytest.mark.parametrize(
    ("scripted", "name", "version"),
    [
        (ScriptedModel, "m", "2023-06-01"),
        (ScriptedCompletions, "openai/m", None),
        (ScriptedBedrock, "bedrock/m", "bedrock-2023-05-31"),
        (ScriptedVertex, "vertex/m", "vertex-2023-10-16"),
    ],
)
def test_a_chat_file_reaches_the_model_as_turns_at_its_temperature(
    slot, serve, tmp_path, scripted, name, version, setting, temperature
):
    server = serve(scripted(tmp_path, "spam") if scripted is ScriptedVertex else scripted("spam"))
    settings = f'[evaluate.prompt]\nmodel = "{name}"\n{setting}\n[prices]\n"{name}" = {{ input = 1, output = 1 }}'
    assert slot(LABELLED + settings, TABLE | {"chat.yml": CHAT}, edit=["chat.yml"]).trial().score == 1
    (request,) = server.requests
    system = [{"role": "system", "content": request.body["system"]}] if version else []
    sent = [(turn["role"], blocks_of(turn["content"])[0]["text"]) for turn in system + request.body["messages"]]
    assert sent == [
        ("system", "Sort mail."),
        ("user", "Cheap watches"),
        ("assistant", "spam"),
        ("user", "Mail: Win money"),
    ]
    assert request.body["temperature"] == temperature
    assert request.body.get("anthropic_version", request.headers.get("anthropic-version")) == version


def test_a_candidate_that_spoils_its_chat_file_crashes_and_a_refused_baseline_stops_the_job(slot, model):
    job = slot(LABELLED, TABLE | {"chat.yml": CHAT}, edit=["chat.yml"])
    refusal = Fault(400, message="temperature is deprecated for this model")
    for old, new, cause in [("messages:", "messages", "is malformed"), ("0.5", "0.7", "refused the prompt")]:
        model.script = [[call("replace", path="chat.yml", old=old, new=new), call("finish")]]
        commit, model.script = job.propose().commit, [refusal]
        assert cause in job.trial(commit=commit).failures[0].cause
    with pytest.raises(FarmError, match="temperature is deprecated"):
        job.trial()
