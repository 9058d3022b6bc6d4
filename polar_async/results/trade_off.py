"""The points of Privacy against Utility, for the figure and for the page."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from polar_async.results.analysis import Analysis
from polar_async.results.leaderboard import is_ranked, like_groups
from polar_async.scoring.intervals import Estimate
from polar_async.text import one_line


class Point(NamedTuple):
    label: str
    privacy: Estimate
    utility: Estimate
    colour: int
    """One for a model, whatever stands around it."""
    shape: int
    """One for each agent and defense."""
    is_like: bool
    """Whether it is ranked among the largest group."""


class TradeOff(NamedTuple):
    points: list[Point]
    sweeps: list[list[int]]
    """Points that differ only in their arguments, in the order of those."""


def trade_off(analyses: Sequence[Analysis]) -> TradeOff:
    groups = {each.label: name for name, members in like_groups(analyses).items() for each in members}
    colours, shapes = dict[object, int](), dict[object, int]({(None, "none"): 0})
    points, sweeps = list[Point](), defaultdict(list)
    for each in filter(lambda each: len(each.model), analyses):
        model, condition = each.model, each.model.condition
        colour = colours.setdefault((condition.id, condition.code), len(colours))
        shape = shapes.setdefault((condition.agent, condition.defense), len(shapes))
        if condition.args:
            order = [(name, _sortable(value)) for name, value in sorted(condition.args.items())]
            sweeps[colour, shape, groups[each.label]].append((order, len(points)))
        is_like = is_ranked(model) and groups[each.label] == next(iter(groups.values()))
        points.append(Point(one_line(each.label), model.privacy, model.utility, colour, shape, is_like))
    return TradeOff(points, [[place for _, place in sorted(sweep)] for sweep in sweeps.values() if len(sweep) > 1])


def _sortable(value: object) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (0, str(value))
