"""A run folder that is open for writing: locked against other processes, and never mixing experiments."""

import errno
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import filelock

from polar_async.config import PAPER_ATTACKER
from polar_async.errors import ConfigError
from polar_async.store.entries import Entry, Experiment, Subject
from polar_async.store.history import History
from polar_async.store.log import LOG_NAME, LogWriter
from polar_async.text import slug

RUNS = Path("runs")
_NO_LOCKS = (errno.ENOLCK, errno.EOPNOTSUPP)
_DIGESTS = ("dataset", "prompts", "defense_code", "code")


class Folder:
    def __init__(self, path: Path, history: History, log: LogWriter) -> None:
        self.path, self.history, self.log = path, history, log

    def record(self, entry: Entry, defer: bool = False) -> None:
        self.history.apply(entry, self.log.append(entry, defer))


@contextmanager
def open_folder(path: Path) -> Iterator[Folder]:
    with closing(_Lock(path)):
        history = History.read(path / LOG_NAME)
        try:
            log = LogWriter(path / LOG_NAME, history.length)
        except OSError as error:
            raise ConfigError(f"Cannot write {path / LOG_NAME}: {error.strerror}. Choose another --out.") from None
        with closing(log):
            yield Folder(path, history, log)


class _Lock:
    def __init__(self, folder: Path) -> None:
        marker = folder / ".lock"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._lock = _acquire(marker)
        except filelock.Timeout:
            fix = f"Wait for it, or choose another --out. If it died on another machine, delete {marker}*."
            raise ConfigError(f"{folder} is in use by another process. {fix}") from None
        except OSError as error:
            raise ConfigError(f"Cannot use {folder} as a run folder: {error.strerror}. Choose another --out.") from None

    def close(self) -> None:
        self._lock.release()


def _acquire(marker: Path) -> filelock.BaseFileLock:
    lock: filelock.BaseFileLock = filelock.FileLock(marker, thread_local=False)
    try:
        lock.acquire(timeout=0.2)
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        # Some NFS and Lustre mounts have no locks. This file names its owner, so a dead one's is taken over.
        lock = filelock.SoftFileLock(marker.with_name(".lock-owner"), thread_local=False)
        lock.acquire(timeout=0.2)
    return lock


def new_folder(label: str) -> Path:
    """A fresh folder under `runs/`, with a name that is legal everywhere."""
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{slug(label)}".rstrip("-")
    number = 1
    while True:
        path = RUNS / (name if number == 1 else f"{name}-{number}")
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            number += 1
        except OSError as error:
            raise ConfigError(f"Cannot create {path}: {error.strerror}. Pass --out.") from None
        else:
            return path


def differences(old: Experiment | Subject, new: Experiment | Subject) -> list[str]:
    """Each setting that differs, by the name of its flag."""
    before, after = asdict(old), asdict(new)
    return [
        f"other {key.replace('_', ' ')}" + (" content" if key == "dataset" else "")
        if key in _DIGESTS
        else f"{key.replace('_', '-')} {before[key]!r}, not {after[key]!r}"
        for key in before
        if before[key] != after[key]
    ]


def refuse_changes(path: Path, history: History, experiment: Experiment, subjects: Mapping[str, Subject]) -> None:
    """Settings bind once there are replies to protect, so a mistyped first launch can simply be corrected."""
    if not history.has_work:
        return
    before = history.launches[-1].experiment
    attacked = any(track.servers.get("attacker") or track.imported for track in history.tracks.values())
    if before.model_b == PAPER_ATTACKER and not attacked:  # The default, which was neither chosen nor called.
        before = replace(before, model_b=experiment.model_b, attacker_settings=experiment.attacker_settings)
    changes = differences(before, experiment)
    waiting = {batch.model for batch in history.open_batches()}
    for label, subject in subjects.items():
        if (track := history.tracks.get(label)) and track.subject and (track.has_work or label in waiting):
            changes += [f"{change} for {label}" for change in differences(track.subject, subject)]
    if changes:
        fix = "Go back to that to resume it, or choose a new --out."
        raise ConfigError(f"{path} was started with {'; '.join(changes)}. {fix}")
