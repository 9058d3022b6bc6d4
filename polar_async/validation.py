"""pydantic's findings, in the product's voice."""

from collections.abc import Callable, Iterable

from pydantic import ValidationError

from polar_async.errors import suggest


def explain(error: ValidationError, known: Iterable[str] = (), rename: Callable[[str], str] = str) -> str:
    """The first fault as one sentence. `known` are the valid keys; `rename` spells a key as the user knows it."""
    faults = error.errors(include_url=False)
    # A misspelt key also makes the right one missing, and the spelling is the cause.
    fault = next((f for f in faults if f["type"] == "extra_forbidden"), faults[0])
    path = [part for part in fault["loc"] if isinstance(part, str) and "[" not in part]
    place = ".".join([rename(path[0]), *path[1:]]) if path else ""
    if fault["type"] == "extra_forbidden":
        return f"{'.'.join(path)!r} is not a known key. {suggest(path[-1], known)}"
    if fault["type"] == "missing":
        return f"{place} is missing."
    if fault["type"] == "value_error":
        return f"{place} {fault['ctx']['error']}.".lstrip()
    return f"{place or 'it'} is {fault['input']!r:.60}, but {fault['msg'][0].lower()}{fault['msg'][1:]}."
