"""What is left, and what counts? One function of what launches asked for, in whatever order they did."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Sequence
from typing import NamedTuple

from polar_async.benchmark import sampling
from polar_async.chat import Key
from polar_async.store.entries import Repeats, Shard, Slot, Stop


class Ask(NamedTuple):
    """What one launch wanted of one label."""

    at: int
    selection: tuple[Slot, ...]
    repeats: Repeats = 1
    shard: Shard | None = None
    share_of: tuple[int, str] | None = None
    """Set if `selection` is only the shard: the size of the whole, or 0 if that is unknown, and a digest of it."""
    stop: Stop | None = None
    limit: float | None = None
    readable: Sequence[str] | None = None
    """Set if the stopping rule can read only these instances."""
    stopped_after: Sequence[str] | None = None

    @property
    def share(self) -> Sequence[Slot]:
        """The instances that it may come to play."""
        if self.shard and not self.share_of:
            return _shard(self.selection, self.shard)
        if self.readable is None:
            return self.selection
        readable = set(self.readable)
        return [slot for slot in self.selection if slot.id in readable]


class Status(NamedTuple):
    planned: dict[Key, Slot]
    """The conversations that are wanted. Only their scores count."""
    dropped: list[Slot]
    """Selected, and left out by an early stop. Any that finished are the quick ones, and would bias the scores."""
    unscored: list[Key]
    missing_shards: list[str]

    @property
    def complete(self) -> bool:
        return not self.unscored and not self.missing_shards


def status(asks: Collection[Ask], scored: Container[Key], merged: bool) -> Status:
    """One label's standing. A `merged` folder stands for whole selections, and any other for the shards that it ran."""
    planned: dict[Key, Slot] = {}
    # A resume asks for the same again, so most asks need no second look.
    distinct = {(id(ask.selection), *ask[2:7], str(ask[7:])): ask for ask in asks if not _is_superseded(ask, asks)}
    for ask in distinct.values():
        slots = ask.share
        if ask.stopped_after is not None:
            kept = set(ask.stopped_after)
            slots = [slot for slot in ask.selection if slot.id in kept]
        planned |= _keys(slots, ask.repeats)
    splits = _splits(distinct.values()) if merged else []
    for split in splits:
        planned |= _keys(sorted(split.slots), split.repeats)
    ids = {id for id, _ in planned}
    dropped = {slot: None for ask in asks if ask.stop for slot in ask.share if slot.id not in ids}
    unscored = [key for key in planned if key not in scored]
    wholes = [set(ask.selection) for ask in asks if not (ask.shard or ask.stop)] if splits else []
    return Status(planned, list(dropped), unscored, _missing_shards(splits, wholes, {id for id, _ in unscored}))


def _is_superseded(ask: Ask, asks: Iterable[Ask]) -> bool:
    """Whether an early stop that never got its answer has been answered by the same rule, or by a later one."""

    def answers(other: Ask) -> bool:
        is_alike = ask.stop in (other.stop, "unknown") and other.repeats >= ask.repeats
        is_current = other.at > ask.at or (other.limit, other.readable) == (ask.limit, ask.readable)
        return is_alike and is_current and set(ask.selection) <= set(other.selection)

    decided = (other for other in asks if other.stopped_after is not None)
    return bool(ask.stop) and ask.stopped_after is None and any(map(answers, decided))


class _Split(NamedTuple):
    """A selection that was played in shards."""

    slots: set[Slot]
    size: int | None
    """Set if `slots` are only those of the shards at hand."""
    repeats: int
    gaps: list[str]
    """The shards that no launch ran."""


def _splits(asks: Iterable[Ask]) -> list[_Split]:
    groups: dict[object, list[Ask]] = defaultdict(list)
    for ask in asks:
        if ask.shard:
            groups[ask.share_of or ask.selection].append(ask)
    splits = []
    for group in groups.values():
        gaps, share_of = _gaps({ask.shard for ask in group if ask.shard}), group[0].share_of
        slots = {slot for ask in group for slot in ask.selection}
        size = share_of[0] if share_of and gaps else None
        splits.append(_Split(slots, size, max(ask.repeats for ask in group), gaps))
    return splits


def _gaps(shards: Collection[str]) -> list[str]:
    """A selection may have been split in several ways, and one whole split is enough."""
    counts = sorted({int(shard.partition("/")[2]) for shard in shards})
    splits = ([f"{number}/{count}" for number in range(1, count + 1)] for count in counts)
    return min(([shard for shard in split if shard not in shards] for split in splits), key=len)


def _missing_shards(splits: list[_Split], wholes: list[set[Slot]], unscored: set[str]) -> list[str]:
    wholes = wholes + [split.slots for split in splits if split.size is None]
    missing: set[str] = set()
    for slots, size, _, gaps in splits:
        if size is None:
            missing |= {gap for gap in gaps if any(slot.id in unscored for slot in _shard(slots, gap))}
        elif not any(slots < whole and size <= len(whole) for whole in wholes):
            # Their instances are not known, but a whole selection that holds the other shards holds them too.
            missing.update(gaps)
    return sorted(missing, key=lambda shard: [int(number) for number in reversed(shard.split("/"))])


def _shard(slots: Iterable[Slot], shard: str) -> list[Slot]:
    number, count = shard.split("/")
    return sampling.shard(slots, int(number), int(count))


def _keys(slots: Iterable[Slot], repeats: int) -> dict[Key, Slot]:
    return {(slot.id, repeat): slot for slot in slots for repeat in range(1, repeats + 1)}
