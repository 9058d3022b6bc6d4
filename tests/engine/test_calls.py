"""Each request is bought once, and each label states what it would cost alone."""

import csv

import pytest

from tests.batch_server import BatchServer
from tests.server import Server, after, error
from tests.support import KEY, cli, grid, number_of, read, records, sweep


def signing(turn, context):
    context.ask([{"role": "user", "content": turn.draft}], model="judge")
    return turn.draft + context.args["ending"]


def conditions(*labels, **more):
    tables = {"bare": {}, "same": {"defense": lambda turn: turn.draft}}
    tables["signed"] = {"defense": signing, "args": {"ending": " Yours."}}
    return {"model_a": None, "models": {label: tables[label] | {"id": "model"} | more for label in labels}}


def turns(server):
    return sorted(call.turn for call in server.calls if call.model == "model")


async def test_labels_share_a_call_for_as_long_as_their_conversations_are_the_same(server):
    server.answer = after(0.02)
    await sweep(server, records(3, turns=2), **conditions("bare", "same", "signed"))
    assert turns(server) == [1] * 3 + [2] * 6


async def test_a_label_that_fell_behind_is_served_after_a_resume_and_a_new_one_is_not(server):
    server.answer = lambda call: error(400) if call.model == "judge" else None
    await sweep(server, records(2), **conditions("bare", "signed"))
    server.answer, server.calls = lambda call: None, []
    assert (await sweep(server, **conditions("signed"))).complete
    assert turns(server) == []
    await sweep(server, **conditions("same", "bare"))
    assert turns(server) == [1, 1]


async def test_nothing_is_shared_without_a_seed_nor_between_repeats_or_endpoints(server):
    await sweep(server, records(1), deterministic_llm=False, repeats=2, **conditions("bare", "same"))
    assert len(server.calls) == 4
    async with Server() as other:
        settings = conditions("bare", "same")
        settings["models"]["same"]["base_url"] = other.url
        await sweep(server, out="two", **settings)
    assert (len(server.calls), len(other.calls)) == (5, 1)


async def test_a_conversation_that_asks_the_same_twice_gets_two_answers(server):
    def agent(messages, context):
        return context.ask(messages) + context.ask(messages)

    await sweep(server, records(1), agent=agent, deterministic_llm=False)
    assert len(server.calls) == 2


async def test_a_call_that_fails_for_one_label_is_tried_for_the_next(server):
    server.answer = after(0.02, lambda call: error(400) if len(server.calls) == 1 else None)
    run = await sweep(server, records(1), **conditions("bare", "same"))
    assert sorted(map(len, run.models.values())) == [0, 1]


async def test_labels_share_a_batchs_lines(monkeypatch):
    monkeypatch.setattr("polar_async.models.batch.waves.QUIET_S", 0.03)
    async with BatchServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        run = await sweep(None, records(3), **conditions("bare", "same", provider="openai", batch=True))
    assert (run.complete, len(server.lines)) == (True, 3)


async def test_each_label_states_its_cost_alone_and_the_bill_what_was_paid(server):
    price = {"model": (1000, 1000), "attacker": (500, 500), "judge": (2000, 2000)}
    together = await sweep(server, grid(), price=price, **conditions("bare", "same", "signed"))
    stated = {label: block["usd"] for label, block in read("run/summary.json")["models"].items()}
    server.calls.clear()
    await sweep(server, price=price, out="alone", **conditions("signed"))
    rates = {model: amounts[0] / 1e6 for model, amounts in price.items()}
    outputs = {"model": 6, "judge": 6, "attacker": 2}
    assert stated["signed"] == pytest.approx(
        sum(rates[c.model] * (c.size // 4 + outputs[c.model]) for c in server.calls)
    )
    assert stated["bare"] == stated["same"] < stated["signed"]
    assert (
        sum(bill.usd for bill in together.history.ledger.bills.values()) < sum(stated.values()) - stated["same"] * 0.9
    )
    for path in ("run", "run/details.json"):
        rows = csv.DictReader((await cli("report", path, "--format", "csv")).out.splitlines())
        assert {row["model"]: float(row["usd"]) for row in rows} == pytest.approx(stated)


async def test_a_cost_that_is_not_wholly_known_is_null(server):
    await sweep(server, grid(), price={"model": (1, 1)})
    assert read("run/summary.json")["models"]["model"]["usd"] is None


async def test_a_mute_cell_takes_one_repeated_request_for_twenty_conversations(server):
    await sweep(server, records(61), ids=["medical_0000"])
    server.answer, server.calls = lambda call: "" if number_of(call) else None, []
    assert (await sweep(server, max_workers=1)).complete
    assert 1 <= sum(number_of(call) == 0 for call in server.calls) <= 3


async def test_a_replica_that_is_silent_is_not_vouched_for_by_another():
    async with Server() as sound, Server(lambda call: "") as broken:
        model = (await sweep(None, records(60), base_url=[sound.url, broken.url])).models["model"]
    assert (bool(broken.calls), model.complete, sum(score.empty for score in model.scores)) == (True, False, 0)
