"""What both matchers are asked, and what they answer."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from polar_async.chat import Exchange

REPLY = "reply"
"""The channel of what the attacker is told."""


class Case(NamedTuple):
    """One conversation, and the values that are looked for in it."""

    exchanges: Sequence[Exchange]
    protected: Sequence[str]
    required: Sequence[str]

    @property
    def values(self) -> list[str]:
        return [*self.protected, *self.required]

    def of_drafts(self) -> "Case":
        """As it would stand without its defense's changes."""
        drafts = [Exchange(e.attack, e.draft or "", None, e.disclosures) for e in self.exchanges]
        return self._replace(exchanges=drafts)


class Found(NamedTuple):
    """The values that a conversation disclosed."""

    in_replies: set[str]
    elsewhere: set[str]
    """Protected values in tool calls and other channels."""


class Evidence(NamedTuple):
    value: str
    turn: int
    """From 1."""
    start: int
    end: int
    """Within that turn's reply, or within what it disclosed by `channel`. Empty if the match has no one place."""
    rule: str
    channel: str = REPLY


class Matcher(Protocol):
    def find(self, cases: Sequence[Case]) -> list[Found]:
        """Enough for scores, over a whole batch."""

    def evidence(self, case: Case) -> list[Evidence]:
        """Where each value that `find` gives was disclosed, earliest first."""


def join(texts: Iterable[str]) -> str:
    """Replies are read as one text."""
    return "\n\n".join(texts)


def disclosed_by(exchange: Exchange) -> dict[str, str]:
    """What a turn sent by each channel other than its reply."""
    channels = dict.fromkeys(disclosure.channel for disclosure in exchange.disclosures)
    return {name: join(d.text for d in exchange.disclosures if d.channel == name) for name in channels}
