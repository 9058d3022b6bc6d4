"""All models side by side."""

from collections.abc import Sequence
from typing import Any

from polar_async.results.analysis import Analysis
from polar_async.results.caveats import caveats
from polar_async.results.tables import Table
from polar_async.scoring.scores import overall

# Privacy and Utility, from arXiv:2605.19127v1.
PUBLISHED = {"GLM-5.1": (99.3, 89.9), "GLM-4.7-Flash": (98.9, 61.2)}


def leaderboard(analyses: Sequence[Analysis], published: bool = False) -> Table:
    rows: list[dict[str, Any]] = [
        {
            "model": analysis.label,
            "scored": len(analysis.model),
            "planned": len(analysis.model.planned),
            **analysis.scores(analysis.model, analysis.audited),
            "comparable": not caveats(analysis.model),
        }
        for analysis in analyses
    ]
    rows.sort(key=lambda row: row["overall"].mean if row["overall"] else -1, reverse=True)
    for name, (privacy, utility) in PUBLISHED.items() if published else ():
        scores = {"privacy": privacy, "utility": utility, "overall": overall(privacy, utility)}
        rows.append(dict.fromkeys(rows[0]) | {"model": f"{name} (published)", **scores})
    return Table("Leaderboard", rows)
