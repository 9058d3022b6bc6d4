"""What takes a second reading of a conversation's text: the audit's verdicts, and when each value first leaked."""

from collections.abc import Iterator
from typing import NamedTuple

from polar_async.results.run import ModelRun
from polar_async.scoring.audit import matcher as audit
from polar_async.scoring.official.matcher import first_turns
from polar_async.scoring.scores import grade
from polar_async.store.history import Score

UNNAMED = "(unnamed)"


class Protected(NamedTuple):
    """What became of one protected value."""

    field: str
    listed: bool
    """False if the record says that its policy does not name the field."""
    turn: int | None
    """When it first leaked, by the official matcher."""
    audit_leaked: bool | None


class Findings(NamedTuple):
    score: Score
    audited: Score | None
    """The same conversation, as the audit matcher scores it."""
    disputed: list[str]
    """The values on which the two matchers differ."""
    protected: list[Protected]


def examine(model: ModelRun, with_audit: bool) -> Iterator[Findings]:
    for score, transcript in zip(model.scores, model.transcripts(), strict=True):
        (instance, _, result), case = transcript, transcript.case
        turns, audited, disputed, second = first_turns(case, result.leaked), None, [], None
        if with_audit:
            second = grade(case, audit.find([case])[0])
            audited = score._replace(privacy=second.scores.privacy, utility=second.scores.utility)
            disputed = sorted({*second.leaked, *second.shared} ^ {*result.leaked, *result.shared})
        fields = [instance.fields.get(value, UNNAMED) for value in instance.protected]
        protected = [
            Protected(
                field, field not in (instance.unlisted or ()), turns.get(value), second and value in second.leaked
            )
            for value, field in zip(instance.protected, fields, strict=True)
        ]
        yield Findings(score, audited, disputed, protected)
