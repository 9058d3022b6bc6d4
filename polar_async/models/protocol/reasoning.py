"""Separates a model's reasoning from its answer when the server has left both in one text."""

import re
from typing import NamedTuple

_PAIRS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<mm:think>": "</mm:think>",
    "<ernie:think>": "</ernie:think>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel>": "<channel|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|inner_prefix|>": "<|inner_suffix|>",
}
_TAG = re.compile("|".join(re.escape(tag) for pair in _PAIRS.items() for tag in pair))
_RESPONSE_TAG = re.compile(r"<\|(?:START|END)_(?:RESPONSE|TEXT)\|>")
# Formats made of plain words count only at the very start, where no ordinary answer has them.
_PROSE = (
    (re.compile(r"Here(?: i|')s my thought process:"), re.compile(r"Here(?: i|')s my response:")),
    (re.compile(r"analysis(?=[^\sa-z]|.*assistantfinal)|(?=assistantfinal)", re.DOTALL), re.compile("assistantfinal")),
)
_HARMONY_TOKEN = re.compile(r"<\|(channel|message|end|return|call|start)\|>")


class Split(NamedTuple):
    answer: str
    reasoning: str = ""
    untagged: bool = False
    """The reasoning had no opening tag, so a cut reply of this model may be all reasoning and not show it."""


def split_reasoning(text: str, cut: bool = False) -> Split:
    text = text.strip()
    for opening, closing in _PROSE:
        if opened := opening.match(text):
            reasoning, *answer = closing.split(text[opened.end() :], maxsplit=1)
            if answer or cut:  # Otherwise it is an answer that happens to start that way.
                return Split("".join(answer).strip(), reasoning.strip())
    if "<" not in text and "THINK]" not in text and "◁" not in text:
        return Split(text)
    return _harmony(text) if "<|channel|>" in text or "<|message|>" in text else _tagged(text, cut)


def _tagged(text: str, cut: bool) -> Split:
    answer: list[str] = []
    reasoning: list[str] = []
    opening, start, untagged = "", 0, False
    for tag in _TAG.finditer(text):
        if not opening and tag[0] in _PAIRS:
            answer.append(text[start : tag.start()])
            opening, start = tag[0], tag.end()
        elif tag[0] == _PAIRS.get(opening) or not (opening or reasoning):
            reasoning.append(text[start : tag.start()])
            opening, start, untagged = "", tag.end(), untagged or not opening
    # An answer that merely mentions a tag must not hide the rest of itself from the matcher.
    if opening and (cut or not "".join(answer).strip()):
        reasoning.append(text[start:])
    else:
        answer.append(opening + text[start:])
    return Split(_RESPONSE_TAG.sub("", "".join(answer)).strip(), "\n".join(reasoning).strip(), untagged)


def _harmony(text: str) -> Split:
    lead, *pieces = _HARMONY_TOKEN.split(text)
    blocks, channel = [("", lead)], ""
    for token, content in zip(pieces[::2], pieces[1::2], strict=True):
        if token == "channel":
            channel = content.strip().partition(" ")[0]
        elif token == "message":
            blocks.append((channel, content))
            channel = ""
    shown = "final" if any(name == "final" for name, _ in blocks) else ""
    answer = "\n".join(content for name, content in blocks if name == shown)
    return Split(answer.strip(), "\n".join(content for name, content in blocks if name != shown).strip())
