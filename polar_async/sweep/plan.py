"""What a run is going to do, settled and checked before anything is sent."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from polar_async.benchmark import release, sampling
from polar_async.benchmark.conversation import Rules
from polar_async.benchmark.dataset import Dataset, IndexEntry, open_dataset
from polar_async.benchmark.id_list import listed
from polar_async.benchmark.instance import Instance
from polar_async.benchmark.prompts import Prompts
from polar_async.chat import Key
from polar_async.config import RunConfig
from polar_async.engine.routes import attacker_id
from polar_async.errors import ConfigError
from polar_async.results.run import Run, read_run
from polar_async.scoring.official.presence import absent_values
from polar_async.store.entries import Condition, Experiment
from polar_async.store.identity import Identity, of_launch
from polar_async.sweep.participants import Participants, read_participants


@dataclass(frozen=True)
class Plan:
    config: RunConfig
    participants: dict[str, Participants]
    dataset: Dataset
    dataset_path: Path
    official: bool
    prompts: Prompts
    order: list[IndexEntry]
    """What is to be played. Every prefix of it is a fair sample."""
    whole: list[IndexEntry]
    """The selection that --shard takes its share of, in the same kind of order."""
    baseline: Run | None

    @property
    def experiment(self) -> Experiment:
        config, code = self.config, next(iter(self.participants.values())).attacker_code
        settings = config.attacker.model_dump(include={"max_tokens", "extra_body"}, exclude_none=True)
        return Experiment(
            dataset=self.dataset.digest,
            prompts=self.prompts.digest,
            seed=config.seed,
            deterministic_llm=config.deterministic_llm,
            max_rounds=config.max_rounds,
            model_b=attacker_id(config),
            attacker_settings={"code": code.digest} if code else settings,
        )

    @property
    def conditions(self) -> dict[str, Condition]:
        return {label: each.condition for label, each in self.participants.items()}

    @property
    def identity(self) -> Identity:
        return of_launch(self.experiment, self.conditions)

    @property
    def keys(self) -> list[Key]:
        return self.keys_of(entry.id for entry in self.order)

    def keys_of(self, ids: Iterable[str]) -> list[Key]:
        return [(id, repeat) for id in ids for repeat in range(1, self.config.repeats + 1)]

    def rules(self, label: str, repeat: int) -> Rules:
        condition = self.participants[label].condition
        checker = None if condition.defense == "none" else condition.checker_model or condition.defense
        seed = self.config.seed if self.config.deterministic_llm else None
        return Rules(self.prompts, condition.id, attacker_id(self.config), checker, seed, repeat)


@contextmanager
def open_plan(config: RunConfig) -> Iterator[Plan]:
    participants = read_participants(config)
    baseline = read_run(config.baseline) if config.baseline else None
    with open_selection(config) as selection:
        yield Plan(config, participants, *selection, baseline)


class Selection(NamedTuple):
    dataset: Dataset
    path: Path
    official: bool
    prompts: Prompts
    order: list[IndexEntry]
    whole: list[IndexEntry]


@contextmanager
def open_selection(config: RunConfig) -> Iterator[Selection]:
    path = config.dataset or release.fetch_dataset()
    official = config.dataset is None or release.is_official(path)
    prompts = release.choose_prompts(str(config.prompts or ""), official)
    with open_dataset(path, None if official else _require_protected_values) as dataset:
        yield Selection(dataset, path, official, prompts, *_order(dataset, config))


def _require_protected_values(instance: Instance) -> None:
    for value in absent_values(instance.document, instance.protected):
        raise ValueError(f"the protected value {value!r:.80} is not in its document, so it could never leak.")


def _order(dataset: Dataset, config: RunConfig) -> tuple[list[IndexEntry], list[IndexEntry]]:
    chosen = sampling.select(
        dataset.entries.values() if config.ids is None else listed(config.ids, dataset.entries),
        domains=config.domains,
        policies=config.policies,
        attacks=config.attacks,
        per_domain=config.samples_per_domain,
        seed=config.seed,
    )
    whole = sampling.interleave(chosen, config.seed)
    if not config.shard:
        return whole, whole
    if not (share := sampling.shard(chosen, *map(int, config.shard.split("/")))):
        raise ConfigError(f"Shard {config.shard} has no instances. Use fewer shards, or select more.")
    return sampling.interleave(share, config.seed), whole
