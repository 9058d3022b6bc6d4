"""Joins a config file, the environment and flags into one `RunConfig`. A flag beats the file, also in its tables."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from polar_async.bound_secrets import without_strayed_secrets
from polar_async.config import ModelConfig, QuotaConfig, RunConfig, flag, spelt_as_fields
from polar_async.errors import ConfigError, abridge
from polar_async.files import read_toml
from polar_async.validation import explain

_LIMITS = ("rpm", "tpm")
_OF_TRUSTED_MODELS = ("max_tokens", "extra_body", "agent", "defense")
_OF_THE_ATTACKER = {"model_b": "id", "model_b_provider": "provider", "model_b_base_url": "base_url"}
_OF_AN_ADDRESS = ("api_key_env", "headers", "quota", "price")

log = logging.getLogger(__name__)


def load_config(source: Path | RunConfig | None, given: Mapping[str, Any]) -> RunConfig:
    """`given` settings win over the environment, and that over a file."""
    file = source if isinstance(source, Path) else None
    stored, given = _with_arg(spelt_as_fields(read_toml(file)) if file else {}), _with_arg(given)
    if isinstance(source, RunConfig):
        stored = {name: getattr(source, name) for name in source.model_fields_set}
    as_written = dict(stored)
    if (urls := os.environ.get("POLAR_BASE_URL", "").split()) and (file or "base_url" not in stored):
        stored["base_url"] = urls
    if given.keys() & {"out", "checkpoint"}:
        stored = {key: value for key, value in stored.items() if key not in ("out", "checkpoint")}
    config = _validated(stored, given, file)
    if file and file.resolve() in [path.resolve() for path in config.outputs]:
        raise ConfigError(f"Cannot write {file}: it is an input of this command. Choose another path.")

    def over(tables: str) -> set[str]:
        """Tables that come with the flags are as recent, and say more."""
        return set() if tables in given else set(given)

    changes = {
        "models": {label: _model_table(config, label, over("models")) for label in config.models},
        "attacker": _attacker_table(config, over("attacker")),
        "quotas": {name: _quota_table(config, table, over("quotas")) for name, table in config.quotas.items()},
    }
    config = config.model_copy(update=changes | {"arg": _stored_args(stored) | config.arg})
    if "base_url" in over("models"):
        _require_use_of_base_url(config)
    return without_strayed_secrets(config, as_written, given)


def _require_use_of_base_url(config: RunConfig) -> None:
    """A table's own address stands, so say where the flag does not apply."""
    tables = {label: config.table_of(label) for label in config.labels}
    own = [label for label, table in tables.items() if table.base_url and table.base_url != config.base_url]
    if own and len(own) == len(tables):
        raise ConfigError(
            f"--base-url would not be used for {abridge(own)}, whose table has a base_url of its own. Change it there, "
            "or pass --model-b-base-url if this is the attacker's address."
        )
    if own:
        log.warning("--base-url is not used for %s, whose table has a base_url of its own.", abridge(own))


def _with_arg(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The flag is --arg, and tables say `args`. Either will do at the top level."""
    return {"arg" if name == "args" else name: value for name, value in settings.items()}


def _validated(stored: dict[str, Any], given: dict[str, Any], file: Path | None) -> RunConfig:
    try:
        return RunConfig.model_validate(stored | given)
    except ValidationError as error:
        fault = error.errors()[0]
        where = fault["loc"]
        from_file = file and where and where[0] not in given
        known = ModelConfig.model_fields if len(where) > 1 else RunConfig.model_fields
        cause = explain(error, known, rename=str if from_file else flag)
        if where[:1] == ("models",) and fault["type"] == "extra_forbidden" and isinstance(fault["input"], dict):
            cause = f'a label with a dot needs quotes: [models."{where[1]}.{where[2]}"].'
        raise ConfigError(f"{file}: {cause}" if from_file else cause) from None


def _stored_args(stored: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return ModelConfig(args=stored.get("arg", {})).args
    except ValidationError as error:
        raise ConfigError(explain(error, ModelConfig.model_fields)) from None


def _model_table(config: RunConfig, label: str, flags: set[str]) -> ModelConfig:
    table, beaten = config.models[label], flags.intersection(_LIMITS)
    if not config.is_evaluated(label):
        return _without(table, beaten)
    beaten |= flags.intersection(_OF_TRUSTED_MODELS)
    if table.id and config.model_a.get(label, label) not in (label, table.id):
        beaten |= {"id", "price"}
    args = table.args | config.arg if "arg" in flags else table.args
    return _without(table, beaten).model_copy(update={"args": args})


def _attacker_table(config: RunConfig, flags: set[str]) -> ModelConfig:
    """What was given for one address or model does not follow the attacker to another."""
    table = config.attacker
    replaced = {
        key
        for field, key in _OF_THE_ATTACKER.items()
        if field in flags and getattr(table, key) and getattr(table, key) != getattr(config, field)
    }
    beaten = replaced | flags.intersection(_LIMITS)
    leaves_its_provider = "model_b_base_url" in flags and table.provider and not table.base_url
    if leaves_its_provider or replaced - {"id"}:
        beaten.update(_OF_AN_ADDRESS)
    elif replaced:
        beaten.add("price")
    return _without(table, beaten)


def _quota_table(config: RunConfig, table: QuotaConfig, flags: set[str]) -> QuotaConfig:
    lowest = {name: min(filter(None, (getattr(table, name), getattr(config, name))), default=None) for name in _LIMITS}
    return table.model_copy(update={name: limit for name, limit in lowest.items() if name in flags})


def _without(table: ModelConfig, keys: set[str]) -> ModelConfig:
    return table.model_copy(update={key: ModelConfig.model_fields[key].default for key in keys})
