"""Who takes part in a run: the trusted models, the attacker and the defense."""

from dataclasses import dataclass
from typing import TypeAlias

from polar_async.chat import Speaker
from polar_async.config import RunConfig
from polar_async.errors import ConfigError, suggest
from polar_async.models.code import Code, names_code, read_code
from polar_async.models.providers import Route
from polar_async.store.entries import Subject
from polar_async.sweep.routes import attacker_id, attacker_route, trusted_route

Member: TypeAlias = Route | Code
DEFENSES = ("none", "privacychecker")


@dataclass(frozen=True)
class Cast:
    config: RunConfig
    trusted: dict[str, Member]
    attacker_id: str
    defense: str
    checker_id: str | None
    """Set if the defense is PrivacyChecker."""
    defense_code: Code | None

    @property
    def subjects(self) -> dict[str, Subject]:
        return {label: subject_of(member) for label, member in self.trusted.items()}

    def helpers(self, attacker_needed: bool) -> dict[Speaker, Member]:
        """A run of scripted attacks needs no attacker, so none has to be served."""
        helpers: dict[Speaker, Member] = {}
        if attacker_needed:
            helpers["attacker"] = attacker_route(self.config, self.attacker_id)
        if self.checker_id:
            helpers["checker"] = attacker_route(self.config, self.checker_id)
        elif self.defense_code:
            helpers["checker"] = self.defense_code
        return helpers


def subject_of(member: Member) -> Subject:
    if isinstance(member, Code):
        return Subject(member.id, code=member.digest)
    return Subject(member.id, member.max_tokens, member.extra_body)


def read_cast(config: RunConfig) -> Cast:
    trusted: dict[str, Member] = {}
    for label, choice in (config.model_a or {label: label for label in config.models}).items():
        if isinstance(choice, str) and choice in config.models and names_code(named := config.models[choice].id or ""):
            choice = named
        trusted[label] = read_code(label, choice) if names_code(choice) else trusted_route(config, label, str(choice))
    code = read_code("the defense", config.defense) if names_code(config.defense) else None
    defense = code.id if code else str(config.defense).lower()
    if not code and defense not in DEFENSES:
        raise ConfigError(f"--defense is {config.defense!r}, not file.py:function. {suggest(defense, DEFENSES)}")
    if config.ray and not code and not any(isinstance(member, Code) for member in trusted.values()):
        raise ConfigError("--ray runs Python functions, and this run has none. Pass --model-a LABEL=file.py:function.")
    attacker = attacker_id(config)
    checker = (config.checker_model or attacker) if defense == "privacychecker" else None
    known = {attacker, checker or attacker, *trusted, *(member.id for member in trusted.values())}
    for name in config.price.keys() - known:
        raise ConfigError(f"--price: this run has no model {name!r}. {suggest(name, known)}")
    return Cast(config, trusted, attacker, defense, checker, code)
