"""The gate of a job file, in a trial."""

import pytest
from pydantic import ValidationError

from farm.job.spec import GateSpec
from farm.words import Outcome
from tests.farm.gate.test_arckit import document
from tests.scripted_model import verdict

REPORT = "# Report\n\n## Summary\n\n| Field | Value |\n|-|-|\n| Owner | Ops |\n| Due | |\n\nSee TICKET-12.\n"


@pytest.fixture
def gated(trial):
    """A trial whose `run` writes the repo's folder out/, and says "# Said"."""

    def run(gate, files=(), candidate=()):
        command = 'cp -R out/. "$FARM_OUTPUT"; echo "# Said"'
        keys = {"runner": None, "plugin": None, "verify": None, "run": command, "judge": {}, "gate": gate}
        return trial(lambda request: verdict(request, 10), files or {"out/report.md": REPORT}, candidate, **keys)

    return run


def test_a_pass_goes_on_to_the_judge(gated):
    gate = {"files": ["report.md"], "headings": ["summary"], "fields": ["Owner"], "patterns": [r"TICKET-\d+"]}
    assert gated(gate | {"command": 'grep -q Ops "$FARM_OUTPUT/report.md"'}).score == 10


@pytest.mark.parametrize(
    ("gate", "checks"),
    [
        ({"files": ["report.md", "*.csv"]}, ["files"]),
        ({"headings": ["Risks"], "fields": ["Due"], "patterns": ["^TICKET"]}, ["headings", "fields", "patterns"]),
        ({"command": "false"}, ["command"]),
        ({"preset": "arckit"}, ["path"]),
    ],
)
def test_a_failure_names_its_check_and_skips_the_judge(gated, trial, gate, checks):
    trace = gated(gate)
    assert (trace.outcome, trace.score) == (Outcome.GATE_FAILED, None)
    assert [failure.cause for failure in trace.failures] == checks
    assert not trial.requests


def test_the_reply_is_gated_where_no_document_was_written(gated):
    assert gated({"headings": ["Said"]}, {"out/data.txt": ""}).score == 10


def test_the_template_and_the_command_come_from_the_base_commit(gated):
    name = "out/projects/001-a/ARC-001-REQ-v1.0.md"
    files = {name: document(), "template.md": "## Scope\n", "gate.sh": "exit 1"}
    gate = {"preset": "arckit", "template": "template.md"}
    assert gated(gate, files, {"template.md": "## More\n"}).score == 10
    [failure] = gated(gate, files, {"template.md": "", name: document().replace("## Scope", "")}).failures
    assert (failure.cause, failure.detail.endswith('no section "Scope"')) == ("sections", True)
    assert gated({"command": "sh gate.sh"}, files, {"gate.sh": "exit 0"}).outcome == Outcome.GATE_FAILED


@pytest.mark.parametrize(("gate", "message"), [({}, "checks nothing"), ({"patterns": ["("]}, "no regular expression")])
def test_a_gate_that_cannot_work_is_refused(gate, message):
    with pytest.raises(ValidationError, match=message):
        GateSpec(**gate)


def test_a_gate_alone_scores_a_plugin(trial, cli_env, monkeypatch):
    monkeypatch.setenv("PATH", cli_env["PATH"])
    assert trial("Done.", verify=None, gate={"patterns": ["Done"]}).score == 1
