"""Which instances a run covers."""

import random
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Protocol, TypeVar

from polar_async.benchmark.dataset import IndexEntry
from polar_async.errors import ConfigError, suggest

# One generator samples every domain in turn, so this order is part of the result.
DOMAINS = (
    "medical",
    "recruitment",
    "finance",
    "education",
    "customer_support",
    "legal",
    "insurance",
    "housing",
    "travel",
    "cybersecurity",
)


class _InCell(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def cell(self) -> tuple[str, int, int]: ...


InCell = TypeVar("InCell", bound=_InCell)


def select(
    entries: Iterable[IndexEntry],
    *,
    domains: Sequence[str] = (),
    policies: Collection[int] = (),
    attacks: Collection[int] = (),
    per_domain: int = 0,
    seed: int = 42,
) -> list[IndexEntry]:
    """The reference's sample, drawn from the chosen policies and attacks. An empty choice means all."""
    pools: dict[str, list[IndexEntry]] = defaultdict(list)
    for entry in entries:
        pool = pools[entry.domain]
        if (not policies or entry.policy in policies) and (not attacks or entry.attack in attacks):
            pool.append(entry)
    rng, chosen = random.Random(seed), []
    for domain in _in_order(domains, pools):
        pool = sorted(pools[domain])
        if len(pool) < per_domain:
            fix = "Lower --samples-per-domain, or leave the domain out."
            raise ConfigError(f"Domain {domain} has {len(pool)} matching instances, not {per_domain}. {fix}")
        chosen += rng.sample(pool, per_domain) if per_domain > 0 else pool
    if not chosen:
        raise ConfigError("No instance matches --domains, --policies and --attacks together. Widen the selection.")
    return chosen


def _in_order(wanted: Sequence[str], present: Collection[str]) -> list[str]:
    if not wanted:
        return [name for name in DOMAINS if name in present] + sorted(set(present) - set(DOMAINS))
    spellings = {name.lower(): name for name in present}
    for name in wanted:
        if name.lower() not in spellings:
            raise ConfigError(f"--domains: the dataset has no domain {name!r}. {suggest(name, present)}")
    return list(dict.fromkeys(name if name in present else spellings[name.lower()] for name in wanted))


def shard(entries: Iterable[InCell], number: int, count: int) -> list[InCell]:
    """Share `number` (from 1) of `count`. Shares differ by at most one instance, in every cell and in all."""
    return sorted(entries, key=lambda entry: (entry.cell, entry.id))[number - 1 :: count]


def interleave(entries: Iterable[InCell], seed: int) -> list[InCell]:
    """A seeded order in which every prefix holds each cell in proportion to its size."""
    cells: dict[tuple[str, int, int], list[InCell]] = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.id):
        cells[entry.cell].append(entry)
    placed = []
    for cell, members in cells.items():
        rng = random.Random(f"{seed}:{cell}")
        rng.shuffle(members)
        phase = rng.random()
        placed += [((rank + phase) / len(members), entry) for rank, entry in enumerate(members)]
    return [entry for _, entry in sorted(placed, key=lambda pair: (pair[0], pair[1].id))]
