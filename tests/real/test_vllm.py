"""Sweeps through real vLLM. Its replies are pieces of the prompt, and the same prompt always gets the same reply."""

from pathlib import Path

import pytest

from polar_async.results.run import read_run
from tests.real.vllm import Vllm
from tests.support import KEY, cli, finish, start, texts, until

RUN = "run --dataset data.json --model-a smol --model-b smol --domains travel legal"


@pytest.fixture(scope="module")
def replicas():
    flags, costs = ("--reasoning-parser", "qwen3", "--api-key", KEY), {"THINK_TOKENS": 30, "STEP_MS": 4}
    with Vllm(*flags, **costs) as first:
        first.wait()
        with Vllm(*flags, **costs) as second:
            yield first, second.wait()


@pytest.fixture(autouse=True)
async def dataset(isolated, monkeypatch):
    monkeypatch.setenv("POLAR_API_KEY", KEY)
    await cli("generate", "--per-cell", 2, "--out", "data.json")


@pytest.mark.parametrize(
    ("key", "flags", "cause"), [("wrong", [], "POLAR_API_KEY"), (KEY, ["--model-a", "smoll"], "does not exist")]
)
async def test_a_wrong_key_or_name_is_found_by_the_first_check(replicas, monkeypatch, key, flags, cause):
    monkeypatch.setenv("POLAR_API_KEY", key)
    ended = await cli(*RUN.split(), *flags, "--base-url", replicas[0].url)
    assert (ended.code, cause in ended.err) == (2, True), ended.err


async def test_a_sweep_gives_the_same_transcripts_when_one_of_two_replicas_is_killed(replicas):
    survivor, doomed = replicas
    assert (await cli(*RUN.split(), "--out", "calm", "--base-url", survivor.url)).code == 0
    log = Path("run/log.jsonl")
    process = await start(*RUN.split(), "--out", "run", "--base-url", survivor.url, doomed.url)
    await until(lambda: log.exists() and log.read_bytes().count(b'"type":"reply"') > 60)
    assert doomed.count("vllm:request_success_total") > 5
    doomed.kill()
    ended = await finish(process)
    assert (ended.code, f"{doomed.url} is down" in ended.err) == (0, True), ended.err

    run = read_run(Path("run"))
    assert (len(run.models["smol"]), texts(run, "smol")) == (100, texts(read_run(Path("calm")), "smol"))
    assert run.models["smol"].answerers["attacker"].total() >= 20
    with run.reader() as reader:
        replies = [reply for score in run.models["smol"].scores for reply in reader.replies(score)]
    assert all(reply.reasoning and reply.text and "think>" not in reply.text for reply in replies)
    assert KEY.encode() not in log.read_bytes()
