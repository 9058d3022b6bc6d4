"""One attempt at a conversation in which a function takes `context`.

Such a function has state, so an unfinished conversation starts again from its first turn. What was paid for is not
lost: a call that the log holds with the same request is answered from there.
"""

import copy
import hashlib
import secrets
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import orjson

from polar_async.benchmark.conversation import MAX_TOKENS, derive_seed
from polar_async.chat import Key, Message, Reply, Request, Speaker
from polar_async.engine.silence import DIAGNOSIS
from polar_async.errors import ConfigError, ModelStopped, RequestFailed
from polar_async.models.model import ConversationState, Model
from polar_async.store.entries import Answered, Called
from polar_async.store.folder import Folder

Helpers = Callable[[str | None], Awaitable[Model]]
"""Gives a checked model by its name, or without one, the label's own."""


class Halted(ModelStopped):
    """The lane sends nothing more."""


class Setting(NamedTuple):
    """What all attempts of one lane have in common."""

    label: str
    args: Mapping[str, Any]
    helpers: Helpers
    folder: Folder
    is_halted: Callable[[], bool]


def digest(step: int, request: Request, *more: object) -> str:
    return hashlib.sha256(orjson.dumps([step, request.seed, request.messages, request.turn, more])).hexdigest()[:32]


class LoggedAttempt:
    def __init__(
        self, setting: Setting, key: Key, conversation: ConversationState, logged: Mapping[str, Answered]
    ) -> None:
        self.id, self.logged = secrets.token_hex(12), logged
        self._setting, self._key, self._conversation = setting, key, conversation
        self._kept: dict[Speaker, tuple[dict[Any, Any], dict[str, Any]]] = {}
        self._views: dict[str | None, ConversationState] = {}
        self._asked: Counter[str | None] = Counter()
        self._wrapped_replies: list[Reply] = []

    def kept_for(self, speaker: Speaker) -> tuple[dict[Any, Any], dict[str, Any]]:
        """Each function has its own, since an attacker knows the scored values."""
        if speaker not in self._kept:
            self._kept[speaker] = {}, copy.deepcopy(dict(self._setting.args)) if self._setting.args else {}
        return self._kept[speaker]

    async def ask(self, turn: Request, messages: list[Message], name: str | None, wrapped: Model | None) -> str:
        if turn.speaker == "attacker" and name is None:
            raise ModelStopped("it calls context.ask without `model=`, and an attacker wraps no model")
        self._asked[name] += 1
        number, step = self._asked[name], self._conversation.step
        seed = turn.seed if turn.seed is None or number == 1 else derive_seed(turn.seed, "ask", number)
        wrapped = wrapped if name is None else None
        speaker: Speaker = "trusted" if wrapped else "helper"
        request = Request(speaker, messages, MAX_TOKENS[speaker], seed, cacheable=bool(wrapped) and turn.cacheable)
        known_as = digest(step, request, name, number)
        model = wrapped or await self._helper(name)  # Also for a logged reply, which must be this helper's.
        if logged := self.logged.get(known_as):
            reply = logged.reply
        else:
            reply = await self._send(model, name, request)
            self._setting.folder.record(Called.of(self._setting.label, self._key, reply, known_as))
        if wrapped:
            self._wrapped_replies.append(reply)
        return reply.text

    def end_turn(self, reply: Reply) -> None:
        """An agent's reply takes over what the wrapped model's replies said of themselves."""
        self._asked.clear()
        for inner in self._wrapped_replies:
            reply.served, reply.fingerprint, reply.host = inner.served, inner.fingerprint, inner.host
            reply.disclosures += inner.disclosures
            reply.finish = inner.finish if inner.text == reply.text else "stop"
        self._wrapped_replies = []

    async def _helper(self, name: str | None) -> Model:
        try:
            return await self._setting.helpers(name)
        except ConfigError as error:
            raise ModelStopped(f"context.ask cannot be served: {str(error).rstrip('.')}") from None

    async def _send(self, model: Model, name: str | None, request: Request) -> Reply:
        if self._setting.is_halted():
            raise Halted("the run is stopping")
        if name not in self._views:
            self._views[name] = replace(self._conversation, latest={}, attempt=None)
        view = self._views[name]
        reply = await model.complete(request, view)
        view.latest = {request.speaker: (request, reply)}
        if request.speaker == "helper" and reply.finish == "filtered" and not reply.text:
            raise RequestFailed(f"a content filter answered for {model.name}")
        # The function could dress silence up as an answer, which would then be scored.
        if reply.is_silent and not model.has_spoken():
            raise RequestFailed(DIAGNOSIS if request.speaker == "trusted" else f"no text came from {model.name}")
        return reply
