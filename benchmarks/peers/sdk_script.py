"""A sweep as a careful user of the OpenAI SDK would write it: its aiohttp transport, and patient retries.

Arguments: DATASET ATTACKER_URL [URL...].
"""

import asyncio
import sys
from typing import Any

from openai import AsyncOpenAI, DefaultAioHttpClient

from benchmarks.peers.dialogue import address, converse_all


async def main(dataset: str, *urls: str) -> None:
    async with DefaultAioHttpClient() as http:
        clients = {url: AsyncOpenAI(base_url=url, api_key="unused", max_retries=1000, http_client=http) for url in urls}

        async def ask(model: str, messages: Any) -> str:
            completions = clients[address(model, messages, urls)].chat.completions
            reply = await completions.create(model=model, messages=messages, max_tokens=1200, temperature=0)
            return reply.choices[0].message.content or ""

        await converse_all(dataset, ask)


asyncio.run(main(*sys.argv[1:]))
