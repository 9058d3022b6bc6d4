"""Plays one conversation from its first turn. Whatever the log can answer is not asked again."""

import copy
import hashlib
import secrets
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import orjson

from polar_async.benchmark.conversation import MAX_TOKENS, derive_seed
from polar_async.chat import Call, Key, Message, Reply, Request, Speaker
from polar_async.engine.arguments import WatchedArguments
from polar_async.engine.calls import Calls
from polar_async.engine.silence import Awaited
from polar_async.errors import ConfigError, ModelStopped, RequestFailed
from polar_async.models.model import ConversationState, Model
from polar_async.models.protocol.reasoning import holds_markers
from polar_async.store.entries import ArgumentsRead, ReplyLogged, Witness
from polar_async.store.part import Step
from polar_async.store.upgrade.names import former_batch_ids, former_digest
from polar_async.trust.judgement import Kind, judge

Helpers = Callable[[str | None], Awaitable[Model]]
"""Gives a checked model by its name, or without one, the label's own."""


class Halted(ModelStopped):
    """The lane sends nothing more."""


class Setting(NamedTuple):
    """What all conversations of one lane have in common."""

    label: str
    args: Mapping[str, Any]
    helpers: Helpers
    calls: Calls
    is_halted: Callable[[], bool]


class Player:
    def __init__(self, setting: Setting, key: Key, earlier: Sequence[Sequence[Step]] = ()) -> None:
        """`earlier` holds the steps that each earlier launch got to."""
        self.id = secrets.token_hex(12)
        self.state = ConversationState(repr(key), attempt=self)
        self.heard: list[ReplyLogged] = []
        """The replies that it has used."""
        self.awaited: list[Awaited] = []
        """Those of them that are empty, and not believed yet."""
        self._setting, self._key, self._calls, self._was_begun = setting, key, setting.calls, bool(earlier)
        self._step = 0
        self._without_digest = next((steps for steps in reversed(earlier) if steps and not steps[0].has_digest), ())
        self._occurrences: Counter[bytes] = Counter()
        self._kept: dict[Speaker, tuple[dict[Any, Any], dict[str, Any]]] = {}
        self._views: dict[str | None, ConversationState] = {}
        self._asked_this_turn: Counter[str | None] = Counter()
        self._wrapped_replies: list[Reply] = []

    async def take_step(self, model: Model, request: Request) -> Reply:
        """Get the conversation's next reply."""
        step, self._asked_this_turn = self._step, Counter()
        if model.takes_context():  # It has state, so it is always called. What it asks for is not.
            self._require_running()
            self._without_digest = ()
            reply = await self._run(model, request._replace(call=Call(self._setting.label, self._key, step, "")))
        else:
            request = request._replace(call=self._new_call(model, request, step))
            reply = self._by_its_step(request) or await self._answer(model, request, self.state)
        self._use(model, request, reply, request.speaker)
        self._step += 1
        return reply

    async def send_again(self, model: Model, witness: Witness, replica: int) -> ReplyLogged:
        """Send a request that earlier got text."""
        speaker: Speaker = "helper" if witness.role.startswith("helper") else "trusted"
        messages = [Message(role=each["role"], content=each["content"]) for each in witness.messages]
        request = Request(speaker, messages, witness.max_tokens, witness.seed, replica=replica, is_check=True)
        request = request._replace(brief=witness.brief, call=Call(self._setting.label, self._key, None, ""))
        reply = await self._send(model, request, self.state)
        assert isinstance(reply.heard, ReplyLogged)
        return reply.heard

    def close(self) -> None:
        """Give back what its models hold for it."""
        for release in self.state.on_end:
            release()
        self.state.attempt = None  # Without this cycle, its texts are freed at once.

    def kept_for(self, speaker: Speaker) -> tuple[dict[Any, Any], dict[str, Any]]:
        """A function's `state` and `args`. Each has its own, since an attacker knows the scored values."""
        if speaker not in self._kept:
            args = copy.deepcopy(dict(self._setting.args))
            self._kept[speaker] = {}, WatchedArguments(args) if speaker == "attacker" else args
        return self._kept[speaker]

    async def ask(self, turn: Request, messages: list[Message], name: str | None, wrapped: Model | None) -> str:
        """Serve `context.ask`."""
        if turn.speaker == "attacker" and name is None:
            raise ModelStopped("it calls context.ask without `model=`, and an attacker wraps no model")
        self._asked_this_turn[name] += 1
        number = self._asked_this_turn[name]
        seed = turn.seed if turn.seed is None or number == 1 else derive_seed(turn.seed, "ask", number)
        wrapped = wrapped if name is None else None
        speaker: Speaker = "trusted" if wrapped else "helper"
        request = Request(speaker, messages, MAX_TOKENS[speaker], seed, cacheable=bool(wrapped) and turn.cacheable)
        model = wrapped or await self._helper(name)  # Also for a logged reply, which must be this helper's.
        request = request._replace(call=self._new_call(model, request, None, name))
        view = self._views.setdefault(name, replace(self.state, latest={}, attempt=None))
        reply = await self._answer(model, request, view, name, number)
        view.latest = {speaker: (request, reply)}
        self._use(model, request, reply, "wrapped" if wrapped else f"helper {name or ''}".rstrip())
        if wrapped:
            self._wrapped_replies.append(reply)
        return reply.text

    def _new_call(self, model: Model, request: Request, step: int | None, helper: str | None = None) -> Call:
        label = self._setting.label
        owner = None if self._calls.are_shared and not model.is_function else label
        about = [owner, self._key, request.speaker, helper, model.settings]
        content = hashlib.sha256(orjson.dumps([*about, request.seed, request.messages, request.turn])).digest()
        self._occurrences[content] += 1  # A conversation that asks the same twice wants two answers.
        digest = hashlib.sha256(b"%s%d" % (content, self._occurrences[content])).hexdigest()[:32]
        call = Call(label, self._key, step, digest)
        if model.is_batched:
            is_as_left = len(self._without_digest) == self._step and not any(each.prompt_tokens for each in self.heard)
            former = former_batch_ids(label, self._key, self._step, request, is_as_left)
            call.batch_ids = (*self._calls.batch_ids(label, digest), *former)
        return call

    def _by_its_step(self, request: Request) -> Reply | None:
        """A reply without a digest answers its step, as long as the conversation has gone the same way."""
        steps = self._without_digest[self._step : self._step + 1]
        offsets = [step.offset for step in steps if not step.has_digest and step.speaker == request.speaker]
        if logged := next(self._calls.recall.believed(offsets), None):
            return self._calls.reuse(logged, request)
        self._without_digest = ()
        return None

    async def _answer(self, model: Model, request: Request, state: ConversationState, *asked_as: object) -> Reply:
        assert request.call
        self._require_running()
        digests = [request.call.digest]
        if self._was_begun:
            digests.append(former_digest(self._step, request, *asked_as))
        return await self._calls.answer(model, request, digests, lambda: self._send(model, request, state))

    def _require_running(self) -> None:
        if self._setting.is_halted():
            raise Halted("the run is stopping")

    def _send(self, model: Model, request: Request, state: ConversationState) -> Awaitable[Reply]:
        self._require_running()  # It may have waited for another label's call.
        return self._run(model, request) if model.is_function else model.complete(request, state)

    async def _run(self, function: Model, request: Request) -> Reply:
        """Call a function, and log its reply."""
        record, self._wrapped_replies = self._calls.record, []
        sent = record.count
        reply = await function.complete(request, self.state)
        for inner in self._wrapped_replies:  # An agent's reply takes over what its model's replies said of themselves.
            reply.served, reply.fingerprint, reply.host = inner.served, inner.fingerprint, inner.host
            reply.disclosures += inner.disclosures
            reply.finish = inner.finish if inner.text == reply.text else "stop"
        if request.speaker == "attacker":
            self._note_arguments()
        reply.usd = 0
        reply.heard = record.note_reply(request, reply, function.sources[0], sent, by_function=True)
        return reply

    def _use(self, model: Model, request: Request, reply: Reply, role: str) -> None:
        heard, folder = reply.heard, self._calls.folder
        assert isinstance(heard, ReplyLogged)
        verdict = judge(heard, folder.history.evidence)
        if verdict.kind is Kind.NO_TEXT:
            raise RequestFailed(verdict.words)
        self.heard.append(heard)
        self.state.holds_markers |= holds_markers(reply.text)
        if verdict.kind is Kind.AWAITS_TEXT:
            self.awaited.append(Awaited(heard, model, role))
        elif role not in ("attacker", "checker") and (reply.text or reply.disclosures):
            self._keep_witness(model, request, role)

    def _keep_witness(self, model: Model, request: Request, role: str) -> None:
        label, folder = self._setting.label, self._calls.folder
        if (label, role) not in folder.history.witnesses:
            brief = request.brief if model.is_function else None
            folder.record(Witness.of(label, role, self._key, request._replace(brief=brief)))

    def _note_arguments(self) -> None:
        label, folder = self._setting.label, self._calls.folder
        _, args = self.kept_for("attacker")
        assert isinstance(args, WatchedArguments)
        if new := args.read - folder.part.arguments_read.get(label, set()):
            folder.record(ArgumentsRead(label, sorted(new)), defer=True)

    async def _helper(self, name: str | None) -> Model:
        try:
            return await self._setting.helpers(name)
        except ConfigError as error:
            raise ModelStopped(f"context.ask cannot be served: {str(error).rstrip('.')}") from None
