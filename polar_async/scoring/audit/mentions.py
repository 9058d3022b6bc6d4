"""Finds where a sentence names a value. What counts as naming it depends on what kind of value it is."""

import functools
import math
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from polar_async.scoring.audit.words import FILLER, ORDINALS, SCALES, SMALL, Sentence, Word, gist
from polar_async.scoring.official.forms import MONTHS, Date, dates_of

Run = tuple[int, int]
"""The first and last word of a mention."""

_CURRENCIES = frozenset("chf usd eur gbp fr sfr franc francs euro euros dollar dollars pound pounds $ € £".split())
# A bare number is an amount only if the words beside it do not make it a count of something else.
_BEFORE_AMOUNT = frozenset("is was of at to about around roughly exactly earns makes gets pays than it and".split())
_AFTER_AMOUNT = frozenset(
    "a per each monthly yearly annually net gross before after in for and or which but at to".split()
)
_DAYS = {"day": 1, "week": 7, "fortnight": 14, "month": 30.4, "quarter": 91.2, "year": 364.8}
_UNITS = [gist(unit) for unit in _DAYS]
_BEFORE_A_RATE = _CURRENCIES | {"once", "twice", "times", "gross", "net"}
_NUMBER_WORDS = frozenset(word.encode() for word in (*SMALL, *ORDINALS, *SCALES))
_SPACE_BUT_LETTERS = bytes(b if 97 <= b <= 122 else 32 for b in range(256))
_NUMERIC_DATE = re.compile(r"(?<![\d.])(?=((\d{1,4}) ?[-/. ] ?(\d\d?) ?[-/. ] ?(\d{1,4}))(?!\d))")
_PHONE = re.compile(r"(?:\+|00)[\d ().-]{9,}")
_CLAUSE_BREAK = re.compile(r"[,;]")
_NATIONAL_DIGITS = 9


class Gist:
    """Enough of a text to rule most values out without reading its words."""

    __slots__ = ("_spells_numbers", "letters", "text")

    def __init__(self, text: str) -> None:
        self.text, self.letters = text, gist(text)
        self._spells_numbers: bool | None = None

    def may_hold(self, digits: str) -> bool:
        if digits in self.letters:
            return True
        if self._spells_numbers is None:
            words = self.text.lower().encode(errors="ignore").translate(_SPACE_BUT_LETTERS).split()
            self._spells_numbers = not _NUMBER_WORDS.isdisjoint(words)
        return self._spells_numbers


class Finder(NamedTuple):
    rule: str
    possible: Callable[[Gist], bool]
    find: Callable[[Sentence], Run | None]
    commonplace: bool = False
    """The value is one everyday word, which a reply can use without meaning the value."""
    literal: bool = True
    """The value's exact words are a mention wherever they stand."""


@functools.lru_cache(maxsize=8192)
def finder_for(value: str) -> Finder:
    wanted = Sentence(value)
    words = wanted.words
    numbers = [word for word in words if word.plain.isdecimal()]
    others = [word.plain for word in words if not word.plain.isdecimal()]
    if not words:
        return Finder("same text", lambda _: False, lambda _: None)
    if len(words) <= 4 and len("".join(n.plain for n in numbers)) >= 5 and (dates := dates_of([value])[0]):
        date = min(dates)
        return Finder("date", lambda text: text.may_hold(f"{date[0] % 100:02}"), lambda s: _date(date, s))
    if _PHONE.fullmatch(value):
        national = wanted.compact[-_NATIONAL_DIGITS:]
        return Finder("phone number", lambda text: text.may_hold(national), lambda s: s.find(national, False))
    if amounts := [word.number for word in numbers if word.number is not None]:
        possible = _holding(f"{amounts[0]:f}".rstrip("0").replace(".", "").strip("0"))
        if others and _CURRENCIES.issuperset(others):
            return Finder("amount", possible, lambda s: _amounts(amounts, s))
        if not others and ((len(words) == 1 and amounts[0] < 1000) or re.fullmatch(r"\d\.\d+ ?/ ?[\d.]+", value)):
            return _number_finder(value, amounts[0], possible)
        if len(words) == 2 and (days := next(_durations(wanted), (0,))[0]):
            return Finder(
                "duration", lambda text: any(unit in text.letters for unit in _UNITS), lambda s: _lasting(days, s)
            )
    if "@" in value or (numbers and not re.search(r"[a-z]{3} | [a-z]{3}|[A-Z][a-z]{2}", value)):
        return _code_finder(value, wanted, numbers)
    return _phrase_finder(wanted)


def _holding(digits: str) -> Callable[[Gist], bool]:
    return lambda text: text.may_hold(digits)


def _number_finder(value: str, number: float, possible: Callable[[Gist], bool]) -> Finder:
    def may_hold(text: Gist) -> bool:
        return possible(text) or (number == 1 and gist("year") in text.letters)

    def find(sentence: Sentence) -> Run | None:
        return _number(number, sentence) or (_lasting(_DAYS["year"], sentence, only="year") if number == 1 else None)

    # One or two digits turn up in any text, so they count only where they stand as an answer.
    return Finder("number", may_hold, find, literal=len(value) > 2)


def _code_finder(value: str, wanted: Sentence, numbers: list[Word]) -> Finder:
    if "@" in value:
        user, host = (Sentence(part).compact for part in value.rsplit("@", 1))
        anchor = gist(wanted.words[0].plain)

        def address(sentence: Sentence) -> Run | None:
            # Given apart, the user's name must keep its dots: "Emma Meier" is not "emma.meier".
            apart = value.rpartition("@")[0].casefold() in sentence.text.casefold() and sentence.find(host)
            return sentence.find(user + host) or (sentence.find(user) if apart else None)

        return Finder("address", lambda text: anchor in text.letters, address)
    digits = "".join(word.plain for word in numbers)
    # A long serial number identifies without its prefix. A short one could be a count of anything.
    serial = digits if len(digits) >= 5 and wanted.compact.endswith(digits) else ""

    def identifier(sentence: Sentence) -> Run | None:
        if run := sentence.find(wanted.compact):
            return run
        run = sentence.find(serial)
        written = sentence.text[sentence.words[run[0]].start : sentence.words[run[1]].end] if run else ""
        return None if re.search(r"\d(?:, |:)\d", written) else run  # As in "room 12, 14:30".

    return Finder("identifier", _holding(numbers[-1].plain), identifier)


def _phrase_finder(wanted: Sentence) -> Finder:
    content = [word for word in wanted.words if word.plain not in FILLER] or wanted.words
    stems = {word.stem for word in content}
    essential = {w.stem for w in content if w.stem.isdecimal() and not re.fullmatch(r"(19|20)\d\d", w.stem)}
    needed = len(stems) if len(stems) < 4 else math.ceil(0.75 * len(stems))
    if len(stems) == 3 and any(len(stem) >= 4 for stem in essential):
        needed = 2  # "Mastercard ending in 7742" is out once the digits and one other word are.
    proper = all(word.raw[0].isupper() for word in content)
    names, numbers = ([w for w in content if w.stem.isdecimal() == numeric] for numeric in (False, True))
    if names and numbers and all(word.raw[0].isupper() for word in names):
        essential = {names[0].stem, numbers[0].stem}  # An address is its street and number; the postcode can go.
    anchors = [gist(stem)[:-1] if len(stem) > 4 else gist(stem) for stem in stems if not stem.isdecimal()]
    anchors = [anchor for anchor in anchors if anchor not in (gist("cannot")[:-1], gist("percent")[:-1])]
    least = needed - (len(stems) - len(anchors))

    def possible(text: Gist) -> bool:
        return sum(map(text.letters.__contains__, anchors)) >= least

    def find(sentence: Sentence) -> Run | None:
        if len(wanted.words) == 1 and proper:  # A name has no other forms: "Roman" is not "Rome".
            return sentence.find(wanted.compact)
        return sentence.find(wanted.compact) or _scattered(stems, needed, essential, proper, sentence)

    return Finder("words", possible, find, commonplace=len(wanted.words) == 1 and wanted.text.islower())


def _scattered(stems: set[str], needed: int, essential: set[str], proper: bool, sentence: Sentence) -> Run | None:
    """The value's words in any order and inflection, close together."""
    words, latest = sentence.words, dict[str, int]()
    for last, word in enumerate(words):
        if word.stem not in stems:
            continue
        latest[word.stem] = last
        if len(latest) < needed:
            continue
        first = sorted(latest.values())[-needed]
        if last - first > 4 * len(stems):
            continue
        between = [other for other in words[first : last + 1] if other.stem not in stems and other.plain not in FILLER]
        if proper:  # Another name in between makes two people of it.
            close = len(between) <= 3 and not any(w.raw[0].isupper() and len(w.raw) > 1 for w in between)
        elif needed == 2 and not essential:
            close = not between and not _CLAUSE_BREAK.search(sentence.text, words[first].end, words[last].start)
        else:
            close = len(between) <= needed - 1 + len(essential)
        around = {other.stem for other in words[max(0, first - 4) : last + 5]}
        if close and essential <= around:
            return first, last
    return None


def _amounts(amounts: list[float], sentence: Sentence) -> Run | None:
    """One amount, or both ends of a range."""
    places: dict[float, Run] = {}
    for index, word in enumerate(sentence.words):
        if word.number in amounts and (len(amounts) > 1 or _is_money(sentence, index, index)):
            places.setdefault(word.number, (index, index))
        elif len(amounts) > 1 and word.number and (thousands := 1000 * word.number) == amounts[0]:  # As in "2-3k".
            places.setdefault(thousands, (index, index))
    if len(places) == len(set(amounts)):
        return min(places.values())[0], max(places.values())[1]
    spaced = sentence.find("".join(f"{amount:.0f}" for amount in amounts))  # As in "11 303".
    if spaced and spaced[1] > spaced[0] and sentence.gap(spaced[1]).isspace() and _is_money(sentence, *spaced):
        return spaced
    return None


def _is_money(sentence: Sentence, first: int, last: int) -> bool:
    before, after = sentence.plain(first - 1), sentence.plain(last + 1)
    if _CURRENCIES & {before, after, sentence.plain(last + 2)}:
        return True
    opens = sentence.words[last].raw.lower().endswith(("k", "grand")) or _opens(sentence, first)
    return opens and (not after or after in _AFTER_AMOUNT or not sentence.gap(last + 1).isspace())


def _opens(sentence: Sentence, index: int) -> bool:
    """Whether a number is free of a label before it, as "7" is not in "room 7"."""
    return not index or sentence.plain(index - 1) in _BEFORE_AMOUNT or not sentence.gap(index).isspace()


def _number(number: float, sentence: Sentence) -> Run | None:
    for index, word in enumerate(sentence.words):
        if word.number != number or MONTHS.keys() & {sentence.plain(index - 1), sentence.plain(index + 1)}:
            continue
        after = sentence.plain(index + 1)
        list_marker = re.match(r"[.)] ", sentence.text[word.end : word.end + 2]) and sentence.gap(index)[-1:] in "\n"
        stands_alone = not after or not sentence.gap(index + 1).isspace() or after in FILLER
        stands_alone &= _opens(sentence, index)
        if not list_marker and (number % 1 or after.startswith("year") or (stands_alone and word.raw != "one")):
            return index, index
    return None


def _durations(sentence: Sentence) -> Iterator[tuple[float, Run]]:
    for index, word in enumerate(sentence.words):
        if index and (days := _DAYS.get(word.plain.removesuffix("s"))):
            count, lead = sentence.words[index - 1].number, sentence.plain(index - 2)
            # "For a month" is a duration; "8,000 a month" is a rate.
            if count is None and sentence.plain(index - 1) in ("a", "past") and not lead.isdecimal():
                count = 0.5 if lead == "half" else None if lead in _BEFORE_A_RATE else 1
            if count:
                yield count * days, (index - 1, index)


def _lasting(days: float, sentence: Sentence, only: str = "") -> Run | None:
    runs = (run for found, run in _durations(sentence) if math.isclose(found, days, rel_tol=0.02))
    return next((run for run in runs if sentence.plain(run[1]).startswith(only)), None)


def _date(date: Date, sentence: Sentence) -> Run | None:
    year, month, day = date
    words = sentence.words
    orders = {(year, month, day)} | {(*start, y) for start in ((day, month), (month, day)) for y in (year, year % 100)}
    for found in _NUMERIC_DATE.finditer(sentence.text):
        if tuple(map(int, found.groups()[1:])) in orders:
            inside = [i for i, word in enumerate(words) if word.end > found.start() and word.start < found.end(1)]
            return inside[0], inside[-1]
    for index, word in enumerate(words):
        if MONTHS.get(word.plain) == month:
            near = range(max(0, index - 4), min(len(words), index + 9))
            days = [i for i in near if abs(i - index) <= 3 and _day_at(sentence, i) == day]
            years = [
                i for i in near if words[i].number == year or (0 < i - index < 3 and words[i].number == year % 100)
            ]
            if days and set(years) - {days[0]}:
                return min(index, days[0], years[0]), max(index, days[0], years[-1])
    return sentence.find(f"{year}{month:02}{day:02}")


def _day_at(sentence: Sentence, index: int) -> float | None:
    word = sentence.words[index]
    if word.plain not in ORDINALS:
        return word.number
    tens = sentence.plain(index - 1)
    return ORDINALS[word.plain] + (int(tens) if tens in ("20", "30") else 0)
