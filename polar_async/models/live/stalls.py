"""Notices a replica that has stopped answering one model, and takes back the free requests that are stuck on it."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from polar_async.chat import Reply, Request
from polar_async.models.live.replica import Replica
from polar_async.models.live.reply_times import UNTRIED, ReplyTimes
from polar_async.models.model import ConversationState
from polar_async.models.protocol.faults import Stalled


@dataclass
class _Watched:
    times: ReplyTimes = field(default_factory=ReplyTimes)
    out: dict[asyncio.Timeout, tuple[ConversationState, int]] = field(default_factory=dict)
    """With its `max_tokens`."""
    last_reply: float = 0


class StallWatch:
    def __init__(self, replicas: list[Replica], leave_out: Callable[[Replica], bool]) -> None:
        """`leave_out` says whether another replica can take over."""
        self._watched, self._leave_out = {replica: _Watched() for replica in replicas}, leave_out

    def mean_s(self, replica: Replica) -> float:
        return self._watched[replica].times.mean_s

    async def guard(
        self, replica: Replica, request: Request, conversation: ConversationState, coming: Awaitable[Reply]
    ) -> Reply:
        watched, clock = self._watched[replica], asyncio.get_running_loop().time
        began = clock()
        try:
            async with asyncio.timeout(None) as scope:
                watched.out[scope] = conversation, request.max_tokens
                reply = await coming
        except TimeoutError:
            raise Stalled("its replica stopped answering") from None
        finally:
            del watched.out[scope]
        watched.last_reply = clock()
        tokens = reply.usage.output if reply.usage else len(reply.text + reply.reasoning) // 4
        watched.times.add(watched.last_reply - began, tokens)
        return reply

    def review(self, now: float, near_the_end: bool) -> None:
        for replica, watched in self._watched.items():
            if self._is_stalled(watched, now, near_the_end) and self._leave_out(replica):
                for scope, (conversation, _) in watched.out.items():
                    if not any(sent.paid for sent in conversation.out) and not scope.expired():
                        scope.reschedule(now)

    def _is_stalled(self, watched: _Watched, now: float, near_the_end: bool) -> bool:
        # One that still waits for its quota has not been sent.
        sent_at = sorted(sent.at for conversation, _ in watched.out.values() for sent in conversation.out)
        known = [each.times for each in self._watched.values() if each.times.replies]
        if not sent_at or not known:
            return False
        max_tokens = max(tokens for _, tokens in watched.out.values())
        # The older half, so that those just sent do not count as missed.
        out = (len(sent_at) + 1) // 2
        silent_s = now - max(watched.last_reply, sent_at[out - 1])
        if watched.times.replies:
            return silent_s > watched.times.patience_s(out, max_tokens)
        return silent_s > (1 if near_the_end else UNTRIED) * max(times.patience_s(out, max_tokens) for times in known)
