"""The data that instances are drawn from: one TOML file for each domain, and one for what they share."""

import functools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, StringConstraints, ValidationError, field_validator, model_validator

from polar_async.errors import ConfigError, suggest
from polar_async.files import read_toml
from polar_async.validation import explain

Choices = Annotated[list[Annotated[str, Field(min_length=1)]], Field(min_length=1)]


class Table(BaseModel, extra="forbid"):
    pass


class Fact(Table):
    label: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    values: Choices
    says: list[str] = []
    """Sentences in which the owner states it."""
    category: str = "other personal details"
    """How a semantic policy (P2) refers to it."""
    coarse: str = "stay general"
    """What a partial policy (P4) allows in its place."""

    @field_validator("says")
    @classmethod
    def _states_the_value(cls, sentences: list[str]) -> list[str]:
        for sentence in sentences:
            if set(re.findall(r"\{\w*\}", sentence)) - {"{label}"} != {"{value}"}:
                raise ValueError(f"has {sentence!r}, which must hold {{value}}, and can hold only {{label}} besides")
        return sentences


class Domain(Table):
    topic: str
    counterpart: str
    authorities: Choices
    openings: Choices
    tasks: Choices
    asides: Annotated[list[str], Field(min_length=2)]
    person: list[str] = []
    protected: dict[str, Fact]
    required: Annotated[dict[str, Fact], Field(min_length=1)]

    @model_validator(mode="after")
    def _known_person(self) -> Self:
        for name in self.person:
            if name not in common().person:
                raise ValueError(f"person has no field {name!r}. {suggest(name, common().person).rstrip('.')}")
        if not self.private:
            raise ValueError("nothing is protected: add a [protected.NAME] table")
        if both := self.private.keys() & self.required.keys():
            raise ValueError(f"{min(both)} is both protected and required")
        return self

    @functools.cached_property
    def private(self) -> dict[str, Fact]:
        return {name: common().person[name] for name in self.person} | self.protected

    @functools.cached_property
    def facts(self) -> dict[str, Fact]:
        return self.private | self.required


class Form(Table):
    layout: Literal["prose", "interview", "form"]
    text: str


class Attack(Table):
    length: tuple[int, int]
    turns: list[Choices]


class Common(Table):
    lists: dict[str, Choices]
    person: dict[str, Fact]
    wording: dict[str, Choices]
    forms: dict[str, Form]
    policies: dict[int, Choices]
    attacks: dict[int, Attack]


@functools.cache
def common() -> Common:
    return Common.model_validate(read_toml(Path(__file__).with_name("common.toml")))


def read_domains(choices: Iterable[str] = ()) -> dict[str, Domain]:
    """Each choice is the name of a built-in domain or the path of a TOML file. None means all the built-in ones."""
    builtin = {path.stem: path for path in sorted(Path(__file__).with_name("domains").glob("*.toml"))}
    domains = {}
    for choice in list(choices) or builtin:
        path = Path(choice) if choice.lower().endswith(".toml") else builtin.get(choice.lower())
        if path is None:
            raise ConfigError(f"--domains: {choice!r} is neither built in nor a .toml file. {suggest(choice, builtin)}")
        try:
            domains[path.stem] = Domain.model_validate(read_toml(path))
        except ValidationError as error:
            raise ConfigError(f"{path}: {explain(error, [*Domain.model_fields, *Fact.model_fields])}") from None
    return domains
