import typing

import pytest
from anthropic.types.beta import BetaUsage
from anthropic.types.beta.beta_iterations_usage import BetaIterationsUsageItem

from farm.job.spec import Price
from farm.model.prices import EXTRA_ITERATIONS, Bill, Usage, cost

SONNET = "claude-sonnet-5-6"  # $2 in and $10 out; Opus costs twice that
START = {"type": "message_start", "message": {"usage": {"input_tokens": 1000, "output_tokens": 1}}}
WORDS = {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "word " * 20}}


def priced(**reported):
    return cost(SONNET, Usage().updated({"input_tokens": 1000, "output_tokens": 100} | reported), {}) * 1e6


@pytest.fixture
def clock(monkeypatch):
    now = [0]
    monkeypatch.setattr("farm.model.prices.time", type("Clock", (), {"monotonic": lambda: now[0]}))
    return now


def started(**request):
    bill = Bill({"model": SONNET, "max_tokens": 100_000, "messages": []} | request, {})
    bill.start()
    return bill


def test_every_field_of_the_sdks_usage_is_priced_or_known_to_be_free():
    read = {*Usage.model_fields, "cache_creation", "server_tool_use"}
    assert BetaUsage.model_fields.keys() - read == {"fallback_credit", "output_tokens_details"}
    iterations = typing.get_args(typing.get_args(BetaIterationsUsageItem)[0])
    kinds = {typing.get_args(iteration.model_fields["type"].annotation)[0] for iteration in iterations}
    assert kinds == {"message", "fallback_message", *EXTRA_ITERATIONS}


def test_listed_prices_cover_caching_and_searches():
    reported = {"input_tokens": 1000, "output_tokens": 100, "cache_read_input_tokens": 20_000, "speed": None}
    reported |= {"cache_creation_input_tokens": 3000, "cache_creation": {"ephemeral_1h_input_tokens": 1000}}
    usage = Usage.model_validate(reported | {"server_tool_use": {"web_search_requests": 2}})
    by_hand = (1000 * 2 + 100 * 10 + 20_000 * 0.1 + 2000 * 2.5 + 1000 * 4) / 1e6 + 2 * 0.01
    assert cost(SONNET, usage, {}) == pytest.approx(by_hand)
    own = {SONNET: Price(input=1, output=3, cache_read=0.5)}
    assert cost(SONNET, usage, own) == pytest.approx((1000 + 300 + 10_000 + 3000) / 1e6)


def test_a_region_and_every_iteration_are_paid_for():
    counts, opus = {"input_tokens": 1000, "output_tokens": 100}, {"model": "claude-opus-5-6"}
    reply = counts | {"type": "message", "model": None}
    assert priced() == priced(iterations=[reply], inference_geo="global") == pytest.approx(3000)
    assert priced(inference_geo="us") == pytest.approx(3300)
    assert priced(iterations=[counts | {"type": "compaction"}, reply]) == pytest.approx(6000)
    assert priced(iterations=[reply, counts | opus | {"type": "advisor_message"}]) == pytest.approx(9000)
    assert priced(iterations=[reply, counts | opus | {"type": "fallback_message"}]) == pytest.approx(9000)


def test_a_stream_that_breaks_counts_the_time_of_its_hidden_thinking(clock):
    bill = started()
    bill.record(START)
    clock[0] = 120
    assert bill.usd == pytest.approx((1000 * 2 + 60_000 * 10) / 1e6)
    clock[0] = 3600
    assert bill.usd == pytest.approx((1000 * 2 + 100_000 * 10) / 1e6)
    bill.record({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 70}})
    assert bill.usd == pytest.approx((1000 * 2 + 70 * 10) / 1e6)


def test_a_stream_that_breaks_counts_its_text_by_length(clock):
    bill = started()
    bill.record(START)
    for clock[0] in range(100):
        bill.record(WORDS)
    assert bill.usd == pytest.approx((1000 * 2 + 5000 * 10) / 1e6)


def test_a_server_that_reports_no_usage_is_still_paid_for(clock):
    bill = started(messages="x" * 3000)
    bill.record({"choices": [{"message": {"content": "y" * 900}, "finish_reason": "stop"}]})
    assert (1000 * 2 + 450 * 10) / 1e6 <= bill.usd <= bill.ceiling


def test_the_ceiling_follows_a_pictures_tokens_and_the_number_of_answers():
    picture = {"type": "image", "source": {"type": "base64", "data": "A" * 4_000_000}}
    assert 0.01 < started(max_tokens=1, messages=[{"content": [picture]}]).ceiling < 0.03
    assert started(n=3).ceiling > 3
