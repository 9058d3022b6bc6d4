"""Parses the lines of a log, in whichever format each launch wrote."""

import codecs
from pathlib import Path

import orjson
from pydantic import ValidationError

from polar_async.errors import ConfigError
from polar_async.store.entries import VERSION, Entry, Launch, parser
from polar_async.store.upgrade.format1 import Format1
from polar_async.store.upgrade.format2 import Format2, Placed

_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OverflowError)


class LineParser:
    """Reads one log's lines in order."""

    def __init__(self) -> None:
        self._version = VERSION
        self._format1, self._format2 = Format1(), Format2()

    def parse(self, raw: bytes, offset: int, path: Path) -> list[Placed] | None:
        """The entries that a line stands for. None if it is damaged."""
        raw = raw.removeprefix(codecs.BOM_UTF8)
        if self._version == VERSION:
            entry = _current(raw)
            if entry and not (type(entry) is Launch and entry.version != VERSION):
                return [(offset, entry)]
        try:
            line = orjson.loads(raw)
            if line["type"] == "run":
                return self._launch(line, offset, path)
            return self._upgraded(line, offset) if self._version < VERSION else None
        except _DAMAGE:
            return None

    def flush(self, offset: int) -> list[Placed]:
        """What is still held back at the end of the file."""
        return list(self._format2.flush(offset))

    def _launch(self, line: dict[str, object], offset: int, path: Path) -> list[Placed]:
        version = int(str(line["version"]))
        if version > VERSION:
            raise ConfigError(
                f"{path} has format version {version}, and this release reads {VERSION}. Upgrade polar-async."
            )
        self._version = version
        if version == VERSION:
            return [*self.flush(offset), (offset, parser().validate_python(line))]
        return self._upgraded(line, offset)

    def _upgraded(self, line: dict[str, object], offset: int) -> list[Placed]:
        lines = self._format1.lines(line) if self._version == 1 else [line]
        return [placed for each in lines for placed in self._format2.entries(each, offset)]


def parse_alone(raw: bytes) -> list[Entry]:
    """The entries that hold a line's texts. The lines around it need not be known."""
    if entry := _current(raw):
        return [entry]
    try:
        return [entry for each in Format1().lines(orjson.loads(raw)) for _, entry in Format2().entries(each, 0)]
    except _DAMAGE:
        return []


def _current(raw: bytes) -> Entry | None:
    try:
        entry: Entry = parser().validator.validate_json(raw)
    except ValidationError:
        return None
    return entry
