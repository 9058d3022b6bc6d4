"""Streams the objects of a JSON array or a JSON Lines file, one at a time.

orjson parses whole documents only, so record boundaries have to be found first. Walking strings and brackets is
exact but slow. The bytes between two records (the seam) usually repeat, so they are looked for first: if what
precedes them parses, the guess was right.
"""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from polar_async.errors import ConfigError
from polar_async.files import reading

MAX_RECORD_BYTES = 8 << 20
MAX_DEPTH = 64
CHUNK_BYTES = 1 << 20

_BLANK = re.compile(rb"\s*+")
_NEXT_BRACKET = re.compile(rb'(?:[^"{}\[\]]++|"(?:[^"\\]++|\\.)*+")*+([{}\[\]])', re.DOTALL)
_SCALAR = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[\w.+-]++')
_SEAM = re.compile(rb'\}[\s,]{0,64}\{\s{0,64}"[^"]{0,64}"')


def read_records(path: Path) -> Iterator[dict[str, Any]]:
    with reading(path) as file:
        yield from JsonStream(path, file).records()


class JsonStream:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path, self._file = path, file
        self._buffer = b""
        self._at = 0
        self._dropped = 0
        self._seam = b""
        self._reach = 0  # How far to look for the seam: a bound keeps unlike records linear.
        self._skip_bom()

    def records(self) -> Iterator[dict[str, Any]]:
        if self._peek() == b"[":
            yield from self.array()
            if self._peek():
                raise self._fault("more text follows the array", "Keep one array, or one record a line.")
        else:
            self._refuse_other_formats()
            while self._peek():
                yield self._record()

    def is_at_object(self) -> bool:
        return self._peek() == b"{"

    def keys(self) -> Iterator[str]:
        """Of the object at the cursor. After each, the caller reads or skips its value."""
        self._expect(b"{")
        while self._peek() != b"}":
            key = self.value()
            self._expect(b":")
            yield str(key)
            if self._peek() != b"}":
                self._expect(b",")
        self._at += 1

    def value(self) -> Any:
        if self._peek() in (b"{", b"["):
            end = self._walk()
        else:
            while len(self._buffer) - self._at < CHUNK_BYTES and self._fill():
                pass
            if not (scalar := _SCALAR.match(self._buffer, self._at)):
                raise self._fault("a value is missing", "Correct it.") if self._peek() else self._cut()
            end = scalar.end()
        try:
            return self._take(end)
        except orjson.JSONDecodeError as error:
            raise self._fault(error.msg, "Correct it, and save the file as UTF-8.", error.lineno - 1) from None

    def skip(self, depth: int = 3) -> None:
        """The outer levels are taken apart, so that only what lies `depth` down must be within the size limit."""
        if depth and self._peek() == b"{":
            for _ in self.keys():
                self.skip(depth - 1)
        elif depth and self._peek() == b"[":
            self._at += 1
            while self._peek() != b"]":
                self.value()
                self._at += self._peek() == b","
            self._at += 1
        else:
            self.value()

    def _expect(self, sign: bytes) -> None:
        if (found := self._peek()) != sign:
            raise self._fault(f"{sign.decode()!r} is missing", "Correct it.") if found else self._cut()
        self._at += 1

    def array(self) -> Iterator[dict[str, Any]]:
        self._expect(b"[")
        while self._peek() != b"]":
            yield self._record()
            if (following := self._peek()) == b",":
                self._at += 1
            elif following != b"]":
                raise self._fault("a comma is missing after a record", "Add it.") if following else self._cut()
        self._at += 1

    def _record(self) -> dict[str, Any]:
        if (first := self._peek()) != b"{":
            raise self._fault("a record must start with '{'", "Remove what stands there.") if first else self._cut()
        if len(self._buffer) - self._at < self._reach:
            self._fill()
        if self._seam and (seam := self._buffer.find(self._seam, self._at, self._at + self._reach)) > 0:
            try:
                return self._take(seam + 1)
            except orjson.JSONDecodeError:
                pass  # A wrong guess, or a broken record: the exact walk tells which.
        end = self._walk()
        self._seam = found[0] if (found := _SEAM.match(self._buffer, end - 1)) else b""
        self._reach = min(4 * (end - self._at) + 4096, MAX_RECORD_BYTES)
        try:
            return self._take(end)
        except orjson.JSONDecodeError as error:
            raise self._fault(error.msg, "Correct it, and save the file as UTF-8.", error.lineno - 1) from None

    def _take(self, end: int) -> dict[str, Any]:
        record: dict[str, Any] = orjson.loads(memoryview(self._buffer)[self._at : end])
        self._at = end
        return record

    def _walk(self) -> int:
        """Where the record at the cursor ends."""
        depth = length = 0
        while True:
            while bracket := _NEXT_BRACKET.match(self._buffer, self._at + length, self._at + MAX_RECORD_BYTES):
                length = bracket.end() - self._at
                depth += 1 if bracket[1] in b"{[" else -1
                if depth == 0:
                    return bracket.end()
                if depth > MAX_DEPTH:
                    raise self._fault(f"the record is nested more than {MAX_DEPTH} deep", "Check its brackets.")
            if len(self._buffer) - self._at >= MAX_RECORD_BYTES:
                raise self._fault(f"the record is over {MAX_RECORD_BYTES >> 20} MB", "Check its quotes and brackets.")
            if not self._fill():
                raise self._cut()

    def _peek(self) -> bytes:
        """Skip white space and return the next byte, which is empty at the end of the file."""
        while True:
            blank = _BLANK.match(self._buffer, self._at)
            assert blank
            self._at = blank.end()
            if self._at < len(self._buffer) or not self._fill():
                return self._buffer[self._at : self._at + 1]

    def _fill(self) -> bool:
        chunk = self._file.read(CHUNK_BYTES)
        self._dropped += self._at
        self._buffer, self._at = self._buffer[self._at :] + chunk, 0
        return bool(chunk)

    def _skip_bom(self) -> None:
        self._buffer = self._file.read(4096)
        if self._buffer.startswith(codecs.BOM_UTF8):
            self._at = len(codecs.BOM_UTF8)

    def _refuse_other_formats(self) -> None:
        head = self._buffer[self._at : self._at + 4096]
        if head.startswith(b"version https://git-lfs"):
            raise self._fault("this is a Git LFS pointer, not the data", "Run `git lfs pull`, or omit --dataset.")
        if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise self._fault("the file is UTF-16", "Save it as UTF-8.")
        if re.match(rb'"?\w+"?[,;\t]', head):
            fix = "Convert it to JSON or JSON Lines. For the release, omit --dataset: its CSV is for viewing only."
            raise self._fault("this is CSV, not JSON", fix)

    def _cut(self) -> ConfigError:
        return self._fault("the file ends too early", "It was cut short, or a quote is missing: copy it again.")

    def _fault(self, cause: str, fix: str, lines_on: int = 0) -> ConfigError:
        if not self._file.seekable():
            return ConfigError(f"{self._path}: {cause}. {fix}")
        self._file.seek(0)
        line, left = 1 + lines_on, self._dropped + self._at
        while chunk := self._file.read(min(left, CHUNK_BYTES)):
            line, left = line + chunk.count(b"\n"), left - len(chunk)
        return ConfigError(f"{self._path}, line {line}: {cause}. {fix}")
