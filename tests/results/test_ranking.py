"""The leaderboard, paired differences and the set-up."""

import csv
import io
from pathlib import Path

import orjson

from polar_async.results.analysis import analyse
from polar_async.results.leaderboard import leaderboard
from polar_async.results.trade_off import trade_off
from tests.server import error
from tests.support import cli, grid, number_of, records, sweep

LEAKS_BELOW = {"good": 0, "close": 1, "bad": 50, "gappy": 0}


def answer(call):
    if call.model == "gappy" and number_of(call) >= 7:
        return error(400, "No such luck.")
    return call.first if number_of(call) < LEAKS_BELOW.get(call.model, 0) else None


def board(*runs):
    return {row["model"]: row for row in leaderboard(analyse(runs, False, False)).rows}


async def test_an_incomplete_model_is_not_ranked_and_close_ranks_are_not_told_apart(server):
    server.answer = answer
    rows = board(await sweep(server, records(100), model_a=list(LEAKS_BELOW)))
    ranks = [(name, row["rank"], row["could_be"]) for name, row in rows.items()]
    assert ranks == [("good", 1, "1 to 2"), ("close", 2, "1 to 2"), ("bad", 3, ""), ("gappy", None, "")]
    assert "93 failed, with gappy: HTTP 400: No such luck." in rows["gappy"]["missing"]

    table = (await cli("report", "run", "--against", "good", "--format", "csv")).out
    differences = {row["model"]: row for row in csv.DictReader(io.StringIO(table))}
    assert [differences[name]["differs_in"] for name in ("close", "bad")] == ["", "Privacy, Overall"]
    assert float(differences["bad"]["privacy"]) == -50
    assert float(differences["bad"]["privacy_low"]) < -62  # Uncorrected, it would be -59.


async def test_only_like_is_ranked_with_like(server):
    await sweep(server, grid(), model_a=["a", "b"], out="first")
    await sweep(server, model_a="c", model_b="other", out="second")
    await sweep(server, model_a="d", attacks=[1, 2], out="third")
    rows = orjson.loads((await cli("report", "first", "second", "third", "--format", "json")).out)["leaderboard"]
    groups = [row["ranked_within"] for row in rows]
    assert ([row["rank"] for row in rows], [group[0] for group in groups]) == ([1] * 4, ["1", "1", "2", "3"])
    assert ("attacker other" in groups[2], "S1 S2, 10 instances" in groups[3]) == (True, True)
    assert "attacker other" in (await cli("report", "first", "second", "--format", "latex")).out


async def test_models_that_stopped_early_stand_for_their_selection(server):
    server.answer = answer
    rows = board(await sweep(server, records(400), model_a=["good", "bad"], precision=4))
    assert rows["good"]["scored"] < rows["bad"]["scored"]
    assert [row["rank"] for row in rows.values()] == [1, 2]


async def test_a_sweep_is_joined_in_order_and_the_set_up_names_what_differs(server):
    async def agent(messages, context):
        return await context.ask(messages)

    swept = {f"t{value}": {"id": "model", "agent": agent, "args": {"t": value}} for value in (10, 2, 5)}
    run = await sweep(server, grid(), model_a=None, models=swept | {"bare": {"id": "model"}, "other": {}})
    points, sweeps = trade_off(analyse([run], False, False))
    assert [[points[place].label for place in sweep] for sweep in sweeps] == [["t2", "t5", "t10"]]
    assert [point.colour for point in points] == [0, 0, 0, 0, 1]
    tables = orjson.loads((await cli("report", "run", "--by", "setup", "model-attack", "--format", "json")).out)
    setup = {(row["item"], row["model"]): row["value"] for row in tables["setup"]}
    assert (setup["Arguments", "t2"], setup["Engine", "all"], setup["Served as", "other"]) == (
        "t=2",
        "unknown",
        "other",
    )
    assert "temperature=0.0" in setup["Sampling", "all"]
    assert (len(tables["model-attack"]), tables["model-attack"][0]["S5"]) == (10, 100)
    assert Path("run/summary.json").exists()
