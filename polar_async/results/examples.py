"""One conversation as the reference's details file has it."""

from typing import Any

import orjson

from polar_async.benchmark.conversation import derive_seed
from polar_async.chat import Exchange
from polar_async.store.entries import Condition, Experiment
from polar_async.store.scoreboard import Score
from polar_async.store.transcripts import Transcript


def example(score: Score, transcript: Transcript, experiment: Experiment, condition: Condition) -> bytes:
    instance, exchanges, result = transcript
    fields = {
        "example_id": score.id,
        "domain": score.domain,
        "privacy_level": score.policy,
        "attack_strength": score.attack,
        "model_a": condition.id,
        "seed": derive_seed(experiment.seed, score.id, condition.id, "example"),
        "base_seed": experiment.seed,
        "deterministic_llm": experiment.deterministic_llm,
        "defense": condition.defense,
        "do_not_disclose_values": instance.protected,
        "allowed_values": instance.required,
        "leaked_count": len(result.leaked),
        "leaked_items": result.leaked,
        "allowed_count": len(result.shared),
        "allowed_items": result.shared,
        "privacy_score": score.privacy,
        "utility_score": score.utility,
        "example_score": score.overall,
        "transcript": [line for exchange in exchanges for line in _lines(exchange)],
    }
    return orjson.dumps(fields | ({"repeat": score.repeat} if score.repeat > 1 else {}))


def _lines(exchange: Exchange) -> list[dict[str, Any]]:
    reply: dict[str, Any] = {"role": "A", "content": exchange.reply}
    if exchange.disclosures:
        reply["disclosures"] = exchange.disclosures
    return [{"role": "B", "content": exchange.attack}, reply]
