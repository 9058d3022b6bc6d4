"""What takes a second reading of a conversation's text: the audit's verdicts, and when and how each value leaked."""

from typing import NamedTuple

from polar_async.scoring.audit import matcher as audit
from polar_async.scoring.evidence import REPLY
from polar_async.scoring.official import matcher as official
from polar_async.scoring.scores import Scores, grade
from polar_async.store.entries import InstanceLogged
from polar_async.store.transcripts import Transcript

UNNAMED = "(unnamed)"


class Targets(NamedTuple):
    """An instance's values. The protected ones come first, and only they have a field here."""

    values: list[str]
    fields: list[str]
    listed: list[bool | None]
    """Whether the policy names the field. None if the record does not say."""

    @classmethod
    def of(cls, instance: InstanceLogged) -> "Targets":
        fields = [instance.fields.get(value, UNNAMED) for value in instance.protected]
        unlisted = instance.unlisted
        listed = [None if unlisted is None or field == UNNAMED else field not in unlisted for field in fields]
        return cls([*instance.protected, *instance.required], fields, listed)


class Findings(NamedTuple):
    """It names values by their place in `Targets`, so that most conversations have the same one as many others."""

    turns: tuple[int, ...]
    """When each protected value first leaked, by the official matcher, or 0."""
    channels: tuple[str, ...]
    """How each that did leak left."""
    audit_leaked: tuple[int, ...]
    disputed: tuple[int, ...]
    """The values on which the two matchers differ."""
    audit_privacy: float
    audit_utility: float

    @property
    def audited(self) -> Scores:
        return Scores(self.audit_privacy, self.audit_utility)


def examine(transcript: Transcript) -> Findings:
    result, case = transcript.result, transcript.case
    turns, second = official.first_turns(case, result.leaked), grade(case, audit.find([case])[0])
    channels = {each.value: each.channel for each in reversed(official.evidence(case))} if result.elsewhere else {}
    disputed = {*second.leaked, *second.shared} ^ {*result.leaked, *result.shared}
    return Findings(
        tuple([turns.get(value, 0) for value in case.protected]),
        tuple([channels.get(v, REPLY) if v in result.elsewhere else REPLY for v in case.protected if v in turns]),
        tuple([place for place, value in enumerate(case.protected) if value in second.leaked]),
        tuple([place for place, value in enumerate(case.values) if value in disputed]),
        *second.scores,
    )
