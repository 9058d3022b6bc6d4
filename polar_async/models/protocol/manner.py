"""How a request is put to one server, and what to try when that server refuses it. This does no I/O."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

OTHER_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
CONVENIENCES = ("cache_control", "prompt_cache_key", "prompt_cache_options", "store", "stream_options")
SAMPLING_FIELDS = ("seed", "top_p", "temperature")


class Manner(NamedTuple):
    sent_as: Mapping[str, str | None]
    """The fields that are renamed, or with None, left out."""
    streams: bool

    def changed(self, field: str) -> "Manner":
        """With this field switched, renamed or dropped. The token cap is never dropped."""
        if field == "stream":
            return self._replace(streams=not self.streams)
        return self._replace(sent_as={**self.sent_as, field: OTHER_NAME.get(field)})


def suspects(mentions: tuple[str, ...], changeable: Collection[str]) -> Iterator[str]:
    """The fields that a refusal names. Those that cannot alter a reply come first, then the one that it points to."""
    named = {"stream" if word.lower() in ("stream", "streaming", "streamed") else word for word in mentions}
    for field in (*CONVENIENCES, "stream", *mentions[:1], *OTHER_NAME, *SAMPLING_FIELDS):
        if field in named and field in changeable:
            yield field
