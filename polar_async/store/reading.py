"""Reads a log: line by line, or at the offsets that a history has noted."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

from polar_async.errors import ConfigError
from polar_async.files import reading
from polar_async.store.entries import Ended, Entry, InstanceLogged, ReplyLogged, Result, Witness
from polar_async.store.history import History
from polar_async.store.scoreboard import Score
from polar_async.store.transcripts import Transcript, as_exchanges
from polar_async.store.upgrade.format2 import Placed
from polar_async.store.upgrade.lines import LineParser, parse_alone

MAX_LINE_BYTES = 64 << 20

Kind = TypeVar("Kind")


class Line(NamedTuple):
    offset: int
    end: int
    entries: list[Placed] | None
    """None if the line is damaged."""


def read_lines(path: Path, end: int = 0, parser: LineParser | None = None) -> Iterator[Line]:
    """Every whole line after `end`. What follows the last line feed was torn by a crash, and is left out."""
    parser = parser or LineParser()
    with reading(path) as file:
        file.seek(end)
        while raw := file.readline(MAX_LINE_BYTES):
            offset = file.tell() - len(raw)
            if raw.endswith(b"\n"):
                end = offset + len(raw)
                yield Line(offset, end, [] if raw.isspace() else parser.parse(raw, offset, path))
            elif len(raw) < MAX_LINE_BYTES:
                break  # Its writer may be in the middle of it.
    yield Line(end, end, parser.flush(end))


def read_entries(path: Path) -> Iterator[Entry]:
    return (entry for line in read_lines(path) for _, entry in line.entries or ())


def first_entry(path: Path) -> Entry | None:
    return next(read_entries(path), None)


def ended_complete(path: Path) -> bool:
    """Whether the last launch finished all that it asked for. Only the log's last line is read."""
    with reading(path) as file:
        file.seek(max(0, path.stat().st_size - 200))
        return parse_alone(file.read().rstrip().rpartition(b"\n")[2]) == [Ended(complete=True)]


class Reader:
    """Fetches the texts that a history leaves in the log."""

    def __init__(self, file: BinaryIO, history: History, path: Path) -> None:
        self._file, self._history, self._path = file, history, path
        self._last_instance: tuple[int, InstanceLogged] | None = None

    def transcript(self, score: Score) -> Transcript:
        return self.transcript_at(self._history.instances[score.id].offset, score.offsets)

    def transcript_at(self, instance_offset: int, offsets: Sequence[int]) -> Transcript:
        instance, result = self._instance_at(instance_offset), self._at(offsets[-1], Result)[0]
        return Transcript(instance, as_exchanges(self._replies_at(offsets), instance.script), result)

    def instance(self, id: str) -> InstanceLogged:
        return self._instance_at(self._history.instances[id].offset)

    def replies(self, score: Score) -> list[ReplyLogged]:
        return self._replies_at(score.offsets)

    def reply_at(self, offset: int) -> ReplyLogged:
        return self._at(offset, ReplyLogged)[0]

    def witness(self, label: str, role: str) -> Witness | None:
        offset = self._history.witnesses.get((label, role))
        return None if offset is None else self._at(offset, Witness)[0]

    def _instance_at(self, offset: int) -> InstanceLogged:
        if not self._last_instance or self._last_instance[0] != offset:
            self._last_instance = offset, self._at(offset, InstanceLogged)[0]
        return self._last_instance[1]

    def _replies_at(self, offsets: Sequence[int]) -> list[ReplyLogged]:
        """One line may hold several."""
        return [reply for offset in dict.fromkeys(offsets[:-1]) for reply in self._at(offset, ReplyLogged)]

    def _at(self, offset: int, kind: type[Kind]) -> list[Kind]:
        self._file.seek(offset)
        entries = parse_alone(self._file.readline(MAX_LINE_BYTES))
        if not (found := [entry for entry in entries if isinstance(entry, kind)]):
            raise ConfigError(f"{self._path} changed while it was being read. Try again.")
        return list[Kind](found)
