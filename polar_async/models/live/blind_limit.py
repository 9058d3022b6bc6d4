"""Finds a limit that nobody stated, from the refusals alone. This does no I/O.

Whether the limit is on requests, tokens or requests in flight, some number in flight just uses it up. That number is
the window: a refusal costs it a place, and a reply earns it a small part of one.
"""

import math
from collections import deque
from typing import NamedTuple

from polar_async.models.live.cool_down import CoolDownCeiling

REPLIES_PER_PLACE = 45
STRAY_AFTER = 30
"""A refusal after this many replies without one changes nothing."""
SHUT_OUT_AFTER = 5
"""Refusals in a row."""
ABOVE_MEAN, MEMORY_S = 1.15, 90
"""After a shut-out, the window is this far above the mean load of that time."""
FIRST_PAUSE_S, LONGEST_GAP_S = 0.02, 15
SMALL = 12
"""Below this window, a place is a share of it rather than a whole request."""
RECENT = 60
"""Requests."""
FIRST_SIGN = 0.075
"""Until this share of them is refused, there is no window."""
MOST_NOISE, NOISE_MEMORY = 0.15, 10_000
REPLIES_PER_EARLY_PLACE, EARLY_REFUSALS = 3, 2
"""A window that the opening burst has set is a guess. It grows this fast, until this many more requests are refused."""
_LATE_S = 0.005  # A timer that fires this late does not delay the next request too.


class Ticket(NamedTuple):
    number: int
    sent_at: float
    load: int
    """How many others were in flight."""
    limited: bool


class _MeanLoad:
    def __init__(self, since: float | None = None) -> None:
        self._out_s = self._span_s = 0.0
        self._until = since

    def add(self, load: int, now: float, latency_s: float) -> None:
        if self._until and now < self._until:
            return
        elapsed_s, self._until = now - (self._until or now), now
        kept = 1 / (1 + elapsed_s / (MEMORY_S + latency_s))
        self._out_s, self._span_s = self._out_s * kept + load * elapsed_s, self._span_s * kept + elapsed_s

    def __float__(self) -> float:
        return self._out_s / self._span_s if self._span_s else 0


class _Refusals:
    """How many there have been lately. Those that stay few however far the window falls are noise."""

    def __init__(self) -> None:
        self.share = self._noise = 0.0
        self._window, self._sent, self._refused = 0.0, 0, 0

    def sent(self) -> None:
        self._sent += 1
        self.share -= self.share / RECENT
        self._noise -= self._noise / NOISE_MEMORY

    def add(self, window: float, in_a_run: bool) -> None:
        self.share += 1 / RECENT
        self._refused += 1
        has_fallen = not in_a_run and (window == 1 or window <= 0.6 * self._window) and self._refused > 5
        if has_fallen and self._refused < MOST_NOISE * self._sent:
            self._noise = self._refused / self._sent
        if has_fallen or in_a_run or window > self._window or self.share > MOST_NOISE * 1.3:
            self._window, self._sent, self._refused = 0 if in_a_run else window, 0, 0

    @property
    def are_noise(self) -> bool:
        return self._noise > 0.01 and self.share < 1.7 * self._noise + 1 / RECENT


class BlindLimit:
    def __init__(self) -> None:
        self.window = math.inf
        self.out = self._early_refusals_left = 0
        self._sent = self._replies = self._most_granted = 0
        self._latency_s = self._refusal_s = self._not_before = self._last_sent = 0.0
        self._quiet = math.inf  # Replies since the last refusal.
        self._streak, self._streak_began, self._last_refused = 0, 0.0, -1
        self._refused_at_a_granted_load: deque[bool] = deque(maxlen=8)
        self._mean_load, self._refusals = _MeanLoad(), _Refusals()
        self._ceiling, self._last_granted_at = CoolDownCeiling(), 0.0

    @property
    def paced(self) -> bool:
        """A cap on requests in flight never refuses at a load that it has granted. A limit on the rate does."""
        return any(self._refused_at_a_granted_load)

    @property
    def places(self) -> float:
        if self.window == math.inf:
            return math.inf
        return math.ceil(2 * self.window + 1) if self.paced else max(1, int(self.window))

    @property
    def gap_s(self) -> float:
        return self._latency_s / self.window if self.paced or self._early_refusals_left > 0 else 0

    def wait_s(self, now: float) -> float:
        """Until the next request may leave. Infinite while it takes a reply to make room."""
        if self.window == math.inf:
            return self._not_before - now
        if self.out >= self.places:
            return math.inf
        if self.out > self._most_granted:  # A refusal is to be about the new load, and not about a burst.
            return max(self._not_before, self._last_sent + self._latency_s / self.window) - now
        return self._not_before - now

    def send(self, now: float) -> Ticket:
        if self._streak and self._last_refused != self._sent:
            self._end_streak()
        self._sent, self._last_sent = self._sent + 1, now
        ticket = Ticket(self._sent, now, self.out, self.window < math.inf)
        self._refusals.sent()
        self._mean_load.add(self.out, now, self._latency_s)
        self.out += 1
        if ticket.limited:
            # After a run of refusals, one request goes alone to see whether they have ended.
            alone_s = min(1, 2 * self._refusal_s) if self._streak > 1 else 0
            self._not_before = max(now + alone_s, max(self._not_before, now - _LATE_S) + self.gap_s)
        elif ticket.load > self._most_granted:  # Spread out, so that the first refusals can stop the rest.
            self._not_before = max(self._not_before, now - _LATE_S) + self._latency_s / (8 * ticket.load)
        return ticket

    def answered(self, ticket: Ticket, now: float) -> None:
        self._leave(now)
        self._replies += 1
        self._latency_s += (now - ticket.sent_at - self._latency_s) / min(self._replies, 300)
        self._most_granted = max(self._most_granted, ticket.load)
        self._last_granted_at = max(self._last_granted_at, ticket.sent_at)
        self._quiet += 1
        if self.out + 2 > 0.7 * self.window:  # A window that is not used has proved nothing.
            # The longer all goes well, the likelier that the limit has risen.
            boldness = max(1, self._quiet / (self.window / 2 + REPLIES_PER_PLACE)) ** 2
            step = self._place() * min(1, boldness / REPLIES_PER_PLACE)
            if self._early_refusals_left > 0:
                step = max(step, 1 / REPLIES_PER_EARLY_PLACE)
            self.window = min(self.window + step, self._ceiling.at(now))

    def refused(self, ticket: Ticket, now: float) -> None:
        self._leave(now)
        self._refusal_s = now - ticket.sent_at
        self._refusals.add(self.window, in_a_run=not ticket.limited or self._streak >= SHUT_OUT_AFTER - 1)
        in_a_row, self._last_refused = ticket.number == self._last_refused + 1, ticket.number
        if self._refusals.are_noise:
            return
        stray, self._quiet = self._quiet >= STRAY_AFTER, 0
        if stray:
            return
        if ticket.limited:
            self._back_off(ticket, in_a_row, now)
        elif self._refusals.share > FIRST_SIGN:
            self.window = max(1, min(self.window, self.out))
            self._early_refusals_left = 0 if self._replies else EARLY_REFUSALS

    def cooled_down(self, ticket: Ticket, length_s: float, now: float) -> None:
        """A gateway refuses everything for a while, since it was refused itself. That says nothing of the rate."""
        self._leave(now)
        if ticket.sent_at < self._ceiling.until:
            return
        if self._last_granted_at >= self._ceiling.until or self.out:
            self._ceiling.lower(self.window if self.window < math.inf else self.out + 1, length_s, now)
            self._refused_at_a_granted_load.append(True)
            self._shrink(self._ceiling.at(now))
        else:
            self._ceiling.prolong(length_s, now)
        self._streak, self._not_before = 0, self._ceiling.until
        self._mean_load = _MeanLoad(self._ceiling.until)

    def failed(self, now: float) -> None:
        """It ended in some other way, which says nothing of the limit."""
        self._leave(now)

    def forget(self) -> None:
        self.window = self._quiet = math.inf
        self._ceiling = CoolDownCeiling()

    def _back_off(self, ticket: Ticket, in_a_row: bool, now: float) -> None:
        self._early_refusals_left -= self._replies > 0
        if not in_a_row:
            self._end_streak()
        if not self._streak:
            self._streak_began = now
            self._refused_at_a_granted_load.append(self._replies > 0 and ticket.load <= round(0.9 * self._most_granted))
        self._streak += 1
        if self._streak < SHUT_OUT_AFTER:
            # The more are refused, the further off the window is.
            places = max(1, min(self.window / SMALL, SMALL * self._refusals.share))
            self._shrink(self.window - places * self._place())
        if self._streak > 1:
            doubled_s = max(FIRST_PAUSE_S, self.gap_s / 2) * 2 ** min(self._streak, 20)
            longest_s = max(1, 4 * self.gap_s, min((now - self._streak_began) / 4, 60))
            self._not_before = max(self._not_before, now + min(doubled_s, longest_s))

    def _place(self) -> float:
        return min(1, self.window / SMALL) if self.paced else 1

    def _shrink(self, window: float) -> None:
        smallest = min(1, self._latency_s / LONGEST_GAP_S) if self.paced and self._latency_s else 1
        self.window = min(self.window, max(smallest, window))

    def _end_streak(self) -> None:
        if self._streak >= SHUT_OUT_AFTER and self._replies:
            self._shrink(ABOVE_MEAN * float(self._mean_load))
        self._streak = 0

    def _leave(self, now: float) -> None:
        self._mean_load.add(self.out, now, self._latency_s)
        self.out -= 1
