"""Appends to the log: one JSON object a line. A line counts only once its line feed is written."""

import os
from pathlib import Path

import orjson

from polar_async.errors import StorageError
from polar_async.store.cache import Stamp
from polar_async.store.entries import Entry

LOG_NAME = "log.jsonl"
_MOST_DEFERRED_BYTES = 1 << 16


class LogWriter:
    def __init__(self, path: Path, start: Stamp) -> None:
        """Appends after `start`, dropping the torn tail behind it."""
        self._path, self._length, self.written = path, (length := start.length), start
        self._file = path.open("ab", buffering=0)
        self._file.truncate(length)
        self._unwritten = bytearray()
        self._synced = length
        self._failure: str | None = None

    def append(self, entry: Entry, defer: bool = False) -> int:
        """Returns the entry's offset. A deferred one goes out with the next, in the same write."""
        line, offset = orjson.dumps(entry, default=tuple, option=orjson.OPT_APPEND_NEWLINE), self._length
        self._length += len(line)
        self._unwritten += line
        if not defer or len(self._unwritten) > _MOST_DEFERRED_BYTES:
            self.flush()
        return offset

    def flush(self) -> None:
        # After a short write, another would bury a torn line in the middle of the log.
        while self._unwritten and not self._failure:
            try:
                count = self._file.write(self._unwritten)
                self.written = self.written.after(self._unwritten[:count])
                del self._unwritten[:count]
            except OSError as error:
                self._fail(error)
        if self._failure:
            raise StorageError(self._failure)

    def sync(self) -> None:
        """Blocks until the disk has what was written, so it is called from a thread."""
        if self._synced != (length := self._length - len(self._unwritten)):
            try:
                os.fsync(self._file.fileno())
            except OSError as error:
                raise StorageError(self._fail(error)) from None
            self._synced = length

    def close(self) -> None:
        with self._file:
            if not self._failure:
                self.flush()
                self.sync()

    def _fail(self, error: OSError) -> str:
        self._failure = f"Cannot write {self._path}: {error.strerror}. Make room on the disk, then rerun to resume."
        return self._failure
