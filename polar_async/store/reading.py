"""Reads a log: from start to end into a `History`, or at the offsets that a history has noted."""

import codecs
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

import orjson
from pydantic import ValidationError

from polar_async.errors import ConfigError, abridge
from polar_async.files import reading
from polar_async.store.entries import VERSION, Ended, Entry, InstanceLogged, Launch, ReplyLogged, Result, parser
from polar_async.store.format1 import Upgrade
from polar_async.store.history import History, Score
from polar_async.store.transcripts import Transcript, as_exchanges

MAX_LINE_BYTES = 64 << 20

Kind = TypeVar("Kind")
log = logging.getLogger(__name__)


class Line(NamedTuple):
    number: int
    offset: int
    end: int
    entries: list[Entry]
    """None at all if the line is damaged, and more than one only in format 1."""


class _Parser:
    def __init__(self) -> None:
        self._upgrade = Upgrade()

    def parse(self, raw: bytes) -> list[Entry]:
        raw = raw.removeprefix(codecs.BOM_UTF8)
        try:
            entry = parser().validate_json(raw)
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


def read_lines(path: Path) -> Iterator[Line]:
    """Every whole line but blank ones. What follows the last line feed was torn by a crash, and is left out."""
    parse = _Parser().parse
    with reading(path) as file:
        number = offset = 0
        while raw := file.readline(MAX_LINE_BYTES):
            end = offset + len(raw)
            if raw.endswith(b"\n"):
                number += 1
                if b'"run"' in raw[:16]:
                    _refuse_newer(raw, path)
                if not raw.isspace():
                    yield Line(number, offset, end, parse(raw))
            offset = end


def read_history(path: Path) -> tuple[History, int]:
    """Also gives how many bytes of the log are whole lines."""
    history, length, damaged = History(), 0, []
    for line in read_lines(path) if path.exists() else ():
        length = line.end
        if not line.entries:
            damaged.append(str(line.number))
        for entry in line.entries:
            history.apply(entry, line.offset)
    if not history.launches and not _is_new(path):
        fix = "If it is a run's log, restore its first line; otherwise choose another folder."
        raise ConfigError(f"{path}, line 1: this is not the start of a polar-async log. {fix}")
    if damaged:
        log.warning("%s is damaged at line %s. A rerun makes up for what stood there.", path, abridge(damaged))
    return history, length


def ended_complete(path: Path) -> bool:
    """Whether the last launch finished all that it planned. Only the log's last line is read."""
    with reading(path) as file:
        file.seek(max(0, path.stat().st_size - 200))
        return _Parser().parse(file.read().rstrip().rpartition(b"\n")[2]) == [Ended(complete=True)]


class Reader:
    """Fetches the texts that a history leaves in the log."""

    def __init__(self, file: BinaryIO, history: History, path: Path) -> None:
        self._file, self._history, self._path = file, history, path

    def transcript(self, score: Score) -> Transcript:
        instance = self.instance(score.id)
        return Transcript(instance, as_exchanges(self.replies(score), instance.script), self.result(score))

    def instance(self, id: str) -> InstanceLogged:
        return self._at(self._history.instances[id].offset, InstanceLogged)[0]

    def replies(self, score: Score) -> list[ReplyLogged]:
        return [reply for offset in dict.fromkeys(score.offsets[:-1]) for reply in self._at(offset, ReplyLogged)]

    def result(self, score: Score) -> Result:
        result = self._at(score.offsets[-1], Result)[0]
        result.steps = len(score.offsets) - 1  # A line of format 1 does not say.
        return result

    def _at(self, offset: int, kind: type[Kind]) -> list[Kind]:
        self._file.seek(offset)
        found: list[Kind] = [
            entry for entry in _Parser().parse(self._file.readline(MAX_LINE_BYTES)) if isinstance(entry, kind)
        ]
        if not found:
            raise ConfigError(f"{self._path} changed while it was being read. Try again.")
        return found


def _is_new(path: Path) -> bool:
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
        fix = "Upgrade polar-async."
        raise ConfigError(f"{path} has format version {version}, and this release reads {VERSION}. {fix}")
