"""Quotas, on a fake clock."""

import asyncio
import random

import pytest

from polar_async.models import retries
from polar_async.models.live.quota import Quota
from tests.clock import Bucket, now, on_fake_clock
from tests.timed import Timed, play

pytestmark = pytest.mark.usefixtures("real_pauses")
REQUESTS, TOKENS = "x-ratelimit-limit-requests", "x-ratelimit-limit-tokens"
TOO_FAST = 429, "Rate limit reached."


class Limited(Timed):
    def __init__(self, per_minute, header=None, cost=lambda prompt, output: 1, strays=0.0, reply_s=1.0):
        super().__init__(reply_s)
        self.bucket, self.header, self.cost, self.strays = Bucket(per_minute), header, cost, strays
        self.rng, self.spent = random.Random(1), []

    def headers(self):
        stated = {self.header: str(self.bucket.per_minute)} if self.header else {}
        if self.header == TOKENS:
            stated["x-ratelimit-remaining-tokens"] = str(round(self.bucket.per_minute - self.bucket.level))
        return stated

    async def serve_check(self, call):
        self.bucket.take(self.cost(call.size // 4, 1))
        return await super().serve_check(call)

    def refusal(self, call, prompt, output):
        if self.rng.random() < self.strays or not self.bucket.take(self.cost(prompt, output)):
            return TOO_FAST
        self.spent.append((now(), self.cost(prompt, output), self.bucket.per_minute))
        return None


def under_quota(server, conversations, rival=0, **settings):
    """The share of the quota that was used until the last tenth of the requests, and the share of them rejected."""
    run, _ = play([server], conversations, **settings)
    assert run.complete
    steady = server.spent[: len(server.spent) * 9 // 10]
    ideal_s = sum(60 * cost / (per_minute - rival) for _, cost, per_minute in steady)
    return ideal_s / (steady[-1][0] - server.first), server.rejected / server.sent


@pytest.mark.parametrize(
    ("rpm", "header", "conversations"),
    [(60, None, 50), (60, REQUESTS, 50), (600, "anthropic-ratelimit-requests-limit", 100), (6000, REQUESTS, 200)],
)
def test_a_known_request_limit_is_used_in_full(rpm, header, conversations):
    used, rejected = under_quota(Limited(rpm, header), conversations, rpm=None if header else rpm)
    assert used > 0.97
    assert rejected < 0.01


@pytest.mark.parametrize(
    ("header", "per_minute", "cost"),
    [
        (TOKENS, 1_000_000, lambda prompt, output: prompt + output),
        (TOKENS, 2_000_000, lambda prompt, output: prompt + 1200),
        (TOKENS, 1_000_000, lambda prompt, output: 1200),
        ("anthropic-ratelimit-input-tokens-limit", 1_000_000, lambda prompt, output: prompt),
        ("anthropic-ratelimit-output-tokens-limit", 400_000, lambda prompt, output: output),
    ],
)
def test_a_token_limit_is_used_however_it_is_charged(header, per_minute, cost):
    used, rejected = under_quota(Limited(per_minute, header, cost), 700, turns=1)
    assert used > 0.95
    assert rejected < 0.02


@pytest.mark.parametrize(("rpm", "conversations"), [(60, 300), (600, 300), (6000, 1200)])
def test_an_unstated_limit_is_found(rpm, conversations):
    used, rejected = under_quota(Limited(rpm), conversations)
    assert used > 0.9
    assert rejected < 0.08


def test_a_limit_that_refuses_the_opening_burst_is_found_soon():
    used, rejected = under_quota(Limited(60, reply_s=8), 200)
    assert used > 0.75
    assert rejected < 0.08


@pytest.mark.parametrize("header", [None, REQUESTS])
@pytest.mark.parametrize(("later", "rival"), [(300, 0), (1200, 0), (600, 250)], ids=["falls", "rises", "shared"])
def test_a_quota_that_changes_or_is_shared_is_followed(header, later, rival):
    server = Limited(600, header)

    async def meanwhile():
        while True:
            await asyncio.sleep(60 / (rival or 60))
            server.bucket.level += bool(rival and server.first)
            server.bucket.per_minute = later if server.answered > 300 else 600

    used, rejected = under_quota(server, 300, rival, beside=meanwhile)
    assert used > 0.9
    assert rejected < 0.1


@pytest.mark.parametrize("strays", [0.02, 0.15])
def test_stray_429s_do_not_slow_the_endpoint(strays):
    used, _ = under_quota(Limited(600, REQUESTS, strays=strays), 200)
    assert used > 0.97 - strays  # Each may have counted against the quota.


def test_stray_429s_do_not_hide_a_limit():
    server = Limited(1200, strays=0.12)
    used, _ = under_quota(server, 800)
    assert used > 0.75
    assert server.bucket.rejected < 0.12 * server.sent


@pytest.mark.parametrize(("deployments", "per_minute"), [("ab", 360), ("aa", 240), ("  ", 240), ("a ", 120)])
def test_the_limits_of_a_gateways_deployments_are_added_up(deployments, per_minute):
    quota = Quota(None, None, "used", lambda: None)
    for name, limit in zip(deployments, ("120", "240"), strict=True):
        quota.read({REQUESTS: limit, "x-litellm-model-id": name.strip()})
    assert quota.requests_per_s() == pytest.approx(per_minute / 60, rel=0.01)


def test_429s_that_never_end_stop_the_model():
    server, tried = Timed(), []
    server.refusal = lambda *_: tried.append(now()) or TOO_FAST
    run, _ = play([server], 3)
    assert "grants no request within 15 minutes" in run.models["model"].stopped
    assert retries.PATIENCE_S < tried[-1] - tried[0] < retries.PATIENCE_S + 90


def test_a_long_prompt_is_not_starved_by_short_ones():
    async def main():
        quota, order = Quota(None, 60_000, "used", lambda: None), []

        async def ask(size):
            await quota.admit(size, 1)
            order.append(size)

        await asyncio.gather(*map(ask, [400, 400, 40_000, 400, 400]))
        return order

    assert on_fake_clock(main()) == [400, 400, 40_000, 400, 400]


class ByTheMinute(Timed):
    per_minute, minute, count = 150, None, 0

    def refusal(self, call, prompt, output):
        if self.minute != now() // 60:
            self.minute, self.count = now() // 60, 0
        self.count += 1
        return TOO_FAST if self.count > self.per_minute else None


class Capped(Timed):
    out = 0

    def refusal(self, call, prompt, output):
        return TOO_FAST if self.out >= 12 else None

    async def generate(self, *call):
        self.out += 1
        await super().generate(*call)
        self.out -= 1


@pytest.mark.parametrize(
    ("server", "per_s"),
    [(lambda: ByTheMinute(8), 2.5), (lambda: Capped(10), 1.2)],
    ids=["by the whole minute", "on requests in flight"],
)
def test_other_kinds_of_unstated_limit(server, per_s):
    run, took_s = play([server := server()], 400)
    assert run.complete
    assert server.answered / per_s / took_s > 0.9
    assert server.rejected < 0.08 * server.sent


def test_the_pace_returns_after_a_gateways_cool_down():
    server = Limited(600)
    limit, cooling = server.refusal, (429, "No deployments available for selected model, Try again in 30 seconds.")
    server.refusal = lambda *call: cooling if 30 < now() - server.first < 60 else limit(*call)
    run, took_s = play([server], 500)
    assert run.complete
    assert server.answered / 10 / (took_s - 30) > 0.85


class Gateway(Limited):
    """As LiteLLM: once the provider has refused a few requests, it refuses all of them for a while."""

    def __init__(self, per_minute, allowed, cool_s):
        super().__init__(per_minute)
        self.allowed, self.cool_s, self.refused_at, self.until = allowed, cool_s, [], 0

    def refusal(self, *call):
        if now() < self.until:
            return 429, f"No deployments available for selected model, Try again in {self.cool_s} seconds."
        if refusal := super().refusal(*call):
            self.refused_at = [at for at in self.refused_at if at > now() - self.cool_s] + [now()]
            self.until = now() + self.cool_s * (len(self.refused_at) > self.allowed)
        return refusal


@pytest.mark.parametrize(("allowed", "cool_s", "conversations"), [(6, 30, 1500), (1, 5, 500)])
def test_a_limit_that_a_gateway_answers_with_cool_downs_is_seldom_tried(allowed, cool_s, conversations):
    used, rejected = under_quota(Gateway(180, allowed, cool_s), conversations)
    assert used > 0.8
    assert rejected < 0.05


@pytest.mark.parametrize(("reset", "per_minute"), [("2m59.56s", None), ("125ms", 14_400)])
def test_a_daily_limit_is_not_read_as_a_minutes(reset, per_minute):
    quota, prefix = Quota(None, None, "used", lambda: None), "x-ratelimit"
    quota.read({REQUESTS: "14400", f"{prefix}-remaining-requests": "14370", f"{prefix}-reset-requests": reset})
    assert quota.requests_per_s() == (per_minute and pytest.approx(per_minute / 60, rel=0.01))
