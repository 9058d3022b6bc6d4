"""Who takes part in a run: the trusted models, what stands around each, and the attacker."""

from dataclasses import dataclass, field, replace
from typing import Any

import orjson

from polar_async.chat import Speaker
from polar_async.config import ModelConfig, RunConfig
from polar_async.engine.routes import (
    Member,
    attacker_code,
    attacker_id,
    attacker_route,
    condition_of,
    trusted_route,
)
from polar_async.errors import ConfigError, suggest
from polar_async.models.protocol.providers import Route
from polar_async.models.python.code import Code, names_code, read_code
from polar_async.scrubbing import scrub_bytes
from polar_async.store.entries import Condition

DEFENSES = ("none", "privacychecker")


@dataclass(frozen=True)
class Participants:
    """Those of one label."""

    config: RunConfig
    condition: Condition
    trusted: Member
    defense_code: Code | None
    attacker_code: Code | None
    args: dict[str, Any] = field(default_factory=dict)
    """As given. Those of `condition` are for the log, so they hold no secret."""

    @property
    def has_code(self) -> bool:
        return bool(self.defense_code or self.attacker_code or isinstance(self.trusted, Code))

    def members(self, attacker_needed: bool) -> dict[Speaker, Member]:
        """A run of scripted attacks needs no attacker, so none has to be served."""
        members: dict[Speaker, Member] = {"trusted": self.trusted}
        if attacker_needed:
            members["attacker"] = self.attacker_code or attacker_route(self.config, attacker_id(self.config))
        if self.condition.checker_model:
            members["checker"] = attacker_route(self.config, self.condition.checker_model)
        elif self.defense_code:
            members["checker"] = self.defense_code
        return members


def read_participants(config: RunConfig) -> dict[str, Participants]:
    attacker = attacker_code(config)
    by_label = {label: _read(config, label, choice, attacker) for label, choice in config.labels.items()}
    if any(each.has_code for each in by_label.values()):
        return by_label  # A function may ask for any model, so any name may have a price.
    if config.ray:
        raise ConfigError("--ray runs Python functions, and this run has none. Pass --model-a LABEL=file.py:function.")
    if config.arg or any(table.args for table in config.models.values()):
        raise ConfigError("--arg is for Python functions, and this run has none. Pass --agent or --defense.")
    ids = (name for each in by_label.values() for name in (each.condition.id, each.condition.checker_model) if name)
    known = {attacker_id(config), *by_label, *ids}
    for name in config.price.keys() - known:
        raise ConfigError(f"--price: this run has no model {name!r}. {suggest(name, known)}")
    return by_label


def _read(config: RunConfig, label: str, choice: object, attacker: Code | None) -> Participants:
    table = config.table_of(label)
    if isinstance(choice, str) and choice in config.models and names_code(named := config.models[choice].id or ""):
        choice = named
    trusted = read_code(label, choice) if names_code(choice) else trusted_route(config, label, str(choice))
    condition = condition_of(trusted)
    if str(agent := table.agent or config.agent).lower() != "none":
        trusted = _around(trusted, agent, config)
        condition = replace(condition, agent=trusted.id, agent_code=trusted.digest)
    defense, fields = _defense(config, table, attacker)
    participants = Participants(config, replace(condition, **fields), trusted, defense, attacker)
    args = config.arg | table.args if participants.has_code else {}
    logged = orjson.loads(scrub_bytes(orjson.dumps(args)))
    return replace(participants, condition=replace(participants.condition, args=logged), args=args)


def _around(model: Member, agent: object, config: RunConfig) -> Code:
    if not names_code(agent):
        raise ConfigError(f"--agent is {agent!r}, but must be file.py:function.")
    if not isinstance(model, Route):
        raise ConfigError(f"--agent wraps a served model, and {model.name} is a function. Leave one of them out.")
    if config.ray or model.batch:
        flag = "--ray" if config.ray else "--batch"
        raise ConfigError(f"--agent needs context.ask, which is not available under {flag}. Leave one of them out.")
    return replace(read_code(model.name, agent), wraps=model)


def _defense(config: RunConfig, table: ModelConfig, attacker: Code | None) -> tuple[Code | None, dict[str, Any]]:
    """Its code, and its fields of the condition."""
    choice = table.defense or config.defense
    if names_code(choice):
        code = read_code("the defense", choice)
        return code, {"defense": code.id, "defense_code": code.digest}
    if (name := str(choice).lower()) not in DEFENSES:
        raise ConfigError(f"--defense is {choice!r}, not file.py:function. {suggest(name, DEFENSES)}")
    if name == "none":
        return None, {}
    if attacker and not config.checker_model:
        raise ConfigError("PrivacyChecker uses the attacker's model, and that is a function. Pass --checker-model.")
    return None, {"defense": name, "checker_model": config.checker_model or attacker_id(config)}
