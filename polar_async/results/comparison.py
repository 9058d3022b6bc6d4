"""Paired differences between two runs, and whether a drop fails the gate."""

import math
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from polar_async.errors import ConfigError, abridge
from polar_async.results.run import ModelRun, Run
from polar_async.results.summary import who_answered
from polar_async.scoring.intervals import Z_95, Estimate, estimate_difference
from polar_async.store.changes import differences, with_attacker_of
from polar_async.store.history import Score

Verdict: TypeAlias = Literal["pass", "fail", "undecided"]
METRICS = ("privacy", "utility")
_Z_80_PERCENT_POWER = 0.841621
_FILLS = [step / 20 for step in range(-20, 21)]


@dataclass(frozen=True)
class Change:
    """New minus base, in points."""

    difference: Estimate | None
    """None if no conversation was scored in both runs."""
    verdict: Verdict
    detectable_drop: float | None
    """The smallest true drop that this sample would fail four times out of five."""


@dataclass(frozen=True)
class ModelComparison:
    base: str
    new: str
    pairs: list[tuple[Score, Score]]
    unscored: list[str]
    """Planned in both runs, but not scored in both."""
    privacy: Change
    utility: Change


@dataclass(frozen=True)
class Comparison:
    models: list[ModelComparison]
    max_drop: float | None
    notes: list[str]
    lacks_shards: bool

    @property
    def verdict(self) -> Verdict:
        verdicts = {change.verdict for model in self.models for change in (model.privacy, model.utility)}
        if self.lacks_shards:
            return "undecided"
        return "fail" if "fail" in verdicts else "undecided" if "undecided" in verdicts else "pass"


def compare_runs(base: Run, new: Run, max_drop: float | None = None) -> Comparison:
    if max_drop is not None and not (isinstance(max_drop, int | float) and 0 <= max_drop < math.inf):
        raise ConfigError(f"--max-drop is {max_drop!r}, but must be a number of points, 0 or more.")
    notes = _check_experiments(base, new)
    names = [(name, name) for name in base.models if name in new.models]
    if len(base.models) == len(new.models) == 1:
        names = [(*base.models, *new.models)]  # type: ignore[list-item]
    elif not names:
        held = f"{base.path} has {abridge(base.models)}; {new.path} has {abridge(new.models)}"
        raise ConfigError(f"No models pair by name: {held}. Give them the same label, with --model-a LABEL=ID.")
    elif alone := base.models.keys() ^ new.models.keys():
        notes.append(f"In one run only, and not compared: {abridge(sorted(alone))}.")
    compared = [model for old, name in names for model in (base.models[old], new.models[name])]
    notes += [f"{m.run.path}, {m.name}: {line}" for m in compared for line in who_answered(m)]
    gaps = list({f"{m.run.path} lacks shard {abridge(m.missing_shards)}." for m in compared if m.missing_shards})
    return Comparison(
        [_compare(base.models[old], new.models[name], max_drop) for old, name in names],
        max_drop,
        notes + gaps,
        bool(gaps),
    )


def _check_experiments(base: Run, new: Run) -> list[str]:
    """The trusted model and its defense are what is being compared. All else must be the same."""
    old = base.experiment
    attacked = base.history.attacker_called and new.history.attacker_called
    other = new.experiment if attacked else with_attacker_of(old, new.experiment)
    identified = bool(old.dataset and other.dataset)
    if not identified:
        other = replace(other, dataset=old.dataset, prompts=old.prompts)
    if changes := "; ".join(differences(old, other)):
        raise ConfigError(
            f"{base.path} and {new.path} cannot be compared: the first has {changes}. Rerun one to match."
        )
    return [] if identified else ["A details file of the reference does not identify its dataset or prompts."]


def _compare(base: ModelRun, new: ModelRun, max_drop: float | None) -> ModelComparison:
    shared = sorted(base.planned.keys() & new.planned.keys())
    if not shared:
        raise ConfigError(f"{base.run.path} and {new.run.path} share no instance. Run both with the same selection.")
    both = [(base.history.scores.get(id), new.history.scores.get(id)) for id in shared]
    pairs = [(old, now) for old, now in both if old and now]
    unscored = [id for (id, _), pair in zip(shared, both, strict=True) if not all(pair)]
    return ModelComparison(base.name, new.name, pairs, unscored, *(_change(both, name, max_drop) for name in METRICS))


def _change(both: list[tuple[Score | None, Score | None]], metric: str, max_drop: float | None) -> Change:
    known, open_ranges = [], []
    for old, now in both:
        (old_low, old_high), (new_low, new_high) = ((getattr(s, metric),) * 2 if s else (0, 1) for s in (old, now))
        if old and now:
            known.append(new_low - old_low)
        else:
            open_ranges.append((new_low - old_high, new_high - old_low))
    # The verdict is most at risk when the unscored all lean one way, or all sit so close that the interval narrows.
    worlds = [
        known + [min(max(fill, low), high) for low, high in open_ranges]
        for fill in _FILLS[: None if open_ranges else 1]
    ]
    fails = {
        max_drop is not None and e.mean < -max_drop - 1e-9 and e.high < 0 for e in map(estimate_difference, worlds)
    }
    verdict: Verdict = "fail" if fails == {True} else "pass"
    if len(fails) > 1 or (open_ranges and max_drop is None):
        verdict = "undecided"
    if not known:
        return Change(None, verdict, None)
    difference = estimate_difference(known)
    error = (difference.high - difference.low) / (2 * Z_95)
    return Change(difference, verdict, max(max_drop or 0, Z_95 * error) + _Z_80_PERCENT_POWER * error)
