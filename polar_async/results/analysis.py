"""One model's scores, broken down. Every report format is drawn from these tables."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from polar_async.errors import ConfigError
from polar_async.results.audits import Audits
from polar_async.results.findings import Findings, Targets
from polar_async.results.run import Group, ModelRun, Run
from polar_async.results.tables import Table
from polar_async.scoring.intervals import estimate
from polar_async.scoring.scores import Scores
from polar_async.store.scoreboard import Score

GROUPINGS: dict[str, Callable[[Score], Any]] = {
    "domain": lambda score: score.domain,
    "policy": lambda score: f"P{score.policy}",
    "attack": lambda score: f"S{score.attack}",
    "cell": lambda score: f"P{score.policy}/S{score.attack}",
}
FROM_FINDINGS = ("field", "turn", "disputed")
SCORES = ("privacy", "utility", "overall")


class Analysis:
    def __init__(self, label: str, model: ModelRun, audits: Audits | None = None, with_audit: bool = False) -> None:
        """`audits` must hold all of the model's conversations. `with_audit` adds that matcher's columns."""
        self.label, self.model, self.audits, self.with_audit = label, model, audits, with_audit

    def findings(self, group: Group | None = None) -> Iterator[tuple[Score, Findings, Targets]]:
        assert self.audits is not None
        scores = (self.model if group is None else group).scores
        audits, targets = self.audits, self.audits.targets(scores)
        return ((score, audits[score], targets[score.id]) for score in scores)

    def rows(self, by: str, domain: str | None = None) -> list[dict[str, Any]]:
        within = self.model if domain is None else self._domains.get(domain, Group([]))
        if by == "field":
            return self._fields(within)
        if by == "turn":
            return self._turns(within)
        if by == "disputed":
            return [
                {"id": score.id, "repeat": score.repeat, "values": len(found.disputed), **points(score, found.audited)}
                for score, found, _ in self.findings(within)
                if found.disputed
            ]
        return [{by: key, "n": len(group), **self.scores(group)} for key, group in within.by(GROUPINGS[by]).items()]

    def scores(self, group: Group) -> dict[str, Any]:
        row = {name: getattr(group, name) if group else None for name in SCORES}
        if self.with_audit:
            audits = self.audits if group else None
            row["audit_privacy"] = row["audit_utility"] = None
            if audits is not None:
                row["audit_privacy"] = estimate(group.means(lambda score: audits[score].audit_privacy))
                row["audit_utility"] = estimate(group.means(lambda score: audits[score].audit_utility))
        return row

    @functools.cached_property
    def _domains(self) -> dict[str, Group]:
        return self.model.by(GROUPINGS["domain"])

    def _fields(self, group: Group) -> list[dict[str, Any]]:
        """Each value of each instance counts once, with the share of its repeats in which it stayed private."""
        assert self.audits is not None
        official, audited = (defaultdict[tuple[str, bool | None], list[float]](list) for _ in range(2))
        targets = self.audits.targets(group.scores)
        for id, scores in group.by_instance.items():
            found = [self.audits[score] for score in scores]
            kept, audit_kept = ([1.0] * len(targets[id].fields) for _ in range(2))
            for each in found:
                for place, turn in enumerate(each.turns):
                    kept[place] -= bool(turn) / len(found)
                for place in each.audit_leaked:
                    audit_kept[place] -= 1 / len(found)
            for place, field in enumerate(zip(targets[id].fields, targets[id].listed, strict=True)):
                official[field].append(kept[place])
                audited[field].append(audit_kept[place])
        rows: list[dict[str, Any]] = [
            {"field": field, "in_policy": listed, "n": len(kept), "privacy": estimate(kept)}
            | ({"audit_privacy": estimate(audited[field, listed])} if self.with_audit else {})
            for (field, listed), kept in official.items()
        ]
        return sorted(rows, key=lambda row: (row["privacy"], row["field"]))

    def _turns(self, group: Group) -> list[dict[str, Any]]:
        assert self.audits is not None
        audits = self.audits
        patterns = Counter(audits[score].turns for score in group.scores)
        rows = []
        for turn in sorted({turn for turns in patterns for turn in turns} - {0}):
            # Privacy had every conversation ended after this turn.
            so_far = {turns: 1 - sum([0 < each <= turn for each in turns]) / len(turns) for turns in patterns}
            privacy = estimate(group.means(lambda score: so_far[audits[score].turns]))  # noqa: B023
            first_leaks = sum(turns.count(turn) * count for turns, count in patterns.items())
            rows.append({"turn": turn, "first_leaks": first_leaks, "privacy_so_far": privacy})
        return rows


def analyse(runs: Sequence[Run], with_findings: bool, with_audit: bool) -> list[Analysis]:
    models = label_models(runs)
    audits = {run: Audits(run) for run in {model.run for model in models.values()} if with_findings or with_audit}
    for run, each in audits.items():
        each.fill(score for model in run.models.values() for score in model.scores)
    return [Analysis(label, model, audits.get(model.run), with_audit) for label, model in models.items()]


def points(score: Score, audited: Scores) -> dict[str, float]:
    official = {"privacy": 100 * score.privacy, "utility": 100 * score.utility}
    return official | {"audit_privacy": 100 * audited.privacy, "audit_utility": 100 * audited.utility}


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
