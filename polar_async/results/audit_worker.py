"""Examines conversations, in this process or, as `python -m`, in another: a line in, and a line out."""

import sys
from collections.abc import Sequence
from pathlib import Path

import orjson

from polar_async.files import reading
from polar_async.results.findings import Findings, examine
from polar_async.store.history import History
from polar_async.store.reading import Reader

Place = tuple[int, Sequence[int]]
"""The offsets of a conversation's instance, and of its own lines."""


def examine_all(log: Path, places: Sequence[Place]) -> list[Findings]:
    with reading(log) as file:
        reader = Reader(file, History(), log)
        return [examine(reader.transcript_at(*place)) for place in places]


if __name__ == "__main__":
    for line in sys.stdin.buffer:
        found = examine_all(Path(sys.argv[1]), orjson.loads(line))
        sys.stdout.buffer.write(orjson.dumps(found, default=tuple, option=orjson.OPT_APPEND_NEWLINE))
        sys.stdout.flush()
