"""The report of folders that may still be growing. All of it but the audit runs on one thread."""

import logging
import re
import threading
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

import orjson

from polar_async.benchmark.instance import ADAPTIVE_ATTACK
from polar_async.errors import PolarError
from polar_async.files import reading
from polar_async.results.analysis import Analysis, label_models
from polar_async.results.audits import Audits
from polar_async.results.run import Run, read_run
from polar_async.store.reading import Reader
from polar_async.store.scoreboard import Score
from polar_async.text import duration
from polar_async.viewer.data import Json, Report

AUDITED_AT_ONCE = 400
"""More than this are done in the background, and the page shows the official scores meanwhile."""
QUIET_S = 120
PACE_OVER_S = 300
_REST_FACTOR = 5  # A refresh that took a second is not repeated for five.

log = logging.getLogger(__name__)


class _Watched:
    def __init__(self, path: Path) -> None:
        self.audits = Audits(read_run(path))
        self._counts: deque[tuple[float, int]] = deque()

    @property
    def scores(self) -> list[Score]:
        return [score for model in self.audits.run.models.values() for score in model.scores]

    def refresh(self) -> bool:
        run = self.audits.run
        if not (follower := run.follower) or not run.log.exists():
            return False
        if not follower.is_current():
            self.audits = Audits(read_run(run.path))
        elif follower.advance():
            self.audits.run = Run.following(follower)
        return self.audits.run is not run

    def progress(self) -> Json | None:
        run, now = self.audits.run, time.monotonic()
        scored = sum(map(len, run.models.values()))
        planned = sum(len(model.planned) for model in run.models.values())
        self._counts.append((now, scored))
        while self._counts[0][0] < now - PACE_OVER_S:
            self._counts.popleft()
        if scored == planned:
            return None
        since, before = self._counts[0]
        if run.history.ended or not run.log.exists() or time.time() - run.log.stat().st_mtime > QUIET_S:
            outlook = "not being written"
        elif scored > before:
            outlook = f"about {duration((planned - scored) * (now - since) / (scored - before))} left"
        else:
            outlook = "running"
        return {"words": f"{run.path}: {scored:,} of {planned:,} scored, {outlook}", "share": scored / planned}


class LiveReport:
    def __init__(self, paths: Sequence[Path], published: bool) -> None:
        self._watched, self._published = [_Watched(path) for path in paths], published
        self._auditor = threading.Thread(daemon=True)
        self._version, self._rest_until, self._awaits_audit = 0, 0.0, False
        self._scripts: dict[tuple[Path, str, str], str] = {}
        self._rebuild()

    def answer(self, name: str, *arguments: str) -> object:
        """Raises LookupError or TypeError for what does not exist."""
        if name == "status":
            return self._status()
        if name == "overview":
            return self.report.overview
        if name == "appendix":
            return self.report.appendix()
        if name in ("conversations", "instance"):
            label, id = arguments
            with self.report.analyses[label].model.run.reader() as reader:
                return getattr(self.report, name)(label, id, reader)
        return {"model": self.report.model, "tables": self.report.tables, "search": self._search}[name](*arguments)  # type: ignore[operator]

    def close(self) -> None:
        for each in self._watched:
            each.audits.stopped = True
        if self._auditor.is_alive():
            self._auditor.join(5)

    def _status(self) -> Json:
        began = time.monotonic()
        if began >= self._rest_until:
            audit_ended = self._awaits_audit and not self._auditor.is_alive()
            if any([each.refresh() for each in self._watched]) or audit_ended:  # noqa: C419
                self._rebuild()
                self._rest_until = began + _REST_FACTOR * (time.monotonic() - began)
        bars = [progress for each in self._watched if (progress := each.progress())]
        if self._auditor.is_alive():
            share = min(1, sum(len(each.audits) for each in self._watched) / self._scored)
            bars.append({"words": f"Auditing the conversations: {share:.0%}", "share": share})
        return {"version": self._version, "progress": bars}

    def _rebuild(self) -> None:
        missing = {each.audits: each.audits.missing(each.scores) for each in self._watched}
        self._scored = sum(len(each.scores) for each in self._watched)
        self._awaits_audit = self._auditor.is_alive() or sum(map(len, missing.values())) > AUDITED_AT_ONCE
        if not self._awaits_audit:
            _audit(missing)
        audits = {each.run: each for each in missing}
        analyses = [
            Analysis(label, model, None if audits[model.run].missing(model.scores) else audits[model.run], True)
            for label, model in label_models(list(audits)).items()
        ]
        self.report, self._version = Report(analyses, self._published), self._version + 1
        _ = self.report.overview  # Before the audit takes the cores.
        if self._awaits_audit and not self._auditor.is_alive():
            self._auditor = threading.Thread(target=_audit, args=[missing], daemon=True)
            self._auditor.start()

    def _search(self, label: str, words: str) -> list[str]:
        """The instances in whose attacks, drafts, replies or disclosures the words stand."""
        model, wanted = self.report.analyses[label].model, words.lower()
        # Only ASCII has a lower case in bytes, so the longest such part of the words is looked for first.
        part = max(re.split(r"[^ -~]", wanted), key=len)
        as_logged = orjson.dumps(part)[1:-1]
        with model.run.reader() as reader, reading(model.run.log) as file:
            scripted = {score.id for score in model.scores if wanted in self._script(model.run, score, reader)}

            def has_it(score: Score) -> bool:
                for offset in score.offsets[:-1]:
                    file.seek(offset)
                    if as_logged in file.readline().lower():  # Most lines need no parsing.
                        replies = reader.replies(score)
                        texts = [reply.text for reply in replies] + [d.text for r in replies for d in r.disclosures]
                        return any(wanted in text.lower() for text in texts)
                return False

            return list(scripted | {score.id for score in model.scores if score.id not in scripted and has_it(score)})

    def _script(self, run: Run, score: Score, reader: Reader) -> str:
        """Scripted attacks stand only in their instance."""
        key = run.log, next(iter(run.history.parts)), score.id
        if key not in self._scripts:
            played = [] if score.attack == ADAPTIVE_ATTACK else reader.instance(score.id).script[: score.turns]
            self._scripts[key] = "\0".join(played).lower()
        return self._scripts[key]


def _audit(missing: dict[Audits, list[Score]]) -> None:
    try:
        for audits, scores in missing.items():
            audits.fill(scores)
    except PolarError as error:
        log.warning("The audit has stopped. %s", error)
