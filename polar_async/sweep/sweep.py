"""One launch of a sweep: everything that can be refused is refused first, then the unfinished part is played."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from polar_async.benchmark import release
from polar_async.config import RunConfig
from polar_async.engine import consent
from polar_async.engine.launch import Assignment, play_jobs
from polar_async.engine.terms import given_prices
from polar_async.errors import ConfigError
from polar_async.files import ensure_writable
from polar_async.models.protocol.wire import SAMPLING
from polar_async.store.contents import Contents
from polar_async.store.entries import Asked, Batched, Ended, Launch, PromptsLogged, Selected, Slot, Stopped
from polar_async.store.folder import Folder, new_folder, open_folder
from polar_async.store.follower import read_history
from polar_async.store.history import History
from polar_async.store.log import LOG_NAME
from polar_async.store.results import record_foreign
from polar_async.sweep.baseline import require_baselines_test
from polar_async.sweep.evaluation import EarlyStopping, Evaluation
from polar_async.sweep.needs import context_need
from polar_async.sweep.plan import open_plan
from polar_async.sweep.remainder import Remainder
from polar_async.text import mend

log = logging.getLogger(__name__)


class Sweep:
    def __init__(self, remainder: Remainder, folder: Folder, began: float) -> None:
        self.plan, self.folder = remainder.plan, folder
        self._remainder, self._began = remainder, began
        self.stopped: dict[str, str] = {}
        """Why each label that was left unfinished was."""

    async def play(self) -> None:
        plan, folder, remainder = self.plan, self.folder, self._remainder
        self._record_launch()
        self._abandon(consent.stranded_batches(folder.history, remainder.routes))  # Approved as --abandon-batches.
        assignments = [
            Assignment(self._job(label), members, plan.participants[label].args)
            for label, members in remainder.members.items()
        ]
        need = context_need(plan)
        self.stopped = await play_jobs(assignments, folder, plan.config, need, self._began, self._record_what_is_asked)
        contents = Contents(folder.history)
        batches = folder.history.ledger.open_batches()
        # Once no conversation waits for a reply, what is left in a batch answers none. It stays at its worst case.
        if batches and not any(contents.status(label).unscored for label in contents.labels):
            self._abandon(batches)
        folder.record(Ended(all(contents.status(label, folder.part.launch.id).complete for label in plan.participants)))

    def _job(self, label: str) -> Evaluation:
        arguments = label, self.plan, self._remainder.unfinished[label], self.folder
        prefix = self._remainder.prefixes.get(label)
        return EarlyStopping(*arguments, prefix) if prefix else Evaluation(*arguments)

    def _record_launch(self) -> None:
        plan = self.plan
        launch = Launch.now(
            plan.experiment,
            self.folder.history.launches,
            dataset_path=mend(str(plan.dataset_path)),
            dataset_size=len(plan.dataset.entries),
            dataset_revision=release.REVISION if plan.official else None,
            official=plan.official,
            shard=plan.config.shard,
            paid=self._remainder.paid_conversations > 0,
            sampling=SAMPLING,
            max_cost=plan.config.max_cost,
            prices=given_prices(plan.config),
        )
        self.folder.record(launch)

    def _record_what_is_asked(self) -> None:
        """Only after the first checks, so that a mistyped model name leaves nothing behind."""
        plan, folder = self.plan, self.folder
        for vouched in (
            require_baselines_test(plan, folder.history, folder.part.servers.values()) if plan.baseline else ()
        ):
            folder.record_once(vouched)
        folder.require(plan.identity, plan.config.unchanged)
        folder.record_once(PromptsLogged(*plan.prompts))
        folder.record(Selected([Slot(entry.id, *entry.cell) for entry in plan.whole]), defer=True)
        for label in plan.participants:
            folder.record(self._asked(label), defer=True)
        for label in plan.participants:
            record_foreign(folder, label, self._remainder.imports.get(label, []), imported=True)
            prefix = self._remainder.prefixes.get(label)
            if prefix and prefix.advance(folder.history.model(label).scores).enough:
                folder.record(Stopped(label, list(prefix.ids)), defer=True)
        folder.log.flush()

    def _asked(self, label: str) -> Asked:
        config = self.plan.config
        asked = Asked(label, self.plan.conditions[label], config.repeats)
        if config.precision:
            return replace(asked, stop="precision", limit=config.precision)
        if config.baseline:
            readable = list(self._remainder.prefixes[label].order)
            ids = readable if len(readable) < len(self.plan.order) else None
            return replace(asked, stop="gate", limit=config.max_drop, ids=ids)
        return asked

    def _abandon(self, batches: list[Batched]) -> None:
        for batch in batches:
            self.folder.record(replace(batch, holds={}, abandoned=True))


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
            yield Sweep(remainder, folder, began)


def _announce(remainder: Remainder, folder: Folder, resume: str) -> None:
    plan, history = remainder.plan, folder.history
    left, planned = sum(map(len, remainder.unfinished.values())), len(plan.keys) * len(plan.participants)
    if plan.baseline and not left and history.launches:
        message = "Nothing is played: %s holds the verdict of %s already. Give each night a new --out."
        log.warning(message, folder.path, history.launches[0].started)
        return
    begun = sum(len(history.begun(label).keys() & keys) for label, keys in remainder.unfinished.items())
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
