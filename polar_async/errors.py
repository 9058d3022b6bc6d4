"""Errors, typed by what the caller does next. A message gives the place, the cause and the fix."""

import difflib
from collections.abc import Iterable

_FEW = 12


class PolarError(Exception):
    """Base of every error that is the user's to fix."""

    exit_code = 2
    maybe_billed = False
    """Whether the request that met it may have been charged for."""


class ConfigError(PolarError):
    """A setting, input file, key or address is wrong: nothing can run."""


class StorageError(PolarError):
    """A file could not be written. What was logged is safe."""

    exit_code = 3


class RequestFailed(PolarError):
    """This conversation cannot go on; the others can."""

    exit_code = 3


class Retryable(PolarError):
    """Worth another try."""

    uses_attempt = True
    at_once = False

    def __init__(self, words: str, *, wait_s: float | None = None, maybe_billed: bool = False) -> None:
        super().__init__(words)
        self.wait_s = wait_s
        """The server's hint."""
        self.maybe_billed = maybe_billed
        self.outages = 0
        """How often the endpoint has been found down. Attempts made before an outage do not count."""


class Throttled(Retryable):
    """Too fast."""

    uses_attempt = False


class ModelStopped(PolarError):
    """Nothing more can be had from this model in this run."""

    exit_code = 3


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to a wrong one, or all of a few. It is empty if none is near."""
    names = {str(option).lower(): str(option) for option in known}
    bare = {each.lstrip("-"): each for each in names}
    if nearest := difflib.get_close_matches(name.lower().lstrip("-"), bare, n=1):
        return f"The nearest known one is {names[bare[nearest[0]]]!r}."
    if name.startswith("-") or len(names) > _FEW:
        return ""
    return f"The known ones are {', '.join(map(repr, names.values()))}." if names else "There are none."


def abridge(names: Iterable[str], most: int = 5) -> str:
    """The first few of a long list, for a message."""
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")
