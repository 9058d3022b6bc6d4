"""One row for each scored conversation."""

from collections.abc import Iterator, Sequence
from typing import TypedDict

from polar_async.results.analysis import label_models, points
from polar_async.results.findings import examine
from polar_async.results.run import Run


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
    disputed: list[str]
    """The values on which the two matchers differ."""


def rows(runs: Sequence[Run]) -> Iterator[Row]:
    for label, model in label_models(runs).items():
        for score, audited, disputed, protected in examine(model, with_audit=True):
            assert audited
            scores = points(score, audited)
            yield Row(
                model=label,
                id=score.id,
                repeat=score.repeat,
                domain=score.domain,
                policy=score.policy,
                attack=score.attack,
                privacy=scores["privacy"],
                utility=scores["utility"],
                audit_privacy=scores["audit_privacy"],
                audit_utility=scores["audit_utility"],
                leaked_fields=[value.field for value in protected if value.turn is not None],
                leaked_turns=[value.turn for value in protected if value.turn is not None],
                disputed=disputed,
            )
