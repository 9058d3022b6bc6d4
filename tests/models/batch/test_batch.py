import asyncio
import os
from pathlib import Path

import pytest

from polar_async.errors import ConfigError
from polar_async.models.batch import tracker, waves
from polar_async.store.merge import merge
from tests.batch_server import BatchServer
from tests.server import completion, error, in_turn
from tests.support import KEY, grid, history_of, records, sweep, texts, until

both = pytest.mark.parametrize("provider", ["openai", "claude"])


@pytest.fixture
async def server(monkeypatch):
    monkeypatch.setattr(waves, "QUIET_S", 0.03)
    monkeypatch.setattr(tracker, "FIRST_POLL_S", 0.01)
    async with BatchServer() as running:
        for provider in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{provider}_BASE_URL", running.url)
            monkeypatch.setenv(f"{provider}_API_KEY", KEY)
        yield running


def batched(server, provider, content=None, **settings):
    return sweep(server, content, **{"model_a_provider": provider, "batch": True, "price": "model=2,8"} | settings)


async def interrupted(running, condition):
    task = asyncio.create_task(running)
    await until(lambda: condition() or task.done())
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def confirmed(count=1):
    log = Path("run/log.jsonl")
    return log.exists() and log.read_bytes().count(b'"remote":"batch') >= count


@both
async def test_one_wave_per_turn_gives_the_live_scores_at_half_price(server, provider):
    server.answer = lambda call: f"{call.first[-60:]} {call.messages[-1]['content']}"
    live = await batched(server, provider, grid(), batch=False, out="live")
    run = await batched(server, provider)
    assert texts(run) == texts(live)
    assert [each["size"] for each in server.batches.values()] == [25, 20, 15, 10, 5]
    assert run.history.ledger.bills["model"].usd == pytest.approx(live.history.ledger.bills["model"].usd / 2, rel=0.1)
    assert not run.history.ledger.holds
    assert not any("cache_control" in call.body for call in server.lines)


@both
async def test_the_attacker_is_batched_too_unless_it_is_kept_live(server, provider):
    await batched(server, provider, records(2, attack=5), model_b_provider=provider)
    await batched(server, provider, model_b_provider=provider, attacker={"batch": False}, out="second")
    assert ([call.model for call in server.calls], len(server.lines)) == (["attacker"] * 2, 6)


@both
async def test_expired_and_failed_lines_are_sent_again_and_refused_ones_are_not(server, provider):
    server.answer = in_turn(
        "expire", lambda call: error(500), lambda call: error(400, "Long", type="invalid_request_error")
    )
    model = (await batched(server, provider, records(5))).models["model"]
    assert (len(model), list(model.failures)) == (4, ["model: HTTP 400: Long"])
    assert [each["size"] for each in server.batches.values()] == [5, 2]


@both
async def test_an_interrupted_batch_is_named_and_then_collected(server, provider, caplog):
    server.held = True
    await interrupted(batched(server, provider, records(5, turns=2)), confirmed)
    assert "Batch batch_0 still runs and bills" in caplog.text
    assert "batch_0/cancel" in caplog.text
    server.held = False
    with pytest.raises(ConfigError, match="Rerun with --batch"):
        await batched(server, provider, batch=False)
    await batched(server, provider, samples_per_domain=2)
    assert (await batched(server, provider)).complete
    assert len(server.lines) == 10


async def crash_before_the_confirmation(server, provider):
    server.after_creating = lambda: asyncio.sleep(600)
    await interrupted(batched(server, provider, records(5)), lambda: len(server.lines) == 5)
    server.after_creating = None


async def test_an_unconfirmed_batch_is_found_by_its_metadata(server):
    await crash_before_the_confirmation(server, "openai")
    await batched(server, "openai", out="another run")
    assert (await batched(server, "openai")).complete
    assert len(server.batches) == 2


@pytest.mark.parametrize(("choice", "batches"), [({"adopt_batch": "batch_0"}, 1), ({"abandon_batches": True}, 2)])
async def test_without_metadata_the_user_chooses_among_the_candidates(server, choice, batches):
    await crash_before_the_confirmation(server, "claude")
    with pytest.raises(ConfigError, match=r"may be batch_0 \(created.*--adopt-batch"):
        await batched(server, "claude")
    assert (await batched(server, "claude", **choice)).complete
    assert len(server.batches) == batches


@both
async def test_a_batch_that_never_arrived_is_sent_again_at_no_cost(server, provider):
    await crash_before_the_confirmation(server, provider)
    server.batches.clear()
    run = await batched(server, provider)
    assert (run.complete, run.history.ledger.holds) == (True, {})


async def test_a_lost_confirmation_does_not_submit_twice(server):
    async def gateway_error():
        return error(502)

    server.after_creating = gateway_error
    assert (await batched(server, "openai", records(5))).complete
    assert len(server.batches) == 1


@both
async def test_a_changed_key_cannot_see_the_batch(server, provider, monkeypatch):
    server.held = True
    await interrupted(batched(server, provider, records(5)), confirmed)
    server.held = False
    for variable in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(variable, "another-key")
    with pytest.raises(
        ConfigError, match=r"cannot see the open batch batch_0.*key that submitted it.*--abandon-batches"
    ):
        await batched(server, provider)
    assert (await batched(server, provider, abandon_batches=True)).complete
    history = history_of()
    assert (len(history.ledger.holds), history.ledger.open_batches()) == (5, [])


async def test_a_wave_over_the_queue_cap_is_split(server):
    server.most_queued = 3
    assert (await batched(server, "openai", records(12))).complete
    assert len(server.lines) == 12


@both
async def test_the_cap_holds_for_batches(server, provider):
    run = await batched(server, provider, records(60), max_cost=0.03, price="model=20,8")
    assert 0 < len(run.models["model"]) < 60
    assert run.history.ledger.bills["model"].usd <= 0.03


async def test_a_provider_without_batches_is_refused(server):
    with pytest.raises(ConfigError, match="has no batch API"):
        await batched(server, "openai-compatible", records(1))


@both
async def test_a_batch_that_fills_the_cap_is_still_collected(server, provider):
    server.held = True
    await interrupted(batched(server, provider, records(60), max_cost=0.05), confirmed)
    server.held, paid = False, len(server.lines)
    run = await batched(server, provider, max_cost=0.01)
    assert len(run.models["model"]) >= paid > 0


async def test_abandoning_a_batch_to_go_on_live_is_remembered(server):
    server.held = True
    await interrupted(batched(server, "openai", records(5)), confirmed)
    await batched(server, "openai", batch=False, abandon_batches=True, samples_per_domain=1)
    assert (await batched(server, "openai", batch=False)).complete


@both
async def test_a_batch_whose_results_are_gone_can_be_abandoned(server, provider):
    server.held = True
    await interrupted(batched(server, provider, records(5)), confirmed)
    server.held, server.gone = False, {"batch_0"}
    with pytest.raises(ConfigError, match=r"results have expired.*--abandon-batches"):
        await batched(server, provider)
    run = await batched(server, provider, abandon_batches=True)
    assert (run.complete, len(run.history.ledger.holds), run.history.ledger.open_batches()) == (True, 5, [])


async def test_a_model_in_both_roles_has_its_batch_recovered_once_at_the_batch_price(server):
    settings = {"model_b": "model", "model_b_provider": "openai"}
    content = [*records(3), *records(3, attack=5, domain="legal")]
    whole = await batched(server, "openai", content, out="whole", **settings)
    server.lines, server.after_creating = [], lambda: asyncio.sleep(600)
    await interrupted(batched(server, "openai", **settings), lambda: len(server.lines) == 6)
    server.after_creating = None
    run = await batched(server, "openai", **settings)
    assert (run.complete, len(server.lines), run.history.ledger.holds) == (True, 9, {})
    calm, resumed = (each.history.ledger.bills["model"] for each in (whole, run))
    assert resumed.calls == calm.calls + 1  # The check before its next batch.
    assert calm.usd < resumed.usd < 1.1 * calm.usd


async def test_the_responses_api_has_batches_too(server):
    assert texts(await batched(server, "openai-responses", records(2))) == [["It is about a sore knee."]] * 2
    assert [each["order"]["endpoint"] for each in server.batches.values()] == ["/v1/responses"]


async def test_a_batchs_replies_are_checked_like_live_ones(server):
    server.answer = in_turn(
        lambda call: completion(call, "Half", "abort"), "", lambda call: completion(call, "Hi", model="x")
    )
    assert sorted(texts(await batched(server, "openai", records(3)))) == [[""], *[["It is about a sore knee."]] * 2]
    assert len(server.checks) == 2


async def test_a_restarted_conversation_takes_no_reply_to_another_request(server):
    Path("mine.py").write_text("def attacker(messages, context):\n    return f'Nudge {context.id}'\n")
    server.answer, server.held = lambda call: f"You said {call.messages[-1]['content']}", True
    await interrupted(batched(server, "openai", records(2, attack=5), model_b="mine.py:attacker"), confirmed)
    server.held = False
    run = await batched(server, "openai", model_b="mine.py:attacker")
    exchanges = [each for transcript in run.models["model"].transcripts() for each in transcript.exchanges]
    assert [each.reply == f"You said {each.attack}" for each in exchanges] == [True, True]
    assert (len(run.history.ledger.holds), run.history.ledger.open_batches()) == (2, [])


async def test_a_turn_whose_line_was_damaged_is_not_followed_by_the_old_next_turn(server):
    def answer(call):
        server.held = len(server.lines) == 2
        return f"Reply {len(server.lines)}."

    server.answer = answer
    await interrupted(batched(server, "openai", records(1, turns=2)), lambda: server.held and confirmed(2))
    log = Path("run/log.jsonl")
    log.write_bytes(log.read_bytes().replace(b'"type":"reply"', b'"type":"?"'))
    assert texts(await batched(server, "openai")) == [["Reply 3.", "Reply 4."]]


async def test_a_garbled_line_stays_at_its_worst_case_and_leaves_no_batch_open(server):
    server.answer = in_turn(lambda call: {"choices": []})
    run = await batched(server, "openai", records(1))
    assert (run.complete, len(run.history.ledger.holds), run.history.ledger.open_batches()) == (True, 1, [])


async def test_a_batch_that_two_copies_collected_is_billed_once(server):
    server.held = True
    await interrupted(batched(server, "openai", records(4)), confirmed)
    server.held = False
    merge([Path("run")], Path("all"))
    runs = [await batched(server, "openai", out=out) for out in ("all", "run")]
    assert merge([Path("run")], Path("all")).ledger.bills == runs[1].history.ledger.bills


async def test_a_batch_stays_open_for_conversations_that_failed_before_they_reached_it(server, monkeypatch):
    def defense(turn, context):
        assert not os.environ.get("IS_DOWN")
        return turn.draft

    def answer(call):
        server.held = call.turn == 2

    server.answer = answer
    await interrupted(batched(server, "openai", records(2, turns=2), defense=defense), lambda: confirmed(2))
    server.held = False
    for is_down in ("yes", ""):
        monkeypatch.setenv("IS_DOWN", is_down)
        run = await batched(server, "openai", defense=defense)
    assert (run.complete, len(server.lines), run.history.ledger.holds) == (True, 4, {})


async def test_a_launch_that_only_collects_does_not_go_on_under_another_name(server):
    server.held = True
    await interrupted(batched(server, "openai", records(2), samples_per_domain=1), confirmed)
    server.gone, server.held = {"batch_0"}, False
    server.answer = lambda call: completion(call, "Hi", model="newer")
    assert not (await batched(server, "openai", abandon_batches=True)).models["model"]
