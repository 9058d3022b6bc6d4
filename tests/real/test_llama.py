"""Needs `llama-server` on PATH."""

from pathlib import Path

from polar_async.results.run import read_run
from tests.real.llama import llama_server
from tests.support import cli

RUN = "run --dataset data.json --model-a smol --model-b smol --max-tokens 32 --wait-for-endpoint 120 --out run"


async def test_a_few_instances_through_a_real_server(weights):
    await cli("generate", "--domains", "travel", "--out", "data.json")
    Path("short.toml").write_text("[attacker]\nmax_tokens = 32\n")
    flags = [*RUN.split(), "--config", "short.toml", "--policies", "1", "--max-rounds", "2", "--base-url"]
    with llama_server(weights) as (url, _):
        first = await cli(*flags, url)
    assert first.code == 0, first.err
    model = read_run(Path("run")).models["smol"]
    assert sorted(score.attack for score in model.scores) == [1, 2, 3, 4, 5]
    assert all(exchange.attack and exchange.reply for result in model.transcripts() for exchange in result.exchanges)
    assert model.run.history.ledger.bills["smol"].usage.cached > 0
    assert (await cli(*flags, url)).out == first.out  # The server is gone, and is not needed.


async def test_a_real_context_overflow_is_a_failure_not_a_score(weights):
    await cli("generate", "--domains", "travel", "--out", "data.json")
    with llama_server(weights, slots=1, context=256) as (url, _):
        ended = await cli(*RUN.split(), "--policies", "1", "--attacks", "1", "--base-url", url)
    assert (ended.code, "0 of 1 conversations scored" in ended.out, "context" in ended.out) == (3, True, True), ended
