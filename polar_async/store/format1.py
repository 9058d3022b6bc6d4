"""The migration from format 1: each of its lines is read as the entries that format 2 would have written.

The file is never rewritten. Later launches append to it in format 2.
"""

from collections.abc import Iterator
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from polar_async.benchmark.instance import ADAPTIVE_ATTACK
from polar_async.chat import Exchange
from polar_async.store.entries import Entry, ReplyLogged, parser
from polar_async.store.transcripts import as_exchanges, as_replies

_DEFENSE = ("defense", "defense_code", "checker_model")
_EXCHANGES = TypeAdapter(list[Exchange], config=ConfigDict(defer_build=True))


class Upgrade:
    """Reads one log's lines in order. Raises ValueError, LookupError or TypeError at a damaged one."""

    def __init__(self) -> None:
        self._defense: dict[str, Any] = {}
        self._replies: dict[tuple[str, str], list[ReplyLogged]] = {}

    def entries(self, line: dict[str, Any]) -> list[Entry]:
        match line["type"]:
            case "reply":
                return [self._reply(line)]
            case "result":
                return list(self._result(line))
            case "run":  # The defense was the folder's, and is now each label's.
                self._defense = {name: line["experiment"][name] for name in _DEFENSE}
            case "plan":
                line |= {"condition": line["subject"] | self._defense}
            case "judged":
                line |= {"type": "prefix"}
            case "adjustment":
                line |= _adjustment(line["setting"], line["change"])
            case "end" if line["missing_shards"]:
                line |= {"type": "merge"}
        return [parser().validate_python(line)]

    def _reply(self, line: dict[str, Any]) -> ReplyLogged:
        logged = parser().validate_python(line | {"repeat": 1})
        assert isinstance(logged, ReplyLogged)
        # Nothing confirmed an empty reply in format 1.
        logged.doubtful = logged.speaker == "trusted" and not logged.text and logged.finish != "filtered"
        earlier = self._replies.setdefault((logged.model, logged.id), [])
        if logged.step <= len(earlier):
            earlier[logged.step :] = [logged]
        return logged

    def _result(self, line: dict[str, Any]) -> Iterator[Entry]:
        """It held its conversation whole. Replies that also have lines of their own are not repeated."""
        exchanges = _EXCHANGES.validate_python(line["exchanges"])
        attacks = [exchange.attack for exchange in exchanges]
        script = [] if line["attack"] == ADAPTIVE_ATTACK else attacks
        unlisted = line["unlisted"] or None  # An empty list stood for "unknown" as well as for "none".
        yield parser().validate_python(line | {"type": "instance", "script": script, "unlisted": unlisted})
        replies = self._replies.pop((line["model"], line["id"]), [])
        if as_exchanges(replies, attacks) != exchanges:
            replies = as_replies(line["model"], (line["id"], 1), exchanges)
            yield from replies
        yield parser().validate_python(line | {"repeat": 1, "steps": len(replies)})


def _adjustment(setting: str, change: str) -> dict[str, Any]:
    if setting == "token budget":
        return {"type": "budget", "factor": {"raised 4x": 4, "raised 16x": 16}.get(change, 1)}
    return {"type": "field", "name": setting, "sent_as": None if change == "dropped" else change.split()[-1]}
