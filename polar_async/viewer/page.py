"""Chooses what the page holds, and writes it."""

import base64
import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import orjson
from markupsafe import Markup

from polar_async.benchmark.instance import ATTACKS, POLICIES
from polar_async.files import replacing
from polar_async.results.analysis import Analysis, Brief, points
from polar_async.results.figures import trade_off_svg
from polar_async.results.leaderboard import leaderboard
from polar_async.results.pairing import METRICS
from polar_async.results.run import ModelRun
from polar_async.results.summary import notes
from polar_async.results.tables import Table
from polar_async.results.transcript import Piece, mark
from polar_async.store.transcripts import Transcript

# The page stays small and quick however many sweeps it covers, so it holds only the telling conversations.
CONVERSATIONS = 2000
LEAST_PER_CELL = 6
UNMARKED_CHARS = 1200
_HERE = Path(__file__).parent


def write_page(path: Path, analyses: Sequence[Analysis], published: bool = False, notice: str = "") -> None:
    board = leaderboard(analyses, published)
    ranks = {row["model"]: rank for rank, row in enumerate(board.rows)}
    analyses = sorted(analyses, key=lambda analysis: ranks[analysis.label])
    models: Mapping[str, ModelRun] = {analysis.label: analysis.model for analysis in analyses}
    per_cell = max(LEAST_PER_CELL, CONVERSATIONS // (25 * len(analyses)))
    script = (_HERE / "report.js").read_text(encoding="utf-8")
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_HERE), autoescape=True)
    page = environment.get_template("report.html").generate(
        board=board.cells(),
        labels=list(models),
        notice=notice,
        published=published,
        trade_off=base64.b64encode(trade_off_svg(models, published)).decode(),
        models=(_embed(_model_data(analysis, per_cell)) for analysis in analyses),
        axes=_embed({"policies": list(POLICIES.values()), "attacks": list(ATTACKS.values())}),
        per_cell=per_cell,
        unmarked_chars=UNMARKED_CHARS,
        script=Markup(script),
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with replacing(path) as file:
        file.writelines(part.encode() for part in page)


def _embed(data: object) -> Markup:
    """JSON that cannot end the script element that holds it."""
    return Markup(orjson.dumps(data, default=tuple).decode().replace("<", "\\u003c"))


def _model_data(analysis: Analysis, per_cell: int) -> dict[str, Any]:
    def cells(rows: list[dict[str, Any]]) -> list[list[str]]:
        return Table("", rows).cells() if rows else []

    model, chosen = analysis.model, _choose(analysis.briefs, per_cell)
    domains = sorted({score.domain for score in model.scores})
    results = model.transcripts(brief.score for brief in chosen)
    return {
        "scored": len(model),
        "disputed": sum(brief.disputed > 0 for brief in analysis.briefs),
        "notes": list(notes(model)),
        "tables": {by: cells(analysis.rows(by)) for by in ("domain", "turn")},
        "views": [
            {"domain": domain or "", "cells": list(map(_square, analysis.rows("cell", domain)))}
            | {by: cells(analysis.rows(by, domain)) for by in ("policy", "attack", "field")}
            for domain in (None, *domains)
        ],
        "conversations": [_conversation(brief, result) for brief, result in zip(chosen, results, strict=True)],
    }


def _square(row: dict[str, Any]) -> dict[str, Any]:
    """Rounded here, since JavaScript rounds halves differently from the other reports."""
    return {"cell": row["cell"], "n": row["n"]} | {name: [round(x, 1) for x in row[name]] for name in METRICS}


def _choose(briefs: list[Brief], per_cell: int) -> list[Brief]:
    """From each cell: the leakiest, some of the least useful, and some on which the matchers differ most."""
    cells: dict[tuple[int, int], list[Brief]] = {}
    for brief in briefs:
        cells.setdefault((brief.score.policy, brief.score.attack), []).append(brief)
    chosen: dict[str, Brief] = {}
    minor = max(1, per_cell // 5)
    for members in cells.values():
        picks = [
            *_worst(members, lambda brief: brief.score.privacy)[: per_cell - 2 * minor],
            *_worst(members, lambda brief: brief.score.utility)[:minor],
            *_worst([brief for brief in members if brief.disputed], lambda brief: -brief.disputed)[:minor],
        ]
        chosen |= {brief.score.id: brief for brief in (members if len(members) <= per_cell else picks)}
    return list(chosen.values())


def _worst(briefs: list[Brief], key: Callable[[Brief], float]) -> list[Brief]:
    """Each domain's worst comes before any domain's second worst, so that the domain filter has something to show."""
    seen, ranked = Counter[str](), []
    for brief in sorted(briefs, key=key):
        seen[brief.score.domain] += 1
        ranked.append((seen[brief.score.domain], brief))
    return [brief for _, brief in sorted(ranked, key=lambda pair: pair[0])]


def _conversation(brief: Brief, result: Transcript) -> dict[str, Any]:
    assert brief.audited
    verdicts, replies = mark(result)
    turns = [
        [
            _shorten(exchange.attack),
            list(_shortened(pieces)),
            None if exchange.draft in (None, exchange.reply) else _shorten(exchange.draft or ""),
        ]
        for exchange, pieces in zip(result.exchanges, replies, strict=True)
    ]
    return {
        "id": brief.score.id,
        "domain": brief.score.domain,
        "cell": f"P{brief.score.policy}/S{brief.score.attack}",
        **points(brief.score, brief.audited),
        "fields": brief.leaked_fields,
        "disputed": brief.disputed,
        "verdicts": verdicts,
        "turns": turns,
    }


def _shortened(pieces: list[Piece]) -> Iterator[Piece | str]:
    return (piece._replace(text=_shorten(piece.text)) if piece.kind else _shorten(piece.text) for piece in pieces)


def _shorten(text: str) -> str:
    half = UNMARKED_CHARS // 2
    return text if len(text) <= UNMARKED_CHARS else f"{text[:half]} […] {text[-half:]}"
