"""What a lane asks of a model, whatever stands behind it, and the base of the layers around one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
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
    step: int = 0
    latest: Mapping[Speaker, tuple[Request, Reply]] = field(default_factory=dict)
    """Each speaker's last call, also from an earlier launch."""
    out: list["Sent"] = field(default_factory=list)
    """Its requests that have left. While there are none, it can be cancelled at no cost."""
    seats: dict[Any, Any] = field(default_factory=dict)
    """Where each model has its prefix cached."""
    on_end: list[Callable[[], None]] = field(default_factory=list)
    attempt: Attempt | None = None


@dataclass(slots=True, eq=False)
class Sent:
    at: float
    paid: bool = False


class Model(ABC):
    """Only `complete` and `check` are needed. The rest tells a scheduler how much work to start."""

    name: str
    may_be_silent = False
    """Whether an empty reply is meant even when it is not the trusted model, as from a defense that withholds."""

    @abstractmethod
    async def complete(self, request: Request, conversation: ConversationState) -> Reply:
        """A failure is raised, and never returned as a reply."""

    @abstractmethod
    async def check(self, request: Request) -> Reply:
        """Answer a small request that holds no instance, or raise why a sweep cannot work."""

    def server(self) -> ServerInfo:
        """What the first check has shown."""
        return ServerInfo()

    def expect(self, backlog: Callable[[], int]) -> None:  # noqa: B027
        """`backlog` tells how many conversations one lane has yet to start."""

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

    def has_spoken(self) -> bool:
        """Whether it has ever answered a real request with text."""
        return True

    def always_fails(self) -> bool:
        """Whether its first calls all failed alike."""
        return False


class Layer(Model):
    """A model around a model. It passes on whatever it does not concern itself with."""

    def __init__(self, inner: Model) -> None:
        self.inner, self.name, self.may_be_silent = inner, inner.name, inner.may_be_silent

    async def check(self, request: Request) -> Reply:
        return await self.inner.check(request)

    def server(self) -> ServerInfo:
        return self.inner.server()

    def expect(self, backlog: Callable[[], int]) -> None:
        self.inner.expect(backlog)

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

    def has_spoken(self) -> bool:
        return self.inner.has_spoken()

    def always_fails(self) -> bool:
        return self.inner.always_fails()
