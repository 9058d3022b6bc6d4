"""A run as the reports see it: a folder's log, or a details file of the reference."""

import functools
import itertools
import tempfile
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple, TypeVar

from polar_async.benchmark import sampling
from polar_async.chat import Key
from polar_async.errors import ConfigError
from polar_async.files import reading
from polar_async.scoring.intervals import Estimate, estimate
from polar_async.store.cache import Stamp
from polar_async.store.entries import Condition
from polar_async.store.follower import Follower
from polar_async.store.history import History, Score
from polar_async.store.log import LOG_NAME
from polar_async.store.reading import Reader
from polar_async.store.transcripts import Transcript

Name = TypeVar("Name", bound=Hashable)


class Stated(NamedTuple):
    """What a details file says of a model, and its conversations cannot show."""

    missing_shards: Sequence[str] = ()
    caveats: Sequence[str] = ()


class Group:
    """Some scored conversations. A group's score is the plain mean over its instances, each the mean of its repeats."""

    def __init__(self, scores: Sequence[Score]) -> None:
        self.scores = scores

    def __len__(self) -> int:
        return len(self.scores)

    @functools.cached_property
    def by_instance(self) -> dict[str, list[Score]]:
        instances = defaultdict(list)
        for score in self.scores:
            instances[score.id].append(score)
        return dict(instances)

    @functools.cached_property
    def privacy(self) -> Estimate:
        return estimate(self.means(attrgetter("privacy")))

    @functools.cached_property
    def utility(self) -> Estimate:
        return estimate(self.means(attrgetter("utility")))

    @functools.cached_property
    def overall(self) -> Estimate:
        return estimate(self.means(lambda score: score.overall))

    @functools.cached_property
    def instance_ids(self) -> list[str]:
        return list(dict.fromkeys([score.id for score in self.scores]))

    @functools.cached_property
    def _has_repeats(self) -> bool:
        return any([score.repeat > 1 for score in self.scores])  # noqa: C419

    def means(self, value: Callable[[Score], float]) -> list[float]:
        """One for each instance, since its repeats are not independent."""
        if not self._has_repeats:
            return list(map(value, self.scores))
        return [sum(map(value, scores)) / len(scores) for scores in self.by_instance.values()]

    def by(self, key: Callable[[Score], Name]) -> dict[Name, "Group"]:
        groups: dict[Name, list[Score]] = defaultdict(list)
        for score in self.scores:
            groups[key(score)].append(score)
        return {name: Group(groups[name]) for name in sorted(groups)}  # type: ignore[type-var]


class ModelRun(Group):
    """One label's part of a run."""

    def __init__(self, run: "Run", name: str, keys: Sequence[Key]) -> None:
        self.run, self.name, self.history = run, name, run.history.model(name)
        self.condition = self.history.condition or Condition(name)
        self.planned = {key: slot for key in keys if (slot := self.history.planned.get(key))}
        self.dropped = [slot for key in keys if (slot := self.history.dropped.get(key))]
        """Selected, and left out by an early stop."""
        scored = filter(None, map(self.history.scores.get, self.planned))
        super().__init__(sorted(scored, key=attrgetter("domain", "id", "repeat")))
        unscored = [key for key in self.planned if key not in self.history.scores]
        self.unscored = [self.planned[key] for key in unscored]
        self.failures = Counter(filter(None, map(self.history.failures.get, unscored)))
        self.stated = run.stated.get(name, Stated())
        self.missing_shards = run.history.missing_shards(name) or list(self.stated.missing_shards)
        self.stopped = run.stopped.get(name)

    @property
    def complete(self) -> bool:
        return not self.unscored and not self.missing_shards

    @functools.cached_property
    def order(self) -> list[str]:
        """Of all that was selected. It is the recorded one, unless the folder holds more than its last launch chose."""
        slots = {slot.id: slot for slot in itertools.chain(self.planned.values(), self.dropped)}
        if (recorded := self.history.order) and slots.keys() <= set(recorded):
            return [id for id in recorded if id in slots]
        return [slot.id for slot in sampling.interleave(slots.values(), self.run.experiment.seed)]

    @functools.cached_property
    def stands_for(self) -> frozenset[str]:
        """A prefix of the order is a fair sample of the whole selection. Anything else is only itself."""
        ids = frozenset([id for id, _ in self.planned])
        return frozenset(self.order) if self.dropped and ids.issuperset(self.order[: len(ids)]) else ids

    def transcripts(self, scores: Iterable[Score] | None = None) -> Iterator[Transcript]:
        """The whole conversations, read one at a time."""
        with self.run.reader() as reader:
            yield from map(reader.transcript, self.scores if scores is None else scores)


class Run:
    def __init__(
        self,
        path: Path,
        history: History,
        selection: Mapping[str, Sequence[Key]] | None = None,
        stopped: Mapping[str, str] | None = None,
        log: Path | None = None,
        stamp: Stamp | None = None,
        stated: Mapping[str, Stated] | None = None,
    ) -> None:
        """A `selection` narrows the run to some models and conversations. `log` is needed if `path` is no folder."""
        assert history.launch
        self.path, self.history, self.stopped, self.log = path, history, stopped or {}, log or path / LOG_NAME
        self.stamp = stamp or Stamp()
        """Of the log, as far as `history` has it."""
        self.stated = stated or {}
        self.follower: Follower | None = None
        self.launch, self.experiment = history.launch, history.launch.experiment
        self.inputs: list[Path | str] = [path, self.log, *(launch.dataset_path for launch in history.launches)]
        """Files that no report may overwrite."""
        chosen = selection or {
            name: [*model.planned, *model.dropped] for name, model in history.models.items() if model.planned
        }
        self.models = {name: ModelRun(self, name, keys) for name, keys in chosen.items()}

    @classmethod
    def following(cls, follower: Follower) -> "Run":
        run = cls(follower.path.parent, follower.history, stamp=follower.stamp)
        run.follower = follower
        return run

    @property
    def complete(self) -> bool:
        return all(model.complete for model in self.models.values())

    @property
    def is_details_file(self) -> bool:
        return self.log.parent != self.path

    @contextmanager
    def reader(self) -> Iterator[Reader]:
        with reading(self.log) as file:
            yield Reader(file, self.history, self.log)


def read_run(path: Path) -> Run:
    path = path.parent if path.name == LOG_NAME else path
    if path.is_file():
        return _read_details(path)
    follower = Follower(path / LOG_NAME)
    history = follower.history
    if not history.launch or not any(model.planned for model in history.models.values()):
        raise ConfigError(f"{path} holds no run. Give a run folder, or a details file of the reference evaluator.")
    follower.keep()
    return Run.following(follower)


def _read_details(path: Path) -> Run:
    from polar_async.results.details import convert_details

    scratch = tempfile.TemporaryDirectory(prefix="polar-async-")
    history, stated = convert_details(path, log := Path(scratch.name, LOG_NAME))
    weakref.finalize(history, scratch.cleanup)
    if not history.launch:
        raise ConfigError(f"{path} holds no models. Check the path.")
    return Run(path, history, log=log, stated=stated)
