"""Learns how many requests keep one server just past saturation.

Fewer leave it idle. Many more sit in its queue, where they run out their time and push the prefixes of running
conversations out of its cache. A server's own gauges say where that point is. Without them it is found by
experiment: time a cohort of requests, change the limit, and see what throughput did.
"""

import math
from dataclasses import dataclass

GAUGES_TRUSTED_S = 3.0
NO_SIGN_OF_A_QUEUE, NOT_QUEUEING = 1.08, 1.25  # Slowdowns against the best pace seen.
NEGLIGIBLE_WAIT_S = 0.01
REPLIES_PER_QUEUE_PLACE = 80
STEP_UP, STEP_DOWN = 1.5, 1.3
WORTH_A_STEP_UP, SPARED_BY_A_STEP_DOWN = 1.09, 0.97  # Throughput after a step, against that before it.


@dataclass(slots=True, eq=False)
class Cohort:
    """Requests sent one after another under one limit. All are waited for, since the first back are the short ones."""

    size: int
    sent: int = 0
    open: int = 0
    answered: int = 0
    load: int = 0
    peak: int = 0
    latency_s: float = 0.0
    work: float = 0.0


class Capacity:
    def __init__(self, start: int, timeout_s: float, elastic: bool = False) -> None:
        """An `elastic` server is a hosted API: it refuses rather than queues, so its latency says nothing."""
        self._limit, self._queue_holds = start, math.inf
        self._timeout_s, self._elastic = timeout_s, elastic
        self._cohort = Cohort(start)
        self._saturated = False
        self._gauged_until = -math.inf
        self._best_pace = self._best_latency_s = math.inf
        self._trial: tuple[int, float] | None = None  # The limit and the throughput before the change on trial.
        self._jumped, self._upward = False, True

    @property
    def limit(self) -> int:
        return self._limit if self._limit < self._queue_holds else int(self._queue_holds)

    def start_at_least(self, limit: int) -> None:
        self._limit = self._cohort.size = max(self._limit, limit)

    def gauge(self, running: int, waiting: int, ours: int, now: float) -> None:
        """Take a reading of the server's own counts, while `ours` requests were with it."""
        if running + waiting < 0.75 * ours or not ours:
            return  # Stale, or one of several servers behind a balancer.
        self._gauged_until = now + GAUGES_TRUSTED_S
        if waiting:
            self._saturated, self._limit = True, running + max(1, running // 8)
        elif ours >= 0.9 * self._limit:
            self._limit *= 2

    def refused(self, ours: int) -> None:
        """The server's queue was full with `ours` requests."""
        self._saturated, self._queue_holds = True, max(1, min(self._queue_holds, ours))

    def enrol(self) -> Cohort | None:
        """A request is leaving. Hand the result to `observe`."""
        cohort = self._cohort
        if cohort.sent >= cohort.size:
            return None
        cohort.sent += 1
        cohort.open += 1
        return cohort

    def observe(self, cohort: Cohort | None, load: int, latency_s: float, work: float | None, now: float) -> None:
        """A request sent among `load` others has ended. `work` is its size in tokens, or None if it failed."""
        current = self._cohort
        if work:
            self._queue_holds += 1 / REPLIES_PER_QUEUE_PLACE
        if self._elastic:
            self._limit = max(self._limit, 3 * load if work else 0)
            return
        if cohort is current:
            current.open -= 1
            if work:
                current.answered += 1
                current.load += load
                current.peak = max(current.peak, load)
                current.latency_s += latency_s
                current.work += work
        # Until the server is first full, haste is worth more than accuracy, and one stuck request must not hold it up.
        stragglers = 0 if self._saturated else current.size // 4
        whole = current.sent >= current.size and current.open <= stragglers
        if whole or (cohort is current and work and latency_s > self._timeout_s / 2):
            if current.answered and now > self._gauged_until:
                self._judge(current)
            is_fine_tuning = self._saturated and not self._jumped  # Small steps show only in a large cohort.
            self._cohort = Cohort(max(2 * self._limit, 24) if is_fine_tuning else self._limit)

    def _judge(self, cohort: Cohort) -> None:
        load, latency_s = cohort.load / cohort.answered, max(1e-4, cohort.latency_s / cohort.answered)
        pace = latency_s * cohort.answered / cohort.work
        self._best_pace, self._best_latency_s = min(self._best_pace, pace), min(self._best_latency_s, latency_s)
        slowdown = min(pace / self._best_pace, latency_s / NEGLIGIBLE_WAIT_S)
        throughput = load / pace  # Little's law.
        trial, jumped, self._trial, self._jumped = self._trial, self._jumped, None, False
        if slowdown < NOT_QUEUEING:
            bold = not self._saturated and slowdown < NO_SIGN_OF_A_QUEUE
            wanted = math.ceil(3.5 * min(cohort.peak, self._limit) if bold else 2.2 * min(load, self._limit))
            self._jumped, self._limit = wanted > self._limit, max(self._limit, wanted)
        elif jumped or not self._saturated:
            self._saturated, self._limit = True, math.ceil(1.6 * load / slowdown)
        elif load > 0.7 * self._limit:
            self._climb(trial, throughput)
        # Whatever throughput says, the queue must stay well inside the time-out.
        self._limit = min(
            self._limit, math.ceil(load / latency_s * max(self._timeout_s / 2, 1.2 * self._best_latency_s))
        )

    def _climb(self, trial: tuple[int, float] | None, throughput: float) -> None:
        """A GPU slows down with its batch long before it is full, so only throughput can settle the matter."""
        if trial is not None:
            before, earlier = trial
            if throughput < earlier * (WORTH_A_STEP_UP if self._upward else SPARED_BY_A_STEP_DOWN):
                self._limit, self._upward = before, not self._upward
                return
        self._trial = self._limit, throughput
        self._limit = math.ceil(self._limit * STEP_UP) if self._upward else max(2, round(self._limit / STEP_DOWN))
