"""One launch of a sweep: everything that can be refused is refused first, then the unfinished part is played."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from polar_async.benchmark import release
from polar_async.chat import Key
from polar_async.config import RunConfig
from polar_async.engine import consent
from polar_async.engine.launch import Assignment, play_jobs
from polar_async.errors import ConfigError
from polar_async.files import ensure_writable
from polar_async.models.protocol.wire import SAMPLING
from polar_async.results.examples import ReadyExamples
from polar_async.store.entries import Batched, Ended, Launch, Ordered, Planned, PrefixFixed, PromptsLogged, Slot
from polar_async.store.folder import Folder, new_folder, open_folder
from polar_async.store.follower import read_history
from polar_async.store.history import History
from polar_async.store.log import LOG_NAME
from polar_async.store.results import record_foreign
from polar_async.sweep.evaluation import EarlyStopping, Evaluation
from polar_async.sweep.needs import context_need
from polar_async.sweep.plan import open_plan
from polar_async.sweep.remainder import Remainder
from polar_async.text import mend

_PLANNED_PER_LINE = 1000

log = logging.getLogger(__name__)


class Sweep:
    def __init__(self, remainder: Remainder, folder: Folder, began: float) -> None:
        self.plan, self.folder = remainder.plan, folder
        self._remainder, self._began = remainder, began
        self.examples = ReadyExamples()
        self.stopped: dict[str, str] = {}
        self.selection: dict[str, Sequence[Key]] = {label: remainder.keys(label) for label in self.plan.participants}
        """The conversations that this launch answers for, by label."""

    async def play(self) -> None:
        folder, remainder = self.folder, self._remainder
        self._record_launch()
        self._abandon(consent.stranded_batches(folder.history, remainder.routes))  # Approved as --abandon-batches.
        assignments = [
            Assignment(self._job(label), members, self.plan.participants[label].args)
            for label, members in remainder.members.items()
        ]
        self.stopped = await play_jobs(
            assignments, folder, self.plan.config, context_need(self.plan), self._began, self._record_plan
        )
        self._fix_prefixes()
        self._close_unwanted_batches()
        folder.record(Ended(all(folder.history.model(label).is_done(keys) for label, keys in self.selection.items())))

    def _job(self, label: str) -> Evaluation:
        arguments = label, self.plan, self._remainder.unfinished[label], self.folder, self.examples
        prefix = self._remainder.prefixes.get(label)
        return EarlyStopping(*arguments, prefix) if prefix else Evaluation(*arguments)

    def _record_launch(self) -> None:
        plan = self.plan
        launch = Launch.now(
            plan.experiment,
            dataset_path=mend(str(plan.dataset_path)),
            dataset_size=len(plan.dataset.entries),
            dataset_revision=release.REVISION if plan.official else None,
            official=plan.official,
            shard=plan.config.shard,
            paid=self._remainder.paid_conversations > 0,
            sampling=SAMPLING,
            sharded=plan.sharded,
        )
        self.folder.record(launch)

    def _record_plan(self) -> None:
        """Only after the first checks, so that a mistyped model name leaves nothing behind."""
        plan, folder = self.plan, self.folder
        if (prompts := PromptsLogged(*plan.prompts)) != folder.history.prompts:
            folder.record(prompts)
        folder.record(Ordered([entry.id for entry in plan.order]))
        for label, condition in plan.conditions.items():
            tentative = label in self._remainder.prefixes
            folder.record(Planned(label, condition, [], tentative))  # It voids the plans of a false start.
            model = folder.history.model(label)
            settled = model.planned.keys() - (() if tentative else model.tentative)
            self._record_slots(label, [key for key in self.selection[label] if key not in settled], tentative)
            record_foreign(folder, label, self._remainder.imports.get(label, []), imported=True)
            if tentative:
                self._remainder.prefixes[label].advance(model.scores)

    def _record_slots(self, label: str, keys: list[Key], tentative: bool) -> None:
        slots, condition = defaultdict(list), self.plan.participants[label].condition
        for id, repeat in keys:
            slots[repeat].append(Slot(id, *self.plan.dataset.entries[id].cell))
        for repeat, new in slots.items():
            for start in range(0, len(new), _PLANNED_PER_LINE):
                self.folder.record(Planned(label, condition, new[start : start + _PLANNED_PER_LINE], tentative, repeat))

    def _close_unwanted_batches(self) -> None:
        """Once no conversation waits for a reply, what is left in a batch answers none. It stays at its worst case."""
        history = self.folder.history
        batches = history.open_batches()
        if batches and all(model.is_done(model.planned) for model in history.models.values()):
            self._abandon(batches)

    def _abandon(self, batches: list[Batched]) -> None:
        for batch in batches:
            self.folder.record(replace(batch, holds={}, abandoned=True))

    def _fix_prefixes(self) -> None:
        for label, prefix in self._remainder.prefixes.items():
            if prefix.enough:
                self.folder.record(PrefixFixed(label, list(prefix.ids)))
                dropped = filter(self.folder.history.model(label).dropped.__contains__, self.selection[label])
                self.selection[label] = [*self.plan.keys_of(prefix.ids), *dropped]


def dry_run(config: RunConfig) -> str:
    with open_plan(config) as plan:
        path = _given_folder(config)
        return Remainder(plan, read_history(path / LOG_NAME) if path else History(), path).estimate()


@contextmanager
def open_sweep(config: RunConfig) -> Iterator[Sweep]:
    began = time.monotonic()
    path, remainder = _given_folder(config), None
    _check_outputs(config, path)
    with open_plan(config) as plan:
        if path is None:
            consent.refuse_second_start(plan.experiment, plan.conditions, config.shard)
            (remainder := Remainder(plan, History(), None)).approve()
            path = new_folder(next(iter(plan.participants)))
        with open_folder(path) as folder:
            if remainder is None:
                (remainder := Remainder(plan, folder.history, path)).approve()
            _announce(remainder, folder, "the same command" if _given_folder(config) else f"--out {path}")
            with closing((sweep := Sweep(remainder, folder, began)).examples):
                yield sweep


def _announce(remainder: Remainder, folder: Folder, resume: str) -> None:
    plan, history = remainder.plan, folder.history
    left, planned = sum(map(len, remainder.unfinished.values())), len(plan.keys) * len(plan.participants)
    if plan.baseline and not left and history.launches:
        message = "Nothing is played: %s holds the verdict of %s already. Give each night a new --out."
        log.warning(message, folder.path, history.launches[0].started)
        return
    begun = sum(key in history.model(label).unfinished for label, keys in remainder.unfinished.items() for key in keys)
    count = f"At most {left:,}" if remainder.prefixes else f"{left:,} of {planned:,}"
    kept = f" The replies so far of {begun:,} of them are kept." if begun else ""
    log.info("%s conversations to play, in %s.%s If stopped, resume with %s.", count, folder.path, kept, resume)


def _given_folder(config: RunConfig) -> Path | None:
    return Path(f"{config.checkpoint}.run") if config.checkpoint else config.out


def _check_outputs(config: RunConfig, folder: Path | None) -> None:
    tables = [*config.models.values(), config.attacker]
    choices = [*config.model_a.values(), config.model_b, config.agent, config.defense]
    choices += [choice for table in tables for choice in (table.id, table.agent, table.defense) if choice]
    code = [str(choice).rpartition(":")[0] for choice in choices]
    ids = config.ids if isinstance(config.ids, Path) else None
    inputs = (config.dataset, config.checkpoint, config.prompts, ids, folder, folder and folder / LOG_NAME, *code)
    baseline = (config.baseline, config.baseline / LOG_NAME) if config.baseline else ()
    if folder and (folder / LOG_NAME).resolve() in [path.resolve() for path in baseline]:
        raise ConfigError(f"{folder} is both --baseline and --out. Give tonight's run a folder of its own.")
    for output in config.outputs:
        ensure_writable(output, (*inputs, *baseline))
