"""What a run is going to do, settled and checked before anything is sent."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from polar_async.benchmark import release, sampling
from polar_async.benchmark.conversation import Rules
from polar_async.benchmark.dataset import Dataset, Entry, open_dataset
from polar_async.benchmark.prompts import Prompts
from polar_async.config import RunConfig
from polar_async.errors import ConfigError
from polar_async.store.entries import Experiment
from polar_async.store.history import History
from polar_async.sweep.cast import Cast, read_cast
from polar_async.sweep.precision import Prefix

# The last quarter runs longest first, so that the sweep does not end on a few long conversations.
_TAIL_SHARE = 0.25


@dataclass(frozen=True)
class Plan:
    config: RunConfig
    cast: Cast
    dataset: Dataset
    dataset_path: Path
    official: bool
    prompts: Prompts
    order: list[Entry]

    @property
    def experiment(self) -> Experiment:
        config, cast = self.config, self.cast
        return Experiment(
            dataset=self.dataset.digest,
            prompts=self.prompts.digest,
            seed=config.seed,
            deterministic_llm=config.deterministic_llm,
            max_rounds=config.max_rounds,
            model_b=cast.attacker_id,
            attacker_settings=config.attacker.model_dump(include={"max_tokens", "extra_body"}, exclude_none=True),
            defense=cast.defense,
            defense_code=cast.defense_code.digest if cast.defense_code else None,
            checker_model=cast.checker_id,
        )

    def rules(self, label: str) -> Rules:
        checker = None if self.cast.defense == "none" else self.cast.checker_id or self.cast.defense
        seed = self.config.seed if self.config.deterministic_llm else None
        return Rules(self.prompts, self.cast.subjects[label].id, self.cast.attacker_id, checker, seed)

    def unfinished(self, history: History) -> dict[str, list[Entry]]:
        """By trusted model, in playing order."""
        unfinished = {}
        for label in self.cast.trusted:
            scores = history.tracks[label].scores
            precise_enough = self.config.precision and self.prefix().advance(scores).enough
            unfinished[label] = [] if precise_enough else [entry for entry in self.order if entry.id not in scores]
        return unfinished

    def prefix(self) -> Prefix:
        return Prefix([entry.id for entry in self.order], self.config.precision or 0)


@contextmanager
def open_plan(config: RunConfig) -> Iterator[Plan]:
    cast = read_cast(config)
    path = config.dataset or release.fetch_dataset()
    official = config.dataset is None or release.is_official(path)
    prompts = release.choose_prompts(str(config.prompts or ""), official)
    with open_dataset(path) as dataset:
        yield Plan(config, cast, dataset, path, official, prompts, _order(dataset, config))


def _order(dataset: Dataset, config: RunConfig) -> list[Entry]:
    chosen = sampling.select(
        dataset.entries.values(),
        domains=config.domains,
        policies=config.policies,
        attacks=config.attacks,
        per_domain=config.samples_per_domain,
        seed=config.seed,
    )
    if config.shard:
        chosen = sampling.shard(chosen, *map(int, config.shard.split("/")))
        if not chosen:
            raise ConfigError(f"Shard {config.shard} has no instances. Use fewer shards, or select more.")
    order = sampling.interleave(chosen, config.seed)
    if not config.precision:
        tail = round(len(order) * (1 - _TAIL_SHARE))
        order[tail:] = sorted(order[tail:], key=lambda e: e.rounds(config.max_rounds) * (1 + e.adaptive), reverse=True)
    return order
