"""A user's Python function: where it is, and a digest of its source, so that edited code never resumes old replies."""

import ast
import hashlib
import re
import secrets
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from polar_async.errors import ConfigError, suggest
from polar_async.files import read_text
from polar_async.models.protocol.providers import Route
from polar_async.models.python.identity import Source, identifying_parts
from polar_async.models.python.imports import import_file


@dataclass(frozen=True)
class Code:
    name: str
    id: str
    digest: str
    function: Callable[..., Any] | None = None
    """Set if it was passed as an object. A file is not run until `load`, since it may hold a whole model."""
    path: Path | None = None
    sources: dict[str, str] = field(default_factory=dict)
    """The file and the modules beside it that it imports, by their paths from its folder."""
    wraps: Route | None = None
    """The model that an --agent stands in for."""
    scope: str = ""
    """Each launch imports the file anew, since it may read data as it is imported."""

    def mentions(self, pattern: str) -> bool:
        texts = identifying_parts(self.function) if self.function else self.sources.values()
        return any(re.search(pattern, text) for text in texts)

    def load(self) -> Callable[..., Any]:
        if self.function:
            return self.function
        assert self.path
        wanted = self.id.rpartition(":")[2]
        try:
            module = import_file(self.path, self.sources, self.scope)
        except (Exception, SystemExit) as error:
            raise ConfigError(f"{self.path} failed while it was being imported:\n{user_traceback(error)}") from None
        if not callable(function := getattr(module, wanted, None)):
            known = [name for name, value in vars(module).items() if callable(value)]
            raise ConfigError(f"{self.path} has no function {wanted!r}. {suggest(wanted, known)}")
        return function  # type: ignore[no-any-return]


def names_code(choice: object) -> bool:
    return callable(choice) or ".py:" in str(choice).lower() or str(choice).lower().endswith(".py")


def code_id(choice: object) -> str:
    if callable(choice):
        return getattr(choice, "__name__", type(choice).__name__)
    return Path(str(choice)).name


def read_code(name: str, choice: object) -> Code:
    if callable(choice):
        parts = list(identifying_parts(choice))
        if not any(isinstance(part, Source) for part in parts):
            parts.append(secrets.token_hex())  # Code that cannot be read is not known to be unchanged.
        return Code(name, code_id(choice), _digest(parts), choice)
    file, _, function = str(choice).rpartition(":")
    if not function.isidentifier():
        raise ConfigError(f"{choice} names no function. Write it as file.py:function.")
    path = Path(file).expanduser()
    sources = _with_local_imports(path, path.parent, {})
    return Code(name, code_id(choice), _digest(sources.values()), None, path.absolute(), sources)


def user_traceback(error: BaseException) -> str:
    """Without the frames of ours that led to the user's code."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(("polar_async.", "anyio.", "importlib")):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()


def _with_local_imports(path: Path, root: Path, sources: dict[str, str]) -> dict[str, str]:
    sources[path.relative_to(root).as_posix()] = source = read_text(path)
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError) as error:
        raise ConfigError(f"{path} is not valid Python: {error}.") from None
    for node in ast.walk(tree):
        for local in _files_imported(node, path, root):
            if local.is_file() and local.is_relative_to(root) and local.relative_to(root).as_posix() not in sources:
                _with_local_imports(local, root, sources)
    return sources


def _files_imported(node: ast.AST, importer: Path, root: Path) -> Iterator[Path]:
    """Those that it may name. A package counts whole, and a plain folder by the modules that are taken from it."""
    if not isinstance(node, ast.Import | ast.ImportFrom):
        return
    start, prefix = root, ""
    if isinstance(node, ast.ImportFrom):
        prefix = node.module or ""
        if 0 < node.level <= len(importer.parents):
            start = importer.parents[node.level - 1]
    for alias in node.names:
        place = start
        for part in filter(None, f"{prefix}.{alias.name}".split(".")):
            place /= part
            yield place.with_name(f"{part}.py")
            if (place / "__init__.py").exists():
                yield from sorted(place.rglob("*.py"))


def _digest(parts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()
