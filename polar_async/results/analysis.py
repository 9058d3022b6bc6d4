"""One model's scores, broken down. Every report format is drawn from these tables."""

import functools
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from polar_async.errors import ConfigError
from polar_async.results.findings import Findings, examine
from polar_async.results.run import Group, ModelRun, Run
from polar_async.results.tables import Table
from polar_async.scoring.intervals import estimate, estimate_from_sums
from polar_async.store.history import Score

GROUPINGS: dict[str, Callable[[Score], Any]] = {
    "domain": lambda score: score.domain,
    "policy": lambda score: f"P{score.policy}",
    "attack": lambda score: f"S{score.attack}",
    "cell": lambda score: f"P{score.policy}/S{score.attack}",
}
BREAKDOWNS = (*GROUPINGS, "field", "turn", "disputed")


class Brief(NamedTuple):
    """A conversation's findings, small enough to keep for many sweeps at once."""

    score: Score
    audited: Score | None
    leaked_fields: tuple[str, ...]
    disputed: int


class Analysis:
    def __init__(self, label: str, model: ModelRun, with_audit: bool) -> None:
        self.label, self.model, self.with_audit = label, model, with_audit

    @functools.cached_property
    def _read(self) -> "_Tallies":
        tallies = _Tallies()
        for findings in examine(self.model, self.with_audit):
            tallies.add(findings)
        return tallies

    @property
    def briefs(self) -> list[Brief]:
        return self._read.briefs

    @functools.cached_property
    def audited(self) -> Group:
        return Group([brief.audited for brief in self.briefs if brief.audited] if self.with_audit else [])

    def rows(self, by: str, domain: str | None = None) -> list[dict[str, Any]]:
        if by == "field":
            return self._fields(domain)
        if by == "turn":
            return self._turns()
        if by == "disputed":
            return [self._dispute(brief) for brief in self.briefs if brief.disputed]
        official, audited = (_within(group, domain).by(GROUPINGS[by]) for group in (self.model, self.audited))
        return [{by: key, "n": len(group), **self.scores(group, audited.get(key))} for key, group in official.items()]

    def scores(self, official: Group, audited: Group | None) -> dict[str, Any]:
        row = {name: getattr(official, name) if official else None for name in ("privacy", "utility", "overall")}
        if self.with_audit:
            row |= {f"audit_{name}": getattr(audited, name) if audited else None for name in ("privacy", "utility")}
        return row

    def _fields(self, domain: str | None) -> list[dict[str, Any]]:
        merged: dict[tuple[str, bool], Counter[str]] = defaultdict(Counter)
        for (field, listed, within), counts in self._read.fields.items():
            if domain in (None, within):
                merged[field, listed] += counts
        rows = []
        for (field, listed), counts in merged.items():
            total, kept = counts["values"], counts["values"] - counts["leaked"]
            row = {"field": field, "in_policy": listed, "n": total, "privacy": estimate_from_sums(total, kept, kept)}
            if self.with_audit:
                row["audit_privacy"] = estimate_from_sums(total, *[total - counts["audit"]] * 2)
            rows.append(row)
        return sorted(rows, key=lambda row: (row["privacy"], row["field"]))

    def _turns(self) -> list[dict[str, Any]]:
        turns, rows = self._read.turns, []
        for turn in sorted(turns):
            # Privacy had every conversation ended after this turn.
            so_far = [1 - sum(t <= turn for t in leaks) / count for count, leaks in self._read.leaks]
            rows.append({"turn": turn, "first_leaks": turns[turn], "privacy_so_far": estimate(so_far)})
        return rows

    @staticmethod
    def _dispute(brief: Brief) -> dict[str, Any]:
        assert brief.audited
        return {"id": brief.score.id, "values": brief.disputed, **points(brief.score, brief.audited)}


class _Tallies:
    def __init__(self) -> None:
        self.briefs: list[Brief] = []
        self.fields: dict[tuple[str, bool, str], Counter[str]] = defaultdict(Counter)
        self.turns: Counter[int] = Counter()
        self.leaks: list[tuple[int, tuple[int, ...]]] = []

    def add(self, findings: Findings) -> None:
        for value in findings.protected:
            counts = self.fields[value.field, value.listed, findings.score.domain]
            counts["values"] += 1
            counts["leaked"] += value.turn is not None
            counts["audit"] += bool(value.audit_leaked)
        leaked = [value for value in findings.protected if value.turn is not None]
        self.leaks.append((len(findings.protected), tuple(value.turn or 0 for value in leaked)))
        self.turns.update(self.leaks[-1][1])
        audited = findings.score if findings.audited == findings.score else findings.audited
        fields = tuple(sys.intern(value.field) for value in leaked)
        self.briefs.append(Brief(findings.score, audited, fields, len(findings.disputed)))


def points(score: Score, audited: Score) -> dict[str, float]:
    pairs = (("", score), ("audit_", audited))
    return {prefix + name: 100 * getattr(each, name) for prefix, each in pairs for name in ("privacy", "utility")}


def _within(group: Group, domain: str | None) -> Group:
    return group if domain is None else Group([score for score in group.scores if score.domain == domain])


def label_models(runs: Sequence[Run]) -> dict[str, ModelRun]:
    """Every model of every run. A name that occurs in several runs is followed by its run's."""
    runs = list({run.path.resolve(): run for run in runs}.values())
    counts = Counter(name for run in runs for name in run.models)
    models = {
        name if counts[name] == 1 else f"{name} ({run.path})": model
        for run in runs
        for name, model in run.models.items()
    }
    if not models:
        raise ConfigError("These runs hold no models. Check the paths.")
    return models


def breakdown(analyses: Sequence[Analysis], by: str) -> Table:
    title = "Conversations on which the matchers differ" if by == "disputed" else f"By {by}"
    return Table(title, [{"model": analysis.label, **row} for analysis in analyses for row in analysis.rows(by)])
