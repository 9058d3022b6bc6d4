"""Many nights against one baseline. Nights that stop early hold different instances, so only differences compare."""

import logging
from collections.abc import Iterable

from polar_async.errors import ConfigError
from polar_async.results.comparison import compare_runs
from polar_async.results.run import Run
from polar_async.results.tables import Table

log = logging.getLogger(__name__)


def trend(baseline: Run, nights: Iterable[Run], max_drop: float | None) -> Table:
    rows = []
    for night in nights:
        try:
            comparison = compare_runs(baseline, night, max_drop)
        except ConfigError as error:
            log.warning("%s is left out. %s", night.path, error)
            continue
        for model in comparison.models:
            row = {"date": night.history.launches[0].started, "run": str(night.path), "model": model.new}
            verdict = {} if max_drop is None else {"verdict": model.verdict.upper()}
            counts = {"paired": len(model.pairs), "unscored": len(model.unscored)}
            rows.append(row | verdict | counts | {m: getattr(model, m).difference for m in ("privacy", "utility")})
    if not rows:
        raise ConfigError(f"--trend found no run to compare with {baseline.path}. Give the baseline, then the nights.")
    rows.sort(key=lambda row: str(row["date"]))
    return Table("Each night minus the baseline, with 95% intervals", rows, signed=True)
