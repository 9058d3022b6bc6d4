"""Imports a user's file with the modules beside it, apart from every other user's file.

Two agents may each have a `prompts.py`. Python keeps one module for each name, so each folder's modules are filed
under a package of their own, and their imports are redirected there.
"""

import builtins
import hashlib
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import sys
import types
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from polar_async.files import read_text

_MAIN = "_main_"


def import_file(path: Path, sources: Mapping[str, str], scope: str) -> types.ModuleType:
    """Once for each content in a scope, so that an agent and a defense in one file share its model."""
    digest = hashlib.sha256(repr((path, sorted(sources.items()))).encode(errors="replace")).hexdigest()
    package = f"_polar_{scope}_{digest[:12]}"
    if package not in sys.modules:
        sys.meta_path.insert(0, _Folder(package, path, sources))
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # For libraries that import by name, as pickle does.
    return importlib.import_module(f"{package}.{path.stem if path.stem.isidentifier() else _MAIN}")


def forget_imports(scope: str) -> None:
    prefix = f"_polar_{scope}_"
    for finder in [each for each in sys.meta_path if isinstance(each, _Folder) and each.package.startswith(prefix)]:
        sys.meta_path.remove(finder)
    for name in [name for name in sys.modules.copy() if name.startswith(prefix)]:
        del sys.modules[name]


class _Folder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, package: str, main: Path, sources: Mapping[str, str]) -> None:
        self.package, self._main, self._folder = package, main, main.parent
        self._sources = {str(self._folder / name): source for name, source in sources.items()}
        self._local: dict[str, bool] = {}
        self._builtins = vars(builtins) | {"__import__": self._import}
        self._importlib = types.ModuleType("importlib")
        vars(self._importlib).update(__getattr__=lambda name: getattr(importlib, name), import_module=self._by_name)
        sys.modules[package] = types.ModuleType(package)
        sys.modules[package].__path__ = []

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        package, _, rest = name.partition(".")
        if package != self.package:
            return None
        if rest in (self._main.stem, _MAIN):
            return importlib.util.spec_from_file_location(name, self._main, loader=self)
        spec = importlib.machinery.PathFinder.find_spec(name, path or self._search_path())
        if spec and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            spec.loader = self
        return spec

    def exec_module(self, module: types.ModuleType) -> None:
        """From the text that identifies the run, and never from cached bytecode, which can miss a quick edit."""
        file = str(module.__file__)
        source = self._sources[file] if file in self._sources else read_text(Path(file))
        vars(module)["__builtins__"] = self._builtins
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))

    def _search_path(self) -> list[str]:
        """The folder itself, as for a script, and those within it that its code has added."""
        added = [entry for entry in sys.path if self._folder in Path(entry).absolute().parents]
        installed = ("site-packages", "dist-packages", f"python{sys.version_info[0]}.{sys.version_info[1]}")
        return [str(self._folder), *(entry for entry in added if not set(installed) & set(Path(entry).parts))]

    def _is_local(self, name: str) -> bool:
        top = name.partition(".")[0]
        if top not in self._local:
            shared = top in sys.stdlib_module_names or top == "polar_async"
            spec = None if shared else importlib.machinery.PathFinder.find_spec(top, self._search_path())
            if spec and spec.origin is None:  # A plain folder counts only if nothing installed has its name.
                other = importlib.machinery.PathFinder.find_spec(top)
                spec = None if other and other.origin else spec
            self._local[top] = spec is not None
        return self._local[top]

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> types.ModuleType:
        if level or not self._is_local(name):
            module = builtins.__import__(name, globals, locals, fromlist, level)
            return self._importlib if module is importlib else module
        module = builtins.__import__(f"{self.package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self.package}.{name.partition('.')[0]}"]

    def _by_name(self, name: str, package: str | None = None) -> types.ModuleType:
        local = not name.startswith(".") and self._is_local(name)
        return importlib.import_module(f"{self.package}.{name}" if local else name, package)
