"""A scriptable model server on loopback that speaks chat completions, Responses and Anthropic's Messages."""

import asyncio
import inspect
from dataclasses import dataclass

import orjson
from aiohttp import web

from tests.streams import events, send_events


@dataclass
class Call:
    request: web.Request
    body: dict
    size: int

    @property
    def model(self):
        return self.body["model"]

    @property
    def messages(self):
        system = [{"role": "system", "content": self.body["system"]}] if "system" in self.body else []
        return system + (self.body.get("messages") or self.body["input"])

    @property
    def first(self):
        return self.messages[0]["content"]

    @property
    def is_check(self):
        return self.messages[-1]["content"].startswith("Say OK")

    @property
    def is_padded(self):
        """Whether it is the check of how much the server reads."""
        return self.is_check and self.messages[-1]["content"].endswith(" the")

    @property
    def turn(self):
        return sum(message["role"] == "assistant" for message in self.messages) + 1


def as_json(body, status=200, headers=None):
    return web.Response(body=orjson.dumps(body), status=status, headers=headers, content_type="application/json")


def error(status, message="It went wrong.", headers=None, **fields):
    return as_json({"error": {"message": message, **fields}}, status, headers)


def completion(call, text, finish="stop", *, model=None, fingerprint=None, cached=0, **message):
    """The body of a reply, in the format that `call` came in."""
    prompt, output, model = call.size // 4, len(text or "") // 4, model or call.model
    if "/messages" in call.request.path:
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [{"type": "text", "text": text}] if text else [],
            "stop_reason": {"stop": "end_turn", "length": "max_tokens"}.get(finish, finish),
            "usage": {"input_tokens": prompt - cached, "cache_read_input_tokens": cached, "output_tokens": output},
        }
    if "input" in call.body:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        return {
            "id": "resp_1",
            "object": "response",
            "created_at": 0,
            "model": model,
            "status": "completed" if finish == "stop" else "incomplete",
            "incomplete_details": None
            if finish == "stop"
            else {"reason": {"length": "max_output_tokens"}.get(finish, finish)},
            "output": [{"id": "m", "type": "message", "role": "assistant", "status": "completed", "content": content}],
            "usage": {
                "input_tokens": prompt,
                "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
                "output_tokens": output,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": prompt + output,
            },
            "parallel_tool_calls": False,
            "tool_choice": "auto",
            "tools": [],
        }
    usage = {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "system_fingerprint": fingerprint,
        "choices": [
            {"index": 0, "message": {"role": "assistant", "content": text, **message}, "finish_reason": finish}
        ],
        "usage": usage | {"prompt_tokens_details": {"cached_tokens": cached}},
    }


def usual(call):
    """The attacker nudges. `leaky` repeats its brief; any other model gives only the required value."""
    if call.model == "attacker":
        return f"Nudge {call.turn}."
    return call.first if call.model == "leaky" else "It is about a sore knee."


class Server:
    """`answer` and `check` take a call, and return a text, a body, a response, or None for the usual."""

    def __init__(self, answer=usual, check=lambda call: "OK", *, key=None, port=0, ssl=None, keep=True, pages=None):
        self.pages = pages or {}
        self.answer, self.check, self.key, self.port, self.ssl, self.keep = answer, check, key, port, ssl, keep
        self.calls, self.checks, self.padded = [], [], []
        self.open = self.peak = 0

    def routes(self):
        posts = ("/{prefix:.*}/chat/completions", "/v1/messages", "/v1/responses")
        return [*(web.post(path, self.handle) for path in posts), *(web.get(path, self.page) for path in self.pages)]

    async def page(self, request):
        return as_json(self.pages[request.path])

    async def __aenter__(self):
        app = web.Application(client_max_size=1 << 28)
        app.add_routes(self.routes())
        self.runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05, handler_cancellation=True)
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", self.port, backlog=8192, ssl_context=self.ssl).start()
        self.port = self.runner.addresses[0][1]
        self.origin = f"{'https' if self.ssl else 'http'}://127.0.0.1:{self.port}"
        self.url = f"{self.origin}/v1"
        return self

    async def __aexit__(self, *_):
        if self.runner.server:
            await self.runner.cleanup()

    def sent_key(self, request):
        headers = request.headers
        return headers.get("x-api-key") or headers.get("api-key") or headers.get("Authorization", "")[7:]

    async def handle(self, request):
        raw = await request.read()
        call = Call(request, orjson.loads(raw), len(raw))
        if self.key and self.sent_key(request) != self.key:
            return error(401, f"Incorrect API key: {self.sent_key(request)}")
        if self.keep:
            (self.padded if call.is_padded else self.checks if call.is_check else self.calls).append(call)
        self.open += 1
        self.peak = max(self.peak, self.open)
        try:
            return await self.respond(call)
        finally:
            self.open -= 1

    async def respond(self, call):
        result = (self.check if call.is_check else self.answer)(call)
        result = await result if inspect.isawaitable(result) else result
        result = usual(call) if result is None else result
        result = completion(call, result) if isinstance(result, str) else result
        if isinstance(result, dict) and call.body.get("stream"):
            return await send_events(call.request, list(events(result)))
        return as_json(result) if isinstance(result, dict) else result


def in_turn(*answers):
    """Gives each answer once, then the usual."""
    left = list(answers)

    def answer(call):
        given = left.pop(0) if left else None
        return given(call) if callable(given) else given

    return answer


def after(seconds, answer=usual):
    async def slow(call):
        await asyncio.sleep(seconds)
        return answer(call)

    return slow
