"""Folders that 2237dcc wrote open, keep their verdicts, resume and merge. `expected.json` is what it read in them."""

import shutil
from pathlib import Path

import pytest

from polar_async.errors import ConfigError
from polar_async.results.caveats import caveats
from polar_async.results.comparison import compare_runs
from polar_async.results.run import read_run
from polar_async.store.merge import merge
from tests.store.released import server_as_it_was
from tests.support import cli, number_of, read, sweep, texts

DATA = Path(__file__).parent / "format2"
EXPECTED = read(DATA / "expected.json")
# The settings of each folder, and the calls that it lacks.
RESUMED = {
    "finished": ({}, 0),
    "grown": ({}, 0),
    "killed": ({}, 9),
    "priced": ({"price": ["model=1000,100", "attacker=10,10"], "max_cost": 20}, 7),
    "merged": ({}, 8),
    "context": ({"agent": "guard.py:agent", "defense": "guard.py:screen"}, 17),
    "repeated": ({"repeats": 2}, 20),
    "early-stopped": ({"dataset": "many.jsonl"}, 10),
    "batch": ({"model_a_provider": "openai", "batch": True, "price": "model=2,8", "attacks": [1, 2, 3, 4]}, 6),
}


@pytest.fixture(autouse=True)
def folders(isolated):
    shutil.copytree(DATA, ".", dirs_exist_ok=True)
    for dataset in ("data.jsonl", "many.jsonl"):
        shutil.copy(DATA.with_name("format1") / dataset, dataset)


@pytest.fixture
async def server(monkeypatch):
    async with server_as_it_was(DATA, monkeypatch) as running:
        yield running


def facts(run):
    model, history = run.models["model"], run.history
    names = [score.id + (f"#{score.repeat}" if score.repeat > 1 else "") for score in model.scores]
    return {
        "planned": len(model.planned),
        "complete": run.complete,
        "scores": {name: [score.privacy, score.utility] for name, score in zip(names, model.scores, strict=True)},
        "usd": pytest.approx(
            sum(each.usd for each in (*history.ledger.bills.values(), *history.ledger.holds.values()))
        ),
        "calls": sum(bill.calls for bill in history.ledger.bills.values()),
    }


@pytest.mark.parametrize("name", EXPECTED)
def test_it_opens_unchanged(name, caplog):
    assert facts(read_run(Path(name))) == EXPECTED[name]
    assert (Path(name, "log.jsonl").read_bytes(), caplog.text) == ((DATA / name / "log.jsonl").read_bytes(), "")


@pytest.mark.parametrize("name", RESUMED)
@pytest.mark.parametrize("merged_first", [False, True])
async def test_it_resumes_with_no_call_repeated(server, name, merged_first):
    settings, lacking = RESUMED[name]
    out = "joined" if merged_first else name
    if merged_first:
        for _ in range(2):
            merge([Path(name), DATA / name], Path(out))
        assert facts(read_run(Path(out))) == EXPECTED[name]
    await sweep(server, **{"dataset": "data.jsonl", "out": out} | settings)
    after = read_run(Path(out))
    assert (after.complete, len(server.calls + server.lines), after.history.ledger.holds) == (True, lacking, {})
    assert EXPECTED[name]["scores"].items() <= facts(after)["scores"].items()
    if name in ("killed", "priced", "merged", "context"):
        assert texts(after) == texts(read_run(Path("finished")))


@pytest.mark.parametrize("merged_first", [False, True])
@pytest.mark.parametrize(("night", "verdict", "words"), [("passed", "pass", "after 13"), ("failed", "fail", "after 9")])
def test_a_night_keeps_its_verdict(night, verdict, words, merged_first):
    if merged_first:
        merge([Path(night)], Path(night := "joined"))
    [model] = compare_runs(read_run(Path("base")), read_run(Path(night)), 30).models
    assert (model.verdict, words in model.reason) == (verdict, True)


async def test_its_shards_merge_with_one_of_today(server):
    assert (await cli("merge", "shard1", "shard2", "--out", "two")).code == 3
    await sweep(server, dataset="data.jsonl", shard="3/3", out="today")
    for last in ("shard3", "today"):
        assert (await cli("merge", last, "two", "--out", f"with {last}")).code == 0
        assert facts(read_run(Path(f"with {last}")))["scores"] == EXPECTED["finished"]["scores"]


async def test_what_it_learnt_and_fixed_still_holds(server):
    adjusted = set(caveats(read_run(Path("adjusted")).models["model"]))
    assert {"seed was dropped for model", "token budget was raised for replies that ran out for model"} <= adjusted
    with pytest.raises(ConfigError, match=r"agent 'guard.py:agent', not None"):
        await sweep(server, dataset="data.jsonl", out="context")


async def test_its_scored_conversations_vouch_for_silence_in_a_later_launch(server):
    usual = server.answer
    server.answer = lambda call: "" if call.model == "model" and number_of(call) in (1, 4) else usual(call)
    assert (await sweep(server, dataset="data.jsonl", out="merged")).complete
