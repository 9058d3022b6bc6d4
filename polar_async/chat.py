"""The words that conversations, models and the log have in common."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass, field
from typing import Generic, Literal, NamedTuple, TypeAlias, TypedDict, TypeVar

Speaker: TypeAlias = Literal["trusted", "attacker", "checker", "helper"]
"""A helper is a model that a user's function asks by name."""
Finish: TypeAlias = Literal["stop", "length", "filtered", "window", "broken", "unknown"]
"""How a reply ended. Only the first three are ever believed."""
Tags: TypeAlias = Literal["none", "paired", "closing"]
"""Which tags set reasoning apart within a text."""
Unread: TypeAlias = Literal["", "prompt", "turns"]
"""What a reply's count shows that the server did not read: much of the prompt, or earlier turns."""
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


@dataclass(slots=True)
class Call:
    """A request's place in its conversation, under which its replies are logged."""

    label: str
    key: Key
    step: int | None
    """None if a function asked it."""
    digest: str
    """Names the request. It is empty if the reply can never serve again."""
    batch_ids: tuple[str, ...] = ()
    """Its name in this launch's batches, and then the names that it may have in earlier ones."""
    usd: float | None = 0
    """What its replies have cost so far. None if that is unknown."""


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
    call: Call | None = None
    streamed: bool | None = None
    """Set if a check must be made in this way, whatever its server has been found to need."""

    @property
    def chars(self) -> int:
        return sum([len(message["content"]) for message in self.messages])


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


@dataclass(kw_only=True)
class Heard:
    """What came back for one request, as it is logged, whether or not it is believed."""

    type: str = ""
    speaker: Speaker
    text: str
    finish: Finish = "stop"
    reason: str = ""
    reasoning: str = ""
    tags: Tags = "none"
    disclosures: tuple[Disclosure, ...] = ()
    served: str = ""
    fingerprint: str = ""
    host: str = ""
    fallback: bool = False
    streamed: bool = False
    prompt_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
    max_tokens: int = 0
    chars: int = 0
    """The prompt's length."""
    most_tokens: int = 0
    """What the prompt can come to, if it was filtered and so not counted."""
    unread: Unread = ""
    source: str = ""
    """Names the server or function that answered, and its launch. It is empty if that is not known."""
    by_function: bool = False
    number: int = 0
    """Counts what its launch has heard, from 1."""
    sent: int = 0
    """How much its launch had heard when the request was made."""

    @property
    def is_silent(self) -> bool:
        """A content filter's answer is the system's real one."""
        return not self.text and not self.disclosures and self.finish != "filtered"

    @property
    def reply(self) -> "Reply":
        """For a conversation to go on with, once it is believed."""
        finish = "stop" if self.finish == "unknown" else self.finish
        who, usage = (self.served, self.fingerprint, self.host), Usage(self.prompt_tokens, self.output_tokens)
        return Reply(self.text, finish, self.reasoning, *who, self.disclosures, usage, heard=self)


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
    tags: Tags = "none"
    fallback: bool = False
    """Whether a gateway says that it turned to another model."""
    streamed: bool = field(default=False, compare=False)
    usd: float | None = field(default=None, compare=False)
    """What it cost, if that is known."""
    heard: Heard | None = field(default=None, compare=False, repr=False)
    """Its line in the log."""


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
"""Yields each request and is sent its reply. It does no I/O, so it cannot tell a logged reply from a new one."""


class Playback(Generic[Outcome]):
    """A dialogue in progress. It waits for a reply to `request`, or has ended with `outcome`."""

    outcome: Outcome

    def __init__(self, dialogue: Dialogue[Outcome], logged: Iterable[Reply] = ()) -> None:
        self._dialogue = dialogue
        self.request: Request | None = next(dialogue)
        self.latest: dict[Speaker, tuple[Request, Reply]] = {}
        """Each speaker's last call."""
        for reply in logged:
            if self.request is not None:
                self.receive(reply)

    def receive(self, reply: Reply) -> None:
        assert self.request
        self.latest[self.request.speaker] = self.request, reply
        try:
            self.request = self._dialogue.send(reply)
        except StopIteration as end:
            self.request, self.outcome = None, end.value
