"""Builds the live models of a run. Roles that use the same model at the same address share its pool and quota."""

import math
from collections.abc import Collection, Hashable
from contextlib import AsyncExitStack, closing

import aiohttp

from polar_async.config import RunConfig
from polar_async.errors import ConfigError
from polar_async.models.batch import BatchModel
from polar_async.models.batch_api import AnthropicBatches, OpenAiBatches
from polar_async.models.batch_desk import BatchDesk
from polar_async.models.capacity import Capacity
from polar_async.models.client import Client
from polar_async.models.code import Code
from polar_async.models.function import LocalFunction
from polar_async.models.http import Host
from polar_async.models.model import Model
from polar_async.models.pool import Pool, Replica
from polar_async.models.providers import Route
from polar_async.models.quota import Quota
from polar_async.models.served import ServedModel
from polar_async.sweep.cast import Member
from polar_async.sweep.spending import ModelAccount, Spending

# Sized so that the first requests cannot time each other out even on one slot, with replies of over a minute.
_START_SECONDS_EACH = 75
_MOST_AT_START = 8


class Fleet:
    def __init__(
        self, config: RunConfig, session: aiohttp.ClientSession, spending: Spending, stack: AsyncExitStack
    ) -> None:
        self._config, self._session, self._spending, self._stack = config, session, spending, stack
        self._pools: dict[Hashable, Pool] = {}
        self._quotas: dict[Hashable, Quota] = {}

    def model(self, member: Member, helpers: Collection[Model] = ()) -> Model:
        """`helpers` write the other side of its conversations."""
        return self._function(member) if isinstance(member, Code) else self._served(member, helpers)

    def _function(self, code: Code) -> Model:
        config = self._config
        if not config.ray:
            return LocalFunction(code, config.max_workers, config.timeout)
        try:
            from polar_async.models import ray_pool
        except ModuleNotFoundError:
            raise ConfigError("--ray needs Ray. Install polar-async with its `ray` extra.") from None
        self._stack.enter_context(ray_pool.connected(config.ray))
        pool = ray_pool.RayFunction(code, config.ray_actors, config.ray_resources, config.timeout)
        return self._stack.enter_context(closing(pool))

    def _served(self, route: Route, helpers: Collection[Model]) -> Model:
        place = route.bases, route.id, route.key
        quota = self._quotas.setdefault(route.quota or place, Quota(route.rpm, route.tpm, route.provider.charge))
        account = ModelAccount(route.name, route.price, self._spending)
        client = Client(route, quota, account)
        if place not in self._pools:
            self._pools[place] = Pool([self._replica(client, number) for number in range(len(route.bases))])
        pool, config = self._pools[place], self._config
        if not route.batch:
            return ServedModel(client, pool, config.wait_for_endpoint)
        api = (AnthropicBatches if route.provider.wire == "messages" else OpenAiBatches)(pool.replicas[0].host)
        desk = BatchDesk(route.name, api, account, config.adopt_batch, config.abandon_batches)
        return BatchModel(client, pool, api, desk, account, lambda: any(helper.busy() for helper in helpers))

    def _replica(self, client: Client, number: int) -> Replica:
        route, timeout_s = client.route, self._config.timeout
        base = route.bases[number]
        if self._config.max_workers:
            start = math.ceil(self._config.max_workers / len(route.bases))
        else:
            start = max(2, min(_MOST_AT_START, int(timeout_s / _START_SECONDS_EACH)))
        host = Host(self._session, base, client.wire.headers(base), route.key, timeout_s)
        return Replica(host, Capacity(start, timeout_s, elastic=route.provider.url is not None))
