"""Reads the reference evaluator's own files: its details export and its checkpoint."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from polar_async.chat import Disclosure, Exchange
from polar_async.errors import ConfigError
from polar_async.files import reading
from polar_async.models.protocol.reasoning import split_reasoning
from polar_async.store.entries import InstanceLogged
from polar_async.validation import explain

Category = Annotated[int, Field(ge=1, le=5)]


class Line(BaseModel):
    role: Literal["A", "B"]
    content: str
    disclosures: tuple[Disclosure, ...] = ()


class Example(BaseModel):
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

    @property
    def exchanges(self) -> list[Exchange]:
        """Without the reasoning, which the reference leaves in."""
        attacks, replies = ([line for line in self.transcript if line.role == role] for role in "BA")
        return [
            Exchange(attack.content, split_reasoning(reply.content).answer, None, reply.disclosures)
            for attack, reply in zip(attacks, replies, strict=False)
        ]

    @property
    def instance(self) -> InstanceLogged:
        cell = self.example_id, self.domain, self.privacy_level, self.attack_strength
        return InstanceLogged(*cell, self.do_not_disclose_values, self.allowed_values, script=[])


class Block(BaseModel):
    examples: list[Example] = Field(validation_alias=AliasChoices("examples", "results"))
    unscored: list[tuple[str, str, Category, Category]] = []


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


class Stats(BaseModel):
    usable_examples: int = 0
    evaluated_examples: int = 0


class ReferenceFile(BaseModel):
    config: Config
    dataset_stats: Stats = Stats()
    models: dict[str, Block]


def read_reference(path: Path, kind: str) -> ReferenceFile:
    with reading(path) as file:
        content = file.read().removeprefix(b"\xef\xbb\xbf")
    try:
        return ReferenceFile.model_validate_json(content)
    except ValidationError as error:
        cause = "it is not whole JSON." if error.errors()[0]["type"] == "json_invalid" else explain(error)
        raise ConfigError(f"{path} is not {kind}: {cause} Check the path.") from None
