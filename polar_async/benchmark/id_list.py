"""--ids: a list of instances, as people save one."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from polar_async.benchmark.dataset import IndexEntry
from polar_async.errors import ConfigError, suggest
from polar_async.files import read_text


def listed(ids: Path | Sequence[str], entries: Mapping[str, IndexEntry]) -> list[IndexEntry]:
    lines = read_text(ids).split("\n") if isinstance(ids, Path) else ids
    source = f"{ids}, line" if isinstance(ids, Path) else "ids, item"
    spellings: dict[str, list[str]] = {}
    for id in entries:
        spellings.setdefault(id.casefold(), []).append(id)
    found = {}
    for number, line in enumerate(lines, 1):
        if name := line.strip():
            matches = [name] if name in entries else spellings.get(name.casefold(), [])
            if len(matches) != 1:
                raise ConfigError(
                    f"{source} {number}: the dataset has no instance {name[:200]!r}. "
                    f"Write one id a line. {suggest(name[:200], matches or entries)}"
                )
            found[matches[0]] = entries[matches[0]]
    if not found:
        raise ConfigError(f"--ids: {ids} names no instance. Write one id a line.")
    return list(found.values())
