"""Two real replicas. Needs `llama-server` on PATH."""

from pathlib import Path

from polar_async.results.run import read_run
from tests.real.llama import llama_server
from tests.support import cli, finish, records, start, until, write

RUN = "run --dataset data.json --model-a smol --max-tokens 8 --wait-for-endpoint 120 --out run --base-url"


async def test_the_sweep_finishes_when_one_replica_is_killed(weights):
    write(records(16, turns=2))
    log = Path("run/log.jsonl")
    with llama_server(weights, threads=1) as (first, doomed), llama_server(weights, threads=1) as (second, _):
        process = await start(*RUN.split(), first, second)
        await until(lambda: log.exists() and b'"reply"' in log.read_bytes())
        doomed.kill()
        ended = await finish(process)
    assert (ended.code, f"{first} is down" in ended.err) == (0, True), ended.err
    assert [len(result.exchanges) for result in read_run(Path("run")).models["smol"].transcripts()] == [2] * 16


async def test_a_replica_with_other_weights_is_refused_though_it_answers_to_any_name(weights):
    write(records(1))
    with llama_server(weights, threads=1) as (first, _), llama_server(weights, threads=1, alias="other") as (second, _):
        ended = await cli(*RUN.split(), first, second)
    assert (ended.code, "serves 'other'" in ended.err) == (2, True), ended.err
