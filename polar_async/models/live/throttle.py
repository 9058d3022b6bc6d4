"""Finds a rate limit that nobody stated, from the 429s alone.

A 429 comes back at once, so requests sent less requests rejected is the rate that the server grants. After a run of
429s we send at that rate, rest, then try ever larger steps up until the next run. Stray 429s change nothing.
"""

from collections import deque

PERIOD_S = 1.0
RUN_SHARE = 0.1
RUN_LENGTH = 3
FIRST_STEP, LARGEST_STEP = 0.05, 0.25
SLOWEST_PER_S = 0.1
MEMORY_S = 120


class Throttle:
    def __init__(self) -> None:
        self.rate: float | None = None
        """Requests a second, once a limit has shown itself."""
        self._since: float | None = None
        self._sent = self._rejected = 0
        self._granted: deque[tuple[float, int]] = deque()  # When each recent period began, and what it granted.
        self._proven = 0.0  # While a step up is on trial, the last rate that drew no 429.
        self._step = FIRST_STEP
        self._rest_s = self._rest_until = 0.0

    def sent(self, now: float) -> None:
        if self._since is None:
            self._since = now
        elif now - self._since >= PERIOD_S and (self._sent >= 10 or self._rejected >= RUN_LENGTH):
            self._review(now, now - self._since)
        self._sent += 1

    def rejected(self, now: float) -> None:
        self._rejected += 1
        if self._rejected < max(8, self._sent / 4) or self._since is None:
            return
        if self.rate is None:
            # Unpaced, a whole period would be a flood. What got through includes the server's allowance for bursts.
            began, before = self._granted[-1] if self._granted else (self._since, 0)
            granted = (before + self._sent - self._rejected) / max(PERIOD_S, now - began)
            self._close(now)
            self._slow_to(0.7 * granted, now, rest_s=0)
        elif now - self._since >= PERIOD_S / 3:
            self._review(now, now - self._since)

    def forget(self) -> None:
        """The stated limit has changed, so what was learnt under the old one is void."""
        self.rate, self._proven = None, 0.0

    def _review(self, now: float, span_s: float) -> None:
        sent, rejected = self._sent, self._rejected
        granted = (sent - rejected) / span_s
        self._close(now)
        if rejected < max(RUN_LENGTH, RUN_SHARE * sent):
            if self.rate is not None and now >= self._rest_until:
                self._step_up(self.rate, sent / span_s, rejected)
            elif self.rate is not None and rejected:
                self.rate *= 1 - rejected / max(sent, 30)
        elif rejected > 0.9 * sent:
            # Shut out: a limit that is counted over a whole minute shows only in a longer view.
            self._slow_to(sum(count for _, count in self._granted) / (now - self._granted[0][0]), now, rest_s=2)
        elif self._proven and granted > 0.45 * self._proven:
            longest_s = max(30, 200 / self._proven)
            self._slow_to(max(granted, self._proven), now, min(2 * self._rest_s + 4, longest_s))
        else:
            # One bad second can overstate a fall. A small one is only a correction, and keeps the rest that was earned.
            pace = sent / span_s
            self._slow_to(max(granted, pace / 2), now, max(1, self._rest_until - now) if granted > 0.75 * pace else 1)

    def _step_up(self, rate: float, pace: float, rejected: int) -> None:
        if pace < rate / 2:
            self.forget()  # Something else is the limit now.
            return
        if not rejected:
            self._proven = min(rate, pace)
        self.rate = rate * (1 + self._step)
        self._step = min(LARGEST_STEP, 2 * self._step)

    def _slow_to(self, rate: float, now: float, rest_s: float) -> None:
        self.rate, self._proven, self._step = max(rate, SLOWEST_PER_S), 0.0, FIRST_STEP
        self._rest_s, self._rest_until = rest_s, now + rest_s

    def _close(self, now: float) -> None:
        self._granted.append((self._since or 0.0, self._sent - self._rejected))
        while len(self._granted) > 1 and self._granted[0][0] < now - MEMORY_S:
            self._granted.popleft()
        self._since, self._sent, self._rejected = now, 0, 0
