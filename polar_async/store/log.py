"""The append-only log: one JSON object a line. A line counts only once its line feed is written."""

import codecs
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import orjson
from pydantic import Field, TypeAdapter, ValidationError

from polar_async.errors import ConfigError, StorageError
from polar_async.files import reading
from polar_async.store.entries import VERSION, Entry

LOG_NAME = "log.jsonl"
MAX_LINE_BYTES = 64 << 20
_MOST_DEFERRED_BYTES = 1 << 16


class Line(NamedTuple):
    number: int
    offset: int
    raw: bytes
    entry: Entry | None
    """None if the line is damaged."""


@functools.cache
def _parser() -> TypeAdapter[Entry]:
    return TypeAdapter(Annotated[Entry, Field(discriminator="type")])


def parse_line(raw: bytes) -> Entry | None:
    try:
        return _parser().validate_json(raw.removeprefix(codecs.BOM_UTF8))
    except ValidationError:
        return None


def read_lines(path: Path) -> Iterator[Line]:
    """Every whole line but blank ones. What follows the last line feed was torn by a crash, and is left out."""
    with reading(path) as file:
        number = offset = 0
        while raw := file.readline(MAX_LINE_BYTES):
            if raw.endswith(b"\n"):
                number += 1
                if b'"run"' in raw[:16]:
                    _refuse_newer(raw, path)
                if not raw.isspace():
                    yield Line(number, offset, raw, parse_line(raw))
            offset += len(raw)


def is_unborn(path: Path) -> bool:
    """Whether the file is absent, or holds no more than a torn first line of ours."""
    if not path.exists():
        return True
    with reading(path) as file:
        head = file.read(1 << 16).rstrip(b"\0")
    return b"\n" not in head and b'{"type":"run"'.startswith(head[:13])


def _refuse_newer(raw: bytes, path: Path) -> None:
    try:
        version = int(orjson.loads(raw)["version"])
    except (ValueError, LookupError, TypeError):
        return
    if version > VERSION:
        raise ConfigError(
            f"{path} has format version {version}, and this release reads {VERSION}. Upgrade polar-async."
        )


class LogWriter:
    def __init__(self, path: Path, length: int) -> None:
        """Appends after the first `length` bytes, dropping the torn tail behind them."""
        self._path, self._length = path, length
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
                del self._unwritten[: self._file.write(self._unwritten)]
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
