"""Reading users' files and writing ours, with errors that name the file."""

import os
import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import Any, BinaryIO

from polar_async.errors import ConfigError, StorageError

MAX_TEXT_BYTES = 4 << 20


@contextmanager
def reading(path: Path) -> Iterator[BufferedReader]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    with file:
        yield file


def read_text(path: Path) -> str:
    """A small text file such as a config, with any BOM dropped and line ends as on Unix."""
    with reading(path) as file:
        content = file.read(MAX_TEXT_BYTES + 1)
    if len(content) > MAX_TEXT_BYTES:
        raise ConfigError(f"{path} is larger than {MAX_TEXT_BYTES >> 20} MB. Check that it is the right file.")
    try:
        return re.sub(r"\r\n?", "\n", content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 (byte {error.start}). Save it as UTF-8.") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}. Correct that line.") from None
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply. Check that it is the right file.") from None


def ensure_writable(path: Path, inputs: Iterable[Path | str | None] = ()) -> None:
    """Fail now, rather than after the work that the file is to hold."""
    if any(path.resolve() == Path(source).resolve() for source in inputs if source):
        raise ConfigError(f"Cannot write {path}: it is an input of this command. Choose another path.")
    if path.is_dir():
        raise ConfigError(f"Cannot write {path}: it is a folder. Give a file name.")
    if _is_device(path):
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _draft_of(path).touch()
        _draft_of(path).unlink()
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path` and rename, so that a failure leaves the earlier file whole."""
    ensure_writable(path)
    if _is_device(path):
        with path.open("wb") as file:
            yield file
        return
    draft = _draft_of(path)
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path.resolve())
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}. Make room, then rerun.") from None
    finally:
        draft.unlink(missing_ok=True)


def _is_device(path: Path) -> bool:
    """Renaming a file over /dev/null or a pipe would destroy it."""
    return path.exists() and not path.is_file()


def _draft_of(path: Path) -> Path:
    return path.resolve().with_name(f".{path.name[:64]}.{os.getpid()}.part")
