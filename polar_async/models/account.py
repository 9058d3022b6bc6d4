"""What a model needs from the run's record: money set aside, and a place to note what it has learnt."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from polar_async.chat import Billing, Heard, Reply, Request, Speaker, Unread, Usage
from polar_async.errors import ModelStopped
from polar_async.trust.evidence import Evidence


@dataclass(slots=True, eq=False)
class Hold:
    """Money set aside for the worst case of one request."""

    id: str
    usd: float
    batch: bool = False
    committed: bool = False


class OverCap(ModelStopped):
    """The request's worst case does not fit under --max-cost, and no open request is left to make room."""


@dataclass(frozen=True)
class ServerInfo:
    """What a server tells of itself and of one of its models. None is unknown."""

    address: str = ""
    asked: str = ""
    """The model's id, as sent."""
    replicas: int = 1
    served: str | None = None
    engine: str | None = None
    version: str | None = None
    window: int | None = None
    """The model's context, in tokens."""
    weights: str | None = None


class ContextNeed(NamedTuple):
    """The tokens of a run's longest conversation."""

    likely: int
    most: int
    """If every reply is as long as it may be."""


class Record(Protocol):
    """Where a launch writes down what it hears."""

    evidence: Evidence
    count: int
    """How many replies it has heard."""

    def new_source(self) -> str: ...

    def note_reply(self, request: Request, reply: Reply, source: str, sent: int, unread: Unread = "") -> Heard:
        """`sent` is what `count` was when the request was made."""

    def note_check(self, request: Request, reply: Reply, source: str, sent: int, padding: int = 0) -> Heard: ...


class Account(Protocol):
    """One model's, in one role."""

    name: str
    speaker: Speaker
    changed_fields: Mapping[str, str | None]
    """What earlier launches found that its server refuses, and what is sent instead."""
    budget_factor: int

    @property
    def record(self) -> Record: ...

    async def reserve(self, size_bytes: int, max_tokens: int, batch: bool = False) -> Hold | None:
        """Wait until the request fits under the cap. A free live request needs no hold."""

    def commit(self, hold: Hold | None, defer: bool = False) -> None:
        """The request is about to leave. A deferred hold is written together with the next entry."""

    def settle(self, hold: Hold | None, usage: Usage | None, billing: Billing | None = None) -> float | None:
        """Book a request, and return its cost. If that is unknown, a committed hold stays at its worst case."""

    def reopen(self, hold: str) -> Hold | None:
        """A hold of an earlier launch that will be settled after all, because its batch is still there."""

    def record_field(self, name: str, sent_as: str | None) -> None: ...

    def record_budget(self, factor: int) -> None: ...

    def record_server(self, server: ServerInfo, sources: dict[str, str], answers_as: str) -> None:
        """Log what the first check has shown. `sources` holds each replica's address."""


@dataclass
class Batch:
    tag: str
    at: float
    holds: dict[str, str]
    """The id of each request's hold, by its custom id."""
    remote: str | None = None


class BatchLog(Protocol):
    def open_batches(self, accounts: Collection[Account]) -> list[Batch]:
        """Those that earlier launches left uncollected."""

    def known_batches(self) -> Collection[str]: ...

    def record_batch(self, batch: Batch, abandoned: bool = False) -> None: ...

    def cancel_holds(self, batch: Batch) -> None:
        """It never arrived, so it cost nothing."""
