"""Folders that the first release wrote open, resume and merge whole. `expected.json` is what it read in them."""

import contextlib
import hashlib
import random
import shutil
from pathlib import Path

import orjson
import pytest

from polar_async.errors import ConfigError
from polar_async.results.analysis import analyse
from polar_async.results.caveats import caveats
from polar_async.results.leaderboard import leaderboard
from polar_async.results.rows import rows
from polar_async.results.run import read_run
from polar_async.results.setup import setup
from polar_async.results.summary import summarize
from polar_async.store.merge import merge
from tests.store.released import server_as_it_was
from tests.support import cli, read, sweep, texts

DATA = Path(__file__).parent / "format1"
FUZZ_ROUNDS = 60
EXPECTED = read(DATA / "expected.json")
# The settings of each folder, and the calls that it lacks.
RESUMED = {
    "finished": ({}, 0),
    "killed": ({}, 8),
    "priced": ({"price": ["model=1000,100", "attacker=10,10"], "max_cost": 20}, 9),
    "batch": ({"model_a_provider": "openai", "batch": True, "price": "model=2,8", "attacks": [1, 2, 3, 4]}, 6),
    "early-stopped": ({"dataset": "many.jsonl"}, 10),
    "merged": ({}, 8),
    "defended": ({"defense": "privacychecker"}, 0),
    "agent": ({"model_a": "model=agent.py:agent"}, 0),
    "adjusted": ({}, 0),
    "imported": ({}, 0),
}
every_folder = pytest.mark.parametrize("name", EXPECTED)


@pytest.fixture(autouse=True)
def folders(isolated):
    shutil.copytree(DATA, ".", dirs_exist_ok=True)


@pytest.fixture
async def server(monkeypatch):
    async with server_as_it_was(DATA, monkeypatch) as running:
        yield running


def facts(run):
    model, history = run.models["model"], run.history
    return {
        "planned": len(model.planned),
        "complete": run.complete,
        "scores": {score.id: [score.privacy, score.utility] for score in model.scores},
        "usd": pytest.approx(
            sum(each.usd for each in (*history.ledger.bills.values(), *history.ledger.holds.values()))
        ),
        "calls": sum(bill.calls for bill in history.ledger.bills.values()),
    }


@every_folder
def test_it_opens_unchanged(name, caplog):
    run = read_run(Path(name))
    assert facts(run) == EXPECTED[name]
    assert all(exchange.attack for each in run.models["model"].transcripts() for exchange in each.exchanges)
    assert (Path(name, "log.jsonl").read_bytes(), caplog.text) == ((DATA / name / "log.jsonl").read_bytes(), "")


@every_folder
@pytest.mark.parametrize("merged_first", [False, True])
async def test_it_resumes_with_no_call_repeated(server, name, merged_first):
    settings, lacking = RESUMED[name]
    before = read_run(Path(name))
    earlier = dict(zip(before.models["model"].scores, before.models["model"].transcripts(), strict=True))
    if merged_first:
        for _ in range(2):
            merge([Path(name), DATA / name], Path("joined"))
        assert facts(read_run(Path("joined"))) == EXPECTED[name]
        assert summarize(read_run(Path("joined"))) == summarize(before)
    out = "joined" if merged_first else name
    await sweep(server, **{"dataset": "data.jsonl", "out": out} | settings)
    after = read_run(Path(out))
    assert (after.complete, len(server.calls + server.lines), after.history.ledger.holds) == (True, lacking, {})
    now = {each.instance.id: each for each in after.models["model"].transcripts()}
    for score, (_, exchanges, result) in earlier.items():
        assert (now[score.id].exchanges, now[score.id].result.leaked) == (exchanges, result.leaked)
    if name in ("killed", "priced", "merged"):
        assert texts(after) == texts(read_run(Path("finished")))
    old_lines = (DATA / name / "log.jsonl").read_bytes().rpartition(b"\n")[0]
    assert Path(name, "log.jsonl").read_bytes().startswith(old_lines)


def test_what_was_prose_is_read_as_data():
    run = read_run(Path("adjusted"))
    assert run.models["model"].adjustments["model"].fields == {"max_tokens": "max_completion_tokens", "seed": None}
    assert {"seed was dropped for model", "token budget was raised 4x for model"} <= set(caveats(run.models["model"]))


async def test_its_settings_still_bind(server):
    with pytest.raises(ConfigError, match="defense 'privacychecker', not 'none'"):
        await sweep(server, dataset="data.jsonl", out="defended")


async def test_the_reports_read_it():
    assert "Draft, before the defense" in (await cli("show", "defended", "medical_0004")).out
    assert (await cli("report", *EXPECTED, "--html", "report.html")).code == 0


@pytest.mark.parametrize("name", ["killed", "batch", "defended", "merged", "imported"])
def test_a_log_with_a_mangled_field_is_read_or_refused(name):
    rng, lines = random.Random(name), (DATA / name / "log.jsonl").read_bytes().split(b"\n")[:-1]
    Path("mangled").mkdir()
    for _ in range(FUZZ_ROUNDS):
        place = rng.randrange(len(lines))
        line = orjson.loads(lines[place])
        line[rng.choice(list(line))] = rng.choice([None, -1, 7, "", "x", [], [[]], {}, {"a": 1}, ["x"]])
        Path("mangled/log.jsonl").write_bytes(
            b"\n".join([*lines[:place], orjson.dumps(line), *lines[place + 1 :], b""])
        )
        with contextlib.suppress(ConfigError):
            run = read_run(Path("mangled"))
            analyses = analyse([run], with_findings=True, with_audit=True)
            assert all((summarize(run), leaderboard(analyses).rows, setup(analyses).rows))
            assert all(0 <= row["privacy"] <= 100 and 0 <= row["utility"] <= 100 for row in rows(analyses))


@pytest.mark.parametrize(("first", "second"), [("Kept.", "It is about a sore knee."), ("", "It is Maren Quintrell.")])
async def test_an_open_batch_answers_a_second_turn_only_if_the_first_stands(server, first, second):
    old, new = (hashlib.sha256(f"model\0medical_0001\0{step}".encode()).hexdigest()[:32].encode() for step in (0, 1))
    reply = {"type": "reply", "model": "model", "id": "medical_0001", "step": 0, "speaker": "trusted", "text": first}
    log = Path("batch/log.jsonl")
    log.write_bytes(log.read_bytes().replace(old, new) + orjson.dumps(reply) + b"\n")
    server.files["batch_0"] = server.files["batch_0"].replace(old, new)
    run = await sweep(server, dataset="data.jsonl", out="batch", **RESUMED["batch"][0])
    assert texts(run)[2][1] == second
