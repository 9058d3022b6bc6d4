"""What takes a second reading of a conversation's text: the audit's verdicts, and when each value first leaked."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from polar_async.results.run import ModelRun
from polar_async.scoring.audit.verdict import audit
from polar_async.scoring.official import disclosed
from polar_async.store.entries import Result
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


def first_turns(result: Result, values: list[str]) -> dict[str, int]:
    """The first turn by which the replies so far disclose each value. All the values must be disclosed in the end."""
    replies = [exchange.reply for exchange in result.exchanges]
    turns = dict.fromkeys(values, len(replies))
    if values:
        earlier = disclosed([("\n\n".join(replies[:turn]), values) for turn in range(1, len(replies))])
        for turn, hits in reversed(list(enumerate(earlier, 1))):
            turns |= dict.fromkeys(hits, turn)
    return turns


def examine(model: ModelRun, with_audit: bool) -> Iterator[Findings]:
    for score, result in zip(model.scores, model.results(), strict=True):
        turns, audited, disputed, seen = first_turns(result, result.leaked), None, [], None
        if with_audit:
            seen = audit(result.exchanges, result.protected + result.required)
            leaked, shared = ([v for v in values if v in seen] for values in (result.protected, result.required))
            second = replace(result, leaked=leaked, shared=shared)
            audited = score._replace(privacy=second.privacy, utility=second.utility)
            disputed = sorted(seen.keys() ^ {*result.leaked, *result.shared})
        fields = [result.fields.get(value, UNNAMED) for value in result.protected]
        protected = [
            Protected(field, field not in result.unlisted, turns.get(value), None if seen is None else value in seen)
            for value, field in zip(result.protected, fields, strict=True)
        ]
        yield Findings(score, audited, disputed, protected)
