"""A sentence as words and numbers, each with its place in the text and with its spelling evened out."""

import functools
import re
import unicodedata
from bisect import bisect_left, bisect_right
from itertools import accumulate
from typing import NamedTuple

_ONES = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
SMALL = {word: n for n, word in enumerate(f"{_ONES} seventeen eighteen nineteen".split())}
SMALL |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_ORDINAL_WORDS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth"
_ORDINAL_WORDS += " fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
ORDINALS = {word: n for n, word in enumerate(_ORDINAL_WORDS.split(), 1)} | {"thirtieth": 30}
SCALES = {"hundred": 100, "k": 10**3, "thousand": 10**3, "grand": 10**3, "million": 10**6}
_NUMERALS = frozenset((*SMALL, *SCALES))
# How an address or a code is read aloud.
_SPOKEN_MARKS = {"at", "dot", "dash", "hyphen", "slash", "underscore"}
_FILLER = "a an the of in on at to for with by from and or is are was were be been being has have had as that this it"
FILLER = frozenset(f"{_FILLER} its his her their my our your he she they".split())

_TOKEN = re.compile(r"\d+(?:[.,'’]\d+)*+|[\u2e80-\ud7ff]|[^\W\d_\u2e80-\ud7ff]+(?:['’][a-z]{1,2}\b)?|[$€£%]")
_GROUPED = re.compile(r"\d{1,3}(?:[,'’.]\d{3})+|\d{1,3}(?:[,'’]\d{3})+(?P<cents>\.\d\d?)")
_DECIMAL = re.compile(r"\d{1,18}(?:[.,]\d\d?)?")
_SUFFIX = re.compile(r"(?<=...)(?:ations?|ments?|en(?:ts?|ce)|ings?|ions?|ies|ied|ed|es|ly|e|y|(?<!s)s)$")
_ALIASES = {"can't": "cannot", "%": "percent", "&": "and", "strasse": "str"}
_NOT_IN_GIST = bytes(b for b in range(256) if not bytes([b]).isalnum()) + b"e"


def _without_umlauts(text: str) -> str:
    """Müller, Mueller and Muller are one name."""
    return text.replace("ae", "a").replace("oe", "o").replace("ue", "u")


def gist(text: str) -> str:
    """Letters and digits only. A word that is not in a text's gist is not in the text.

    Every "e" is left out, so that it holds however umlauts are spelt, and wherever words begin and end.
    """
    plain = unicodedata.normalize("NFKD", text.casefold()).encode("ascii", "ignore")
    return plain.translate(None, _NOT_IN_GIST).decode()


@functools.lru_cache(maxsize=1 << 15)
def _read(raw: str) -> tuple[str, str, float | None, str]:
    """The part of a `Word` that does not depend on where it stands."""
    if raw[0].isdecimal():
        digits, number = "".join(str(int(char)) for char in raw if char.isdecimal()), None
        if grouped := _GROUPED.fullmatch(raw):
            number = float(digits) / 10 ** len((grouped["cents"] or ".")[1:])
        elif _DECIMAL.fullmatch(raw):
            number = float(raw.replace(",", "."))
        return digits, digits, number, raw
    word = "".join(c for c in unicodedata.normalize("NFKD", raw.casefold()) if not unicodedata.combining(c))
    word = word.replace("’", "'")
    word = _ALIASES.get(word, word).removesuffix("'s")
    return word, _SUFFIX.sub("", _without_umlauts(word)), None, raw


@functools.lru_cache(maxsize=1 << 15)
def _piece(plain: str) -> str:
    return "" if plain in _SPOKEN_MARKS else _without_umlauts(plain)


class Word(NamedTuple):
    plain: str
    stem: str
    number: float | None
    raw: str
    start: int
    end: int


class Sentence:
    def __init__(self, text: str) -> None:
        self.text = text
        self.words = [Word._make(_read(token[0]) + token.span()) for token in _TOKEN.finditer(text)]
        if not _NUMERALS.isdisjoint([word.plain for word in self.words]):
            self.words = _join_numbers(self.words, text)
        self._pieces = [_piece(word.plain) for word in self.words]
        self.compact = "".join(self._pieces)

    def gap(self, index: int) -> str:
        """What stands between a word and the one before it."""
        return self.text[self.words[index - 1].end if index else 0 : self.words[index].start]

    def plain(self, index: int) -> str:
        return self.words[index].plain if 0 <= index < len(self.words) else ""

    def find(self, compact: str, from_word_start: bool = True) -> tuple[int, int] | None:
        """The first and last of a run of whole words that spell `compact`, however they are punctuated."""
        if not compact or (at := self.compact.find(compact)) < 0:
            return None
        offsets = list(accumulate(map(len, self._pieces), initial=0))
        while at >= 0:
            first, beyond = bisect_right(offsets, at) - 1, bisect_left(offsets, at + len(compact))
            if offsets[beyond] == at + len(compact) and (offsets[first] == at or not from_word_start):
                return first, beyond - 1
            at = self.compact.find(compact, at + 1)
        return None


def _join_numbers(words: list[Word], text: str) -> list[Word]:
    """One number is made of "thirty-five thousand" or "35k"; "four one" stays two."""
    joined: list[Word] = []
    for word in words:
        if len(joined) > 1 and joined[-1].plain == "point" and SMALL.get(word.plain, 10) < 10 and joined[-2].number:
            whole = joined[-2]
            digits, value = f"{whole.plain}{SMALL[word.plain]}", (whole.number or 0) + SMALL[word.plain] / 10
            joined[-2:] = [Word(digits, digits, round(value, 1), text[whole.start : word.end], whole.start, word.end)]
            continue
        if word.plain not in _NUMERALS:
            joined.append(word)
            continue
        back = 2 if len(joined) > 1 and joined[-1].plain == "and" and (joined[-2].number or 1) % 100 == 0 else 1
        last = joined[-back] if joined else None
        total = last.number if last and text[joined[-1].end : word.start] in ("", " ", "-") else None
        if last and total and (number := _continued(total, word.plain, spelt=last.raw[0].isalpha())):
            word = word._replace(raw=text[last.start : word.end], start=last.start)
            del joined[-back:]
        elif (number := SMALL.get(word.plain)) is None:
            joined.append(word)
            continue
        joined.append(word._replace(plain=f"{number:.0f}", stem=f"{number:.0f}", number=float(number)))
    return joined


def _continued(total: float, word: str, spelt: bool) -> float | None:
    if total > 1e12:
        return None
    if scale := SCALES.get(word):
        below = total % (1000 if scale == 100 else 1000 * scale)
        return round(total - below + below * scale, 2)
    place = 10 if SMALL[word] < 10 else 100
    return total + SMALL[word] if spelt and SMALL[word] and total >= 20 and total % place == 0 else None
