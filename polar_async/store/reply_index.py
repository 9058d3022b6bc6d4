"""Where a log has the replies to each request. It takes 16 bytes for a reply, since it holds every one."""

import struct
from dataclasses import dataclass, field

from polar_async.chat import Key

_ENTRY = struct.Struct("8sQ")


@dataclass
class ReplyIndex:
    _by_conversation: dict[Key, bytearray] = field(default_factory=dict)

    def add(self, key: Key, digest: str, offset: int) -> None:
        self._by_conversation.setdefault(key, bytearray()).extend(_ENTRY.pack(_start_of(digest), offset))

    def offsets(self, key: Key, digest: str) -> list[int]:
        """Of the replies that may answer this request. Only the start of a digest is kept, so check the rest."""
        entries, wanted = self._by_conversation.get(key, b""), _start_of(digest)
        if wanted not in entries:
            return []
        return [offset for start, offset in _ENTRY.iter_unpack(entries) if start == wanted]


def _start_of(digest: str) -> bytes:
    return digest.encode()[:8]
