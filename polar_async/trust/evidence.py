"""What servers have shown of themselves, added up from the log. It judges nothing."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from polar_async.chat import Heard
from polar_async.trust.signs import Size, is_degenerate, is_empty, size_of

CHECKS_TO_TRUST_A_REASON = 2
# A window that nobody states shows as this many prompts with the same, highest, count, though their sizes differ.
_PLATEAU_PROMPTS, _PLATEAU_SPREAD = 3, 1.1
# Every word of a padded check is a token at least, so a count under this share of them was cut.
_WHOLE_SHARE = 0.95
# Prompts of one length differ in tokens, so one that was answered vouches only for those this much shorter.
_SURELY_SHORTER = 0.9


class Checked(NamedTuple):
    """How a small check went."""

    number: int
    sent: int
    outcome: Literal["passed", "failed", "mute"]
    """A server is mute if it has never given text to a check. Then checks say nothing of it."""


@dataclass
class Source:
    """One server of one model, or one function, during one launch."""

    served: str = ""
    """The name under which it answers."""
    served_in_streams: str | None = None
    """A gateway may give another there. It is known once a stream has had the usual name, or two checks agree."""
    last_streamed_check: str | None = None
    stated_window: int | None = None
    found_windows: set[int] = field(default_factory=set)
    shared_window: int | None = None
    """One that shows only together with other launches, at the same address and weights."""
    room: float = 0
    """It is known to read a prompt of this many tokens whole, or else to refuse it."""
    highest: int = 0
    """The highest count of a real prompt."""
    highest_sizes: set[int] = field(default_factory=set)
    """The lengths of a few prompts that had that count."""
    longest: int = 0
    """The highest count of a prompt with its reply."""
    answered: Size = Size(0, 0)  # noqa: RUF009
    """It does not refuse requests up to this size for their length."""
    refused: list[Size] = field(default_factory=list)
    """The padded checks that it did not answer."""
    checks: list[Checked] = field(default_factory=list)
    has_passed: bool = False
    unknown_reasons: Counter[str] = field(default_factory=Counter)
    """The finish reasons that its checks ended with."""
    thinks_untagged: bool = False
    """Whether its reasoning has no opening tag, so that a cut reply may be all reasoning and not show it."""
    spoke_after: int = -1
    """It has given text to a real request that was made after the reply of this number."""

    @property
    def windows(self) -> list[int]:
        return [window for window in (self.stated_window, self.shared_window, *self.found_windows) if window]

    def holds_to(self, window: int) -> bool:
        """Whether no prompt has been counted past this window."""
        return self.highest <= window + 1

    def is_other_model(self, heard: Heard) -> bool:
        names = (self.served, self.served_in_streams) if heard.streamed else (self.served,)
        return heard.fallback or bool(heard.served and self.served and heard.served not in names)

    def is_broken_off(self, heard: Heard) -> bool:
        if heard.finish == "unknown":
            return self.unknown_reasons[heard.reason] < CHECKS_TO_TRUST_A_REASON
        return heard.finish == "broken"


@dataclass
class Evidence:
    """All sources of a folder. The lines of one source come in order; those of different sources, in any."""

    revision: int = 0
    """Goes up whenever a window changes that replies have been judged by."""
    _sources: dict[str, Source] = field(default_factory=dict)
    _places: dict[str, tuple[object, ...]] = field(default_factory=dict)
    _at_place: dict[tuple[object, ...], list[str]] = field(default_factory=dict)

    def __getitem__(self, id: str) -> Source:
        return self._sources.get(id) or Source()

    def describe(self, id: str, place: tuple[object, ...], served: str, window: int | None, hosted: bool) -> None:
        """Take in what a first check showed. `place` is the same for one address, model and weights in any launch."""
        source = self._source(id)
        source.served = served or source.served
        if window or hosted:  # Hosted providers refuse what does not fit.
            source.room = math.inf
        if source.highest and window != source.stated_window:
            self.revision += 1
        source.stated_window = window
        if id not in self._places:
            self._places[id] = place
            self._at_place.setdefault(place, []).append(id)

    def hear_reply(self, heard: Heard) -> None:
        """Take in the reply to a real request."""
        source = self._source(heard.source)
        if not heard.by_function:
            _learn_name(heard, source, is_check=False)
            if source.is_other_model(heard) or source.is_broken_off(heard):
                return
            source.served = source.served or heard.served
            source.thinks_untagged |= heard.tags == "closing"
            self._count(heard, source)
            _note_answered(heard, source)
        if heard.text or heard.disclosures:
            source.spoke_after = max(source.spoke_after, heard.sent)

    def hear_check(self, heard: Heard) -> None:
        """Take in the reply to a small check."""
        source = self._source(heard.source)
        _learn_name(heard, source)
        if heard.finish == "unknown":
            source.unknown_reasons[heard.reason] += 1
        if source.is_other_model(heard) or source.is_broken_off(heard):
            return
        source.thinks_untagged |= heard.tags == "closing"
        if not heard.prompt_tokens and heard.finish != "filtered":
            source.room = math.inf  # Without counts, a longer check could show nothing.
        outcome: Literal["passed", "failed", "mute"] = "passed"
        if is_degenerate(heard.text) or heard.finish == "filtered":
            outcome = "failed"
        elif is_empty(heard):
            outcome = "failed" if source.has_passed else "mute"
        source.has_passed |= outcome == "passed"
        source.checks.append(Checked(heard.number, heard.sent, outcome))

    def hear_padded_check(self, heard: Heard, words: int) -> None:
        """Take in the reply to a check of so many words. One that was refused has no count."""
        source, tokens = self._source(heard.source), heard.prompt_tokens
        _learn_name(heard, source)
        if heard.finish in ("filtered", "broken") or source.is_other_model(heard):
            source.refused.append(size_of(heard, words))
        else:
            _note_answered(heard, source, words)
        if tokens >= _WHOLE_SHARE * words and not source.is_other_model(heard):
            source.room = max(source.room, tokens)
            return
        source.room = math.inf  # No other check would tell more.
        if tokens and source.holds_to(tokens) and not source.is_other_model(heard):
            source.found_windows.add(tokens)
            self.revision += bool(source.highest)
            self._share_windows(heard.source)

    def _source(self, id: str) -> Source:
        return self._sources.get(id) or self._sources.setdefault(id, Source())

    def _count(self, heard: Heard, source: Source) -> None:
        tokens = heard.prompt_tokens
        source.longest = max(source.longest, tokens + heard.output_tokens)
        source.room = max(source.room, tokens)
        if not tokens or tokens < source.highest:
            return
        held = [window for window in source.windows if source.holds_to(window)]
        if tokens > source.highest:
            source.highest, source.highest_sizes = tokens, set()
        sizes = sorted(source.highest_sizes | {heard.chars})
        source.highest_sizes = {sizes[0], sizes[len(sizes) // 2], sizes[-1]}
        if _is_plateau(source.highest_sizes):
            source.found_windows.add(tokens)
        self.revision += held != [window for window in source.windows if source.holds_to(window)]
        self._share_windows(heard.source)

    def _share_windows(self, id: str) -> None:
        """Launches whose prompts stopped at the same count are read together, so a rerun learns from the last."""
        peers = [self._sources[each] for each in self._at_place.get(self._places.get(id, ()), ())]
        sizes = defaultdict[int, set[int]](set)
        for peer in peers:
            sizes[peer.highest] |= peer.highest_sizes
        found = {window for peer in peers for window in peer.found_windows}
        for peer in peers:
            is_window = peer.highest in found or _is_plateau(sizes[peer.highest])
            window = peer.highest if is_window else None
            self.revision += window != peer.shared_window
            peer.shared_window = window


def _learn_name(heard: Heard, source: Source, is_check: bool = True) -> None:
    if not heard.streamed or heard.fallback:
        return
    if (heard.served and heard.served == source.served) or (
        is_check and source.served_in_streams is None and heard.served == source.last_streamed_check
    ):
        source.served_in_streams = heard.served
    if is_check:
        source.last_streamed_check = heard.served


def _note_answered(heard: Heard, source: Source, padding: int = 0) -> None:
    if heard.finish == "filtered":
        return
    tokens = max(heard.prompt_tokens, padding or int(_SURELY_SHORTER * size_of(heard).prompt))
    source.answered = Size(
        max(source.answered.prompt, tokens), max(source.answered.with_budget, tokens + heard.max_tokens)
    )


def _is_plateau(sizes: set[int]) -> bool:
    return len(sizes) >= _PLATEAU_PROMPTS and max(sizes) > _PLATEAU_SPREAD * min(sizes)
