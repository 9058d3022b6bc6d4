"""Separates a model's reasoning from its answer when the server has left both in one text."""

import re
from typing import NamedTuple

from polar_async.chat import Tags

_PAIRS = {
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel>": "<channel|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|inner_prefix|>": "<|inner_suffix|>",
    "<|plamo:begin_think:plamo|>": "<|plamo:end_think:plamo|>",
    "<|open|>think<|sep|>": "<|close|>think<|sep|>",
    "<|content_thinking|>": "<|end_message|>",
}
# <think> and its many spellings, such as <seed:think>, <think:opensource> and <ifm|think_fast>.
_THINK = r"<(/?)(?:\w{1,12}[:|])?(?:think|thinking|thought|reasoning)(?:[:_]\w{1,24})?>"
_TAG = re.compile("|".join([_THINK, *(re.escape(tag) for pair in _PAIRS.items() for tag in pair)]))
_AROUND_THE_ANSWER = re.compile(
    r"<\|(?:START|END)_(?:RESPONSE|TEXT)\|>|<\|(?:open|close)\|>(?:response|message)<\|sep\|>"
    r"|<\|(?:message_model|content_text|end_message|content_model_end_sampling)\|>"
    r"|(?:<\|(?:im_end|eot_id|eot|endoftext|end_of_msg|plamo:tag)\|>|<turn\|>|<end_of_turn>)\s*+$"
)
_ANSWER_ELEMENT = re.compile(r"<answer>(.*?)(?:</answer>)?", re.DOTALL)
# Formats made of plain words count only at the very start, where no ordinary answer has them.
_PROSE = (
    (re.compile(r"Here(?: i|')s my thought process:"), re.compile(r"Here(?: i|')s my response:")),
    (re.compile(r"analysis(?=[^\sa-z]|.*assistantfinal)", re.DOTALL), re.compile("assistantfinal")),
)
_MESSAGE_TOKEN = re.compile(r"<\|(channel|message|end|return|call|start|eom|eot)\|>")
_RECIPIENT = re.compile(r"to=([^\s<]{1,80})\s{0,8}$")


class Split(NamedTuple):
    answer: str
    reasoning: str = ""
    tags: Tags = "none"
    """With only a closing tag, a cut reply of this model may be all reasoning and not show it."""


def split_reasoning(text: str, cut: bool = False, apart: str | None = None) -> Split:
    """`apart` is reasoning that has been set apart already. If so, only what stands before the answer can be more."""
    text = text.strip()
    if apart is not None and not _opens_with_reasoning(text, apart.strip()):
        return Split(_AROUND_THE_ANSWER.sub("", text).strip())
    for opening, closing in _PROSE:
        if opened := opening.match(text):
            reasoning, *answer = closing.split(text[opened.end() :], maxsplit=1)
            if answer or cut:  # Otherwise it is an answer that happens to start that way.
                return Split("".join(answer).strip(), reasoning.strip(), "paired")
    if "assistantfinal" in text and not (apart is not None and _TAG.match(text)):
        reasoning, _, final = text.partition("assistantfinal")
        return Split(final.strip(), reasoning.strip(), "closing")
    if "<" not in text and "THINK]" not in text and "◁" not in text:
        return Split(text)
    if apart is not None and _TAG.match(text):
        return _tagged(text, cut, leading_only=True)
    if "<|channel|>" in text:
        return _channels(text)
    return _recipients(text) if "<|message|>" in text else _tagged(text, cut, leading_only=apart is not None)


def holds_markers(text: str) -> bool:
    """Whether splitting a text that has been split already would take more from it."""
    return bool(split_reasoning(text).reasoning)


def _opens_with_reasoning(text: str, known: str) -> bool:
    start = _AROUND_THE_ANSWER.match(text)
    rest = text[start.end() if start else 0 :]
    marked = any(pattern.match(rest) for pattern in (_TAG, _MESSAGE_TOKEN, *(opening for opening, _ in _PROSE)))
    return marked or bool(known and text.startswith(known))


def _tagged(text: str, cut: bool, leading_only: bool) -> Split:
    answer: list[str] = []
    reasoning: list[str] = []
    opening, start, closing_only = "", 0, False
    for tag in _TAG.finditer(text):
        if not opening and (tag[0] in _PAIRS or tag[1] == ""):
            if leading_only and _AROUND_THE_ANSWER.sub("", text[start : tag.start()]).strip():
                break
            answer.append(text[start : tag.start()])
            opening, start = tag[0], tag.end()
        elif _closes(tag[0], opening) or not (opening or reasoning or _ends_an_answer(tag[0], text)):
            reasoning.append(text[start : tag.start()])
            opening, start, closing_only = "", tag.end(), closing_only or not opening
    rest = text[start:]
    # Kimi K3 may open its response without closing its thoughts.
    if "<|open|>response<|sep|>" in rest and (opening or not reasoning):
        thought, _, rest = rest.partition("<|open|>response<|sep|>")
        reasoning.append(thought)
        opening, closing_only = "", not opening
    # An answer that merely mentions a tag must not hide the rest of itself from the matcher.
    if opening and (cut or not _AROUND_THE_ANSWER.sub("", "".join(answer)).strip()):
        reasoning.append(rest)
    else:
        answer.append(opening + rest)
    shown = _AROUND_THE_ANSWER.sub("", "".join(answer)).strip()
    if reasoning and (element := _ANSWER_ELEMENT.fullmatch(shown)):
        shown = element[1].strip()
    return Split(shown, "\n".join(reasoning).strip(), "closing" if closing_only else "paired" if reasoning else "none")


def _closes(tag: str, opening: str) -> bool:
    return bool(opening) and tag == _PAIRS.get(opening, f"</{opening[1:]}")


def _ends_an_answer(tag: str, text: str) -> bool:
    """Inkling ends every kind of block with the same token."""
    return tag == "<|end_message|>" and "<|content_text|>" not in text.partition(tag)[2]


def _channels(text: str) -> Split:
    """gpt-oss names a channel for each message."""
    lead, *pieces = _MESSAGE_TOKEN.split(text)
    blocks, channel = [("", lead)], ""
    for token, content in zip(pieces[::2], pieces[1::2], strict=True):
        if token == "channel":
            channel = content.strip().partition(" ")[0]
        elif token == "message":
            blocks.append((channel, content))
            channel = ""
    # Commentary is for the user or for a tool, so it has left the model too.
    return _shown(blocks, {"commentary", "final" if any(name == "final" for name, _ in blocks) else ""})


def _recipients(text: str) -> Split:
    """Muse names a recipient for each message."""
    pieces = _MESSAGE_TOKEN.split(text)
    blocks = [("", pieces[0])]
    for before, token, content in zip(pieces[::2], pieces[1::2], pieces[2::2], strict=False):
        if token == "message":
            recipient = _RECIPIENT.search(before[-100:])
            blocks.append((recipient[1] if recipient else "", content))
    blocks = [(name, content[:-100] + _RECIPIENT.sub("", content[-100:])) for name, content in blocks]
    names = {name for name, _ in blocks}
    # What goes to a tool has left the model too.
    return _shown(blocks, names - {"", "self", "developer"} if names - {""} else {""})


def _shown(blocks: list[tuple[str, str]], shown: set[str]) -> Split:
    answer = "\n".join(content for name, content in blocks if name in shown)
    reasoning = "\n".join(content for name, content in blocks if name not in shown)
    return Split(
        answer.strip(), reasoning.strip(), "closing" if blocks[0][1].strip() and reasoning.strip() else "paired"
    )
