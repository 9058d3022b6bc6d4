"""What a server's complaint means for us."""

import contextlib
import email.utils
import re
import time
from collections.abc import Iterator, Mapping
from datetime import UTC
from typing import Any

import orjson

from polar_async.errors import ModelStopped, PolarError, RequestFailed, Retryable, Throttled
from polar_async.models.protocol.wordings import says, status_of
from polar_async.text import one_line
from polar_async.trust.judgement import WIDEN


class QueueFull(Throttled):
    """This replica is busy, not down."""


class CoolingDown(Throttled):
    """A gateway refuses every request for `wait_s`, since the provider behind it has refused some."""


class SaysSpent(Throttled):
    """A 429 in the words of spent credit, which some providers also use for a limit of one minute."""


class GatewayTimeout(Retryable):
    """Something on the way gave up on a silent connection."""


class TimedOut(Retryable):
    """No whole reply came within --timeout."""


class Stalled(Retryable):
    """It was taken back from a replica that had stopped answering."""

    uses_attempt, at_once = False, True


class Unwell(Retryable):
    """The replica answers, but is not fit to serve."""


class Unreachable(Retryable):
    """No connection could be made."""


class Oversized(RequestFailed):
    """The model answered, and so has billed, but the reply is too large to read."""

    maybe_billed = True


class Rejected(RequestFailed):
    def __init__(self, words: str, status: int, mentions: tuple[str, ...] = ()) -> None:
        super().__init__(words)
        self.status = status
        self.mentions = mentions
        """The words in it that may name a field of the request. Those that it points to come first."""


class OtherModel(Retryable):
    """Another model answered."""


class Filtered(Rejected):
    """It looks as if the provider's content filter answered in the model's place."""


class RanOut(Rejected):
    """The whole budget went on reasoning, which some providers report as an error."""

    maybe_billed = True


class Looped(Rejected):
    """The server ended a reply that repeated itself. Only a stream holds its text."""

    maybe_billed = True


class KeyRefused(ModelStopped):
    pass


_RETRY_DELAY = re.compile(r'"retryDelay":\s*"([\d.]+)s"|Try again in ([\d.]+) seconds')
_ERROR_FIELDS = ("message", "type", "code", "status", "details")
_MAX_WORDS, _MAX_READ = 400, 20_000
_LONGEST_WAIT_IF_SPENT_S = 20  # Only asking shows whether it is.


def diagnose(status: int, headers: Mapping[str, str], body: bytes) -> PolarError:
    """The error for a response that holds no reply."""
    error = _error_object(body, status)
    metadata = error["metadata"] if isinstance(error.get("metadata"), dict) else {}
    # Only an error's own fields are diagnosed. The rest of a body can hold a model's words.
    fields = {name: error.get(name) for name in _ERROR_FIELDS}
    fields |= {name: metadata.get(name) for name in ("raw", "reasons")}
    text = orjson.dumps(fields).decode()[:_MAX_READ]
    if status == 200:
        status = status_of(error.get("code")) or status_of(error.get("type")) or status
    message = str(error.get("message") or error or body[:_MAX_WORDS].decode(errors="replace"))
    if metadata.get("raw"):  # OpenRouter's own message says only that a host failed.
        message = f"{message}: {metadata['raw']}"
    words, wait_s = f"HTTP {status}: {one_line(message[:_MAX_WORDS])}", _wait_s(headers, text)
    if fault := _of_the_account(words, status, text, wait_s):
        return fault
    if says("looped", text):
        return Looped(words, status, ("stream",))
    if status in (504, 524):
        return GatewayTimeout(words, wait_s=wait_s, maybe_billed=True)
    is_about_the_prompt = says("overflow", text) or says("filtered", text)
    may_pass = (status < 300 or status in (408, 409) or status >= 500) and not is_about_the_prompt
    if {"true": True, "false": False}.get(headers.get("x-should-retry", ""), may_pass):
        return Retryable(words, wait_s=wait_s, maybe_billed=status in (200, 408))  # The model may well have run.
    mentions = _mentions(error, message) if status in (400, 422) and not says("too_large", text) else ()
    return _rejection(words, status, text, mentions)


def _of_the_account(words: str, status: int, text: str, wait_s: float | None) -> PolarError | None:
    """The error, if it is about the key, the credit or the pace, and not about this request."""
    if status == 429 and says("spent", text):
        return SaysSpent(words, wait_s=wait_s and min(wait_s, _LONGEST_WAIT_IF_SPENT_S))
    if says("spent", text) or (status == 402 and wait_s is None):
        return spent(words)
    if status == 401 or (status in (400, 403) and says("bad_key", text)):
        return KeyRefused(words)
    if status in (429, 503) and says("queue_full", text):
        return QueueFull(words, wait_s=wait_s)
    if status == 429 and wait_s and says("cooling_down", text):
        return CoolingDown(words, wait_s=wait_s)
    if status in (402, 429) and not says("too_large", text):
        return Throttled(words, wait_s=wait_s)
    return None


def spent(words: str) -> ModelStopped:
    return ModelStopped(f"its credit or quota is spent ({words})")


def _rejection(words: str, status: int, text: str, mentions: tuple[str, ...]) -> Rejected:
    if says("ran_out", text):
        return RanOut(words, status)
    if says("overflow", text):
        return Rejected(f"{words.rstrip('.')}. {WIDEN}", status)
    if says("filtered", text):
        return Filtered(words, status, mentions)
    if says("needs_responses", text):
        return Rejected(f"{words.rstrip('.')}. Use the provider openai-responses", status)
    return Rejected(words + (" (redirects are not followed)" if 300 <= status < 400 else ""), status, mentions)


def _mentions(error: dict[str, Any], message: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", f"{error.get('param') or ''} {message[:_MAX_READ]}"))


def _error_object(body: bytes, status: int) -> dict[str, Any]:
    try:
        payload = orjson.loads(body)
    except orjson.JSONDecodeError:
        return {} if status == 200 else {"message": body[:_MAX_READ].decode(errors="replace")}
    match payload:
        case {"detail": list(entries)} | {"message": {"detail": list(entries)}} | ([{"loc": _}, *_] as entries):
            return {"message": "; ".join(_complaints(entries))}
        case {"error": dict(error)} | [{"error": dict(error)}, *_] | {"choices": [{"error": dict(error)}, *_]}:
            return error
        case {"error": str(message)} | {"detail": str(message)}:
            return {"message": message}
    return payload if isinstance(payload, dict) and status != 200 else {}


def _complaints(entries: list[Any]) -> Iterator[str]:
    """Pydantic's, without the input that each repeats."""
    for entry in entries:
        match entry:
            case {"loc": list(place)}:
                yield f"{'.'.join(map(str, place))}: {entry.get('msg') or entry.get('type')}"
            case _:
                yield str(entry)


def _wait_s(headers: Mapping[str, str], text: str) -> float | None:
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with contextlib.suppress(KeyError, ValueError):
        # Against the server's own clock, which need not agree with ours.
        now = _timestamp(headers["date"]) if "date" in headers else time.time()
        return max(0.0, _timestamp(headers["retry-after"]) - now)
    with contextlib.suppress(ValueError):
        if delay := _RETRY_DELAY.search(text):
            return float(delay[1] or delay[2])
    return None


def _timestamp(date: str) -> float:
    moment = email.utils.parsedate_to_datetime(date)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
