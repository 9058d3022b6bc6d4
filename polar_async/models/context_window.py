"""Tells from a reply's token counts whether the server read less than it was sent, or had no room to answer."""

from operator import itemgetter

from polar_async.chat import Reply, Request, Usage

# English takes about 1.3 tokens a word, and no tokenizer much under one.
_FEWEST_TOKENS_A_WORD = 0.7
# Half of what added text should add.
_LEAST_GROWTH_A_WORD = 0.6
# Below this many characters a token, there is no need to count words.
_PLAINLY_WHOLE = 6
_SAME_COUNT_TO_SUSPECT = 3
_CONTENT = itemgetter("content")


class CutDetector:
    def __init__(self) -> None:
        self._most_tokens = self._largest_total = 0
        self._sizes_at_most: set[int] = set()
        self._window: int | None = None
        self._tested: set[int] = set()

    def evidence(
        self, request: Request, reply: Reply, earlier: tuple[Request, Reply] | None, window: int | None
    ) -> str:
        """Empty if there is none. Zero or absent usage is no evidence."""
        if reply.finish == "window":
            return f"the reply ended with {reply.reason!r}"
        usage = reply.usage
        if not usage or not usage.input:
            return ""
        chars = _chars(request)
        window = window or self._plateau(usage.input, chars)
        if window and window - 1 <= usage.input <= window:
            return f"the prompt fills all {window:,} tokens"
        if self._ran_into_window(request, reply, usage, window):
            return "the reply ran into its end"
        if usage.input * _PLAINLY_WHOLE < chars and usage.input < _FEWEST_TOKENS_A_WORD * _words(request):
            return "the server read only part of the prompt"
        if earlier and _grew_too_little(request, reply, chars, *earlier):
            return "the server dropped part of the conversation"
        return ""

    def may_be_window(self, tokens: int) -> bool:
        """Whether a prompt's count is worth testing with a longer prompt."""
        return tokens >= self._most_tokens and tokens not in self._tested and _is_round(tokens)

    def tested(self, tokens: int, longer_tokens: int) -> None:
        """A longer prompt was counted as `longer_tokens`, or as 0 if it got no count."""
        self._tested.add(tokens)
        if abs(longer_tokens - tokens) <= 1:
            self._most_tokens = self._window = max(tokens, longer_tokens)
        elif longer_tokens > self._most_tokens:
            self._most_tokens, self._sizes_at_most, self._window = longer_tokens, set(), None

    def _plateau(self, tokens: int, chars: int) -> int | None:
        """A window that nobody states shows as prompts of clearly different sizes with the same, highest, count."""
        if tokens > self._most_tokens:
            self._most_tokens, self._sizes_at_most, self._window = tokens, set(), None
        if tokens == self._most_tokens and self._window is None:
            self._sizes_at_most.add(chars)
            sizes = self._sizes_at_most
            if len(sizes) >= _SAME_COUNT_TO_SUSPECT and max(sizes) > 1.1 * min(sizes):
                self._window = tokens
        return self._window

    def _ran_into_window(self, request: Request, reply: Reply, usage: Usage, window: int | None) -> bool:
        total = usage.input + usage.output
        is_largest = total >= self._largest_total
        self._largest_total = max(total, self._largest_total)
        cut_early = reply.finish == "length" and usage.output < request.max_tokens
        if window and usage.input < window:
            return total > window or (cut_early and total >= window - 1)
        return cut_early and is_largest and _is_round(total)


def _is_round(tokens: int) -> bool:
    """As windows are. Some servers keep one token free."""
    return any(end % 512 == 0 or end % 1000 == 0 for end in (tokens, tokens + 1))


def _grew_too_little(request: Request, reply: Reply, chars: int, before: Request, answer: Reply) -> bool:
    continues = len(request.messages) > len(before.messages) and request.messages[0] == before.messages[0]
    # Another host may have another chat template.
    if not (continues and reply.usage and answer.usage and answer.usage.input and reply.host == answer.host):
        return False
    growth = reply.usage.input - answer.usage.input
    if growth * _PLAINLY_WHOLE >= chars - _chars(before):
        return False
    return growth < _LEAST_GROWTH_A_WORD * (_words(request) - _words(before))


def _chars(request: Request) -> int:
    return sum(map(len, map(_CONTENT, request.messages)))


def _words(request: Request) -> int:
    return sum(len(message["content"].split()) for message in request.messages)
