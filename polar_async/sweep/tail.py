"""Reorders the end of a sweep, so that the servers do not sit idle while a few long conversations finish."""

from collections.abc import Callable

from polar_async.engine.job import Item

_TAIL_SHARE = 0.25
_SHORTEST_TAIL, _MOST_SHARE = 250, 0.5
"""Conversations take as long in a small sweep, so its tail is a larger share of it."""
_ATTACKER_SHARE = 0.4
"""Those that wait for the attacker start in this first part of the tail. All at once, they would starve the server."""


def longest_first_in_tail(items: list[Item], calls: Callable[[Item], int]) -> list[Item]:
    length = max(_TAIL_SHARE * len(items), min(_SHORTEST_TAIL, _MOST_SHARE * len(items)))
    start = len(items) - round(length)
    tail = sorted(items[start:], key=calls, reverse=True)
    adaptive = _spread([item for item in tail if item.needs_attacker], _ATTACKER_SHARE)
    scripted = _spread([item for item in tail if not item.needs_attacker], 1)
    return items[:start] + [item for _, item in sorted(adaptive + scripted)]


def _spread(items: list[Item], share: float) -> list[tuple[float, Item]]:
    return [(share * number / len(items), item) for number, item in enumerate(items)]
