"""From settings to routes: which address, key, limits and price each model has."""

import os
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from yarl import URL

from polar_async.config import ModelConfig, RunConfig
from polar_async.errors import ConfigError, suggest
from polar_async.models.prices import given_price, listed_price
from polar_async.models.protocol.providers import PROVIDERS, Price, Provider, Route, parse_base
from polar_async.models.python.code import Code, code_id, names_code, read_code
from polar_async.scrubbing import remember
from polar_async.store.entries import Condition

SHARED_KEY = "POLAR_API_KEY"
ATTACKER_KEY = "POLAR_MODEL_B_API_KEY"
ATTACKER_FIX = (
    "Serve the attacker at --base-url, point to one with --model-b, --model-b-base-url and --model-b-provider, "
    "or do without it: --attacks 1 2 3 4."
)

Member: TypeAlias = Route | Code
"""Whoever takes part in a run: a served model or a function."""


class _Address(NamedTuple):
    provider: Provider
    bases: tuple[URL, ...]
    key_variable: str
    headers: tuple[tuple[str, str], ...]


def route_of(member: Member) -> Route | None:
    return member.wraps if isinstance(member, Code) else member


def condition_of(member: Member) -> Condition:
    if isinstance(member, Code):
        return Condition(member.id, code=member.digest)
    return Condition(member.id, member.max_tokens, member.extra_body)


def trusted_route(config: RunConfig, label: str, model: str) -> Route:
    table = config.table_of(label)
    address = _trusted_address(config, table)
    if not address.bases:
        raise ConfigError(f"{label} has no address. Pass --base-url, or --model-a-provider for a hosted model.")
    if config.batch and table.batch is not False and not address.provider.batches:
        fix = "Only OpenAI and Claude have one; set `batch = false` in its table to keep it live."
        raise ConfigError(f"--batch: {label} has no batch API. {fix}")
    settings = {
        "max_tokens": table.max_tokens or config.max_tokens,
        "extra_body": config.extra_body if table.extra_body is None else table.extra_body,
    }
    return _route(config, label, table.id or model, table.model_copy(update=settings), address)


def attacker_code(config: RunConfig) -> Code | None:
    choice = config.attacker.id or config.model_b
    return read_code("the attacker", choice) if names_code(choice) else None


def attacker_id(config: RunConfig) -> str:
    choice = config.attacker.id or config.model_b
    return code_id(choice) if names_code(choice) else str(choice)


def helper_route(config: RunConfig, name: str) -> Route:
    """A model that a function asks for by name: one with a table of its own, or else one at the attacker's endpoint."""
    own: dict[str, object] = {} if config.is_evaluated(name) else {"max_tokens": None, "extra_body": {}}
    tables = {label: table.model_copy(update={"batch": False}) for label, table in config.models.items()}
    attacker = config.attacker.model_copy(update={"batch": False})
    live = config.model_copy(update={"models": tables, "attacker": attacker, **own})
    return trusted_route(live, name, name) if name in config.models else attacker_route(live, name)


def attacker_route(config: RunConfig, model: str) -> Route:
    """The route of `model` at the attacker's endpoint, which also serves PrivacyChecker."""
    table, address = config.attacker, _attacker_address(config)
    if not address.bases:
        raise ConfigError(f"This run needs {model} as its attacker or checker, and it has no address. {ATTACKER_FIX}")
    if model != attacker_id(config):
        table = table.model_copy(update={"price": None, "max_tokens": None, "extra_body": None})
    return _route(config, model, model, table, address)


def billed_route(config: RunConfig, name: str) -> Route:
    """Enough of a route to price what is billed under `name`, even if this launch does not call it."""
    table, is_label = config.table_of(name), name in config.model_a or name in config.models
    model = table.id or str(config.model_a.get(name, name))
    address = _trusted_address(config, table) if is_label else _attacker_address(config)
    price = _price(config, name, model, table, address)
    return Route(name, model, address.provider, address.bases, "", None, price=price)


def _route(config: RunConfig, name: str, model: str, table: ModelConfig, address: _Address) -> Route:
    provider, variable = address.provider, address.key_variable
    key = read_secret(variable)
    if table.batch and not provider.batches:
        raise ConfigError(f"{name} has no batch API. Only OpenAI and Claude have one; remove `batch` from its table.")
    if not key and (provider.url or table.api_key_env) and not config.dry_run:
        fix = f"Set {variable}." if variable else "Name its variable with `api_key_env` in the model's table."
        raise ConfigError(f"{name} needs a key, and has none. {fix}")
    # A quota is the model's, whichever label or role it was written down for.
    tables = [table, *_tables_for(config, model, address)]
    quota = next((each.quota for each in tables if each.quota), None)
    if quota and quota not in config.quotas:
        raise ConfigError(f"{name}: there is no table [quotas.{quota}]. {suggest(quota, config.quotas)}")
    limits = [config.quotas[quota]] if quota else tables
    return Route(
        name,
        model,
        provider,
        address.bases,
        key_variable=variable or "the variable that `api_key_env` names",
        key=key,
        max_tokens=table.max_tokens,
        extra_body=table.extra_body or {},
        rpm=min((each.rpm for each in limits if each.rpm), default=config.rpm),
        tpm=min((each.tpm for each in limits if each.tpm), default=config.tpm),
        quota=quota,
        batch=provider.batches and (config.batch if table.batch is None else table.batch),
        stream=config.stream if table.stream is None else table.stream,
        price=_price(config, name, model, table, address),
        headers=()
        if config.dry_run
        else tuple((header, _value_of(header, value)) for header, value in address.headers),
    )


def _price(config: RunConfig, name: str, model: str, table: ModelConfig, address: _Address) -> Price | None:
    """--price wins over a table, and that over the list of known prices."""
    tables = [table, *_tables_for(config, model, address)]
    given = [config.price.get(name), config.price.get(model), *(each.price for each in tables)]
    if amounts := next(filter(None, given), None):
        return given_price(*amounts, address.provider)
    if address.bases and (address.provider.url or address.bases[0].scheme == "https"):
        return listed_price(model, address.provider, address.bases[0])
    return None


def _tables_for(config: RunConfig, model: str, address: _Address) -> Iterator[ModelConfig]:
    """Every table that speaks of this model at this address, with the same key."""
    for label, table in config.models.items():
        if (table.id or config.model_a.get(label, label)) == model and _trusted_address(config, table) == address:
            yield table
    if attacker_id(config) == model and _attacker_address(config) == address:
        yield config.attacker


def _trusted_address(config: RunConfig, table: ModelConfig) -> _Address:
    provider = PROVIDERS[table.provider or config.model_a_provider]
    return _address(config, provider, table, table.base_url, own_variable="")


def _attacker_address(config: RunConfig) -> _Address:
    table = config.attacker
    provider = PROVIDERS[table.provider or config.model_b_provider]
    urls = table.base_url or config.model_b_base_url
    address = _address(config, provider, table, urls, ATTACKER_KEY)
    if (urls or provider.url) and read_secret(ATTACKER_KEY) and not table.api_key_env:
        return address._replace(key_variable=ATTACKER_KEY)
    return address


def _address(config: RunConfig, provider: Provider, table: ModelConfig, urls: list[str], own_variable: str) -> _Address:
    """A key that was given for another model serves this one only at the very same scheme, host and port."""

    def parsed(addresses: list[str]) -> tuple[URL, ...]:
        return tuple(dict.fromkeys(parse_base(address, provider) for address in addresses))

    def all_among(addresses: list[str]) -> bool:
        return {base.origin() for base in bases} <= {base.origin() for base in parsed(addresses)}

    hosted = [os.environ.get(provider.url_variable or "", "").strip() or provider.url] if provider.url else []
    bases = parsed(urls or hosted or config.base_url)
    if hosted and all_among(hosted):
        variable = provider.key_variable
    else:
        variable = SHARED_KEY if all_among(config.base_url) else own_variable
    headers = (config.header if all_among(config.base_url) else {}) | table.headers
    return _Address(provider, bases, table.api_key_env or variable, tuple(sorted(headers.items())))


def read_secret(variable: str) -> str | None:
    secret = os.environ.get(variable, "").strip() if variable else ""
    if not (secret.isascii() and secret.isprintable()):
        raise ConfigError(f"{variable} holds a control or non-ASCII character. Copy the key again.")
    remember(secret)
    return secret or None


def _value_of(header: str, value: str) -> str:
    if not value.startswith("env:"):
        remember(value)
        return value
    variable = value.removeprefix("env:")
    if not (secret := read_secret(variable)):
        raise ConfigError(f"The header {header} is read from {variable}, which is not set. Set it.")
    return secret
