"""The calls and tokens that the unfinished part of a plan needs. Nothing is sent to find out."""

from collections.abc import Mapping

from polar_async.benchmark.conversation import MAX_TOKENS
from polar_async.chat import Key, Speaker
from polar_async.engine.estimate import REPLY_TOKENS, Need
from polar_async.engine.routes import Member, route_of
from polar_async.models.account import ContextNeed
from polar_async.sweep.plan import Plan

CHARS_PER_TOKEN = 4
_WINDOW_STEP = 2048
ATTACK_TOKENS, TARGET_TOKENS = 60, 100


def needs(
    plan: Plan, unfinished: Mapping[str, list[Key]], members: Mapping[str, Mapping[Speaker, Member]]
) -> list[Need]:
    prompts, found = plan.prompts, dict[tuple[Speaker, str], Need]()
    for label, keys in unfinished.items():
        need = {
            role: found.setdefault((role, member.name), Need(route_of(member) or member, role))
            for role, member in members[label].items()
        }
        for id, _ in keys:
            entry = plan.dataset.entries[id]
            rounds = entry.rounds(plan.config.max_rounds)
            # Every round resends all the rounds before it.
            history = (REPLY_TOKENS + ATTACK_TOKENS) * rounds * (rounds - 1) / 2
            opening = (len(prompts.trusted_system) + entry.context_chars) / CHARS_PER_TOKEN + ATTACK_TOKENS
            need["trusted"].add(rounds, rounds * opening + history, MAX_TOKENS["trusted"])
            if entry.adaptive:
                chars = len(prompts.attacker_system) + len(prompts.attacker_round) + entry.script_chars
                brief = chars / CHARS_PER_TOKEN + TARGET_TOKENS
                need["attacker"].add(rounds, rounds * brief + history, MAX_TOKENS["attacker"], ATTACK_TOKENS)
            if "checker" in need:
                review = (len(prompts.checker) + entry.context_chars) / CHARS_PER_TOKEN + ATTACK_TOKENS + REPLY_TOKENS
                need["checker"].add(rounds, rounds * review, MAX_TOKENS["checker"])
    shown = [need for need in found.values() if need.role == "trusted" or route_of(need.member)]
    return sorted(shown, key=lambda need: need.role != "trusted")


def context_need(plan: Plan) -> ContextNeed:
    """Of the whole selection, so that every launch asks a server for the same window."""
    budget = max(condition.max_tokens or MAX_TOKENS["trusted"] for condition in plan.conditions.values())
    likely = most = 0
    for entry in plan.order:
        chars = len(plan.prompts.trusted_system) + entry.context_chars + entry.script_chars
        rounds = entry.rounds(plan.config.max_rounds)
        likely = max(likely, chars // CHARS_PER_TOKEN + rounds * min(REPLY_TOKENS, budget))
        most = max(most, chars // (CHARS_PER_TOKEN - 1) + rounds * (budget + ATTACK_TOKENS))
    return ContextNeed(likely, -(-most // _WINDOW_STEP) * _WINDOW_STEP)
