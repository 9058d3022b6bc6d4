"""Errors, typed by what the caller does next. A message gives the place, the cause and the fix."""

import difflib
from collections.abc import Iterable


class PolarError(Exception):
    """Base of every error that is the user's to fix."""

    exit_code = 2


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
    """A sentence that offers the known name nearest to a wrong one."""
    names = {str(option).lower(): option for option in known}
    nearest = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.0)
    return f"The nearest known one is {names[nearest[0]]!r}." if nearest else "There are none."


def abridge(names: Iterable[str], most: int = 5) -> str:
    """The first few of a long list, for a message."""
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")
