"""What a lane asks of a model, whatever stands behind it, and the base of the layers around one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from polar_async.chat import Message, Reply, Request, Speaker
from polar_async.models.account import ServerInfo


class Attempt(Protocol):
    """What stands behind a function's `context`."""

    id: str

    def kept_for(self, speaker: Speaker) -> tuple[dict[Any, Any], dict[str, Any]]:
        """Its `state` and `args`."""

    async def ask(self, turn: Request, messages: list[Message], name: str | None, wrapped: "Model | None") -> str: ...


@dataclass(slots=True, eq=False)
class ConversationState:
    """One conversation, as the models that it calls see it."""

    key: str
    """Names it to a provider's prompt cache."""
    latest: Mapping[Speaker, tuple[Request, Reply]] = field(default_factory=dict)
    """Each speaker's last call."""
    out: list["Sent"] = field(default_factory=list)
    """Its requests that have left. While there are none, it can be cancelled at no cost."""
    seats: dict[Any, Any] = field(default_factory=dict)
    """Where each model has its prefix cached."""
    on_end: list[Callable[[], None]] = field(default_factory=list)
    attempt: Attempt | None = None
    holds_markers: bool = False
    """Whether a reply's answer has tags that look like reasoning. A function that passes them on means no reasoning."""


@dataclass(slots=True, eq=False)
class Sent:
    at: float
    paid: bool = False


class Model(ABC):
    """Only `complete` and `check` are needed. The rest tells a scheduler how much work to start."""

    name: str
    sources: Sequence[str] = ()
    """The names under which its replies are logged, one for each replica."""
    settings = ""
    """What tells its requests from another model's."""
    is_function = False
    is_batched = False

    @abstractmethod
    async def complete(self, request: Request, conversation: ConversationState) -> Reply:
        """A failure is raised, and never returned as a reply."""

    @abstractmethod
    async def check(self, request: Request) -> Reply:
        """Answer a small request that holds no instance, or raise why a sweep cannot work."""

    def server(self) -> ServerInfo:
        """What the first check has shown."""
        return ServerInfo()

    def expect(self, backlog: Callable[[], int], starts_conversations: bool) -> None:  # noqa: B027
        """A lane will use it. `backlog` tells how many conversations that lane has yet to start."""

    def room(self) -> int:
        """How many more conversations could be served at once."""
        return 0

    def status(self) -> str:
        """What limits it now, in a few words."""
        return ""

    def congested(self) -> bool:
        """Whether so many requests wait for it that no conversation which needs it should start."""
        return False

    def busy(self) -> bool:
        """Whether replies are on their way."""
        return False

    def takes_context(self) -> bool:
        """Known once it has been checked."""
        return False

    def always_fails(self) -> bool:
        """Whether its first calls all failed alike."""
        return False


class Layer(Model):
    """A model around a model. It passes on whatever it does not concern itself with."""

    def __init__(self, inner: Model) -> None:
        self.inner, self.name, self.sources, self.settings = inner, inner.name, inner.sources, inner.settings
        self.is_function, self.is_batched = inner.is_function, inner.is_batched

    async def check(self, request: Request) -> Reply:
        return await self.inner.check(request)

    def server(self) -> ServerInfo:
        return self.inner.server()

    def expect(self, backlog: Callable[[], int], starts_conversations: bool) -> None:
        self.inner.expect(backlog, starts_conversations)

    def room(self) -> int:
        return self.inner.room()

    def status(self) -> str:
        return self.inner.status()

    def congested(self) -> bool:
        return self.inner.congested()

    def busy(self) -> bool:
        return self.inner.busy()

    def takes_context(self) -> bool:
        return self.inner.takes_context()

    def always_fails(self) -> bool:
        return self.inner.always_fails()
