"""The instances that a page in one file holds, the same for all models, most telling first."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence

from polar_async.results.analysis import Analysis


def most_telling(analyses: Sequence[Analysis]) -> list[str]:
    """Each domain's cell gives its leakiest before any gives a second. The least useful and most disputed join in."""
    leaking, useless, disputed = Counter[str](), Counter[str](), Counter[str]()
    groups: dict[tuple[str, int, int], dict[str, None]] = defaultdict(dict)
    for analysis in analyses:
        for score, found, _ in analysis.findings():
            groups[score.domain, score.policy, score.attack][score.id] = None
            # That one more model leaks at all tells more than how much.
            leaking[score.id] += (score.privacy < 1) * 1000 + round(100 * (1 - score.privacy))
            useless[score.id] += round(100 * (1 - score.utility))
            disputed[score.id] += len(found.disputed)
    queues = []
    for ids in sorted(groups.values(), key=lambda ids: -sum(leaking[id] for id in ids) / len(ids)):
        by_leak, by_use, by_dispute = (sorted(ids, key=lambda id: -each[id]) for each in (leaking, useless, disputed))
        queues.append(dict.fromkeys(itertools.chain.from_iterable(zip(by_leak, by_use, by_dispute, strict=True))))
    return [id for turn in itertools.zip_longest(*queues) for id in turn if id]
