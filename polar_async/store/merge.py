"""Joins the logs of one experiment into a folder that resumes like any other."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from polar_async.errors import ConfigError
from polar_async.store.entries import Ended, Entry, Experiment, Launch, Planned, Result, Said, Subject
from polar_async.store.folder import Folder, differences, open_folder
from polar_async.store.history import History
from polar_async.store.log import LOG_NAME, read_lines

log = logging.getLogger(__name__)


def merge(sources: Sequence[Path], out: Path) -> History:
    """The sources are only read."""
    for source in sources:
        if not (source / LOG_NAME).is_file():
            raise ConfigError(f"{source} is not a run folder: it has no {LOG_NAME}. Check the path.")
    experiment, usable = _common_experiment([*sources, out])
    with open_folder(out) as folder:
        copier = _Copier(folder, experiment)
        copier.copy(out, already_there=True)
        for source in sources:
            if source in usable and source.resolve() != out.resolve():
                copier.copy(source)
            elif source not in usable:
                log.warning("%s holds no replies, and is left out.", source)
        missing = copier.missing_shards()
        scored = all(track.planned.keys() <= track.scores.keys() for track in folder.history.tracks.values())
        folder.record(Ended(scored and not missing, missing))
        return folder.history


def _common_experiment(folders: Sequence[Path]) -> tuple[Experiment, list[Path]]:
    """Checked before anything is written."""
    first: dict[str | None, tuple[Path, Experiment | Subject]] = {}
    usable, experiment = [], None
    for path in dict.fromkeys(folders):
        history = History.read(path / LOG_NAME)
        if not history.has_work and not any(track.planned for track in history.tracks.values()):
            continue
        usable.append(path)
        experiment = history.launches[-1].experiment
        fixed: dict[str | None, Experiment | Subject] = {None: experiment}
        fixed |= {label: track.subject for label, track in history.tracks.items() if track.subject}
        for label, settings in fixed.items():
            other, theirs = first.setdefault(label, (path, settings))
            if changes := "; ".join(differences(theirs, settings)):
                whose = f" for {label}" if label else ""
                raise ConfigError(f"{other} and {path} are different experiments: the first has {changes}{whose}.")
    if experiment is None:
        raise ConfigError("None of these folders holds a run. Check the paths.")
    return experiment, usable


class _Copier:
    """A launch has the same id in every copy of its log, which is how lines are known to be there already."""

    def __init__(self, folder: Folder, experiment: Experiment) -> None:
        self._folder, self._experiment = folder, experiment
        self._copied: Counter[str] = Counter()  # Lines of each launch, other than replies and results.
        self._replies: dict[tuple[str, str], set[tuple[str, int]]] = defaultdict(set)
        self._shards: set[str | None] = set()

    def copy(self, source: Path, already_there: bool = False) -> None:
        launch, announced, seen = None, False, Counter[str]()
        for _, _, _, entry in read_lines(source / LOG_NAME):
            if isinstance(entry, Launch):
                launch, announced = entry, False
            elif launch and entry and self._is_new(entry, launch, seen) and not already_there:
                if not announced:
                    self._folder.record(replace(launch, experiment=self._experiment))
                    announced = True
                self._folder.record(entry, defer=True)

    def missing_shards(self) -> list[str]:
        if None in self._shards:
            return []
        counts = sorted({int(shard.partition("/")[2]) for shard in self._shards if shard})
        gaps = ([f"{n}/{count}" for n in range(1, count + 1) if f"{n}/{count}" not in self._shards] for count in counts)
        return min(gaps, key=len, default=[])

    def _is_new(self, entry: Entry, launch: Launch, seen: Counter[str]) -> bool:
        if isinstance(entry, Said | Result):
            unscored = entry.id not in self._folder.history.tracks[entry.model].scores
            earlier = self._replies.pop((entry.model, entry.id), set())
            if isinstance(entry, Result) or not unscored:
                return unscored
            self._replies[entry.model, entry.id] = earlier | {(launch.id, entry.step)}
            return (launch.id, entry.step) not in earlier
        if isinstance(entry, Ended) or (isinstance(entry, Planned) and launch.experiment != self._experiment):
            return False
        if isinstance(entry, Planned):
            self._shards.add(launch.shard)
        seen[launch.id] += 1
        if seen[launch.id] <= self._copied[launch.id]:
            return False
        self._copied[launch.id] += 1
        return True
