"""The least that aiohttp can do for a sweep. Arguments: DATASET ATTACKER_URL TRUSTED_URL..., dealt round-robin."""

import asyncio
import itertools
import sys

import aiohttp
import orjson

from benchmarks.peers.dialogue import converse_all


async def main(dataset: str, attacker_url: str, *trusted_urls: str) -> None:
    replicas = itertools.cycle(trusted_urls)
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(connector=connector, headers={"Content-Type": "application/json"}) as session:

        async def ask(model: str, messages: list[dict[str, str]]) -> str:
            url = attacker_url if model == "attacker" else next(replicas)
            body = orjson.dumps({"model": model, "messages": messages})
            async with session.post(f"{url}/chat/completions", data=body) as response:
                return orjson.loads(await response.read())["choices"][0]["message"]["content"]

        await converse_all(dataset, ask)


asyncio.run(main(*sys.argv[1:]))
