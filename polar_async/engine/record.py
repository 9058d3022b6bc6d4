"""Writes down what a launch hears from its models, in the order in which it hears it."""

import itertools
from typing import Any

from polar_async.chat import Reply, Request, Unread, Usage
from polar_async.store.entries import CheckLogged, ReplyLogged
from polar_async.store.folder import Folder
from polar_async.trust.signs import most_tokens


class LaunchRecord:
    def __init__(self, folder: Folder) -> None:
        self._folder, self._sources = folder, itertools.count()
        self.evidence = folder.history.evidence
        self.count = 0

    def new_source(self) -> str:
        return f"{self._folder.part.launch.id}.{next(self._sources)}"

    def note_reply(
        self, request: Request, reply: Reply, source: str, sent: int, unread: Unread = "", by_function: bool = False
    ) -> ReplyLogged:
        call = request.call
        assert call
        call.usd = None if call.usd is None or reply.usd is None else call.usd + reply.usd
        id, repeat = call.key
        place: dict[str, Any] = {
            "model": call.label,
            "id": id,
            "repeat": repeat,
            "step": call.step,
            "request": call.digest,
        }
        facts = self._facts(request, reply, source, sent)
        line = ReplyLogged(**place, **facts, unread=unread, by_function=by_function, usd=call.usd)
        self._folder.record(line)
        return line

    def note_check(self, request: Request, reply: Reply, source: str, sent: int, padding: int = 0) -> CheckLogged:
        line = CheckLogged(**self._facts(request, reply, source, sent), padding=padding)
        self._folder.record(line)
        return line

    def _facts(self, request: Request, reply: Reply, source: str, sent: int) -> dict[str, Any]:
        self.count += 1
        usage = reply.usage or Usage()
        return {
            "speaker": request.speaker,
            "text": reply.text,
            "finish": reply.finish,
            "reason": reply.reason,
            "reasoning": reply.reasoning,
            "tags": reply.tags,
            "disclosures": reply.disclosures,
            "served": reply.served,
            "fingerprint": reply.fingerprint,
            "host": reply.host,
            "fallback": reply.fallback,
            "streamed": reply.streamed,
            "prompt_tokens": usage.input,
            "output_tokens": usage.output,
            "reasoning_tokens": usage.reasoning,
            "max_tokens": request.max_tokens,
            "chars": request.chars,
            "most_tokens": most_tokens(request) if reply.finish == "filtered" else 0,
            "source": source,
            "number": self.count,
            "sent": sent,
        }
