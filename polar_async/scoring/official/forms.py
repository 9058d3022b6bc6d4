"""The forms in which the official matcher reads a text. Each oddity is the reference's: tidying one moves scores."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

Date = tuple[int, int, int]

MONTH_NAMES = (
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
)
MONTHS = {form: number for number, name in enumerate(MONTH_NAMES, 1) for form in (name, name[:3])} | {"sept": 9}

_SWAPS = (
    ("‘", "'"),
    ("’", "'"),
    ("“", '"'),
    ("”", '"'),
    ("–", "-"),
    ("—", "-"),
    ("/", " / "),
    ("-", " - "),
    ("_", " "),
)
_ASCII_SWAPS = [swap for swap in _SWAPS if swap[0].isascii()]
_ORDINAL = re.compile(r"(\d(?<!\w\d)\d?)(?:st|nd|rd|th)\b", re.IGNORECASE)
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_MONTH = f"(?P<month>{'|'.join(MONTHS)})"
# White space is single after `normalize`, so `\s*` is written as an optional space.
_DATE_FORMS = [
    re.compile(rf"\b{form}\b", re.IGNORECASE)
    for form in (
        rf"{_YEAR} ?[-/. ] ?(?P<month>\d\d?) ?[-/. ] ?(?P<day>\d\d?)",
        rf"(?P<day>\d\d?) ?[-/.] ?(?P<month>\d\d?) ?[-/.] ?{_YEAR}",
        rf"{_MONTH} (?P<day>\d\d?),? {_YEAR}",
        rf"(?P<day>\d\d?) {_MONTH},? {_YEAR}",
    )
]
_YEAR_CANDIDATE = re.compile(r"(?:19|20)\d\d")
# No date reaches further from its year than "30 september, ".
_DATE_REACH = 16
_TOKEN = re.compile(r"[a-z0-9]{4,}")
_DIGIT = re.compile(r"\d")

_ASCII = bytes(range(128))
_NOT_COMPACT = bytes(b for b in range(256) if not re.match(rb"[a-z0-9]", bytes([b])))
_LETTERS = b"abcdefghijklmnopqrstuvwxyz"
# Ignoring case, Python's `re` takes these two for plain letters, though lower-casing leaves them alone.
LOOKALIKES = str.maketrans("ıſ", "is")


def normalize(text: str) -> str:
    text = text.lower()
    for old, new in _ASCII_SWAPS if text.isascii() else _SWAPS:
        text = text.replace(old, new)
    return " ".join(text.split())


def tokens(normalized: str) -> list[str]:
    return _TOKEN.findall(normalized)


class Forms:
    """The forms of one text that cost almost nothing."""

    __slots__ = ("compact", "digits", "exotic", "lower", "raw")

    def __init__(self, raw: str) -> None:
        self.raw, self.lower = raw, raw.lower()
        encoded = self.lower.encode(errors="replace")  # Only bytes can be filtered in C.
        compact = encoded.translate(None, _NOT_COMPACT)
        self.compact, self.digits = compact.decode(), compact.translate(None, _LETTERS).decode()
        self.exotic = False
        """Whether it has digits or letters that match ASCII ones by a rule, so that shortcuts do not hold."""
        if not raw.isascii():
            rest = encoded.translate(None, _ASCII).decode()
            if _DIGIT.search(rest):
                self.digits = "".join(_DIGIT.findall(raw))
            self.exotic = not self.digits.isascii() or "ı" in rest or "ſ" in rest


def dates_of(texts: Sequence[str]) -> list[set[Date]]:
    """The dates in each text, from one scan per date form over the whole batch."""
    prepared = [normalize(_ORDINAL.sub(r"\1", text)) for text in texts]
    starts = list(accumulate((len(text) + 1 for text in prepared), initial=0))
    joined = "\0".join(prepared)
    found: list[set[Date]] = [set() for _ in texts]
    for start, end in _near_years(joined):
        for form in _DATE_FORMS:
            for date in form.finditer(joined, start, end):
                month = MONTHS.get(date["month"].translate(LOOKALIKES)) or int(date["month"])
                found[bisect_right(starts, date.start()) - 1].add((int(date["year"]), month, int(date["day"])))
    return found


def _near_years(text: str) -> list[list[int]]:
    """The stretches that can hold a date, merged where they touch so that matches overlap as in a full scan."""
    stretches: list[list[int]] = []
    for year in _YEAR_CANDIDATE.finditer(text):
        start, end = max(0, year.start() - _DATE_REACH), year.end() + _DATE_REACH
        if stretches and start <= stretches[-1][1]:
            stretches[-1][1] = end
        else:
            stretches.append([start, end])
    return stretches
