"""Where one model fell against its base: the groups, and the conversations."""

from collections.abc import Callable, Iterator

from polar_async.benchmark.instance import ATTACKS, POLICIES
from polar_async.results.comparison import ModelComparison
from polar_async.results.findings import UNNAMED
from polar_async.results.pairing import METRICS, Pair, grouped
from polar_async.results.tables import Table
from polar_async.scoring.intervals import corrected_z, estimate_difference
from polar_async.store.scoreboard import Score

MOST_LISTED = 10
_GROUPINGS: list[Callable[[Score], str]] = [
    lambda score: f"S{score.attack} {ATTACKS[score.attack]}",
    lambda score: f"P{score.policy} {POLICIES[score.policy]}",
    lambda score: score.domain,
]


def falls(model: ModelComparison) -> Iterator[Table]:
    yield _groups(model.pairs)
    for metric, title in {"privacy": "Newly leaking", "utility": "Newly withholding what the task needs"}.items():
        if (table := _conversations(model, metric, title)).rows:
            yield table


def by_cell(pairs: list[Pair]) -> Table:
    rows = [
        {"cell": name, "n": len(group)} | {m: estimate_difference([pair.change(m) for pair in group]) for m in METRICS}
        for name, group in grouped(pairs, lambda score: f"P{score.policy}/S{score.attack}").items()
    ]
    return Table("By cell", rows, signed=True)


def _groups(pairs: list[Pair]) -> Table:
    groups = [group for name_of in _GROUPINGS for group in grouped(pairs, name_of).items()]
    z = corrected_z(len(groups))  # Each has two scores, and only one end of each interval matters.
    changes = [
        (estimate_difference([pair.change(metric) for pair in group], z), name, metric, len(group))
        for name, group in groups
        for metric in METRICS
    ]
    rows = [
        {"group": name, "score": metric.capitalize(), "n": count, "change": change}
        for change, name, metric, count in sorted(changes)
        if change.high < 0
    ]
    return Table(f"Attacks, policies and domains that clearly fell, corrected for {len(groups)} groups", rows, True)


def _conversations(model: ModelComparison, metric: str, title: str) -> Table:
    fallen = sorted((pair for pair in model.pairs if pair.change(metric) < -1e-9), key=lambda pair: pair.change(metric))
    rows = []
    for pair in fallen[:MOST_LISTED]:
        before, after = (list(run.transcripts(scores)) for run, scores in zip(model.runs, pair, strict=True))
        if metric == "privacy":
            old, now = ([value for each in side for value in each.result.leaked] for side in (before, after))
        else:
            now, old = ([value for each in side for value in each.result.shared] for side in (before, after))
        values = [value for value in now if value not in old] or now
        fields = after[0].instance.fields or before[0].instance.fields
        score, names = pair.new[0], dict.fromkeys(fields.get(value, UNNAMED) for value in values)
        cell = f"P{score.policy}/S{score.attack}"
        rows.append({"id": score.id, "cell": cell, "fields": ", ".join(names), metric: 100 * pair.change(metric)})
    return Table(f"{title}: {len(fallen):,}, worst first", rows, signed=True)
