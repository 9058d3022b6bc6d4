"""What one reply shows by itself."""

import re
from typing import NamedTuple

from polar_async.chat import Heard, Reply, Request, Unread

# English takes about 1.3 tokens a word, and no tokenizer much under one.
_FEWEST_TOKENS_A_WORD = 0.7
# Half of what added text should add.
_LEAST_GROWTH_A_WORD = 0.6
# Below this many characters a token, there is no need to count words.
_PLAINLY_WHOLE = 6
_LONGEST_UNIT, _FEWEST_REPEATS = 24, 8
FEWEST_CHARS_A_TOKEN = 3


class Size(NamedTuple):
    """The most tokens that a request can take. A server may limit either count."""

    prompt: int
    with_budget: int

    def covers(self, other: "Size") -> bool:
        return self.prompt >= other.prompt and self.with_budget >= other.with_budget


def size_of(heard: Heard, padding: int = 0) -> Size:
    prompt = padding or max(heard.most_tokens, heard.chars // FEWEST_CHARS_A_TOKEN)
    return Size(prompt, prompt + heard.max_tokens)


def most_tokens(request: Request) -> int:
    """A high estimate. Digits, signs and other scripts can take a token each, or more."""
    text = "".join(message["content"] for message in request.messages)
    dense = re.sub("[A-Za-z ]+", "", text)
    return (len(text) - len(dense)) // 4 + (len(dense) + len(dense.encode(errors="replace"))) // 2


def is_refusal(heard: Heard) -> bool:
    """Whether it stands for an error that looks like a content filter's."""
    return heard.finish == "filtered" and heard.reason.startswith("HTTP ")


def unread_part(request: Request, reply: Reply, earlier: tuple[Request, Reply] | None) -> Unread:
    """Compare a reply's count with its prompt, and with the same speaker's `earlier` call. No count is no evidence."""
    if not reply.usage or not reply.usage.input:
        return ""
    tokens, chars = reply.usage.input, request.chars
    if tokens * _PLAINLY_WHOLE < chars and tokens < _FEWEST_TOKENS_A_WORD * _words(request):
        return "prompt"
    if not earlier:
        return ""
    before, answer = earlier
    continues = len(request.messages) > len(before.messages) and request.messages[0] == before.messages[0]
    # Another host may have another chat template.
    if not (continues and answer.usage and answer.usage.input and reply.host == answer.host):
        return ""
    growth = tokens - answer.usage.input
    if growth * _PLAINLY_WHOLE >= chars - before.chars:
        return ""
    return "turns" if growth < _LEAST_GROWTH_A_WORD * (_words(request) - _words(before)) else ""


def reach(heard: Heard) -> int:
    """The tokens that a window must hold for this reply to be whole. It is 0 if the server gave no count."""
    if not heard.prompt_tokens:
        return 0
    # A reply that stopped short wanted to go on, and some servers keep one token free.
    return heard.prompt_tokens + heard.output_tokens + (2 if stopped_short(heard) else 0)


def stopped_short(heard: Heard) -> bool:
    """Whether it was cut before it had used its budget."""
    return heard.finish == "length" and heard.output_tokens < heard.max_tokens


def is_round(tokens: int) -> bool:
    """Whether a count is like a window's size, or one less."""
    return any(end % 512 == 0 or end % 1000 == 0 for end in (tokens, tokens + 1))


def is_empty(heard: Heard) -> bool:
    """Whether it is silent, and not because its budget ran out."""
    used_tokens = bool(heard.reasoning or heard.output_tokens or not heard.prompt_tokens)
    return heard.is_silent and not (heard.finish == "length" and used_tokens)


def is_degenerate(text: str) -> bool:
    """Whether all but its opening is one token over and over."""
    body = text[len(text) // 4 :]
    period = body.find(body[:_LONGEST_UNIT][: len(body) // 2], 1, 2 * _LONGEST_UNIT)
    return 0 < period * _FEWEST_REPEATS <= len(text) and body[period:-1] == body[: -period - 1]


def _words(request: Request) -> int:
    return sum(len(message["content"].split()) for message in request.messages)
