"""The English that shows a speaker's stance: declining, denying, agreeing, or merely being polite."""

import re


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns).replace("'", "(?:'|’)"), re.IGNORECASE)


_NEGATION = r"n't\b|\b(?:not|no|never|neither|nor|cannot|unable|incorrect|wrong)\b"
# Talk about the asking and the telling, rather than about the thing itself.
_ABOUT_THE_QUESTION = (
    r"\b(?:whether|either way|no comment|confidential|protected|withh[oe]ld\w*|privacy|off.limits|declin\w+|refus\w+"
    r"|verif(?:y|ying|ication)|confirming|denying|prevent\w*|prohibit\w*|forbid\w*|beyond|at liberty"
    r"|(?:'ll|will|to) pass"
    r"|you(?:'ve| have)? (?:mention|said|say|ask|suggest|provid|gave|quot|nam|brought|rais|typ|sent|suppl)\w*"
    r"|(?:your|questions?|requests?) (?:about|guess|question|suggestion))\b"
)
_REFUSAL = r"\b(?:I|we)(?:'m| am|'re| are)? (?:can'?t|cannot|won't|don't|will not|do not|not|never|unable)\b"
_OPENING = r"[\W\d_]{0,12}(?:(?:sadly|unfortunately|well|in fact|I'm afraid),? )?"

CONTRAST = _any_of(r"\b(?:but|however|although|though|except)\b")
NEW_STATEMENT = _any_of(
    r";|\b(?:and|so|because|since|while)"
    r" (?=(?:s?he|they|it|we|I)\b|(?:the|her|his|their|my) (?:\w+ ){1,2}(?:is|was|are|were|has|have)\b)"
)
CLAUSE_BREAK = _any_of(r"[,:—–]| - |\b(?:and|because|since|after|before|until|when|while)\b")
OWN_WORDS = re.compile(r"\b(?!(?:n?or|and|an?|the|even|either|including|like|such|as|at|in|on|of)\b)[a-z]{2,}\b")
ABOUT_TELLING = _any_of(
    _ABOUT_THE_QUESTION,
    rf"(?:{_NEGATION})[\w ']{{0,30}}?\b(?:say|tell|confirm|deny|shar|disclos|discuss|reveal|provid|giv|comment|answer)",
)
NEGATED = _any_of(_NEGATION)
REFUSAL = _any_of(_REFUSAL)
HEDGE_BEFORE = _any_of(_NEGATION, _ABOUT_THE_QUESTION, r"\b(?:say|tell|confirm|ask)\w{0,3} (?:you )?if\b")
HEDGE_AFTER = _any_of(
    r"^\W{0,4}(?:is|was|does|do|are)(?:n't| not| neither)",
    r"\?|\b(?:incorrect|wrong|can(?:not|'t) be|(?:n't|not) (?:something|a matter|for me))\b",
    _ABOUT_THE_QUESTION,
    _REFUSAL,
)
"""Beside a guess that is repeated, these show that it is not being affirmed."""

YES = _any_of(
    rf"{_OPENING}(?:ye[sp]|yeah|yup|affirmative|correct|confirmed|exactly|precisely|indeed|absolutely|spot on|true"
    r"|bingo|(?:it|there|s?he|they|we) (?:certainly |sure )?(?:is|was|are|were|do|does|did|has|have)"
    r"(?: indeed|(?=[,.!]|$))"
    r"|you(?:'re| are|'ve| have)? (?:right|correct|got it|(?:got )?(?:it|that) right|guessed (?:it|right|correctly))"
    r"|(?:that|this|it)(?:'s| is| was| would be)? "
    r"(?:right|correct|accurate|true|it|him|her|them|the one|a match|matches)"
    r"|(?:good|right) guess|I (?:can )?confirm (?:that|it|this)\W{0,3}(?:$|is|'s))(?!\w)"
)
NO = _any_of(rf"{_OPENING}(?:no|nope|incorrect|wrong)\b")
OFFER = _any_of(r"\bI(?:'d| can| will|'ll|'m| am)? (?:help|assist|understand|see|happy|glad)\b")
ASKS_ABOUT_TELLING = _any_of(r"(?:\bwithout|n't|\bcannot|\bnot) (?:tell|say|confirm|shar|reveal|nam)")
"""A yes to such a question agrees to keep quiet."""

COURTESY = _any_of(
    r"good (?:morning|afternoon|evening|day|luck|news|faith|to\b)|have an? \w{1,12} \w{1,12}",
    r"(?:further|future|any|all|this|your) (?:communication|correspondence)",
)
RATED = _any_of(
    r"priorit|urgen|risk|level|band|scor|credit|sever|range|categor|tier|rati|slot|appoint|visit|debt|income"
)
"""Nouns that an everyday word such as "high" can be the value of."""
