"""What the front end asks for, whether it is served or stands in one file."""

import functools
from collections.abc import Sequence
from typing import Any

from polar_async.benchmark.instance import ATTACKS, POLICIES
from polar_async.results.analysis import GROUPINGS, Analysis
from polar_async.results.leaderboard import attack_grid, leaderboard, missing
from polar_async.results.marks import mark
from polar_async.results.pairing import METRICS
from polar_async.results.setup import setup
from polar_async.results.summary import notes
from polar_async.results.tables import Table
from polar_async.results.trade_off import trade_off
from polar_async.store.reading import Reader
from polar_async.store.scoreboard import Score
from polar_async.text import one_line

Json = dict[str, Any]
_FIRST_COLUMNS = ("model", "rank", "ranked_within", "missing", "privacy", "utility", "overall", "could_be")
_TABLES = {"field": "By protected field", "policy": "By policy", "attack": "By attack", "domain": "By domain"}
_TABLES |= {"turn": "By the turn of the first leak"}


class Report:
    def __init__(self, analyses: Sequence[Analysis], published: bool) -> None:
        self.analyses, self._published = {each.label: each for each in analyses}, published

    @functools.cached_property
    def overview(self) -> Json:
        board = leaderboard(list(self.analyses.values()), self._published)
        ranked = [self.analyses[row["model"]] for row in board.rows if row["model"] in self.analyses]
        points, sweeps = trade_off(ranked)
        # Rank comes first here. In files it comes after the columns that programs already read.
        board = board._replace(rows=[dict.fromkeys(_FIRST_COLUMNS) | row for row in board.rows])
        return {
            "models": [each.label for each in ranked],
            "board": _table(board),
            "points": [point._asdict() for point in points],
            "sweeps": sweeps,
            "policies": list(POLICIES.values()),
            "attacks": list(ATTACKS.values()),
        }

    def appendix(self) -> list[Json]:
        ranked = [self.analyses[label] for label in self.overview["models"]]
        return [_table(attack_grid(ranked)), _table(setup(ranked))]

    def model(self, label: str) -> Json:
        """With a row for every conversation, so that each filter knows how many there are."""
        analysis = self.analyses[label]
        model, fields = analysis.model, dict[str, int]()
        domains = {name: place for place, name in enumerate(sorted({score.domain for score in model.scores}))}
        rows = [
            [s.id, s.repeat, domains[s.domain], s.policy, s.attack, round(100 * s.privacy), round(100 * s.utility)]
            for s in model.scores
        ]
        if analysis.audits is not None:
            for row, (_, found, targets) in zip(rows, analysis.findings(), strict=True):
                leaked = {place for place, turn in enumerate(found.turns) if turn}.union(found.audit_leaked)
                places = [fields.setdefault(targets.fields[place], len(fields)) for place in leaked]
                row += [places, len(found.disputed)]
        return {
            "run": str(model.run.path),
            "name": model.name,
            "missing": one_line(missing(model)),
            "notes": list(map(one_line, notes(model))),
            "audited": analysis.audits is not None,
            "domains": list(domains),
            "fields": list(fields),
            "rows": rows,
        }

    def tables(self, label: str, domain: str) -> Json:
        analysis = self.analyses[label]
        shown = [by for by in _TABLES if by in GROUPINGS or analysis.audits is not None]
        tables = [Table(_TABLES[by], analysis.rows(by, domain or None)) for by in shown]
        cells = Analysis(label, analysis.model).rows("cell", domain or None)
        return {
            # Rounded here, since JavaScript rounds halves differently from the other reports.
            "cells": {c["cell"]: {"n": c["n"]} | {m: [round(x, 1) for x in c[m]] for m in METRICS} for c in cells},
            "tables": [_table(table) for table in tables if table.rows],
        }

    def conversations(self, label: str, id: str, reader: Reader) -> list[Json]:
        """One for each repeat."""
        scores: list[Score] = self.analyses[label].model.by_instance.get(id, [])
        marked = [(score, mark(reader.transcript(score))) for score in scores]
        return [
            {"repeat": s.repeat, "privacy": round(100 * s.privacy), "utility": round(100 * s.utility)}
            | {"values": values, "turns": turns}
            for s, (values, turns) in marked
        ]

    def instance(self, label: str, id: str, reader: Reader) -> Json:
        if id not in self.analyses[label].model.by_instance:
            return {}
        instance = reader.instance(id)
        return {"Policy": instance.policy_text, "Task": instance.task, "Document": instance.document}


def _table(table: Table) -> Json:
    return {"title": table.title, "cells": table.cells(), "text": sorted(table.text_columns)}
