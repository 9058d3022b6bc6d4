"""What a sweep asks of a model, and what a model needs from the sweep."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Protocol

from polar_async.chat import Reply, Request, Usage
from polar_async.errors import ModelStopped


@dataclass(slots=True, eq=False)
class Caller:
    """One conversation, as the models that it calls see it."""

    key: str
    step: int = 0
    sent_at: float | None = None
    """When its request left, while one is out. Until then it can be cancelled at no cost."""
    homes: dict[Any, Any] = field(default_factory=dict)
    """Where in each pool its prefix is cached."""


class Model(ABC):
    name: str
    may_be_silent = False
    """Whether an empty reply is meant even when it is not the trusted model, as from a defense that withholds."""

    @abstractmethod
    async def complete(self, request: Request, caller: Caller) -> Reply:
        """Raises RequestFailed or ModelStopped. A failure is never returned as a reply."""

    @abstractmethod
    async def check(self, request: Request) -> None:
        """Raise ConfigError if a sweep cannot work."""

    @abstractmethod
    def room(self) -> int:
        """How many more conversations could be served at once."""

    @abstractmethod
    def status(self) -> str:
        """What limits it now, in a few words."""

    def congested(self) -> bool:
        """Whether so many requests wait for it that no conversation which needs it should start."""
        return False

    def busy(self) -> bool:
        """Whether replies are on their way."""
        return False

    async def serve(self) -> None:  # noqa: B027
        """Background work, cancelled when the sweep ends."""


@dataclass(slots=True, eq=False)
class Hold:
    """Money set aside for the worst case of one request."""

    id: str
    usd: float
    batch: bool = False
    committed: bool = False


class OverCap(ModelStopped):
    """The request's worst case does not fit under --max-cost, and no open request is left to make room."""


class Account(Protocol):
    """One model's side of the run's record."""

    async def reserve(self, size_bytes: int, max_tokens: int, batch: bool = False) -> Hold | None:
        """Wait until the request fits under the cap. A free live request needs no hold."""

    def commit(self, hold: Hold | None, defer: bool = False) -> None:
        """The request is about to leave. A deferred hold is written together with the next entry."""

    def settle(self, hold: Hold | None, usage: Usage | None) -> None:
        """Charge `usage`. If it is unknown, a committed hold stays at its worst case."""

    def adjust(self, setting: str, change: str) -> None:
        """Record that requests no longer have the paper's value for `setting`."""

    def adjusted(self, setting: str) -> str | None:
        """The latest change recorded for `setting`."""
