"""A run as the reports see it: a folder's log, or a details file of the reference."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple, TypeVar

from polar_async.benchmark import sampling
from polar_async.chat import Speaker
from polar_async.errors import ConfigError
from polar_async.files import reading
from polar_async.results.details import Stated, read_details
from polar_async.scoring.intervals import Estimate, estimate
from polar_async.store import identity
from polar_async.store.cache import Stamp
from polar_async.store.contents import Adjustments, Contents
from polar_async.store.entries import Slot
from polar_async.store.follower import Follower
from polar_async.store.history import History
from polar_async.store.log import LOG_NAME
from polar_async.store.reading import Reader
from polar_async.store.scoreboard import Answerer, Score
from polar_async.store.transcripts import Transcript

Name = TypeVar("Name", bound=Hashable)


class Order(NamedTuple):
    """Instances in an order whose every prefix is a fair sample of them."""

    slots: Sequence[Slot]
    repeats: int | None = None
    """Set if only so many count."""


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

    def __init__(self, run: "Run", name: str) -> None:
        self.run, self.name, self.history = run, name, run.history.model(name)
        self.condition = run.contents.condition(name)
        self.asks = run.contents.asks(name, run.only)
        self.status = status = run.contents.status(name, run.only)
        self.planned, self.dropped = status.planned, status.dropped
        scored = filter(None, map(self.history.scores.get, self.planned))
        super().__init__(sorted(scored, key=attrgetter("domain", "id", "repeat")))
        self.unscored = [self.planned[key] for key in status.unscored]
        self.failures = Counter(filter(None, map(self.history.failures.get, status.unscored)))
        self.stated = run.stated.get(name, Stated())
        self.missing_shards = status.missing_shards or list(self.stated.missing_shards)
        self.stopped = run.stopped.get(name)

    @property
    def complete(self) -> bool:
        return not self.unscored and not self.missing_shards

    @functools.cached_property
    def answerers(self) -> dict[Speaker, Counter[Answerer]]:
        """How many replies of the scored conversations each gave."""
        counts: dict[Speaker, Counter[Answerer]] = defaultdict(Counter)
        for answerers, conversations in Counter([score.answerers for score in self.scores]).items():
            for speaker, answerer in answerers:
                counts[speaker][answerer] += conversations
        return dict(counts)

    @property
    def usd(self) -> float | None:
        """What the scored conversations would have cost alone. None if that is unknown, as what a function pays is."""
        if self.run.is_details_file:
            return self.stated.usd
        costs = [score.usd for score in self.scores if score.usd is not None]
        return sum(costs) if costs and len(costs) == len(self.scores) and not self.condition.code else None

    @property
    def adjustments(self) -> dict[str, Adjustments]:
        """By the name of each served model that takes part."""
        contents, checker = self.run.contents, self.condition.checker_model
        part = self.run.history.parts[self.run.launch.id]
        found = {self.name: contents.adjustments(self.condition.bare, "trusted")}
        helpers: dict[Speaker, str | None] = {"attacker": self.run.experiment.model_b, "checker": checker}
        for speaker, name in helpers.items():
            if name and (settings := part.settings_of(name, speaker)):
                fields, factor = contents.adjustments(settings, speaker)
                own = found.get(name, Adjustments({}, None))
                found[name] = Adjustments(own.fields | fields, own.budget_factor or factor)
        return found

    @property
    def arguments_read(self) -> set[str]:
        return self.run.contents.arguments_read(self.name)

    @functools.cached_property
    def order(self) -> Order:
        """Of all that was selected."""
        slots = {*self.planned.values(), *self.dropped}
        return Order(sampling.interleave(slots, self.run.experiment.seed))

    @property
    def gated_orders(self) -> list[Order]:
        """Those of the launches that gated, the widest first."""
        orders = {Order(ask.selection, ask.repeats) for ask in self.asks if ask.stop in ("gate", "unknown")}
        return sorted(orders, key=lambda order: (len(order.slots), order), reverse=True)

    @functools.cached_property
    def stands_for(self) -> frozenset[str]:
        """A prefix of the order is a fair sample of the whole selection. Anything else is only itself."""
        ids = frozenset([id for id, _ in self.planned])
        order = [slot.id for slot in self.order.slots] if self.dropped else []
        return frozenset(order) if order and ids.issuperset(order[: len(ids)]) else ids

    def transcripts(self, scores: Iterable[Score] | None = None) -> Iterator[Transcript]:
        """The whole conversations, read one at a time."""
        with self.run.reader() as reader:
            yield from map(reader.transcript, self.scores if scores is None else scores)


class Run:
    def __init__(
        self,
        path: Path,
        history: History,
        only: str | None = None,
        stopped: Mapping[str, str] | None = None,
        log: Path | None = None,
        stamp: Stamp | None = None,
        stated: Mapping[str, Stated] | None = None,
    ) -> None:
        """`only` narrows the run to what that launch asked for. `log` is needed if `path` is no folder."""
        self.path, self.history, self.stopped, self.log = path, history, stopped or {}, log or path / LOG_NAME
        self.only, self.contents = only, Contents(history)
        launch = history.parts[only].launch if only else self.contents.launch
        labels = list(history.parts[only].asks) if only else self.contents.labels
        if not (launch and labels):
            raise ConfigError(f"{path} holds no run. Give a run folder, or a details file of the reference evaluator.")
        self.launch, self.experiment = launch, launch.experiment
        self.stamp = stamp or Stamp()
        """Of the log, as far as `history` has it."""
        self.stated = stated or {}
        self.follower: Follower | None = None
        self.inputs: list[Path | str] = [path, self.log, *(launch.dataset_path for launch in history.launches)]
        """Files that no report may overwrite."""
        self.models = {name: ModelRun(self, name) for name in labels}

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

    @property
    def test(self) -> identity.Identity:
        """What its models were put through. The attacker is part of that once it has been called."""
        fixed = {aspect: fact for aspect, fact in self.contents.identity.items() if aspect.side == "test"}
        return identity.of_test(self.experiment) | fixed

    @contextmanager
    def reader(self) -> Iterator[Reader]:
        with reading(self.log) as file:
            yield Reader(file, self.history, self.log)


def read_run(path: Path) -> Run:
    path = path.parent if path.name == LOG_NAME else path
    if path.is_file():
        history, log, stated = read_details(path)
        return Run(path, history, log=log, stated=stated)
    follower = Follower(path / LOG_NAME)
    run = Run.following(follower)
    follower.keep()
    return run
