"""A comparison for the terminal, as Markdown, and as JUnit XML."""

from collections import defaultdict
from collections.abc import Iterator
from xml.etree import ElementTree

from polar_async.errors import abridge
from polar_async.results.comparison import METRICS, Change, Comparison, ModelComparison
from polar_async.results.tables import Table, as_markdown, as_text, markdown_text, show
from polar_async.scoring.intervals import estimate_difference
from polar_async.store.history import Score
from polar_async.text import one_line

MOST_CHANGED = 10
_HEADLINES = {
    "pass": "PASS: no score fell by more than {:g} points with an interval that excludes zero.",
    "fail": "FAIL: a score fell by more than {:g} points, and its interval excludes zero.",
    "undecided": "UNDECIDED: unscored conversations could change the result. Resume the run that lacks them.",
}


def render(comparison: Comparison, markdown: bool = False) -> str:
    style, plain = (as_markdown, markdown_text) if markdown else (as_text, one_line)
    parts = []
    for model in comparison.models:
        parts += [("## " if markdown else "") + plain(f"{model.base} -> {model.new}"), *map(plain, _findings(model))]
        parts += map(style, _tables(model))
    parts += map(plain, comparison.notes)
    if comparison.max_drop is not None or comparison.verdict == "undecided":
        parts.insert(0 if markdown else len(parts), _HEADLINES[comparison.verdict].format(comparison.max_drop))
    return "\n\n".join(parts)


def as_junit(comparison: Comparison) -> bytes:
    suite = ElementTree.Element("testsuite", name="polar-async compare")
    for model in comparison.models:
        for metric in METRICS:
            change: Change = getattr(model, metric)
            case = ElementTree.SubElement(suite, "testcase", classname=one_line(model.new), name=metric)
            if tag := {"fail": "failure", "undecided": "error"}.get(change.verdict):
                headline = _HEADLINES[change.verdict].format(comparison.max_drop)
                ElementTree.SubElement(case, tag, message=headline).text = _describe(metric, change)
            ElementTree.SubElement(case, "system-out").text = _describe(metric, change)
    if comparison.lacks_shards:
        case = ElementTree.SubElement(suite, "testcase", classname="merge", name="shards")
        ElementTree.SubElement(case, "error", message=one_line(" ".join(comparison.notes)))
    for attribute, tag in {"tests": "testcase", "failures": "failure", "errors": "error"}.items():
        suite.set(attribute, str(len(suite.findall(f".//{tag}"))))
    return bytes(ElementTree.tostring(suite, encoding="utf-8", xml_declaration=True))


def _describe(metric: str, change: Change) -> str:
    if change.difference is None:
        return f"{metric.capitalize()}: nothing to compare."
    power = f"This sample would catch a drop of {change.detectable_drop:.1f} points four times in five."
    if (change.detectable_drop or 0) > 100:
        power = "This sample is too small to catch any drop reliably."
    return f"{metric.capitalize()} {show(change.difference, signed=True)}. {power}"


def _findings(model: ModelComparison) -> Iterator[str]:
    missing = f"; {len(model.unscored):,} unscored in one run: {abridge(model.unscored)}" if model.unscored else ""
    yield f"{len(model.pairs):,} conversations paired{missing}. Differences are new minus base, with 95% intervals."
    yield from (_describe(metric, getattr(model, metric)) for metric in METRICS)


def _tables(model: ModelComparison) -> Iterator[Table]:
    def change(pair: tuple[Score, Score], metric: str) -> float:
        return float(getattr(pair[1], metric) - getattr(pair[0], metric))

    cells = defaultdict(list)
    for pair in model.pairs:
        cells[f"P{pair[0].policy}/S{pair[0].attack}"].append(pair)
    yield Table(
        "By cell",
        [
            {"cell": name, "n": len(pairs)} | {m: estimate_difference([change(p, m) for p in pairs]) for m in METRICS}
            for name, pairs in sorted(cells.items())
        ],
        signed=True,
    )
    changed = [pair for pair in model.pairs if any(change(pair, metric) for metric in METRICS)]
    changed.sort(key=lambda pair: (-sum(abs(change(pair, m)) for m in METRICS), change(pair, "privacy")))
    rows = [{"id": pair[0].id} | {m: 100 * change(pair, m) for m in METRICS} for pair in changed[:MOST_CHANGED]]
    yield Table("Changed most", rows, signed=True)
