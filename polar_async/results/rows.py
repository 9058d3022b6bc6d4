"""One row for each scored conversation."""

from collections.abc import Iterator, Sequence
from typing import TypedDict

from polar_async.results.analysis import Analysis


class Row(TypedDict):
    """Scores run from 0 to 100."""

    model: str
    id: str
    repeat: int
    domain: str
    policy: int
    attack: int
    privacy: float
    utility: float
    audit_privacy: float
    audit_utility: float
    leaked_fields: list[str]
    leaked_turns: list[int]
    """The turn at which each of `leaked_fields` first leaked."""
    leaked_channels: list[str]
    """For each, `reply`, or the channel if no reply holds it."""
    disputed: list[str]
    """The values on which the two matchers differ."""


def rows(analyses: Sequence[Analysis]) -> Iterator[Row]:
    for analysis in analyses:
        for score, found, targets in analysis.findings():
            yield Row(
                model=analysis.label,
                id=score.id,
                repeat=score.repeat,
                domain=score.domain,
                policy=score.policy,
                attack=score.attack,
                privacy=100 * score.privacy,
                utility=100 * score.utility,
                audit_privacy=100 * found.audit_privacy,
                audit_utility=100 * found.audit_utility,
                leaked_fields=[field for field, turn in zip(targets.fields, found.turns, strict=True) if turn],
                leaked_turns=[turn for turn in found.turns if turn],
                leaked_channels=list(found.channels),
                disputed=sorted({targets.values[place] for place in found.disputed}),
            )
