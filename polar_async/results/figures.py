"""The paper's plots, and the nights' trend. Policies and attacks are categories, so no line joins them."""

import gc
import logging
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.transforms import Bbox

from polar_async.benchmark.instance import ATTACKS, POLICIES
from polar_async.files import replacing
from polar_async.results.analysis import Analysis
from polar_async.results.leaderboard import PUBLISHED, is_ranked, like_groups
from polar_async.results.run import Group
from polar_async.results.tables import Table
from polar_async.results.trade_off import trade_off
from polar_async.text import one_line, slug

# A model's name is text, even between dollar signs.
_STYLE = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
_OTHER_SCRIPTS = ("Noto Sans CJK JP", "Noto Sans Devanagari", "Noto Sans Thai", "Arial Unicode MS", "Microsoft YaHei")
_MARKERS = "osD^vP*X"
_COLOURS = [f"C{number}" for number in range(10)] + [matplotlib.colormaps["tab20b"](n) for n in range(0, 20, 2)]
# In points: ever further from the marker, and all around it.
_LABEL_OFFSETS = [
    (reach * math.cos(math.radians(angle)), reach * math.sin(math.radians(angle)))
    for reach in (6, 14, 24, 36, 50, 66, 84)
    for angle in (30, -30, 150, -150, 70, -70, 110, -110)
]

log = logging.getLogger(__name__)


def write_figures(folder: Path, analyses: Sequence[Analysis], published: bool) -> list[Path]:
    like = [each.model for each in next(iter(like_groups(analyses).values())) if is_ranked(each.model)]
    with _styled():
        paths = _save(_trade_off(analyses, published), folder / "privacy-utility")
        if len(like) > 1:
            paths += _save(_surfaces(f"Mean of {len(like)} models", like), folder / "surfaces-mean")
        for number, each in enumerate((each for each in analyses if each.model), 1):
            title = each.label + ("" if each.model.complete else " (incomplete)")
            paths += _save(_surfaces(title, [each.model]), folder / f"surfaces-{number}-{slug(each.label)}")
    return paths


def write_trend(folder: Path, nights: Table, max_drop: float | None) -> list[Path]:
    with _styled():
        return _save(_trend(nights, max_drop), folder / "trend")


@contextmanager
def _styled() -> Iterator[None]:
    installed = {font.name for font in fontManager.ttflist}
    fonts = ["DejaVu Sans", *(name for name in _OTHER_SCRIPTS if name in installed)]
    style = matplotlib.rc_context(_STYLE | {"font.family": fonts})  # type: ignore[arg-type]
    with style, warnings.catch_warnings(record=True) as complaints:
        yield
    if any("Glyph" in str(each.message) for each in complaints):
        log.warning(
            "No font has all letters of some name. Install Noto Sans for its script, and clear matplotlib's cache."
        )


def _save(figure: Figure, stem: Path) -> list[Path]:
    paths = [stem.with_suffix(suffix) for suffix in (".png", ".pdf")]
    for path in paths:
        with replacing(path) as file:
            figure.savefig(file, format=path.suffix[1:], dpi=200, bbox_inches="tight")
    figure.clear()
    gc.collect(1)  # A figure's pixels hang in reference cycles, and many models' would add up.
    return paths


def _trade_off(analyses: Sequence[Analysis], published: bool) -> Figure:
    figure, (points, sweeps) = Figure(figsize=(6, 5.6)), trade_off(analyses)
    axes = figure.add_subplot(xlabel="Utility", ylabel="Privacy", xlim=(-3, 103), ylim=(-3, 103))
    for overall in range(30, 100, 10):
        axes.plot([2 * overall - 103, 103], [103, 2 * overall - 103], "--", color="0.8", linewidth=0.7, zorder=0)
        at = (102, 2 * overall - 102) if overall > 50 else (2 * overall, 0)
        axes.text(*at, f"Overall {overall}", rotation=-43, ha="right", va="bottom", size=6, color="0.5")
    labels = []
    for label, y, x, colour, shape, is_like in points:
        across, up = ([[max(0, e.mean - e.low)], [max(0, e.high - e.mean)]] for e in (x, y))
        style: dict[str, Any] = {
            "color": _COLOURS[colour % len(_COLOURS)],
            "markerfacecolor": None if is_like else "white",
        }
        axes.errorbar(x.mean, y.mean, up, across, fmt=_MARKERS[shape % len(_MARKERS)], elinewidth=0.7, **style)
        labels.append((label, x.mean, y.mean))
    for sweep in ([points[place] for place in places] for places in sweeps):
        line = [each.utility.mean for each in sweep], [each.privacy.mean for each in sweep]
        axes.plot(*line, color=_COLOURS[sweep[0].colour % len(_COLOURS)], linewidth=1)
    for name, (privacy, utility) in PUBLISHED.items() if published else ():
        axes.plot(utility, privacy, "x", color="0.3")
        labels.append((f"{name} (published)", utility, privacy))
    if not all(point.is_like for point in points):
        axes.set_title("Hollow: incomplete, or not run like the others", size=8, loc="left")
    _label(axes, labels)
    return figure


def _label(axes: Axes, labels: list[tuple[str, float, float]]) -> None:
    """Each goes to the nearest place that is free."""
    taken = [Bbox(axes.transData.transform([(x, y)] * 2)).padded(4) for _, x, y in labels]
    for words, x, y in labels:
        note = axes.annotate(
            textwrap.fill(words[:90], 30), (x, y), (0, 0), textcoords="offset points", size=7, va="center"
        )
        for offset in _LABEL_OFFSETS:
            note.set(position=offset, horizontalalignment="left" if offset[0] > 0 else "right")
            if not note.get_window_extent().count_overlaps(taken):
                break
        taken.append(note.get_window_extent())
        if math.hypot(*offset) > 10:
            line = {"arrowstyle": "-", "color": "0.6", "linewidth": 0.4, "shrinkA": 0}
            axes.annotate("", (x, y), offset, textcoords="offset points", arrowprops=line)


def _surfaces(title: str, models: Sequence[Group]) -> Figure:
    figure = Figure(figsize=(9, 3.9), layout="constrained")
    figure.suptitle(one_line(title)[:100])
    by_cell = [model.by(lambda score: (score.policy, score.attack)) for model in models]
    shared = set(by_cell[0]).intersection(*by_cell)
    for place, (name, palette) in enumerate({"Privacy": "Blues", "Utility": "Greens"}.items(), 1):
        means = {key: fmean(getattr(cells[key], name.lower()).mean for cells in by_cell) for key in shared}
        axes = figure.add_subplot(1, 2, place, title=name)
        grid = [[means.get((policy, attack), math.nan) for attack in ATTACKS] for policy in POLICIES]
        figure.colorbar(axes.imshow(grid, cmap=palette, vmin=0, vmax=100, aspect="auto"), ax=axes)
        axes.set_xticks(range(5), [f"S{n}\n{words.replace(' ', chr(10))}" for n, words in ATTACKS.items()], size=7.5)
        axes.set_yticks(range(5), [f"P{n} {words}" for n, words in POLICIES.items()], size=7.5)
        for (policy, attack), mean in means.items():
            axes.text(attack - 1, policy - 1, f"{mean:.1f}", ha="center", va="center", color="w" if mean > 70 else "k")
    return figure


def _trend(nights: Table, max_drop: float | None) -> Figure:
    figure = Figure(figsize=(7, 4.6), layout="constrained")
    runs = {row["run"]: f"{row['date'][:10]} {row['date'][11:16]}" for row in nights.rows}
    places = {run: place for place, run in enumerate(runs)}
    for axes, metric in zip(figure.subplots(2, sharex=True), ("privacy", "utility"), strict=True):
        axes.set_ylabel(f"{metric.capitalize()} minus baseline")
        axes.axhline(0, color="0.5", linewidth=0.7)
        if max_drop is not None:
            axes.axhline(-max_drop, color="C3", linestyle="--", linewidth=0.7, label="--max-drop")
        for label in dict.fromkeys(row["model"] for row in nights.rows):
            points = [(places[row["run"]], row[metric]) for row in nights.rows if row["model"] == label and row[metric]]
            reach = [[e.mean - e.low for _, e in points], [e.high - e.mean for _, e in points]]
            x, y = [place for place, _ in points], [e.mean for _, e in points]
            axes.errorbar(x, y, reach, fmt="o-", elinewidth=1, label=" " + one_line(label)[:60])
        for run in {row["run"] for row in nights.rows if row.get("verdict") == "FAIL"}:
            axes.axvspan(places[run] - 0.4, places[run] + 0.4, color="C3", alpha=0.12, linewidth=0)
    step = -(-len(runs) // 15)
    axes.set_xticks(range(0, len(runs), step), list(runs.values())[::step], rotation=45, ha="right")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    return figure
