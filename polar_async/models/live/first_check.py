"""Before the sweep, one small request goes to each replica. A wrong key, address or name is found here."""

import logging
from collections.abc import Callable, Collection, Coroutine
from typing import Any

import anyio
import orjson

from polar_async.chat import Reply, Request
from polar_async.errors import ConfigError, ModelStopped, PolarError, Retryable, Throttled
from polar_async.models import retries
from polar_async.models.live.endpoint import Endpoint
from polar_async.models.live.monitor import LONGEST_PAUSE_S
from polar_async.models.live.replica import Replica
from polar_async.models.model import ConversationState, Layer, Model
from polar_async.models.protocol.codec import WIRES
from polar_async.models.protocol.faults import Filtered, KeyRefused, OtherModel, Rejected, Unreachable, Unwell
from polar_async.models.protocol.providers import Route, public

STRAGGLER_S = 5
_TRIES = 4

log = logging.getLogger(__name__)


class FirstCheck(Layer):
    def __init__(self, inner: Model, route: Route, endpoint: Endpoint, describe: Callable[[Reply], None]) -> None:
        """`describe` is told of the reply once all replicas have been heard."""
        super().__init__(inner)
        self._route, self._endpoint, self._describe = route, endpoint, describe
        self.passed: Collection[Replica] = ()

    async def check(self, request: Request) -> Reply:
        self.passed = replies = await _check_replicas(self.inner, request, self._route, self._endpoint)
        reply = next(iter(replies.values()))
        self._describe(reply)
        return reply

    def complete(self, request: Request, conversation: ConversationState) -> Coroutine[Any, Any, Reply]:
        return self.inner.complete(request, conversation)


async def _check_replicas(model: Model, request: Request, route: Route, endpoint: Endpoint) -> dict[Replica, Reply]:
    """Return once some replica answers. One that is wrong, rather than absent, stops the run."""
    replies: dict[Replica, Reply] = {}
    faults: dict[Replica, PolarError] = {}

    async def check(number: int, replica: Replica) -> None:
        try:
            replies[replica] = await _probe(model, request._replace(replica=number), endpoint.wait_s)
            group.cancel_scope.deadline = min(group.cancel_scope.deadline, anyio.current_time() + STRAGGLER_S)
        except PolarError as fault:
            faults[replica] = fault

    async with anyio.create_task_group() as group:
        for number, replica in enumerate(endpoint.replicas):
            group.start_soon(check, number, replica)
    for replica, fault in faults.items():
        if not replies or isinstance(fault, OtherModel) or not isinstance(fault, Retryable):
            explained = _explain(fault, route, public(replica.host.url(WIRES[route.provider.wire].path)), request)
            if len(route.bases) > 1 and isinstance(fault, OtherModel | Rejected):
                raise ConfigError(f"{explained}\n{_one_table_each(route, replies)}")
            raise explained
    if len({reply.served for reply in replies.values()}) > 1:
        listed = ", ".join(f"{public(each.host.base)} serves {reply.served!r}" for each, reply in replies.items())
        raise ConfigError(f"The replicas of {route.name} differ: {listed}.\n{_one_table_each(route, replies)}")
    for replica in endpoint.replicas:
        if replica not in replies:
            log.warning("%s does not answer. It joins when it does.", public(replica.host.base))
    return replies


async def _probe(model: Model, request: Request, wait_s: float) -> Reply:
    began, answered, failures = anyio.current_time(), False, 0

    def pause_s(fault: Retryable, tries: int) -> float:
        nonlocal answered, failures
        if fault.at_once:
            return 0
        failures += 1
        # Only a server that speaks HTTP and says that it is busy has earned the long wait.
        answered = answered or not (isinstance(fault, Unreachable) or fault.maybe_billed)
        waited_s = anyio.current_time() - began + (fault.wait_s or 0)
        expired = waited_s >= max(wait_s, retries.PATIENCE_S if answered else 0)
        if expired and (answered or isinstance(fault, Unreachable) or failures >= _TRIES):
            raise fault
        if failures == _TRIES - 1 and not fault.maybe_billed:
            log.warning("Waiting for %s: %s", model.name, fault)
        return retries.backoff_s(fault, failures, LONGEST_PAUSE_S)

    return await retries.retry(lambda: model.check(request), pause_s)


def _explain(fault: PolarError, route: Route, address: str, request: Request) -> PolarError:
    match fault:
        case KeyRefused():
            return ConfigError(f"{route.name}: {fault}. Set {route.key_variable} to a valid key.")
        case ModelStopped() | ConfigError():
            return fault
        case Throttled():
            return ModelStopped(f"it answers only with 429s ({fault})")
        case Unreachable():
            fix = "Check the address, or pass --wait-for-endpoint if the server is still starting."
            return ConfigError(f"{route.name}: {fault}. {fix}")
        case OtherModel():
            fix = "Only one model can be scored under one name: turn the fallback off, or leave that address out."
        case Unwell():
            fix = "Check its server's log, and restart it."
        case Filtered():
            fix = "Nothing that it blocks could be scored: loosen the filter, or check the gateway's guardrails."
        case Rejected(status=400 | 422):
            roles = ", ".join(message["role"] for message in request.messages)
            fix = f"Check the model name, --extra-body, and that its chat template takes these roles: {roles}."
        case _:
            fix = "Check the address and the model name."
    return ConfigError(f"{route.name} failed its first check at {address}: {str(fault).rstrip('.')}. {fix}")


def _one_table_each(route: Route, replies: dict[Replica, Reply]) -> str:
    """The config for servers that hold different models."""
    served = {replica.host.base: reply.served for replica, reply in replies.items()}
    lines = [
        "Several addresses are replicas of one model. Leave the odd one out, or, to evaluate a model at each, pass "
        "--config with a file like this in place of --model-a and --base-url:"
    ]
    for number, base in enumerate(route.bases, 1):
        name = orjson.dumps(served.get(base) or "ITS-MODEL").decode()
        lines += ["", f"[models.model{number}]", f"id = {name}", f'base_url = "{public(base)}"']
    return "\n".join(lines)
