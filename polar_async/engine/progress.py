"""Shows how a run is going: tqdm bars on a terminal, a plain line now and then anywhere else."""

import shutil
import sys
import time
from collections.abc import Sequence
from typing import Any

from tqdm import tqdm

from polar_async.engine.lane import Lane
from polar_async.text import duration, one_line

BAR_EVERY_S, LINE_EVERY_S = 0.25, 30
STALE_S = 10
_BAR = "{percentage:3.0f}% |{bar:20}| {n:,}/{total:,} conversations, {remaining} left{postfix}"


class Progress:
    def __init__(self, lanes: Sequence[Lane[Any]], workers: int) -> None:
        self._lanes, self._workers = lanes, workers
        self._began = self._shown = time.monotonic()
        self._calls, self._calls_per_s = 0, 0.0
        self._bar = tqdm(total=self._total(), bar_format=_BAR, disable=None, leave=False, dynamic_ncols=True)
        rows = 0 if self._bar.disable else min(len(lanes) + 1, shutil.get_terminal_size().lines - 3)
        self._rows = [tqdm(bar_format="{desc}", leave=False, dynamic_ncols=True) for _ in range(rows)]

    def show(self, loop_time: float) -> None:
        now = time.monotonic()
        if now - self._shown < (LINE_EVERY_S if self._bar.disable else BAR_EVERY_S):
            return
        calls, span_s = sum(lane.calls for lane in self._lanes), now - self._shown
        self._calls_per_s += min(1, span_s / min(5, now - self._began)) * (
            (calls - self._calls) / span_s - self._calls_per_s
        )
        self._calls, self._shown = calls, now
        done, total, figures = self._done(), self._total(), self._figures(loop_time)
        if self._bar.disable:
            left = duration((now - self._began) * (total - done) / done) if done else "unknown time"
            line = f"{done:,}/{total:,} conversations, {left} left, {figures}"
            print(" | ".join([line, *self._details()]), file=sys.stderr, flush=True)
            return
        self._bar.total, self._bar.n = total, done
        self._bar.set_postfix_str(figures)
        for row, detail in zip(self._rows, self._details(), strict=False):
            row.set_description_str(f"  {detail}")

    def close(self) -> None:
        for bar in (*reversed(self._rows), self._bar):
            bar.close()

    def _done(self) -> int:
        return sum(lane.done + lane.failures.total() for lane in self._lanes)

    def _total(self) -> int:
        return self._done() + sum(len(lane.active) + len(lane.job.waiting) for lane in self._lanes)

    def _figures(self, loop_time: float) -> str:
        figures = f"{self._calls_per_s:,.1f} calls/s, {sum(lane.failures.total() for lane in self._lanes):,} failed"
        sent = [each.at for lane in self._lanes for conversation in lane.active for each in conversation.out]
        if sent and (oldest_s := loop_time - min(sent)) > STALE_S:
            figures += f", oldest request {duration(oldest_s)}"
        if sum(len(lane.active) for lane in self._lanes) >= self._workers:
            figures += f", at the cap of {self._workers:,} workers"
        return figures

    def _details(self) -> list[str]:
        details = [f"{lane.job.name}: {lane.job.status()}[{lane.status()}]" for lane in self._lanes]
        helpers = {role: model for lane in self._lanes for role, model in lane.models.items() if role != "trusted"}
        if helpers:
            details.append(", ".join(f"{role} [{model.status()}]" for role, model in helpers.items()))
        return [one_line(detail) for detail in details]
