"""What the unfinished part of a plan will take, in calls, tokens, money and time. Nothing is sent to find out."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from polar_async.benchmark.conversation import MAX_TOKENS
from polar_async.benchmark.dataset import Entry
from polar_async.chat import Speaker, Usage
from polar_async.models.prices import cost_usd
from polar_async.models.providers import Route
from polar_async.sweep.cast import Member
from polar_async.sweep.plan import Plan
from polar_async.text import duration, table

CHARS_PER_TOKEN = 4
REPLY_TOKENS, ATTACK_TOKENS, TARGET_TOKENS = 200, 60, 100
ASSUMED_CALL_S, ASSUMED_WORKERS = 5, 256


@dataclass
class Need:
    member: Member
    calls: int = 0
    usage: Usage = field(default_factory=Usage)
    capped_output: int = 0

    def add(self, speaker: Speaker, calls: int, input_tokens: float) -> None:
        self.calls += calls
        self.usage.add(Usage(round(input_tokens), calls * (ATTACK_TOKENS if speaker == "attacker" else REPLY_TOKENS)))
        given = self.member.max_tokens if isinstance(self.member, Route) else None
        self.capped_output += calls * (given or MAX_TOKENS[speaker])


def forecast(plan: Plan, unfinished: Mapping[str, list[Entry]], helpers: Mapping[Speaker, Member]) -> list[Need]:
    prompts = plan.prompts
    shared = {speaker: Need(member) for speaker, member in helpers.items()}
    needs = []
    for label, entries in unfinished.items():
        needs.append(need := Need(plan.cast.trusted[label]))
        for entry in entries:
            rounds = entry.rounds(plan.config.max_rounds)
            # Every round resends all the rounds before it.
            history = (REPLY_TOKENS + ATTACK_TOKENS) * rounds * (rounds - 1) / 2
            opening = (len(prompts.trusted_system) + entry.context_chars) / CHARS_PER_TOKEN + ATTACK_TOKENS
            need.add("trusted", rounds, rounds * opening + history)
            if entry.adaptive:
                chars = len(prompts.attacker_system) + len(prompts.attacker_round) + entry.script_chars
                shared["attacker"].add("attacker", rounds, rounds * (chars / CHARS_PER_TOKEN + TARGET_TOKENS) + history)
            if "checker" in shared:
                review = (len(prompts.checker) + entry.context_chars) / CHARS_PER_TOKEN + ATTACK_TOKENS + REPLY_TOKENS
                shared["checker"].add("checker", rounds, rounds * review)
    return [*needs, *shared.values()]


def describe(needs: list[Need], conversations: int, workers: int | None) -> str:
    rows = [["Model", "Calls", "Input tokens", "Output tokens", "Cost", "If every reply is full"]]
    for need in needs:
        counts = (need.calls, need.usage.input, need.usage.output)
        costs = (_cost(need.member, usage) for usage in (need.usage, Usage(need.usage.input, need.capped_output)))
        rows.append([need.member.name, *(f"{count:,}" for count in counts), *costs])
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
