"""A run folder that is open for writing, and locked against other processes."""

import errno
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import filelock

from polar_async.errors import ConfigError
from polar_async.files import reading
from polar_async.store.contents import Contents
from polar_async.store.entries import Entry, Launch
from polar_async.store.follower import Follower
from polar_async.store.history import History
from polar_async.store.identity import Identity
from polar_async.store.log import LOG_NAME, LogWriter
from polar_async.store.part import Part
from polar_async.store.reading import Reader
from polar_async.text import slug

RUNS = Path("runs")
SELDOM_BYTES = 96 << 20
_NO_LOCKS = (errno.ENOLCK, errno.EOPNOTSUPP)


class Folder:
    def __init__(self, path: Path, history: History, log: LogWriter, follower: Follower | None = None) -> None:
        self.path, self.history, self.log, self._follower = path, history, log, follower
        self.has_launched = False
        """Whether a `run` line has been written since the folder was opened."""

    @property
    def part(self) -> Part:
        """That of the launch which is writing."""
        assert self.has_launched
        assert self.history.current
        return self.history.current

    @contextmanager
    def reader(self) -> Iterator[Reader]:
        """Reads what has been written, also while more is."""
        with reading(self.path / LOG_NAME) as file:
            yield Reader(file, self.history, self.path / LOG_NAME)

    def flush(self) -> None:
        """Now and then this also caches the history, so that a resume after a crash has little to read."""
        self.log.flush()
        if self._follower:
            self._follower.appended(self.log.written, at_rest=False)
            self._follower.keep(SELDOM_BYTES)

    def record(self, entry: Entry, defer: bool = False) -> None:
        """Log an entry. A deferred one is written together with the next."""
        if isinstance(entry, Launch):
            self.has_launched = True
            if self._follower:
                self._follower.launched()
        self.history.apply(entry, self.log.append(entry, defer))

    def record_once(self, entry: Entry) -> None:
        """Log something that holds for the whole folder, unless it is known already."""
        if not self.history.knows(entry):
            self.record(entry, defer=True)

    def require(self, identity: Identity, unchanged: Collection[str]) -> None:
        """Refuse work of another identity than the folder's, unless `unchanged` vouches for it."""
        for vouched in Contents(self.history).require(identity, unchanged, self.path):
            self.record_once(vouched)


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
