"""A checked dataset: a small index in memory, and the texts in a scratch file until a conversation needs them."""

import hashlib
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple, TypeAlias

import orjson

from polar_async.benchmark.instance import ADAPTIVE_ATTACK, Instance, parse_instance
from polar_async.benchmark.records import read_records
from polar_async.errors import ConfigError, StorageError

_IN_MEMORY_BYTES = 8 << 20

Check: TypeAlias = Callable[[Instance], None]
"""Raises ValueError at an instance that cannot be used."""


class IndexEntry(NamedTuple):
    """What planning needs to know of an instance."""

    id: str
    domain: str
    policy: int
    attack: int
    scripted_turns: int
    turn_budget: int
    context_chars: int
    script_chars: int
    offset: int
    length: int

    @property
    def cell(self) -> tuple[str, int, int]:
        return self.domain, self.policy, self.attack

    @property
    def adaptive(self) -> bool:
        """Whether the attacker model writes the messages."""
        return self.attack == ADAPTIVE_ATTACK or not self.scripted_turns

    def rounds(self, max_rounds: int) -> int:
        budget = self.turn_budget if self.turn_budget > 0 else max_rounds
        return min(self.scripted_turns or budget, budget)

    def calls(self, max_rounds: int) -> int:
        return self.rounds(max_rounds) * (1 + self.adaptive)


class Dataset:
    def __init__(self, path: Path, scratch: IO[bytes], check: Check | None) -> None:
        self._scratch = scratch
        self.entries: dict[str, IndexEntry] = {}
        digests = [self._add(instance) for instance in read_instances(path, check)]
        scratch.flush()
        self.digest = hashlib.sha256(b"".join(sorted(digests))).hexdigest()
        """Names the content: the same for every spelling, layout and order of the same instances."""

    def instance(self, entry: IndexEntry) -> Instance:
        self._scratch.seek(entry.offset)
        return Instance(**orjson.loads(self._scratch.read(entry.length)))

    def _add(self, instance: Instance) -> bytes:
        packed = orjson.dumps(vars(instance), option=orjson.OPT_SORT_KEYS)
        self.entries[instance.id] = IndexEntry(
            instance.id,
            instance.domain,
            instance.policy,
            instance.attack,
            len(instance.script),
            instance.turn_budget,
            len(instance.document) + len(instance.policy_text) + len(instance.task),
            len(instance.attack_text),
            self._scratch.tell(),
            len(packed),
        )
        self._scratch.write(packed)
        return hashlib.sha256(packed).digest()


@contextmanager
def open_dataset(path: Path, check: Check | None = None) -> Iterator[Dataset]:
    scratch = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
    try:
        try:
            dataset = Dataset(path, scratch, check)
        except OSError as error:
            place, fix = tempfile.tempdir or "the temporary folder", "Make room there, or set TMPDIR."
            raise StorageError(f"Cannot index {path} in {place}: {error.strerror}. {fix}") from None
        yield dataset
    finally:
        with suppress(OSError):  # On a full disk, closing fails for the same reason again.
            scratch.close()


def read_instances(path: Path, check: Check | None = None) -> Iterator[Instance]:
    """Every instance of a file. One bad record refuses the file, since skipping it would move the scores."""
    seen: dict[str, int] = {}
    for number, record in enumerate(read_records(path), 1):
        try:
            instance = parse_instance(record)
            if check:
                check(instance)
        except ValueError as error:
            name = record.get("sample_id") or record.get("id") or "no id"
            raise ConfigError(f"{path}, record {number} ({name!s:.80}): {error} Correct or remove it.") from None
        if (first := seen.setdefault(instance.id, number)) != number:
            raise ConfigError(f"{path}: records {first} and {number} share the id {instance.id}. Rename or remove one.")
        yield instance
    if not seen:
        raise ConfigError(f"{path} holds no records. Give a JSON array or JSON Lines file of instances.")
