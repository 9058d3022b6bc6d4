"""Which shards a merged folder lacks."""

from collections.abc import Collection
from typing import TypeAlias

Selection: TypeAlias = tuple[int, str] | None
"""The size and a digest of what a shard is a share of. Format 1 does not say."""
Shards: TypeAlias = dict[tuple[str, Selection], list[str]]
"""The ids of each shard that is held."""


def missing(held: Shards) -> list[str]:
    """Every selection must be whole, unless it is part of a larger one, as a smoke run is."""
    covered: set[str] = set()
    selections: list[Selection] = [*sorted({selection for _, selection in held if selection}, reverse=True)]
    for selection in selections or [None]:
        gaps = _gaps({shard for shard, of in held if of in (None, selection)})
        ids = {id for (_, of), own in held.items() if of == selection for id in own}
        if gaps and not (ids and ids <= covered):
            return gaps
        covered |= ids
    return []


def _gaps(shards: Collection[str]) -> list[str]:
    """A selection may have been split in several ways, and one whole split is enough."""
    counts = sorted({int(shard.partition("/")[2]) for shard in shards})
    splits = ([f"{number}/{count}" for number in range(1, count + 1)] for count in counts)
    return min(([shard for shard in split if shard not in shards] for split in splits), key=len, default=[])
