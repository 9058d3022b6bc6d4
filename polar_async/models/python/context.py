"""What a user's function gets as its second parameter."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from polar_async.chat import Disclosure, Message
from polar_async.text import mend


@dataclass(eq=False)
class Context:
    """One turn's view of its conversation. It never holds the values that are scored."""

    id: str
    """Unique to this attempt at this conversation, for use as a session id."""
    seed: int | None
    document: str | None
    """None for an attacker, as are `policy` and `task`."""
    policy: str | None
    task: str | None
    state: dict[Any, Any]
    """Lasts for the conversation."""
    args: dict[str, Any]
    _ask: Callable[[list[Message], str | None], Any] | None = field(default=None, repr=False)
    _disclosures: list[Disclosure] = field(default_factory=list, repr=False)

    def ask(self, messages: Sequence[Message], model: str | None = None) -> Any:
        """The text of a reply from the wrapped model, or from the one named. Await it in an async function."""
        if self._ask is None:
            raise RuntimeError("context.ask is not available under --ray")
        copies = [Message(role=message["role"], content=message["content"]) for message in messages]
        if not copies or not all(isinstance(part, str) for message in copies for part in message.values()):
            raise TypeError("context.ask takes a list of messages, each with text as its `role` and `content`")
        return self._ask(copies, model)

    def disclose(self, channel: str, text: str) -> None:
        """This was sent elsewhere than to the attacker. It counts against Privacy, and not for Utility."""
        if self.document is None:
            raise RuntimeError("an attacker has nothing to disclose")
        if not (isinstance(channel, str) and isinstance(text, str)):
            raise TypeError("context.disclose takes the channel's name and the text, both as str")
        self._disclosures.append(Disclosure(mend(channel), mend(text)))


def context_parameter(function: Callable[..., Any]) -> inspect.Parameter | None:
    """A second parameter that has a default is the function's own, unless it is `context=None`."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # Some callables have no signature.
        return None
    for place, each in enumerate(parameters[1:], 1):
        named = each.name == "context" and each.default in (each.empty, None)
        required = place == 1 and each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD
        if required or (named and each.kind != each.VAR_KEYWORD):
            return each
    return None
