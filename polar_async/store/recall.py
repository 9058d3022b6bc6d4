"""Answers a request from the log, if that holds a believed reply which may serve it."""

from collections.abc import Iterable, Iterator

from polar_async.chat import Key, Speaker
from polar_async.models.account import ServerInfo
from polar_async.store.entries import ReplyLogged
from polar_async.store.history import History
from polar_async.store.identity import differences, of_server
from polar_async.store.reading import Reader
from polar_async.trust.judgement import BELIEVED, Kind, judge


class Recall:
    def __init__(self, history: History, reader: Reader) -> None:
        self._history, self._reader = history, reader

    def reply(self, label: str, key: Key, digests: Iterable[str], name: str) -> ReplyLogged | None:
        """The reply to a request that is known by any of `digests`, and is for the model `name`."""
        for digest in digests:
            logged = map(self._reader.reply_at, self._history.replies.offsets(key, digest))
            for reply in sorted(logged, key=lambda reply: reply.model != label):  # The label's own comes first.
                if reply.request == digest and self._is_usable(reply) and self._may_serve(reply, label, name):
                    return reply
        return None

    def believed(self, offsets: Iterable[int]) -> Iterator[ReplyLogged]:
        """The replies of one conversation, as far as they are believed."""
        for reply in map(self._reader.reply_at, offsets):
            if judge(reply, self._history.evidence) is not BELIEVED:
                return
            yield reply

    def _is_usable(self, reply: ReplyLogged) -> bool:
        """Silence can be vouched for only by its own launch, since the server may have been mended since."""
        verdict, current = judge(reply, self._history.evidence), self._history.current
        is_current = current is not None and _launch_of(reply) == current.launch.id
        return verdict is BELIEVED or (verdict.kind is Kind.AWAITS_TEXT and is_current)

    def _may_serve(self, reply: ReplyLogged, label: str, name: str) -> bool:
        """A reply serves every label that its launch sent to that model at that endpoint."""
        origin = self._history.parts.get(_launch_of(reply))
        if origin is None:
            return reply.model == label
        if label not in origin.conditions:
            return False
        if reply.by_function:
            return reply.model == label
        then = origin.servers.get((name, reply.speaker))
        if then is None or reply.source not in then.sources:
            return reply.model == label
        return not self._has_changed(name, reply.speaker, then.server)

    def _has_changed(self, name: str, speaker: Speaker, then: ServerInfo) -> bool:
        current = self._history.current
        now = current.servers.get((name, speaker)) if current else None
        old, new = of_server(name, speaker, then), of_server(name, speaker, now.server) if now else {}
        return bool(differences(old, new, self._history.vouched))


def _launch_of(reply: ReplyLogged) -> str:
    return reply.source.partition(".")[0]
