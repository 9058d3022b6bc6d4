"""Reads a log: line by line, or at the offsets that a history has noted."""

import codecs
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

import orjson
from pydantic import ValidationError

from polar_async.errors import ConfigError
from polar_async.files import reading
from polar_async.store.entries import VERSION, Ended, Entry, InstanceLogged, Launch, ReplyLogged, Result, parser
from polar_async.store.format1 import Upgrade
from polar_async.store.history import History, Score
from polar_async.store.transcripts import Transcript, as_exchanges

MAX_LINE_BYTES = 64 << 20

Kind = TypeVar("Kind")


class Line(NamedTuple):
    offset: int
    end: int
    entries: list[Entry] | None
    """None if the line is damaged. There is more than one only in format 1."""


class _Parser:
    def __init__(self, upgrade: Upgrade | None = None) -> None:
        self._upgrade, self._validate = upgrade or Upgrade(), parser().validator.validate_json

    def parse(self, raw: bytes) -> list[Entry]:
        raw = raw.removeprefix(codecs.BOM_UTF8)
        try:
            entry: Entry = self._validate(raw)
        except ValidationError:
            return self._as_format_1(raw)
        # These two lines of format 1 are valid in format 2, and yet say more.
        if (type(entry) is Launch and entry.version == 1) or (type(entry) is Ended and b"missing_shards" in raw):
            return self._as_format_1(raw)
        return [entry]

    def _as_format_1(self, raw: bytes) -> list[Entry]:
        try:
            return self._upgrade.entries(orjson.loads(raw))
        except (ValueError, LookupError, TypeError, AttributeError):
            return []


def read_lines(path: Path, end: int = 0, upgrade: Upgrade | None = None) -> Iterator[Line]:
    """Every whole line after `end`. What follows the last line feed was torn by a crash, and is left out."""
    parse = _Parser(upgrade).parse
    with reading(path) as file:
        file.seek(end)
        while raw := file.readline(MAX_LINE_BYTES):
            offset, end = end, end + len(raw)
            if raw.endswith(b"\n"):
                if b'"run"' in raw[:16]:
                    _refuse_newer(raw, path)
                yield Line(offset, end, [] if raw.isspace() else parse(raw) or None)
            elif len(raw) < MAX_LINE_BYTES:
                return  # Its writer may be in the middle of it.


def first_entry(path: Path) -> Entry | None:
    return next((entry for line in read_lines(path) for entry in line.entries or ()), None)


def ended_complete(path: Path) -> bool:
    """Whether the last launch finished all that it planned. Only the log's last line is read."""
    with reading(path) as file:
        file.seek(max(0, path.stat().st_size - 200))
        return _Parser().parse(file.read().rstrip().rpartition(b"\n")[2]) == [Ended(complete=True)]


class Reader:
    """Fetches the texts that a history leaves in the log."""

    def __init__(self, file: BinaryIO, history: History, path: Path) -> None:
        self._file, self._history, self._path = file, history, path
        self._last_instance: tuple[int, InstanceLogged] | None = None

    def transcript(self, score: Score) -> Transcript:
        return self.transcript_at(self._history.instances[score.id].offset, score.offsets)

    def transcript_at(self, instance_offset: int, offsets: Sequence[int]) -> Transcript:
        instance = self._instance_at(instance_offset)
        return Transcript(instance, as_exchanges(self._replies_at(offsets), instance.script), self._result_at(offsets))

    def instance(self, id: str) -> InstanceLogged:
        return self._instance_at(self._history.instances[id].offset)

    def replies(self, score: Score) -> list[ReplyLogged]:
        return self._replies_at(score.offsets)

    def result(self, score: Score) -> Result:
        return self._result_at(score.offsets)

    def _instance_at(self, offset: int) -> InstanceLogged:
        if not self._last_instance or self._last_instance[0] != offset:
            self._last_instance = offset, self._at(offset, InstanceLogged)[0]
        return self._last_instance[1]

    def _replies_at(self, offsets: Sequence[int]) -> list[ReplyLogged]:
        return [reply for offset in dict.fromkeys(offsets[:-1]) for reply in self._at(offset, ReplyLogged)]

    def _result_at(self, offsets: Sequence[int]) -> Result:
        result = self._at(offsets[-1], Result)[0]
        result.steps = len(offsets) - 1  # A line of format 1 does not say.
        return result

    def _at(self, offset: int, kind: type[Kind]) -> list[Kind]:
        self._file.seek(offset)
        found: list[Kind] = [
            entry for entry in _Parser().parse(self._file.readline(MAX_LINE_BYTES)) if isinstance(entry, kind)
        ]
        if not found:
            raise ConfigError(f"{self._path} changed while it was being read. Try again.")
        return found


def _refuse_newer(raw: bytes, path: Path) -> None:
    try:
        version = int(orjson.loads(raw)["version"])
    except (ValueError, LookupError, TypeError):
        return
    if version > VERSION:
        fix = "Upgrade polar-async."
        raise ConfigError(f"{path} has format version {version}, and this release reads {VERSION}. {fix}")
