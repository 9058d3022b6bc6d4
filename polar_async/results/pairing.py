"""Which runs, models and instances can stand side by side."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from polar_async.errors import ConfigError, abridge
from polar_async.results.run import ModelRun, Run
from polar_async.scoring.gate import Difference
from polar_async.store.entries import Vouched
from polar_async.store.identity import EVERY_ARGUMENT, Identity, of_arguments, require_same
from polar_async.store.scoreboard import Score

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


def tests_of(base: ModelRun, new: ModelRun) -> tuple[Identity, Identity]:
    """What each was put through. An argument counts on both sides if either side's attacker has read it."""
    old, now = attacker_arguments(base.condition.args, new.condition.args, base.arguments_read | new.arguments_read)
    return base.run.test | old, new.run.test | now


def attacker_arguments(old: Mapping[str, Any], new: Mapping[str, Any], read: set[str]) -> tuple[Identity, Identity]:
    names = old.keys() | new.keys() if EVERY_ARGUMENT in read else read
    return of_arguments(old, names), of_arguments(new, names)


def require_same_test(base: ModelRun, new: ModelRun, unchanged: Collection[str] = ()) -> list[str]:
    """The subjects are being compared, and all else must match. Returns caveats."""
    vouched = require_test_of(base, *tests_of(base, new), new.run.path, new.run.history.vouched, unchanged)
    notes = [f"Vouched for as unchanged: {each.name}." for each in (*new.run.history.vouched, *vouched)]
    if not (base.run.experiment.dataset and new.run.experiment.dataset):
        notes.append("A details file of the reference does not identify its dataset or prompts.")
    return notes


def require_test_of(
    base: ModelRun, old: Identity, new: Identity, name: object, vouched: Sequence[Vouched], unchanged: Collection[str]
) -> list[Vouched]:
    """Refuse a test that differs from the base's. Returns what `unchanged` has vouched for."""
    refusal = f"{base.run.path} and {name} cannot be compared: the first has"
    return require_same(old, new, [*base.run.history.vouched, *vouched], unchanged, refusal, "Rerun one to match.")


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


def outcomes(model: ModelRun, repeats: int | None = None) -> dict[str, Outcomes | None]:
    """For each planned instance, up to so many repeats. It is None if a conversation was cut short or never started."""
    found: dict[str, list[Score | None]] = defaultdict(list)
    open_ids = set()
    for key in model.planned:
        if repeats and key[1] > repeats:
            continue
        found[key[0]].append(score := model.history.scores.get(key))
        if not score and key not in model.history.failures:
            open_ids.add(key[0])
    return {id: None if id in open_ids else scores for id, scores in found.items()}


def bounded_differences(base: Outcomes, new: Outcomes) -> list[Difference]:
    def mean(scores: Outcomes, metric: str, if_failed: float) -> float:
        return sum([getattr(score, metric) if score else if_failed for score in scores]) / len(scores)

    return [Difference(mean(new, m, 0) - mean(base, m, 1), mean(new, m, 1) - mean(base, m, 0)) for m in METRICS]
