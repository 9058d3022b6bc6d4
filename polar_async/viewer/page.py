"""The page: its front end, and for one offline file, the data too."""

import base64
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import jinja2
import orjson
from markupsafe import Markup

from polar_async.files import replacing
from polar_async.results.analysis import Analysis
from polar_async.viewer.data import Report
from polar_async.viewer.sample import most_telling

# The file stays small and quick however many sweeps it covers. No text is shortened, since that could hide a leak.
MOST_CONVERSATIONS, MOST_BYTES = 3000, 14_000_000
_HERE = Path(__file__).parent
_SCRIPTS = ("dom.js", "source.js", "scatter.js", "conversation.js", "report.js")

Part = tuple[list[str], object]
"""What the front end asks for, and the answer."""


def page(parts: Iterable[Part] | None, notice: str = "") -> Iterator[str]:
    """Without `parts`, the front end asks the server that it came from."""
    script = "\n".join(['"use strict";', *((_HERE / name).read_text(encoding="utf-8") for name in _SCRIPTS)])
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_HERE), autoescape=True)
    return environment.get_template("report.html").generate(
        served=parts is None,
        notice=notice,
        parts=((orjson.dumps(name).decode(), _embed(data)) for name, data in parts or ()),
        script=Markup(script),
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def write_page(path: Path, analyses: Sequence[Analysis], published: bool = False, notice: str = "") -> None:
    with replacing(path) as file:
        file.writelines(text.encode() for text in page(_parts(Report(analyses, published)), notice))


def _embed(data: object) -> Markup:
    """JSON that cannot end the script element that holds it."""
    return Markup(orjson.dumps(data, default=tuple).decode().replace("<", "\\u003c"))


def _parts(report: Report) -> Iterator[Part]:
    yield ["overview"], report.overview
    yield ["appendix"], report.appendix()
    for label in report.analyses:
        yield ["model", label], (model := report.model(label))
        for domain in ("", *model["domains"]):
            yield ["tables", label, domain], report.tables(label, domain)
    yield from _conversations(report)


def _conversations(report: Report) -> Iterator[Part]:
    count = size = 0
    with ExitStack() as stack:
        readers = {run: stack.enter_context(run.reader()) for run in {a.model.run for a in report.analyses.values()}}
        for id in most_telling(list(report.analyses.values())):
            if count >= MOST_CONVERSATIONS or size >= MOST_BYTES:
                return
            instances: list[object] = []
            for label, analysis in report.analyses.items():
                reader = readers[analysis.model.run]
                if conversations := report.conversations(label, id, reader):
                    count += len(conversations)
                    size += len(orjson.dumps(conversations, default=tuple))
                    yield ["conversations", label, id], conversations
                    if (instance := report.instance(label, id, reader)) not in instances:
                        # Another dataset may have the same id.
                        yield ["instance", label if instances else "", id], instance
                        size += len(orjson.dumps(instance))
                        instances = instances or [instance]
