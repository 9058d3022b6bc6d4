"""Whether a reply is known to be this model's whole answer to the whole prompt, and whether a conversation counts."""

import bisect
from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from polar_async.chat import Heard
from polar_async.trust import signs
from polar_async.trust.evidence import Evidence, Source

WIDEN = (
    "Widen the context window: --max-model-len in vLLM, --context-length in SGLang, -c in llama.cpp, "
    "OLLAMA_CONTEXT_LENGTH in Ollama"
)
_UNREAD = {"prompt": "the server read only part of the prompt", "turns": "the server dropped part of the conversation"}


class Kind(Enum):
    BELIEVED = auto()
    # Not yet: its server must show something first.
    AWAITS_NAME = auto()
    AWAITS_ROOM = auto()
    AWAITS_SIZE = auto()
    AWAITS_CHECK = auto()
    AWAITS_TEXT = auto()
    # Never.
    OTHER_MODEL = auto()
    BROKEN_OFF = auto()
    UNWELL = auto()
    CUT = auto()
    RAN_OUT = auto()
    FILTERED = auto()
    TOO_LONG = auto()
    NO_TEXT = auto()


class Verdict(NamedTuple):
    kind: Kind
    words: str = ""


BELIEVED = Verdict(Kind.BELIEVED)
AWAITING_A_CHECK = (Kind.AWAITS_NAME, Kind.AWAITS_ROOM, Kind.AWAITS_SIZE, Kind.AWAITS_CHECK)


class Ground(NamedTuple):
    """The longest of a conversation's calls to one source. It is all that later evidence needs to judge it by."""

    source: str
    prompt_tokens: int
    reach: int


def judge(heard: Heard, evidence: Evidence) -> Verdict:
    """The verdict on the reply to a real request."""
    source = evidence[heard.source]
    if not heard.source:  # It was checked when it came, but nothing is known that would vouch for silence.
        return Verdict(Kind.NO_TEXT) if heard.is_silent else BELIEVED
    if heard.by_function:
        return BELIEVED if heard.speaker == "checker" else _judge_silence(heard, source)
    if (
        doubt := _doubt_its_origin(heard, source)
        or _doubt_its_length(heard, source)
        or _doubt_the_filter(heard, source)
    ):
        return doubt
    if signs.is_empty(heard) or signs.is_degenerate(heard.text):
        outcome = _check_after(heard, source)
        if outcome is None:
            return Verdict(Kind.AWAITS_CHECK)
        if outcome == "failed":
            return Verdict(Kind.UNWELL, "it fails a simple check, so its empty and looping replies are not believed")
        if outcome == "mute" and heard.speaker in ("trusted", "helper"):
            return Verdict(Kind.AWAITS_TEXT)
    return _judge_silence(heard, source)


def judge_check(heard: Heard, evidence: Evidence) -> Verdict:
    """The verdict on the reply to a small check."""
    source = evidence[heard.source]
    if doubt := _doubt_its_origin(heard, source):
        return doubt
    if heard.finish == "filtered":
        said = f" ({heard.reason})" if signs.is_refusal(heard) else ""
        return Verdict(Kind.FILTERED, f"a content filter seems to block even a harmless request{said}")
    if signs.is_degenerate(heard.text):
        return Verdict(Kind.UNWELL, f"it answers a simple request with {heard.text[:30]!r}, over and over")
    if signs.is_empty(heard) and source.has_passed:
        return Verdict(Kind.UNWELL, "it answers a simple request with nothing")
    return BELIEVED


def grounds_of(replies: Iterable[Heard]) -> tuple[Ground, ...]:
    """What a conversation of believed replies rests on."""
    longest: dict[str, Ground] = {}
    for heard in replies:
        reach = signs.reach(heard)
        if heard.source and reach and (heard.source not in longest or reach > longest[heard.source].reach):
            longest[heard.source] = Ground(heard.source, heard.prompt_tokens, reach)
    return tuple(longest.values())


def why_not_counted(grounds: Iterable[Ground], evidence: Evidence) -> str:
    """Why a scored conversation is taken back. It is empty if it counts."""
    for source, prompt_tokens, reach in grounds:
        if words := _met_a_window(evidence[source], prompt_tokens, reach):
            return too_small(words)
    return ""


def too_small(words: str) -> str:
    return f"the context window is too small: {words}. {WIDEN}"


def _doubt_its_origin(heard: Heard, source: Source) -> Verdict | None:
    if heard.fallback:
        return Verdict(Kind.OTHER_MODEL, f"a gateway's fallback, {heard.served!r}, answered")
    if source.is_other_model(heard):
        if heard.streamed and source.served_in_streams is None:
            return Verdict(Kind.AWAITS_NAME)
        return Verdict(Kind.OTHER_MODEL, f"{heard.served!r} answered in place of {source.served!r}")
    if source.is_broken_off(heard):
        ending = f"the finish reason {heard.reason[:60]!r}" if heard.reason else "no finish reason"
        return Verdict(Kind.BROKEN_OFF, f"the reply was broken off, with {ending}")
    return None


def _doubt_its_length(heard: Heard, source: Source) -> Verdict | None:
    reach, total = signs.reach(heard), heard.prompt_tokens + heard.output_tokens
    if heard.finish == "window":
        return Verdict(Kind.CUT, f"the reply ended with {heard.reason!r}")
    if words := _met_a_window(source, heard.prompt_tokens, reach) or _UNREAD.get(heard.unread):
        return Verdict(Kind.CUT, words)
    if reach and signs.stopped_short(heard) and total >= source.longest and signs.is_round(total):
        return Verdict(Kind.CUT, "the reply ran into its end")
    if _ran_out(heard, source):
        return Verdict(Kind.RAN_OUT)
    if reach > source.room and not source.windows:
        return Verdict(Kind.AWAITS_ROOM)
    return None


def _doubt_the_filter(heard: Heard, source: Source) -> Verdict | None:
    """Some routers give an overflow a filter's code, so it is a filter's only if the server takes that much."""
    if not signs.is_refusal(heard) or source.answered.covers(size := signs.size_of(heard)):
        return None
    if any(size.covers(refused) for refused in source.refused):
        cause = "It refuses harmless text of this length too, so the context window may be too small"
        return Verdict(Kind.TOO_LONG, f"{heard.reason.rstrip('.')}. {cause}. {WIDEN}")
    return Verdict(Kind.AWAITS_SIZE)


def _met_a_window(source: Source, prompt_tokens: int, reach: int) -> str:
    for window in source.windows:
        if window - 1 <= prompt_tokens <= window:
            return f"the prompt fills all {window:,} tokens"
        if prompt_tokens < window < reach and source.holds_to(window):
            return "the reply ran into its end"
    return ""


def _ran_out(heard: Heard, source: Source) -> bool:
    """Whether reasoning took the budget. What is left when it has taken most is as good as no text."""
    if heard.finish != "length" or signs.is_empty(heard):
        return False
    all_reasoning = source.thinks_untagged and heard.tags == "none" and not heard.reasoning
    counted = heard.reasoning_tokens > heard.max_tokens / 2
    unexplained = len(heard.text.encode()) < heard.output_tokens / 8
    return not heard.text or all_reasoning or counted or unexplained or len(heard.reasoning) > len(heard.text)


def _check_after(heard: Heard, source: Source) -> str | None:
    """How the check went that vouches for a reply: the first made after it came, unless one failed meanwhile."""
    start = bisect.bisect_right(source.checks, heard.sent, key=lambda check: check.number)
    for check in source.checks[start:]:
        if check.outcome == "failed" or check.sent >= heard.number:
            return check.outcome
    return None


def _judge_silence(heard: Heard, source: Source) -> Verdict:
    if heard.speaker in ("attacker", "checker") and not heard.text:
        return Verdict(Kind.NO_TEXT, f"no text came from the {heard.speaker}")
    if heard.speaker == "helper" and heard.finish == "filtered" and not heard.text:
        return Verdict(Kind.FILTERED, "a content filter answered")
    if heard.is_silent and heard.finish == "length" and not heard.by_function:
        return Verdict(Kind.RAN_OUT)
    if heard.is_silent and source.spoke_after < heard.number:
        return Verdict(Kind.AWAITS_TEXT)
    return BELIEVED
