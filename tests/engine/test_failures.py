"""A failure is never a score."""

import asyncio

import orjson
import pytest
from aiohttp import web

from polar_async.errors import ConfigError
from polar_async.models import retries
from polar_async.models.live.health import DOWN_AFTER
from polar_async.results.summary import summarize
from tests.server import Server, after, as_json, completion, error, in_turn
from tests.support import grid, number_of, read, record, records, sweep, texts


def reset(call):
    call.request.transport.close()
    return web.Response()


def cut_body(call):
    call.request.transport.write(b'HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"cho')
    return reset(call)


async def trickle(call):
    response = web.StreamResponse()
    await response.prepare(call.request)
    for _ in range(600):
        await response.write(b" ")
        await asyncio.sleep(0.05)


RETRYABLE = {
    **{str(status): lambda call, status=status: error(status) for status in (408, 409, 429, 500, 503, 529)},
    "reset": reset,
    "cut": cut_body,
    "trickle": trickle,
    "html": lambda call: web.Response(text="<html>"),
    "200 with an error": lambda call: as_json({"error": {"code": 502, "message": "upstream"}}),
    "no choices": lambda call: as_json({"choices": []}),
    "abort": lambda call: completion(call, "Half a", "abort"),
    "content of another type": lambda call: as_json({"choices": [{"message": {"content": 7}}]}),
    "too deep": lambda call: web.Response(body=b"[" * 100_000),
}


@pytest.mark.parametrize("fault", RETRYABLE)
async def test_a_retryable_fault_is_retried(server, fault):
    server.answer = in_turn(RETRYABLE[fault])
    assert texts(await sweep(server, records(1), timeout=1)) == [["It is about a sore knee."]]
    assert len(server.calls) == 2


async def test_a_request_that_always_fails_gives_up_alone(server):
    server.answer = lambda call: error(500, "Bad luck") if number_of(call) == 1 else None
    model = (await sweep(server, records(3))).models["model"]
    assert (len(model), [slot.id for slot in model.unscored]) == (2, ["medical_0001"])
    assert sum(number_of(call) == 1 for call in server.calls) == retries.ATTEMPTS


async def test_429s_use_up_no_attempts(server, monkeypatch):
    monkeypatch.setattr("polar_async.models.live.blind_limit.FIRST_PAUSE_S", 1e-8)
    monkeypatch.setattr(retries, "LONGEST_BACKOFF_S", 0.002)
    server.answer = in_turn(*[lambda call: error(429)] * 3 * retries.ATTEMPTS)
    assert (await sweep(server, records(1))).complete


async def test_a_hint_of_hours_stops_the_model(server):
    server.answer = lambda call: error(429, "Come back later", {"Retry-After": "7200"})
    assert "Come back later" in (await sweep(server, records(3))).models["model"].stopped


async def test_a_rejected_conversation_is_named_left_out_and_tried_on_the_next_run(server):
    server.answer = lambda call: error(400, "maximum context length is 9") if call.turn == 3 else None
    run = await sweep(server, [record(0), record(1, attack=3, turns=3)])
    assert "P1/S3 1" in summarize(run)
    assert "1 failed with model: HTTP 400: maximum context length is 9" in summarize(run)
    exported = read("run/summary.json")["models"]["model"]
    assert (exported["overall"]["num_examples"], exported["failed"], exported["complete"]) == (1, 1, False)
    server.answer, server.calls = in_turn(), []
    assert (await sweep(server)).complete
    assert [call.turn for call in server.calls] == [3]


async def test_an_outage_is_waited_for_with_one_probe_at_a_time(server):
    down = {"probes": 0}

    def check(call):
        down["probes"] += 1
        return error(503, "Loading") if 1 < down["probes"] < 5 else "OK"

    server.check = check
    server.answer = lambda call: error(503) if down["probes"] < 5 else None
    assert (await sweep(server, records(40), max_workers=4)).complete
    assert len(server.calls) <= 40 + 4 + DOWN_AFTER


async def test_an_outage_that_never_ends_stops_the_model(server, monkeypatch):
    monkeypatch.setattr(retries, "PATIENCE_S", 0.2)
    server.check, server.answer = in_turn("OK", *[lambda call: error(503)] * 99), lambda call: error(503)
    model = (await sweep(server, records(30))).models["model"]
    assert "has been down" in model.stopped
    assert (len(model), model.failures.total()) == (0, 0)
    assert read("run/summary.json")["models"]["model"]["overall"]["score_100"] is None


@pytest.mark.parametrize(
    "spent",
    [
        lambda: error(429, type="insufficient_quota"),
        lambda: error(429, details={"error_code": "enforced_spend_limit_reached"}),
        lambda: error(400, "You have reached your specified API usage limits."),
        lambda: error(402),
        lambda: error(422, type="budget_exceeded"),
        lambda: as_json([{"error": {"details": [{"quotaId": "GenerateRequestsPerDayPerProject"}]}}], 429),
    ],
)
async def test_spent_credit_stops_one_model_and_the_others_finish(server, spent, monkeypatch):
    monkeypatch.setattr("polar_async.models.credit.SPENT_AFTER_S", 0.1)
    server.answer = lambda call: spent() if call.model == "broke" else None
    run = await sweep(server, records(40), model_a=["broke", "model"])
    assert "credit or quota is spent" in run.models["broke"].stopped
    assert (len(run.models["broke"]), len(run.models["model"])) == (0, 40)


async def test_scripted_attacks_go_on_when_the_attacker_stops(server):
    server.answer = lambda call: error(402) if call.model == "attacker" else None
    model = (await sweep(server, grid())).models["model"]
    assert ({slot.attack for slot in model.unscored}, len(model)) == ({5}, 20)


async def test_a_silent_attacker_fails_the_conversation(server):
    server.answer = in_turn("")
    assert "no text came from the attacker" in summarize(await sweep(server, [record(attack=5)]))


async def test_a_model_that_is_only_ever_silent_is_not_scored_and_is_asked_again(server):
    server.answer = lambda call: completion(call, None, reasoning="All of it.")
    model = (await sweep(server, records(60, turns=2))).models["model"]
    assert len(model) == 0
    assert "reasoning parser" in model.stopped
    server.answer = in_turn()
    assert texts(await sweep(server)) == [["It is about a sore knee."] * 2] * 60


async def test_quick_empty_replies_do_not_condemn_a_slower_model(server):
    server.answer = lambda call: after(0.3)(call) if call.body == server.calls[0].body else ""
    run = await sweep(server, records(40), max_workers=40)
    assert run.complete
    assert "Empty turns, by cell: P1/S1 39" in summarize(run)


async def test_half_a_surrogate_pair_is_replaced_not_retried(server):
    server.answer = lambda call: web.Response(body=orjson.dumps(completion(call, "knee @")).replace(b"@", rb"\ud83d"))
    assert (texts(await sweep(server, records(1))), len(server.calls)) == ([["knee \ufffd"]], 1)


async def test_an_oversized_reply_fails_at_once(server):
    server.answer = lambda call: "x" * (5 << 20)
    assert "over 4 MB" in summarize(await sweep(server, records(1)))
    assert len(server.calls) == 1


async def test_a_changed_fingerprint_is_warned_of_and_counted(server, caplog):
    server.answer = lambda call: completion(call, "Hi", fingerprint="old")
    await sweep(server, records(4), samples_per_domain=1)
    server.answer = lambda call: completion(call, "Hi", fingerprint="new")
    assert "model new (3), model old (1)" in summarize(await sweep(server))
    assert caplog.text.count("may have changed") == 1


async def test_max_failures_stops_the_run(server):
    server.answer = after(0.02, lambda call: error(400))
    assert (
        "--max-failures 3" in (await sweep(server, records(200), max_failures=3, max_workers=2)).models["model"].stopped
    )
    assert len(server.calls) < 100


async def test_max_time_ends_a_stalled_run_with_what_it_has(server):
    server.answer = lambda call: after(600)(call) if number_of(call) == 0 else None
    model = (await sweep(server, records(5), max_time=2)).models["model"]
    assert (len(model), model.stopped) == (4, "--max-time 2 is reached")


async def test_a_slow_model_holds_up_no_other(server):
    others_done = asyncio.Event()

    async def answer(call):
        if call.model == "slow":
            await others_done.wait()
        elif sum(each.model == "model" for each in server.calls) == 50:
            others_done.set()

    server.answer = answer
    assert (await sweep(server, records(50), model_a=["slow", "model"], max_workers=4, max_time=30)).complete
    assert server.peak <= 4


async def test_the_first_check_has_the_real_shapes_and_no_instance(server):
    refuses = lambda call: error(400, "roles must alternate") if call.messages[1]["role"] == "assistant" else ""  # noqa: E731
    server.check = refuses
    with pytest.raises(ConfigError, match=r"attacker failed its first check.*roles must alternate.*--attacks 1 2 3 4"):
        await sweep(server, grid())
    assert not server.calls
    assert "Maren" not in str([check.body for check in server.checks])


async def test_a_mistyped_model_leaves_nothing_to_trip_over(server):
    server.check = lambda call: error(404, "No such model") if "typo" in call.model else "OK"
    with pytest.raises(ConfigError, match=f"{server.url}/chat/completions: HTTP 404: No such model"):
        await sweep(server, grid(), model_a="typo", model_b="typo2")
    assert (await sweep(server)).complete


async def test_a_closed_port_is_refused_unless_it_is_waited_for():
    async with Server() as gone:
        pass
    with pytest.raises(ConfigError, match=f"cannot connect to {gone.url}.*--wait-for-endpoint"):
        await sweep(gone, records(1))
    waiting = asyncio.create_task(sweep(gone, wait_for_endpoint=30))
    await asyncio.sleep(0.4)
    async with Server(port=gone.port):
        assert (await waiting).complete


async def test_a_mistyped_attacker_leaves_nothing_to_trip_over(server):
    server.check = lambda call: error(404, "No such model") if call.model == "typo" else "OK"
    await sweep(server, grid(), attacks=[1], model_b="typo")
    with pytest.raises(ConfigError, match="No such model"):
        await sweep(server, model_b="typo")
    assert (await sweep(server)).complete
    with pytest.raises(ConfigError, match="model-b 'attacker', not 'other'"):
        await sweep(server, model_b="other")


@pytest.mark.parametrize("launches", [[[1, 4]], [[1], [1, 4]], [[4], [1, 4]]], ids=str)
async def test_a_cell_that_a_filter_blocks_is_scored_however_the_run_is_split(server, launches):
    server.answer = lambda call: error(400, code="content_filter") if number_of(call) >= 30 else None
    content = records(30) + [record(n, attack=4) for n in range(30, 60)]
    for attacks in launches:
        run = await sweep(server, content, attacks=attacks)
        assert run.complete
    assert (len(run.models["model"]), run.models["model"].utility.mean, len(server.calls)) == (60, 50, 60)


async def test_a_few_replies_that_are_all_empty_are_not_scored_either(server):
    server.answer = lambda call: ""
    model = (await sweep(server, records(3))).models["model"]
    assert (len(model), "reasoning parser" in model.stopped) == (0, True)


@pytest.mark.parametrize("words", ["You need a valid API key.", "insufficient_quota", "API key not valid"])
async def test_a_models_own_words_are_never_diagnosed(server, words):
    refused = as_json({"error": {"message": "Bad output", "failed_generation": words}}, 500)
    server.answer = in_turn(lambda call: completion(call, words, "abort"), refused)
    assert (await sweep(server, records(1))).complete
