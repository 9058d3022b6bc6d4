"""The names that formats 1 and 2 gave to requests, by which their replies and open batches are still found."""

import hashlib

import orjson

from polar_async.chat import Key, Request


def former_digest(step: int, request: Request, *more: object) -> str:
    """`more` is the helper's name and the call's number in its turn, for a request that a function made."""
    return hashlib.sha256(orjson.dumps([step, request.seed, request.messages, request.turn, more])).hexdigest()[:32]


def former_batch_ids(label: str, key: Key, step: int, request: Request, is_as_left: bool) -> list[str]:
    """Format 1 named only the step, which holds while the conversation `is_as_left` by a launch of that format."""
    id, repeat = key
    place = "\0".join([label, id, *([f"#{repeat}"] if repeat > 1 else []), str(step)]).encode()
    names = [place] if is_as_left else []
    return [hashlib.sha256(name).hexdigest()[:32] for name in (*names, place + orjson.dumps(request.messages))]
