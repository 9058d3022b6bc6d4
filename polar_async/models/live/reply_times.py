"""How long one replica takes over one model's requests, and what follows from that. This does no I/O."""

from collections.abc import Mapping
from typing import TypeVar

SHORTEST_STALL_S = 5
OVER_LONGEST = 1.5
MANY_OUT, MISSED_REPLIES = 4, 30
UNTRIED = 4
"""A replica that has never answered is given this many times the patience of the slowest that has."""
SLOWER, LAST_REPLIES = 1.4, 4

Server = TypeVar("Server")


class ReplyTimes:
    def __init__(self) -> None:
        self.replies = 0
        self.mean_s = self._longest_s = self._mean_tokens = 0.0

    def add(self, latency_s: float, tokens: int) -> None:
        self.replies += 1
        weight = 1 / min(self.replies, 100)
        self.mean_s += weight * (latency_s - self.mean_s)
        self._mean_tokens += weight * (tokens - self._mean_tokens)
        self._longest_s = max(self._longest_s, latency_s)

    def patience_s(self, out: int, max_tokens: int) -> float:
        """The silence that no length of reply explains: `max_tokens` would have run out, or many would have ended."""
        full_length_s = self.mean_s * max_tokens / max(1, self._mean_tokens)
        many_s = self.mean_s * MISSED_REPLIES / out if out >= MANY_OUT else full_length_s
        unproven = 1 + MISSED_REPLIES / (MANY_OUT + self.replies) / MANY_OUT  # The first back are the short ones.
        return max(SHORTEST_STALL_S, OVER_LONGEST * unproven * max(self._longest_s, min(full_length_s, many_s)))


def too_slow(servers: Mapping[Server, tuple[float, int]], requests_left: float) -> set[Server]:
    """Those that would hold up the end of the run. Each has its mean time of a reply, and its places."""
    slow = set()
    for server, (mean_s, _) in servers.items():
        faster_per_s = sum(places / other_s for other_s, places in servers.values() if other_s * SLOWER < mean_s)
        if requests_left < LAST_REPLIES * mean_s * faster_per_s:
            slow.add(server)
    return slow
