"""Quotas, on a fake clock."""

import asyncio
import random

import pytest

from polar_async.errors import ModelStopped
from polar_async.models.http import Response
from polar_async.models.quota import Quota
from polar_async.models.served import ServedModel
from tests.fake_sweep import PROMPT_TOKENS, FakeHost, play_for
from tests.simulation import Bucket, now, on_fake_clock


def under_quota(per_minute, seconds, *, header=None, cost=lambda output: 1, change=None, rival=0, strays=0.0, **flags):
    """The share of the quota that was used, and of the requests that were rejected. `change` comes half-way."""
    bucket, rng, ours = Bucket(per_minute), random.Random(1), {"spent": 0, "sent": 0, "rejected": 0}

    async def serve(conversation, output):
        ours["sent"] += 1
        granted = rng.random() >= strays and bucket.take(cost(output))
        headers = {header: str(bucket.per_minute)} if header else {}
        if header == "x-ratelimit-limit-tokens":
            headers["x-ratelimit-remaining-tokens"] = str(round(bucket.per_minute - bucket.level))
        if not granted:
            ours["rejected"] += 1
            return Response(429, headers, b"{}")
        ours["spent"] += cost(output)
        await asyncio.sleep(output / 200)
        return headers, 0

    async def compete():
        while rival:
            await asyncio.sleep(60 / rival)
            bucket.level += 1

    async def main():
        other = asyncio.create_task(compete())
        asyncio.get_running_loop().call_later(seconds / 2, setattr, bucket, "per_minute", change or per_minute)
        await play_for(seconds, [FakeHost(serve)], **flags)
        other.cancel()

    on_fake_clock(main())
    available = ((per_minute + (change or per_minute)) / 2 - rival) * seconds / 60
    return ours["spent"] / available, ours["rejected"] / ours["sent"]


REQUESTS, TOKENS = "x-ratelimit-limit-requests", "x-ratelimit-limit-tokens"


@pytest.mark.parametrize(("rpm", "seconds"), [(60, 600), (600, 120), (30_000, 20)])
@pytest.mark.parametrize("header", [None, REQUESTS, "anthropic-ratelimit-requests-limit"])
def test_a_known_request_limit_is_used_in_full(rpm, seconds, header):
    used, rejected = under_quota(rpm, seconds, header=header, rpm=None if header else rpm)
    assert used > 0.97
    assert rejected < 0.01


@pytest.mark.parametrize(
    ("header", "cost"),
    [
        (TOKENS, lambda output: PROMPT_TOKENS + output),
        (TOKENS, lambda output: PROMPT_TOKENS + 1200),
        (TOKENS, lambda output: 1200),
        ("anthropic-ratelimit-input-tokens-limit", lambda output: PROMPT_TOKENS),
        ("anthropic-ratelimit-output-tokens-limit", lambda output: output),
    ],
)
def test_a_token_limit_is_used_however_it_is_charged(header, cost):
    used, rejected = under_quota(2_000_000, 90, header=header, cost=cost)
    assert used > 0.95
    assert rejected < 0.02


@pytest.mark.parametrize(("rpm", "seconds"), [(60, 1800), (600, 300), (6000, 60), (30_000, 60)])
def test_an_unstated_limit_is_found(rpm, seconds):
    used, rejected = under_quota(rpm, seconds)
    assert used > 0.9
    assert rejected < 0.08


@pytest.mark.parametrize("header", [None, REQUESTS])
@pytest.mark.parametrize("shift", [{"change": 600}, {"change": 2400}, {"rival": 500}], ids=str)
def test_a_quota_that_falls_rises_or_is_shared_is_followed(header, shift):
    used, rejected = under_quota(1200, 400, header=header, **shift)
    assert used > 0.9
    assert rejected < (0.05 if header else 0.08)


@pytest.mark.parametrize("rpm", [600, 6000])
def test_stray_429s_do_not_slow_the_endpoint(rpm):
    used, _ = under_quota(rpm, 120, header=REQUESTS, strays=0.02)
    assert used > 0.95


def test_a_limit_counted_by_the_whole_minute():
    counts = {}

    async def serve(conversation, output):
        minute, second = divmod(now(), 60)
        if counts.get(minute, 0) >= 600:
            return Response(429, {"retry-after": f"{60 - second:.0f}"}, b"{}")
        counts[minute] = counts.get(minute, 0) + 1
        await asyncio.sleep(1)
        return {}, 0

    on_fake_clock(play_for(1200, [FakeHost(serve)]))
    assert sum(counts.values()) > 0.9 * 600 * 20


def test_429s_that_never_end_stop_the_model(monkeypatch):
    stops, complete = [], ServedModel.complete

    async def noting(*arguments):
        try:
            await complete(*arguments)
        except ModelStopped:
            stops.append(now())
            await asyncio.sleep(10**6)

    async def serve(conversation, output):
        return ({}, 0) if conversation == "check" else Response(429, {}, b"{}")

    monkeypatch.setattr(ServedModel, "complete", noting)
    on_fake_clock(play_for(1000, [FakeHost(serve)]))
    assert 900 < stops[0] - 1000 < 960


def test_a_long_prompt_is_not_starved_by_short_ones():
    async def main():
        quota, order = Quota(None, 60_000, "used"), []

        async def ask(size):
            await quota.admit(size, 1)
            order.append(size)

        await asyncio.gather(*map(ask, [400, 400, 40_000, 400, 400]))
        return order

    assert on_fake_clock(main()) == [400, 400, 40_000, 400, 400]
