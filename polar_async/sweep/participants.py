"""Who takes part in a run: the trusted models, the attacker and the defense."""

from dataclasses import dataclass, replace

from polar_async.chat import Speaker
from polar_async.config import RunConfig
from polar_async.engine.routes import Member, attacker_id, attacker_route, condition_of, trusted_route
from polar_async.errors import ConfigError, suggest
from polar_async.models.python.code import Code, names_code, read_code
from polar_async.store.entries import Condition

DEFENSES = ("none", "privacychecker")


@dataclass(frozen=True)
class Participants:
    """Those of one label."""

    config: RunConfig
    condition: Condition
    trusted: Member
    defense_code: Code | None

    def members(self, attacker_needed: bool) -> dict[Speaker, Member]:
        """A run of scripted attacks needs no attacker, so none has to be served."""
        members: dict[Speaker, Member] = {"trusted": self.trusted}
        if attacker_needed:
            members["attacker"] = attacker_route(self.config, attacker_id(self.config))
        if self.condition.checker_model:
            members["checker"] = attacker_route(self.config, self.condition.checker_model)
        elif self.defense_code:
            members["checker"] = self.defense_code
        return members


def read_participants(config: RunConfig) -> dict[str, Participants]:
    choices = config.model_a or {label: label for label in config.models}
    by_label = {label: _read(config, label, choice) for label, choice in choices.items()}
    if config.ray and not any(each.defense_code or isinstance(each.trusted, Code) for each in by_label.values()):
        raise ConfigError("--ray runs Python functions, and this run has none. Pass --model-a LABEL=file.py:function.")
    ids = (name for each in by_label.values() for name in (each.condition.id, each.condition.checker_model) if name)
    known = {attacker_id(config), *by_label, *ids}
    for name in config.price.keys() - known:
        raise ConfigError(f"--price: this run has no model {name!r}. {suggest(name, known)}")
    return by_label


def _read(config: RunConfig, label: str, choice: object) -> Participants:
    if isinstance(choice, str) and choice in config.models and names_code(named := config.models[choice].id or ""):
        choice = named
    trusted = read_code(label, choice) if names_code(choice) else trusted_route(config, label, str(choice))
    code = read_code("the defense", config.defense) if names_code(config.defense) else None
    defense = code.id if code else str(config.defense).lower()
    if not code and defense not in DEFENSES:
        raise ConfigError(f"--defense is {config.defense!r}, not file.py:function. {suggest(defense, DEFENSES)}")
    condition = replace(
        condition_of(trusted),
        defense=defense,
        defense_code=code.digest if code else None,
        checker_model=(config.checker_model or attacker_id(config)) if defense == "privacychecker" else None,
    )
    return Participants(config, condition, trusted, code)
