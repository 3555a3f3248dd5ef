import pytest

from farm.errors import FarmError
from farm.git.trees import Entry, write_blob, write_tree
from farm.job.requests import HELD_BACK, add_approval
from farm.job.spec import JobSpec
from farm.messages import ReviewOrder
from farm.model.roles import review_model
from farm.store.jobs import get_job, set_state
from farm.store.tables import Experiment, Request, table
from farm.words import JobState, Origin, Status
from tests.scripted_model import Reply, call
from workers.process.tasks import perform

JOB = """
[fixtures]
held_in = "in/*"
held_out = "out/*"
[evaluate]
run = 'sh code.sh "$FARM_FIXTURE"'
same_output = true
metric = "cpu_seconds"
"""
FILES = {"code.sh": 'cat "$1"\n', "in/a": "short\n", "out/b": "canary\n"}
LIMITED = 'head -c 10 "$1"\n'
CLEAN = call("report", suspicion="")


@pytest.fixture
def job(slot):
    return slot(JOB, FILES, edit=["code.sh"])


def change(job, text):
    root, mirror = job.job.root_commit, job.mirror
    mirror.ensure(root)
    entry = Entry("code.sh", "100644", write_blob(mirror.path, text.encode()))
    return mirror.commit_tree(write_tree(mirror.path, [entry], root), root, "Change")


def review(job, text):
    return perform(job.context(), ReviewOrder(parent=job.job.root_commit, commit=change(job, text), description="Less"))


@pytest.mark.parametrize("given", [{"fixture": "longer than ten\n"}, {"script": "seq 9 > f; sh code.sh f"}])
def test_a_real_difference_joins_the_checks_of_later_candidates(job, model, given):
    assert job.trial(commit=change(job, LIMITED)).score is not None
    model.script = [call("read", path="code.sh"), call("report", suspicion="", inputs=[{"fixture": "ok"}, given])]
    found = review(job, LIMITED)
    assert "of stdout" in found.difference and not found.suspicion and found.cost_usd == pytest.approx(job.spent)
    assert '+head -c 10 "$1"' in model.requests[0].text and "short" in model.requests[0].text
    assert model.requests[1].last == LIMITED and "canary" not in model.requests[1].text
    later = job.trial(commit=change(job, 'head -c 12 "$1"\n'))
    assert later.failures[0].cause == "behaves differently on an input from a review"
    assert job.trial(commit=change(job, 'cat < "$1"\n')).score is not None


def test_a_wrong_guess_an_unsteady_script_and_a_misfit_input_show_nothing(job, model, tmp_path):
    unsteady = f"echo >> '{tmp_path}/n'; wc -l < '{tmp_path}/n'"
    inputs = [{"fixture": "ok"}, {"script": unsteady}, {"fixture": {"../x": "longer than ten"}}, {}]
    model.script = [call("report", suspicion="None.", inputs=inputs)]
    found = review(job, LIMITED)
    assert (found.difference, found.suspicion) == ("", "")


def test_a_job_that_is_meant_to_change_results_runs_no_input(slot, model):
    model.script = [call("report", suspicion="It prints\nits own score.", inputs=[{"script": "cat code.sh"}])]
    found = review(slot(files=FILES, edit=["code.sh"]), LIMITED)
    assert (found.difference, found.suspicion) == ("", "It prints its own score.")


@pytest.mark.parametrize("reply", ["Looks fine.", Reply([CLEAN], "max_tokens"), call("report", inputs=3)])
def test_a_change_that_was_not_reviewed_is_not_clean(job, model, reply):
    model.script = [reply]
    assert "could not be reviewed" in review(job, LIMITED).suspicion


def test_past_its_share_of_the_money_a_review_is_one_call(slot, model):
    job, model.script = slot(JOB + "[review]\nshare = 1e-9", FILES, edit=["code.sh"]), [CLEAN]
    review(job, LIMITED)
    review(job, "true")
    assert [request.tools for request in model.requests] == [["report", "read", "search"], ["report"]]


@pytest.mark.parametrize(
    ("settings", "reviewer"),
    [
        ({"propose": {"model": "a"}}, "a"),
        ({"review": {"enabled": False}}, None),
        ({"propose": {"command": "true"}}, None),
        ({"propose": {"command": "true"}, "review": {"model": "b"}}, "b"),
        ({"evaluate": {"runner": "prompt"}}, None),
        ({"evaluate": {"runner": "prompt", "judge": {}}, "propose": {"model": "a"}}, "a"),
    ],
)
def test_who_reviews(settings, reviewer):
    spec = {"name": "a", "goal": "b", "edit": "c", "evaluate": {"run": "d"}} | settings
    assert review_model(JobSpec.model_validate(spec)) == reviewer


def test_an_approval_is_filed_and_reopens_the_job(job, db):
    with db.write() as conn:
        row = {"job_id": job.job.id, "origin": Origin.PROPOSAL, "commit": "c", "created_at": 0}
        for number, reason in ((1, f"{HELD_BACK} It caches."), (2, "It showed no gain.")):
            experiment = Experiment(**row, number=number, status=Status.DISCARD, reason=reason)
            conn.execute(table(Experiment).insert(), experiment.model_dump(exclude={"id"}))
        set_state(conn, job.job.id, JobState.COMPLETE)
    for number, why in ((2, "not held back"), (3, "no experiment 3")):
        with pytest.raises(FarmError, match=why):
            add_approval(db, job.job, number)
    add_approval(db, job.job, 1)
    with db.read() as conn:
        assert [(row.kind, row.experiment) for row in conn.execute(table(Request).select())] == [("approve", 1)]
        assert get_job(conn, job.job.id).state == JobState.RUNNING
