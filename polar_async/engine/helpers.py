"""The models that functions ask for. Nobody knows of one before that, so it is approved and checked then."""

import asyncio
from dataclasses import replace

from polar_async.benchmark.conversation import check_request
from polar_async.config import RunConfig
from polar_async.engine import consent
from polar_async.engine.build_models import ModelBuilder
from polar_async.engine.routes import Member, condition_of, helper_route, route_of
from polar_async.engine.tasks import Tasks
from polar_async.engine.terms import priced_route
from polar_async.errors import ConfigError, PolarError
from polar_async.models.model import Model
from polar_async.models.protocol.providers import Route
from polar_async.store import identity
from polar_async.store.entries import HelperSeen
from polar_async.store.folder import Folder


class HelperModels:
    def __init__(
        self, config: RunConfig, builder: ModelBuilder, folder: Folder, tasks: Tasks, conversations: int
    ) -> None:
        self._folder = folder
        self._config, self._builder, self._tasks, self._conversations = config, builder, tasks, conversations
        self._checks: dict[tuple[str, bool], asyncio.Task[None]] = {}
        self._found: dict[tuple[str, bool], Model | str] = {}
        """Or why it cannot be had."""

    async def get(self, trusted: Member, name: str | None) -> Model:
        """Without a name, it is the served model behind `trusted`."""
        known_as = name or trusted.name, name is None
        if known_as not in self._checks:
            self._checks[known_as] = self._tasks.start(self._check(known_as, trusted, name))
        await asyncio.shield(self._checks[known_as])
        if isinstance(found := self._found[known_as], str):
            raise ConfigError(found)
        return found

    async def _check(self, known_as: tuple[str, bool], trusted: Member, name: str | None) -> None:
        config = self._config
        try:
            route = self._route(trusted, name)
            model = self._builder.model("helper", route)
            await model.check(check_request("helper", config.seed if config.deterministic_llm else None))
            seen = self._folder.part.servers[route.name, "helper"]
            self._folder.require(identity.of_server(route.name, "helper", seen.server), config.unchanged)
            if name is not None:
                self._folder.record(HelperSeen(name, condition_of(route)))
            self._found[known_as] = model
        except PolarError as fault:
            self._found[known_as] = str(fault)

    def _route(self, trusted: Member, name: str | None) -> Route:
        if name is not None:
            history = self._folder.history
            route = priced_route(helper_route(self._config, name), history)
            consent.approve_helper(self._config, history, route, self._conversations)
            self._folder.require(identity.of_helper(name, condition_of(route)), ())
            return route
        if own := route_of(trusted):
            return replace(own, batch=False)
        raise ConfigError(f"{trusted.name} wraps no served model. Name one with `model=`, or use --agent")
