"""Money is not spent unasked, nor twice on the same thing."""

import sys
from collections.abc import Callable, Iterable, Mapping

from polar_async.config import RunConfig
from polar_async.engine.terms import cap_usd
from polar_async.errors import ConfigError
from polar_async.models.protocol.providers import Route
from polar_async.store import identity
from polar_async.store.contents import Contents
from polar_async.store.entries import Batched, Condition, Experiment, Launch
from polar_async.store.folder import RUNS
from polar_async.store.follower import read_history
from polar_async.store.history import History
from polar_async.store.log import LOG_NAME
from polar_async.store.reading import ended_complete, first_entry

ASK_ABOVE = 1000


def approve(
    config: RunConfig, history: History, routes: list[Route], paid_conversations: int, estimate: Callable[[], str]
) -> None:
    _require_batch_mode(history, routes, config)
    if cap_usd(config, history) is not None:
        _require_prices(routes)
    elif paid_conversations > ASK_ABOVE and not config.yes:
        _require_consent(estimate)


def approve_helper(config: RunConfig, history: History, route: Route, conversations: int) -> None:
    """As `approve`, for a model that was in no estimate."""
    if cap_usd(config, history) is not None:
        _require_prices([route])
    elif route.paid and conversations > ASK_ABOVE and not config.yes:
        raise ConfigError(f"{route.name} is paid, and this run is large. Pass --yes, or --max-cost USD to cap it.")


def no_price(route: Route) -> ConfigError:
    fix = f"Pass --price {route.name}=IN,OUT in USD per million tokens, or --max-cost none."
    return ConfigError(f"--max-cost cannot be kept, since the price of {route.name} is unknown. {fix}")


def _require_prices(routes: Iterable[Route]) -> None:
    """A gateway may report what it charges, which its first check will show. Hosted providers never do."""
    for route in routes:
        if route.provider.url and route.price is None:
            raise no_price(route)


def stranded_batches(history: History, routes: list[Route]) -> list[Batched]:
    """Open batches of models that are now live, which would ask again for what those are about to deliver."""
    live = {route.name for route in routes} - {route.name for route in routes if route.batch}
    ledger = history.ledger
    return [batch for batch in ledger.open_batches() if {name for name, _ in ledger.billed_to(batch)} & live]


def _require_batch_mode(history: History, routes: list[Route], config: RunConfig) -> None:
    for batch in () if config.abandon_batches else stranded_batches(history, routes):
        fix = "Rerun with --batch to collect it, or with --abandon-batches to pay for its requests again."
        raise ConfigError(f"This run has an open batch, {batch.remote or 'unconfirmed'}. {fix}")


def _require_consent(estimate: Callable[[], str]) -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise ConfigError(
            f"This is a large paid run. {estimate()}\nPass --yes to start it, or --max-cost USD to cap it."
        )
    print(f"{estimate()}\nStart this paid run? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise ConfigError("Nothing was sent. --samples-per-domain or --precision makes a run smaller.")


def refuse_second_start(experiment: Experiment, conditions: Mapping[str, Condition], shard: str | None) -> None:
    """Rerunning a crashed command without --out would pay for everything again."""
    for path in sorted(RUNS.glob(f"*/{LOG_NAME}"), reverse=True):
        first = first_entry(path)
        if not isinstance(first, Launch) or first.shard != shard or ended_complete(path):
            continue
        history = read_history(path)
        contents = Contents(history)
        labels = contents.labels_with_work & conditions.keys()
        launches = (identity.of_launch(experiment, {label: conditions[label]}) for label in labels)
        is_begun = any(not identity.differences(contents.identity, launch) for launch in launches)
        has_cost = any(bill.usd for bill in history.ledger.bills.values()) or any(
            each.paid for each in history.launches
        )
        if is_begun and has_cost:
            fix = f"Pass --out {path.parent} to resume it, or a new --out to start again."
            raise ConfigError(f"{path.parent} is an unfinished run with these settings, and has cost money. {fix}")
