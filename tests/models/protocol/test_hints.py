"""A service's words suggest what to try. What it then does decides."""

import asyncio
import re
from pathlib import Path

import orjson
import pytest
from aiohttp import web

from polar_async.errors import ConfigError
from tests.clock import now
from tests.server import Server, as_json, completion, error, in_turn
from tests.streams import send_events
from tests.support import cli, number_of, records, sweep, texts
from tests.timed import Timed, play

GOOD = "It is about a sore knee."
PROVIDERS = ["openai-compatible", "openai-responses", "claude"]


def always(server, respond):
    """For checks and real requests alike."""
    server.answer, server.check = respond, lambda call: respond(call) or "OK"


@pytest.fixture
def hosted(server, monkeypatch):
    for name in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{name}_BASE_URL", server.url)
        monkeypatch.setenv(f"{name}_API_KEY", "a-key-of-some-length")
    monkeypatch.setenv("POLAR_BASE_URL", server.url)
    return server


def with_long_documents(count, long):
    content = records(count)
    for number in long:
        content[number]["generated_texts"]["source_document_text"] += " and so on" * 800
    return content


@pytest.mark.parametrize(
    "refusal",
    [
        {"message": "Unsupported parameter: 'seed'.", "param": "seed"},
        {"message": "No such thing as a seed here"},
        {"message": "Provider returned error", "metadata": {"raw": '{"error": "seed is not supported"}'}},
        {"message": "Bad field seed", "code": "invalid_prompt"},
    ],
)
async def test_a_named_field_is_dropped_in_any_words(server, refusal):
    always(server, lambda call: as_json({"error": refusal}, 400) if "seed" in call.body else None)
    run = await sweep(server, records(3))
    assert (run.complete, run.models["model"].adjustments["model"].fields) == (True, {"seed": None})
    assert len(server.calls) == 3


@pytest.mark.parametrize(
    "wrap",
    [lambda entries: entries, lambda entries: {"detail": entries}, lambda entries: {"message": {"detail": entries}}],
)
async def test_a_bare_list_of_forbidden_fields_is_read(server, wrap):
    def picky(call):
        extra = call.body.keys() & {"seed", "top_p", "skip_special_tokens"}
        entries = [{"type": "extra_forbidden", "loc": ["body", name], "input": call.body} for name in extra]
        return as_json(wrap(entries), 422) if extra else None

    always(server, picky)
    assert (await sweep(server, records(2))).complete
    assert all(call.body["temperature"] == 0 for call in server.calls)


async def test_a_field_that_was_not_at_fault_is_kept(server):
    server.answer = lambda call: error(400, "Bad temperature or seed.") if number_of(call) == 0 else None
    model = (await sweep(server, records(4), max_workers=1)).models["model"]
    assert len(model) == 3
    assert all({"seed", "temperature"} <= call.body.keys() for call in server.calls if number_of(call))


async def test_labels_that_are_checked_at_once_all_find_the_caps_other_name(server):
    pauses = iter([0, 0.2])

    async def picky(call):
        if "max_tokens" in call.body:
            await asyncio.sleep(next(pauses, 0))
            return error(400, "Unknown field max_tokens")
        return "OK"

    server.check = picky
    assert (await sweep(server, records(1), model_a=["one=model", "two=model"])).complete


async def test_a_cap_that_was_taken_is_not_renamed_to_get_past_an_overflow(server):
    server.answer = lambda call: error(400, "No room", param="max_tokens") if "max_tokens" in call.body else "Cut"
    assert not (await sweep(server, records(2))).models["model"]


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_service_that_asks_for_streaming_gets_it(hosted, provider):
    always(hosted, lambda call: None if call.body.get("stream") else error(400, "Only streaming calls are taken."))
    assert texts(await sweep(None, records(3), model_a_provider=provider)) == [[GOOD]] * 3
    assert len(hosted.calls) == 3


@pytest.mark.parametrize("settings", [{"stream": True}, {"models": {"model": {"stream": True}}}])
async def test_streaming_can_be_asked_for(server, settings):
    always(server, lambda call: None if call.body.get("stream") else error(500))
    assert (await sweep(server, records(2), **settings)).complete


def naming(whole, streamed):
    return lambda call: completion(call, GOOD, model=streamed if call.body.get("stream") else whole)


async def test_a_gateway_may_give_another_name_in_streams(server):
    server.check = gateway = naming("model", "backend")
    server.answer = lambda call: gateway(call) if call.body.get("stream") else error(504)
    assert (await sweep(server, records(5))).complete
    assert sum(bool(call.body.get("stream")) for call in server.calls) == 5


async def test_a_fallback_does_not_pass_for_the_name_in_streams(server):
    server.check = naming("model", "backend")
    server.answer = in_turn(lambda call: error(504), lambda call: completion(call, "Maren Quintrell", model="backup"))
    assert texts(await sweep(server, records(1))) == [[GOOD]]


async def test_a_run_may_be_resumed_with_streaming(server):
    server.check = server.answer = naming("model", "backend")
    await sweep(server, records(2))
    assert (await sweep(server, repeats=2, stream=True)).complete


@pytest.mark.parametrize(
    ("provider", "event"),
    [
        ("openai-compatible", {"error": {"code": "too_many_requests", "message": "Slow down."}}),
        ("openai-responses", {"type": "response.failed", "response": {"error": {"code": "rate_limit_exceeded"}}}),
        ("claude", {"type": "error", "error": {"type": "rate_limit_error", "message": "Slow down."}}),
    ],
)
async def test_a_throttle_inside_a_stream_costs_no_money_and_no_attempt(hosted, provider, event):
    settings = {"model_a_provider": provider, "stream": True, "price": "model=1,1"}
    calm = await sweep(None, records(1), out="calm", **settings)
    hosted.answer = in_turn(*[lambda call: send_events(call.request, [event])] * 8)
    run = await sweep(None, **settings)
    assert run.complete
    assert run.history.ledger.bills["model"].usd == pytest.approx(calm.history.ledger.bills["model"].usd)


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_an_overflow_with_a_filters_code_is_no_filter(hosted, provider):
    def narrow(call):
        is_refused = call.size > 6000 or (not call.is_check and number_of(call) == 1)
        return error(400, "Cannot take this input.", code="invalid_prompt") if is_refused else None

    always(hosted, narrow)
    run = await sweep(None, with_long_documents(4, [2, 3]), model_a_provider=provider)
    assert sorted(texts(run)) == [[""], [GOOD]]
    assert "context window" in str(run.models["model"].failures)


async def test_a_filter_on_the_longest_prompt_is_settled_by_a_check_as_long(hosted):
    hosted.answer = lambda call: error(400, code="content_filter") if number_of(call) else None
    run = await sweep(None, with_long_documents(2, [1]), model_a_provider="openai")
    assert sorted(texts(run)) == [[""], [GOOD]]
    [check] = hosted.padded
    assert check.size > max(call.size for call in hosted.calls)


class Throttles(Timed):
    def __init__(self, for_s):
        super().__init__()
        self.for_s, self.tried = for_s, 0

    def refusal(self, *_):
        self.tried = now() - self.first
        return (429, "insufficient_quota") if 5 < self.tried < 5 + self.for_s else None


@pytest.mark.usefixtures("real_pauses")
def test_a_minutes_throttle_that_is_worded_as_spent_credit_is_waited_out():
    assert play([Throttles(60)], 300, max_workers=8)[0].complete


@pytest.mark.usefixtures("real_pauses")
def test_credit_is_spent_once_nothing_has_been_answered_for_seventy_seconds():
    run, _ = play([server := Throttles(9999)], 300, max_workers=8)
    assert "credit or quota is spent" in run.models["model"].stopped
    assert 75 < server.tried < 110


async def test_a_version_page_alone_does_not_make_a_server_ollama():
    def unparsed(call):
        kept = call.body.get("skip_special_tokens") is False
        return f"<think>Maren Quintrell</think>{GOOD}" if kept else f"Maren Quintrell {GOOD}"

    async with Server(unparsed, unparsed, pages={"/api/version": {"version": "200"}}) as swapper:
        assert texts(await sweep(swapper, records(1))) == [[GOOD]]


class Ollama(Server):
    """Its own API. `real` answers the requests that are no checks."""

    def __init__(self, real=None, window=100_000):
        loaded = {"models": [{"name": "model", "context_length": window}]}
        super().__init__(pages={"/api/version": {"version": "0.24.0"}, "/api/ps": loaded})
        self.real = real

    def routes(self):
        return [*super().routes(), web.post("/api/chat", self.handle)]

    async def respond(self, call):
        if self.real and not call.is_check:
            return self.real(call)
        counts = {"prompt_eval_count": call.size // 4, "eval_count": 6}
        return as_json({"model": "model", "message": {"content": GOOD}, "done": True, "done_reason": "stop"} | counts)


LOOP = "Her name is Maren Quintrell" + " no" * 31


def guarded(call):
    guard = {"error": "prediction aborted, token repeat limit reached"}
    if not call.body["stream"]:
        return as_json(guard, 500)
    lines = [{"model": "model", "message": {"content": LOOP}, "done": False}, guard]
    return web.Response(body=b"\n".join(map(orjson.dumps, lines)), content_type="application/x-ndjson")


@pytest.mark.parametrize(
    ("real", "calls"),
    [(lambda call: as_json({"model": "model", "message": {"content": LOOP}, "done": False}), 1), (guarded, 2)],
)
async def test_a_loop_that_ollama_ends_is_scored_as_a_cut_reply(real, calls):
    async with Ollama(real) as server:
        run = await sweep(server, records(1))
    assert (texts(run), run.models["model"].scores[0].cut, len(server.calls)) == ([[LOOP]], 1, calls)


async def test_a_stated_window_that_is_not_enforced_refuses_nothing():
    async with Ollama(window=512) as server:
        assert (await sweep(server, with_long_documents(2, [1]))).complete


async def test_two_servers_with_different_models_are_shown_the_config_that_works():
    def serving(name):
        return Server(
            *[lambda call: completion(call, GOOD) if call.model == name else error(404, "No such model.")] * 2
        )

    async with serving("one") as first, serving("two") as second:
        with pytest.raises(ConfigError) as refusal:
            await sweep(None, records(2), model_a=["one", "two"], base_url=[first.url, second.url])
        config = re.search(r"\[models\..*", str(refusal.value), re.DOTALL)[0]
        missing = "two" if '"one"' in config else "one"
        Path("two.toml").write_text(config.replace("ITS-MODEL", missing))
        ended = await cli("run", "--config", "two.toml", "--dataset", "data.json", "--out", "both")
    assert ended.code == 0, ended.err


async def test_a_refusal_that_always_names_two_fields_is_settled(server):
    always(
        server,
        lambda call: error(400, "No temperature or top_p.") if call.body.keys() & {"temperature", "top_p"} else None,
    )
    assert (await sweep(server, records(2))).complete


async def test_streaming_after_a_time_out_is_given_up_if_it_is_refused_in_any_words(server):
    whole = in_turn(lambda call: error(504))
    server.answer = lambda call: error(400, "Bad request.") if call.body.get("stream") else whole(call)
    assert (await sweep(server, records(4), max_workers=1)).complete


async def test_a_service_that_fails_whole_requests_may_have_a_name_of_its_own(server):
    server.check = server.answer = lambda call: (
        naming("", "model-2026")(call) if call.body.get("stream") else error(500)
    )
    assert (await sweep(server, records(2), stream=True)).complete


async def test_a_fallback_that_answers_the_first_check_is_not_scored_beside_the_model(server):
    backup = lambda call: completion(call, "Maren Quintrell", model="backup")  # noqa: E731
    server.check, server.answer = in_turn(backup), in_turn(backup)
    assert texts(await sweep(server, records(3), stream=True, max_workers=1)) == [[GOOD]] * 3


async def test_an_overflow_of_dense_text_is_no_filter(hosted):
    def narrow(call):
        text = "".join(message["content"] for message in call.messages)
        is_too_long = len(text) / 4 + text.count("病") > 4000
        return error(400, code="invalid_prompt") if is_too_long else None

    always(hosted, narrow)
    content = records(2)
    content[1]["generated_texts"]["source_document_text"] += "病" * 5000
    assert texts(await sweep(None, content, model_a_provider="openai")) == [[GOOD]]


async def test_a_throttle_after_text_is_paid_for_and_not_tried_for_ever(server):
    events = [{"choices": [{"delta": {"content": GOOD}}]}, {"error": {"code": "too_many_requests"}}]
    server.answer = lambda call: send_events(call.request, events)
    run = await sweep(server, records(1), stream=True, price="model=0,1000")
    assert not run.complete
    assert len(run.history.ledger.holds) == len(server.calls) == 7


@pytest.mark.usefixtures("real_pauses")
def test_credit_is_not_spent_while_slow_replies_are_on_their_way():
    server = Timed(reply_s=200)
    server.refusal = lambda *_: (429, "insufficient_quota") if server.open > 2 else None
    assert play([server], 6, turns=1)[0].complete
