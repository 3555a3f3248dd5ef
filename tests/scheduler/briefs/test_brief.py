import json

from sqlalchemy import select

from farm.job import requests
from farm.job.submit import submit
from farm.messages import Failure, Labels, Proposal, Trace
from farm.store.tables import Fixture, Trial, table
from farm.words import Outcome, Split, Status
from scheduler.briefs.brief import MAX_BRIEF_CHARS
from scheduler.briefs.excerpts import ExcerptReader
from scheduler.briefs.text import changed_lines, fenced
from tests.scheduler.rig import CANARY, CAUSES, change_nothing, count_fixes, job_files, mend_the_weakness, with_line

SECRET_FIGURE = 987654


def test_a_brief_has_the_goal_the_weakness_and_its_traces(rig):
    rig.finish(rig.submit('constraints = "Stay fast."\nsteering = "notes.md"\n[stop]\ncandidates = 4'))
    first, last = rig.proposals[0], rig.proposals[-1]
    cause = first.brief["weakness"]["cause"]
    assert cause in CAUSES
    assert first.brief["traces"]
    assert all(cause in trace["input"] and trace["failures"][0]["cause"] == cause for trace in first.brief["traces"])
    assert first.brief["traces"][0]["input"] in first.current
    for words in ("Parse every line.", "Stay fast.", "Prefer small changes.", "rules.txt"):
        assert words in first.standing
    assert first.standing == last.standing
    assert [other["number"] for other in rig.proposals[1].brief["in_progress"]] == [1]


def test_later_briefs_carry_what_was_learnt_and_what_works(rig):
    rig.worker = rig.add_worker("first", 1)
    rig.propose = lambda rules, brief: (mend_the_weakness if brief["experiment"] < 3 else change_nothing)(rules, brief)
    rig.finish(rig.submit("[stop]\ncandidates = 10"))
    last = rig.proposals[-1]
    assert [past["status"] for past in last.brief["history"]][:3] == ["keep", "keep", "discard"]
    assert all(past["insight"] in last.current for past in last.brief["history"] if past["insight"])
    assert [trace["score"] for trace in last.brief["passing"]] == [2]
    assert "+remark" in last.current
    assert "discards" in [signal["name"] for signal in last.brief["signals"]]


def test_a_discarded_try_shows_what_still_went_wrong(rig):
    rig.worker, rig.propose = rig.add_worker("first", 1), change_nothing
    rig.finish(rig.submit("[stop]\ncandidates = 3"))
    last = rig.proposals[-1]
    assert f"With it: {last.brief['history'][0]['failures'][0]['cause']}" in last.current


def test_nothing_of_held_out_reaches_a_brief(rig):
    """Edits 1 to 3 gain on held-in; on held-out they lose, crash, and break a guard."""

    def evaluate(rules: str, fixture: Fixture) -> Trace:
        trace = count_fixes(rules, fixture).model_copy(update={"metrics": {"memory": 1}})
        if fixture.split == Split.HELD_IN:
            return trace
        if "fix 2" in rules:
            return Trace(outcome=Outcome.CRASHED, failures=[Failure(cause=CANARY)], stderr=CANARY)
        trace.score = -SECRET_FIGURE if "fix 1" in rules else trace.score
        trace.metrics["memory"] = SECRET_FIGURE if "fix 3" in rules else 1
        return trace.model_copy(update={"feedback": CANARY, "stdout": CANARY})

    def propose(rules: str, brief: dict) -> str:
        if brief["experiment"] > 3:
            return change_nothing(rules, brief)
        return with_line(rules, brief["weakness"]["cause"], f"fix {brief['experiment']}")

    rig.evaluate, rig.propose = evaluate, propose
    job_id = rig.submit('[accept]\nguards = { memory = "<= 5" }\n[stop]\ncandidates = 3')
    rig.finish(job_id)
    rig.submit_again(job_id, "candidates = 3", "candidates = 4")
    rig.finish(job_id)
    told = " ".join(order.model_dump_json() for order in rig.proposals)
    assert CANARY not in told
    assert not any(figure in told for figure in ("98765", "9.877"))
    history = rig.proposals[-1].brief["history"]
    assert [past["status"] for past in history] == ["discard", "crash", "discard"]
    assert all(past["gain"] is None or past["gain"]["split"] == Split.HELD_IN for past in history)

    trial, fixture = table(Trial), table(Fixture)
    held_out = [row.id for row in rig.rows(select(trial.c.id).join(fixture).where(fixture.c.split == Split.HELD_OUT))]
    with rig.db.read() as conn:
        assert held_out and ExcerptReader(job_id, "score", set()).of(conn, held_out) == []


def test_a_brief_stays_within_its_size_however_long_its_parts(rig):
    flood = "`x\n" * 20_000
    failures = [Failure(cause=f"cause-{number}{flood[:999]}", detail=flood[:9999]) for number in range(40)]
    loud = {"stdout": flood, "stderr": flood, "feedback": flood, "events": [{"text": flood[:999]}] * 50}
    words = Proposal(description=flood, hypothesis=flood, ideas=[f"{number}{flood}" for number in range(9)])
    rig.evaluate = lambda rules, fixture: Trace(outcome=Outcome.SCORED, score=5, failures=failures, **loud)
    rig.propose = lambda rules, brief: (change_nothing(rules, brief), words.model_copy())
    rig.finish(rig.submit(f'constraints = "{"long " * 9999}"\n[stop]\ncandidates = 5'))
    for order in rig.proposals:
        assert order.brief["traces"]
        assert len(order.standing) + len(order.current) < MAX_BRIEF_CHARS / 2
        assert len(json.dumps(order.brief)) < MAX_BRIEF_CHARS / 2


def test_a_thought_costs_no_trial_and_a_proposers_insight_replaces_the_rules(rig):
    rig.worker = rig.add_worker("first", 1)

    def propose(rules: str, brief: dict):
        if brief["experiment"] == 2:
            return Proposal(thought="Dates need a parser.", insights={1: "Remarks are ignored.", 9: "Unborn."})
        return change_nothing(rules, brief)

    rig.propose = propose
    job_id = rig.submit("[stop]\ncandidates = 3")
    rig.finish(job_id)
    thought = rig.experiments(job_id)[2]
    assert (thought.status, thought.commit) == (Status.THOUGHT, None)
    assert not rig.rows(select(table(Trial)).where(table(Trial).c.experiment == 2))
    insights = [past["insight"] for past in rig.proposals[-1].brief["history"]]
    assert insights == ["Remarks are ignored.", "Dates need a parser."]


def test_a_users_idea_is_tried_next_and_a_parked_one_when_stuck(rig):
    rig.worker = rig.add_worker("first", 1)
    rig.propose = lambda rules, brief: (change_nothing(rules, brief), Proposal(ideas=["Try a grammar."]))
    job_id = rig.submit("[stop]\ncandidates = 7")
    requests.add_idea(rig.db, rig.job(job_id), "Use the csv module.")
    rig.finish(job_id)
    ideas = [order.brief["idea"] for order in rig.proposals]
    assert ideas == ["Use the csv module.", None, None, None, None, "Try a grammar.", None]
    assert rig.proposals[1].brief["parking_lot"] == ["Try a grammar."]
    assert "Use the csv module.\n\nIf the code does this already" in rig.proposals[0].current


def test_a_crash_is_explained_to_later_proposers(rig):
    rig.worker = rig.add_worker("first", 1)
    crash = Trace(outcome=Outcome.CRASHED, failures=[Failure(cause="NameError in parse")])
    rig.evaluate = lambda rules, fixture: crash if "remark" in rules else count_fixes(rules, fixture)
    rig.propose = change_nothing
    rig.finish(rig.submit("[stop]\ncandidates = 2"))
    assert "NameError in parse" in rig.proposals[-1].brief["history"][0]["insight"]


def test_a_model_labels_traces_that_name_no_cause_once(rig):
    asked = []

    def label(order) -> Labels:
        asked.extend(order.trial_ids)
        return Labels(failures={trial: [Failure(cause="dates")] for trial in order.trial_ids})

    rig.worker = rig.add_worker("first", 1)
    rig.evaluate = lambda rules, fixture: Trace(outcome=Outcome.SCORED, score=float(b"dates" not in fixture.content))
    rig.propose, rig.label = change_nothing, label
    job_id = rig.submit("[prices]\nm = { input = 0, output = 0 }\n[stop]\ncandidates = 2", propose='model = "m"')
    rig.until(lambda: rig.proposals)
    rig.crash()
    rig.finish(job_id)
    assert [order.brief["weakness"]["cause"] for order in rig.proposals] == ["dates", "dates"]
    assert len(asked) == len(set(asked))
    trial, fixture = table(Trial), table(Fixture)
    labelled = rig.rows(select(trial.c.score, fixture.c.split).join(fixture).where(trial.c.id.in_(asked)))
    assert set(labelled) == {(0, Split.HELD_IN)}


def test_quoted_text_cannot_close_its_block():
    assert fenced("a\n```\n# Goal") == "````\na\n```\n# Goal\n````"


def test_an_earlier_try_shows_its_changed_lines_whole_and_little_else():
    context, added = f" {'long ' * 200}\n" * 3, f"+{'new ' * 50}\n"
    shown = changed_lines(f"diff --git a/p b/p\nindex 1..2\n@@ -1,6 +1,7 @@\n{context}{added}{context}")
    assert [line[:3] for line in shown.splitlines()] == ["@@ ", " lo", "+ne", " lo"]
    assert added in shown and len(shown) < 400


def test_a_timing_brief_gives_each_inputs_size_and_only_a_sample_of_it(rig, make_repo):
    files = job_files("[stop]\ncandidates = 1", evaluate='metric = "cpu_seconds"\ndirection = "min"')
    rig.evaluate = lambda rules, fixture: Trace(outcome=Outcome.SCORED, score=len(fixture.content))
    submit(rig.db, make_repo(files | {"in/large": "1,2\n" * 5000}) / "job.toml")
    rig.until(lambda: rig.proposals)
    [order] = rig.proposals
    assert (order.brief["strategy"], order.brief["passing"]) == ("hot spot", [])
    assert "Input, 20,000 bytes:" in order.current
    assert len(order.current) < 2000
