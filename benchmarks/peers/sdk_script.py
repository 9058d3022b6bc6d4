"""A sweep as a careful user of the OpenAI SDK would write it: one client, its aiohttp transport, patient retries."""

import asyncio
import sys
from typing import Any

from openai import AsyncOpenAI, DefaultAioHttpClient

from benchmarks.peers.dialogue import converse_all


async def main(dataset: str, url: str) -> None:
    async with AsyncOpenAI(
        base_url=url, api_key="unused", max_retries=1000, http_client=DefaultAioHttpClient()
    ) as client:

        async def ask(model: str, messages: Any) -> str:
            reply = await client.chat.completions.create(model=model, messages=messages, max_tokens=1200, temperature=0)
            return reply.choices[0].message.content or ""

        await converse_all(dataset, ask)


asyncio.run(main(*sys.argv[1:]))
