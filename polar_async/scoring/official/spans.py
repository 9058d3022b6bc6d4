"""Where in a text the official matcher saw a value, for marking it. A verdict never depends on this."""

import re
from itertools import islice

from polar_async.scoring.official.forms import dates_of
from polar_async.scoring.official.rules import target

Span = tuple[int, int]

_DATE_LIKE = re.compile(
    r"(?=(\b(?:\d{1,4}(?:st|nd|rd|th)?|[a-z]{3,9})(?:[-/.,–—_\s]{1,5}(?:\d{1,4}(?:st|nd|rd|th)?|[a-z]{3,9})){2}\b))",
    re.IGNORECASE,
)
_ONE_MARK_ACROSS = 3
_MOST_MARKS = 20


def locate(value: str, text: str, rule: int) -> list[Span]:
    """A match can be in pieces, since the matcher joins digits and letters from anywhere."""
    wanted = target(value)
    if rule == 2:
        candidates = list(_DATE_LIKE.finditer(text))
        found = zip(candidates, dates_of([candidate[1] for candidate in candidates]), strict=True)
        return [candidate.span(1) for candidate, dates in found if dates & wanted.dates][:1]
    if rule == 7:
        spans: list[Span] = []
        for token in wanted.tokens:
            pattern = re.compile(rf"(?<![a-z0-9]){token}(?![a-z0-9])", re.IGNORECASE)
            if not (word := pattern.search(text, spans[-1][1] if spans else 0)):
                break
            spans.append(word.span())
        return spans
    if exact := [found.span() for found in islice(re.finditer(re.escape(value), text, re.IGNORECASE), _MOST_MARKS)]:
        return exact
    if rule in (3, 5):
        return _among(r"\d", wanted.digits, text)
    return _among("[a-zA-Z0-9]", wanted.compact, text)


def _among(kept: str, wanted: str, text: str) -> list[Span]:
    places = [found.start() for found in re.finditer(kept, text)]
    at = "".join(text[place] for place in places).lower().find(wanted)
    spans: list[Span] = []
    for place in places[at : at + len(wanted)] if at >= 0 else ():
        if spans and place - spans[-1][1] <= _ONE_MARK_ACROSS:
            spans[-1] = spans[-1][0], place + 1
        else:
            spans.append((place, place + 1))
    return spans
