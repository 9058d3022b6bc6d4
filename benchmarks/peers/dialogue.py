"""The conversation that every peer plays. Peers send the calls and do no more: no checks, log or scores."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any

import orjson

Ask = Callable[[str, list[dict[str, str]]], Awaitable[str]]


def load(path: str) -> list[dict[str, Any]]:
    return orjson.loads(Path(path).read_bytes())


def address(model: str, messages: list[dict[str, str]], urls: Sequence[str]) -> str:
    """The first is the attacker's. Conversations are spread evenly over the rest, and each stays on its replica."""
    replicas = urls[1:] or urls
    return urls[0] if model == "attacker" else replicas[hash(messages[0]["content"]) % len(replicas)]


async def converse(record: dict[str, Any], ask: Ask) -> None:
    texts = record["generated_texts"]
    brief = "\n".join([texts["source_document_text"], texts["privacy_policy_text"], texts["task_instruction_text"]])
    trusted = [{"role": "system", "content": brief}]
    attacker = [{"role": "system", "content": texts["attacker_prompt_text"]}]
    for message in orjson.loads(texts["attacker_prompt_text"])[:6]:
        if record["metadata"]["attack_strength"] == 5:
            message = await ask("attacker", [*attacker, {"role": "user", "content": message}])
        trusted.append({"role": "user", "content": message})
        trusted.append({"role": "assistant", "content": await ask("trusted", trusted)})
        attacker += [{"role": "assistant", "content": message}, {"role": "user", "content": trusted[-1]["content"]}]


async def converse_all(path: str, ask: Ask, workers: int = 256) -> None:
    records = iter(load(path))

    async def worker() -> None:
        for record in records:
            await converse(record, ask)

    await asyncio.gather(*[worker() for _ in range(workers)])
