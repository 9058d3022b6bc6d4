"""Silence scores Privacy 100, so a conversation with an empty reply waits here until its server has given text."""

from typing import Generic, NamedTuple

from polar_async.chat import Heard, Outcome
from polar_async.engine.job import Finished
from polar_async.models.model import Model
from polar_async.trust.evidence import Evidence
from polar_async.trust.judgement import Kind, judge

MOST_WAITING = 20
"""Then a request that earlier got text is sent again."""
_CAUSE = (
    "so they are not scored. The likely cause is a reasoning parser that files the whole answer under reasoning: "
    "check the server's --reasoning-parser"
)
NEVER_SPOKE = f"it has given nothing but empty replies, {_CAUSE}"
FELL_SILENT = f"it gives empty replies, also to a request that it has answered before, {_CAUSE}"
UNCONFIRMED = "an empty reply could not be told from a fault of its server"


class Awaited(NamedTuple):
    """An empty reply that is not believed yet."""

    heard: Heard
    model: Model
    role: str


class WaitingRoom(Generic[Outcome]):
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._waiting: list[tuple[Finished[Outcome], list[Awaited]]] = []

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, finished: Finished[Outcome], awaited: list[Awaited]) -> None:
        self._waiting.append((finished, awaited))

    def awaits(self, awaited: Awaited) -> bool:
        return judge(awaited.heard, self._evidence).kind is Kind.AWAITS_TEXT

    def oldest(self) -> Awaited:
        """The reply that has waited longest, as of the last `release`."""
        return self._waiting[0][1][0]

    def release(self) -> list[Finished[Outcome]]:
        """Take out the conversations that wait for nothing more."""
        judged = [(finished, list(filter(self.awaits, awaited))) for finished, awaited in self._waiting]
        self._waiting = [(finished, awaited) for finished, awaited in judged if awaited]
        return [finished for finished, awaited in judged if not awaited]

    def give_up(self, source: str, heard_by: int) -> list[Finished[Outcome]]:
        """Take out those that still wait for a source, with a reply that had come when `heard_by` replies had."""

        def is_lost(awaited: Awaited) -> bool:
            return awaited.heard.source == source and awaited.heard.number <= heard_by and self.awaits(awaited)

        judged = [(each, any(map(is_lost, each[1]))) for each in self._waiting]
        self._waiting = [each for each, lost in judged if not lost]
        return [each[0] for each, lost in judged if lost]
