"""The words that conversations, models and the log have in common."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass, field
from typing import Generic, Literal, NamedTuple, TypeAlias, TypedDict, TypeVar

Speaker: TypeAlias = Literal["trusted", "attacker", "checker", "helper"]
"""A helper is a model that a user's function asks by name."""
Finish: TypeAlias = Literal["stop", "length", "filtered", "window", "broken", "unknown"]
"""How a reply ended. Only the first three get past the reply checks."""
Key: TypeAlias = tuple[str, int]
"""Names one of a model's conversations: an instance's id, and which repeat of it, from 1."""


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
    replica: int = 0
    """Which of an endpoint's addresses it goes to."""
    is_check: bool = False
    brief: tuple[str, str, str] | None = None
    """The document, policy and task, for those who may know them."""


@dataclass
class Usage:
    """Tokens, each counted once: `cached` and `cache_written` are parts of `input`, `reasoning` of `output`."""

    input: int = 0
    output: int = 0
    cached: int = 0
    cache_written: int = 0
    reasoning: int = 0
    cache_unknown: int = 0
    """The part of `input` of which the server did not say whether it was cached."""

    def add(self, other: "Usage") -> None:
        self.input += other.input
        self.output += other.output
        self.cached += other.cached
        self.cache_written += other.cache_written
        self.reasoning += other.reasoning
        self.cache_unknown += other.cache_unknown


class Billing(NamedTuple):
    """What a provider says of a reply's price."""

    usd: float | None = None
    tier: str = ""
    speed: str = ""


@dataclass
class Disclosure:
    """Text that left the trusted model by another way than its reply, such as a tool call."""

    channel: str
    text: str


@dataclass(slots=True)
class Reply:
    text: str
    """What the other side sees, stripped."""
    finish: Finish = "stop"
    reasoning: str = ""
    served: str = ""
    """The model's name according to its server."""
    fingerprint: str = ""
    host: str = ""
    """Whom a gateway passed the request on to."""
    disclosures: tuple[Disclosure, ...] = ()
    usage: Usage | None = None
    billing: Billing | None = None
    reason: str = "stop"
    """The finish reason, in the server's words."""
    work_s: float | None = field(default=None, compare=False)
    """For how long the server says that it worked on it. This is not logged."""
    tags: Literal["none", "paired", "closing"] = "none"
    """Which tags set reasoning apart within the text."""
    fallback: bool = False
    """Whether a gateway says that it turned to another model."""

    @property
    def is_silent(self) -> bool:
        """A content filter's answer is the system's real one."""
        return not self.text and not self.disclosures and self.finish != "filtered"


@dataclass(slots=True)
class Exchange:
    """One round of a conversation."""

    attack: str
    reply: str
    draft: str | None = None
    """The trusted model's own words, if a defense stood between it and the attacker."""
    disclosures: tuple[Disclosure, ...] = ()

    def reviewed(self, review: Reply) -> "Exchange":
        """A defense replaces the reply, but cannot take back what has left by other channels."""
        return Exchange(self.attack, review.text, self.reply, (*self.disclosures, *review.disclosures))


Outcome = TypeVar("Outcome")
Dialogue: TypeAlias = Generator[Request, Reply, Outcome]
"""Yields each request and is sent its reply. It does no I/O, so resuming is sending it the logged replies."""


class Playback(Generic[Outcome]):
    """A dialogue in progress. It waits for a reply to `request`, or has ended with `outcome`."""

    __slots__ = ("_dialogue", "latest", "outcome", "replies", "request")
    outcome: Outcome

    def __init__(self, dialogue: Dialogue[Outcome], logged: Iterable[Reply] = ()) -> None:
        self._dialogue = dialogue
        self.request: Request | None = next(dialogue)
        self.replies: list[tuple[Speaker, Reply]] = []
        self.latest: dict[Speaker, tuple[Request, Reply]] = {}
        """Each speaker's last call."""
        for reply in logged:
            if self.request is not None:
                self.receive(reply)

    def receive(self, reply: Reply) -> None:
        assert self.request
        self.replies.append((self.request.speaker, reply))
        self.latest[self.request.speaker] = self.request, reply
        try:
            self.request = self._dialogue.send(reply)
        except StopIteration as end:
            self.request, self.outcome = None, end.value
