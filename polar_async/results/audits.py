"""The findings of a run's conversations. Each is worked out once, on all cores, and kept beside the log."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import orjson

from polar_async.results import audit_worker
from polar_async.results.findings import Findings, Targets
from polar_async.results.run import Run
from polar_async.store import cache
from polar_async.store.scoreboard import Score

BATCH = 250
FEWEST_A_PROCESS = 1500
"""Starting one takes as long as examining several hundred."""
FEWEST_CACHED = 500
MOST_PROCESSES = 16
_CACHE = "findings"


class Audits:
    def __init__(self, run: Run) -> None:
        self.run, self.stopped = run, False
        found = cache.load(run.log, _CACHE, run.stamp)
        self._known: dict[int, Findings] = found[1] if found else {}  # By the offset of the result.
        self._distinct: dict[Findings, Findings] = {}
        self._targets: dict[str, Targets] = {}
        self._saved = len(self._known)

    def __len__(self) -> int:
        return len(self._known)

    def __getitem__(self, score: Score) -> Findings:
        return self._known[score.offsets[-1]]

    def missing(self, scores: Iterable[Score]) -> list[Score]:
        return [score for score in scores if score.offsets[-1] not in self._known]

    def targets(self, scores: Iterable[Score]) -> dict[str, Targets]:
        """By id, for these instances at least."""
        if new := {score.id for score in scores} - self._targets.keys():
            with self.run.reader() as reader:
                self._targets |= {id: Targets.of(reader.instance(id)) for id in new}
        return self._targets

    def fill(self, scores: Iterable[Score]) -> None:
        # Those of one instance go together, since much of the work is in preparing its values.
        missing = sorted(self.missing(scores), key=lambda score: score.id)
        batches = iter([missing[start : start + BATCH] for start in range(0, len(missing), BATCH)])
        processes = min(_cores(), MOST_PROCESSES, len(missing) // FEWEST_A_PROCESS)
        try:
            if processes > 1:
                self._in_processes(batches, processes)
            while not self.stopped and (left := self.missing(missing)):  # Also what a process died on.
                for start in range(0, len(left), BATCH):
                    batch = left[start : start + BATCH]
                    self._add(batch, audit_worker.examine_all(self.run.log, self._places(batch)))
        finally:
            if len(self._known) - self._saved >= FEWEST_CACHED:
                self._saved = len(self._known)
                cache.save(self.run.log, _CACHE, self.run.stamp, self._known.copy())

    def _in_processes(self, batches: Iterator[list[Score]], count: int) -> None:
        with ThreadPoolExecutor(count) as threads:
            try:
                list(threads.map(self._in_a_process, [batches] * count))
            except BaseException:
                self.stopped = True
                raise

    def _in_a_process(self, batches: Iterator[list[Score]]) -> None:
        """Not multiprocessing, which would run the caller's script again."""
        command = [sys.executable, "-P", "-m", audit_worker.__name__, str(self.run.log)]
        paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
        env, pipe = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}, subprocess.PIPE
        with (
            contextlib.suppress(OSError, ValueError),
            subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=env) as process,
        ):
            assert process.stdin
            assert process.stdout
            while not self.stopped and (batch := next(batches, None)):
                process.stdin.write(orjson.dumps(self._places(batch), option=orjson.OPT_APPEND_NEWLINE))
                process.stdin.flush()
                rows = orjson.loads(process.stdout.readline())
                self._add(batch, [Findings._make([*map(tuple, row[:4]), *row[4:]]) for row in rows])

    def _places(self, batch: list[Score]) -> list[audit_worker.Place]:
        return [(self.run.history.instances[score.id].offset, score.offsets) for score in batch]

    def _add(self, batch: list[Score], found: list[Findings]) -> None:
        for score, findings in zip(batch, found, strict=True):
            self._known[score.offsets[-1]] = self._distinct.setdefault(findings, findings)


def _cores() -> int:
    """A batch scheduler may have given this job only some of the machine's."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
