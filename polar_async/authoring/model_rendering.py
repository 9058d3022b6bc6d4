"""Model rendering as a job for the engine, which brings its endpoints, pacing, cap and resume."""

import functools
import time
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from polar_async.authoring.pipeline import Rendered, fair
from polar_async.authoring.rendering import JUDGED, MAX_TOKENS, PARTS, RenderTask
from polar_async.authoring.symbolic import Sketch
from polar_async.chat import Dialogue, Key, Playback
from polar_async.config import RunConfig
from polar_async.engine import consent
from polar_async.engine.estimate import Need, describe
from polar_async.engine.event_loop import block_on
from polar_async.engine.job import Finished, Item, Job
from polar_async.engine.launch import Assignment, play_jobs
from polar_async.engine.routes import condition_of, trusted_route
from polar_async.engine.terms import given_prices, priced_route
from polar_async.models.account import ContextNeed
from polar_async.store.contents import Contents
from polar_async.store.entries import Asked, Experiment, Launch
from polar_async.store.folder import Folder, open_folder
from polar_async.store.identity import of_launch
from polar_async.store.recall import Recall

# Each task's id covers its own brief, so nothing else has to stay the same between launches.
_EXPERIMENT = Experiment("generate", "", 0, True, 0, "", {})
_TYPICAL_PROMPT_TOKENS = 250
_CONTEXT = ContextNeed(likely=2048, most=4096)


class _Rendering(Job[Rendered]):
    def __init__(self, name: str, tasks: list[RenderTask], folder: Folder) -> None:
        self.name, self._tasks = name, {(task.id, 1): task for task in tasks}
        self.rendered: dict[Key, Rendered] = {}
        self.waiting = deque()
        begun = folder.history.begun(name)
        with folder.reader() as reader:
            for key in self._tasks:
                offsets = [step.offset for step in begun.get(key, [[]])[-1]]
                logged = Recall(folder.history, reader).believed(offsets)
                playback = Playback(self.begin(key), [each.reply for each in logged])
                if playback.request:
                    self.waiting.append(Item(key))
                else:
                    self.rendered[key] = playback.outcome

    def begin(self, key: Key) -> Dialogue[Rendered]:
        return self._tasks[key].write()

    def finish(self, batch: list[Finished[Rendered]]) -> None:
        self.rendered |= {finished.key: finished.outcome for finished in batch}


def from_model(sketches: Iterable[Sketch], config: RunConfig, path: Path) -> tuple[list[Rendered], int]:
    """Those that are finished, in order, and how many are not. `config` names the renderer as its one model."""
    began, [(label, model)] = time.monotonic(), config.model_a.items()
    route, drawn = trusted_route(config, label, str(model)), [fair(sketch) for sketch in sketches]
    tasks = [RenderTask(each.sketch) for each in drawn if not each.findings]
    with open_folder(path) as folder:
        route = priced_route(route, folder.history)
        Contents(folder.history).require(of_launch(_EXPERIMENT, {label: condition_of(route)}), config.unchanged, path)
        job = _Rendering(label, tasks, folder)
        if count := len(job.waiting):
            calls, need = count * (len(PARTS) + len(JUDGED)), Need(route)
            need.add(calls, calls * _TYPICAL_PROMPT_TOKENS, MAX_TOKENS)
            estimate = functools.partial(describe, [need], count, config.max_workers)
            consent.approve(config, folder.history, [route], count * route.paid, estimate)
            folder.record(
                Launch.now(
                    _EXPERIMENT,
                    folder.history.launches,
                    paid=route.paid,
                    max_cost=config.max_cost,
                    prices=given_prices(config),
                )
            )
            record_plan = functools.partial(folder.record, Asked(label, condition_of(route)))
            block_on(
                lambda: play_jobs([Assignment(job, {"trusted": route})], folder, config, _CONTEXT, began, record_plan)
            )
    finished = [job.rendered[task.id, 1] for task in tasks if (task.id, 1) in job.rendered]
    return [*finished, *(each for each in drawn if each.findings)], len(tasks) - len(finished)
