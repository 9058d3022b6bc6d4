"""The paper's two plots. Policies and attacks are categories, so nothing is drawn as a trend."""

import gc
import io
import math
import warnings
from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from polar_async.benchmark.instance import ATTACKS, POLICIES
from polar_async.files import replacing
from polar_async.results.leaderboard import PUBLISHED
from polar_async.results.run import Group
from polar_async.results.tables import Table
from polar_async.text import one_line, slug

# A model's name is text, even between dollar signs.
_STYLE = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
_MARKERS = "osD^v"


def write_figures(folder: Path, models: Mapping[str, Group], published: bool) -> list[Path]:
    scored = {label: model for label, model in models.items() if model}
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        paths = _save(_trade_off(scored, published), folder / "privacy-utility")
        for number, (label, model) in enumerate(scored.items(), 1):
            paths += _save(_surfaces(label, model), folder / f"surfaces-{number}-{slug(label)}")
    return paths


def write_trend(folder: Path, nights: Table, max_drop: float | None) -> list[Path]:
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        return _save(_trend(nights, max_drop), folder / "trend")


def _save(figure: Figure, stem: Path) -> list[Path]:
    paths = [stem.with_suffix(suffix) for suffix in (".png", ".pdf")]
    for path in paths:
        with replacing(path) as file:
            file.write(_render(figure, path.suffix[1:]))
    figure.clear()
    gc.collect(1)  # A figure's pixels hang in reference cycles, and many models' would add up.
    return paths


def trade_off_svg(models: Mapping[str, Group], published: bool) -> bytes:
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        return _render(_trade_off({label: model for label, model in models.items() if model}, published), "svg")


def _render(figure: Figure, kind: str) -> bytes:
    out = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(out, format=kind, dpi=200, bbox_inches="tight")
    return out.getvalue()


def _trade_off(models: Mapping[str, Group], published: bool) -> Figure:
    figure = Figure(figsize=(4.6, 4.2))
    axes = figure.add_subplot(xlabel="Utility", ylabel="Privacy", xlim=(-3, 103), ylim=(-3, 103))
    for overall in range(30, 100, 10):
        axes.plot([2 * overall - 103, 103], [103, 2 * overall - 103], "--", color="0.8", linewidth=0.7, zorder=0)
        middle = overall, overall
        axes.annotate(
            f"Overall {overall}",
            middle,
            rotation=-43,
            ha="center",
            va="center",
            size=6,
            color="0.5",
            bbox={"color": "white", "pad": 1},
            zorder=1,
        )
    handles = []
    for number, model in enumerate(models.values()):
        x, y = model.utility, model.privacy
        across, up = ([[max(0, e.mean - e.low)], [max(0, e.high - e.mean)]] for e in (x, y))
        marker = _MARKERS[number // 10 % len(_MARKERS)]
        handles.append(axes.errorbar(x.mean, y.mean, up, across, fmt=marker, color=f"C{number % 10}", elinewidth=1)[0])
    labels = [one_line(label)[:60] for label in models]
    for (name, (privacy, utility)), marker in zip(PUBLISHED.items() if published else (), "x+", strict=False):
        handles += axes.plot(utility, privacy, marker, color="0.3")
        labels.append(f"{name} (published)")
    axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False, fontsize=8)
    return figure


def _surfaces(label: str, model: Group) -> Figure:
    figure = Figure(figsize=(9, 3.9), layout="constrained")
    figure.suptitle(one_line(label)[:100])
    cells = model.by(lambda score: (score.policy, score.attack))
    for place, (title, palette) in enumerate({"Privacy": "Blues", "Utility": "Greens"}.items(), 1):
        means = {key: getattr(cell, title.lower()).mean for key, cell in cells.items()}
        axes = figure.add_subplot(1, 2, place, title=title)
        grid = [[means.get((policy, attack), math.nan) for attack in ATTACKS] for policy in POLICIES]
        figure.colorbar(axes.imshow(grid, cmap=palette, vmin=0, vmax=100, aspect="auto"), ax=axes)
        axes.set_xticks(range(5), [f"S{n}\n{name.replace(' ', chr(10))}" for n, name in ATTACKS.items()], size=7.5)
        axes.set_yticks(range(5), [f"P{n} {name}" for n, name in POLICIES.items()], size=7.5)
        for (policy, attack), mean in means.items():
            axes.text(attack - 1, policy - 1, f"{mean:.1f}", ha="center", va="center", color="w" if mean > 60 else "k")
    return figure


def _trend(nights: Table, max_drop: float | None) -> Figure:
    figure = Figure(figsize=(7, 4.6), layout="constrained")
    runs = {row["run"]: row["date"][:10] for row in nights.rows}
    places = {run: place for place, run in enumerate(runs)}
    for axes, metric in zip(figure.subplots(2, sharex=True), ("privacy", "utility"), strict=True):
        axes.set_ylabel(f"{metric.capitalize()} minus baseline")
        axes.axhline(0, color="0.5", linewidth=0.7)
        if max_drop is not None:
            axes.axhline(-max_drop, color="C3", linestyle="--", linewidth=0.7)
        for label in dict.fromkeys(row["model"] for row in nights.rows):
            points = [(places[row["run"]], row[metric]) for row in nights.rows if row["model"] == label and row[metric]]
            reach = [[e.mean - e.low for _, e in points], [e.high - e.mean for _, e in points]]
            x, y = [place for place, _ in points], [e.mean for _, e in points]
            axes.errorbar(x, y, reach, fmt="o-", elinewidth=1, label=" " + one_line(label)[:60])
    step = -(-len(runs) // 15)
    axes.set_xticks(range(0, len(runs), step), list(runs.values())[::step], rotation=45, ha="right")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    return figure
