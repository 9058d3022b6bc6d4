"""Whether one replica is fit to serve one model. This does no I/O."""

# Fewer than a request's attempts, so that even a lone request finds out about an outage before it gives up.
DOWN_AFTER = 5


class Health:
    def __init__(self) -> None:
        self.up = False
        self.watched = False
        """Whether it is being probed, which only one task does at a time."""
        self.outages = 0
        """Probes that it has failed."""
        self._failures = 0

    def answered(self) -> None:
        self._failures = 0

    def failed(self) -> None:
        self._failures += 1
        if self._failures >= DOWN_AFTER:
            self.up = False

    def passed_probe(self) -> None:
        self.up, self._failures = True, 0
