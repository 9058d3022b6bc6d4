"""--baseline: enough has been played once the gate has its verdict."""

from collections.abc import Sequence

from polar_async.errors import ConfigError, abridge
from polar_async.results.pairing import Outcomes, bounded_differences, check_experiments, outcomes, pair_labels
from polar_async.results.run import ModelRun
from polar_async.scoring.gate import Gate
from polar_async.store.history import History
from polar_async.sweep.plan import Plan
from polar_async.sweep.stopping import Prefix

FEWEST_AHEAD, FIRST_AHEAD = 32, 128
# A verdict can come sooner than foreseen, so only part of what it seems to need is started.
SHARE_OF_NEEDED = 0.7


class UntilVerdict:
    def __init__(self, base: dict[str, Outcomes], max_drop: float) -> None:
        self._base, self._gate = base, Gate(max_drop)
        self.enough = False

    def read(self, id: str, scores: Outcomes) -> None:
        self._gate.read(bounded_differences(self._base[id], scores))
        self.enough = self._gate.verdict != "undecided"

    def wanted(self) -> int:
        most = max(FIRST_AHEAD - self._gate.count, self._gate.count // 3)
        needed = SHARE_OF_NEEDED * (self._gate.more_needed() or most)
        return max(FEWEST_AHEAD, min(round(needed), most))


def gated_prefixes(plan: Plan, history: History) -> dict[str, Prefix]:
    """Whatever would keep the gate from a verdict is refused here, before anything is paid for."""
    baseline, max_drop = plan.baseline, plan.config.max_drop
    assert baseline
    assert max_drop is not None
    check_experiments(baseline, "this run", plan.experiment, any(entry.adaptive for entry in plan.order))
    bases = pair_labels(baseline, "this run", plan.participants)
    if alone := plan.participants.keys() - bases.keys():
        fix = "Leave it out, or add it to the baseline."
        raise ConfigError(f"--baseline {baseline.path} has no model {abridge(sorted(alone))}. {fix}")
    repeats = max((repeat for label in bases for _, repeat in history.model(label).planned), default=1)
    if repeats > plan.config.repeats:
        raise ConfigError(f"This folder has {repeats} repeats, and the gate reads them all. Pass --repeats {repeats}.")
    ids = [entry.id for entry in plan.order]
    readable = {label: _readable(base, ids) for label, base in bases.items()}
    return {
        label: Prefix(list(base), plan.config.repeats, UntilVerdict(base, max_drop)) for label, base in readable.items()
    }


def _readable(base: ModelRun, order: Sequence[str]) -> dict[str, Outcomes]:
    """As far along the order as the gate could read."""
    where = f"--baseline {base.run.path}"
    if base.missing_shards:
        raise ConfigError(f"{where} lacks shard {abridge(base.missing_shards)}. Merge it in first.")
    planned, readable = outcomes(base), {}
    for id in filter(planned.__contains__, order):
        if not (scores := planned[id]):
            break
        readable[id] = scores
    if not readable:
        raise ConfigError(f"{where} has not finished the first instances of this selection. Finish or extend it first.")
    return readable
