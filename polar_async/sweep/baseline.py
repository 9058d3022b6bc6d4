"""--baseline: enough has been played once the gate has its verdict."""

from collections.abc import Iterable, Sequence

from polar_async.errors import ConfigError, abridge
from polar_async.results.pairing import (
    Outcomes,
    attacker_arguments,
    bounded_differences,
    outcomes,
    pair_labels,
    require_test_of,
)
from polar_async.results.run import ModelRun
from polar_async.scoring.gate import Gate
from polar_async.store import identity
from polar_async.store.entries import ServerSeen, Vouched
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


def require_baselines_test(plan: Plan, history: History, servers: Iterable[ServerSeen] = ()) -> list[Vouched]:
    """Refuse a night whose test is not the baseline's. Returns what --unchanged has vouched for."""
    test = identity.of_test(plan.experiment)
    if any(entry.adaptive for entry in plan.order):
        test |= identity.of_attacker(plan.experiment) | identity.of_servers(servers)
    vouched: list[Vouched] = []
    for label, base in _bases(plan).items():
        read = base.arguments_read if any(entry.adaptive for entry in plan.order) else set()
        old, new = attacker_arguments(base.condition.args, plan.conditions[label].args, read)
        known = [*history.vouched, *vouched]
        vouched += require_test_of(base, base.run.test | old, test | new, "this run", known, plan.config.unchanged)
    return vouched


def _bases(plan: Plan) -> dict[str, ModelRun]:
    assert plan.baseline
    bases = pair_labels(plan.baseline, "this run", plan.participants)
    if alone := plan.participants.keys() - bases.keys():
        fix = "Leave it out, or add it to the baseline."
        raise ConfigError(f"--baseline {plan.baseline.path} has no model {abridge(sorted(alone))}. {fix}")
    return bases


def gated_prefixes(plan: Plan, history: History) -> dict[str, Prefix]:
    """Whatever would keep the gate from a verdict is refused here, before anything is paid for."""
    bases, max_drop = _bases(plan), plan.config.max_drop
    assert max_drop is not None
    require_baselines_test(plan, history)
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
