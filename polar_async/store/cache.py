"""What takes long to work out from a log, kept beside it. Any of it can be deleted, and is then worked out again.

A file holds for the bytes of the log that it was made from, and for the code that made it.
"""

import contextlib
import functools
import hashlib
import importlib
import logging
import os
import pickle
import zlib
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from polar_async.errors import PolarError
from polar_async.files import reading, replacing

FOLDER = "cache"
_CHUNK_BYTES = 4 << 20
_CHECKSUM_BYTES = 4
_PACKAGE = Path(__file__).parent.parent
_SOURCES = ("chat.py", "models/account.py", "results/findings.py", "store/**/*.py", "scoring/**/*.py", "trust/*.py")
_LIBRARY_TYPES = {("builtins", "set"), ("builtins", "bytearray"), ("collections", "Counter")}
# The classes of these modules hold data, and do nothing when they are made.
_PLAIN_MODULES = (
    "chat models.account benchmark.prompts results.findings trust.evidence trust.judgement trust.signs".split()
)
_PLAIN_MODULES += [f"store.{name}" for name in "entries history ledger part reply_index scoreboard status".split()]
_PLAIN_MODULES += [f"store.upgrade.{name}" for name in ("lines", "format1", "format2")]

log = logging.getLogger(__name__)


class Stamp(NamedTuple):
    """The start of a log."""

    length: int = 0
    checksum: int = 0

    def after(self, more: bytes | bytearray) -> "Stamp":
        return Stamp(self.length + len(more), zlib.crc32(more, self.checksum))

    def extended(self, path: Path, length: int) -> "Stamp":
        stamp = self
        with reading(path) as file:
            file.seek(self.length)
            while chunk := file.read(min(_CHUNK_BYTES, length - stamp.length)):
                stamp = stamp.after(chunk)
        return stamp


class _DataOnly(pickle.Unpickler):
    """Folders are passed around, so a cache can name nothing but our own plain types."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in _LIBRARY_TYPES:
            return super().find_class(module, name)
        if module in [f"polar_async.{each}" for each in _PLAIN_MODULES]:
            found = vars(importlib.import_module(module)).get(name)
            if isinstance(found, type) and found.__module__ == module:
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is not allowed")


def save(log_path: Path, name: str, stamp: Stamp, content: object, touched: int | None = None) -> None:
    """`touched` is `last_touched` from before the log was read. A folder that cannot be written just has no cache."""
    with contextlib.suppress(PolarError, OSError), replacing(log_path.with_name(FOLDER) / name) as file:
        packed = pickle.dumps((_code_digest(), *stamp, touched)) + pickle.dumps(content)
        file.write(zlib.crc32(packed).to_bytes(_CHECKSUM_BYTES))
        file.write(packed)


def load(log_path: Path, name: str, known: Stamp | None = None) -> tuple[Stamp, Any] | None:
    """`known` is a stamp that is sure to match."""
    try:
        with (log_path.with_name(FOLDER) / name).open("rb") as file:
            _require_whole(file)
            code, length, checksum, touched = _DataOnly(file).load()
            stamp = Stamp(length, checksum)
            is_unchanged = stamp == known or touched == last_touched(log_path)
            if code == _code_digest() and (is_unchanged or stamp == Stamp().extended(log_path, length)):
                return stamp, _DataOnly(file).load()
    except Exception as error:  # A damaged pickle can raise anything.
        log.debug("The cache %s is not used: %r", name, error)
    return None


def _require_whole(file: BinaryIO) -> None:
    """Check the file against the checksum that it opens with, and go back to what follows that."""
    stated, checksum = int.from_bytes(file.read(_CHECKSUM_BYTES)), 0
    while chunk := file.read(_CHUNK_BYTES):
        checksum = zlib.crc32(chunk, checksum)
    if checksum != stated:
        raise ValueError("it is damaged")
    file.seek(_CHECKSUM_BYTES)


def last_touched(path: Path) -> int:
    """It changes with any write, so the checksum of a log that nobody has touched need not be taken again."""
    status = os.stat(path)
    return hash((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@functools.cache
def _code_digest() -> str:
    paths = sorted(path for pattern in _SOURCES for path in _PACKAGE.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
