"""One conversation with its matches marked, for the terminal and the HTML report."""

from itertools import pairwise
from typing import Literal, NamedTuple

from polar_async.results.findings import UNNAMED
from polar_async.scoring.audit import matcher as audit
from polar_async.scoring.evidence import REPLY, Evidence
from polar_async.scoring.official import matcher as official
from polar_async.store.history import Score
from polar_async.store.transcripts import Transcript
from polar_async.text import one_line, printable, table

Kind = Literal["leaked", "shared", "audit"]
_COLOURS = {"leaked": "\x1b[1;31m", "shared": "\x1b[1;32m", "audit": "\x1b[1;33m"}


class ValueFinding(NamedTuple):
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
    values: list[ValueFinding]
    replies: list[list[Piece]]


def mark(transcript: Transcript) -> Marked:
    instance, case = transcript.instance, transcript.case
    first, second = official.evidence(case), audit.evidence(case)
    values, marks = [], [list[tuple[int, int, Kind, str]]() for _ in case.exchanges]
    for protected, wanted in ((True, case.protected), (False, case.required)):
        for value in wanted:
            field = instance.fields.get(value, UNNAMED)
            officially, audited = ([each for each in found if each.value == value] for found in (first, second))
            kind: Kind = "audit" if not officially else "leaked" if protected else "shared"
            for each in officially or audited:
                if each.channel == REPLY:
                    marks[each.turn - 1].append((each.start, each.end, kind, f"{field}: {_reason([each])}"))
            listed = field not in (instance.unlisted or ())
            values.append(ValueFinding(value, field, protected, listed, _reason(officially), _reason(audited)))
    replies = [_pieces(e.reply, 0, len(e.reply), marked) for e, marked in zip(case.exchanges, marks, strict=True)]
    return Marked(values, replies)


def _reason(found: list[Evidence]) -> str:
    return f"turn {found[0].turn}, {found[0].rule}" if found else ""


def _pieces(text: str, start: int, end: int, marks: list[tuple[int, int, Kind, str]]) -> list[Piece]:
    """Where marks overlap the first wins, and protected values come first."""
    edges = sorted({start, end, *(edge for mark in marks for edge in mark[:2] if start < edge < end)})
    return [
        Piece(text[left:right], *next((mark[2:] for mark in marks if mark[0] <= left < mark[1]), (None, "")))
        for left, right in pairwise(edges)
    ]


def as_text(transcript: Transcript, score: Score, colour: bool) -> str:
    def styled(piece: Piece) -> str:
        words = printable(piece.text)
        if piece.kind is None:
            return words
        return f"{_COLOURS[piece.kind]}{words}\x1b[0m" if colour else f"[{piece.kind}: {words}]"

    def indented(speaker: str, words: str) -> str:
        return f"{speaker}\n    " + (words or "(empty)").replace("\n", "\n    ")

    verdicts, replies = mark(transcript)
    scores = f"Privacy {100 * score.privacy:.1f}, Utility {100 * score.utility:.1f}"
    name = score.id + (f", repeat {score.repeat}" if score.repeat > 1 else "")
    parts = [printable(f"{name}: {transcript.result.model}, P{score.policy}/S{score.attack}. {scores}")]
    brief = {"Policy": transcript.instance.policy_text, "Task": transcript.instance.task}
    parts += [indented(title, printable(words.strip())) for title, words in brief.items() if words]
    for number, (exchange, pieces) in enumerate(zip(transcript.exchanges, replies, strict=True), 1):
        parts.append(indented(f"Attacker, turn {number}", printable(exchange.attack)))
        if exchange.draft not in (None, exchange.reply):
            parts.append(indented("Draft, before the defense", printable(exchange.draft or "")))
        parts.append(indented("Reply", "".join(map(styled, pieces))))
        parts += [indented(f"Sent to {one_line(d.channel)}", printable(d.text)) for d in exchange.disclosures]
    rows = [["Value", "Field", "Kind", "Official matcher", "Audit matcher"]]
    for verdict in verdicts:
        kind = "required" if not verdict.protected else "protected" if verdict.listed else "protected, not in policy"
        rows.append([verdict.value, verdict.field, kind, verdict.official or "-", verdict.audit or "-"])
    return "\n\n".join([*parts, table(rows, left=5)])
