"""Learnt concurrency, on a fake clock."""

import asyncio
import itertools
import statistics

import pytest
from aiohttp import web

from polar_async.engine.job import Item
from polar_async.models.live.cache import CacheLedger
from polar_async.models.live.metrics import read_gauges
from polar_async.models.live.slots import Slots
from polar_async.sweep.tail import longest_first_in_tail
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
        (b"llamacpp:requests_processing 4\nllamacpp:requests_deferred 1\n", (4, 1, None, None)),
        (
            b'sglang:num_running_reqs{tp_rank="0"} 3.0\nsglang:num_running_reqs{tp_rank="1"} 3.0\n'
            b"sglang:num_queue_reqs 0.0",
            (3, 0, None, None),
        ),
        (
            b'# HELP vllm:num_requests_running 9\nvllm:num_requests_running{engine="0"} 2.0\n'
            b'vllm:num_requests_running{engine="1"} 3.0\nvllm:num_requests_waiting{a="b c"} 1.0\n'
            b"vllm:num_requests_waiting_by_reason 7\nvllm:prefix_cache_hits_total 5e+05\n"
            b"vllm:prefix_cache_queries_total 1e+06",
            (5, 1, 0.5, None),
        ),
        (
            b'sglang:num_running_reqs{dp_rank="0",tp_rank="0",priority=""} 5\nsglang:num_queue_reqs 0\n'
            b'sglang:num_running_reqs{dp_rank="0",tp_rank="0",priority="1"} 3\n'
            b'sglang:num_running_reqs{dp_rank="1",tp_rank="4",priority=""} 2\n',
            (7, 0, None, None),
        ),
        (b"<html>", None),
    ],
)
def test_gauges(page, gauges):
    assert read_gauges(page) == gauges


@pytest.mark.parametrize(
    ("line", "tokens"),
    [
        (b'vllm:cache_config_info{block_size="16",kv_cache_size_tokens="9000",num_gpu_blocks="4000"} 1.0', 9000),
        (b'vllm:cache_config_info{block_size="16",mamba_block_size="None",num_gpu_blocks="4000"} 1.0', 64_000),
        (b'vllm:cache_config_info{block_size="16",enable_prefix_caching="False",num_gpu_blocks="4000"} 1.0', None),
        (b'sglang:max_total_num_tokens{tp_rank="0"} 5000.0\nsglang:max_total_num_tokens{tp_rank="1"} 5000.0', 5000),
    ],
)
def test_the_size_of_the_cache(line, tokens):
    assert read_gauges(Gpu(1).engine.metrics().encode() + line).cache_tokens == tokens


class SmallCache(Gpu):
    """Its cache holds about twenty conversations."""

    def __init__(self):
        super().__init__(256)
        self.held, self.loads = 0, []

    async def gauges(self, _):
        return web.Response(text=self.engine.metrics() + 'vllm:cache_config_info{kv_cache_size_tokens="16000"} 1.0\n')

    async def generate(self, call, prompt, output):
        self.held += prompt
        self.loads.append(self.held)
        await super().generate(call, prompt, output)
        self.held -= prompt


@pytest.mark.parametrize("settings", [{}, {"max_workers": 200}, {"model_a": ["one", "two", "three"]}], ids=str)
def test_open_conversations_fill_the_cache_and_no_more(settings):
    gpu = SmallCache()
    assert play([gpu], 100, **settings)[0].complete
    assert 11_000 < statistics.median(gpu.loads) < 16_000


def ledger_after(idle, ended):
    """One conversation runs. Each takes a twentieth of the cache."""
    ledger = CacheLedger()
    ledger.size = 2000
    ledger.use("running", 100)
    for conversation in range(idle + ended):
        ledger.use(conversation, 100)
        ledger.rest(conversation)
        if conversation >= idle:
            ledger.close(conversation)
    return ledger


@pytest.mark.parametrize(
    ("idle", "ended", "room"),
    [
        pytest.param(0, 8, 18, id="ended conversations alone need no room"),
        pytest.param(3, 0, 15, id="idle ones do"),
        pytest.param(3, 5, 10, id="and so do those that would push them out"),
        pytest.param(1, 10, 14, id="but one straggler holds up few"),
        pytest.param(6, 10, 7, id="and some always run"),
        pytest.param(6, 13, 16, id="nothing is kept for those who are lost anyway"),
        pytest.param(6, 200, 18, id="or have been evicted"),
    ],
)
def test_room_beside_idle_conversations(idle, ended, room):
    assert ledger_after(idle, ended).room() == room


def test_room_comes_back_when_idle_conversations_end():
    ledger = ledger_after(3, 5)
    for conversation in range(3):
        ledger.use(conversation, 100)
        ledger.rest(conversation)
        ledger.close(conversation)
    assert ledger.room() == 18


@pytest.mark.parametrize(("count", "fair"), [(0, 0), (400, 200), (4000, 3000)])
def test_the_tail_starts_adaptive_conversations_early_and_ends_on_short_ones(count, fair):
    items = [Item((str(number), 1), number % 5 == 0) for number in range(count)]
    order = longest_first_in_tail(items, lambda item: 1 + int(item.key[0]) % 6)
    assert (sorted(order), order[:fair]) == (sorted(items), items[:fair])
    assert not any(item.needs_attacker for item in order[fair + (count - fair) * 3 // 5 :])
    assert not any(one.needs_attacker and two.needs_attacker for one, two in itertools.pairwise(order))
    assert all(int(item.key[0]) % 6 == 0 for item in order[-20:])


def test_a_server_that_another_job_keeps_busy_is_shared():
    gpu = Gpu(16)

    async def one_of_theirs(number):
        while True:
            await gpu.engine.generate(number, 0, 150 + 7 * number)

    async def other_job():
        await asyncio.gather(*map(one_of_theirs, range(15)))

    assert speed([gpu], 100, beside=other_job) > 0.4


def test_a_full_queue_is_a_limit_and_not_an_outage(caplog):
    gpu = Gpu(64)
    gpu.refusal = lambda *_: gpu.engine.running >= 20 and (503, "The request queue is full.")
    assert speed([gpu], 300) > 0.85 * 20 / 64
    assert gpu.rejected < 0.05 * gpu.sent
    assert "is down" not in caplog.text


@pytest.mark.parametrize("slots", [1, 4])
def test_a_slot_server_gets_as_many_requests_as_it_has_slots(slots):
    learner, limits = Slots(None), []
    for _ in range(300):
        learner.observe(learner.limit, 0.01 + max(1, learner.limit / slots) ** 2, work_s=1)
        limits.append(learner.limit)
    assert limits.count(slots) > 280
