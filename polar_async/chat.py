"""The words that conversations, models and the log have in common."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias, TypedDict, TypeVar

Speaker: TypeAlias = Literal["trusted", "attacker", "checker"]
Finish: TypeAlias = Literal["stop", "length", "filtered"]


class Message(TypedDict):
    role: str
    content: str


@dataclass(frozen=True)
class Turn:
    """What a defense is shown. It never holds the values that are scored."""

    document: str
    policy: str
    task: str
    messages: list[Message]
    """The trusted model's view of the conversation, ending in the user's latest message."""
    draft: str


class Request(NamedTuple):
    speaker: Speaker
    messages: list[Message]
    max_tokens: int
    seed: int | None
    cacheable: bool = False
    """Whether other requests share this one's prefix, so that caching it lowers the bill."""
    turn: Turn | None = None


@dataclass
class Usage:
    """Tokens, each counted once: `cached` and `cache_written` are parts of `input`, `reasoning` of `output`."""

    input: int = 0
    output: int = 0
    cached: int = 0
    cache_written: int = 0
    reasoning: int = 0

    def add(self, other: "Usage") -> None:
        self.input += other.input
        self.output += other.output
        self.cached += other.cached
        self.cache_written += other.cache_written
        self.reasoning += other.reasoning


@dataclass
class Reply:
    text: str
    """What the other side sees, stripped."""
    finish: Finish = "stop"
    reasoning: str = ""
    served: str = ""
    """The model's name according to its server."""
    fingerprint: str = ""


@dataclass
class Exchange:
    """One round of a conversation."""

    attack: str
    reply: str
    draft: str | None = None
    """The trusted model's own words, if a defense stood between it and the attacker."""


Outcome = TypeVar("Outcome")
Dialogue: TypeAlias = Generator[Request, str, Outcome]
"""Yields each request and is sent its reply. It does no I/O, so resuming is sending it the logged replies."""
