"""What a log adds up to. Reading a folder and writing to it go through the same `apply`, so they cannot disagree."""

import logging
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from polar_async.chat import Speaker, Usage
from polar_async.errors import ConfigError, abridge
from polar_async.store.entries import (
    Adjusted,
    Batched,
    Ended,
    Entry,
    Failed,
    Held,
    Judged,
    Launch,
    Planned,
    Result,
    Said,
    Slot,
    Spent,
    Subject,
)
from polar_async.store.log import is_unborn, read_lines

log = logging.getLogger(__name__)


class Score(NamedTuple):
    """A result without its texts, which stay in the log at `offset`."""

    id: str
    domain: str
    policy: int
    attack: int
    privacy: float
    utility: float
    cut: int
    empty: int
    offset: int
    undefended: tuple[float, float] | None = None


@dataclass
class Track:
    """One trusted model's conversations."""

    subject: Subject | None = None
    planned: dict[str, Slot] = field(default_factory=dict)
    tentative: set[str] = field(default_factory=set)
    unjudged: set[str] = field(default_factory=set)
    """Dropped from a tentative plan. Any that finished are the quick ones, so counting them would bias the scores."""
    scores: dict[str, Score] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    replies: dict[str, list[Said]] = field(default_factory=dict)
    """Of the conversations that earlier launches left unfinished."""
    servers: dict[Speaker, Counter[tuple[str, str]]] = field(default_factory=lambda: defaultdict(Counter))
    """Replies by the name and fingerprint that came with them."""
    imported: int = 0
    spoke: bool = False
    """Whether the model has given any text in the latest launch."""
    silences: list[Said] = field(default_factory=list)

    @property
    def has_work(self) -> bool:
        return bool(self.scores or self.replies)


@dataclass
class Bill:
    calls: int = 0
    usage: Usage = field(default_factory=Usage)
    usd: float = 0.0
    unpriced: Usage = field(default_factory=Usage)


class History:
    def __init__(self) -> None:
        self.launches: list[Launch] = []
        self.tracks: dict[str, Track] = defaultdict(Track)
        self.bills: dict[str, Bill] = defaultdict(Bill)
        self.holds: dict[str, Held] = {}
        self.adjustments: dict[str, dict[str, str]] = defaultdict(dict)
        self.batches: dict[str, Batched] = {}
        self.missing_shards: list[str] = []
        """Left open by a merge. Their instances are in no plan here, so nothing else would show the gap."""
        self.length = 0
        """Bytes of the log that are whole lines."""
        self._keeps_replies = True

    @classmethod
    def read(cls, path: Path) -> "History":
        history, damaged = cls(), []
        for line in read_lines(path) if path.exists() else ():
            history.length = line.offset + len(line.raw)
            if line.entry is None:
                damaged.append(str(line.number))
            else:
                history.apply(line.entry, line.offset)
        if not history.launches and not is_unborn(path):
            fix = "If it is a run's log, restore its first line; otherwise choose another folder."
            raise ConfigError(f"{path}, line 1: this is not the start of a polar-async log. {fix}")
        if damaged:
            log.warning("%s is damaged at line %s. A rerun makes up for what stood there.", path, abridge(damaged))
        history._drop_silences()
        history._keeps_replies = False  # From here on, a running conversation holds its own.
        return history

    @property
    def has_work(self) -> bool:
        return any(track.has_work for track in self.tracks.values()) or bool(self.open_batches())

    def open_batches(self) -> list[Batched]:
        """Each with the requests that are still to be collected."""
        batches = (
            replace(batch, holds={key: hold for key, hold in batch.holds.items() if hold in self.holds})
            for batch in self.batches.values()
        )
        return [batch for batch in batches if batch.holds and not batch.abandoned]

    def apply(self, entry: Entry, offset: int = 0) -> None:
        match entry:
            case Spent():
                self._spend(entry)
            case Said():
                self._say(entry)
            case Result():
                self._score(entry, offset)
            case Held():
                self.holds[entry.id] = entry
            case Failed():
                self.tracks[entry.model].failures[entry.id] = entry.reason
            case Planned():
                self._plan(entry)
            case Judged():
                self._judge(entry)
            case Adjusted():
                self.adjustments[entry.model][entry.setting] = entry.change
            case Batched():
                self.batches[entry.tag] = replace(entry, holds=self.batches.get(entry.tag, entry).holds)
            case Ended():
                self.missing_shards = entry.missing_shards
            case Launch():
                self._launch(entry)

    def _launch(self, launch: Launch) -> None:
        self._drop_silences()
        if self.launches and self.launches[-1].experiment != launch.experiment and not self.has_work:
            self.tracks.clear()  # The plans of a false start.
        self.launches.append(launch)

    def _spend(self, spent: Spent) -> None:
        bill = self.bills[spent.model]
        self.holds.pop(spent.hold or "", None)
        bill.calls += spent.usage.input > 0
        bill.usage.add(spent.usage)
        if spent.usd is None:
            bill.unpriced.add(spent.usage)
        else:
            bill.usd += spent.usd

    def _say(self, said: Said) -> None:
        track = self.tracks[said.model]
        track.servers[said.speaker][said.served, said.fingerprint] += 1
        if said.speaker == "trusted" and not track.spoke:
            track.spoke = bool(said.text)
            track.silences.append(said)
        # A reply after a gap answers a history that is lost.
        if self._keeps_replies and said.id not in track.scores and said.step <= len(track.replies.get(said.id, ())):
            track.replies.setdefault(said.id, [])[said.step :] = [said]

    def _drop_silences(self) -> None:
        """A launch in which a model said nothing at all had a broken server. Its empty replies are asked again."""
        for track in self.tracks.values():
            for said in () if track.spoke else track.silences:
                if kept := track.replies.pop(said.id, [])[: said.step]:
                    track.replies[said.id] = kept
            track.spoke, track.silences = False, []

    def _score(self, result: Result, offset: int) -> None:
        track, slot = self.tracks[result.model], Slot(result.id, result.domain, result.policy, result.attack)
        if result.id in track.scores:
            return
        if result.id not in track.unjudged:
            slot = track.planned.setdefault(result.id, slot)
        track.scores[slot.id] = Score(
            *slot, result.privacy, result.utility, result.cut, result.empty, offset, result.undefended
        )
        track.imported += result.imported
        track.replies.pop(result.id, None)
        track.failures.pop(result.id, None)

    def _plan(self, plan: Planned) -> None:
        track = self.tracks[plan.model]
        track.subject = plan.subject
        for slot in plan.instances:
            if not plan.tentative:
                track.tentative.discard(slot.id)
            elif slot.id not in track.planned:
                track.tentative.add(slot.id)
            track.planned[slot.id] = slot
            track.unjudged.discard(slot.id)

    def _judge(self, judged: Judged) -> None:
        track = self.tracks[judged.model]
        for dropped in track.tentative.difference(judged.ids):
            del track.planned[dropped]
            track.unjudged.add(dropped)
        track.tentative.clear()
