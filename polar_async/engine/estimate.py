"""What some calls will take, in tokens, money and time, for a person to approve."""

from dataclasses import dataclass, field

from polar_async.chat import Usage
from polar_async.engine.routes import Member
from polar_async.models.prices import cost_usd
from polar_async.models.protocol.providers import Route
from polar_async.text import duration, table

REPLY_TOKENS = 200
ASSUMED_CALL_S, ASSUMED_WORKERS = 5, 256


@dataclass
class Need:
    member: Member
    role: str = ""
    calls: int = 0
    usage: Usage = field(default_factory=Usage)
    capped_output: int = 0

    def add(self, calls: int, input_tokens: float, max_tokens: int, reply_tokens: int = REPLY_TOKENS) -> None:
        self.calls += calls
        self.usage.add(Usage(round(input_tokens), calls * reply_tokens))
        given = self.member.max_tokens if isinstance(self.member, Route) else None
        self.capped_output += calls * (given or max_tokens)


def describe(needs: list[Need], conversations: int, workers: int | None) -> str:
    rows = [["Model", "Calls", "Input tokens", "Output tokens", "Cost", "If every reply is full"]]
    for need in needs:
        counts = (need.calls, need.usage.input, need.usage.output)
        costs = (_cost(need.member, usage) for usage in (need.usage, Usage(need.usage.input, need.capped_output)))
        rows.append(
            [need.member.name + " (checker)" * (need.role == "checker"), *(f"{count:,}" for count in counts), *costs]
        )
    priced = [(need, need.member) for need in needs if isinstance(need.member, Route) and need.member.paid]
    if len(priced) > 1 and all(route.price for _, route in priced):
        total = sum(cost_usd(need.usage, route.price, route.batch) for need, route in priced if route.price)
        rows.append(["In all", "", "", "", f"{total:,.2f} USD", ""])
    return "\n".join(
        [
            f"{conversations:,} conversations to play.",
            table(rows),
            f"Time: {_time(needs, workers)}.",
            f"Assumes replies of {REPLY_TOKENS} tokens, no cache hits and no reasoning, which can multiply the output.",
        ]
    )


def _cost(member: Member, usage: Usage) -> str:
    if not isinstance(member, Route) or not member.paid:
        return "free"
    return f"{cost_usd(usage, member.price, member.batch):,.2f} USD" if member.price else "unknown"


def _time(needs: list[Need], workers: int | None) -> str:
    routes = [(need, need.member) for need in needs if isinstance(need.member, Route)]
    if any(route.batch for _, route in routes):
        return "up to 24 h for each round's batch"
    minutes = [need.calls / route.rpm for need, route in routes if route.rpm]
    minutes += [(need.usage.input + need.usage.output) / route.tpm for need, route in routes if route.tpm]
    workers = workers or ASSUMED_WORKERS
    unpaced_s = sum(need.calls for need in needs) * ASSUMED_CALL_S / workers
    if minutes:
        return f"at least {duration(60 * max(minutes))} under the given limits"
    return f"about {duration(unpaced_s)} if a call takes {ASSUMED_CALL_S} s and {workers:,} run at once"
