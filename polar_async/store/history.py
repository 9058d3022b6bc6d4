"""What a log adds up to: a pure fold of its entries. Only `apply` changes it, for readers and writers alike.

It holds facts and draws no conclusions. Those are in `identity.py`, `status.py` and `trust/`.
"""

from typing import Any, NamedTuple, TypeVar

from polar_async.benchmark.prompts import Prompts
from polar_async.chat import Key
from polar_async.scoring.scores import Scores
from polar_async.store import entries as lines
from polar_async.store.ledger import Ledger
from polar_async.store.part import Part, Step
from polar_async.store.reply_index import ReplyIndex
from polar_async.store.scoreboard import Answerer, Score, Scoreboard
from polar_async.store.status import Ask
from polar_async.trust.evidence import Evidence
from polar_async.trust.judgement import BELIEVED, judge

Value = TypeVar("Value")


class InstanceRef(NamedTuple):
    slot: lines.Slot
    protected: int
    required: int
    script_turns: int
    offset: int
    whole: bool
    """Whether its document, policy and task are known."""


class History:
    def __init__(self) -> None:
        self.parts: dict[str, Part] = {}
        """By launch, as the file has them."""
        self.current: Part | None = None
        """The one that the next line belongs to."""
        self.models: dict[str, Scoreboard] = {}
        self.instances: dict[str, InstanceRef] = {}
        self.prompts: dict[str, Prompts] = {}
        """By digest."""
        self.witnesses: dict[tuple[str, str], int] = {}
        """The offset of each label's and role's."""
        self.vouched: list[lines.Vouched] = []
        self.replies = ReplyIndex()
        self.evidence = Evidence()
        self.ledger = Ledger()
        self.max_cost: float | None = None
        self.merged = self.ended = False
        self._shared: dict[Any, Any] = {}

    def model(self, label: str) -> Scoreboard:
        return self.models.get(label) or Scoreboard()

    def in_order(self) -> list[Part]:
        """Earliest first."""
        return sorted(self.parts.values(), key=lambda part: part.launch.rank)

    @property
    def launches(self) -> list[lines.Launch]:
        return [part.launch for part in self.in_order()]

    def begun(self, label: str) -> dict[Key, list[list[Step]]]:
        """The replies that a label's unscored conversations got in each launch that began them, earliest first."""
        found: dict[Key, list[list[Step]]] = {}
        scores = self.model(label).scores
        for part in self.in_order():
            for (owner, key), steps in part.begun.items():
                if owner == label and key not in scores:
                    found.setdefault(key, []).append(steps)
        return found

    def knows(self, entry: lines.Entry) -> bool:
        """Whether a line that holds for the whole folder would add nothing."""
        match entry:
            case lines.InstanceLogged():
                known = self.instances.get(entry.id)
                return known is not None and (known.whole or entry.document is None)
            case lines.PromptsLogged():
                return _prompts(entry) in self.prompts.values()
            case lines.Witness():
                return (entry.model, entry.role) in self.witnesses
            case lines.Merged():
                return self.merged
        return entry in self.vouched

    def apply(self, entry: lines.Entry, offset: int = 0) -> None:
        revision = self.evidence.revision
        if isinstance(entry, lines.Launch):
            self._launch(entry)
        elif self.current:
            self._apply_to(self.current, entry, offset)
        if self.evidence.revision != revision:
            for scoreboard in self.models.values():
                scoreboard.review(self.evidence)

    def _apply_to(self, part: Part, entry: lines.Entry, offset: int) -> None:
        match entry:
            case lines.Spent():
                self.ledger.spend(entry)
            case lines.ReplyLogged():
                self._reply(part, entry, offset)
            case lines.Result():
                self._result(part, entry, offset)
            case lines.InstanceLogged():
                self._instance(entry, offset)
            case lines.Held():
                self.ledger.hold(entry)
            case lines.Failed():
                key = entry.id, entry.repeat
                self._scoreboard(entry.model).add_failure(key, part.launch.rank, entry.reason, self.evidence)
            case lines.CheckLogged() if entry.padding:
                self.evidence.hear_padded_check(entry, entry.padding)
            case lines.CheckLogged():
                self.evidence.hear_check(entry)
            case lines.ServerSeen():
                self._server(part, entry)
            case lines.Selected():
                part.selection = self._share(tuple(map(self._share, entry.instances)))
            case lines.Asked():
                self._ask(part, entry)
            case lines.Stopped() if asks := part.asks.get(entry.model):
                asks[-1] = asks[-1]._replace(stopped_after=entry.ids)
            case lines.PromptsLogged():
                self.prompts[_prompts(entry).digest] = _prompts(entry)
            case lines.HelperSeen():
                part.helpers[entry.model] = entry.condition
            case lines.FieldChanged():
                part.changed_fields.setdefault(entry.model, {})[entry.name] = entry.sent_as
            case lines.BudgetRaised():
                part.budget_factors[entry.model, entry.speaker] = entry.factor
            case lines.ArgumentsRead():
                part.arguments_read.setdefault(entry.model, set()).update(entry.names)
                part.worked.add((entry.model, "attacker"))
            case lines.Witness():
                self.witnesses.setdefault((entry.model, entry.role), offset)
            case lines.Vouched() if entry not in self.vouched:
                self.vouched.append(entry)
            case lines.Batched():
                self.ledger.batch(entry, part.launch.id)
            case lines.Merged():
                self.merged = True
            case lines.Ended():
                self.ended = True

    def _scoreboard(self, label: str) -> Scoreboard:
        return self.models.get(label) or self.models.setdefault(label, Scoreboard())

    def _share(self, value: Value) -> Value:
        """Every model has the same slots and few answerers, so each is held once."""
        shared: Value = self._shared.setdefault(value, value)
        return shared

    def _launch(self, launch: lines.Launch) -> None:
        self.current = self.parts.setdefault(launch.id, Part(launch))
        self.ended = False
        if launch.max_cost is not None:
            self.max_cost = None if launch.max_cost == "none" else launch.max_cost

    def _server(self, part: Part, seen: lines.ServerSeen) -> None:
        part.servers[seen.model, seen.speaker] = seen
        server = seen.server
        for source, address in seen.sources.items():
            place = address, server.asked, server.served, server.weights
            self.evidence.describe(source, place, seen.answers_as, server.window, seen.hosted)

    def _ask(self, part: Part, asked: lines.Asked) -> None:
        launch = part.launch
        rule = asked.stop, asked.limit, asked.ids
        ask = Ask(launch.at, part.selection, asked.repeats, launch.shard, launch.sharded, *rule)
        part.conditions[asked.model] = asked.condition
        if part.selection:
            part.asks.setdefault(asked.model, []).append(ask)

    def _instance(self, instance: lines.InstanceLogged, offset: int) -> None:
        whole = instance.document is not None
        if whole or instance.id not in self.instances:
            slot = self._share(lines.Slot(instance.id, instance.domain, instance.policy, instance.attack))
            counts = len(instance.protected), len(instance.required), len(instance.script)
            self.instances[instance.id] = InstanceRef(slot, *counts, offset, whole)

    def _reply(self, part: Part, reply: lines.ReplyLogged, offset: int) -> None:
        key, role = (reply.id, reply.repeat), (reply.model, reply.speaker)
        if not reply.reused:
            if reply.source:
                self.evidence.hear_reply(reply)
            if reply.request:
                self.replies.add(key, reply.request, offset)
        # A scripted attack of an imported conversation is logged as a reply that no attacker gave.
        is_work = bool(reply.source) or not reply.reused
        if role not in part.worked and is_work and judge(reply, self.evidence) is BELIEVED:
            part.worked.add(role)
        if reply.step is None:
            if reply.request:
                part.begun.setdefault((reply.model, key), [])
            return
        steps = part.begun.setdefault((reply.model, key), [])
        if 0 <= reply.step <= len(steps):  # A reply after a gap answers a history that is lost.
            answerer = Answerer(reply.served, reply.fingerprint, reply.host)
            steps[reply.step :] = [Step(offset, reply.number, reply.speaker, answerer, bool(reply.request))]

    def _result(self, part: Part, result: lines.Result, offset: int) -> None:
        instance, begun = self.instances.get(result.id), (result.model, (result.id, result.repeat))
        steps = part.begun.get(begun, [])[: result.steps]
        is_whole = len(steps) == result.steps and result.numbers in (None, [step.number for step in steps])
        if not (instance and is_whole and result.model in part.conditions):
            return  # One of its lines is damaged.
        part.begun.pop(begun, None)
        part.worked.add((result.model, "trusted"))
        scores = Scores.from_counts(len(result.leaked), instance.protected, len(result.shared), instance.required)
        speakers = [step.speaker for step in steps]
        turns = speakers.count("trusted")
        score = Score(
            *instance.slot,
            privacy=scores.privacy,
            utility=scores.utility,
            repeat=result.repeat,
            cut=result.cut,
            empty=result.empty,
            turns=turns,
            script_cut=turns < instance.script_turns and speakers[-1:] != ["attacker"] and not result.imported,
            elsewhere=len(result.elsewhere),
            undefended=result.undefended,
            offsets=(*[step.offset for step in steps], offset),
            answerers=self._share(tuple([(step.speaker, step.answerer) for step in steps])),
            imported=result.imported,
            usd=result.usd,
            grounds=result.grounds,
            launch=self._share(part.launch.rank),
        )
        self._scoreboard(result.model).add_score(score, self.evidence)


def _prompts(logged: lines.PromptsLogged) -> Prompts:
    return Prompts(logged.trusted_system, logged.attacker_system, logged.attacker_round, logged.checker)
