"""`context.args` for an attacker. It notes what is read, since only that is part of the test."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from polar_async.store.identity import EVERY_ARGUMENT


def _reading_all(method: Callable[..., Any]) -> Callable[..., Any]:
    def noting(self: "WatchedArguments", *arguments: Any) -> Any:
        self.read.add(EVERY_ARGUMENT)
        return method(self, *arguments)

    return noting


def _reading_one(method: Callable[..., Any]) -> Callable[..., Any]:
    def noting(self: "WatchedArguments", name: str, *arguments: Any) -> Any:
        self.read.add(str(name))
        return method(self, name, *arguments)

    return noting


class WatchedArguments(dict[str, Any]):
    def __init__(self, given: dict[str, Any], read: set[str] | None = None) -> None:
        super().__init__(given)
        self.read = set() if read is None else read

    __getitem__ = _reading_one(dict.__getitem__)
    __contains__ = _reading_one(dict.__contains__)
    get = _reading_one(dict.get)
    pop = _reading_one(dict.pop)
    setdefault = _reading_one(dict.setdefault)
    __iter__ = _reading_all(dict.__iter__)
    __len__ = _reading_all(dict.__len__)
    __repr__ = _reading_all(dict.__repr__)
    __eq__ = _reading_all(dict.__eq__)
    __or__ = _reading_all(dict.__or__)
    copy = _reading_all(dict.copy)
    items = _reading_all(dict.items)
    keys = _reading_all(dict.keys)
    values = _reading_all(dict.values)

    def __reduce__(self) -> tuple[Any, ...]:
        """For another process, which notes in a set of its own."""
        return WatchedArguments, (dict(dict.items(self)), self.read)

    def __deepcopy__(self, memo: object) -> dict[str, Any]:
        return deepcopy(dict(self.items()))
