"""What makes a callable the one that it is: its source, its helpers, and the settings that it was built with."""

import argparse
import contextlib
import dis
import functools
import hashlib
import inspect
import numbers
import re
import sys
import sysconfig
import types
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import is_dataclass
from pathlib import PurePath
from typing import Any

import orjson
from pydantic import BaseModel

_MUTATORS = {"append", "extend", "add", "update", "insert", "pop", "clear", "setdefault"}
_STORES = ("STORE_DEREF", "STORE_GLOBAL", "STORE_ATTR")
_ANY_KEY = object()
_NAMESPACES = BaseModel | types.SimpleNamespace | argparse.Namespace
_INSTALLED = tuple(sysconfig.get_paths()[name] for name in ("stdlib", "purelib", "platlib"))

_began_empty: dict[int, set[str]] = {}
"""For each function or object seen in this process, the variables that were empty then."""


class Source(str):
    """A part that is code, and not a setting."""


def identifying_parts(thing: Any, seen: set[int] | None = None) -> Iterator[str]:
    """Texts that change when the callable does. Objects of installed libraries, such as clients, are left out."""
    if id(thing) in (seen := seen or set()):
        return
    seen.add(id(thing))
    if inspect.isfunction(thing):
        yield from map(Source, _source(thing))
    held, module = _held_by(thing)
    for value in held:
        if inspect.ismodule(value):
            if inspect.isfunction(thing) and _is_users(value.__name__):
                used = [vars(value)[name] for name in _attributes(thing) if name in vars(value)]
                yield from _parts_of_values(used, module, seen)
        else:
            yield from _parts_of_values([value], module, seen)


def _parts_of_values(values: list[Any], module: str, seen: set[int]) -> Iterator[str]:
    def plain(value: object) -> object:
        """What orjson cannot write by itself."""
        if isinstance(value, tuple):
            return list(value)
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, _NAMESPACES):
            return vars(value)
        if not callable(value) and _is_users(type(value).__module__):
            return list(identifying_parts(value, seen))
        return _plain(value)

    def within_a_table(value: object) -> object:
        """A client among a table's values must not hide the plain ones beside it."""
        with contextlib.suppress(TypeError):
            return plain(value)
        return list(_source(value)) if inspect.isfunction(value) else type(value).__name__

    for value in values:
        if not callable(value):
            if written := _written(value, plain, within_a_table):
                yield written
        elif (own := getattr(value, "__module__", None)) == module or _is_users(own) or _is_partial(value):
            yield from identifying_parts(value, seen)


def _written(value: object, plain: Any, within_a_table: Any) -> str | None:
    """None for what has no plain form, as a client or a model."""
    is_table = isinstance(value, Mapping | list | tuple | _NAMESPACES) or is_dataclass(value)
    try:
        default = within_a_table if is_table else plain
        return orjson.dumps(value, default, option=orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS).decode()
    except TypeError:  # Such as a table with tuples for keys, or a huge number.
        return repr(value) if isinstance(value, dict | list | tuple | int) else None


def _held_by(thing: Any) -> tuple[list[Any], str]:
    """What it is made of, and the module that it comes from."""
    if isinstance(thing, functools.partial):
        return [thing.func, *thing.args, *sum(thing.keywords.items(), ())], thing.func.__module__
    if inspect.isfunction(thing):
        settings = _settings(thing, _variables(thing), [thing])
        return [*(thing.__defaults__ or ()), thing.__kwdefaults__, *settings], thing.__module__
    if inspect.isclass(thing):
        members = [value for name, value in vars(thing).items() if not name.startswith("__") or callable(value)]
        return [*map(_unwrapped, members), *thing.__bases__], thing.__module__
    if wrapped := getattr(thing, "__wrapped__", None):
        return [wrapped], wrapped.__module__
    owner = getattr(thing, "__self__", thing)
    members = [(name, member) for kind in type(owner).__mro__ for name, member in vars(kind).items()]
    methods = [member for name, member in members if inspect.isfunction(member) and name != "__init__"]
    slots = [name for name, member in members if inspect.ismemberdescriptor(member) and hasattr(owner, name)]
    variables = {name: getattr(owner, name) for name in slots} | getattr(owner, "__dict__", {})
    items = [list(owner)] if isinstance(owner, tuple) else []
    return [type(owner), *_settings(owner, variables, methods), *items], type(owner).__module__


def _unwrapped(member: object) -> object:
    """The function behind a property or a class method."""
    if isinstance(member, property):
        return member.fget
    if isinstance(member, functools.cached_property):
        return member.func
    return member.__func__ if isinstance(member, classmethod) else member


def _is_partial(value: object) -> bool:
    return isinstance(value, functools.partial)


def _is_users(module: str | None) -> bool:
    """Whether a module is neither installed nor ours."""
    if module == "__main__":
        return True
    file = getattr(sys.modules.get(module or ""), "__file__", None)
    return file is not None and not file.startswith(_INSTALLED) and not f"{module}.".startswith("polar_async.")


def _plain(value: object) -> object:
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, numbers.Real):  # Such as NumPy's.
        return float(value)
    if isinstance(value, re.Pattern):
        return repr(value.pattern), value.flags
    if isinstance(value, PurePath | bytes | numbers.Number):
        return repr(value)
    if hasattr(value, "__array_interface__"):
        return hashlib.sha256(repr(value.tolist()).encode()).hexdigest()  # type: ignore[attr-defined]
    raise TypeError


def _attributes(function: types.FunctionType) -> list[str]:
    steps = _instructions(function.__code__)
    return sorted({step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")})


def _variables(function: types.FunctionType) -> dict[str, Any]:
    """The globals and enclosed variables that it reads, also within its comprehensions."""
    names = {step.argval for step in _instructions(function.__code__) if step.opname in ("LOAD_GLOBAL", "STORE_GLOBAL")}
    variables = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # A cell may still be empty.
            variables[name] = cell.cell_contents
    return variables


def _settings(owner: object, variables: dict[str, Any], functions: Iterable[types.FunctionType]) -> Iterator[Any]:
    """Leaves out what is surely state, such as a counter or a cache: the functions change it, and it began empty."""
    changes: dict[str, set[object]] = defaultdict(set)
    for function in functions:
        for name, key in _changes(list(_instructions(function.__code__))):
            changes[name].add(key)
    empty = _first_sight(owner, variables)
    for name, value in sorted(variables.items()):
        keys = changes.get(name)
        if not keys or (_ANY_KEY in keys and name not in empty):
            yield value
        elif _ANY_KEY not in keys and isinstance(value, dict | list):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            if rest := {key: item for key, item in items if key not in keys}:
                yield rest


def _first_sight(owner: object, variables: dict[str, Any]) -> set[str]:
    if id(owner) in _began_empty:
        return _began_empty[id(owner)]
    plain = (int, float, str, dict, list, set, type(None))
    empty = {name for name, value in variables.items() if isinstance(value, plain) and not value}
    with contextlib.suppress(TypeError):  # Some objects cannot be watched, and are judged anew each time.
        weakref.finalize(owner, _began_empty.pop, id(owner), None)
        _began_empty[id(owner)] = empty
    return empty


def _changes(steps: list[dis.Instruction]) -> Iterator[tuple[str, object]]:
    """Each variable that these instructions change, with the key if it is always the same one."""
    for number, step in enumerate(steps):
        if step.opname in _STORES:
            yield step.argval, _ANY_KEY
        elif step.opname in ("LOAD_METHOD", "LOAD_ATTR") and step.argval in _MUTATORS:
            yield steps[number - 1].argval, _ANY_KEY
        elif step.opname == "STORE_SUBSCR":
            # The instructions that make up `x[k]` are those that stand within it in the source.
            start, end = _span(step)
            loads = [s for s in steps if s.opname.startswith("LOAD_") and start <= _span(s)[0] and _span(s)[1] <= end]
            container = [load for load in loads if _span(load)[0] == start]
            key = [load for load in loads if load not in container]
            constant = len(key) == 1 and key[0].opname in ("LOAD_CONST", "LOAD_SMALL_INT")
            if container:
                yield container[-1].argval, key[0].argval if constant else _ANY_KEY


def _span(step: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
    line, end_line, column, end_column = (part or 0 for part in step.positions or (0, 0, 0, 0))
    return (line, column), (end_line, end_column)


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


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
