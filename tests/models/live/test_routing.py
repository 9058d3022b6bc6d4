"""Replicas that are sick, hung or slow, on a fake clock."""

import asyncio

import pytest

from tests.clock import now
from tests.timed import Gpu, play, share_of_full_speed

pytestmark = pytest.mark.usefixtures("real_pauses")


class Hung(Gpu):
    def __init__(self, after_s):
        super().__init__(8, 10)
        self.after_s = after_s

    async def generate(self, *call):
        if now() >= self.first + self.after_s:
            await asyncio.sleep(1e6)
        await super().generate(*call)


def beside_two_sound_ones(odd, **settings):
    sound = [Gpu(8, 10), Gpu(8, 10)]
    run, took_s = play([*sound, odd], 250, **settings)
    assert run.complete
    assert all(gpu.sent == gpu.answered for gpu in sound)
    return share_of_full_speed([*sound, odd], took_s, sound)


def test_a_replica_that_passes_checks_and_fails_real_requests_is_left_out(caplog):
    sick = Gpu(8, 10)
    sick.refusal = lambda *_: (500, "CUDA out of memory")
    assert beside_two_sound_ones(sick) > 0.92
    assert sick.sent < 20
    assert "passes checks but not real requests" in caplog.text


@pytest.mark.parametrize("after_s", [0, 30])
def test_free_requests_are_taken_back_from_a_replica_that_hangs(after_s):
    assert beside_two_sound_ones(Hung(after_s)) > 0.88


def test_paid_requests_are_left_to_their_time_out():
    assert beside_two_sound_ones(Hung(30), timeout=2000, price={"model": (1, 1)}) < 0.3


def test_a_reply_is_never_given_up_for_its_length():
    gpus = [Gpu(4, 10, sigma=1.5), Gpu(4, 10, sigma=1.5)]
    assert play(gpus, 60)[0].complete
    assert all(gpu.sent == gpu.answered for gpu in gpus)


@pytest.mark.parametrize("max_workers", [None, 512])
def test_slow_replicas_help_without_holding_up_the_end(max_workers):
    gpus = [Gpu(16, 4), Gpu(16, 12), Gpu(16, 40)]
    run, took_s = play(gpus, 400, max_workers=max_workers)
    assert run.complete
    assert share_of_full_speed(gpus, took_s) > 0.88
    assert all(gpu.sent == gpu.answered for gpu in gpus)
