"""Whether one replica is fit to serve one model. This does no I/O."""

# Fewer than a request's attempts, so that even a lone request finds out about an outage before it gives up.
DOWN_AFTER = 5
FIRST_REST_S, LONGEST_REST_S = 3, 900
FORGIVEN_AFTER = 50


class Health:
    def __init__(self) -> None:
        self.up = False
        self.on_trial = False
        """It has passed a probe since it failed real requests, but has yet to answer one."""
        self.watched = False
        """Whether it is being probed, which only one task does at a time."""
        self.outages = 0
        """Probes that it has failed."""
        self._failures = self._replies = self._strikes = 0

    @property
    def sound(self) -> bool:
        return self.up and not self.on_trial

    @property
    def rest_s(self) -> float:
        """For how long it is left out whatever its probes say, if another replica can do its work."""
        return min(LONGEST_REST_S, FIRST_REST_S * 3.0 ** (self._strikes - 2)) if self._strikes > 1 else 0

    def answered(self) -> None:
        self._failures, self.on_trial = 0, False
        self._replies += 1
        if self._replies >= FORGIVEN_AFTER:
            self._strikes = 0

    def failed(self) -> None:
        self._failures += 1
        if self._failures >= DOWN_AFTER or self.on_trial:
            self.strike()

    def strike(self) -> None:
        if self.up:
            self.up, self._replies, self._strikes = False, 0, min(self._strikes + 1, 10)

    def passed_probe(self, has_rivals: bool = False) -> None:
        self.up, self._failures, self.on_trial = True, 0, has_rivals and self._strikes > 0
