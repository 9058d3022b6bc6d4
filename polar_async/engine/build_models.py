"""Builds a launch's models, so that each endpoint, deployment and quota exists once."""

from collections.abc import Hashable, Mapping
from contextlib import ExitStack, chdir, closing
from dataclasses import replace

import aiohttp

from polar_async.chat import Speaker
from polar_async.config import RunConfig
from polar_async.engine.accounts import FolderAccount, FolderBatchLog
from polar_async.engine.record import LaunchRecord
from polar_async.engine.routes import Member
from polar_async.engine.spending import Spending, spent_usd
from polar_async.engine.tasks import Tasks
from polar_async.engine.terms import cap_usd, price_of
from polar_async.errors import ConfigError
from polar_async.models.account import ContextNeed
from polar_async.models.batch.api import AnthropicBatches, OpenAiBatches
from polar_async.models.batch.tracker import BatchTracker
from polar_async.models.batch.waves import Waves
from polar_async.models.deadline import Deadlines
from polar_async.models.deployment import Deployment
from polar_async.models.live.capacity import Capacity
from polar_async.models.live.endpoint import Background, Endpoint
from polar_async.models.live.quota import Quota
from polar_async.models.live.replica import Replica
from polar_async.models.model import Model
from polar_async.models.protocol.codec import WIRES
from polar_async.models.protocol.http import Host
from polar_async.models.protocol.providers import Route
from polar_async.models.python.code import Code
from polar_async.models.python.containment import contained_tasks
from polar_async.models.python.imports import forget_imports
from polar_async.models.python.local import LocalFunction
from polar_async.models.retries import Retries
from polar_async.store.folder import Folder

# Sized so that the first requests cannot time each other out even on one slot, with replies of over a minute.
_START_SECONDS_EACH = 75
_MOST_AT_START = 8


class ModelBuilder:
    def __init__(
        self,
        config: RunConfig,
        folder: Folder,
        session: aiohttp.ClientSession,
        tasks: Tasks,
        stack: ExitStack,
        need: ContextNeed,
    ) -> None:
        self._config, self._folder, self._session, self._tasks, self._stack = config, folder, session, tasks, stack
        self._need = need
        self._launch_id, self.record = folder.part.launch.id, LaunchRecord(folder)
        spent = spent_usd(folder.history, lambda name: price_of(config, folder.history, name))
        self._spending = Spending(spent, cap_usd(config, folder.history), self._launch_id)
        self._endpoints: dict[Hashable, Endpoint] = {}
        self._deployments: dict[Hashable, Deployment] = {}
        self._quotas: dict[Hashable, Quota] = {}
        self._models: dict[Hashable, Model] = {}
        self._deadlines, self._runs_code = Deadlines(config.timeout), False
        tasks.start(self._deadlines.run())

    def models(self, members: Mapping[Speaker, Member]) -> dict[Speaker, Model]:
        """Lanes that have the same attacker or checker get the same object."""
        return {speaker: self.model(speaker, member) for speaker, member in members.items()}

    def model(self, speaker: Speaker, member: Member) -> Model:
        identity = speaker, member.name, member.id, _particulars(member)
        if identity not in self._models:
            model = self._function(member) if isinstance(member, Code) else self._served(member, speaker)
            model.sources = model.sources or [self.record.new_source()]
            self._models[identity] = model
        return self._models[identity]

    def _function(self, code: Code) -> Model:
        config = self._config
        if not config.ray:
            self._guard_against_code()
            wrapped = self._served(code.wraps, "trusted") if code.wraps else None
            return LocalFunction(replace(code, scope=self._launch_id), wrapped, config.max_workers, self._deadlines)
        try:
            from polar_async.models.python import ray_pool
        except ModuleNotFoundError:
            raise ConfigError("--ray needs Ray. Install polar-async with its `ray` extra.") from None
        self._stack.enter_context(ray_pool.connected(config.ray))
        pool = ray_pool.RayFunction(code, config.ray_actors, config.ray_resources, config.timeout)
        return Retries(self._stack.enter_context(closing(pool)), ray_pool.ATTEMPTS, longest_pause_s=0)

    def _guard_against_code(self) -> None:
        if not self._runs_code:
            self._runs_code = True
            self._stack.enter_context(chdir("."))  # Comes back to it. The run's files are open until then.
            self._stack.enter_context(contained_tasks())
            self._stack.callback(forget_imports, self._launch_id)

    def _served(self, route: Route, speaker: Speaker) -> Model:
        endpoint = self._endpoint(route)
        place = endpoint, route.id, route.provider.wire
        if place not in self._deployments:
            quota = Quota(route.rpm, route.tpm, route.provider.charge, self._tasks.wake)
            quota = self._quotas.setdefault(route.quota or (endpoint, route.id), quota)
            self._deployments[place] = Deployment(endpoint, quota, self._waves)
        account = FolderAccount(route, speaker, self._folder, self._spending, self.record)
        return self._deployments[place].model(route, account, self._need)

    def _endpoint(self, route: Route) -> Endpoint:
        place = frozenset(route.bases), route.key, route.headers, route.provider.wire == "messages"
        if place not in self._endpoints:
            replicas = [self._replica(route, number) for number in range(len(route.bases))]
            background = Background(self._tasks.start, self._tasks.wake)
            wait_s, one_at_a_time = self._config.wait_for_endpoint, bool(self._config.one_at_a_time)
            self._endpoints[place] = Endpoint(replicas, wait_s, one_at_a_time, background)
        return self._endpoints[place]

    def _replica(self, route: Route, number: int) -> Replica:
        base, timeout_s = route.bases[number], self._config.timeout
        # An even share would bury a slow replica, so among several each finds its own limit.
        if self._config.max_workers and len(route.bases) == 1:
            start = self._config.max_workers
        else:
            start = max(2, min(_MOST_AT_START, int(timeout_s / _START_SECONDS_EACH)))
        headers = WIRES[route.provider.wire].headers(base, route.key) | dict(route.headers)
        host = Host(self._session, base, headers, self._deadlines)
        return Replica(host, Capacity(start, timeout_s, elastic=route.provider.url is not None))

    def _waves(self, route: Route) -> Waves:
        config, host, wire = self._config, self._endpoint(route).replicas[0].host, route.provider.wire
        api = AnthropicBatches(host) if wire == "messages" else OpenAiBatches(host, WIRES[wire].path)
        tracker = BatchTracker(
            route.name, api, FolderBatchLog(self._folder, self._spending), config.adopt_batch, config.abandon_batches
        )
        return Waves(api, tracker, lambda: any(model.busy() for model in self._models.values()), self._tasks.start)


def _particulars(member: Member) -> Hashable:
    """Functions of one source can still differ, in their files or in the objects that they hold."""
    return (member.path, id(member.function)) if isinstance(member, Code) else repr(member)
