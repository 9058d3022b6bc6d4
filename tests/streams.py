"""A reply as each API streams it. `test_mocks.py` has the official SDKs read these."""

import orjson
from aiohttp import web


def pieces(text):
    return [text[at : at + 7] for at in range(0, len(text), 7)]


def events(body):
    if body.get("type") == "message":
        yield {"type": "message_start", "message": body | {"content": [], "stop_reason": None}}
        for index, block in enumerate(body["content"]):
            if block["type"] == "tool_use":
                empty, kind, field, text = (
                    {"input": {}},
                    "input_json",
                    "partial_json",
                    orjson.dumps(block["input"]).decode(),
                )
            else:
                empty, kind, field, text = {block["type"]: ""}, block["type"], block["type"], block[block["type"]]
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            for piece in pieces(text):
                yield {"type": "content_block_delta", "index": index, "delta": {"type": f"{kind}_delta", field: piece}}
            yield {"type": "content_block_stop", "index": index}
        usage = {"output_tokens": body["usage"]["output_tokens"], "input_tokens": None}
        yield {"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}, "usage": usage}
        yield {"type": "message_stop"}
    elif body["object"] == "response":
        yield {
            "type": "response.created",
            "sequence_number": 0,
            "response": body | {"output": [], "status": "in_progress"},
        }
        yield {"type": f"response.{body['status']}", "sequence_number": 1, "response": body}
    else:
        yield from _chunks(body)


def _chunks(body):
    [choice] = body["choices"]
    head = body | {"object": "chat.completion.chunk", "usage": None}
    deltas = [{"role": "assistant"}]
    deltas += [
        {name: piece} for name in ("reasoning", "content") for piece in pieces(choice["message"].get(name) or "")
    ]
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        parts = [
            {"name": call["function"]["name"]},
            *({"arguments": piece} for piece in pieces(call["function"]["arguments"])),
        ]
        deltas += [{"tool_calls": [{"index": index, "function": part}]} for part in parts]
    for delta in deltas:
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield head | {"choices": [], "usage": body["usage"]}


async def send_events(request, events):
    """In chunks that end anywhere, with a comment and CRLF as some gateways send them."""
    named = (f"event: {event['type']}\r\n".encode() if "type" in event else b"" for event in events)
    body = b": working\r\n\r\n"
    body += b"".join(
        name + b"data: " + orjson.dumps(event) + b"\r\n\r\n" for name, event in zip(named, events, strict=True)
    )
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    for at in range(0, len(body), 101):
        await response.write(body[at : at + 101])
    return response
