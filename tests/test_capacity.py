"""Learnt concurrency, on a fake clock."""

import pytest

from polar_async.models.live.metrics import read_gauges
from tests.timed import Gpu, play, share_of_full_speed

pytestmark = pytest.mark.usefixtures("real_pauses")
with_and_without_metrics = pytest.mark.parametrize("metrics", [True, False], ids=["metrics", "blind"])


def speed(gpus, conversations, counted=None, **settings):
    run, took_s = play(gpus, conversations, **settings)
    assert run.complete
    return share_of_full_speed(gpus, took_s, counted)


@with_and_without_metrics
@pytest.mark.parametrize(
    ("slots", "reply_s", "conversations"),
    [([1], 45, 15), ([1], 0.05, 30), ([4], 1, 80), ([4, 8, 20], 2, 500), ([3] * 8, 0.5, 400)],
    ids=str,
)
def test_every_replica_is_kept_full_without_a_deep_queue(slots, reply_s, conversations, metrics):
    gpus = [Gpu(count, reply_s, metrics=metrics) for count in slots]
    assert speed(gpus, conversations) > (0.9 if metrics else 0.87)
    assert all(gpu.sent == gpu.answered for gpu in gpus)
    assert all(gpu.engine.deepest <= (2 if metrics else 5) * gpu.engine.slots + 24 for gpu in gpus)


@with_and_without_metrics
def test_a_server_that_slows_as_its_batch_grows_is_still_filled(metrics):
    assert speed([Gpu(32, metrics=metrics, drag=0.1)], 500) > 0.85


def test_time_outs_in_a_queue_that_a_high_start_built_fail_no_conversation():
    assert speed([Gpu(2, metrics=False)], 150, timeout=10, max_workers=100) > 0.6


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
        (
            b'sglang:num_running_reqs{dp_rank="0",tp_rank="0",priority=""} 5\nsglang:num_queue_reqs 0\n'
            b'sglang:num_running_reqs{dp_rank="0",tp_rank="0",priority="1"} 3\n'
            b'sglang:num_running_reqs{dp_rank="1",tp_rank="4",priority=""} 2\n',
            (7, 0, None),
        ),
        (b"<html>", None),
    ],
)
def test_gauges(page, gauges):
    assert read_gauges(page) == gauges
