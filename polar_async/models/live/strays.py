"""Tells 429s that come whatever the pace from those that a limit causes. This does no I/O.

Both make the window fall. So once it has fallen a good way, a few requests go slower still. That is below any limit
that refused so few, and whatever is refused then is a stray.
"""

from collections import deque
from dataclasses import dataclass

MOST = 0.3
"""A larger share of refusals is taken for a limit."""
FALLEN_TO, TRIAL_PACE, TRIAL_REQUESTS = 0.7, 0.75, 50
_RECENT = 6
"""Refusals, whose spacing says whether they could be strays."""
_BY_CHANCE = 2
"""So few refusals in a trial do not show that strays made the window fall."""
MEMORY = 10_000
"""Requests, so that strays which have ended are forgotten."""


@dataclass
class _Trial:
    after: int
    """The number of the last request before it."""
    window: float
    """What it was before."""
    refused: int = 0


class Strays:
    def __init__(self) -> None:
        self.share = 0.0
        self._trial: _Trial | None = None
        self._tried = self._refused_in_trials = 0
        self._peak = 0.0
        self._latest: deque[int] = deque(maxlen=_RECENT)

    @property
    def on_trial(self) -> bool:
        """Meanwhile the window does not grow, so a limit soon has nothing to refuse."""
        return self._trial is not None

    @property
    def are_showing(self) -> bool:
        """Whether refusals go on in a trial, so that slowing down further is of no use."""
        return self._trial is not None and self._trial.refused > _BY_CHANCE

    def sent(self, number: int, window: float) -> float:
        """The window from this request on."""
        self.share -= self.share / MEMORY
        trial = self._trial
        if not trial or number <= trial.after + TRIAL_REQUESTS:
            return window
        peak, self._trial, self._peak = self._peak, None, 0
        if trial.refused > MOST * TRIAL_REQUESTS:
            return window
        self._tried += TRIAL_REQUESTS
        self._refused_in_trials += trial.refused
        self.share = self._refused_in_trials / self._tried
        return peak if trial.refused > _BY_CHANCE else trial.window

    def refused(self, number: int, sent: int, window: float, is_smallest: bool) -> bool:
        """Request `number` of the `sent` so far was refused. Returns whether a trial begins."""
        self._latest.append(number)
        if self._trial:
            self._trial.refused += number > self._trial.after
        elif window > self._peak:
            self._peak = window
        elif (window <= FALLEN_TO * self._peak or is_smallest) and self._are_sparse():
            self._trial = _Trial(sent, window)
            return True
        return False

    def shut_out(self, window: float) -> float:
        """So many were refused in a row that it was a limit. Returns the window."""
        window = self._trial.window if self._trial else window
        self._trial, self._peak = None, 0
        return window

    def _are_sparse(self) -> bool:
        """Whether few enough have been refused lately for them to be strays."""
        return MOST * (self._latest[-1] - self._latest[0]) > _RECENT
