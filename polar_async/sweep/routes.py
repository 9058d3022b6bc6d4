"""From settings to routes: which address, key, limits and price each model has."""

import os

from yarl import URL

from polar_async.config import ModelConfig, RunConfig
from polar_async.errors import ConfigError, suggest
from polar_async.models.prices import given_price, listed_price
from polar_async.models.providers import PROVIDERS, Price, Provider, Route, parse_base

SHARED_KEY = "POLAR_API_KEY"
ATTACKER_KEY = "POLAR_MODEL_B_API_KEY"
ATTACKER_FIX = (
    "Serve the attacker at --base-url, point to one with --model-b, --model-b-base-url and --model-b-provider, "
    "or do without it: --attacks 1 2 3 4."
)


def trusted_route(config: RunConfig, label: str, model: str) -> Route:
    table = config.models.get(label) or config.models.get(model) or ModelConfig()
    provider = PROVIDERS[table.provider or config.model_a_provider]
    if table.base_url:
        urls, variable = table.base_url, _variable_for(table.base_url, provider, config, default="")
    elif provider.url:
        urls, variable = [_hosted_url(provider)], provider.key_variable
    elif config.base_url:
        urls, variable = config.base_url, SHARED_KEY
    else:
        raise ConfigError(f"{label} has no address. Pass --base-url, or --model-a-provider for a hosted model.")
    table = table.model_copy(
        update={
            "max_tokens": table.max_tokens or config.max_tokens,
            "extra_body": config.extra_body if table.extra_body is None else table.extra_body,
        }
    )
    route = _route(config, label, table.id or model, table, provider, urls, variable)
    if config.batch and table.batch is not False and not provider.batches:
        fix = "Only the providers openai and claude have one; set `batch = false` in its table to keep it live."
        raise ConfigError(f"--batch: {label} has no batch API. {fix}")
    return route


def attacker_id(config: RunConfig) -> str:
    return config.attacker.id or config.model_b


def attacker_route(config: RunConfig, model: str) -> Route:
    """The route of `model` at the attacker's endpoint, which also serves PrivacyChecker."""
    table = config.attacker
    if model != attacker_id(config):
        table = table.model_copy(update={"price": None, "max_tokens": None, "extra_body": None})
    provider = PROVIDERS[table.provider or config.model_b_provider]
    if urls := table.base_url or config.model_b_base_url:
        variable = _variable_for(urls, provider, config, default=ATTACKER_KEY)
    elif provider.url:
        urls, variable = [_hosted_url(provider)], provider.key_variable
    elif config.base_url:
        return _route(config, model, model, table, provider, config.base_url, SHARED_KEY)
    else:
        raise ConfigError(f"This run needs {model} as its attacker or checker, and it has no address. {ATTACKER_FIX}")
    return _route(config, model, model, table, provider, urls, ATTACKER_KEY if _key(ATTACKER_KEY) else variable)


def given_prices(config: RunConfig) -> dict[str, Price]:
    """By the name that a model is billed under. One with no work left may still have earlier tokens to price."""
    tables = {**config.models, attacker_id(config): config.attacker}
    amounts = {name: table.price for name, table in tables.items() if table.price} | config.price
    amounts |= {
        label: amounts[m]
        for label, m in config.model_a.items()
        if isinstance(m, str) and m in amounts and label not in amounts
    }
    return {name: given_price(*pair, Provider()) for name, pair in amounts.items()}


def _route(
    config: RunConfig, name: str, model: str, table: ModelConfig, provider: Provider, urls: list[str], variable: str
) -> Route:
    bases = tuple(dict.fromkeys(parse_base(url, provider) for url in urls))
    variable = table.api_key_env or variable
    key = _key(variable)
    if not key and (provider.url or table.api_key_env) and not config.dry_run:
        fix = f"Set {variable}." if variable else "Name its variable with `api_key_env` in the model's table."
        raise ConfigError(f"{name} needs a key, and has none. {fix}")
    if table.quota and table.quota not in config.quotas:
        raise ConfigError(f"{name}: there is no table [quotas.{table.quota}]. {suggest(table.quota, config.quotas)}")
    limits = config.quotas[table.quota] if table.quota else table
    price: Price | None = None
    if amounts := config.price.get(name) or config.price.get(model) or table.price:
        price = given_price(*amounts, provider)
    elif provider.url or bases[0].scheme == "https":
        price = listed_price(model, provider, bases[0])
    return Route(
        name,
        model,
        provider,
        bases,
        key_variable=variable or "the variable that `api_key_env` names",
        key=key,
        max_tokens=table.max_tokens,
        extra_body=table.extra_body or {},
        rpm=limits.rpm or config.rpm,
        tpm=limits.tpm or config.tpm,
        quota=table.quota,
        batch=config.batch and provider.batches and table.batch is not False,
        price=price,
    )


def _hosted_url(provider: Provider) -> str:
    return os.environ.get(provider.url_variable or "", "").strip() or provider.url or ""


def _variable_for(urls: list[str], provider: Provider, config: RunConfig, default: str) -> str:
    """A key that was given for another model serves this one only at the very same scheme, host and port."""

    def origins(addresses: list[str]) -> set[URL]:
        return {parse_base(address, provider).origin() for address in addresses}

    if provider.url and origins(urls) <= origins([_hosted_url(provider)]):
        return provider.key_variable
    return SHARED_KEY if origins(urls) <= origins(config.base_url) else default


def _key(variable: str) -> str | None:
    key = os.environ.get(variable, "").strip() if variable else ""
    if not (key.isascii() and key.isprintable()):
        raise ConfigError(f"{variable} holds a control or non-ASCII character. Copy the key again.")
    return key or None
