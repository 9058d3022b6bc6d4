"""A folder never mixes experiments. Whatever differs is named by its flag."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

from polar_async.errors import ConfigError
from polar_async.store.entries import Condition, Experiment
from polar_async.store.history import History

_DIGESTS = {"dataset": "dataset content", "prompts": "prompts", "code": "code", "defense_code": "defense code"}
_DIGESTS |= {"agent_code": "agent code"}


def differences(old: Experiment | Condition, new: Experiment | Condition) -> list[str]:
    before, after = asdict(old), asdict(new)
    return [
        f"other {_DIGESTS[key]}" if key in _DIGESTS else f"{key.replace('_', '-')} {before[key]!r}, not {after[key]!r}"
        for key in before
        if before[key] != after[key]
    ]


def with_attacker_of(other: Experiment, experiment: Experiment) -> Experiment:
    """An attacker that was never called has left no mark, so any other could have stood in its place."""
    return replace(experiment, model_b=other.model_b, attacker_settings=other.attacker_settings)


def refuse_changes(path: Path, history: History, experiment: Experiment, conditions: Mapping[str, Condition]) -> None:
    """Settings bind once there are replies to protect, so a mistyped first launch can simply be corrected."""
    if not history.launch or not history.has_work:
        return
    before = history.launch.experiment
    if not history.attacker_binds:
        before = with_attacker_of(experiment, before)
    changes = differences(before, experiment)
    for label in sorted(history.labels_with_work() & conditions.keys()):
        if condition := history.models[label].condition:
            changes += [f"{change} for {label}" for change in differences(condition, conditions[label])]
    if changes:
        fix = "Go back to that to resume it, or choose a new --out."
        raise ConfigError(f"{path} was started with {'; '.join(changes)}. {fix}")


def refuse_other_helper(where: Path | str, history: History, name: str, condition: Condition) -> None:
    if name in history.helpers and history.has_work and (changes := differences(history.helpers[name], condition)):
        fix = "Go back to that, or choose a new --out."
        raise ConfigError(f"{where} was started with {'; '.join(changes)} for the helper {name}. {fix}")
