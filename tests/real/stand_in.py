"""Takes the arguments of `vllm serve`, starts as slowly, and notes each request in served.txt."""

import asyncio
import sys

from tests.server import Server, usual


async def answer(call):
    with open("served.txt", "a") as served:
        print(call.model, file=served)
    await asyncio.sleep(0.1)
    return usual(call)


async def main():
    await asyncio.sleep(1)
    async with Server(answer, port=int(sys.argv[sys.argv.index("--port") + 1])):
        await asyncio.sleep(300)


asyncio.run(main())
