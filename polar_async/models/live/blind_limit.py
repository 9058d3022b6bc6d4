"""Finds a limit that nobody stated, from the refusals alone. This does no I/O.

Whether the limit is on requests, tokens or requests in flight, some number in flight just uses it up. That number is
the window: a refusal costs it a place, and a reply earns it a small part of one.
"""

import math
from collections import deque
from typing import NamedTuple

from polar_async.models.live import strays
from polar_async.models.live.cool_down import CoolDownCeiling

FIRST_SIGN = 24
"""There is no window until so many refusals have come too close together to be strays."""
REPLIES_PER_PLACE = 45
"""So about one request in this many is refused."""
REPLIES_PER_EARLY_PLACE, EARLY_REFUSALS = 3, 2
"""A window that the opening burst has set is a guess. It grows this fast, until this many more requests are refused."""
FASTEST_RISE = 8
"""With no window, the load may grow by so many times itself in the time of a reply."""
SMALL = 12
"""Below this window, a place is a share of it rather than a whole request."""
STRAYS_COUNT = 1.2
"""Replies make up for more than the known share of strays, or chance would let the window wander down."""
SHUT_OUT_AFTER = 5
"""Refusals in a row. From then on, they only lengthen the pause."""
ABOVE_MEAN, MEMORY_S = 1.15, 90
"""After a shut-out, the window is this far above the mean load of that time."""
FIRST_PAUSE_S, LONGEST_GAP_S = 0.02, 15
_LATE_S = 0.005  # A timer that fires this late does not delay the next request too.


class Ticket(NamedTuple):
    number: int
    sent_at: float
    load: int
    """How many others were in flight."""
    limited: bool


class _MeanLoad:
    def __init__(self) -> None:
        self._out_s = self._span_s = 0.0
        self._until: float | None = None

    def add(self, load: int, now: float) -> None:
        """So many have been in flight since the last call."""
        elapsed_s, self._until = now - (self._until or now), now
        kept = 1 / (1 + elapsed_s / MEMORY_S)
        self._out_s = self._out_s * kept + load * elapsed_s
        self._span_s = self._span_s * kept + elapsed_s

    def __float__(self) -> float:
        return self._out_s / self._span_s if self._span_s else 0


class BlindLimit:
    def __init__(self) -> None:
        self.window = math.inf
        self.out = self._sent = self._replies = self._most_granted = 0
        self._latency_s = self._not_before = self._new_load_at = self._refusal_s = 0.0
        self._quiet = 0
        """Replies since the last refusal."""
        self._early_refusals_left = 0
        self._streak, self._streak_began = 0, 0.0
        self._refused: deque[int] = deque([-1], maxlen=FIRST_SIGN)
        """The numbers of the latest."""
        self._refused_at_a_granted_load: deque[bool] = deque(maxlen=8)
        self._strays, self._ceiling, self._mean_load = strays.Strays(), CoolDownCeiling(), _MeanLoad()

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
        if self.out >= self.places:
            return math.inf
        is_new_load = self.out > self._most_granted
        return max(self._not_before, self._new_load_at if is_new_load else 0) - now

    def send(self, now: float) -> Ticket:
        if self._streak and self._refused[-1] != self._sent:
            self._end_streak()
        self._sent += 1
        self.window = self._strays.sent(self._sent, self.window)
        ticket = Ticket(self._sent, now, self.out, self.window < math.inf)
        self._count(1, now)
        self._not_before = max(self._not_before, now - _LATE_S) + self.gap_s
        since = max(self._new_load_at, now - _LATE_S) if ticket.load > self._most_granted else now - _LATE_S
        self._new_load_at = since + self._new_load_gap_s()
        if self._streak > 2:  # It goes alone, to see whether the refusals have ended.
            self._not_before = max(self._not_before, now + min(1, 2 * self._refusal_s))
        return ticket

    def answered(self, ticket: Ticket, now: float) -> None:
        self._count(-1, now)
        self._replies += 1
        self._quiet += 1
        self._latency_s += (now - ticket.sent_at - self._latency_s) / min(self._replies, 300)
        if ticket.limited or self.window == math.inf:
            self._most_granted = max(self._most_granted, min(ticket.load, self.out))
        is_used = self.window < 2 * (self._most_granted + SMALL)  # Otherwise it would take long to come down.
        if is_used and not self._strays.on_trial:
            self.window = min(self.window + self._earned(), self._ceiling.at(now))

    def refused(self, ticket: Ticket, now: float) -> None:
        self._count(-1, now)
        self._quiet, self._refusal_s = 0, now - ticket.sent_at
        in_a_row = ticket.number == self._refused[-1] + 1
        self._refused.append(ticket.number)
        if ticket.limited:
            self._back_off(ticket, in_a_row, now)
        elif len(self._refused) == FIRST_SIGN and ticket.number - self._refused[0] < FIRST_SIGN / strays.MOST:
            self.window = max(1, min(self.window, self.out))
            self._most_granted = 0  # The loads so far counted many that were about to be refused.
            self._early_refusals_left = 0 if self._replies else EARLY_REFUSALS

    def cooled_down(self, ticket: Ticket, length_s: float, now: float) -> None:
        """A gateway refuses everything for a while, since it was refused itself."""
        self._count(-1, now)
        if ticket.sent_at >= self._ceiling.until:
            self.window = self._strays.shut_out(self.window)
            self._ceiling.lower(self.window if self.window < math.inf else self.out + 1, length_s, now)
            self._refused_at_a_granted_load.append(True)
            self._shrink(self._ceiling.at(now))
            self._streak, self._not_before = 0, self._ceiling.until

    def failed(self, now: float) -> None:
        """It ended in some other way, which says nothing of the limit."""
        self._count(-1, now)

    def forget(self) -> None:
        self.window, self._strays, self._ceiling = math.inf, strays.Strays(), CoolDownCeiling()

    def _new_load_gap_s(self) -> float:
        """A load that was never granted is built up gradually, so that the first refusals can stop the rest."""
        return self._latency_s / min(self.window, FASTEST_RISE * self.out)

    def _earned(self) -> float:
        """By one reply."""
        for_strays = STRAYS_COUNT * self._strays.share / (1 - self._strays.share)
        earned = self._place() * (min(1, self._boldness() / REPLIES_PER_PLACE) + for_strays)
        return max(earned, 1 / REPLIES_PER_EARLY_PLACE) if self._early_refusals_left > 0 else earned

    def _boldness(self) -> float:
        """The longer all goes well, the likelier that the limit has risen."""
        return max(1, self._quiet / (self.window / 2 + REPLIES_PER_PLACE)) ** 2

    def _back_off(self, ticket: Ticket, in_a_row: bool, now: float) -> None:
        self._early_refusals_left -= self._replies > 0
        if not in_a_row:
            self._end_streak()
        if not self._streak:
            self._streak_began = now
            self._refused_at_a_granted_load.append(self._replies > 0 and ticket.load <= round(0.9 * self._most_granted))
        self._streak += 1
        if self._streak < SHUT_OUT_AFTER:
            if self._strays.refused(ticket.number, self._sent, self.window, self.window <= self._smallest()):
                self._shrink(strays.TRIAL_PACE * min(self.window, self.out + 1))
            elif not self._strays.are_showing:
                self._shrink(self.window - self._place())
        else:
            self.window = self._strays.shut_out(self.window)
        if self._streak > 2:
            doubled_s = max(FIRST_PAUSE_S, self.gap_s / 2) * 2 ** min(self._streak, 20)
            longest_s = max(1, 4 * self.gap_s, min((now - self._streak_began) / 4, 60))
            self._not_before = max(self._not_before, now + min(doubled_s, longest_s))

    def _end_streak(self) -> None:
        if self._streak >= SHUT_OUT_AFTER and self._replies:
            self._shrink(ABOVE_MEAN * float(self._mean_load))
        self._streak = 0

    def _count(self, change: int, now: float) -> None:
        self._mean_load.add(self.out, now)
        self.out += change

    def _place(self) -> float:
        return min(1, self.window / SMALL)

    def _smallest(self) -> float:
        """A slow rate keeps less than one request in flight."""
        return min(1, self._latency_s / LONGEST_GAP_S) if self.paced and self._latency_s else 1

    def _shrink(self, window: float) -> None:
        self.window = min(self.window, max(self._smallest(), window))
