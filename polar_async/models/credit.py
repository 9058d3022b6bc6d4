"""Tells spent credit from a throttle that is worded like it. This does no I/O."""

from polar_async.errors import PolarError
from polar_async.models.protocol.faults import SaysSpent, spent

SPENT_AFTER_S = 70  # A limit of one minute has passed by then.


class CreditWatch:
    """One model's, at one endpoint."""

    def __init__(self) -> None:
        self._refused_since: float | None = None
        self.out = 0
        """Its requests that have left. A slow one may yet be answered."""

    def answered(self) -> None:
        self._refused_since = None

    def failed(self, fault: PolarError, now: float) -> None:
        """Raises `ModelStopped` once the model has answered nothing for long enough."""
        if not isinstance(fault, SaysSpent):
            return
        if self._refused_since is None:
            self._refused_since = now
        if now - self._refused_since >= SPENT_AFTER_S and not self.out:
            raise spent(str(fault)) from None
