"""A run folder that is open for writing, and locked against other processes."""

import errno
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import filelock

from polar_async.chat import Speaker, Usage
from polar_async.errors import ConfigError
from polar_async.store.entries import Entry, InstanceLogged, Spent
from polar_async.store.follower import Follower
from polar_async.store.history import History
from polar_async.store.log import LOG_NAME, LogWriter
from polar_async.text import slug

RUNS = Path("runs")
SELDOM_BYTES = 96 << 20
_NO_LOCKS = (errno.ENOLCK, errno.EOPNOTSUPP)


class Folder:
    def __init__(self, path: Path, history: History, log: LogWriter, follower: Follower | None = None) -> None:
        self.path, self.history, self.log, self._follower = path, history, log, follower
        self._free: dict[tuple[str, Speaker], Spent] = {}

    def flush(self) -> None:
        """Now and then this also caches the history, so that a resume after a crash has little to read."""
        self.record_free()
        self.log.flush()
        if self._follower:
            self._follower.appended(self.log.written, at_rest=False)
            self._follower.keep(SELDOM_BYTES)

    def record(self, entry: Entry, defer: bool = False) -> None:
        self.history.apply(entry, self.log.append(entry, defer))

    def count_free(self, model: str, speaker: Speaker, usage: Usage) -> None:
        """Summed until the next flush. A line for each would be four in ten of the log's, and no money is at stake."""
        if not (spent := self._free.get((model, speaker))):
            spent = self._free[model, speaker] = Spent(model, Usage(), speaker=speaker, calls=0)
        spent.usage.add(usage)
        spent.calls += 1

    def record_free(self) -> None:
        while self._free:
            self.record(self._free.popitem()[1], defer=True)

    def record_instance(self, instance: InstanceLogged) -> None:
        """Unless the folder knows as much already."""
        known = self.history.instances.get(instance.id)
        if known is None or (not known.whole and instance.document is not None):
            self.record(instance, defer=True)


@contextmanager
def open_folder(path: Path) -> Iterator[Folder]:
    with closing(_Lock(path)):
        follower = Follower(path / LOG_NAME)
        try:
            log = LogWriter(path / LOG_NAME, follower.stamp)
        except OSError as error:
            raise ConfigError(f"Cannot write {path / LOG_NAME}: {error.strerror}. Choose another --out.") from None
        with closing(log):
            yield Folder(path, follower.history, log, follower)
        follower.appended(log.written, at_rest=True)
        follower.save()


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
