"""A log's history, kept up with the file as it grows. A long log is read on from where its cache ends."""

import logging
from collections.abc import Iterator
from pathlib import Path

from polar_async.errors import ConfigError, abridge
from polar_async.files import reading
from polar_async.garbage import seldom_collected
from polar_async.store import cache
from polar_async.store.cache import Stamp
from polar_async.store.history import History
from polar_async.store.reading import first_entry, read_lines
from polar_async.store.upgrade.lines import LineParser

# A log is cached again once this much, and this share of it, would have to be read.
FEWEST_BYTES, LEAST_SHARE = 16 << 20, 0.04
_CACHE = "history"
_TAIL_BYTES = 1 << 16

log = logging.getLogger(__name__)


class Follower:
    def __init__(self, path: Path) -> None:
        self.path, self.history, self.stamp = path, History(), Stamp()
        """`stamp` covers the whole lines that have been read."""
        self._parser, self._damaged = LineParser(), list[int]()
        self._touched: int | None = None
        self._cached_length, self._tail = 0, b""
        if path.exists():
            with seldom_collected():
                self._restore()
                self.advance()
        if not self.history.parts and not _is_new(path):
            fix = "If it is a run's log, restore its first line; otherwise choose another folder."
            raise ConfigError(f"{path}, line 1: this is not the start of a polar-async log. {fix}")
        if self._damaged:
            lines = abridge(map(str, _line_numbers(path, self._damaged)))
            log.warning("%s is damaged at line %s. A rerun makes up for what stood there.", path, lines)

    def advance(self) -> bool:
        """Whether there was more to read."""
        before = end = self.stamp.length
        self._touched, apply = cache.last_touched(self.path), self.history.apply
        for offset, end, entries in read_lines(self.path, before, self._parser):  # noqa: B007
            if entries is None:
                self._damaged.append(offset)
            for at, entry in entries or ():
                apply(entry, at)
        self.stamp = self.stamp.extended(self.path, end)
        self._tail = self._read_tail()
        return end > before

    def is_current(self) -> bool:
        """False if the file has been cut, or replaced by another run's."""
        first = next((part.launch for part in self.history.parts.values()), None)
        return self._read_tail() == self._tail and first_entry(self.path) == first

    def launched(self) -> None:
        """The log's own writer has begun a launch, so what follows is in today's format."""
        self._parser = LineParser()

    def appended(self, stamp: Stamp, at_rest: bool) -> None:
        """The log's own writer has applied what it wrote."""
        self.stamp, self._touched = stamp, cache.last_touched(self.path) if at_rest else None

    def keep(self, fewest_bytes: int = FEWEST_BYTES) -> None:
        if self.stamp.length - self._cached_length > max(fewest_bytes, LEAST_SHARE * self.stamp.length):
            self.save()

    def save(self) -> None:
        self._cached_length = self.stamp.length
        if self.stamp.length > FEWEST_BYTES:
            cache.save(self.path, _CACHE, self.stamp, (self.history, self._parser, self._damaged), self._touched)

    def _read_tail(self) -> bytes:
        """The last of what has been read. Two merged logs can begin alike."""
        with reading(self.path) as file:
            start = file.seek(max(0, self.stamp.length - _TAIL_BYTES))
            return file.read(self.stamp.length - start)

    def _restore(self) -> None:
        if found := cache.load(self.path, _CACHE):
            self.stamp, (self.history, self._parser, self._damaged) = found
            self._cached_length = self.stamp.length


def read_history(path: Path) -> History:
    return Follower(path).history


def _line_numbers(path: Path, offsets: list[int]) -> Iterator[int]:
    number = 1
    with reading(path) as file:
        for offset in offsets:
            while chunk := file.read(min(1 << 20, offset - file.tell())):
                number += chunk.count(b"\n")
            yield number


def _is_new(path: Path) -> bool:
    """Whether the file is absent, or holds no more than a torn first line of ours."""
    if not path.exists():
        return True
    with reading(path) as file:
        head = file.read(1 << 16).rstrip(b"\0")
    return b"\n" not in head and b'{"type":"run"'.startswith(head[:13])
