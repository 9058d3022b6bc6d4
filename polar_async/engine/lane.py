"""One label's conversations: started as its models have room, logged reply by reply, and resumed from the log."""

import asyncio
import logging
from collections import Counter, deque
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Generic

from polar_async.chat import Key, Outcome, Playback, Reply, Request, Speaker
from polar_async.engine.attempt import Halted, Helpers, LoggedAttempt, Setting, digest
from polar_async.engine.job import Finished, Item, Job
from polar_async.engine.silence import DIAGNOSIS, SilenceCheck
from polar_async.engine.tasks import Tasks
from polar_async.errors import ModelStopped, RequestFailed
from polar_async.models.model import ConversationState, Model
from polar_async.store.entries import Failed, ReplyLogged
from polar_async.store.folder import Folder
from polar_async.store.history import Answerer

BATCH_SIZE = 64

log = logging.getLogger(__name__)


class Lane(Generic[Outcome]):
    def __init__(
        self,
        job: Job[Outcome],
        models: Mapping[Speaker, Model],
        folder: Folder,
        tasks: Tasks,
        args: Mapping[str, Any],
        helpers: Helpers,
    ) -> None:
        self.job, self.models, self._folder, self._tasks = job, models, folder, tasks
        self.active: dict[ConversationState, asyncio.Task[None]] = {}
        self.calls = self.done = 0
        self.failures: Counter[str] = Counter()
        self.stopped: str | None = None
        """Why some conversations were left unplayed."""
        self._halted = False
        self._earlier = folder.history.model(job.name).resume_state()
        self._answerers = {speaker: set(self._earlier.answerers.get(speaker, ())) for speaker in models}
        self._silence = SilenceCheck(self._earlier.has_spoken)
        self._finished: list[Finished[Outcome]] = []
        self._doubtful: list[Finished[Outcome]] = []
        self._setting = Setting(job.name, args, helpers, folder, lambda: self._halted)
        for model in models.values():
            model.expect(self._backlog)

    @cached_property
    def context_takers(self) -> set[Speaker]:
        return {speaker for speaker, model in self.models.items() if model.takes_context()}

    @property
    def ended(self) -> bool:
        return not self.active and (self._halted or not self.job.allowance())

    def advance(self, workers: int) -> None:
        """Hand over what has finished, and start at most `workers` more conversations."""
        if len(self._finished) >= BATCH_SIZE or not self.active:
            self.hand_over()
        self._halted |= self.job.has_answer
        if self._halted:
            for conversation, task in self.active.items():
                if not conversation.out:
                    task.cancel()
        elif workers > 0 and self.job.waiting and not self._congested_helper():
            for _ in range(min(workers, self.models["trusted"].room(), self.job.allowance())):
                self._start(self.job.waiting.popleft())

    def hand_over(self) -> None:
        if self._silence.has_spoken:
            self._finished += self._doubtful
            self._doubtful = []
        if self._finished:
            batch, self._finished = self._finished, []
            self.job.finish(batch)

    def close(self) -> None:
        self.hand_over()
        if self._doubtful and not self.stopped:
            self.stopped = DIAGNOSIS

    def halt(self, reason: str) -> None:
        """Send nothing more. Requests that are out have been paid for, so their replies are still logged."""
        if not self._halted and (self.active or self.job.waiting):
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
            begun = self._earlier.replies  # These may have a reply to collect from a batch.
            self.job.waiting = deque(item for item in self.job.waiting if not item.needs_attacker or item.key in begun)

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

    def _start(self, item: Item) -> None:
        id, repeat = item.key
        conversation = ConversationState(f"{self.job.name}\0{id}" + (f"\0#{repeat}" if repeat > 1 else ""))
        self.active[conversation] = task = self._tasks.start(self._converse(item, conversation))
        task.add_done_callback(lambda _: self._leave(conversation))

    def _leave(self, conversation: ConversationState) -> None:
        del self.active[conversation]
        for release in conversation.on_end:
            release()

    async def _converse(self, item: Item, conversation: ConversationState) -> None:
        key, needs_attacker = item
        attempt, replayed = None, self._earlier.replies.get(key, [])
        if self.context_takers and (needs_attacker or self.context_takers != {"attacker"}):
            logged = self._earlier.calls.get(key, {})
            conversation.attempt = attempt = LoggedAttempt(self._setting, key, conversation, logged)
            replayed = []
        playback = Playback(self.job.begin(key), [each.reply for each in replayed])
        conversation.latest = playback.latest
        try:
            while (request := playback.request) and not self._halted:
                conversation.step = len(playback.replies)
                playback.receive(await self._ask(key, request, conversation, attempt))
        except RequestFailed as failure:
            assert request
            self._fail(key, f"{self.models[request.speaker].name}: {failure}")
            if self.models[request.speaker].always_fails() and not self._earlier.has_scores:
                self.lose(request.speaker, f"every call fails alike ({failure})")
        except Halted:
            pass
        except ModelStopped as stop:
            assert request
            self.lose(request.speaker, str(stop))
        if playback.request is None:
            self._finish(Finished(key, playback.outcome, playback.replies))

    def _finish(self, finished: Finished[Outcome]) -> None:
        self.done += 1
        trusted = (reply for speaker, reply in finished.replies if speaker == "trusted")
        if self._silence.has_spoken or not any(reply.is_silent for reply in trusted):
            self._finished.append(finished)
        else:
            self._doubtful.append(finished)

    async def _ask(
        self, key: Key, request: Request, conversation: ConversationState, attempt: LoggedAttempt | None
    ) -> Reply:
        speaker, model = request.speaker, self.models[request.speaker]
        unproven = speaker == "trusted" and not self._silence.has_spoken
        known_as = digest(conversation.step, request) if attempt and not model.takes_context() else ""
        if attempt and (logged := attempt.logged.get(known_as)):
            reply = logged.reply
        else:
            coming = model.complete(request, conversation)
            reply = await (self._silence.watch(coming) if unproven else coming)
        if attempt:
            attempt.end_turn(reply)
        self.calls += 1
        if not reply.text and (speaker == "attacker" or (speaker == "checker" and not model.may_be_silent)):
            raise RequestFailed(f"no text came from the {speaker}")
        doubtful = unproven and reply.is_silent and not self._silence.has_spoken
        entry = ReplyLogged.of(
            self.job.name, key, reply, known_as, step=conversation.step, speaker=speaker, doubtful=doubtful
        )
        self._folder.record(entry)
        if self._silence.failed:
            self.halt(DIAGNOSIS)
        if (reply.served, reply.fingerprint, reply.host) not in self._answerers[speaker]:
            self._note_answerer(speaker, Answerer(reply.served, reply.fingerprint, reply.host))
        return reply

    def _note_answerer(self, speaker: Speaker, answerer: Answerer) -> None:
        named = [each for each in self._answerers[speaker] if any(each)]  # A filter's answer names nobody.
        self._answerers[speaker].add(answerer)
        if len(named) == 1 and any(answerer):
            message = "%s has answered as both %s and %s. Its weights or server may have changed."
            log.warning(message, self.models[speaker].name, named[0], answerer)

    def _fail(self, key: Key, reason: str) -> None:
        id, repeat = key
        self._folder.record(Failed(self.job.name, id, reason, repeat))
        self.job.fail(key)
        self.failures[reason] += 1
        if self.failures[reason] == 1 and len(self.failures) <= 3:
            log.warning("%s failed, and the like will only be counted. %s", id, reason)
