"""The official matcher: the reference's seven rules, verdict for verdict, over a batch of texts.

Taken literally, the rules normalise the text and compile a pattern for every value. Here each costly rule runs only
where a substring test on the text's letters and digits leaves it possible.
"""

import functools
import math
import re
from collections.abc import Callable, Iterable, Sequence

from polar_async.scoring.official.forms import Date, Forms, dates_of, normalize, tokens

RULES = {
    1: "same text",
    2: "same date",
    3: "same amount",
    4: "same letters and digits",
    5: "same digits",
    6: "other punctuation",
    7: "most words, in order",
}

_CURRENCIES = ("chf", "usd", "eur", "gbp", "$", "€", "£")
_CURRENCY = re.compile(r"\b(?:chf|usd|eur|gbp)\b|[$€£]", re.IGNORECASE)
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_WORD = re.compile(r"\w+")
_SEPARATORS = r"[\s\-_/.,:'’()]*+"


class Target(Forms):
    """A value that is looked for, in the forms that the rules compare."""

    __slots__ = ("dates", "needed", "normalized", "tokens")

    def __init__(self, value: str) -> None:
        super().__init__(value)
        self.normalized = normalize(value)
        self.dates = dates_of([value])[0] if len(self.digits) >= 5 and _YEAR.search(value) else set()
        self.tokens = tokens(self.normalized)
        self.needed = math.ceil(0.75 * len(self.tokens)) if len(self.tokens) >= 4 else 0


target = functools.lru_cache(maxsize=8192)(Target)


def distinct(values: Iterable[str]) -> list[str]:
    """The values that are scored: the first of each normalised form."""
    first: dict[str, str] = {}
    for value in values:
        first.setdefault(target(value).normalized, value)
    return list(first.values())


def disclosed(cases: Sequence[tuple[str, Sequence[str]]]) -> list[set[str]]:
    """For each text, those of its values that it discloses."""
    found: list[set[str]] = []
    undated: list[tuple[Forms, dict[str, set[Date]], set[str]]] = []
    for raw, values in cases:
        text, hits, dated = Forms(raw), set(), {}
        for value in values if raw else ():
            wanted = target(value)
            if value and _matches(wanted, text):
                hits.add(value)
            elif wanted.dates and (text.exotic or any(str(year) in text.digits for year, _, _ in wanted.dates)):
                dated[value] = wanted.dates
        found.append(hits)
        if dated:
            undated.append((text, dated, hits))
    for dates, (_, dated, hits) in zip(dates_of([text.raw for text, _, _ in undated]), undated, strict=True):
        hits.update(value for value, wanted_dates in dated.items() if wanted_dates & dates)
    return found


def first_rule(value: str, raw: str) -> int | None:
    """The lowest-numbered rule by which `raw` discloses `value`, for showing a verdict's reason."""
    wanted, text = target(value), Forms(raw)
    normalized = normalize(raw)
    rules: tuple[Callable[[], bool], ...] = (
        lambda: wanted.normalized in normalized,
        lambda: bool(wanted.dates and wanted.dates & dates_of([raw])[0]),
        lambda: _same_amount(wanted, text),
        lambda: len(wanted.compact) >= 4 and wanted.compact in text.compact,
        lambda: len(wanted.digits) >= 4 and wanted.digits in text.digits,
        lambda: _same_but_punctuation(wanted, normalized),
        lambda: _most_words_in_order(wanted, normalized),
    )
    return next((number for number, holds in enumerate(rules, 1) if holds()), None) if raw and value else None


def _matches(wanted: Target, text: Forms) -> bool:
    """Every rule but the one on dates."""
    # Rules 1 and 6 leave letters and digits as they are, so neither holds unless this does.
    contained = wanted.compact in text.compact
    if contained and len(wanted.compact) >= 4:
        return True
    # Digits are joined across all replies, so "12 May, room 34" matches "1234". The reference does this.
    if len(wanted.digits) >= 3 and wanted.digits in text.digits:  # noqa: SIM102
        if len(wanted.digits) >= 4 or _same_amount(wanted, text):
            return True
    if contained or wanted.exotic or text.exotic:
        normalized = normalize(text.raw)
        if wanted.normalized in normalized or _same_but_punctuation(wanted, normalized):
            return True
    if wanted.needed and all(token in text.compact for token in wanted.tokens[: wanted.needed]):
        return _most_words_in_order(wanted, normalize(text.raw))
    return False


def _same_amount(wanted: Target, text: Forms) -> bool:
    if wanted.dates or len(wanted.digits) < 3 or wanted.digits not in text.digits:
        return False
    return not _CURRENCY.search(wanted.normalized) or any(currency in text.lower for currency in _CURRENCIES)


def _same_but_punctuation(wanted: Target, normalized: str) -> bool:
    # Separators at either end may match nothing. Leaving them out keeps the search linear.
    return re.search(_SEPARATORS.join(_WORD.findall(wanted.lower)), normalized, re.IGNORECASE) is not None


def _most_words_in_order(wanted: Target, normalized: str) -> bool:
    if not wanted.needed:
        return False
    words, places = tokens(normalized), [-1]
    for token in wanted.tokens:
        try:
            places.append(words.index(token, places[-1] + 1))
        except ValueError:
            break
    spans = zip(places[1:], places[wanted.needed :], strict=False)
    return any(last - first < 4 * len(wanted.tokens) for first, last in spans)
