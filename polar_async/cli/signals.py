"""Ctrl-C and SIGTERM: the first unwinds the run in order, and a second leaves at once."""

import os
import signal
import sys
from typing import NoReturn


class Interruption:
    def __init__(self) -> None:
        self._received = 0
        signal.signal(signal.SIGINT, self._handle)
        signal.signal(signal.SIGTERM, self._handle)

    def leave(self) -> NoReturn:
        print("\nStopped. What was logged is kept.", file=sys.stderr, flush=True)
        # Not sys.exit: a user's blocking function may never return, and its thread would be waited for.
        os._exit(128 + (self._received or signal.SIGINT))

    def _handle(self, number: int, _: object) -> None:
        if self._received:
            os._exit(128 + self._received)
        self._received = number
        import asyncio

        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            raise KeyboardInterrupt from None
        # Raised between two steps of the loop, never half-way through logging a reply. The run is then cancelled.
        loop.call_soon_threadsafe(signal.default_int_handler, number, None)
