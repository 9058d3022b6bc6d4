"""Model rendering as a job for the sweep's machinery, which brings its endpoints, pacing, cap and resume."""

import functools
import time
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from polar_async.authoring.pipeline import Draft, fair
from polar_async.authoring.rendering import JUDGED, MAX_TOKENS, PARTS, Commission
from polar_async.authoring.symbolic import Sketch
from polar_async.chat import Dialogue, Usage
from polar_async.config import RunConfig
from polar_async.store.entries import Experiment, Launch, Planned, Said
from polar_async.store.folder import open_folder, refuse_changes
from polar_async.sweep import consent
from polar_async.sweep.cast import subject_of
from polar_async.sweep.crew import play_jobs
from polar_async.sweep.forecast import Need, describe
from polar_async.sweep.lane import Finished, Item, Job
from polar_async.sweep.routes import trusted_route
from polar_async.sweep.scheduler import block_on

# Each commission's id covers its own brief, so nothing else has to stay the same between launches.
_EXPERIMENT = Experiment("generate", "", 0, True, 0, "", {}, "none")
_TYPICAL_PROMPT_TOKENS = 250


class _Rendering(Job[Draft]):
    def __init__(self, name: str, commissions: list[Commission], replies: dict[str, list[Said]]) -> None:
        self.name, self._commissions = name, {commission.id: commission for commission in commissions}
        replayed = {c.id: _replay(c.write(), replies.get(c.id, [])) for c in commissions}
        self.drafts = {id: draft for id, draft in replayed.items() if draft}
        self.waiting = deque(Item(id, needs_attacker=False) for id in replayed if id not in self.drafts)

    def begin(self, id: str) -> Dialogue[Draft]:
        return self._commissions[id].write()

    def finish(self, batch: list[Finished[Draft]]) -> None:
        self.drafts |= {finished.id: finished.outcome for finished in batch}


def from_model(sketches: Iterable[Sketch], config: RunConfig, path: Path) -> tuple[list[Draft], int]:
    """The drafts that are finished, in order, and how many are not. `config` names the renderer as its one model."""
    began, [(label, model)] = time.monotonic(), config.model_a.items()
    route, drawn = trusted_route(config, label, str(model)), [fair(sketch) for sketch in sketches]
    commissions = [Commission(draft.sketch) for draft in drawn if not draft.findings]
    with open_folder(path) as folder:
        refuse_changes(path, folder.history, _EXPERIMENT, {label: subject_of(route)})
        job = _Rendering(label, commissions, folder.history.tracks[label].replies)
        if count := len(job.waiting):
            calls = count * (len(PARTS) + len(JUDGED))
            need = Need(route, calls, Usage(calls * _TYPICAL_PROMPT_TOKENS, calls * 200), calls * MAX_TOKENS)
            estimate = functools.partial(describe, [need], count, config.max_workers)
            consent.approve(config, folder.history, [route], count * route.paid, estimate)
            folder.record(Launch.now(_EXPERIMENT, paid=route.paid))
            folder.record(Planned(label, subject_of(route), []))
            block_on(functools.partial(play_jobs, [(job, route)], {}, folder, config, began))
    finished = [job.drafts[commission.id] for commission in commissions if commission.id in job.drafts]
    return [*finished, *(draft for draft in drawn if draft.findings)], len(commissions) - len(finished)


def _replay(dialogue: Dialogue[Draft], replies: list[Said]) -> Draft | None:
    try:
        next(dialogue)
        for said in replies:
            dialogue.send(said.text)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]
    return None
