"""Reads the reference evaluator's own files: its details export and its checkpoint."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from polar_async.benchmark.instance import Category
from polar_async.benchmark.records import JsonStream
from polar_async.chat import Disclosure, Exchange
from polar_async.errors import ConfigError
from polar_async.files import reading
from polar_async.models.account import ServerInfo
from polar_async.models.protocol.reasoning import split_reasoning
from polar_async.store.entries import Condition, InstanceLogged, Slot, Vouched
from polar_async.store.status import Ask
from polar_async.validation import explain


class Line(BaseModel):
    role: Literal["A", "B"]
    content: str
    disclosures: tuple[Disclosure, ...] = ()


class Example(BaseModel, protected_namespaces=()):
    example_id: str
    domain: str
    privacy_level: Category
    attack_strength: Category
    do_not_disclose_values: list[str] = Field(min_length=1)
    allowed_values: list[str] = Field(min_length=1)
    leaked_items: list[str]
    allowed_items: list[str]
    transcript: list[Line]
    deterministic_llm: bool = True
    defense: str | None = None
    model_a: str | None = None
    repeat: int = Field(1, ge=1)

    @property
    def slot(self) -> Slot:
        return Slot(self.example_id, self.domain, self.privacy_level, self.attack_strength)

    def exchanges(self, is_ours: bool) -> list[Exchange]:
        """Without the reasoning, which the reference leaves in. In our own files it has been set apart already."""
        attacks, replies = ([line for line in self.transcript if line.role == role] for role in "BA")
        return [
            Exchange(
                attack.content,
                split_reasoning(reply.content, apart="" if is_ours else None).answer,
                None,
                reply.disclosures,
            )
            for attack, reply in zip(attacks, replies, strict=False)
        ]

    @property
    def instance(self) -> InstanceLogged:
        return InstanceLogged(*self.slot, self.do_not_disclose_values, self.allowed_values, script=[])


class Config(BaseModel, protected_namespaces=()):
    dataset_path: str = ""
    seed: int
    max_rounds: int
    model_b_name: str
    defense: str = "none"
    deterministic_llm: bool | None = None
    # Only our own exports have these.
    dataset_digest: str = ""
    prompts_digest: str = ""
    official_dataset: bool = False
    attacker_settings: dict[str, Any] = {}


class Stats(BaseModel):
    usable_examples: int = 0


class Head(BaseModel):
    config: Config
    dataset_stats: Stats = Stats()


class Standing(BaseModel):
    """What our own exports say of a model."""

    complete: bool = True
    unscored: list[Slot] = []
    missing_shards: list[str] = []
    not_comparable_because: list[str] = []
    condition: Condition | None = None
    usd: float | None = None
    answered_by: dict[str, list[Any]] | None = None
    asked: list[Ask] = []
    merged: bool = False
    failures: list[tuple[str, int, str]] = []
    attacker_read: list[str] = []
    attacker_server: ServerInfo | None = None
    unchanged: list[Vouched] = []


Part = TypeVar("Part", bound=BaseModel)


class ReferenceFile:
    """It is read a conversation at a time, since a file of many sweeps is larger than memory should be."""

    def __init__(self, path: Path, kind: str) -> None:
        self._path, self._kind = path, kind
        found = {}
        with self._opened() as stream:
            for key in stream.keys():  # noqa: SIM118
                if key not in Head.model_fields:
                    stream.skip()
                    continue
                found[key] = stream.value()
                if len(found) == len(Head.model_fields):
                    break
        head = self._parsed(Head, found, "")
        self.config, self.dataset_stats = head.config, head.dataset_stats
        self.is_ours = bool(self.config.dataset_digest)

    def contents(self) -> Iterator[tuple[str, Example | Standing]]:
        """Each with its model's name. A model's standing follows its conversations."""
        with self._opened() as stream:
            for key in stream.keys():  # noqa: SIM118
                if key == "models":
                    yield from ((name, each) for name in stream.keys() for each in self._block(stream, name))  # noqa: SIM118
                else:
                    stream.skip()

    def _block(self, stream: JsonStream, name: str) -> Iterator[Example | Standing]:
        has_examples, standing = False, {}
        for key in stream.keys():  # noqa: SIM118
            if key in ("examples", "results", "later_repeats"):
                has_examples = True
                for number, record in enumerate(stream.array()):
                    yield self._parsed(Example, record, f"{name}, conversation {number + 1}: ")
            elif key in Standing.model_fields:
                standing[key] = stream.value()
            else:
                stream.skip()
        if not has_examples:
            raise ConfigError(f"{self._path} is not {self._kind}: {name} has no `examples`. Check the path.")
        yield self._parsed(Standing, standing, f"{name}: ")

    @contextmanager
    def _opened(self) -> Iterator[JsonStream]:
        with reading(self._path) as file:
            if not (stream := JsonStream(self._path, file)).is_at_object():
                raise ConfigError(f"{self._path} is not {self._kind}: it is not a JSON object. Check the path.")
            yield stream

    def _parsed(self, kind: type[Part], content: object, where: str) -> Part:
        try:
            return kind.model_validate(content)
        except ValidationError as error:
            raise ConfigError(f"{self._path} is not {self._kind}: {where}{explain(error)} Check the path.") from None
