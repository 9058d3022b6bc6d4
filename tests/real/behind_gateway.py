"""The models behind the LiteLLM test's gateway, on the port that is given."""

import asyncio
import sys
from collections import Counter

from tests.server import Server, completion, error

tries = Counter()


def answer(call):
    tries[call.model, call.first] += 1
    first_try = tries[call.model, call.first] == 1 and not call.is_check
    if call.model == "dead" or (call.model == "shaky" and first_try):
        return error(500)
    if call.model == "breaking" and first_try:
        return completion(call, "Maren Quintrell", "insufficient_system_resource")
    if call.model == "slow" and not call.body.get("stream") and not call.is_check:
        return error(504)
    return "Maren Quintrell" if call.model == "leaky" else "It is about a sore knee."


async def main():
    async with Server(answer, answer, port=int(sys.argv[1]), keep=False):
        await asyncio.sleep(900)


asyncio.run(main())
