"""Looks after a pool's replicas: the first check, the wait for one that is down, and their gauges."""

import asyncio
import logging

import anyio

from polar_async.chat import Request
from polar_async.errors import ConfigError, ModelStopped, PolarError, RequestFailed
from polar_async.models.client import Client
from polar_async.models.faults import KeyRefused, Passing, Rejected, Throttled, Unreachable
from polar_async.models.gauges import read_gauges
from polar_async.models.model import Caller
from polar_async.models.pool import Pool, Replica
from polar_async.models.providers import public

PATIENCE_S = 900
STRAGGLER_S = 5
_LONGEST_PAUSE_S = 3
_FIRST_POLL_S, _LONGEST_POLL_S = 0.025, 0.5

log = logging.getLogger(__name__)


class Watch:
    def __init__(self, pool: Pool, client: Client, rehearsal: Request) -> None:
        self._pool, self._client, self._rehearsal = pool, client, rehearsal
        self._name = client.route.name
        self._serves: dict[Replica, str] = {}

    async def check(self, wait_s: float) -> None:
        """Return once some replica answers. One that is wrong, rather than absent, stops the run."""
        faults: dict[Replica, PolarError] = {}

        async def greet(replica: Replica) -> None:
            try:
                self._serves[replica] = await self._greet(replica, wait_s)
                group.cancel_scope.deadline = min(group.cancel_scope.deadline, anyio.current_time() + STRAGGLER_S)
            except PolarError as fault:
                faults[replica] = fault

        async with anyio.create_task_group() as group:
            for replica in self._pool.replicas:
                group.start_soon(greet, replica)
        for replica, fault in faults.items():
            if not self._serves or not isinstance(fault, Passing):
                raise self._explain(replica, fault)
        if len(set(self._serves.values())) > 1:
            listed = ", ".join(f"{public(r.host.base)} serves {name!r}" for r, name in self._serves.items())
            raise ConfigError(f"The replicas of {self._name} differ: {listed}. Leave the odd one out.")
        for replica in self._pool.replicas:
            if replica in self._serves:
                self._pool.served_name = self._serves[replica]
                self._pool.mark(replica, up=True)
            else:
                log.warning("%s does not answer. It joins when it does.", public(replica.host.base))

    async def serve(self) -> None:
        if self._pool.watched:
            return  # By another role of the same model.
        self._pool.watched = True
        async with anyio.create_task_group() as group:
            for replica in self._pool.replicas:
                group.start_soon(self._keep_up, replica)
                if not self._client.route.provider.url:
                    group.start_soon(self._poll, replica)

    async def _ask(self, replica: Replica) -> str:
        return (await self._client.attempt(replica, self._rehearsal, Caller("check"), rehearsal=True)).served

    async def _greet(self, replica: Replica, wait_s: float) -> str:
        began, pause_s, tries, answered = anyio.current_time(), 0.1, 0, False
        while True:
            try:
                return await self._ask(replica)
            except Passing as fault:
                tries += 1
                # Only a server that speaks HTTP and says that it is busy has earned the long wait.
                answered = answered or not (isinstance(fault, Unreachable) or fault.maybe_billed)
                waited_s = anyio.current_time() - began + (fault.wait_s or 0)
                expired = waited_s >= max(wait_s, PATIENCE_S if answered else 0)
                if expired and (answered or isinstance(fault, Unreachable) or tries >= 3):
                    raise
                if tries == 3:
                    log.warning("Waiting for %s: %s", self._name, fault)
                await anyio.sleep(fault.wait_s or pause_s)
                pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    def _explain(self, replica: Replica, fault: PolarError) -> PolarError:
        address = public(self._client.url(replica))
        match fault:
            case KeyRefused():
                return ConfigError(f"{self._name}: {fault}. Set {self._client.route.key_variable} to a valid key.")
            case ModelStopped() | ConfigError():
                return fault
            case Throttled():
                return ModelStopped(f"it answers only with 429s ({fault})")
            case Unreachable():
                fix = "Check the address, or pass --wait-for-endpoint if the server is still starting."
                return ConfigError(f"{self._name}: {fault}. {fix}")
            case Rejected(status=400 | 422):
                fix = "Check the model name, --extra-body, and that its chat template takes these roles: "
                fix += ", ".join(message["role"] for message in self._rehearsal.messages) + "."
            case _:
                fix = "Check the address and the model name."
        return ConfigError(f"{self._name} failed its first check at {address}: {str(fault).rstrip('.')}. {fix}")

    async def _keep_up(self, replica: Replica) -> None:
        while True:
            await anyio.sleep(0.05)
            if not replica.up:
                try:
                    await self._revive(replica)
                except ModelStopped as stop:
                    self._pool.stop(str(stop))
                    return

    async def _revive(self, replica: Replica) -> None:
        """One probe at a time, for as long as any replica is up or has been lately."""
        address, pause_s, said = public(replica.host.base), 0.1, False
        give_up_at = anyio.current_time() + PATIENCE_S
        while True:
            try:
                served = await self._ask(replica)
                if served == self._pool.served_name or len(self._pool.replicas) == 1:
                    break
                cause = f"it serves {served!r}, not {self._pool.served_name!r}"
            except (Passing, RequestFailed, ConfigError, KeyRefused) as fault:
                cause = str(fault)
            replica.outages += 1
            if not said:
                log.warning("%s is down for %s, and is being waited for: %s", address, self._name, cause)
                said = True
            if any(other.up for other in self._pool.replicas):
                give_up_at = anyio.current_time() + PATIENCE_S
            elif anyio.current_time() > give_up_at:
                raise ModelStopped(f"{address} has been down for {PATIENCE_S / 60:g} minutes ({cause})")
            await anyio.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
        if said:
            log.warning("%s is up for %s.", address, self._name)
        self._pool.mark(replica, up=True)

    async def _poll(self, replica: Replica) -> None:
        """Read often while the limit moves, and seldom once it has settled or the page turns out not to exist."""
        base, pause_s = replica.host.base, _FIRST_POLL_S
        url = base.with_path(base.path.removesuffix("/v1").rstrip("/") + "/metrics")
        while True:
            await asyncio.sleep(pause_s)
            if not replica.up or not replica.out:
                continue
            before, limit = replica.out, replica.capacity.limit
            try:
                gauges = read_gauges((response := await replica.host.fetch(url)).body)
            except PolarError:
                pause_s = _LONGEST_POLL_S
                continue
            if gauges is None and response.status < 500:
                return
            if gauges is not None:
                replica.cache_hit_share = gauges.cache_hit_share
                replica.capacity.gauge(gauges.running, gauges.waiting, min(before, replica.out), anyio.current_time())
                self._pool.dispatch(replica)
            pause_s = _FIRST_POLL_S if replica.capacity.limit > limit else min(1.5 * pause_s, _LONGEST_POLL_S)
