"""A merge is a union: each launch's lines are added to the folder, unless it has them already."""

import logging
from collections import Counter
from collections.abc import Collection, Container, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import orjson

from polar_async.errors import ConfigError
from polar_async.store import entries as lines
from polar_async.store.contents import Contents
from polar_async.store.folder import Folder, open_folder
from polar_async.store.follower import read_history
from polar_async.store.history import History
from polar_async.store.identity import require_same
from polar_async.store.log import LOG_NAME
from polar_async.store.reading import read_entries

# These say something of a folder, whichever launch wrote them.
_OF_THE_FOLDER = (lines.InstanceLogged, lines.PromptsLogged, lines.Witness, lines.Vouched, lines.Merged, lines.Ended)

log = logging.getLogger(__name__)


def merge(sources: Sequence[Path], out: Path, unchanged: Collection[str] = ()) -> History:
    """The sources are only read."""
    for source in sources:
        if not (source / LOG_NAME).is_file():
            raise ConfigError(f"{source} is not a run folder: it has no {LOG_NAME}. Check the path.")
    histories = {path: read_history(path / LOG_NAME) for path in dict.fromkeys([*sources, out])}
    vouched = _require_one_experiment(histories, unchanged)
    with open_folder(out) as folder:
        for source in dict.fromkeys(sources):
            if source.resolve() != out.resolve():
                _copy(source, histories[source], folder)
        for entry in vouched:
            folder.record_once(entry)
        folder.record_once(lines.Merged())
        contents = Contents(folder.history)
        folder.record(lines.Ended(all(contents.status(label).complete for label in contents.labels)))
        _report_disagreements(folder.history)
        return folder.history


def _require_one_experiment(histories: dict[Path, History], unchanged: Collection[str]) -> list[lines.Vouched]:
    """Refuse folders that differ, before anything is written. Returns all that is vouched for."""
    contents = {path: Contents(history) for path, history in histories.items()}
    if not any(each.launch for each in contents.values()):
        raise ConfigError("None of these folders holds a run. Check the paths.")
    vouched = [each for history in histories.values() for each in history.vouched]
    paths = list(contents)
    for number, path in enumerate(paths):
        for earlier in paths[:number]:
            refusal = f"{earlier} and {path} are different experiments: the first has"
            old, new = contents[earlier].identity, contents[path].identity
            vouched += require_same(old, new, vouched, unchanged, refusal, "Leave one of them out.")
    return vouched


def _copy(source: Path, history: History, folder: Folder) -> None:
    """A launch has one id in every copy of its log, so nothing counts twice."""
    folder.log.flush()
    in_both = history.parts.keys() & folder.history.parts.keys()
    held = Counter(_line_ids(folder.path, in_both)) if in_both else Counter[int]()
    for launch, entry in _by_launch(source):
        is_launch = entry is launch
        if isinstance(entry, _OF_THE_FOLDER):
            folder.record_once(entry)
        elif launch.id in in_both and (is_launch or _take(held, _line_id(launch, entry))):
            continue
        else:
            if not (folder.history.current and folder.history.current.launch.id == launch.id and folder.has_launched):
                folder.record(replace(launch, version=lines.VERSION, max_cost=None), defer=True)
            if not is_launch:
                folder.record(entry, defer=True)


def _take(held: Counter[int], line_id: int) -> bool:
    """Whether one more of this line is held."""
    held[line_id] -= 1
    return held[line_id] >= 0


def _by_launch(folder: Path) -> Iterator[tuple[lines.Launch, lines.Entry]]:
    launch = None
    for entry in read_entries(folder / LOG_NAME):
        launch = entry if isinstance(entry, lines.Launch) else launch
        if launch and not isinstance(entry, lines.Ended):
            yield launch, entry


def _line_ids(folder: Path, launches: Container[str]) -> Iterator[int]:
    return (_line_id(launch, entry) for launch, entry in _by_launch(folder) if launch.id in launches)


def _line_id(launch: lines.Launch, entry: lines.Entry) -> int:
    return hash((launch.id, orjson.dumps(vars(entry), default=tuple, option=orjson.OPT_SORT_KEYS)))


def _report_disagreements(history: History) -> None:
    for label, model in history.models.items():
        count = sum(
            any((other.privacy, other.utility) != (score.privacy, score.utility) for other in others)
            for key, others in model.passed_over.items()
            if (score := model.scores.get(key))
        )
        if count:
            message = "The folders disagree on %d of %s's conversations. The earliest launch's scores are kept."
            log.warning(message, count, label)
