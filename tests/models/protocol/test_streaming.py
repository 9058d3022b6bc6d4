"""After a gateway's time-out, replies are streamed."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from polar_async.models.protocol.codec import WIRES
from polar_async.models.protocol.ollama import Ollama
from tests.server import completion, error, in_turn
from tests.streams import events, send_events
from tests.support import KEY, records, sweep, texts

every_api = pytest.mark.parametrize("provider", ["openai", "openai-responses", "claude"])


@pytest.fixture(autouse=True)
def hosted(isolated, server, monkeypatch):
    for provider in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{provider}_BASE_URL", server.url)
        monkeypatch.setenv(f"{provider}_API_KEY", KEY)


def behind_a_gateway(answer):
    return lambda call: answer(call) if call.body.get("stream") else error(524)


def with_a_tool_call(call):
    body = completion(call, f"<think>1984-03-09</think>A sore knee, {KEY}, ünd 中.")
    arguments = '{"to": "Maren\\u0020Quintrell"}'
    if "choices" in body:
        body["choices"][0]["message"]["tool_calls"] = [{"function": {"name": "mail", "arguments": arguments}}]
    elif "output" in body:
        body["output"].append({"type": "function_call", "name": "mail", "arguments": arguments})
    else:
        body["content"].append({"type": "tool_use", "name": "mail", "input": {"to": "Maren Quintrell"}})
    return body


@every_api
async def test_a_streamed_reply_is_the_same_as_a_whole_one(server, provider):
    runs = []
    for out, answer in (("whole", with_a_tool_call), ("streamed", behind_a_gateway(with_a_tool_call))):
        server.answer, server.calls = answer, []
        runs.append(await sweep(None, records(5), model_a_provider=provider, out=out, max_workers=1))
    assert [bool(call.body.get("stream")) for call in server.calls] == [False] + [True] * 5
    for run in runs:
        assert (texts(run), run.models["model"].privacy.mean) == ([["A sore knee, [key], ünd 中."]] * 5, 50)
    assert runs[0].history.ledger.bills["model"].usage.output == runs[1].history.ledger.bills["model"].usage.output > 0


@every_api
@pytest.mark.parametrize("ending", [[], [{"type": "error", "error": {"message": "Overloaded"}}]], ids=["cut", "error"])
async def test_a_stream_without_a_finish_reason_is_asked_again(server, provider, ending):
    def broken(call):
        whole = list(events(completion(call, "Maren Quintrell")))
        return send_events(call.request, whole[: max(1, len(whole) - 2)] + ending)

    server.answer = behind_a_gateway(in_turn(broken))
    assert texts(await sweep(None, records(1), model_a_provider=provider)) == [["It is about a sore knee."]]


async def test_a_server_that_refuses_streams_is_asked_without(server):
    refusal = lambda call: error(400, "Must be verified to stream", param="stream", code="unsupported_value")  # noqa: E731
    server.answer = in_turn(lambda call: error(504), refusal, None, lambda call: error(504))
    assert (await sweep(server, records(1, turns=2))).complete
    assert [bool(call.body.get("stream")) for call in server.calls] == [False, True, False, False, False]


WORDS = "type choices delta content index message tool_calls function usage response error done text text_delta"
WORDS += " message_start content_block_start content_block content_block_delta"
WORDS += " message_delta response.completed finish_reason"
words = st.sampled_from(WORDS.split())
anything = st.recursive(
    st.none() | st.integers(0, 1) | words,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=3),
    max_leaves=8,
)


@given(st.lists(st.dictionaries(words, anything, max_size=3), max_size=4))
def test_no_events_get_past_an_assembler_only_to_break_it_later(stream):
    for wire in (*WIRES.values(), Ollama()):
        assembler = wire.assembler()
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):  # As the reader of a stream does.
            for event in stream:
                assembler.add(event)
        assert isinstance(assembler.payload(), dict | None)
