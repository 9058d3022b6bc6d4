"""Turns each line of format 1 into the lines that format 2 would have written."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from polar_async.benchmark.instance import ADAPTIVE_ATTACK
from polar_async.chat import Exchange
from polar_async.store.entries import ReplyLogged, parser
from polar_async.store.transcripts import as_exchanges, as_replies

Line = dict[str, Any]

_DEFENSE = ("defense", "defense_code", "checker_model")
_EXCHANGES = TypeAdapter(list[Exchange], config=ConfigDict(defer_build=True))


class Format1:
    """Reads one log's lines in order."""

    def __init__(self) -> None:
        self._experiment: dict[str, Any] = {}
        self._subjects: dict[str, dict[str, Any]] = {}
        self._served: dict[tuple[str, str], str] = {}
        self._replies: dict[tuple[str, str], list[ReplyLogged]] = {}

    def lines(self, line: Line) -> Iterator[Line]:
        match line["type"]:
            case "reply":
                yield from self._reply(line | {"repeat": 1})
            case "result":
                yield from self._result(line)
            case "run":
                self._experiment = line["experiment"]
                yield line | {"sharded": (0, "") if line.get("shard") else None}
            case "plan":
                self._subjects[line["model"]] = line["subject"]
                yield line | {"condition": self._condition(line["model"])}
            case "judged":
                yield line | {"type": "prefix"}
            case "adjustment":
                yield line | _adjustment(line["setting"], line["change"])
            case "end" if line.get("missing_shards"):
                yield {"type": "merge"}
            case _:
                yield line

    def _condition(self, label: str) -> dict[str, Any]:
        """The defense was the folder's, and is now each label's."""
        defense = {name: self._experiment[name] for name in _DEFENSE if name in self._experiment}
        return self._subjects.get(label, {"id": label}) | defense

    def _reply(self, line: Line) -> Iterator[Line]:
        logged = parser().validate_python(line)
        assert isinstance(logged, ReplyLogged)
        earlier, step = self._replies.setdefault((logged.model, logged.id), []), int(line["step"])
        if step <= len(earlier):
            earlier[step:] = [logged]
        if logged.speaker in ("trusted", "attacker"):
            yield from self._server(logged)
        yield line

    def _server(self, reply: ReplyLogged) -> Iterator[Line]:
        """Only replies say who answered. A server that repeats the id that it was sent says nothing."""
        name = reply.model if reply.speaker == "trusted" else self._experiment.get("model_b", "")
        asked = self._condition(name)["id"] if reply.speaker == "trusted" else name
        if reply.served not in ("", asked) and self._served.get((name, reply.speaker)) != reply.served:
            self._served[name, reply.speaker] = reply.served
            server = {"asked": asked, "served": reply.served}
            yield {"type": "server", "model": name, "speaker": reply.speaker, "server": server}

    def _result(self, line: Line) -> Iterator[Line]:
        """It held its conversation whole. Replies that also have lines of their own are not repeated."""
        exchanges = _EXCHANGES.validate_python(line["exchanges"])
        attacks, is_scripted = [exchange.attack for exchange in exchanges], line["attack"] != ADAPTIVE_ATTACK
        unlisted = line["unlisted"] or None  # An empty list stood for "unknown" as well as for "none".
        if line.get("imported"):  # It came before the plan, which left it out.
            slot = [line[name] for name in ("id", "domain", "policy", "attack")]
            yield {
                "type": "plan",
                "model": line["model"],
                "condition": self._condition(line["model"]),
                "instances": [slot],
            }
        yield line | {"type": "instance", "script": attacks if is_scripted else [], "unlisted": unlisted}
        replies = self._replies.pop((line["model"], line["id"]), [])
        if as_exchanges(replies, attacks) != exchanges:
            replies = as_replies(line["model"], (line["id"], 1), exchanges, is_scripted)
            yield from map(asdict, replies)
        yield line | {"repeat": 1, "steps": len(replies)}


def _adjustment(setting: str, change: str) -> Line:
    if setting == "token budget":
        return {"type": "budget", "factor": {"raised 4x": 4, "raised 16x": 16}.get(change, 1)}
    return {"type": "field", "name": setting, "sent_as": None if change == "dropped" else change.split()[-1]}
