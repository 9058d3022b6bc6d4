"""What providers say, in their own words, and what each means."""

import re

import orjson
import pytest

from polar_async.errors import ModelStopped, Retryable, Throttled
from polar_async.models.protocol import faults
from polar_async.models.protocol.wordings import TABLES, finish_of


def said(message="", **fields):
    return {"message": message, **fields}


ERRORS = {
    faults.SaysSpent: [
        (429, said("You exceeded your current quota", type="insufficient_quota")),
        (429, said(code="credit_balance_exhausted")),
        (429, said(details={"error_code": "enforced_spend_limit_reached"})),
        (429, said(code="organization_usage_limit_exceeded")),
        (429, said("Your prepayment credits are depleted.", status="RESOURCE_EXHAUSTED")),
        (429, said(details=[{"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}])),
        (429, said("Rate limit reached on tokens per day (TPD): Limit 100000")),
        (429, said("Rate limit exceeded: free-models-per-day.")),
        (200, said(code="insufficient_quota")),
    ],
    ModelStopped: [
        (422, said(type="budget_exceeded")),
        (400, said(code="billing_hard_limit_reached")),
        (400, said("You have reached your specified API usage limits.")),
        (400, said("Your credit balance is too low to access the Anthropic API.")),
        (403, said("Key limit exceeded (total limit).")),
    ],
    faults.Looped: [(500, said("prediction aborted, token repeat limit reached"))],
    faults.KeyRefused: [
        (400, said("API key not valid. Please pass a valid API key.", details=[{"reason": "API_KEY_INVALID"}])),
        (403, said("invalid x-api-key")),
    ],
    faults.Filtered: [
        (400, said(code="content_filter")),
        (400, said("Output blocked by content filtering policy")),
        (400, said("litellm.ContentPolicyViolationError: refused")),
        (403, said("Input was flagged", metadata={"reasons": ["harassment"], "flagged_input": "insufficient_quota"})),
    ],
    faults.RanOut: [(400, said("Could not finish the message because max_tokens was reached."))],
    faults.CoolingDown: [
        (429, said("No deployments available for selected model, Try again in 30 seconds.")),
    ],
    faults.QueueFull: [
        (503, said("The engine is currently busy and cannot accept new requests.")),
        (503, said("The request queue is full.")),
        (503, said("server busy, please try again.  maximum pending requests exceeded")),
    ],
    faults.Rejected: [
        (429, said("Request too large for gpt-5 on tokens per min (TPM)")),
        (400, said("Your input exceeds the window.", code="context_length_exceeded")),
        (400, said("This model's maximum context length is 4096 tokens.")),
        (400, said("prompt is too long: 201000 tokens > 200000 maximum")),
        (400, said("The input token count exceeds the maximum number of tokens allowed.")),
        (400, said(type="exceed_context_size_error")),
        (500, said("the input length exceeds the context length")),
        (400, said("litellm.ContextWindowExceededError")),
        (404, said("This model is only supported in v1/responses and not in v1/chat/completions.")),
        (404, said("This is not a chat model and thus not supported in the v1/chat/completions endpoint.")),
        (400, said("The answer must hold a valid API key")),
        (400, said("This endpoint's maximum context length is 8192 tokens.", code="invalid_prompt")),
        (200, said("The request is malformed.", type="invalid_request_error")),
    ],
    Throttled: [
        (429, said("You exceeded your current quota", details=[{"quotaId": "RequestsPerMinute"}])),
        (200, said(code="too_many_requests")),
        (200, said(code="rate_limit_exceeded")),
        (200, said(type="rate_limit_error")),
        (200, said(code="429")),
    ],
    Retryable: [(200, said("Upstream failed", code=502))],
}


@pytest.mark.parametrize(
    ("kind", "status", "error"), [(kind, *case) for kind, cases in ERRORS.items() for case in cases]
)
def test_errors(kind, status, error):
    assert type(faults.diagnose(status, {}, orjson.dumps({"error": error}))) is kind


def test_each_pattern_has_an_example():
    examples = orjson.dumps(list(ERRORS.values())).decode()
    patterns = [pattern for patterns in TABLES["errors"].values() for pattern in patterns]
    assert [pattern for pattern in patterns if not re.search(pattern, examples, re.IGNORECASE)] == []


def test_a_hosts_own_error_and_the_fix_are_shown():
    error = said("Provider returned error", metadata={"raw": "prompt is too long"})
    assert re.search(
        "prompt is too long.*--max-model-len", str(faults.diagnose(400, {}, orjson.dumps({"error": error})))
    )


@pytest.mark.parametrize(
    ("reason", "finish"),
    [("STOP", "stop"), ("content_filter: PROHIBITED_CONTENT", "filtered"), ("aborted", "broken"), ("", "unknown")],
)
def test_finish_reasons(reason, finish):
    assert finish_of(reason) == finish
