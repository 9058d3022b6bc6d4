"""One launch's part of a log, added up."""

from dataclasses import dataclass, field
from typing import NamedTuple

from polar_async.chat import Key, Speaker
from polar_async.store.entries import Condition, Launch, ServerSeen, Slot
from polar_async.store.scoreboard import Answerer
from polar_async.store.status import Ask


class Step(NamedTuple):
    """A reply of a conversation that has no result yet."""

    offset: int
    number: int
    speaker: Speaker
    answerer: Answerer
    has_digest: bool


@dataclass
class Part:
    launch: Launch
    selection: tuple[Slot, ...] = ()
    conditions: dict[str, Condition] = field(default_factory=dict)
    """By label. It is empty if the launch did not get past its first checks."""
    asks: dict[str, list[Ask]] = field(default_factory=dict)
    servers: dict[tuple[str, Speaker], ServerSeen] = field(default_factory=dict)
    helpers: dict[str, Condition] = field(default_factory=dict)
    changed_fields: dict[str, dict[str, str | None]] = field(default_factory=dict)
    budget_factors: dict[tuple[str, Speaker | None], int] = field(default_factory=dict)
    arguments_read: dict[str, set[str]] = field(default_factory=dict)
    worked: set[tuple[str, Speaker]] = field(default_factory=set)
    """The labels and roles that have had a believed reply."""
    begun: dict[tuple[str, Key], list[Step]] = field(default_factory=dict)

    def settings_of(self, name: str, speaker: Speaker) -> Condition | None:
        """The served model that a name stood for in this role."""
        experiment = self.launch.experiment
        if speaker == "helper" and name in self.helpers:
            return self.helpers[name]
        if speaker in ("trusted", "helper"):
            return self.conditions[name].bare if name in self.conditions else None
        settings = experiment.attacker_settings if name == experiment.model_b else {}
        return Condition(name, settings.get("max_tokens"), settings.get("extra_body") or {})
