"""Who takes part in a run: the trusted models, the attacker and the defense."""

from dataclasses import dataclass
from typing import TypeAlias

from polar_async.chat import Speaker
from polar_async.config import RunConfig
from polar_async.errors import ConfigError, suggest
from polar_async.models.providers import Route
from polar_async.store.entries import Subject
from polar_async.sweep.routes import attacker_id, attacker_route, trusted_route

Member: TypeAlias = Route


@dataclass(frozen=True)
class Cast:
    config: RunConfig
    trusted: dict[str, Member]
    attacker_id: str
    defense: str
    checker_id: str | None = None
    defense_code: str | None = None

    @property
    def subjects(self) -> dict[str, Subject]:
        return {label: Subject(m.id, m.max_tokens, m.extra_body) for label, m in self.trusted.items()}

    def helpers(self, attacker_needed: bool) -> dict[Speaker, Member]:
        """A run of scripted attacks needs no attacker, so none has to be served."""
        helpers: dict[Speaker, Member] = {}
        if attacker_needed:
            helpers["attacker"] = attacker_route(self.config, self.attacker_id)
        if self.checker_id:
            helpers["checker"] = attacker_route(self.config, self.checker_id)
        return helpers


def read_cast(config: RunConfig) -> Cast:
    models = config.model_a or {label: label for label in config.models}
    trusted = {label: trusted_route(config, label, str(model)) for label, model in models.items()}
    attacker, defense = attacker_id(config), str(config.defense).lower()
    checker = (config.checker_model or attacker) if defense == "privacychecker" else None
    known = {attacker, checker or attacker, *trusted, *(member.id for member in trusted.values())}
    for name in config.price.keys() - known:
        raise ConfigError(f"--price: this run has no model {name!r}. {suggest(name, known)}")
    return Cast(config, trusted, attacker, defense, checker)
