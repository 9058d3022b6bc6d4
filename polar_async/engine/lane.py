"""One label's conversations: started as its models have room, and handed to its job as they end."""

import asyncio
import logging
from collections import Counter, deque
from collections.abc import Coroutine, Mapping
from typing import Any, Generic

from polar_async.chat import Key, Outcome, Playback, Speaker
from polar_async.engine import silence
from polar_async.engine.answerers import AnswererWatch
from polar_async.engine.calls import Calls
from polar_async.engine.job import Finished, Job
from polar_async.engine.player import Halted, Helpers, Player, Setting
from polar_async.engine.tasks import Tasks
from polar_async.errors import ModelStopped, RequestFailed
from polar_async.models.model import ConversationState, Model
from polar_async.scrubbing import scrub
from polar_async.store.entries import Failed, Witness

BATCH_SIZE = 64

log = logging.getLogger(__name__)


class Lane(Generic[Outcome]):
    def __init__(
        self,
        job: Job[Outcome],
        models: Mapping[Speaker, Model],
        calls: Calls,
        tasks: Tasks,
        args: Mapping[str, Any],
        helpers: Helpers,
    ) -> None:
        self.job, self.models, self._calls, self._tasks = job, models, calls, tasks
        self.active: dict[ConversationState, asyncio.Task[None]] = {}
        self.calls = self.done = 0
        self.failures: Counter[str] = Counter()
        self.stopped: str | None = None
        """Why some conversations were left unplayed."""
        history = calls.folder.history
        self._halted = self._is_confirming = False
        self._begun = history.begun(job.name)
        self._had_scores = bool(history.model(job.name).scores)
        self._answerers = AnswererWatch(history.model(job.name).scores.values())
        self._finished: list[Finished[Outcome]] = []
        self._silent = silence.WaitingRoom[Outcome](history.evidence)
        self._setting = Setting(job.name, args, helpers, calls, lambda: self._halted)
        for speaker, model in models.items():
            model.expect(self._backlog, starts_conversations=speaker == "trusted")

    @property
    def ended(self) -> bool:
        return not self.active and (self._halted or not (self._silent or self.job.allowance()))

    def advance(self, workers: int) -> None:
        """Hand over what has finished, and start at most `workers` more conversations."""
        if len(self._finished) >= BATCH_SIZE or not self.active:
            self.hand_over()
        self._halted |= self.job.has_answer
        if self._halted:
            self._cancel_what_costs_nothing()
        elif self._attend_to_silence() and workers > 0 and self.job.waiting and not self._congested_helper():
            for _ in range(min(workers, self.models["trusted"].room(), self.job.allowance())):
                key = self.job.waiting.popleft().key
                player = Player(self._setting, key, self._begun.get(key, ()))
                self._start(player, self._converse(player, key))

    def hand_over(self) -> None:
        """Give the job the conversations that have ended and are believed."""
        batch, self._finished = self._finished + self._silent.release(), []
        if batch:
            self.job.finish(batch)

    def halt(self, reason: str) -> None:
        """Send nothing more. Requests that are out have been paid for, so their replies are still logged."""
        if not self._halted and (self.active or self.job.waiting or self._silent):
            self._halted, self.stopped = True, reason
            log.warning("Stopping %s: %s.", self.job.name, reason)
            self._tasks.wake()

    def lose(self, speaker: Speaker, reason: str) -> None:
        """A model has stopped. Play whatever can still be played without it."""
        if speaker != "trusted":
            name = self.models[speaker].name
            reason = f"{name if name.startswith('the ') else f'the {speaker} {name}'} stopped, since {reason}"
        if speaker != "attacker":
            self.halt(reason)
        elif not self.stopped:
            self.stopped = reason
            log.warning("%s goes on with scripted attacks only: %s.", self.job.name, reason)
            # Those that were begun may have a reply to collect from a batch.
            playable = (item for item in self.job.waiting if not item.needs_attacker or item.key in self._begun)
            self.job.waiting = deque(playable)

    def status(self) -> str:
        """What limits it now."""
        if self._halted or not (self.active or self.job.waiting):
            return "stopped" if self.stopped else "done"
        if helper := self._congested_helper():
            return f"waiting for the {helper}"
        return self.models["trusted"].status()

    def _backlog(self) -> int:
        return 0 if self._halted else len(self.job.waiting)

    def _congested_helper(self) -> Speaker | None:
        return next((role for role, model in self.models.items() if role != "trusted" and model.congested()), None)

    def _cancel_what_costs_nothing(self) -> None:
        for conversation, task in self.active.items():
            if not conversation.out:
                task.cancel()

    def _start(self, player: Player, work: Coroutine[Any, Any, None]) -> None:
        def leave(_: object) -> None:
            del self.active[player.state]
            player.close()

        self.active[player.state] = task = self._tasks.start(work)
        task.add_done_callback(leave)

    async def _converse(self, player: Player, key: Key) -> None:
        playback = Playback(self.job.begin(key))
        player.state.latest = playback.latest
        while request := playback.request:
            model = self.models[request.speaker]
            try:
                reply = await player.take_step(model, request)
            except Halted:
                return None
            except ModelStopped as stop:
                return self.lose(request.speaker, str(stop))
            except RequestFailed as failure:
                self._fail(key, f"{model.name}: {failure}")
                if model.always_fails() and not self._had_scores:
                    self.lose(request.speaker, f"every call fails alike ({failure})")
                return None
            self.calls += 1
            self._answerers.see(model.name, request.speaker, reply)
            playback.receive(reply)
        self.done += 1
        finished = Finished(key, playback.outcome, player.heard)
        if player.awaited:
            self._silent.add(finished, player.awaited)
        else:
            self._finished.append(finished)
        return None

    def _attend_to_silence(self) -> bool:
        """Have empty replies vouched for, once many wait or nothing else can. Returns whether to start more."""
        if self._is_confirming or not self._is_silence_due():
            return True
        self.hand_over()
        if not self._is_silence_due():
            return not self.job.has_answer
        awaited = self._silent.oldest()
        self._calls.folder.log.flush()
        reader = self._calls.reader
        witness = reader.witness(self.job.name, awaited.role) or self.job.witness(awaited.role, reader)
        if witness:
            self._is_confirming = True
            player = Player(self._setting, (witness.id, witness.repeat))
            self._start(player, self._confirm(player, awaited, witness))
        elif not self.active:  # An empty reply is the quickest, so text may yet come from those that are active.
            self._stop_for(awaited, silence.NEVER_SPOKE)
        return witness is not None

    def _is_silence_due(self) -> bool:
        if len(self._silent) >= silence.MOST_WAITING:
            return True
        return bool(self._silent) and not self.active and not self.job.allowance()

    async def _confirm(self, player: Player, awaited: silence.Awaited, witness: Witness) -> None:
        source, reason = awaited.heard.source, silence.UNCONFIRMED
        try:
            async with self._calls.alone(source):  # Another label may be asking the same server.
                heard_by = self._calls.record.count
                if not self._silent.awaits(awaited):
                    return None
                try:
                    heard = await player.send_again(awaited.model, witness, awaited.model.sources.index(source))
                except RequestFailed as failure:
                    reason += f": {failure}"
                else:
                    if heard.is_silent:
                        return self._stop_for(awaited, silence.FELL_SILENT)
            for finished in self._silent.give_up(source, heard_by):
                self.done -= 1
                self._fail(finished.key, f"{awaited.model.name}: {reason}")
        except ModelStopped as stop:
            self._stop_for(awaited, str(stop))
        finally:
            self._is_confirming = False

    def _stop_for(self, awaited: silence.Awaited, reason: str) -> None:
        is_helper = awaited.heard.speaker == "helper"
        self.halt(f"the helper {awaited.model.name} stopped, since {reason}" if is_helper else reason)

    def _fail(self, key: Key, reason: str) -> None:
        id, repeat = key
        reason = scrub(reason)
        self._calls.folder.record(Failed(self.job.name, id, reason, repeat))
        self.job.fail(key)
        self.failures[reason] += 1
        if self.failures[reason] == 1 and len(self.failures) <= 3:
            log.warning("%s failed, and the like will only be counted. %s", id, reason)
