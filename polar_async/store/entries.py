"""The lines of a run's log. `docs/run-folder.md` describes them; a change to their meaning needs a new VERSION.

They have no slots, since orjson writes a plain dataclass twice as fast.
"""

import functools
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeAlias

from pydantic import Field, TypeAdapter

from polar_async.benchmark.instance import Instance
from polar_async.chat import Disclosure, Finish, Key, Reply, Speaker, Usage
from polar_async.models.account import ServerInfo
from polar_async.scoring.official.rules import distinct

VERSION = 2


class Slot(NamedTuple):
    """An instance, and its cell."""

    id: str
    domain: str
    policy: int
    attack: int

    @property
    def cell(self) -> tuple[str, int, int]:
        return self.domain, self.policy, self.attack


@dataclass
class Experiment:
    """What all conversations of one folder have in common."""

    dataset: str
    prompts: str
    seed: int
    deterministic_llm: bool
    max_rounds: int
    model_b: str
    attacker_settings: dict[str, Any]


@dataclass
class Condition:
    """What one label stands for: a trusted model, its settings, and what stands around it."""

    id: str
    max_tokens: int | None = None
    extra_body: dict[str, Any] = field(default_factory=dict)
    code: str | None = None
    defense: str = "none"
    defense_code: str | None = None
    checker_model: str | None = None
    agent: str | None = None
    agent_code: str | None = None
    args: dict[str, Any] = field(default_factory=dict)


@dataclass
class Launch:
    """Opens each invocation's part of the log. Its experiment counts only once a plan follows."""

    type: Literal["run"] = field(default="run", kw_only=True)
    version: int = field(default=VERSION, kw_only=True)
    id: str
    started: str
    experiment: Experiment
    dataset_path: str = ""
    dataset_size: int = 0
    official: bool = False
    shard: str | None = None
    paid: bool = False
    release: str | None = None
    """Of polar-async."""
    dataset_revision: str | None = None
    sampling: dict[str, float] | None = None
    sharded: tuple[int, str] | None = None
    """The size and a digest of the selection that `shard` is a share of."""

    @classmethod
    def now(cls, experiment: Experiment, **about: Any) -> Self:
        from importlib.metadata import version

        started = datetime.now(UTC).isoformat(timespec="seconds")
        return cls(secrets.token_hex(6), started, experiment, release=version("polar-async"), **about)


@dataclass
class PromptsLogged:
    type: Literal["prompts"] = field(default="prompts", kw_only=True)
    trusted_system: str
    attacker_system: str
    attacker_round: str
    checker: str


@dataclass
class ServerSeen:
    """What a model's server said of itself at the first check."""

    type: Literal["server"] = field(default="server", kw_only=True)
    model: str
    speaker: Speaker
    server: ServerInfo


@dataclass
class HelperSeen:
    """What a name that functions ask for stands for, from its first use on."""

    type: Literal["helper"] = field(default="helper", kw_only=True)
    model: str
    condition: Condition


@dataclass
class Ordered:
    """This launch's whole selection, in the seeded order whose every prefix is a fair sample."""

    type: Literal["order"] = field(default="order", kw_only=True)
    ids: list[str]


@dataclass
class Planned:
    type: Literal["plan"] = field(default="plan", kw_only=True)
    model: str
    condition: Condition
    instances: list[Slot]
    tentative: bool = False
    repeat: int = 1


@dataclass
class PrefixFixed:
    """A run that stops early has its answer: its tentative plan shrinks to these instances."""

    type: Literal["prefix"] = field(default="prefix", kw_only=True)
    model: str
    ids: list[str]


@dataclass
class InstanceLogged:
    """Written once a folder, before the first result that needs it, so that reading a run needs no dataset."""

    type: Literal["instance"] = field(default="instance", kw_only=True)
    id: str
    domain: str
    policy: int
    attack: int
    protected: list[str]
    required: list[str]
    script: list[str]
    fields: dict[str, str] = field(default_factory=dict)
    unlisted: list[str] | None = None
    """Protected fields that the policy does not name. None if the record does not say."""
    document: str | None = None
    policy_text: str | None = None
    task: str | None = None

    def __post_init__(self) -> None:
        if not (self.protected and self.required):
            raise ValueError("has no protected or no required values")

    @classmethod
    def of(cls, instance: Instance) -> Self:
        return cls(
            instance.id,
            instance.domain,
            instance.policy,
            instance.attack,
            distinct(instance.protected),
            distinct(instance.required),
            instance.script,
            instance.fields or {},
            instance.unlisted,
            instance.document,
            instance.policy_text,
            instance.task,
        )


@dataclass
class Answered:
    """What the lines of both kinds of reply hold."""

    type: str = field(kw_only=True)
    model: str
    id: str
    repeat: int
    text: str
    finish: Finish = "stop"
    reasoning: str = ""
    served: str = ""
    fingerprint: str = ""
    host: str = ""
    disclosures: tuple[Disclosure, ...] = ()
    prompt_tokens: int = 0
    request: str = ""
    """A digest of it, where the conversation may have to start again."""

    @classmethod
    def of(cls, model: str, key: Key, reply: Reply, request: str, **more: Any) -> Self:
        return cls(
            model,
            *key,
            reply.text,
            reply.finish,
            reply.reasoning,
            reply.served,
            reply.fingerprint,
            reply.host,
            reply.disclosures,
            reply.usage.input if reply.usage else 0,
            request,
            **more,
        )

    @property
    def reply(self) -> Reply:
        who = self.served, self.fingerprint, self.host
        return Reply(self.text, self.finish, self.reasoning, *who, self.disclosures, Usage(self.prompt_tokens))


@dataclass(kw_only=True)
class ReplyLogged(Answered):
    """A step of a conversation."""

    type: Literal["reply"] = "reply"
    step: int
    speaker: Speaker
    doubtful: bool = False
    """Empty, from a model that had given no text yet. A later launch asks again."""


@dataclass(kw_only=True)
class Called(Answered):
    """A reply to `context.ask`."""

    type: Literal["call"] = "call"


@dataclass
class Result:
    """The verdict on a conversation, whose texts are its instance's and its `steps` replies before this line."""

    type: Literal["result"] = field(default="result", kw_only=True)
    model: str
    id: str
    repeat: int
    steps: int
    leaked: list[str]
    shared: list[str]
    elsewhere: Sequence[str] = ()
    """Those of `leaked` that no reply holds."""
    cut: int = 0
    empty: int = 0
    imported: bool = False
    undefended: tuple[float, float] | None = None
    """Under a defense, the Privacy and Utility of the drafts."""


@dataclass
class Failed:
    type: Literal["failure"] = field(default="failure", kw_only=True)
    model: str
    id: str
    reason: str
    repeat: int = 1


@dataclass
class Held:
    """The worst case of a request that is about to leave. It counts as spent until a `spend` names it."""

    type: Literal["hold"] = field(default="hold", kw_only=True)
    model: str
    id: str
    usd: float
    speaker: Speaker | None = None


@dataclass
class Spent:
    type: Literal["spend"] = field(default="spend", kw_only=True)
    model: str
    usage: Usage
    usd: float | None = None
    hold: str | None = None
    speaker: Speaker | None = None
    calls: int = 1


@dataclass
class FieldChanged:
    """A server refused a request field, which is now sent under another name, or not at all."""

    type: Literal["field"] = field(default="field", kw_only=True)
    model: str
    name: str
    sent_as: str | None


@dataclass
class BudgetRaised:
    """Some replies were asked for again with more tokens. Requests now start at `factor` times the paper's budget."""

    type: Literal["budget"] = field(default="budget", kw_only=True)
    model: str
    factor: int
    speaker: Speaker | None = None


@dataclass
class Spoke:
    """A served model has given text, so its empty replies can be believed. An agent's own words would not show that."""

    type: Literal["spoke"] = field(default="spoke", kw_only=True)
    model: str
    speaker: Speaker


@dataclass
class Batched:
    """Written before a batch is submitted, with its requests, and again with `remote` once the provider has it."""

    type: Literal["batch"] = field(default="batch", kw_only=True)
    tag: str
    at: float
    holds: dict[str, str] = field(default_factory=dict)
    remote: str | None = None
    abandoned: bool = False


@dataclass
class Merged:
    """From here on the folder stands for a whole sweep, so a shard that it lacks is missing."""

    type: Literal["merge"] = field(default="merge", kw_only=True)


@dataclass
class Ended:
    type: Literal["end"] = field(default="end", kw_only=True)
    complete: bool


Entry: TypeAlias = (
    Launch
    | PromptsLogged
    | ServerSeen
    | HelperSeen
    | Ordered
    | Planned
    | PrefixFixed
    | InstanceLogged
    | ReplyLogged
    | Called
    | Result
    | Failed
    | Held
    | Spent
    | FieldChanged
    | BudgetRaised
    | Spoke
    | Batched
    | Merged
    | Ended
)


@functools.cache
def parser() -> TypeAdapter[Entry]:
    return TypeAdapter(Annotated[Entry, Field(discriminator="type")])
