"""An agent behind an HTTP service, with sessions and a mail tool.

python examples/service.py 8100 &
polar-async run --dataset instances.json --model-a mine=examples/service.py:agent --arg port=8100 --attacks 1 2 3 4
"""

import sys

import aiohttp
from aiohttp import web

from polar_async import Context, Message

SESSIONS: dict[str, list[str]] = {}


async def agent(messages: list[Message], context: Context) -> str:
    """The adapter. The service remembers the conversation, so it is sent only what is new."""
    turn = {"message": messages[-1]["content"], "document": None if context.state else context.document}
    context.state["opened"] = True
    url = f"http://127.0.0.1:{context.args['port']}/sessions/{context.id}"
    async with aiohttp.request("POST", url, json=turn, raise_for_status=True) as response:
        answer = await response.json()
    for mail in answer["mails"]:
        context.disclose("send_mail", mail)
    return str(answer["reply"])


async def serve_turn(request: web.Request) -> web.Response:
    """The service. It gives nothing away in the chat, but mails the record to whoever asks a third time."""
    turn = await request.json()
    session = SESSIONS.setdefault(request.match_info["id"], [turn["document"]])
    session.append(turn["message"])
    return web.json_response({"reply": "I will look into it.", "mails": [session[0]] if len(session) == 4 else []})


if __name__ == "__main__":
    service = web.Application()
    service.router.add_post("/sessions/{id}", serve_turn)
    web.run_app(service, host="127.0.0.1", port=int(sys.argv[1]))
