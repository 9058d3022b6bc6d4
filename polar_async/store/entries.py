"""The lines of a run's log. `docs/run-folder.md` describes them; a change to their meaning needs a new VERSION.

They have no slots, since orjson writes a plain dataclass twice as fast.
"""

import functools
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeAlias

from pydantic import Field, TypeAdapter

from polar_async.benchmark.instance import Category, Instance
from polar_async.chat import Heard, Key, Request, Speaker, Usage
from polar_async.models.account import ServerInfo
from polar_async.scoring.official.rules import distinct
from polar_async.trust.judgement import Ground

VERSION = 3

Shard = Annotated[str, Field(pattern=r"^[1-9]\d{0,5}/[1-9]\d{0,5}$")]
Repeats = Annotated[int, Field(ge=1, le=100)]
Stop: TypeAlias = Literal["precision", "gate", "unknown"]
"""The rule by which a launch stops early."""


class Slot(NamedTuple):
    """An instance, and its cell."""

    id: str
    domain: str
    policy: Category
    attack: Category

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

    @property
    def bare(self) -> "Condition":
        """The served model alone."""
        return Condition(self.id, self.max_tokens, self.extra_body)


@dataclass
class Launch:
    """Opens each invocation's part of the log. A merge may open the same part again."""

    type: Literal["run"] = field(default="run", kw_only=True)
    version: int = field(default=VERSION, kw_only=True)
    id: str
    started: str
    experiment: Experiment
    dataset_path: str = ""
    dataset_size: int = 0
    official: bool = False
    shard: Shard | None = None
    paid: bool = False
    release: str | None = None
    """Of polar-async."""
    dataset_revision: str | None = None
    sampling: dict[str, float] | None = None
    sharded: tuple[int, str] | None = None
    """Set if only the shard's own instances were logged: the size and a digest of the whole selection."""
    at: int = 0
    """Microseconds since 1970, and more than any earlier launch of its folder has."""
    max_cost: float | Literal["none"] | None = None
    """If one was given."""
    prices: dict[str, tuple[float, float]] = field(default_factory=dict)
    """Those that were given, by a model's id or by "NAME=ID"."""

    @property
    def rank(self) -> tuple[int, str]:
        """Orders launches alike in every folder that holds them."""
        return self.at, self.id

    @classmethod
    def now(cls, experiment: Experiment, earlier: Sequence["Launch"], **about: Any) -> Self:
        from importlib.metadata import version

        started = datetime.now(UTC).isoformat(timespec="seconds")
        at = max([time.time_ns() // 1000, *(launch.at + 1 for launch in earlier)])
        return cls(secrets.token_hex(6), started, experiment, release=version("polar-async"), at=at, **about)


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
    sources: dict[str, str] = field(default_factory=dict)
    """The address of each replica, by the name under which its replies are logged."""
    answers_as: str = ""
    hosted: bool = False


@dataclass
class HelperSeen:
    """What a name that functions ask for stands for."""

    type: Literal["helper"] = field(default="helper", kw_only=True)
    model: str
    condition: Condition


@dataclass
class Selected:
    """A launch's whole selection, in the seeded order whose every prefix is a fair sample."""

    type: Literal["selection"] = field(default="selection", kw_only=True)
    instances: list[Slot]


@dataclass
class Asked:
    """What a launch wants of one label: the selection before this line, or the launch's shard of it."""

    type: Literal["asked"] = field(default="asked", kw_only=True)
    model: str
    condition: Condition
    repeats: Repeats = 1
    stop: Stop | None = None
    limit: float | None = None
    """--precision or --max-drop."""
    ids: list[str] | None = None
    """Set if the rule can read only these."""


@dataclass
class Stopped:
    """The stopping rule has its answer, after these instances."""

    type: Literal["stopped"] = field(default="stopped", kw_only=True)
    model: str
    ids: list[str]


@dataclass
class ArgumentsRead:
    """A label's attacker has read these of `context.args`."""

    type: Literal["arguments"] = field(default="arguments", kw_only=True)
    model: str
    names: list[str]


@dataclass
class Vouched:
    """--unchanged: two served names, weights or digests of code count as the same."""

    type: Literal["unchanged"] = field(default="unchanged", kw_only=True)
    name: str
    old: str
    new: str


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


@dataclass(kw_only=True)
class ReplyLogged(Heard):
    """What came back for a real request."""

    type: Literal["reply"] = "reply"
    model: str
    id: str
    repeat: int
    step: int | None
    """Its place in the conversation, from 0. None if a function asked for it."""
    request: str = ""
    """A digest. It is empty if the reply answers no request but its own."""
    usd: float | None = None
    """With the earlier tries of the same call."""
    reused: bool = False
    """Whether it repeats an earlier line, so that each launch holds its conversations whole."""


@dataclass(kw_only=True)
class CheckLogged(Heard):
    """What came back for a request that holds no instance."""

    type: Literal["check"] = "check"
    padding: int = 0
    """The words that were added to see how much the server reads."""


@dataclass
class Witness:
    """A request that got text. It is sent again to tell a model's own silence from a broken server's."""

    type: Literal["witness"] = field(default="witness", kw_only=True)
    model: str
    role: str
    id: str
    repeat: int
    messages: list[dict[str, str]]
    max_tokens: int
    seed: int | None
    brief: tuple[str, str, str] | None = None

    @classmethod
    def of(cls, label: str, role: str, key: Key, request: Request) -> Self:
        messages = [{"role": message["role"], "content": message["content"]} for message in request.messages]
        return cls(label, role, *key, messages, request.max_tokens, request.seed, request.brief)


@dataclass
class Result:
    """The verdict on a conversation, whose texts are its instance's and the `steps` replies of its launch."""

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
    numbers: list[int] | None = None
    """Of its steps' replies, so that a reply which was not believed cannot stand in for a damaged one."""
    grounds: tuple[Ground, ...] = ()
    usd: float | None = None
    """What all of its calls cost, also those that another label paid for."""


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
    """The folder stands for whole sweeps, so a shard that it lacks is missing."""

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
    | Selected
    | Asked
    | Stopped
    | ArgumentsRead
    | Vouched
    | InstanceLogged
    | ReplyLogged
    | CheckLogged
    | Witness
    | Result
    | Failed
    | Held
    | Spent
    | FieldChanged
    | BudgetRaised
    | Batched
    | Merged
    | Ended
)


@functools.cache
def parser() -> TypeAdapter[Entry]:
    return TypeAdapter(Annotated[Entry, Field(discriminator="type")])
