"""--against: every model minus one, instance by instance."""

import logging
from collections.abc import Sequence
from typing import Any

from polar_async.errors import ConfigError, suggest
from polar_async.results.analysis import GROUPINGS, SCORES, Analysis
from polar_async.results.leaderboard import missing
from polar_async.results.pairing import Pair, grouped, pair_instances, require_same_test
from polar_async.results.tables import Table
from polar_async.scoring.intervals import corrected_z, estimate_difference

log = logging.getLogger(__name__)


def against(analyses: Sequence[Analysis], label: str, by: str | None = None) -> Table:
    models = {each.label: each.model for each in analyses}
    if (base := models.pop(label, None)) is None:
        raise ConfigError(f"--against: there is no model {label!r}. {suggest(label, models)}")
    compared: list[tuple[dict[str, Any], list[Pair]]] = []
    for name, model in models.items():
        try:
            require_same_test(base, model)
        except ConfigError as error:
            log.warning("%s is left out. %s", name, error)
            continue
        if not (pairs := pair_instances(base, model)):
            log.warning("%s is left out. It shares no scored instance with %s.", name, label)
        elif by:
            compared += [({"model": name, by: key}, group) for key, group in grouped(pairs, GROUPINGS[by]).items()]
        else:
            compared.append(({"model": name}, pairs))
    if not compared:
        raise ConfigError(f"--against: no other model can be compared with {label}. Give more runs.")
    z, rows = corrected_z(len(compared) * len(SCORES)), []
    for names, pairs in compared:
        changes = {metric: estimate_difference([pair.change(metric) for pair in pairs], z) for metric in SCORES}
        differs = ", ".join(metric.capitalize() for metric, each in changes.items() if each.low > 0 or each.high < 0)
        model = models[names["model"]]
        gaps = missing(model) or missing(base) or "the selections differ" * (model.stands_for != base.stands_for)
        rows.append(names | {"n": len(pairs), **changes, "differs_in": differs, "missing": gaps})
    title = f"Each model minus {label}, with 95% intervals that hold for all {len(rows) * len(SCORES)} together"
    return Table(title, rows, signed=True)
