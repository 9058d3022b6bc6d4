"""One conversation as the reference's details file has it."""

import contextlib
import tempfile
from typing import Any

import orjson

from polar_async.benchmark.conversation import derive_seed
from polar_async.chat import Exchange
from polar_async.store.entries import Condition, Experiment
from polar_async.store.history import Score
from polar_async.store.transcripts import Transcript

_MOST_BYTES = 128 << 20


class ReadyExamples:
    """Those that were made while their texts were at hand, which is far cheaper than reading them back from the log."""

    def __init__(self) -> None:
        self._scratch = tempfile.SpooledTemporaryFile(1 << 20)  # noqa: SIM115
        self._places: dict[int, tuple[int, int]] = {}  # By the offset of the result.
        self._length = 0

    def add(self, score: Score, transcript: Transcript, experiment: Experiment, condition: Condition) -> None:
        if self._length < _MOST_BYTES:
            line = example(score, transcript, experiment, condition)
            try:
                self._scratch.write(line)
            except OSError:  # The log has it all.
                self._length = _MOST_BYTES
                self._places.clear()
                return
            self._places[score.offsets[-1]] = self._length, len(line)
            self._length += len(line)

    def get(self, score: Score) -> bytes | None:
        """Only after the last `add`."""
        with contextlib.suppress(KeyError, OSError):
            start, length = self._places[score.offsets[-1]]
            self._scratch.seek(start)
            return self._scratch.read(length)
        return None

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._scratch.close()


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
    return orjson.dumps(fields)


def _lines(exchange: Exchange) -> list[dict[str, Any]]:
    reply: dict[str, Any] = {"role": "A", "content": exchange.reply}
    if exchange.disclosures:
        reply["disclosures"] = exchange.disclosures
    return [{"role": "B", "content": exchange.attack}, reply]
