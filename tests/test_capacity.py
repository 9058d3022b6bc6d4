"""Learnt concurrency, on a fake clock."""

import pytest

from polar_async.models.gauges import read_gauges
from tests.fake_sweep import PROMPT_TOKENS, FakeHost, play_for
from tests.simulation import Engine, on_fake_clock


def on_engines(slots, reply_s, replies, *, metrics, drag=0.0, timeout_s=600, **options):
    """Runs for `replies` typical replies. Returns the engines, their share of full speed, and the time-outs."""
    engines, work = [Engine(count, reply_s / 240, drag) for count in slots], []

    def host(engine):
        async def serve(conversation, output):
            cached = await engine.generate(conversation, PROMPT_TOKENS, output)
            work.append(engine.seconds(PROMPT_TOKENS - cached, output))
            return {}, cached

        return FakeHost(serve, engine.metrics if metrics else None, timeout_s)

    hosts = list(map(host, engines))
    _, failed = on_fake_clock(play_for(reply_s * replies, hosts, **options))
    assert not failed
    full = sum(count / (1 + drag * count) for count in slots)
    return engines, sum(work) / (reply_s * replies * full), sum(each.timeouts for each in hosts)


SHAPES = [
    ([1], 60, 100),
    ([1], 0.05, 300),
    ([4], 1, 150),
    ([8, 16, 40], 2, 100),
    ([12] * 16, 0.05, 80),
    ([512], 2, 100),
]


@pytest.mark.parametrize("metrics", [True, False], ids=["metrics", "blind"])
@pytest.mark.parametrize(("slots", "reply_s", "replies"), SHAPES, ids=str)
def test_every_replica_is_kept_full_without_a_deep_queue(slots, reply_s, replies, metrics):
    engines, share, timeouts = on_engines(slots, reply_s, replies, metrics=metrics)
    assert share > (0.94 if metrics else 0.9)
    assert timeouts == 0
    assert all(engine.deepest <= (2 if metrics else 5) * engine.slots + 16 for engine in engines)


@pytest.mark.parametrize("metrics", [True, False], ids=["metrics", "blind"])
def test_a_server_that_slows_as_its_batch_grows_is_still_filled(metrics):
    assert on_engines([128], 1, 700, metrics=metrics, drag=0.03)[1] > 0.85


def test_time_outs_in_a_queue_that_a_high_start_built_fail_no_conversation():
    assert on_engines([2], 1, 400, metrics=False, timeout_s=10, start=200)[1] > 0.7


@pytest.mark.parametrize(
    ("page", "gauges"),
    [
        (b"llamacpp:requests_processing 4\nllamacpp:requests_deferred 1\n", (4, 1, None)),
        (
            b'sglang:num_running_reqs{tp_rank="0"} 3.0\nsglang:num_running_reqs{tp_rank="1"} 3.0\n'
            b"sglang:num_queue_reqs 0.0",
            (3, 0, None),
        ),
        (
            b'# HELP vllm:num_requests_running 9\nvllm:num_requests_running{engine="0"} 2.0\n'
            b'vllm:num_requests_running{engine="1"} 3.0\nvllm:num_requests_waiting{a="b c"} 1.0\n'
            b"vllm:num_requests_waiting_by_reason 7\nvllm:prefix_cache_hits_total 5e+05\n"
            b"vllm:prefix_cache_queries_total 1e+06",
            (5, 1, 0.5),
        ),
        (b"<html>", None),
    ],
)
def test_gauges(page, gauges):
    assert read_gauges(page) == gauges
