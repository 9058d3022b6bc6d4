"""How many conversations may be in flight, and each lane's share of them."""

import contextlib
import logging
import sys
from collections.abc import Sequence
from typing import Any

from polar_async.config import RunConfig
from polar_async.engine.lane import Lane

MOST_WORKERS = 8192
_SPARE_DESCRIPTORS = 64

log = logging.getLogger(__name__)


class WorkerLimit:
    def __init__(self, config: RunConfig, lanes: Sequence[Lane[Any]]) -> None:
        affordable = _affordable(config.max_workers)
        # A conversation that waits for a batch holds no socket, and a wave is the cheaper in time the larger it is.
        self.total = (config.max_workers or sys.maxsize) if config.uses_batches else affordable
        self._one_at_a_time = config.one_at_a_time
        self._servers = {lane: lane.models["trusted"].server() for lane in lanes}

    def advance(self, lanes: Sequence[Lane[Any]]) -> None:
        """Shares are even, so that a slow model cannot take them all."""
        if self._one_at_a_time is not False:
            lanes = self._whose_turn(lanes)
        share = -(-self.total // len(lanes))
        free = self.total - sum([len(lane.active) for lane in lanes])
        for lane in lanes:
            before = len(lane.active)
            lane.advance(min(free, share - before))
            free -= len(lane.active) - before

    def _whose_turn(self, lanes: Sequence[Lane[Any]]) -> list[Lane[Any]]:
        """Where models take turns in a server's memory, only the first that has work left may start any."""
        turns: dict[object, Lane[Any]] = {}
        for lane in lanes:
            server = self._servers[lane]
            takes_turns = server.address and (self._one_at_a_time or server.engine == "ollama")
            turns.setdefault(server.address if takes_turns else lane, lane)
        return list(turns.values())


def _affordable(wanted: int | None) -> int:
    """Each conversation can hold a socket and leave another idle, so raise the limit on open files or hold fewer."""
    workers = wanted or MOST_WORKERS
    if sys.platform == "win32":
        return workers
    import resource

    needed = 2 * workers + _SPARE_DESCRIPTORS
    soft, hard = (needed if n == resource.RLIM_INFINITY else n for n in resource.getrlimit(resource.RLIMIT_NOFILE))
    # macOS refuses more than OPEN_MAX, whatever the hard limit says.
    for limit in (min(needed, hard), min(needed, hard, 10240)):
        with contextlib.suppress(ValueError, OSError):
            if limit > soft:
                resource.setrlimit(resource.RLIMIT_NOFILE, (limit, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
                soft = limit
    affordable = max(1, (soft - _SPARE_DESCRIPTORS) // 2)
    if affordable < (wanted or 1000):
        log.warning("Only %d files may be open (ulimit -n), so at most %d conversations run at once.", soft, affordable)
    return min(workers, affordable)
