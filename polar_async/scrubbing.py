"""Keeps every secret that this process has read out of the log and off the terminal."""

import re
from typing import NamedTuple

# A shorter key is a placeholder such as "EMPTY". Hiding it in replies would change words that are scored.
SHORTEST_IN_REPLIES = 12
SHORTEST_IN_ERRORS = 4
_STAND_IN = b"[key]"


class _Secret(NamedTuple):
    length: int
    core: bytes
    """The part that stands in every spelling, which is much quicker to look for."""
    spellings: re.Pattern[bytes]


_known: dict[str, _Secret] = {}


def remember(secret: str) -> None:
    """From now on, `secret` is hidden. So is the token of "Bearer TOKEN", which a server may echo alone."""
    global _known
    new = {text for text in (secret, secret.partition(" ")[2]) if len(text) >= SHORTEST_IN_ERRORS} - _known.keys()
    if new:
        joined = _known | {text: _compile(text) for text in new}
        # The longest goes first, since one secret may hold another.
        _known = dict(sorted(joined.items(), key=lambda item: -item[1].length))


def scrub_bytes(content: bytes, shortest: int = SHORTEST_IN_REPLIES) -> bytes:
    """Replace each secret of at least `shortest` characters."""
    for secret in _known.values():
        if secret.length >= shortest and secret.core in content:
            content = secret.spellings.sub(_STAND_IN, content)
    return content


def scrub(text: str, shortest: int = SHORTEST_IN_REPLIES) -> str:
    """As `scrub_bytes`. The text must hold no half of a surrogate pair."""
    return scrub_bytes(text.encode(), shortest).decode() if _known else text


def _compile(text: str) -> _Secret:
    # Servers escape a key's punctuation in different ways, in JSON and in addresses.
    parts = (c if c.isalnum() else rf"(?:\\?{re.escape(c)}|(?i:\\u{ord(c):04x}|%{ord(c):02x}))" for c in text)
    core = max(re.split(r"[\W_]", text), key=len)
    return _Secret(len(text), core.encode(), re.compile("".join(parts).encode()))
