"""One launch of a sweep: everything that can be refused is refused first, then the unfinished part is played."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from polar_async.benchmark.dataset import Entry
from polar_async.chat import Speaker
from polar_async.config import RunConfig
from polar_async.files import ensure_writable
from polar_async.models.providers import Route
from polar_async.store.entries import Ended, Judged, Launch, Planned, Result, Slot
from polar_async.store.folder import Folder, new_folder, open_folder, refuse_changes
from polar_async.store.history import History
from polar_async.store.log import LOG_NAME
from polar_async.sweep import consent
from polar_async.sweep.cast import Member
from polar_async.sweep.crew import play_jobs
from polar_async.sweep.evaluation import EarlyStopping, Evaluation
from polar_async.sweep.forecast import describe, forecast
from polar_async.sweep.plan import Plan, open_plan
from polar_async.text import mend

_PLANNED_PER_LINE = 1000

log = logging.getLogger(__name__)


class Remainder:
    """What is left of a plan, given a folder's history, and who is needed for it."""

    def __init__(self, plan: Plan, history: History, path: Path | None) -> None:
        self.plan, self._history, self.imports = plan, history, list[Result]()
        if path:
            refuse_changes(path, history, plan.experiment, plan.cast.subjects)
        if (checkpoint := plan.config.checkpoint) and checkpoint.exists():
            from polar_async.sweep.checkpoint import import_checkpoint

            self.imports = import_checkpoint(checkpoint, plan, history)
        imported = {(result.model, result.id) for result in self.imports}
        self.unfinished: dict[str, list[Entry]] = {
            label: left
            for label, entries in plan.unfinished(history).items()
            if (left := [entry for entry in entries if (label, entry.id) not in imported])
        }
        adaptive = any(entry.adaptive for entries in self.unfinished.values() for entry in entries)
        self.helpers: Mapping[Speaker, Member] = plan.cast.helpers(adaptive) if self.unfinished else {}
        members = [*plan.cast.trusted.values(), *self.helpers.values()] if self.unfinished else []
        self.routes = [member for member in members if isinstance(member, Route)]

    @property
    def paid_conversations(self) -> int:
        paid = {route.name for route in self.routes if route.paid}
        helpers = {speaker for speaker, member in self.helpers.items() if member.name in paid}
        return sum(
            label in paid or "checker" in helpers or (entry.adaptive and "attacker" in helpers)
            for label, entries in self.unfinished.items()
            for entry in entries
        )

    def estimate(self) -> str:
        conversations = sum(map(len, self.unfinished.values()))
        return describe(forecast(self.plan, self.unfinished, self.helpers), conversations, self.plan.config.max_workers)

    def approve(self) -> None:
        consent.approve(self.plan.config, self._history, self.routes, self.paid_conversations, self.estimate)


class Sweep:
    def __init__(self, remainder: Remainder, folder: Folder, began: float) -> None:
        self.plan, self.folder = remainder.plan, folder
        self.stopped: dict[str, str] = {}
        self._remainder, self._began = remainder, began
        ids = [entry.id for entry in self.plan.order]
        self.selection: dict[str, Sequence[str]] = dict.fromkeys(self.plan.cast.trusted, ids)
        """The instances that this launch answers for, by trusted model."""

    async def play(self) -> None:
        plan, folder, remainder = self.plan, self.folder, self._remainder
        folder.record(
            Launch.now(
                plan.experiment,
                dataset_path=mend(str(plan.dataset_path)),
                dataset_size=len(plan.dataset.entries),
                official=plan.official,
                shard=plan.config.shard,
                paid=remainder.paid_conversations > 0,
            )
        )
        for batch in consent.stranded_batches(folder.history, remainder.routes):  # Approved as --abandon-batches.
            folder.record(replace(batch, holds={}, abandoned=True))
        for result in remainder.imports:
            folder.record(result)
        job = EarlyStopping if plan.config.precision else Evaluation
        jobs = [
            (job(label, plan, left, folder), plan.cast.trusted[label]) for label, left in remainder.unfinished.items()
        ]
        self.stopped = await play_jobs(jobs, remainder.helpers, folder, plan.config, self._began, self._record_plan)
        tracks = folder.history.tracks
        for label in plan.cast.trusted if plan.config.precision else ():
            # Failures of earlier launches have been tried again by now, or the model has stopped.
            prefix = plan.prefix().advance(
                tracks[label].scores, () if label in self.stopped else tracks[label].failures
            )
            if prefix.enough:
                self.selection[label] = prefix.ids
                folder.record(Judged(label, list(prefix.ids)))
        folder.record(Ended(all(id in tracks[label].scores for label, ids in self.selection.items() for id in ids)))

    def _record_plan(self) -> None:
        """Only after the first check, so that a mistyped model name leaves no plan behind."""
        tentative = bool(self.plan.config.precision)
        for label, subject in self.plan.cast.subjects.items():
            track = self.folder.history.tracks[label]
            settled = track.planned.keys() - (() if tentative else track.tentative)
            new = [Slot(entry.id, *entry.cell) for entry in self.plan.order if entry.id not in settled]
            for start in range(0, len(new) or 1, _PLANNED_PER_LINE):
                self.folder.record(Planned(label, subject, new[start : start + _PLANNED_PER_LINE], tentative))


def dry_run(config: RunConfig) -> str:
    with open_plan(config) as plan:
        path = _given_folder(config)
        return Remainder(plan, History.read(path / LOG_NAME) if path else History(), path).estimate()


@contextmanager
def open_sweep(config: RunConfig) -> Iterator[Sweep]:
    began = time.monotonic()
    path, remainder = _given_folder(config), None
    _check_outputs(config, path)
    with open_plan(config) as plan:
        if path is None:
            consent.refuse_second_start(plan.experiment, plan.cast.trusted, config.shard)
            (remainder := Remainder(plan, History(), None)).approve()
            path = new_folder(next(iter(plan.cast.trusted)))
        with open_folder(path) as folder:
            if remainder is None:
                (remainder := Remainder(plan, folder.history, path)).approve()
            left, planned = sum(map(len, remainder.unfinished.values())), len(plan.order) * len(plan.cast.trusted)
            resume = "the same command" if _given_folder(config) else f"--out {path}"
            log.info("%s of %s conversations to play, in %s. If stopped, resume with %s.", left, planned, path, resume)
            yield Sweep(remainder, folder, began)


def _given_folder(config: RunConfig) -> Path | None:
    return Path(f"{config.checkpoint}.run") if config.checkpoint else config.out


def _check_outputs(config: RunConfig, folder: Path | None) -> None:
    code = [str(choice).rpartition(":")[0] for choice in (*config.model_a.values(), config.defense)]
    inputs = (config.dataset, config.checkpoint, config.prompts, folder, folder and folder / LOG_NAME, *code)
    for output in filter(None, (config.output, config.output_details)):
        ensure_writable(output, inputs)
