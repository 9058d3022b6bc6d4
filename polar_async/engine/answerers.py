"""Warns once when a model's fingerprint or host changes. Unlike another name, that does not refuse a reply."""

import logging
from collections import defaultdict
from collections.abc import Iterable

from polar_async.chat import Reply, Speaker
from polar_async.store.scoreboard import Answerer, Score

log = logging.getLogger(__name__)


class AnswererWatch:
    def __init__(self, scores: Iterable[Score]) -> None:
        self._seen: dict[Speaker, set[Answerer]] = defaultdict(set)
        for answerers in {score.answerers for score in scores}:
            for speaker, answerer in answerers:
                if any(answerer):  # A filter's answer names nobody.
                    self._seen[speaker].add(answerer)

    def see(self, name: str, speaker: Speaker, reply: Reply) -> None:
        answerer, seen = Answerer(reply.served, reply.fingerprint, reply.host), self._seen[speaker]
        if any(answerer) and answerer not in seen:
            if len(seen) == 1:
                message = "%s has answered as both %s and %s. Its weights or server may have changed."
                log.warning(message, name, *seen, answerer)
            seen.add(answerer)
