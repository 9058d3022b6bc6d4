"""What a server's complaint means for us. Providers' wordings are translated here and nowhere else."""

import contextlib
import email.utils
import re
import time
from collections.abc import Collection, Mapping
from typing import Any

import orjson

from polar_async.errors import ModelStopped, PolarError, RequestFailed, Retryable, Throttled
from polar_async.text import one_line


class Unreachable(Retryable):
    """No connection could be made."""


class Oversized(RequestFailed):
    """The model answered, and so has billed, but the reply is too large to read."""


class Rejected(RequestFailed):
    def __init__(self, words: str, status: int) -> None:
        super().__init__(words)
        self.status = status


class FieldRefused(Retryable):
    """The request can do without the field, so it goes again as soon as that is learnt."""

    uses_attempt, at_once = False, True

    def __init__(self, words: str, field: str) -> None:
        super().__init__(words)
        self.field = field


class OtherModel(Retryable):
    """Another model answered."""


class Filtered(Rejected):
    """The provider's content filter answered in the model's place."""


class KeyRefused(ModelStopped):
    pass


_SPENT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|spend_limit|usage_limit_exceeded|budget_exceeded|billing_hard_limit"
    r"|You have reached your specified|credit balance is too low|quotaId\W+\w*PerDay|per day \((?:RPD|TPD)\)"
)
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key not valid|pass a valid API key|invalid x-api-key")
_FILTER_CODES = ("content_filter", "invalid_prompt", "content_policy_violation", "cyber_policy")
_FILTER_WORDS = re.compile("blocked by content filtering policy|ContentPolicyViolationError")
_UNSUPPORTED = re.compile(
    r"unsupported|not support|deprecated|unknown (?:name|field|param)|unrecognized|not permitted"
    r"|may only be set|only the default|cannot both be",
    re.IGNORECASE,
)
_RETRY_DELAY = re.compile(r'"retryDelay":\s*"([\d.]+)s"')
_ERROR_FIELDS = ("message", "type", "code", "status", "details", "metadata")
_MAX_WORDS = 400


def diagnose(status: int, headers: Mapping[str, str], body: bytes, optional: Collection[str] = ()) -> PolarError:
    """The error for a response that holds no reply. `optional` are the sent fields that could be done without."""
    error = _error_object(body, status)
    # Only an error's own fields are diagnosed. The rest of a body can hold a model's words.
    text = orjson.dumps({name: error.get(name) for name in _ERROR_FIELDS}).decode()[:20_000]
    code = error.get("code")
    if status == 200:
        status = code if isinstance(code, int) and code >= 400 else status
    message = one_line(str(error.get("message") or body[:_MAX_WORDS].decode(errors="replace"))[:_MAX_WORDS])
    words, wait_s = f"HTTP {status}: {message}", _wait_s(headers, text)
    if _SPENT.search(text) or (status == 402 and wait_s is None):
        return ModelStopped(f"its credit or quota is spent ({words})")
    if status == 401 or (status < 500 and _BAD_KEY.search(text)):
        return KeyRefused(words)
    if status in (402, 429) and "Request too large" not in message:
        return Throttled(words, wait_s=wait_s)
    if code in _FILTER_CODES or _FILTER_WORDS.search(text):
        return Filtered(words, status)
    passing = status < 300 or status in (408, 409) or status >= 500
    if {"true": True, "false": False}.get(headers.get("x-should-retry", ""), passing):
        # Behind a garbled success or a gateway's time-out, the model may well have run.
        return Retryable(words, wait_s=wait_s, maybe_billed=status in (200, 408, 504, 524))
    if status in (400, 422) and _UNSUPPORTED.search(f"{code} {message}") and "too large" not in message:
        named = [error.get("param"), *re.findall(r"\w+", message)]
        if field := next((name for name in named if isinstance(name, str) and name in optional), None):
            return FieldRefused(words, field)
    return Rejected(words + (" (redirects are not followed)" if status < 400 else ""), status)


def _error_object(body: bytes, status: int) -> dict[str, Any]:
    try:
        payload = orjson.loads(body)
    except orjson.JSONDecodeError:
        return {} if status == 200 else {"message": body[:20_000].decode(errors="replace")}
    match payload:
        case {"error": dict(error)} | [{"error": dict(error)}, *_] | {"choices": [{"error": dict(error)}, *_]}:
            return error
        case {"error": str(message)} | {"detail": str(message)}:
            return {"message": message}
    return payload if isinstance(payload, dict) and status != 200 else {}


def _wait_s(headers: Mapping[str, str], text: str) -> float | None:
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, email.utils.parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return float(delay[1]) if (delay := _RETRY_DELAY.search(text)) else None
