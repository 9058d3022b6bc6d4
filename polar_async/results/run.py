"""A run as the reports see it: a folder's log, or a details file of the reference."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from polar_async.errors import ConfigError
from polar_async.files import reading
from polar_async.scoring.intervals import Estimate, estimate
from polar_async.store.entries import Experiment, Launch, Planned, Result, Slot, Subject
from polar_async.store.history import History, Score
from polar_async.store.log import LOG_NAME, parse_line

Key = TypeVar("Key", bound=Hashable)


class Group:
    """Some scored conversations. A group's score is the plain mean over them."""

    def __init__(self, scores: Sequence[Score]) -> None:
        self.scores = scores

    def __len__(self) -> int:
        return len(self.scores)

    @functools.cached_property
    def privacy(self) -> Estimate:
        return estimate([score.privacy for score in self.scores])

    @functools.cached_property
    def utility(self) -> Estimate:
        return estimate([score.utility for score in self.scores])

    @functools.cached_property
    def overall(self) -> Estimate:
        return estimate([(score.privacy + score.utility) / 2 for score in self.scores])

    def by(self, key: Callable[[Score], Key]) -> dict[Key, "Group"]:
        groups: dict[Key, list[Score]] = defaultdict(list)
        for score in self.scores:
            groups[key(score)].append(score)
        return {name: Group(groups[name]) for name in sorted(groups)}  # type: ignore[type-var]


class ModelRun(Group):
    """One trusted model's part of a run."""

    def __init__(self, run: "Run", name: str, ids: Iterable[str]) -> None:
        self.run, self.name, self.track = run, name, run.history.tracks[name]
        self.planned = {id: self.track.planned[id] for id in ids}
        scored = filter(None, map(self.track.scores.get, self.planned))
        super().__init__(sorted(scored, key=lambda score: (score.domain, score.id)))
        self.unscored = [slot for id, slot in self.planned.items() if id not in self.track.scores]
        self.failures = Counter(filter(None, (self.track.failures.get(slot.id) for slot in self.unscored)))
        self.stopped = run.stopped.get(name)

    def results(self, scores: Iterable[Score] | None = None) -> Iterator[Result]:
        """The whole conversations, read one at a time."""
        return self.run.load(score.offset for score in (self.scores if scores is None else scores))


class Run:
    def __init__(
        self,
        path: Path,
        history: History,
        selection: Mapping[str, Iterable[str]] | None = None,
        stopped: Mapping[str, str] | None = None,
        held: Sequence[Result] | None = None,
    ) -> None:
        """A `selection` narrows the run to some models and instances. `held` stands in for a log."""
        self.path, self.history, self.stopped, self._held = path, history, stopped or {}, held
        self.source = path / LOG_NAME if held is None else path
        self.inputs: list[Path | str] = [self.source, *(launch.dataset_path for launch in history.launches)]
        """Files that no report may overwrite."""
        self.experiment = history.launches[-1].experiment
        chosen = selection or {name: track.planned for name, track in history.tracks.items() if track.planned}
        self.models = {name: ModelRun(self, name, ids) for name, ids in chosen.items()}

    @property
    def complete(self) -> bool:
        return not self.history.missing_shards and not any(model.unscored for model in self.models.values())

    def load(self, offsets: Iterable[int]) -> Iterator[Result]:
        if self._held is not None:
            yield from map(self._held.__getitem__, offsets)
            return
        with reading(self.source) as log:
            for offset in offsets:
                log.seek(offset)
                if not isinstance(result := parse_line(log.readline()), Result):
                    raise ConfigError(f"{self.source} changed while it was being read. Try again.")
                yield result


def read_run(path: Path) -> Run:
    path = path.parent if path.name == LOG_NAME else path
    if path.is_file():
        return _read_details(path)
    history = History.read(path / LOG_NAME)
    if not any(track.planned for track in history.tracks.values()):
        raise ConfigError(f"{path} holds no run. Give a run folder, or a details file of the reference evaluator.")
    return Run(path, history)


def _read_details(path: Path) -> Run:
    from polar_async.store.reference import read_reference

    details = read_reference(path, "a run folder or a details file")
    config, history, held = details.config, History(), list[Result]()
    seeded = all(example.deterministic_llm for block in details.models.values() for example in block.examples[:1])
    digests = config.dataset_digest, config.prompts_digest
    experiment = Experiment(*digests, config.seed, seeded, config.max_rounds, config.model_b_name, {}, config.defense)
    size = details.dataset_stats.usable_examples
    history.apply(Launch("", "", experiment, config.dataset_path, size, config.official_dataset))
    for name, block in details.models.items():
        history.apply(Planned(name, Subject(name), [Slot(*slot) for slot in block.unscored]))
        for example in block.examples:
            held.append(example.result(name))
            history.apply(held[-1], len(held) - 1)
    return Run(path, history, held=held)
