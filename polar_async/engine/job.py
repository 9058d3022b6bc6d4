"""What the engine plays. The benchmark is one job, and rendering new instances another."""

from abc import ABC, abstractmethod
from collections import deque
from typing import Generic, NamedTuple

from polar_async.chat import Dialogue, Key, Outcome
from polar_async.store.entries import ReplyLogged, Witness
from polar_async.store.reading import Reader


class Item(NamedTuple):
    key: Key
    needs_attacker: bool = False


class Finished(NamedTuple, Generic[Outcome]):
    key: Key
    outcome: Outcome
    heard: list[ReplyLogged]
    """Its steps, and the replies that its functions asked for."""


class Job(ABC, Generic[Outcome]):
    """One label's conversations, and what becomes of their outcomes."""

    name: str
    waiting: deque[Item]
    has_answer = False
    """Once it has, the conversations that are still open are of no use."""

    @abstractmethod
    def begin(self, key: Key) -> Dialogue[Outcome]: ...

    @abstractmethod
    def finish(self, batch: list[Finished[Outcome]]) -> None: ...

    def fail(self, key: Key) -> None:
        """This conversation will have no outcome in this launch."""

    def witness(self, role: str, reader: Reader) -> Witness | None:
        """A request that got text, for a folder that has logged none."""
        return None

    def allowance(self) -> int:
        """How many of those waiting may start now."""
        return len(self.waiting)

    def status(self) -> str:
        return ""
