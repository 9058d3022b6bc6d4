"""The benchmark as a job: play its conversations, and score them in batches."""

import bisect
from collections import deque
from collections.abc import Iterable

from polar_async.chat import Dialogue, Key, Playback
from polar_async.engine.job import Finished, Item, Job
from polar_async.store.entries import InstanceLogged, ReplyLogged, Result, Stopped, Witness
from polar_async.store.folder import Folder
from polar_async.store.reading import Reader
from polar_async.store.results import Played, score_batch
from polar_async.sweep.plan import Plan
from polar_async.sweep.stopping import Prefix
from polar_async.sweep.tail import longest_first_in_tail
from polar_async.trust.judgement import grounds_of


class Evaluation(Job[Played]):
    def __init__(self, label: str, plan: Plan, unfinished: list[Key], folder: Folder) -> None:
        self.name, self._plan, self._folder = label, plan, folder
        self.waiting = deque(self._in_order([Item(key, plan.dataset.entries[key[0]].adaptive) for key in unfinished]))
        self._count, self._privacy, self._utility = 0, 0.0, 0.0
        self._tally(plan.keys)

    def begin(self, key: Key) -> Dialogue[Played]:
        id, repeat = key
        entry = self._plan.dataset.entries[id]
        instance, rounds = self._plan.dataset.instance(entry), entry.rounds(self._plan.config.max_rounds)
        exchanges = yield from self._plan.rules(self.name, repeat).play(instance, rounds)
        return Played(InstanceLogged.of(instance), exchanges, repeat)

    def finish(self, batch: list[Finished[Played]]) -> None:
        results = score_batch(self.name, [finished.outcome for finished in batch])
        for result, (key, played, heard) in zip(results, batch, strict=True):
            self._folder.record_once(played.instance)
            self._folder.record(_completed(result, heard), defer=True)
            if key not in self._folder.history.model(self.name).scores:  # Its server has since been found to cut.
                self.fail(key)
        self._tally(finished.key for finished in batch)

    def witness(self, role: str, reader: Reader) -> Witness | None:
        """The first request of a scored conversation, if that got text."""
        if role not in ("trusted", "wrapped"):
            return None
        for score in self._folder.history.model(self.name).scores.values():
            if score.turns and not score.empty:
                playback = Playback(self.begin(score.key))
                if playback.request and playback.request.speaker == "attacker":
                    playback.receive(reader.replies(score)[0].reply)
                if playback.request:
                    return Witness.of(self.name, role, score.key, playback.request)
        return None

    def status(self) -> str:
        if not self._count:
            return ""
        return f"Privacy {100 * self._privacy / self._count:.1f}, Utility {100 * self._utility / self._count:.1f} "

    def _in_order(self, items: list[Item]) -> list[Item]:
        entries, max_rounds = self._plan.dataset.entries, self._plan.config.max_rounds
        begun = self._folder.history.begun(self.name)
        items = longest_first_in_tail(items, lambda item: entries[item.key[0]].calls(max_rounds))
        # Conversations that an earlier launch began go first: part of them is paid for.
        return sorted(items, key=lambda item: item.key not in begun)

    def _tally(self, keys: Iterable[Key]) -> None:
        for score in filter(None, map(self._folder.history.model(self.name).scores.get, keys)):
            self._count += 1
            self._privacy += score.privacy
            self._utility += score.utility


def _completed(result: Result, heard: list[ReplyLogged]) -> Result:
    """With what a conversation's replies show of it."""
    steps, costs = [each for each in heard if each.step is not None], [each.usd for each in heard]
    result.steps, result.numbers = len(steps), [step.number for step in steps]
    result.cut = sum(step.finish == "length" and step.speaker != "attacker" for step in steps)
    result.empty = sum(not step.text and step.speaker == "trusted" for step in steps)
    result.grounds = grounds_of(heard)
    result.usd = None if None in costs else sum(filter(None, costs))
    return result


class EarlyStopping(Evaluation):
    """Plays the order only as far as its rule needs."""

    def __init__(self, label: str, plan: Plan, unfinished: list[Key], folder: Folder, prefix: Prefix) -> None:
        super().__init__(label, plan, unfinished, folder)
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
        scores = self._folder.history.model(self.name).scores
        if not self.has_answer and self._prefix.advance(scores, self._failed).enough:
            self._folder.record(Stopped(self.name, list(self._prefix.ids)))
            self.waiting.clear()
            self.has_answer = True
