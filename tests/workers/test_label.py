import pytest
from sqlmodel import Session

from farm.messages import LabelOrder
from farm.store.tables import Trial, Work
from tests.scripted_model import Reply, call
from tests.workers.conftest import SCORE
from workers.label import MOST_CHARACTERS, run_labels

SPLITS = SCORE + '[fixtures]\nheld_in = "in/*"\nheld_out = "out/*"'


@pytest.fixture
def job(slot):
    """Trials 1 and 2 are held in, and trial 3 is held out."""
    job = slot(SPLITS, {"in/a": "not bad", "in/b": "fine", "out/c": "canary"})
    same = {"job_id": job.job.id, "purpose": "baseline"}
    with job.db.write() as conn, Session(conn) as session:
        session.add(Work(id=1, title="", order={}, state="done", **same))
        session.flush()
        for number, fixture in enumerate([*job.fixtures(), *job.fixtures("held_out")], 1):
            texts = {"commit": "", "host": "", "feedback": "", "stderr": "", "stdout": "x" * 1_000_000}
            figures = {"seed": 1, "score": 0, "seconds": 0, "cost_usd": 0, "finished_at": 0}
            lists = {"metrics": {}, "failures": [], "events": []}
            session.add(
                Trial(id=number, work_id=1, fixture_id=fixture.id, outcome="scored", **same | texts | figures | lists)
            )
        session.flush()
    return job


def test_names_causes_in_held_in_traces_alone(job, model):
    said = [(1, "Ignores negation."), (1, "ignores negation"), (2, "Too\nlong"), (3, "peeks"), (9, "invented")]
    model.script = [call("label", labels=[{"trial": trial, "cause": cause} for trial, cause in said])]
    labels = run_labels(job.context(), LabelOrder(trial_ids=[1, 2, 3], known_causes=["ignores negation"]))
    causes = {trial: [failure.cause for failure in failures] for trial, failures in labels.failures.items()}
    assert causes == {1: ["ignores negation"], 2: ["Too long"]} and labels.cost_usd == pytest.approx(job.spent)
    seen = model.requests[0].text
    assert "not bad" in seen and "- ignores negation" in seen and "canary" not in seen and len(seen) < MOST_CHARACTERS


@pytest.mark.parametrize(
    "answer",
    ["No idea.", call("label", labels=3), Reply([call("label", labels=[{"trial": 1, "cause": "a"}])], "max_tokens")],
)
def test_a_useless_reply_labels_nothing(job, model, answer):
    model.script = [answer]
    labels = run_labels(job.context(), LabelOrder(trial_ids=[1], known_causes=[]))
    assert labels.failures == {} and labels.cost_usd > 0
