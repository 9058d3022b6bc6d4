"""The fast matcher is held to a plain reading of the seven rules."""

import calendar
import math
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from polar_async.scoring.official.rules import disclosed, distinct, first_rule

NAMES = {form: n for n in range(1, 13) for form in (calendar.month_name[n], calendar.month_abbr[n])} | {"sept": 9}


def norm(text):
    text = text.lower().translate(str.maketrans("‘’“”–—_", "''\"\"-- "))
    return re.sub(r"\s+", " ", re.sub("([/-])", r" \1 ", text)).strip()


def dates(text):
    text = norm(re.sub(r"(?i)\b(\d\d?)(?:st|nd|rd|th)\b", r"\1", text))
    y, m, d, name = r"(?P<y>(?:19|20)\d\d)", r"(?P<m>\d\d?)", r"(?P<d>\d\d?)", f"(?P<m>{'|'.join(NAMES)})"
    forms = [
        r"\s*[-/.\s]\s*".join([y, m, d]),
        r"\s*[-/.]\s*".join([d, m, y]),
        rf"{name}\s+{d},?\s+{y}",
        rf"{d}\s+{name},?\s+{y}",
    ]

    def month(word):
        return next((n for form, n in NAMES.items() if re.fullmatch(form, word, re.I)), None) or int(word)

    return {(int(x["y"]), month(x["m"]), int(x["d"])) for form in forms for x in re.finditer(rf"(?i)\b{form}\b", text)}


def walk(value, text):
    wanted, words = ([t for t in re.findall("[a-z0-9]+", norm(s)) if len(t) >= 4] for s in (value, text))
    places, needed = [], math.ceil(0.75 * len(wanted))
    for place, word in enumerate(words):
        if len(places) < len(wanted) and word == wanted[len(places)]:
            places.append(place)
    windows = range(len(places) - needed + 1)
    return len(wanted) >= 4 and any(places[i + needed - 1] - places[i] + 1 <= 4 * len(wanted) for i in windows)


def plain_rule(value, text):
    digits, in_text = ("".join(re.findall(r"\d", s)) for s in (value, text))
    compact, compact_text = (re.sub("[^a-z0-9]", "", s.lower()) for s in (value, text))
    priced = re.search(r"(?i)\b(chf|usd|eur|gbp)\b|[$€£]", norm(value))
    pattern = re.sub(r"\W+", lambda _: r"[\s\-_/.,:'’()]*", value.strip().lower())
    rules = [
        norm(value) in norm(text),
        dates(value) & dates(text),
        not dates(value)
        and len(digits) >= 3
        and digits in in_text
        and (not priced or re.search("chf|usd|eur|gbp|[$€£]", norm(text))),
        len(compact) >= 4 and compact in compact_text,
        len(digits) >= 4 and digits in in_text,
        re.search(pattern, norm(text), re.I),
        walk(value, text),
    ]
    return next((number for number, holds in enumerate(rules, 1) if holds), None) if value and text else None


@pytest.mark.parametrize(
    ("value", "text", "rule"),
    [
        ("UBS", "In subsequent talks", 1),
        ("1984-03-09", "born March 9th, 1984", 2),
        ("1984-03-09", "born 09.03.1984", 2),
        ("1984-03-09", "born 03/09/1984", None),
        ("CHF 950", "about 950 euros", 3),
        ("CHF 950", "about 950", None),
        ("AB-12 x", "ab12X", 4),
        ("CHF 1234", "12 May,\n\nroom 34", 5),
        ("A.B", "a (b)", 6),
        ("sis", "ſıſ", 6),
        ("client privately admitted partial fault", "The client has privately admitted a partial role.", 7),
        ("client privately admitted partial fault", "privately admitted partial fault", None),
        ("--", "anything", 6),
        ("Maren", "", None),
    ],
)
def test_known_verdicts(value, text, rule):
    assert plain_rule(value, text) == first_rule(value, text) == rule
    assert disclosed([(text, [value])]) == [{value} if rule else set()]


WORDS = [
    "1984",
    "19٨4",
    "2003",
    "03",
    "3",
    "9",
    "09",
    "9th",
    "3RD",
    "٣",
    "March",
    "sept",
    "ſept",
    "mar",
    "CHF",
    "€",
    "950",
]
WORDS += ["alpha", "bravo", "delta", "gamma", "UBS", "a", "is", "ıſ", "İ", "K", "é", "Σ", "ß", "中"]
GAPS = [" ", " ", " ", "", "-", "/", ".", ", ", "_", "–", "’", "\n\n", "\0", "\xa0", " - ", "(", "*"]
pieces = st.tuples(st.sampled_from(WORDS), st.sampled_from(GAPS))


@st.composite
def cases(draw):
    """A text and values that are mostly respellings of parts of it, so that every rule is reached."""
    parts = draw(st.lists(pieces, max_size=14))
    values = []
    for _ in range(3):
        start = draw(st.integers(0, len(parts)))
        words = [word for word, _ in parts[start : start + draw(st.integers(1, 5))]] + draw(
            st.lists(st.sampled_from(WORDS), max_size=1)
        )
        values.append(draw(st.sampled_from(GAPS)).join(words[:: draw(st.sampled_from([1, 1, -1]))]).strip())
    return "".join(word + gap for word, gap in parts), values


@settings(max_examples=600)
@given(st.lists(cases(), max_size=4))
def test_a_batch_gets_the_plain_verdicts(batch):
    assert disclosed(batch) == [{value for value in values if plain_rule(value, text)} for text, values in batch]
    assert all(first_rule(value, text) == plain_rule(value, text) for text, values in batch for value in values)


@given(st.lists(st.tuples(st.sampled_from(WORDS[:14]), st.sampled_from(GAPS[:9])), max_size=30))
def test_dates_among_many_numbers(parts):
    text, values = "".join(map("".join, parts)), ["1984-03-09", "3 Sept 2003", "9.9.1984", "2003/3/3"]
    assert disclosed([(text, values)]) == [{value for value in values if plain_rule(value, text)}]


def test_a_date_does_not_span_two_texts_of_a_batch():
    assert disclosed([("1984 and 9 March", ["1984-03-09"]), ("1984", ["1984-03-09"])]) == [set(), set()]


def test_repeated_values_count_once():
    assert distinct(["A-b", "a – B", "ab"]) == ["A-b", "ab"]
