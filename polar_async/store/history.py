"""What a log adds up to: a pure fold of its entries. Only `apply` changes it, for readers and writers alike."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from polar_async.chat import Key, Speaker, Usage
from polar_async.models.account import ServerInfo
from polar_async.scoring.scores import Scores, overall
from polar_async.store.entries import (
    Answered,
    Batched,
    BudgetRaised,
    Called,
    Condition,
    Ended,
    Entry,
    Failed,
    FieldChanged,
    Held,
    HelperSeen,
    InstanceLogged,
    Launch,
    Merged,
    Ordered,
    Planned,
    PrefixFixed,
    PromptsLogged,
    ReplyLogged,
    Result,
    ServerSeen,
    Slot,
    Spent,
    Spoke,
)
from polar_async.store.shards import Shards, missing

Value = TypeVar("Value")


class Score(NamedTuple):
    """A result without its texts."""

    id: str
    domain: str
    policy: int
    attack: int
    privacy: float
    utility: float
    repeat: int = 1
    cut: int = 0
    empty: int = 0
    turns: int = 0
    script_cut: bool = False
    """Whether the limit on rounds ended it before its script did."""
    elsewhere: int = 0
    """How many values leaked only by other channels than the replies."""
    undefended: tuple[float, float] | None = None
    offsets: tuple[int, ...] = ()
    """Where the log has its replies, and last its result."""

    @property
    def key(self) -> Key:
        return self.id, self.repeat

    @property
    def overall(self) -> float:
        return overall(self.privacy, self.utility)


class InstanceRef(NamedTuple):
    slot: Slot
    protected: int
    required: int
    script_turns: int
    offset: int
    whole: bool
    """Whether its document, policy and task are known."""


class Answerer(NamedTuple):
    """Who answered, in the server's words. Any part may be empty."""

    served: str
    fingerprint: str
    host: str

    def __str__(self) -> str:
        return " ".join(filter(None, self))


class ResumeState(NamedTuple):
    """All that a lane needs to know of earlier launches."""

    replies: Mapping[Key, list[ReplyLogged]]
    """Of unfinished conversations."""
    calls: Mapping[Key, Mapping[str, Answered]]
    has_scores: bool
    has_spoken: bool
    answerers: Mapping[Speaker, set[Answerer]]


@dataclass
class ModelHistory:
    """One label's conversations."""

    condition: Condition | None = None
    planned: dict[Key, Slot] = field(default_factory=dict)
    order: list[str] | None = None
    """The latest launch's selection, where the log has it."""
    tentative: set[Key] = field(default_factory=set)
    dropped: dict[Key, Slot] = field(default_factory=dict)
    """From a tentative plan. Any that finished are the quick ones, so counting them would bias the scores."""
    shards: Shards = field(default_factory=dict)
    scores: dict[Key, Score] = field(default_factory=dict)
    failures: dict[Key, str] = field(default_factory=dict)
    unfinished: dict[Key, list[tuple[int, ReplyLogged]]] = field(default_factory=dict)
    """Each reply with its offset."""
    calls: dict[Key, dict[str, Answered]] = field(default_factory=dict)
    """Of unfinished conversations that start again, by the digest of the request."""
    answerers: dict[Speaker, Counter[Answerer]] = field(default_factory=lambda: defaultdict(Counter))
    """Of the scored conversations' replies."""
    imported: int = 0
    has_spoken: bool = False

    @property
    def has_work(self) -> bool:
        return bool(self.scores or self.unfinished or self.calls)

    def is_done(self, keys: Iterable[Key]) -> bool:
        return all(key in self.scores or key in self.dropped for key in keys)

    def resume_state(self) -> ResumeState:
        replies = {
            key: list(itertools.takewhile(lambda reply: not reply.doubtful, (reply for _, reply in logged)))
            for key, logged in self.unfinished.items()
        }
        answerers = {role: set(seen) for role, seen in self.answerers.items()}
        return ResumeState(replies, dict(self.calls), bool(self.scores), self.has_spoken, answerers)


@dataclass
class Bill:
    model: str
    calls: int = 0
    usage: Usage = field(default_factory=Usage)
    usd: float = 0.0
    unpriced: Usage = field(default_factory=Usage)


class History:
    def __init__(self) -> None:
        self.launches: list[Launch] = []
        self.launch: Launch | None = None
        """The latest that passed its first checks. Its experiment is the folder's."""
        self.prompts: PromptsLogged | None = None
        self.models: dict[str, ModelHistory] = {}
        self.instances: dict[str, InstanceRef] = {}
        self.bills: dict[str, Bill] = {}
        self.holds: dict[str, Held] = {}
        self.batches: dict[str, Batched] = {}
        self.servers: dict[tuple[str, Speaker], ServerInfo] = {}
        self.helpers: dict[str, Condition] = {}
        self.changed_fields: dict[str, dict[str, str | None]] = {}
        self.budget_factors: dict[tuple[str, Speaker | None], int] = {}
        self._spoken: set[tuple[str, Speaker]] = set()
        self.merged = self.ended = False
        self._attacker_replied = False
        self._batched_holds: set[str] = set()
        self._shared: dict[Any, Any] = {}
        self._order: list[str] | None = None

    def model(self, label: str) -> ModelHistory:
        return self.models.get(label) or ModelHistory()

    @property
    def has_work(self) -> bool:
        return any(model.has_work for model in self.models.values()) or bool(self.open_batches())

    @property
    def attacker_called(self) -> bool:
        waiting = (self.holds[hold] for batch in self.open_batches() for hold in batch.holds.values())
        return self._attacker_replied or any(hold.speaker in ("attacker", None) for hold in waiting)

    @property
    def attacker_binds(self) -> bool:
        """One that was never called has left no mark, unless PrivacyChecker has used its settings."""
        conditions = [model.condition for model in self.models.values() if model.condition and model.has_work]
        return self.attacker_called or any(condition.checker_model for condition in conditions)

    def has_spoken(self, name: str, speaker: Speaker) -> bool:
        """Of a served model. Format 1 shows it only by a label's replies."""
        model = self.model(name)
        is_bare = speaker == "trusted" and not (model.condition and model.condition.agent)
        return (name, speaker) in self._spoken or (is_bare and model.has_spoken)

    def open_batches(self) -> list[Batched]:
        """Each with the requests that are still to be collected."""
        batches = (
            replace(batch, holds={key: hold for key, hold in batch.holds.items() if hold in self.holds})
            for batch in self.batches.values()
        )
        return [batch for batch in batches if batch.holds and not batch.abandoned]

    def billed_to(self, batch: Batched) -> set[tuple[str, Speaker | None]]:
        """The models and roles whose requests an open batch holds."""
        return {(self.holds[hold].model, self.holds[hold].speaker) for hold in batch.holds.values()}

    def labels_with_work(self) -> set[str]:
        waiting = {name for batch in self.open_batches() for name, _ in self.billed_to(batch)}
        return {label for label, model in self.models.items() if model.has_work or label in waiting}

    def missing_shards(self, label: str) -> list[str]:
        """Their instances are in no plan here, so nothing else would show the gap."""
        return missing(self.model(label).shards) if self.merged else []

    def apply(self, entry: Entry, offset: int = 0) -> None:
        match entry:
            case Spent():
                self._spend(entry)
            case ReplyLogged():
                self._reply(entry, offset)
            case Result():
                self._score(entry, offset)
            case Called():
                self._call(entry)
            case InstanceLogged():
                self._instance(entry, offset)
            case Held():
                self.holds[entry.id] = entry
            case Failed():
                self._model(entry.model).failures[entry.id, entry.repeat] = entry.reason
            case Launch():
                self.launches.append(entry)
                self._order, self.ended = None, False
            case Ordered():
                self._order = entry.ids
            case Planned():
                self._plan(entry)
            case PrefixFixed():
                self._fix_prefix(entry)
            case PromptsLogged():
                self.prompts = entry
            case ServerSeen():
                self.servers[entry.model, entry.speaker] = entry.server
            case HelperSeen():
                self.helpers[entry.model] = entry.condition
            case FieldChanged():
                self.changed_fields.setdefault(entry.model, {})[entry.name] = entry.sent_as
            case BudgetRaised():
                self.budget_factors[entry.model, entry.speaker] = entry.factor
            case Spoke():
                self._spoken.add((entry.model, entry.speaker))
            case Batched():
                self._batched_holds.update(entry.holds.values())
                self.batches[entry.tag] = replace(entry, holds=self.batches.get(entry.tag, entry).holds)
            case Merged():
                self.merged = True
            case Ended():
                self.ended = True

    def _model(self, label: str) -> ModelHistory:
        return self.models.get(label) or self.models.setdefault(label, ModelHistory())

    def _share(self, value: Value) -> Value:
        """Every model has the same keys and slots, so each is held once."""
        shared: Value = self._shared.setdefault(value, value)
        return shared

    def _spend(self, spent: Spent) -> None:
        if spent.hold in self._batched_holds and spent.hold not in self.holds:
            return  # Two copies of a folder collected one batch, and have been merged.
        name = f"{spent.model} ({spent.speaker})" if spent.speaker in ("checker", "helper") else spent.model
        bill = self.bills.get(name) or self.bills.setdefault(name, Bill(spent.model))
        if spent.hold:
            self.holds.pop(spent.hold, None)
        bill.calls += spent.calls if spent.usage.input > 0 else 0
        bill.usage.add(spent.usage)
        if spent.usd is None:
            bill.unpriced.add(spent.usage)
        else:
            bill.usd += spent.usd

    def _instance(self, instance: InstanceLogged, offset: int) -> None:
        whole = instance.document is not None
        if whole or instance.id not in self.instances:
            slot = self._share(Slot(instance.id, instance.domain, instance.policy, instance.attack))
            counts = len(instance.protected), len(instance.required), len(instance.script)
            self.instances[instance.id] = InstanceRef(slot, *counts, offset, whole)

    def _reply(self, reply: ReplyLogged, offset: int) -> None:
        model, key = self._model(reply.model), (reply.id, reply.repeat)
        if reply.speaker == "attacker":
            self._attacker_replied = True
        elif reply.speaker == "trusted" and (reply.text or reply.disclosures):
            model.has_spoken = True
        if reply.request and not reply.doubtful:
            self._call(reply)
        # A reply after a gap answers a history that is lost.
        if key not in model.scores and reply.step <= len(model.unfinished.get(key, ())):
            model.unfinished.setdefault(key, [])[reply.step :] = [(offset, reply)]

    def _call(self, call: Answered) -> None:
        model, key = self._model(call.model), (call.id, call.repeat)
        if key not in model.scores:
            model.calls.setdefault(key, {})[call.request] = call

    def _score(self, result: Result, offset: int) -> None:
        model, key = self._model(result.model), self._share((result.id, result.repeat))
        instance, replies = self.instances.get(result.id), model.unfinished.get(key, [])[: result.steps]
        if key in model.scores or instance is None or len(replies) < result.steps:
            return  # Scored already, or one of its lines is damaged.
        if key not in model.dropped:
            model.planned.setdefault(key, instance.slot)
        scores = Scores.from_counts(len(result.leaked), instance.protected, len(result.shared), instance.required)
        offsets = (*[at for at, _ in replies], offset)
        speakers = [reply.speaker for _, reply in replies]
        turns = speakers.count("trusted")
        script_cut = turns < instance.script_turns and speakers[-1:] != ["attacker"] and not result.imported
        model.scores[key] = Score(
            *instance.slot,
            scores.privacy,
            scores.utility,
            result.repeat,
            result.cut,
            result.empty,
            turns,
            script_cut,
            len(result.elsewhere),
            result.undefended,
            offsets,
        )
        for _, reply in replies:
            model.answerers[reply.speaker][Answerer(reply.served, reply.fingerprint, reply.host)] += 1
        model.imported += result.imported
        model.unfinished.pop(key, None)
        model.calls.pop(key, None)
        model.failures.pop(key, None)

    def _plan(self, plan: Planned) -> None:
        if self.launches and self.launch is not self.launches[-1]:
            self._adopt(self.launches[-1])
        model = self._model(plan.model)
        model.condition, model.order = plan.condition, self._order
        self._note_shard(model, plan)
        for slot in map(self._share, plan.instances):
            key = self._share((slot.id, plan.repeat))
            if not plan.tentative:
                model.tentative.discard(key)
            elif key not in model.planned:
                model.tentative.add(key)
            model.planned[key] = slot
            model.dropped.pop(key, None)

    def _adopt(self, launch: Launch) -> None:
        if self.launch and self.launch.experiment != launch.experiment and not self.has_work:
            self.models.clear()  # The plans of a false start.
        self.launch = launch

    def _note_shard(self, model: ModelHistory, plan: Planned) -> None:
        if self.launch and (shard := self.launch.shard):
            if model.shards or any((slot.id, plan.repeat) not in model.planned for slot in plan.instances):
                model.shards[shard, self.launch.sharded] = self._order or []
        elif plan.tentative:
            return  # It may stop before it has reached what the missing shards hold.
        elif model.shards and (self._order is None or {id for id, _ in model.planned} <= set(self._order)):
            model.shards.clear()  # A selection that holds all of the shards at hand holds the missing ones too.

    def _fix_prefix(self, prefix: PrefixFixed) -> None:
        model, kept = self._model(prefix.model), set(prefix.ids)
        selected = set(model.order or [id for id, _ in model.tentative])  # Another launch may have selected others.
        for key in [key for key in model.tentative if key[0] in selected]:
            model.tentative.remove(key)
            if key[0] not in kept:
                model.dropped[key] = model.planned.pop(key)
