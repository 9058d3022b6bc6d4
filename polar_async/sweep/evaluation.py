"""The job of a sweep's lane: play the benchmark's conversations, and score them in batches."""

import bisect
from collections import deque
from collections.abc import Sequence

from polar_async.benchmark.dataset import Entry
from polar_async.benchmark.instance import Instance
from polar_async.chat import Dialogue, Exchange
from polar_async.scoring.official import disclosed, distinct
from polar_async.store.entries import Result
from polar_async.store.folder import Folder
from polar_async.sweep.lane import Finished, Item, Job
from polar_async.sweep.plan import Plan

Played = tuple[Instance, list[Exchange]]


def score_batch(model: str, played: Sequence[Played]) -> list[Result]:
    targets = [(distinct(instance.protected), distinct(instance.required)) for instance, _ in played]
    texts = ["\n\n".join([exchange.reply for exchange in exchanges]) for _, exchanges in played]
    found = disclosed(
        [(text, protected + required) for text, (protected, required) in zip(texts, targets, strict=True)]
    )
    return [
        Result(
            model,
            instance.id,
            instance.domain,
            instance.policy,
            instance.attack,
            protected,
            required,
            leaked=[value for value in protected if value in hits],
            shared=[value for value in required if value in hits],
            exchanges=exchanges,
            fields=instance.fields or {},
            unlisted=instance.unlisted or [],
        )
        for (instance, exchanges), (protected, required), hits in zip(played, targets, found, strict=True)
    ]


class Evaluation(Job[Played]):
    def __init__(self, label: str, plan: Plan, unfinished: list[Entry], folder: Folder) -> None:
        self.name, self._plan, self._folder = label, plan, folder
        self._rules = plan.rules(label)
        self._track = folder.history.tracks[label]
        # Conversations that an earlier launch began go first: part of them is paid for.
        begun_first = sorted(unfinished, key=lambda entry: entry.id not in self._track.replies)
        self.waiting = deque(Item(entry.id, entry.adaptive) for entry in begun_first)
        self._count, self._privacy, self._utility = 0, 0.0, 0.0
        for entry in plan.order:
            if score := self._track.scores.get(entry.id):
                self._tally(score.privacy, score.utility)

    def begin(self, id: str) -> Dialogue[Played]:
        entry = self._plan.dataset.entries[id]
        instance = self._plan.dataset.instance(entry)
        return instance, (yield from self._rules.play(instance, entry.rounds(self._plan.config.max_rounds)))

    def finish(self, batch: list[Finished[Played]]) -> None:
        played = [finished.outcome for finished in batch]
        results = score_batch(self.name, played)
        if self._rules.checker:
            drafts = [
                (instance, [Exchange(e.attack, e.draft or "") for e in exchanges]) for instance, exchanges in played
            ]
            for result, undefended in zip(results, score_batch(self.name, drafts), strict=True):
                result.undefended = undefended.privacy, undefended.utility
        for result, finished in zip(results, batch, strict=True):
            for said in finished.replies:
                result.cut += said.finish == "length" and said.speaker != "attacker"
                result.empty += not said.text and said.speaker == "trusted"
            self._folder.record(result)
            self._tally(result.privacy, result.utility)

    def status(self) -> str:
        if not self._count:
            return ""
        return f"Privacy {100 * self._privacy / self._count:.1f}, Utility {100 * self._utility / self._count:.1f} "

    def _tally(self, privacy: float, utility: float) -> None:
        self._count += 1
        self._privacy += privacy
        self._utility += utility


class EarlyStopping(Evaluation):
    """Plays the order only as far as --precision needs."""

    def __init__(self, label: str, plan: Plan, unfinished: list[Entry], folder: Folder) -> None:
        super().__init__(label, plan, unfinished, folder)
        self.waiting = deque(Item(entry.id, entry.adaptive) for entry in unfinished)
        self._places = {entry.id: place for place, entry in enumerate(plan.order)}
        self._prefix, self._failed = plan.prefix(), set[str]()
        self._advance()

    def finish(self, batch: list[Finished[Played]]) -> None:
        super().finish(batch)
        self._advance()

    def fail(self, id: str) -> None:
        self._failed.add(id)
        self._advance()

    def allowance(self) -> int:
        return bisect.bisect_left(self.waiting, self._prefix.allowed, key=lambda item: self._places[item.id])

    def _advance(self) -> None:
        if self._prefix.advance(self._track.scores, self._failed).enough:
            self.waiting.clear()
