"""A secret belongs to an address. What a config gives for one address does not follow a flag or variable to another."""

import logging
import os
from collections.abc import Mapping
from typing import Any

from yarl import URL

from polar_async.config import ModelConfig, RunConfig
from polar_async.errors import abridge
from polar_async.scrubbing import remember

_SELF_HOSTED = "openai-compatible"

log = logging.getLogger(__name__)


def without_strayed_secrets(config: RunConfig, written: Mapping[str, Any], flags: Mapping[str, Any]) -> RunConfig:
    """Drop the keys and headers that were `written` in a config, where their address has since been overridden."""
    shared_before, shared_now = _origins(written.get("base_url")), _origins(config.base_url)
    dropped: list[str] = []

    def kept(table: ModelConfig, before: set[str], now: set[str]) -> ModelConfig:
        if table.base_url or not before or now <= before:
            return table
        dropped.extend(filter(None, [table.api_key_env, *table.headers]))
        return table.model_copy(update={"api_key_env": None, "headers": {}})

    def trusted(table: ModelConfig) -> ModelConfig:
        before = _hosted(table.provider or written.get("model_a_provider")) or shared_before
        return kept(table, before, _hosted(table.provider or config.model_a_provider) or shared_now)

    for table in (ModelConfig(headers=config.header), config.attacker, *config.models.values()):
        _hide(table)
    changes: dict[str, Any] = {}
    if "header" not in flags:
        changes["header"] = kept(ModelConfig(headers=config.header), shared_before, shared_now).headers
    if "models" not in flags:
        changes["models"] = {label: trusted(table) for label, table in config.models.items()}
    if "attacker" not in flags:
        provider = config.attacker.provider
        before = _origins(written.get("model_b_base_url")) or _hosted(provider or written.get("model_b_provider"))
        now = _origins(config.model_b_base_url) or _hosted(provider or config.model_b_provider)
        changes["attacker"] = kept(config.attacker, before or shared_before, now or shared_now)
    if dropped:
        log.warning("The config gives %s for another address, so it is not sent.", abridge(dict.fromkeys(dropped)))
    return config.model_copy(update=changes)


def _hide(table: ModelConfig) -> None:
    """Have a table's secrets scrubbed, whether or not they are sent: users' functions can read them too."""
    for value in (f"env:{table.api_key_env or ''}", *table.headers.values()):
        secret = os.environ.get(value.removeprefix("env:"), "") if value.startswith("env:") else value
        if secret.isascii():
            remember(secret.strip())


def _hosted(provider: object) -> set[str]:
    """A hosted provider stands for its own address."""
    name = str(provider or _SELF_HOSTED).strip().lower().removesuffix("-responses")
    return set() if name == _SELF_HOSTED else {name}


def _origins(addresses: object) -> set[str]:
    listed = addresses if isinstance(addresses, list | tuple) else [addresses]
    return {_origin(str(address).strip()) for address in listed if address}


def _origin(address: str) -> str:
    try:
        url = URL(address if "://" in address else f"http://{address}")
        return f"{url.scheme}://{url.host}:{url.port}"
    except ValueError:  # It is refused later, with its cause.
        return address
