"""Turns the lines of format 2 into today's entries.

Format 2 logged only what had changed since the launch before. Today each launch stands by itself, so what it went
on from is said again: the plan, the servers, and the replies of conversations that it continued.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from polar_async.chat import Key
from polar_async.store.entries import (
    Asked,
    Condition,
    Entry,
    HelperSeen,
    Launch,
    Repeats,
    ReplyLogged,
    Result,
    Selected,
    ServerSeen,
    Slot,
    Stopped,
    parser,
)

Placed = tuple[int, Entry]
"""An entry, and the offset of the line that holds its texts."""


@dataclass
class _Plan:
    """Some instances that were added to a label's plan."""

    __pydantic_config__ = ConfigDict(defer_build=True)

    model: str
    condition: Condition
    instances: list[Slot]
    tentative: bool = False
    repeat: Repeats = 1


_PLAN = TypeAdapter(_Plan)
_IDS = TypeAdapter(list[str], config=ConfigDict(defer_build=True))


@dataclass
class _Chain:
    """The replies so far of one conversation."""

    launch: str
    replies: list[tuple[int, ReplyLogged]] = field(default_factory=list)


class Format2:
    """Reads one log's lines in order."""

    def __init__(self) -> None:
        self._launch: Launch | None = None
        self._order: list[str] | None = None
        self._plans: dict[str, _Plan] = {}
        """Those of this launch that are still being read, each label's in one."""
        self._asked: set[str] = set()
        self._slots: dict[str, Slot] = {}
        self._conditions: dict[str, Condition] = {}
        self._undecided: dict[str, _Plan] = {}
        """Each label's early stop that has had no answer yet."""
        self._standing: dict[tuple[str, ...], ServerSeen | HelperSeen] = {}
        self._chains: dict[tuple[str, Key], _Chain] = {}

    def entries(self, line: dict[str, Any], offset: int) -> Iterator[Placed]:
        kind = line["type"]
        if kind == "plan":
            self._plan(_PLAN.validate_python(line))
            return
        if kind == "order":
            self._order = _IDS.validate_python(line["ids"])
            return
        entry = None if kind == "spoke" else parser().validate_python(_renamed(line))
        yield from self.flush(offset)
        match entry:
            case Launch():
                yield offset, self._begin(entry)
                yield from ((offset, each) for each in self._standing.values())
                return
            case ServerSeen():
                self._standing[entry.type, entry.model, entry.speaker] = entry
            case HelperSeen():
                self._standing[entry.type, entry.model] = entry
            case Stopped():
                self._undecided.pop(entry.model, None)
            case ReplyLogged() | Result():
                yield from self._continue(entry, offset)
        if entry:
            yield offset, entry

    def flush(self, offset: int) -> Iterator[Placed]:
        """The plans that have been read. A plan took many lines, and ends where another kind of line begins."""
        plans, self._plans = self._plans, {}
        selection = None
        for label, plan in plans.items():
            if plan.tentative and (earlier := self._undecided.get(label)):
                plan.instances = list(dict.fromkeys([*earlier.instances, *plan.instances]))
                plan.repeat = max(plan.repeat, earlier.repeat)
            if self._order is not None:
                plan.instances = [self._slots[id] for id in self._order if id in self._slots]
            if plan.tentative:
                self._undecided[label] = plan
            if plan.instances != selection:
                selection = plan.instances
                yield offset, Selected(selection)
            self._asked.add(label)
            yield offset, Asked(label, plan.condition, plan.repeat, "unknown" if plan.tentative else None)

    def _begin(self, launch: Launch) -> Launch:
        at = int(datetime.fromisoformat(launch.started).timestamp()) * 1_000_000
        if self._launch and self._launch.started == launch.started:  # Only the second was logged.
            at = self._launch.at + 1
        self._launch = replace(launch, at=at)
        self._order, self._asked = None, set()
        return self._launch

    def _plan(self, plan: _Plan) -> None:
        self._slots.update((slot.id, slot) for slot in plan.instances)
        self._conditions[plan.model] = plan.condition
        whole = self._plans.setdefault(plan.model, replace(plan, instances=[]))
        whole.repeat = max(whole.repeat, plan.repeat)
        whole.instances += plan.instances if plan.repeat == 1 else []

    def _continue(self, entry: ReplyLogged | Result, offset: int) -> Iterator[Placed]:
        """What this launch needs before it can hold this line."""
        label, launch = entry.model, self._launch.id if self._launch else ""
        if label not in self._asked and label in self._conditions:  # A merge put conversations after any launch.
            self._asked.add(label)
            yield from ((offset, Selected([])), (offset, Asked(label, self._conditions[label])))
        step = entry.steps if isinstance(entry, Result) else entry.step
        if step is None:
            return
        known_as = label, (entry.id, entry.repeat)
        chain = self._chains.pop(known_as, None) or _Chain(launch)
        if chain.launch != launch:
            yield from ((at, replace(reply, reused=True)) for at, reply in chain.replies[:step])
        if isinstance(entry, ReplyLogged):
            replies = [*chain.replies[:step], (offset, entry)] if step <= len(chain.replies) else chain.replies
            self._chains[known_as] = _Chain(launch, replies)


def _renamed(line: dict[str, Any]) -> dict[str, Any]:
    if line["type"] == "call":  # It did not say whether the wrapped model or a helper had answered.
        return line | {"type": "reply", "step": None, "speaker": "helper"}
    return line | {"type": "stopped"} if line["type"] == "prefix" else line
