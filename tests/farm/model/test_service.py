"""What the service's errors mean, checked against the SDK's own list of them."""

import typing

import anthropic
import httpx2
import pytest
from anthropic.types import shared

from farm.errors import FarmError, Outage
from farm.model.service import RateLimited, Rejected, TooLong, classify_error
from tests.scripted_model import Fault
from tests.scripted_providers import ScriptedCompletions

# Of the errors that any endpoint may give, these are about one request. The rest are about the account or the service.
OF_THE_REQUEST = ("RequestBody", "RequestJSON", "UnsupportedCharset")
PASSING = ("CMEKContextUnavailable", "CMEKKeyUnreachable", "RampLimit", "StorageNotReady", "SkillNameTaken")


def class_of(status, kind="invalid_request_error", code=None, message="Said the service."):
    response = httpx2.Response(status, request=httpx2.Request("POST", "http://127.0.0.1/v1/messages"))
    body = {"error": {"type": kind, "message": message, "details": {"error_code": code}}}
    return type(classify_error(anthropic.APIStatusError("", response=response, body=body), "m"))


def test_each_of_the_sdks_shared_errors_is_sorted():
    names = [name.removesuffix("Details") for name in dir(shared) if name.endswith("ErrorDetails")]
    statuses = {}
    for name in filter(None, (name.removesuffix("Error") for name in names)):
        (code,) = typing.get_args(getattr(shared, f"{name}ErrorDetails").model_fields["error_code"].annotation)
        statuses[name] = getattr(shared, f"{name}Error").status_code
        expected = (
            {Rejected, TooLong}
            if name.startswith(OF_THE_REQUEST)
            else {Outage, RateLimited}
            if name.startswith(PASSING)
            else {FarmError}
        )
        assert class_of(statuses[name], code=code) in expected, name
    assert (statuses["OrganizationOnHold"], statuses["ContractSpendLimitReached"]) == (400, 429)


def test_each_type_of_error_inside_a_stream_is_sorted():
    sorted_ = {kind: class_of(200, kind) for kind in typing.get_args(shared.ErrorType)}
    assert {kind: sort for kind, sort in sorted_.items() if sort is not Outage} == {
        "invalid_request_error": Rejected,
        "authentication_error": FarmError,
        "permission_error": FarmError,
        "billing_error": FarmError,
        "rate_limit_error": RateLimited,
    }


def test_a_missing_file_is_one_requests_affair_and_a_missing_model_is_not():
    assert (class_of(404, code="file_expired"), class_of(404)) == (Rejected, FarmError)


def test_a_spent_openai_account_is_not_retried(serve, work):
    server = serve(ScriptedCompletions([Fault(429, code="insufficient_quota")]))
    with pytest.raises(FarmError, match="spend no more"):
        work.ask("openai/local")
    assert len(server.requests) == 1 and work.spent == 0
