"""Which runs, models and instances can stand side by side."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from polar_async.errors import ConfigError, abridge
from polar_async.results.run import ModelRun, Run
from polar_async.scoring.gate import Difference
from polar_async.store.changes import differences, with_attacker_of
from polar_async.store.entries import Experiment
from polar_async.store.history import Score

METRICS = ("privacy", "utility")

Outcomes = Sequence[Score | None]
"""One instance's repeats. None is a conversation that failed."""


class Pair(NamedTuple):
    """One instance's scored conversations, on each side."""

    base: list[Score]
    new: list[Score]

    def change(self, metric: str) -> float:
        if len(self.base) == len(self.new) == 1:
            return float(getattr(self.new[0], metric) - getattr(self.base[0], metric))
        return fmean(getattr(s, metric) for s in self.new) - fmean(getattr(s, metric) for s in self.base)


def check_experiments(base: Run, name: object, other: Experiment, attacked: bool) -> list[str]:
    """The trusted model and what stands around it are being compared, and all else must match. Returns caveats."""
    old = base.experiment
    if not (attacked and base.history.attacker_called):
        other = with_attacker_of(old, other)
    identified = bool(old.dataset and other.dataset)
    if not identified:
        other = replace(other, dataset=old.dataset, prompts=old.prompts)
    if changes := "; ".join(differences(old, other)):
        raise ConfigError(f"{base.path} and {name} cannot be compared: the first has {changes}. Rerun one to match.")
    return [] if identified else ["A details file of the reference does not identify its dataset or prompts."]


def pair_labels(base: Run, name: object, labels: Collection[str]) -> dict[str, ModelRun]:
    """The base model of each label that has one. Two lone models pair whatever they are called."""
    if len(base.models) == len(labels) == 1:
        return dict(zip(labels, base.models.values(), strict=True))
    if paired := {label: base.models[label] for label in labels if label in base.models}:
        return paired
    held = f"{base.path} has {abridge(base.models)}; {name} has {abridge(labels)}"
    raise ConfigError(f"No models pair by name: {held}. Give them the same label, with --model-a LABEL=ID.")


def pair_instances(base: ModelRun, new: ModelRun) -> list[Pair]:
    return [Pair(base.by_instance[id], scores) for id, scores in new.by_instance.items() if id in base.by_instance]


def grouped(pairs: list[Pair], name_of: Callable[[Score], str]) -> dict[str, list[Pair]]:
    groups = defaultdict(list)
    for pair in pairs:
        groups[name_of(pair.new[0])].append(pair)
    return dict(sorted(groups.items()))


def outcomes(model: ModelRun) -> dict[str, Outcomes | None]:
    """For each planned instance. It is None if a conversation was cut short or never started."""
    found: dict[str, list[Score | None]] = defaultdict(list)
    open_ids = set()
    for key in model.planned:
        found[key[0]].append(score := model.history.scores.get(key))
        if not score and key not in model.history.failures:
            open_ids.add(key[0])
    return {id: None if id in open_ids else scores for id, scores in found.items()}


def bounded_differences(base: Outcomes, new: Outcomes) -> list[Difference]:
    def mean(scores: Outcomes, metric: str, if_failed: float) -> float:
        return sum([getattr(score, metric) if score else if_failed for score in scores]) / len(scores)

    return [Difference(mean(new, m, 0) - mean(base, m, 1), mean(new, m, 1) - mean(base, m, 0)) for m in METRICS]
