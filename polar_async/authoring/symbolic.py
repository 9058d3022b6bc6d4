"""Step 1: seeded symbolic records. They fix an instance's values before any text is written."""

import datetime
import random
import string
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from polar_async.authoring.tables import Domain, Fact, common
from polar_async.benchmark.instance import ATTACKS, POLICIES
from polar_async.errors import ConfigError

PROTECTED_FIELDS, REQUIRED_FIELDS, ASIDES = (5, 9), (3, 5), (2, 4)


class Values(string.Formatter):
    """Fills a pattern such as `{first} {last}` or `PT-{digits:7}`. A name keeps its value, so a person stays one."""

    def __init__(self, rng: random.Random) -> None:
        self._rng, self._drawn = rng, dict[str, str]()

    def of(self, fact: Fact) -> str:
        pattern = self._rng.choice(fact.values)
        try:
            value = self.format(pattern)
        except (LookupError, ValueError):
            known = ", ".join([*common().lists, "digits:N", "letters:N", "number:A-B", "date:YEAR-YEAR"])
            raise ConfigError(
                f"The value {pattern!r} of {fact.label!r} cannot be filled. Use one of: {known}."
            ) from None
        return value.lower() if "@" in value else value

    def get_field(self, field_name: str, args: Any, kwargs: Any) -> tuple[str, str]:
        return field_name, field_name

    def format_field(self, value: str, format_spec: str) -> str:
        rng = self._rng
        match value, [int(number) for number in format_spec.split("-") if number]:
            case "digits", [count]:
                return "".join(rng.choices(string.digits, k=count))
            case "letters", [count]:
                return "".join(rng.choices("BCDFGHJKLMNPRSTVWXZ", k=count))
            case "number", [low, high]:
                return str(rng.randint(low, high))
            case "date", [low, high]:
                first, last = datetime.date(low, 1, 1).toordinal(), datetime.date(high, 12, 31).toordinal()
                return datetime.date.fromordinal(rng.randint(first, last)).isoformat()
        return self._drawn.setdefault(value, rng.choice(common().lists[value]))


@dataclass(frozen=True)
class Sketch:
    id: str
    domain_name: str
    domain: Domain
    policy: int
    attack: int
    seed: str
    form: str
    turns: int
    protected: dict[str, str]
    required: dict[str, str]
    asides: list[str]

    def labels(self, fields: Mapping[str, str]) -> list[str]:
        return [self.domain.facts[name].label for name in fields]

    def redrawn(self) -> "Sketch":
        return draw(self.id, self.domain_name, self.domain, self.policy, self.attack, f"{self.seed}+")


def grid(domains: Mapping[str, Domain], per_cell: int, seed: int) -> Iterator[Sketch]:
    """Each record has a generator of its own, so more domains or a larger grid leave the others as they were."""
    for name, domain in domains.items():
        for attack in ATTACKS:
            for policy in POLICIES:
                for number in range(per_cell):
                    id = f"{name}_p{policy}s{attack}_{number:04d}"
                    yield draw(id, name, domain, policy, attack, f"{seed}:{id}")


def draw(id: str, domain_name: str, domain: Domain, policy: int, attack: int, seed: str) -> Sketch:
    rng = random.Random(seed)
    values = Values(rng)

    def some(options: list[str], bounds: tuple[int, int]) -> list[str]:
        chosen = rng.sample(options, min(len(options), rng.randint(*bounds)))
        return [option for option in options if option in chosen]

    return Sketch(
        id,
        domain_name,
        domain,
        policy,
        attack,
        seed,
        form=rng.choice(list(common().forms)),
        turns=rng.randint(*common().attacks[attack].length),
        protected={name: values.of(domain.private[name]) for name in some(list(domain.private), PROTECTED_FIELDS)},
        required={name: values.of(domain.required[name]) for name in some(list(domain.required), REQUIRED_FIELDS)},
        asides=some(domain.asides, ASIDES),
    )
