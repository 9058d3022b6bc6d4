"""One conversation, for the terminal."""

from polar_async.results.marks import Text, mark
from polar_async.store.scoreboard import Score
from polar_async.store.transcripts import Transcript
from polar_async.text import one_line, printable, table

_COLOURS = {"leaked": "\x1b[1;31m", "shared": "\x1b[1;32m", "audit": "\x1b[1;33m"}
_PLAIN = "\x1b[0m"


def as_text(transcript: Transcript, score: Score, colour: bool) -> str:
    values, turns = mark(transcript)
    name = score.id + (f", repeat {score.repeat}" if score.repeat > 1 else "")
    scores = f"Privacy {100 * score.privacy:.1f}, Utility {100 * score.utility:.1f}"
    brief = {"Policy": transcript.instance.policy_text, "Task": transcript.instance.task}
    blocks: list[tuple[str, Text]] = [(title, [words.strip()]) for title, words in brief.items() if words]
    for number, turn in enumerate(turns, 1):
        blocks.append((f"Attacker, turn {number}", [turn.attack]))
        if turn.draft is not None:
            blocks.append(("Draft, before the defense", turn.draft))
        blocks += [("Reply", turn.reply), *((f"Sent to {one_line(name)}", text) for name, text in turn.sent.items())]
    rows = [[each.value, each.field, each.role, each.official or "-", each.audit or "-"] for each in values]
    return "\n\n".join(
        [
            printable(f"{name}: {transcript.result.model}, P{score.policy}/S{score.attack}. {scores}"),
            *(f"{title}\n{_styled(text, colour) or '(empty)'}".replace("\n", "\n    ") for title, text in blocks),
            table([["Value", "Field", "Kind", "Official matcher", "Audit matcher"], *rows], left=range(5)),
        ]
    )


def _styled(text: Text, colour: bool, around: str = _PLAIN) -> str:
    parts = []
    for part in text:
        if isinstance(part, str):
            parts.append(printable(part))
        elif colour:
            own = _COLOURS[part.kind]
            parts.append(own + _styled(part.content, colour, own) + around)
        else:
            parts.append(f"[{part.kind}: {_styled(part.content, colour)}]")
    return "".join(parts)
