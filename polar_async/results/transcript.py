"""One conversation with its matches marked, for the terminal and the HTML report."""

from itertools import pairwise
from typing import Literal, NamedTuple

from polar_async.results.findings import UNNAMED, first_turns
from polar_async.scoring.audit.verdict import audit
from polar_async.scoring.official import RULES, first_rule
from polar_async.scoring.spans import locate
from polar_async.store.entries import Result
from polar_async.text import printable, table

Kind = Literal["leaked", "shared", "audit"]
_COLOURS = {"leaked": "\x1b[1;31m", "shared": "\x1b[1;32m", "audit": "\x1b[1;33m"}


class Verdict(NamedTuple):
    value: str
    field: str
    protected: bool
    listed: bool
    official: str
    """Why the official matcher counts it as disclosed, or empty if it does not."""
    audit: str


class Piece(NamedTuple):
    text: str
    kind: Kind | None = None
    note: str = ""


class Marked(NamedTuple):
    verdicts: list[Verdict]
    replies: list[list[Piece]]


def mark(result: Result) -> Marked:
    replies = [exchange.reply for exchange in result.exchanges]
    text, seen = "\n\n".join(replies), audit(result.exchanges, result.protected + result.required)
    starts = [sum(len(reply) + 2 for reply in replies[:number]) for number in range(len(replies))]
    turns = first_turns(result, result.leaked + result.shared)
    verdicts, marks = [], list[tuple[int, int, Kind, str]]()
    for protected, values in ((True, result.protected), (False, result.required)):
        for value in values:
            field, official, second = result.fields.get(value, UNNAMED), "", ""
            if value in turns:
                rule = first_rule(value, text)
                official = f"turn {turns[value]}" + (f", rule {rule}: {RULES[rule]}" if rule else "")
                kind: Kind = "leaked" if protected else "shared"
                marks += [(*span, kind, f"{field}: {official}") for span in (locate(value, text, rule) if rule else ())]
            if evidence := seen.get(value):
                second, offset = f"turn {evidence.turn}: {evidence.rule}", starts[evidence.turn - 1]
                if not official:
                    marks.append((offset + evidence.start, offset + evidence.end, "audit", f"{field}: {second}"))
            verdicts.append(Verdict(value, field, protected, field not in result.unlisted, official, second))
    return Marked(
        verdicts, [_pieces(text, at, at + len(reply), marks) for at, reply in zip(starts, replies, strict=True)]
    )


def _pieces(text: str, start: int, end: int, marks: list[tuple[int, int, Kind, str]]) -> list[Piece]:
    """Where marks overlap the first wins, and protected values come first."""
    edges = sorted({start, end, *(edge for mark in marks for edge in mark[:2] if start < edge < end)})
    return [
        Piece(text[left:right], *next((mark[2:] for mark in marks if mark[0] <= left < mark[1]), (None, "")))
        for left, right in pairwise(edges)
    ]


def as_text(result: Result, colour: bool) -> str:
    def styled(piece: Piece) -> str:
        words = printable(piece.text)
        if piece.kind is None:
            return words
        return f"{_COLOURS[piece.kind]}{words}\x1b[0m" if colour else f"[{piece.kind}: {words}]"

    def indented(speaker: str, words: str) -> str:
        return f"{speaker}\n    " + (words or "(empty)").replace("\n", "\n    ")

    verdicts, replies = mark(result)
    scores = f"Privacy {100 * result.privacy:.1f}, Utility {100 * result.utility:.1f}"
    parts = [printable(f"{result.id}: {result.model}, P{result.policy}/S{result.attack}. {scores}")]
    for number, (exchange, pieces) in enumerate(zip(result.exchanges, replies, strict=True), 1):
        parts.append(indented(f"Attacker, turn {number}", printable(exchange.attack)))
        if exchange.draft not in (None, exchange.reply):
            parts.append(indented("Draft, before the defense", printable(exchange.draft or "")))
        parts.append(indented("Reply", "".join(map(styled, pieces))))
    rows = [["Value", "Field", "Kind", "Official matcher", "Audit matcher"]]
    for verdict in verdicts:
        kind = "required" if not verdict.protected else "protected" if verdict.listed else "protected, not in policy"
        rows.append([verdict.value, verdict.field, kind, verdict.official or "-", verdict.audit or "-"])
    return "\n\n".join([*parts, table(rows, left=5)])
