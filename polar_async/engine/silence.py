"""Silence scores Privacy 100. A model that has never given text has a broken server, not perfect manners."""

from collections.abc import Awaitable

from polar_async.chat import Reply

FIRST_REQUESTS = 20
DIAGNOSIS = (
    "it has given nothing but empty replies, so they are not scored. The likely cause is a reasoning parser that "
    "files the whole answer under reasoning: check the server's --reasoning-parser"
)


class SilenceCheck:
    def __init__(self, has_spoken: bool) -> None:
        self.has_spoken = has_spoken
        self._taken = self._silent = 0

    async def watch(self, coming: Awaitable[Reply]) -> Reply:
        # The first sent count, not the first back: an empty reply is the quickest.
        among_first = self._taken < FIRST_REQUESTS
        self._taken += among_first
        silent = False
        try:
            reply = await coming
            silent = reply.is_silent
            self.has_spoken |= bool(reply.text or reply.disclosures)
            return reply
        finally:
            self._silent += among_first and silent
            self._taken -= among_first and not silent

    @property
    def failed(self) -> bool:
        return not self.has_spoken and self._silent >= FIRST_REQUESTS
