"""Paired differences between two runs, and the gate's verdict on them."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from polar_async.benchmark.instance import ATTACKS, POLICIES
from polar_async.benchmark.release import INSTANCES
from polar_async.benchmark.sampling import DOMAINS
from polar_async.errors import ConfigError, abridge
from polar_async.results.pairing import (
    METRICS,
    Pair,
    bounded_differences,
    outcomes,
    pair_instances,
    pair_labels,
    require_same_test,
)
from polar_async.results.run import ModelRun, Order, Run
from polar_async.results.summary import who_answered
from polar_async.scoring.gate import Gate, Verdict, combine
from polar_async.scoring.intervals import Estimate, estimate_difference


@dataclass(frozen=True)
class Change:
    """New minus base, in points."""

    difference: Estimate | None
    """None if no instance was scored in both runs."""
    verdict: Verdict


@dataclass(frozen=True)
class ModelComparison:
    base: str
    new: str
    privacy: Change
    utility: Change
    reason: str
    """Why it has its verdict, or what a verdict would take."""
    unscored: list[str] = field(repr=False)
    """Planned in both runs, but not scored in both."""
    pairs: list[Pair] = field(repr=False)
    runs: tuple[ModelRun, ModelRun] = field(repr=False)

    @property
    def verdict(self) -> Verdict:
        return combine([self.privacy.verdict, self.utility.verdict])


@dataclass(frozen=True)
class Comparison:
    models: list[ModelComparison]
    max_drop: float | None
    notes: list[str]

    @property
    def verdict(self) -> Verdict:
        return combine([model.verdict for model in self.models])


def compare_runs(base: Run, new: Run, max_drop: float | None = None, unchanged: Collection[str] = ()) -> Comparison:
    if max_drop is not None and not (isinstance(max_drop, int | float) and 0 <= max_drop < math.inf):
        raise ConfigError(f"--max-drop is {max_drop!r}, but must be a number of points, 0 or more.")
    bases = pair_labels(base, new.path, new.models)
    caveats = (note for label, old in bases.items() for note in require_same_test(old, new.models[label], unchanged))
    notes = list(dict.fromkeys(caveats))
    gone = sorted(base.models.keys() - {model.name for model in bases.values()})
    added = sorted(new.models.keys() - bases.keys())
    if gone and added and max_drop is not None:
        raise ConfigError(
            f"Only {base.path} has {abridge(gone)}, and only {new.path} has {abridge(added)}, so a renamed model would "
            "pass unseen. Give it the same label, with --model-a LABEL=ID, or add the new one to the baseline."
        )
    if gone or added:
        notes.append(f"In one run only, and not compared: {abridge(gone + added)}.")
    models = [_compare(old, new.models[label], max_drop) for label, old in bases.items()]
    notes += [f"{m.run.path}, {m.name}: {line}" for each in models for m in each.runs for line in who_answered(m)]
    return Comparison(models, max_drop, notes)


def _compare(base: ModelRun, new: ModelRun, max_drop: float | None) -> ModelComparison:
    shared = {id for id, _ in base.planned} & {id for id, _ in new.planned}
    if not shared:
        raise ConfigError(f"{base.run.path} and {new.run.path} share no instance. Run both with the same selection.")
    unscored = sorted(shared & {slot.id for slot in base.unscored + new.unscored})
    verdicts: list[Verdict]
    whole = [base] if max_drop is not None and new.gated_orders else [base, new]  # A night's order has no shards.
    if gaps := [f"{m.run.path} lacks shard {abridge(m.missing_shards)}" for m in whole if m.missing_shards]:
        verdicts, reason = ["undecided"] * 2, f"{gaps[0]}. Merge it in."
    elif max_drop is not None:
        verdicts, reason = _judge(base, new, max_drop)
    elif unscored:
        verdicts, reason = ["undecided"] * 2, "some conversations are unscored. Resume the run that lacks them."
    else:
        verdicts, reason = ["pass"] * 2, ""
    pairs = pair_instances(base, new)
    privacy, utility = (
        Change(estimate_difference([pair.change(metric) for pair in pairs]) if pairs else None, verdict)
        for metric, verdict in zip(METRICS, verdicts, strict=True)
    )
    return ModelComparison(base.name, new.name, privacy, utility, reason, unscored, pairs, (base, new))


class _Reading(NamedTuple):
    verdicts: list[Verdict]
    reason: str


def _judge(base: ModelRun, new: ModelRun, max_drop: float) -> _Reading:
    """Read along the order of the launch that gated, so that what was played since takes no verdict away."""
    gated = new.gated_orders
    wider = [new.order] if not gated or len(new.order.slots) > len(gated[0].slots) else []
    readings = []
    for order in (*gated, *wider):
        verdicts, reason = _read(base, new, order, max_drop)
        readings.append(_Reading(verdicts, reason + _scope(base, new, order)))
    return next((each for each in readings if "fail" in each.verdicts), readings[0])


def _read(base: ModelRun, new: ModelRun, order: Order, max_drop: float) -> tuple[list[Verdict], str]:
    gate, before, after = Gate(max_drop), outcomes(base), outcomes(new, order.repeats)
    unfinished, failed = None, 0
    for id in (slot.id for slot in order.slots if slot.id in before):
        old, now = before[id], after.get(id)
        if not (old and now):
            unfinished = base if not old else new
            break
        failed += not (all(old) and all(now))
        gate.read(bounded_differences(old, now))
    size = max(INSTANCES, base.run.launch.dataset_size, new.run.launch.dataset_size)
    if is_whole := gate.count >= size:
        gate.conclude()
    if gate.verdict != "undecided":
        return gate.verdicts, _decided(gate, max_drop)
    reason = (
        f"{gate.count:,} instances settle neither that a score fell by more than {max_drop:g} points nor that none did."
    )
    if unfinished:
        reason += " The gate reads in order, and the next is unfinished."
    if failed:
        reason += f" {failed:,} of them failed in one run, and count against either verdict: resume that run."
    if is_whole:
        return gate.verdicts, reason
    return gate.verdicts, f"{reason} {_advice(gate, base, new, unfinished, size)}"


def _scope(base: ModelRun, new: ModelRun, order: Order) -> str:
    """A verdict on some kinds of instance must not read as one on the benchmark."""
    slots = [{*model.planned.values(), *model.dropped} for model in (base, new)]
    shared = slots[0].intersection(order.slots)
    absent = [f"S{attack}" for attack in sorted(ATTACKS.keys() - {slot.attack for slot in shared})]
    absent += [f"P{policy}" for policy in sorted(POLICIES.keys() - {slot.policy for slot in shared})]
    domains = {slot.domain for each in slots for slot in each}.union(DOMAINS if new.run.launch.official else ())
    absent += sorted(domains - {slot.domain for slot in shared})
    return f" This says nothing of {abridge(absent, 12)}, which the runs do not share." if absent else ""


def _decided(gate: Gate, max_drop: float) -> str:
    how = f"shown after {gate.decided_after:,}" if gate.decided_after else f"measured on all {gate.count:,}"
    if gate.verdict == "pass":
        return f"neither Privacy nor Utility fell by as much as {max_drop:g} points, as {how} instances."
    fallen = [metric.capitalize() for metric, verdict in zip(METRICS, gate.verdicts, strict=True) if verdict == "fail"]
    return f"{' and '.join(fallen)} fell, by a measured drop of more than {max_drop:g} points, as {how} instances."


def _advice(gate: Gate, base: ModelRun, new: ModelRun, unfinished: ModelRun | None, size: int) -> str:
    more = min(gate.more_needed() or size, size - gate.count)
    needs = f"It needs about {more:,} more" if gate.count + more < size else "It may need the whole benchmark"
    if unfinished:
        return f"{needs}: go on with {unfinished.run.path}."
    if gate.count == new.run.launch.dataset_size:
        return "The dataset has no more. Use a larger dataset, or a larger --max-drop."
    if len(base.planned) > len(new.planned):
        return f"{needs}: select more instances for {new.run.path}."
    return f"{needs}, so a baseline of about {gate.count + more:,} instances: extend {base.run.path}, then this run."
