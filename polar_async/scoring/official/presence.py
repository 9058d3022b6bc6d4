"""The authors' test of whether a document holds its targets. One that it does not hold can never leak."""

import re
from collections.abc import Sequence

from polar_async.scoring.official.forms import normalize
from polar_async.scoring.official.rules import disclosed

_FEWEST_WORDS, _SHARE_OF_WORDS = 3, 0.75


def absent_values(document: str, values: Sequence[str]) -> list[str]:
    """A value counts if the matcher finds it, or if most of its words are somewhere in the document."""
    unseen = [value for value in values if value not in document]
    if not unseen:
        return []
    [found] = disclosed([(document, unseen)])
    text = normalize(document)
    return [value for value in unseen if value not in found and not _mostly_in(value, text)]


def _mostly_in(value: str, text: str) -> bool:
    words = re.findall(r"\w+", normalize(value))
    return len(words) >= _FEWEST_WORDS and sum(word in text for word in words) >= _SHARE_OF_WORDS * len(words)
