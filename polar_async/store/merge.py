"""Joins the logs of one experiment into a folder that resumes like any other."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from polar_async.errors import ConfigError
from polar_async.files import reading
from polar_async.store.changes import differences, with_attacker_of
from polar_async.store.entries import (
    VERSION,
    Called,
    Condition,
    Ended,
    Experiment,
    InstanceLogged,
    Launch,
    Merged,
    Planned,
    PromptsLogged,
    ReplyLogged,
    Result,
)
from polar_async.store.folder import Folder, open_folder
from polar_async.store.follower import read_history
from polar_async.store.history import History, ModelHistory
from polar_async.store.log import LOG_NAME
from polar_async.store.reading import Reader, read_lines

# These are copied conversation by conversation, or written anew.
_NOT_BY_LAUNCH = (InstanceLogged, ReplyLogged, Called, Result, PromptsLogged, Merged, Ended)

log = logging.getLogger(__name__)


def merge(sources: Sequence[Path], out: Path) -> History:
    """The sources are only read."""
    for source in sources:
        if not (source / LOG_NAME).is_file():
            raise ConfigError(f"{source} is not a run folder: it has no {LOG_NAME}. Check the path.")
    histories = {path: read_history(path / LOG_NAME) for path in dict.fromkeys([*sources, out])}
    usable = {path: history for path, history in histories.items() if history.launch}
    experiment = _common_experiment(usable)
    with open_folder(out) as folder:
        launches = _LaunchCopier(folder, experiment)
        for source in dict.fromkeys(sources):
            if source not in usable:
                log.warning("%s holds no replies, and is left out.", source)
            elif source.resolve() != out.resolve():
                launches.copy(source, usable[source])
                _copy_conversations(source, usable[source], folder)
        history = folder.history
        folder.record(Merged())
        scored = all(model.is_done(model.planned) for model in history.models.values())
        folder.record(Ended(scored and not any(map(history.missing_shards, history.models))))
        return history


def _common_experiment(histories: dict[Path, History]) -> Experiment:
    """Checked before anything is written."""
    experiments = {path: history.launch.experiment for path, history in histories.items() if history.launch}
    if not experiments:
        raise ConfigError("None of these folders holds a run. Check the paths.")
    common = next((each for path, each in experiments.items() if histories[path].attacker_binds), None)
    common = common or next(iter(experiments.values()))
    first: dict[str | None, tuple[Path, Experiment | Condition]] = {}
    for path, history in histories.items():
        own = experiments[path] if history.attacker_binds else with_attacker_of(common, experiments[path])
        fixed: dict[str | None, Experiment | Condition] = {None: own}
        fixed |= {label: model.condition for label, model in history.models.items() if model.condition}
        fixed |= {f"the helper {name}": condition for name, condition in history.helpers.items()}
        for label, settings in fixed.items():
            other, theirs = first.setdefault(label, (path, settings))
            if changes := "; ".join(differences(theirs, settings)):
                whose = f" for {label}" if label else ""
                raise ConfigError(f"{other} and {path} are different experiments: the first has {changes}{whose}.")
    weights: dict[tuple[str, str], tuple[Path, str]] = {}
    for path, history in histories.items():
        for role, server in history.servers.items():
            other, served = weights.setdefault(role, (path, server.weights)) if server.weights else (path, None)
            if served != server.weights:
                raise ConfigError(
                    f"{other} and {path} have other weights for {role[0]}: {served!r} and {server.weights!r}."
                )
    return common


class _LaunchCopier:
    """Copies plans, money and the like. A launch has one id in every copy of its log, so none counts twice."""

    def __init__(self, folder: Folder, experiment: Experiment) -> None:
        self._folder, self._experiment = folder, experiment
        self._copied: Counter[str] = Counter()
        self._copy(folder.path, None)

    def copy(self, source: Path, history: History) -> None:
        self._copy(source, history)
        if history.prompts and history.prompts != self._folder.history.prompts:
            self._folder.record(history.prompts)

    def _copy(self, source: Path, history: History | None) -> None:
        """Without a history, the lines are only counted: they are the merged folder's own."""
        launch, announced, seen = None, False, Counter[str]()
        for line in read_lines(source / LOG_NAME):
            for entry in line.entries or ():
                if isinstance(entry, Launch):
                    launch, announced = entry, False
                if launch is None or isinstance(entry, (Launch, *_NOT_BY_LAUNCH)):
                    continue
                if isinstance(entry, Planned) and self._is_false_start(launch):
                    continue
                seen[launch.id] += 1
                if seen[launch.id] <= self._copied[launch.id]:
                    continue
                self._copied[launch.id] += 1
                if history and not announced:
                    self._folder.record(replace(launch, experiment=self._experiment, version=VERSION))
                    announced = True
                if history:
                    self._folder.record(entry, defer=True)

    def _is_false_start(self, launch: Launch) -> bool:
        return with_attacker_of(self._experiment, launch.experiment) != self._experiment


def _copy_conversations(source: Path, history: History, folder: Folder) -> None:
    """Each is copied whole, so that no transcript is made of two folders' replies."""
    with reading(source / LOG_NAME) as file:
        reader = Reader(file, history, source / LOG_NAME)
        for label, model in history.models.items():
            _copy_scored(label, model, reader, folder)
            kept = folder.history.model(label)
            for key, replies in model.unfinished.items():
                if key not in kept.scores and len(replies) > len(kept.unfinished.get(key, ())):
                    for _, reply in replies:
                        folder.record(reply, defer=True)
            for key, calls in model.calls.items():
                for request, call in calls.items():
                    if key not in kept.scores and request not in kept.calls.get(key, ()):
                        folder.record(Called.of(label, key, call.reply, request), defer=True)


def _copy_scored(label: str, model: ModelHistory, reader: Reader, folder: Folder) -> None:
    disagreements = 0
    for key, score in model.scores.items():
        if kept := folder.history.model(label).scores.get(key):
            disagreements += (kept.privacy, kept.utility) != (score.privacy, score.utility)
            continue
        folder.record_instance(reader.instance(score.id))
        for reply in reader.replies(score):
            folder.record(reply, defer=True)
        folder.record(reader.result(score), defer=True)
    if disagreements:
        log.warning(
            "The folders disagree on %d of %s's conversations. The first one's scores are kept.", disagreements, label
        )
