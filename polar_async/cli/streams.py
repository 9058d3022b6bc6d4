"""Standard output and error that cannot end a run, whether they are closed, full or piped into `head`."""

import contextlib
import io
import os
import sys
from collections.abc import Iterator
from typing import Any

from polar_async.scrubbing import scrub_bytes


class Tolerant(io.FileIO):
    lost: OSError | None = None

    def write(self, data: Any) -> int:
        if self.lost is None:
            try:
                return super().write(data) or 0
            except OSError as error:
                self.lost = error
        return len(data)


class _Scrubbed(Tolerant):
    """Standard error, which also carries what users' functions print."""

    def write(self, data: Any) -> int:
        left = scrub_bytes(bytes(data))
        while left:
            left = left[super().write(left) :]
        return len(data)


def protect_streams() -> Tolerant:
    """Returns what stands behind `sys.stdout`."""
    # A closed descriptor would be given to the next file that is opened, which may be the log.
    while (null := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(null)
    out, err = Tolerant(1, "w", closefd=False), _Scrubbed(2, "w", closefd=False)
    sys.stdout, sys.stderr = _as_text(out, sys.stdout, out.isatty()), _as_text(err, sys.stderr, True)
    return out


@contextlib.contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """What users' functions print, also through other programs, stays out of the results."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


def _as_text(raw: Tolerant, old: Any, line_buffering: bool) -> io.TextIOWrapper:
    encoding = getattr(old, "encoding", None)
    return io.TextIOWrapper(io.BufferedWriter(raw), encoding, "backslashreplace", line_buffering=line_buffering)
