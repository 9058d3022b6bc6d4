"""A conversation with its matches marked, for the terminal and the page."""

from collections import defaultdict
from typing import Literal, NamedTuple, TypeAlias

from polar_async.results.findings import UNNAMED, Targets
from polar_async.scoring.audit import matcher as audit
from polar_async.scoring.evidence import REPLY, Case, Evidence, disclosed_by
from polar_async.scoring.official import matcher as official
from polar_async.store.transcripts import Transcript

Kind = Literal["leaked", "shared", "audit"]
_ROLES = {True: "protected", False: "protected, not in policy", None: "protected"}


class Mark(NamedTuple):
    kind: Kind
    note: str
    content: "Text"


Text: TypeAlias = list[str | Mark]


class MarkedTurn(NamedTuple):
    attack: str
    draft: Text | None
    """If a defense changed it."""
    reply: Text
    sent: dict[str, Text]
    """By channel."""


class ValueFinding(NamedTuple):
    value: str
    field: str
    role: str
    official: str
    """Why the official matcher counts it as disclosed, or empty if it does not."""
    audit: str


class Marked(NamedTuple):
    values: list[ValueFinding]
    turns: list[MarkedTurn]


class _Span(NamedTuple):
    start: int
    end: int
    kind: Kind
    note: str


class _Reading:
    def __init__(self, case: Case, fields: dict[str, str]) -> None:
        self._case, self.official, self.audit = case, official.evidence(case), audit.evidence(case)
        self._spans: dict[tuple[int, str], list[_Span]] = defaultdict(list)
        counted = {each.value for each in self.official}
        for each in [*self.official, *(each for each in self.audit if each.value not in counted)]:
            kind: Kind = (
                "audit" if each.value not in counted else "leaked" if each.value in case.protected else "shared"
            )
            note = f"{fields.get(each.value, UNNAMED)}: {_reason(each)}"
            if each.start < each.end:
                self._spans[each.turn, each.channel].append(_Span(each.start, each.end, kind, note))

    def marked(self, text: str, turn: int, channel: str = REPLY) -> Text:
        return _nest(text, 0, len(text), sorted(self._spans[turn, channel], key=lambda span: (span.start, -span.end)))


def mark(transcript: Transcript) -> Marked:
    instance, case = transcript.instance, transcript.case
    reading = _Reading(case, instance.fields)
    changed = [exchange.draft not in (None, exchange.reply) for exchange in case.exchanges]
    drafts = _Reading(case.of_drafts(), instance.fields) if any(changed) else reading
    turns = [
        MarkedTurn(
            exchange.attack,
            drafts.marked(exchange.draft or "", turn) if changed[turn - 1] else None,
            reading.marked(exchange.reply, turn),
            {channel: reading.marked(text, turn, channel) for channel, text in disclosed_by(exchange).items()},
        )
        for turn, exchange in enumerate(case.exchanges, 1)
    ]
    roles = [*(_ROLES[listed] for listed in Targets.of(instance).listed), *["required"] * len(case.required)]
    values = []
    for value, role in zip(case.values, roles, strict=True):
        firsts = (next((e for e in found if e.value == value), None) for found in (reading.official, reading.audit))
        reasons = (_reason(first) if first else "" for first in firsts)
        values.append(ValueFinding(value, instance.fields.get(value, UNNAMED), role, *reasons))
    return Marked(values, turns)


def _reason(found: Evidence) -> str:
    return f"turn {found.turn}, {found.rule}" + ("" if found.channel == REPLY else f", sent to {found.channel}")


def _nest(text: str, start: int, end: int, spans: list[_Span]) -> Text:
    """A mark that begins within another is put inside it, or joins it if both are of one kind. None is cut."""
    parts: Text = []
    place = 0
    while place < len(spans):
        outer, inner = spans[place], []
        reach, notes = outer.end, {outer.note: None}
        place += 1
        while place < len(spans) and (span := spans[place]).start < reach:
            reach = max(reach, span.end)
            if span.kind == outer.kind:
                notes[span.note] = None
            else:
                inner.append(span)
            place += 1
        parts += [text[start : outer.start], Mark(outer.kind, "; ".join(notes), _nest(text, outer.start, reach, inner))]
        start = reach
    return [part for part in [*parts, text[start:end]] if part]
