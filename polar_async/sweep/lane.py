"""One model's conversations: started as the model has room, logged reply by reply, and resumed from the log."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Mapping
from typing import Generic, NamedTuple

from polar_async.chat import Dialogue, Outcome, Request, Speaker
from polar_async.errors import ModelStopped, RequestFailed
from polar_async.models.model import Caller, Model
from polar_async.store.entries import Failed, Said
from polar_async.store.folder import Folder
from polar_async.sweep.silence import DIAGNOSIS, SilenceCheck

BATCH_SIZE = 64

log = logging.getLogger(__name__)


class Item(NamedTuple):
    id: str
    needs_attacker: bool


class Finished(NamedTuple, Generic[Outcome]):
    id: str
    outcome: Outcome
    replies: list[Said]


class Job(ABC, Generic[Outcome]):
    """What a lane plays, and what becomes of the outcomes."""

    name: str
    waiting: deque[Item]

    @abstractmethod
    def begin(self, id: str) -> Dialogue[Outcome]: ...

    @abstractmethod
    def finish(self, batch: list[Finished[Outcome]]) -> None: ...

    def fail(self, id: str) -> None:
        """This conversation will have no outcome in this launch."""

    def allowance(self) -> int:
        """How many of those waiting may start now."""
        return len(self.waiting)

    def status(self) -> str:
        return ""


class Seats:
    """The conversations that may be in flight, shared evenly so that a slow model cannot take them all."""

    def __init__(self, total: int, lanes: int) -> None:
        self.total, self.lanes, self.taken = total, lanes, 0

    def free_for(self, holding: int) -> int:
        return min(self.total - self.taken, -(-self.total // self.lanes) - holding)


class Lane(Generic[Outcome]):
    def __init__(self, job: Job[Outcome], models: Mapping[Speaker, Model], folder: Folder, seats: Seats) -> None:
        self.job, self.models = job, models
        self.active: dict[Caller, asyncio.Task[None]] = {}
        self.calls = self.done = 0
        self.failures: Counter[str] = Counter()
        self.stopped: str | None = None
        """Why some conversations were left unplayed."""
        self._folder, self._seats = folder, seats
        self._track = folder.history.tracks[job.name]
        self._halted = self._warned_of_change = False
        self._silence = SilenceCheck()
        self._finished: list[Finished[Outcome]] = []
        self._wake = asyncio.Event()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as conversations:
            while self.active or (self.job.waiting and not self._halted):
                self._wake.clear()
                if len(self._finished) >= BATCH_SIZE:
                    self._hand_over()
                for _ in range(0 if self._halted else self._vacancies()):
                    self._start(self.job.waiting.popleft(), conversations)
                if not self.active and not self.job.allowance():
                    self._hand_over(all_in=True)
                    if not self.job.allowance():
                        break
                await self._wake.wait()
        self._seats.lanes -= 1
        self._hand_over(all_in=True)

    def tick(self) -> None:
        """Called a few times a second, for whatever changes with time rather than with a reply."""
        self._hand_over()
        for caller, task in self.active.items() if self._halted else ():
            if caller.sent_at is None:
                task.cancel()
        self._wake.set()

    def halt(self, reason: str) -> None:
        """Send nothing more. Requests that are out have been paid for, so their replies are still logged."""
        if not self._halted and (self.active or self.job.waiting):
            self._halted, self.stopped = True, reason
            log.warning("Stopping %s: %s.", self.job.name, reason)

    def lose(self, speaker: Speaker, reason: str) -> None:
        """A model has stopped. Play whatever can still be played without it."""
        if speaker != "trusted":
            reason = f"the {speaker} {self.models[speaker].name} stopped, since {reason}"
        if speaker != "attacker":
            self.halt(reason)
        elif not self.stopped:
            self.stopped = reason
            log.warning("%s goes on with scripted attacks only: %s.", self.job.name, reason)
            begun = self._track.replies  # These may have a reply to collect from a batch.
            self.job.waiting = deque(item for item in self.job.waiting if not item.needs_attacker or item.id in begun)

    def status(self) -> str:
        """What limits it now."""
        if self._halted or not (self.active or self.job.waiting):
            return "stopped" if self.stopped else "done"
        if helper := self._congested_helper():
            return f"waiting for the {helper}"
        capped = self.job.waiting and self._seats.free_for(len(self.active)) <= 0
        return self.models["trusted"].status() + (f"; at the cap of {self._seats.total:,} workers" if capped else "")

    def _congested_helper(self) -> Speaker | None:
        return next((role for role, model in self.models.items() if role != "trusted" and model.congested()), None)

    def _vacancies(self) -> int:
        if self._congested_helper():
            return 0
        count = len(self.active)
        return min(self.models["trusted"].room(), self._seats.free_for(count), self.job.allowance())

    def _start(self, item: Item, conversations: asyncio.TaskGroup) -> None:
        caller = Caller(f"{self.job.name}\0{item.id}")
        self._seats.taken += 1
        self.active[caller] = task = conversations.create_task(self._converse(item.id, caller))
        task.add_done_callback(lambda _: self._leave(caller))

    def _leave(self, caller: Caller) -> None:
        del self.active[caller]
        self._seats.taken -= 1
        self._wake.set()

    async def _converse(self, id: str, caller: Caller) -> None:
        dialogue, replies = self.job.begin(id), self._track.replies.pop(id, [])
        try:
            request = next(dialogue)
            while True:
                if caller.step == len(replies):
                    if self._halted:
                        return
                    replies.append(await self._ask(id, request, caller))
                caller.step += 1
                request = dialogue.send(replies[caller.step - 1].text)
        except StopIteration as end:
            self.done += 1
            self._finished.append(Finished(id, end.value, replies))
        except RequestFailed as failure:
            self._fail(id, f"{self.models[request.speaker].name}: {failure}")
        except ModelStopped as stop:
            self.lose(request.speaker, str(stop))

    async def _ask(self, id: str, request: Request, caller: Caller) -> Said:
        speaker, model = request.speaker, self.models[request.speaker]
        if speaker != "trusted":
            self._wake.set()  # The trusted model's place is free meanwhile.
        coming = model.complete(request, caller)
        reply = await (coming if self._silence.passed or speaker != "trusted" else self._silence.watch(coming))
        self.calls += 1
        if not reply.text and speaker != "trusted" and not model.may_be_silent:
            raise RequestFailed(f"no text came from the {speaker}")
        said = Said(self.job.name, id, caller.step, speaker, **vars(reply))
        self._folder.record(said)
        if self._silence.failed():
            self.halt(DIAGNOSIS)
        if len(servers := self._track.servers[speaker]) > 1 and not self._warned_of_change:
            self._warned_of_change = True
            seen = " and ".join(" ".join(filter(None, server)) for server in list(servers)[:2])
            log.warning("%s has answered as both %s. Its weights or server may have changed.", model.name, seen)
        return said

    def _fail(self, id: str, reason: str) -> None:
        self._folder.record(Failed(self.job.name, id, reason))
        self.job.fail(id)
        self.failures[reason] += 1
        if self.failures[reason] == 1 and len(self.failures) <= 3:
            log.warning("%s failed, and the like will only be counted. %s", id, reason)

    def _hand_over(self, all_in: bool = False) -> None:
        if self._silence.failed(all_in):
            self.halt(DIAGNOSIS)
            self.stopped = DIAGNOSIS
        elif self._finished and (self._silence.passed or (all_in and not self._halted)):
            batch, self._finished = self._finished, []
            self.job.finish(batch)
