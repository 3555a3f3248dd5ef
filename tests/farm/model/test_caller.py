import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from farm.errors import Cancelled, Outage
from farm.store.tables import Reservation
from farm.store.work import outages
from tests.scripted_model import Fault, Reply, text


@pytest.fixture
def delays(work, monkeypatch):
    """What the user is shown each time that the work reports a delay. `told` is set from the first."""
    shown, told, report = [], threading.Event(), work.meter.report_delay
    monkeypatch.setattr("farm.model.caller.SILENCE_SECONDS", 0)
    monkeypatch.setattr(
        work.meter, "report_delay", lambda why: (report(why), shown.append(work.store(outages)), told.set())
    )
    return shown, told


def test_the_user_hears_of_a_silent_server_and_a_cancel_frees_the_slot(model, work, delays, monkeypatch):
    monkeypatch.setattr("farm.model.caller.CANCEL_SECONDS", 0)
    (shown, told), answer = delays, threading.Event()
    model.script = lambda _: answer.wait() and "Late."
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(work.ask)
        told.wait()
        work.cancelled.set()
        assert isinstance(asked.exception(), Cancelled)
    answer.set()
    assert "the model service: no answer" in shown[0][work.job_id]
    assert work.spent > 0 and work.store.rows(Reservation) == []


def test_a_slow_server_is_waited_for(model, work, delays):
    shown, told = delays
    model.script = lambda _: told.wait() and "Late."
    assert work.ask().text == "Late." and len(model.requests) == 1
    assert shown[0] and not shown[-1]


def test_a_call_that_ends_just_after_a_cancel_is_billed_exactly(model, work, monkeypatch):
    monkeypatch.setattr("farm.model.caller.CANCEL_SECONDS", 60)
    model.script = lambda _: work.cancelled.set() or Reply([text("Hi")], usage={"input_tokens": 10, "output_tokens": 3})
    work.ask()
    assert work.spent == pytest.approx((10 * 2 + 3 * 10) / 1e6)


def test_a_cancel_during_a_rate_limit_sends_nothing_more(model, work):
    model.script = lambda _: work.cancelled.set() or Fault(429, 200)
    with pytest.raises(Cancelled):
        work.ask()
    assert len(model.requests) == 1


def test_broken_replies_are_paid_for_and_tried_less_often_than_free_failures(model, work):
    for answer, tries in ((Fault(529), 7), (Reply([text("Half")], None), 3)):
        model.script, model.requests = [answer], []
        with pytest.raises(Outage):
            work.ask()
        assert (len(model.requests), work.spent > 0) == (tries, tries == 3)
