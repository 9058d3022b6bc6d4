"""A comparison for the terminal, as Markdown, and as JUnit XML. Each leads with the verdict and its reason."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from polar_async.errors import abridge
from polar_async.files import replacing
from polar_async.results.comparison import Comparison, ModelComparison
from polar_async.results.falls import by_cell, falls
from polar_async.results.pairing import METRICS
from polar_async.results.tables import as_markdown, as_text, markdown_text, show
from polar_async.text import one_line

_WORST_FIRST = ["fail", "undecided", "pass"]


def write_reports(comparison: Comparison, junit: Path | None, markdown: Path | None) -> None:
    if junit:
        with replacing(junit) as file:
            file.write(_as_junit(comparison) + b"\n")
    if markdown:
        with replacing(markdown) as file:
            file.write(render(comparison, markdown=True).encode() + b"\n")


def render(comparison: Comparison, markdown: bool = False) -> str:
    plain = markdown_text if markdown else one_line
    models = sorted(comparison.models, key=lambda model: _WORST_FIRST.index(model.verdict))
    parts = [plain(_headline(model, named=len(models) > 1)) for model in models if model.reason]
    for model in models:
        parts.append(("## " if markdown else "") + plain(f"{model.base} -> {model.new}"))
        parts += _explanation(model, markdown)
        if comparison.max_drop is None:
            parts.append((as_markdown if markdown else as_text)(by_cell(model.pairs)))
    return "\n\n".join([*parts, *map(plain, comparison.notes)])


def _as_junit(comparison: Comparison) -> bytes:
    suite = ElementTree.Element("testsuite", name="polar-async compare")
    for model in comparison.models:
        explanation = "\n\n".join([one_line(_headline(model)), *_explanation(model, markdown=False)])
        for metric in METRICS:
            case = ElementTree.SubElement(suite, "testcase", classname=one_line(model.new), name=metric)
            verdict = getattr(model, metric).verdict
            # Once the gate has failed, the other score is read no further.
            undecided = "skipped" if model.verdict == "fail" else "error"
            if tag := {"fail": "failure", "undecided": undecided}.get(verdict):
                ElementTree.SubElement(case, tag, message=one_line(_headline(model))).text = explanation
            else:
                ElementTree.SubElement(case, "system-out").text = explanation
    for name, tag in {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}.items():
        suite.set(name, str(len(suite.findall(f".//{tag}"))))
    return bytes(ElementTree.tostring(suite, encoding="utf-8", xml_declaration=True))


def _headline(model: ModelComparison, named: bool = False) -> str:
    return model.verdict.upper() + (f" for {model.new}" if named else "") + f": {model.reason}"


def _explanation(model: ModelComparison, markdown: bool) -> Iterator[str]:
    style, plain = (as_markdown, markdown_text) if markdown else (as_text, one_line)
    changes = ", ".join(f"{m.capitalize()} {show(getattr(model, m).difference, signed=True)}" for m in METRICS)
    missing = f" {len(model.unscored):,} are unscored in one run: {abridge(model.unscored)}." if model.unscored else ""
    yield plain(f"{changes}: new minus base on {len(model.pairs):,} instances, with 95% intervals.{missing}")
    groups, *conversations = falls(model)
    yield from map(style, [groups, *conversations])
    if conversations:
        paths = [str(each.run.path) for each in model.runs]
        yield plain(f"To read one: {shlex.join(['polar-async', 'show', *paths, conversations[0].rows[0]['id']])}")
