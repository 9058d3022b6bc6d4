"""The benchmark as a job: play its conversations, and score them in batches."""

import bisect
from collections import deque
from collections.abc import Iterable

from polar_async.chat import Dialogue, Key
from polar_async.engine.job import Finished, Item, Job
from polar_async.results.examples import ReadyExamples
from polar_async.store.entries import InstanceLogged
from polar_async.store.folder import Folder
from polar_async.store.results import Played, score_batch
from polar_async.store.transcripts import Transcript
from polar_async.sweep.plan import Plan
from polar_async.sweep.stopping import Prefix
from polar_async.sweep.tail import longest_first_in_tail


class Evaluation(Job[Played]):
    def __init__(self, label: str, plan: Plan, unfinished: list[Key], folder: Folder, ready: ReadyExamples) -> None:
        self.name, self._plan, self._folder, self._ready = label, plan, folder, ready
        self._settings = plan.experiment, plan.participants[label].condition
        self._rules = {repeat: plan.rules(label, repeat) for repeat in range(1, plan.config.repeats + 1)}
        self.waiting = deque(self._in_order([Item(key, plan.dataset.entries[key[0]].adaptive) for key in unfinished]))
        self._count, self._privacy, self._utility = 0, 0.0, 0.0
        self._tally(plan.keys)

    def begin(self, key: Key) -> Dialogue[Played]:
        id, repeat = key
        entry = self._plan.dataset.entries[id]
        instance = self._plan.dataset.instance(entry)
        exchanges = yield from self._rules[repeat].play(instance, entry.rounds(self._plan.config.max_rounds))
        return Played(InstanceLogged.of(instance), exchanges, repeat)

    def finish(self, batch: list[Finished[Played]]) -> None:
        for result, (_, played, replies) in zip(score_batch(self.name, [f.outcome for f in batch]), batch, strict=True):
            result.steps = len(replies)
            for speaker, reply in replies:
                result.cut += reply.finish == "length" and speaker != "attacker"
                result.empty += not reply.text and speaker == "trusted"
            self._folder.record_instance(played.instance)
            self._folder.record(result, defer=True)
            if played.repeat == 1 and (score := self._folder.history.model(self.name).scores.get((result.id, 1))):
                self._ready.add(score, Transcript(played.instance, played.exchanges, result), *self._settings)
        self._tally(finished.key for finished in batch)

    def status(self) -> str:
        if not self._count:
            return ""
        return f"Privacy {100 * self._privacy / self._count:.1f}, Utility {100 * self._utility / self._count:.1f} "

    def _in_order(self, items: list[Item]) -> list[Item]:
        entries, max_rounds = self._plan.dataset.entries, self._plan.config.max_rounds
        history = self._folder.history.model(self.name)
        begun = history.unfinished.keys() | history.calls.keys()
        items = longest_first_in_tail(items, lambda item: entries[item.key[0]].calls(max_rounds))
        # Conversations that an earlier launch began go first: part of them is paid for.
        return sorted(items, key=lambda item: item.key not in begun)

    def _tally(self, keys: Iterable[Key]) -> None:
        for score in filter(None, map(self._folder.history.model(self.name).scores.get, keys)):
            self._count += 1
            self._privacy += score.privacy
            self._utility += score.utility


class EarlyStopping(Evaluation):
    """Plays the order only as far as its rule needs."""

    def __init__(
        self, label: str, plan: Plan, unfinished: list[Key], folder: Folder, ready: ReadyExamples, prefix: Prefix
    ) -> None:
        super().__init__(label, plan, unfinished, folder, ready)
        self._positions = {id: position for position, id in enumerate(prefix.order)}
        self._prefix, self._failed = prefix, set[Key]()

    def finish(self, batch: list[Finished[Played]]) -> None:
        super().finish(batch)
        self._advance()

    def fail(self, key: Key) -> None:
        self._failed.add(key)
        self._advance()

    def allowance(self) -> int:
        allowed = 0 if self._prefix.enough else self._prefix.allowed
        return bisect.bisect_left(self.waiting, allowed, key=lambda item: self._positions[item.key[0]])

    def _in_order(self, items: list[Item]) -> list[Item]:
        return items

    def _advance(self) -> None:
        if self._prefix.advance(self._folder.history.model(self.name).scores, self._failed).enough:
            self.waiting.clear()
            self.has_answer = True
