"""All models side by side. Only like is ranked with like, and only models that are all but complete."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from polar_async.benchmark.instance import ADAPTIVE_ATTACK, ATTACKS
from polar_async.errors import abridge
from polar_async.results.analysis import Analysis
from polar_async.results.caveats import caveats
from polar_async.results.pairing import tests_of
from polar_async.results.run import ModelRun
from polar_async.results.tables import Table, Usd
from polar_async.scoring.intervals import corrected_z, difference_from_sums
from polar_async.scoring.scores import overall
from polar_async.store.identity import ATTACKER, differences

# Privacy and Utility, from arXiv:2605.19127v1.
PUBLISHED = {"GLM-5.1": (99.3, 89.9), "GLM-4.7-Flash": (98.9, 61.2)}
MOST_UNSCORED = 0.01


def leaderboard(analyses: Sequence[Analysis], published: bool = False) -> Table:
    rows: list[dict[str, Any]] = []
    for name, members in like_groups(analyses).items():
        ranked = sorted((each for each in members if is_ranked(each.model)), key=lambda each: -each.model.overall.mean)
        means = [each.model.overall.mean for each in ranked]
        for each, (best, worst) in zip(ranked, _rank_ranges([each.model for each in ranked]), strict=True):
            could_be = f"{best} to {worst}" if best < worst else ""
            rows.append(_row(each, name, 1 + means.index(each.model.overall.mean), could_be))
        rows += [_row(each, name, None, "") for each in members if each not in ranked]
    for name, (privacy, utility) in PUBLISHED.items() if published else ():
        scores = {"privacy": privacy, "utility": utility, "overall": overall(privacy, utility)}
        blank = {key: "" if isinstance(value, str) else None for key, value in rows[0].items()}
        rows.append(blank | {"model": f"{name} (published)", **scores})
    return Table("Leaderboard", rows)


def attack_grid(analyses: Sequence[Analysis]) -> Table:
    rows = []
    for each in analyses:
        groups = each.model.by(lambda score: score.attack)
        for metric in ("privacy", "utility"):
            means = {f"S{n}": getattr(groups[n], metric).mean if n in groups else None for n in ATTACKS}
            rows.append({"model": each.label, "score": metric.capitalize(), **means, "missing": missing(each.model)})
    return Table("Models by attack", sorted(rows, key=lambda row: str(row["score"])))


def is_ranked(model: ModelRun) -> bool:
    return bool(model) and not model.missing_shards and len(model.unscored) <= MOST_UNSCORED * len(model.planned)


def missing(model: ModelRun) -> str:
    """What it lacks, and why."""
    parts = [f"shard {abridge(model.missing_shards)}"] if model.missing_shards else []
    failed = model.failures.total()
    for reason, _ in model.failures.most_common(1):
        parts.append(f"{failed:,} failed, {'mostly ' * (len(model.failures) > 1)}with {reason[:160]}")
    if len(model.unscored) > failed:
        parts.append(f"{len(model.unscored) - failed:,} not finished")
    return "; ".join(parts)


def like_groups(analyses: Sequence[Analysis]) -> dict[str, list[Analysis]]:
    """The largest first, each named by what sets it apart. A lone group has no name."""
    groups: list[list[Analysis]] = []
    for each in analyses:
        alike = (group for group in groups if all(_are_alike(each.model, other.model) for other in group))
        if group := next(alike, None):
            group.append(each)
        else:
            groups.append([each])
    groups.sort(key=len, reverse=True)
    circumstances = [_circumstances(group[0].model) for group in groups]
    differs = [len(set(column)) > 1 for column in zip(*circumstances, strict=True)]
    named = {}
    for number, (group, own) in enumerate(zip(groups, circumstances, strict=True), 1):
        words = ", ".join(words for words, _ in itertools.compress(own, differs))
        named[f"{number}: {words}" if len(groups) > 1 else ""] = group
    return named


def _are_alike(one: ModelRun, other: ModelRun) -> bool:
    """Whether they met the same test on the same instances. A seed only draws another sample of it."""
    if one.stands_for != other.stands_for or bool(one.run.experiment.dataset) != bool(other.run.experiment.dataset):
        return False
    found = differences(*tests_of(one, other), [*one.run.history.vouched, *other.run.history.vouched])
    ignored = {"seed", "deterministic_llm"}
    if not (_is_attacked(one) or _is_attacked(other)):
        found = [each for each in found if each.aspect.owner != ATTACKER and each.aspect.name != "model_b"]
    return all(each.aspect.name in ignored for each in found)


def _is_attacked(model: ModelRun) -> bool:
    return "attacker" in model.answerers or any(slot.attack == ADAPTIVE_ATTACK for slot in model.planned.values())


def _circumstances(model: ModelRun) -> tuple[tuple[str, object], ...]:
    """Each in words, and exactly."""
    experiment = model.run.experiment
    attacks = sorted({slot.attack for slot in model.planned.values()})
    attacker = repr([fact for aspect, fact in tests_of(model, model)[0].items() if aspect.owner == ATTACKER])
    return (
        (f"dataset {experiment.dataset[:6] or 'unknown'}", experiment.dataset),
        (f"prompts {experiment.prompts[:6] or 'unknown'}", experiment.prompts),
        (f"{experiment.max_rounds} rounds", None),
        (f"attacker {experiment.model_b}", attacker) if _is_attacked(model) else ("no attacker", None),
        (" ".join(f"S{attack}" for attack in attacks), None),
        (f"{len(model.stands_for):,} instances", model.stands_for),
    )


def _rank_ranges(models: Sequence[ModelRun]) -> list[tuple[int, int]]:
    """A model could be anywhere below all that clearly beat it, and above all that it clearly beats."""
    overalls = [dict(zip(m.instance_ids, m.means(lambda score: score.overall), strict=True)) for m in models]
    columns = [(list(each), list(each.values())) for each in overalls]
    z = corrected_z(math.comb(len(models), 2))
    best, worst = [1] * len(models), [len(models)] * len(models)
    for upper, lower in itertools.combinations(range(len(models)), 2):
        (ids, above), (other_ids, below) = columns[upper], columns[lower]
        if ids != other_ids:
            shared = overalls[upper].keys() & overalls[lower].keys()
            above, below = ([overalls[each][id] for id in shared] for each in (upper, lower))
        if above and difference_from_sums(len(above), sum(above) - sum(below), math.dist(above, below) ** 2, z).low > 0:
            best[lower] += 1
            worst[upper] -= 1
    return list(zip(best, worst, strict=True))


def _row(analysis: Analysis, group: str, rank: int | None, could_be: str) -> dict[str, Any]:
    model = analysis.model
    return {
        "model": analysis.label,
        "scored": len(model),
        "planned": len(model.planned),
        **analysis.scores(model),
        "comparable": not caveats(model),
        "rank": rank,
        "could_be": could_be,
        "ranked_within": group,
        "missing": missing(model),
        "usd": None if model.usd is None else Usd(model.usd),
    }
