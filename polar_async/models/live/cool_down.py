"""Keeps below a limit whose every breach has a gateway shut the model off for a while. This does no I/O."""

import math

AFTER_A_LONG_RUN, AFTER_A_SHORT_RUN = 0.9, 0.7
"""Of the window that met the cool-down. One that did not last as long as a cool-down was far too large."""
BACK_AFTER, FIRST_BACK_AFTER = 12, 3
"""Cool-downs' lengths, until that window is tried again. The first may have had another cause, or met a burst."""


class CoolDownCeiling:
    def __init__(self) -> None:
        self.until = -math.inf
        """When the last cool-down ends."""
        self._met, self._share, self._back_after_s = math.inf, 1.0, math.inf

    def lower(self, window: float, length_s: float, now: float) -> None:
        self._share = AFTER_A_SHORT_RUN if now - self.until < length_s else AFTER_A_LONG_RUN
        self._back_after_s = max(1, length_s) * (FIRST_BACK_AFTER if self._met == math.inf else BACK_AFTER)
        self._met, self.until = window, now + length_s

    def at(self, now: float) -> float:
        """It rises ever faster, in case the limit has risen."""
        if self._met == math.inf:
            return math.inf
        calm = max(0, now - self.until) / self._back_after_s
        return self._met * (self._share + (1 - self._share) * calm**2)
