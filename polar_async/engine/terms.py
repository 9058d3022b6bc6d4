"""--max-cost and prices hold in a folder until others are given."""

from dataclasses import replace

from polar_async.config import RunConfig
from polar_async.engine.routes import Member, attacker_id, billed_route
from polar_async.models.prices import given_price
from polar_async.models.protocol.providers import Price, Route
from polar_async.store.history import History

Amounts = tuple[float, float]


def cap_usd(config: RunConfig, history: History) -> float | None:
    if config.max_cost is None:
        return history.max_cost
    return None if config.max_cost == "none" else config.max_cost


def given_prices(config: RunConfig) -> dict[str, Amounts]:
    """For the log. A price goes with the model that its name stood for, not with the name."""
    tables = {name: config.table_of(name).price for name in (*config.models, *config.labels)}
    given = {name: price for name, price in tables.items() if price and _id_of(config, name) not in config.price}
    if config.attacker.price:
        given[attacker_id(config)] = config.attacker.price
    return {_key(name, _id_of(config, name)): price for name, price in (given | config.price).items()}


def priced_route(route: Route, history: History) -> Route:
    """With the latest price that the folder was given, unless this launch has one of its own."""
    if route.price and not route.price.listed:
        return route
    for launch in reversed(history.launches):
        if amounts := launch.prices.get(_key(route.name, route.id)) or launch.prices.get(route.id):
            return replace(route, price=given_price(*amounts, route.provider))
    return route


def price_of(config: RunConfig, history: History, name: str) -> Price | None:
    return priced_route(billed_route(config, name), history).price


def priced(member: Member, history: History) -> Member:
    if isinstance(member, Route):
        return priced_route(member, history)
    return replace(member, wraps=priced_route(member.wraps, history)) if member.wraps else member


def _id_of(config: RunConfig, name: str) -> str:
    return config.table_of(name).id or str(config.model_a.get(name, name))


def _key(name: str, model: str) -> str:
    return model if name == model else f"{name}={model}"
