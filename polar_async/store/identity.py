"""Is this the same? An identity is a table of facts, and one function names the differences between two.

A fact that is not known is left out, and so matches any. Resume, merge, the gate and the ranking all ask here.
"""

from collections.abc import Collection, Iterable, Mapping
from pathlib import PurePath
from typing import Any, Literal, NamedTuple, TypeAlias

from polar_async.chat import Speaker
from polar_async.errors import ConfigError
from polar_async.models.account import ServerInfo
from polar_async.store.entries import Condition, Experiment, ServerSeen, Vouched

EVERY_ARGUMENT = "*"
"""Stands for the names of an attacker that has read its arguments as a whole."""
ATTACKER = "the attacker"
_DIGESTS = {"dataset": "dataset content", "prompts": "prompts"}
_CODE = {"code": "id", "agent_code": "agent", "defense_code": "defense"}
_OF_A_SERVER = ("served name", "weights")


class Aspect(NamedTuple):
    side: Literal["test", "subject"]
    """The test is what a model is put through. The subject is what is tested: a model, and all around it."""
    owner: str
    """A label, the attacker or a helper. It is empty for the whole experiment."""
    name: str


class Code(NamedTuple):
    name: str
    digest: str


Identity: TypeAlias = dict[Aspect, Any]


class Difference(NamedTuple):
    aspect: Aspect
    old: Any
    new: Any

    def __str__(self) -> str:
        owner, name = self.aspect.owner, self.aspect.name.replace("_", "-")
        words = f"{name} {self.old!r}, not {self.new!r}"
        if name in _DIGESTS:
            words = f"other {_DIGESTS[name]}"
        elif isinstance(self.new, Code):
            words = f"other {name.replace('-', ' ')} in {self.new.name}"
        return f"{words} for {owner}" if owner else words

    @property
    def names(self) -> tuple[str, ...]:
        """What --unchanged takes to vouch for it, best first. A changed setting cannot be vouched for."""
        if isinstance(self.new, Code):
            return self.new.name.partition(":")[0], self.new.name
        return (self.new, self.old) if self.aspect.name in _OF_A_SERVER else ()


def differences(old: Identity, new: Identity, vouched: Collection[Vouched] = ()) -> list[Difference]:
    """What both state, and state differently."""
    found = (Difference(aspect, old[aspect], value) for aspect, value in new.items() if aspect in old)
    return [each for each in found if each.old != each.new and not _is_vouched_for(each, vouched)]


def require_same(
    old: Identity, new: Identity, vouched: Collection[Vouched], unchanged: Collection[str], refusal: str, fix: str
) -> list[Vouched]:
    """Raise `refusal` with the differences, unless `unchanged` names them all. Returns what that has vouched for."""
    given = {form for name in unchanged for form in (name, PurePath(name).name)}
    found = differences(old, new, vouched)
    if left := [each for each in found if not given.intersection(each.names)]:
        if all(each.names for each in left):
            names = " ".join(dict.fromkeys(each.names[0] for each in left))
            fix += f" If you know that this changes nothing, pass --unchanged {names}."
        raise ConfigError(f"{refusal} {'; '.join(map(str, left))}. {fix}")
    return [Vouched(each.names[0], _as_text(each.old), _as_text(each.new)) for each in found]


def of_test(experiment: Experiment) -> Identity:
    """Without its attacker, which counts only where it was called."""
    facts = {name: getattr(experiment, name) for name in ("seed", "deterministic_llm", "max_rounds")}
    facts |= {name: digest for name in _DIGESTS if (digest := getattr(experiment, name))}
    return {Aspect("test", "", name): value for name, value in facts.items()}


def of_attacker(experiment: Experiment) -> Identity:
    settings = dict(experiment.attacker_settings)
    identity: Identity = {Aspect("test", "", "model_b"): experiment.model_b}
    if digest := settings.pop("code", None):
        identity[Aspect("test", ATTACKER, "code")] = Code(experiment.model_b, digest)
    return identity | {Aspect("test", ATTACKER, "settings"): settings}


def of_arguments(given: Mapping[str, Any], names: Iterable[str]) -> Identity:
    """An attacker's, which are those of a label's arguments that it reads."""
    return {Aspect("test", ATTACKER, f"the argument {name}"): given.get(name) for name in sorted(names)}


def of_subject(owner: str, condition: Condition) -> Identity:
    facts = dict(vars(condition))
    for name, named_by in _CODE.items():
        if digest := facts.pop(name):
            facts[name] = Code(facts[named_by], digest)
    return {Aspect("subject", owner, name): value for name, value in facts.items()}


def of_helper(name: str, condition: Condition) -> Identity:
    return of_subject(f"the helper {name}", condition)


def of_server(name: str, speaker: Speaker, server: ServerInfo) -> Identity:
    """Who answers for a model, in its server's words."""
    facts = dict(zip(_OF_A_SERVER, (server.served, server.weights), strict=True))
    if speaker == "attacker":
        return {Aspect("test", ATTACKER, fact): value for fact, value in facts.items() if value}
    owner = name if speaker == "trusted" else f"the {speaker} {name}"
    return {Aspect("subject", owner, fact): value for fact, value in facts.items() if value}


def of_servers(seen: Iterable[ServerSeen]) -> Identity:
    return {aspect: fact for each in seen for aspect, fact in of_server(each.model, each.speaker, each.server).items()}


def of_launch(experiment: Experiment, conditions: Mapping[str, Condition]) -> Identity:
    """All that is known before anything is sent."""
    identity = of_test(experiment) | of_attacker(experiment)
    for label, condition in conditions.items():
        identity |= of_subject(label, condition)
    return identity


def _is_vouched_for(difference: Difference, vouched: Collection[Vouched]) -> bool:
    if not difference.names:
        return False
    same = {_as_text(difference.old)}
    for _ in vouched:  # One may have been vouched for after another.
        same |= {end for each in vouched if same & {each.old, each.new} for end in (each.old, each.new)}
    return _as_text(difference.new) in same


def _as_text(value: Code | str) -> str:
    return value.digest if isinstance(value, Code) else value
