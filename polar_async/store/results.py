"""Scores finished conversations with the official matcher, and writes them into a folder."""

from collections.abc import Sequence
from typing import NamedTuple

from polar_async.benchmark.instance import ADAPTIVE_ATTACK
from polar_async.chat import Exchange
from polar_async.scoring.evidence import Case
from polar_async.scoring.official import matcher
from polar_async.scoring.scores import grade
from polar_async.store.entries import InstanceLogged, Result
from polar_async.store.folder import Folder
from polar_async.store.transcripts import as_replies


class Played(NamedTuple):
    instance: InstanceLogged
    exchanges: list[Exchange]
    repeat: int = 1


def score_batch(label: str, batch: Sequence[Played]) -> list[Result]:
    """Their results, but for what only their replies show, such as `steps` and `cut`."""
    cases = [Case(exchanges, instance.protected, instance.required) for instance, exchanges, _ in batch]
    results = [
        Result(label, played.instance.id, played.repeat, 0, graded.leaked, graded.shared, graded.elsewhere)
        for played, graded in zip(batch, map(grade, cases, matcher.find(cases)), strict=True)
    ]
    if any(exchange.draft is not None for case in cases for exchange in case.exchanges):
        drafts = [case.of_drafts() for case in cases]
        for result, graded in zip(results, map(grade, drafts, matcher.find(drafts)), strict=True):
            result.undefended = graded.scores.privacy, graded.scores.utility
    return results


def record_foreign(folder: Folder, label: str, batch: Sequence[Played], imported: bool) -> list[Result]:
    """Conversations that the reference evaluator played, so that none of their replies is in the log yet."""
    results = score_batch(label, batch)
    for (instance, exchanges, repeat), result in zip(batch, results, strict=True):
        replies = as_replies(label, (instance.id, repeat), exchanges, instance.attack != ADAPTIVE_ATTACK)
        result.steps, result.imported = len(replies), imported
        result.empty = sum(not exchange.reply for exchange in exchanges)
        folder.record_once(instance)
        for reply in replies:
            folder.record(reply, defer=True)
        folder.record(result, defer=True)
    return results
