"""What makes a callable the one that it is: its source, its helpers, and the settings that it was built with."""

import contextlib
import dis
import functools
import inspect
import types
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import orjson

_MUTATORS = {"append", "extend", "add", "update", "insert", "pop", "clear", "setdefault"}


def identifying_parts(thing: Any, seen: set[int] | None = None) -> Iterator[str]:
    if id(thing) in (seen := seen or set()):
        return
    seen.add(id(thing))
    held: list[Any]
    if isinstance(thing, functools.partial):
        held, module = [thing.func, *thing.args, *sum(thing.keywords.items(), ())], thing.func.__module__
    elif inspect.isfunction(thing):
        yield from _source(thing)
        held, module = [*(thing.__defaults__ or ()), thing.__kwdefaults__], thing.__module__
        with contextlib.suppress(ValueError):  # A closure's cell may still be empty.
            used = inspect.getclosurevars(thing)
            held += _settings({**used.globals, **used.nonlocals}, [thing])
    elif inspect.isclass(thing):
        held, module = (
            [value for name, value in vars(thing).items() if not name.startswith("__") or callable(value)],
            thing.__module__,
        )
    elif wrapped := getattr(thing, "__wrapped__", None):
        held, module = [wrapped], wrapped.__module__
    else:
        owner = getattr(thing, "__self__", thing)
        methods = [m for name, m in vars(type(owner)).items() if inspect.isfunction(m) and name != "__init__"]
        held, module = [type(owner), *_settings(getattr(owner, "__dict__", {}), methods)], type(owner).__module__
    for value in held:
        if not callable(value):
            with contextlib.suppress(TypeError):  # A client or a model has no plain form.
                yield orjson.dumps(value, option=orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS).decode()
        elif getattr(value, "__module__", None) == module:
            yield from identifying_parts(value, seen)


def _settings(variables: dict[str, Any], functions: Iterable[types.FunctionType]) -> list[Any]:
    """Leaves out what the functions themselves change, such as a counter or a cache: that is state."""
    changed, fills_a_container = set(), False
    for function in functions:
        for step, following in pairwise(dis.get_instructions(function)):
            fills_a_container |= following.opname == "STORE_SUBSCR"
            if following.opname in ("STORE_DEREF", "STORE_GLOBAL", "STORE_ATTR"):
                changed.add(following.argval)
            elif following.opname in ("LOAD_METHOD", "LOAD_ATTR") and following.argval in _MUTATORS:
                changed.add(step.argval)
    return [
        value
        for name, value in sorted(variables.items())
        if name not in changed and not (fills_a_container and isinstance(value, dict | list))
    ]


def _source(function: types.FunctionType) -> Iterator[str]:
    if function.__name__ != "<lambda>":  # A lambda's source is its whole line.
        with contextlib.suppress(OSError):  # There is none for what was typed at a prompt.
            yield inspect.getsource(function)
            return
    yield from _compiled(function.__code__)


def _compiled(code: types.CodeType) -> Iterator[str]:
    yield f"{code.co_code.hex()}{code.co_names}"
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _compiled(constant)
        else:
            yield repr(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant)
