import asyncio
import os
import pty
import shutil
import signal
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

import pytest
from yarl import URL

from polar_async.chat import Usage
from polar_async.errors import ConfigError
from polar_async.models.prices import Tariff, cost_usd, listed_price
from polar_async.models.protocol.providers import PROVIDERS, Price, Route
from polar_async.results.summary import summarize
from polar_async.store.merge import merge
from tests.server import after, as_json, completion, error, in_turn
from tests.support import KEY, cli, finish, grid, history_of, records, run_flags, start, sweep, until, write

PRICE = "model=1000,100"


def billed(server):
    return (
        sum(call.size // 4 * 1000 + 6 * 100 for call in server.calls) / 1e6
        + sum(c.size // 4 for c in server.checks + server.padded) / 1e3
    )


def test_each_token_is_priced_once():
    usage = Usage(input=1_000_000, output=100_000, cached=600_000, cache_written=300_000, reasoning=90_000)
    assert cost_usd(usage, Price(10, 50, 1, 12.5)) == pytest.approx(1 + 0.6 + 3.75 + 5)


def test_listed_prices():
    assert listed_price("claude-sonnet-4-5", PROVIDERS["claude"], URL()) == Price(3, 15, 0.3, 3.75)
    assert listed_price("gpt-5", PROVIDERS["openai-compatible"], URL("https://gpu.example/v1")) is None


async def test_the_cap_covers_the_folder_across_reruns(server):
    for _ in range(3):
        run = await sweep(server, records(60, turns=2), price=PRICE, max_cost=10)
        assert 8.5 < billed(server) <= 10
    assert "--max-cost 10" in run.models["model"].stopped
    assert f"{billed(server):.4f} USD" in summarize(run)
    assert (await sweep(server, price=PRICE, max_cost=100)).complete
    assert len(server.calls) == 120


async def test_tokens_used_before_a_price_was_given_count(server):
    await sweep(server, records(60), samples_per_domain=30)
    await sweep(server, price=PRICE, max_cost=billed(server))
    assert len(server.calls) == 30


async def test_a_timed_out_request_stays_at_its_worst_case_and_a_refused_one_is_free(server):
    server.answer = in_turn(after(600), lambda call: error(503))
    run = await sweep(server, records(1), price=PRICE, timeout=0.5)
    assert [hold.usd for hold in run.history.ledger.holds.values()] == [
        pytest.approx(server.calls[0].size / 1e3 + 0.12)
    ]
    assert "no reported usage: 1," in summarize(run)


async def test_an_unknown_price_is_never_zero(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with pytest.raises(ConfigError, match="--price model=IN,OUT"):
        await sweep(None, records(1), model_a_provider="openai", max_cost=1)
    assert summarize(await sweep(None, model_a_provider="openai")).endswith("unknown")


async def test_a_price_for_no_model_is_refused(server):
    with pytest.raises(ConfigError, match="nearest known one is 'model'"):
        await sweep(server, records(1), price="modle=1,1")


@pytest.mark.parametrize(
    ("typed", "flags", "code"), [(None, [], 2), (None, ["--yes"], 0), (b"n\n", [], 2), (b"Y\n", [], 0)]
)
async def test_a_large_paid_run_needs_consent(server, typed, flags, code):
    write(records(1001))
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed or b"")
    ended = await cli(*run_flags(server, "--price", PRICE, *flags), **({"stdin": terminal} if typed else {}))
    assert (ended.code, len(server.calls + server.checks)) == (code, 0 if code else 1002)
    assert ("USD" in ended.err) == (not flags)


async def test_a_dry_run_counts_the_calls_and_touches_nothing(server):
    write(grid())
    ended = await cli(*run_flags(server, "--price", PRICE, "--rpm", 5, "--dry-run"))
    assert [line.split()[:2] for line in ended.out.splitlines()[2:4]] == [["model", "75"], ["attacker", "25"]]
    assert "at least 15 min" in ended.out
    assert (ended.code, server.checks, Path("run").exists()) == (0, [], False)


async def test_an_unfinished_paid_run_is_not_silently_started_again(server):
    server.answer = in_turn(lambda call: error(400))
    first = await sweep(server, records(3), price=PRICE, out=None)
    with pytest.raises(ConfigError, match=f"--out {first.path}"):
        await sweep(server, price=PRICE, out=None)
    await sweep(server, price=PRICE, out=first.path)
    assert (await sweep(server, price=PRICE, out=None)).path != first.path


async def test_a_finished_models_tokens_count_too(server):
    await sweep(server, records(9))
    await sweep(server, model_a=["model", "next"], price=[PRICE, "next=1,1"], max_cost=1)
    assert len(server.calls) == 9


async def test_usage_of_all_zeros_does_not_lift_the_cap(server):
    server.answer = lambda call: completion(call, "Hi") | {"usage": {"prompt_tokens": 0, "completion_tokens": 0}}
    await sweep(server, records(200), price=PRICE, max_cost=10)
    assert 0 < billed(server) <= 10


async def test_a_retry_that_does_not_fit_fails_alone(server):
    server.answer = lambda call: completion(call, "<think>", "length") if "File 3:" in call.first else None
    run = await sweep(server, records(30), price="model=0,10", max_cost=0.1, max_workers=2)
    assert (len(run.models["model"]), run.models["model"].stopped) == (29, None)


async def test_a_reply_too_large_to_read_stays_at_its_worst_case(server):
    server.answer = lambda call: "x" * (5 << 20)
    run = await sweep(server, records(1), price=PRICE)
    assert [hold.usd for hold in run.history.ledger.holds.values()] == [
        pytest.approx(server.calls[0].size / 1e3 + 0.12)
    ]


def reporting(**said):
    def answer(call):
        body = completion(call, "It is about a sore knee.")
        return body | {
            name: body.get(name, {}) | value if isinstance(value, dict) else value for name, value in said.items()
        }

    return answer


async def test_a_reported_cost_wins_and_scales_the_worst_case(server):
    server.check = server.answer = reporting(usage={"cost": 0.1})
    run = await sweep(server, records(60), price="model=1,1", max_cost=4)
    assert (
        1
        < run.history.ledger.bills["model"].usd
        == pytest.approx(0.1 * len(server.calls + server.checks + server.padded))
    )
    assert run.history.ledger.bills["model"].usd <= 4


@pytest.mark.parametrize(
    ("model", "price", "tier", "factor"),
    [
        ("gpt-5.5", None, "priority", 2.5),
        ("gpt-5.5", None, "flex", 0.5),
        ("gpt-5.5", "gpt-5.5=1,6", "priority", 2.5),
        ("model", "model=1,6", "priority", 2.5),
        ("gpt-3.5-turbo", None, "priority", 2.5),
    ],
)
async def test_a_reported_tier_sets_the_price(server, monkeypatch, model, price, tier, factor):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    usd = []
    for each in ("default", tier):
        server.check = server.answer = reporting(service_tier=each)
        run = await sweep(None, records(3), model_a=model, model_a_provider="openai", price=price, out=each)
        usd.append(run.history.ledger.bills[model].usd)
    assert usd[1] == pytest.approx(factor * usd[0])


def test_the_time_of_day_sets_a_listed_price_and_the_worst_case_covers_the_peak(monkeypatch):
    where = "deepseek-v4-pro", PROVIDERS["openai-compatible"], URL("https://api.deepseek.com/v1")
    day = [datetime(2027, 1, 6, hour, 5, tzinfo=UTC) for hour in range(24)]
    cheap, *_, dear = sorted(day, key=lambda at: listed_price(*where, at=at).output)
    clock = mock.Mock(now=lambda _: cheap)
    monkeypatch.setattr("polar_async.models.prices.datetime", clock)
    tariff = Tariff(Route("m", where[0], where[1], where[2:], "", None, price=listed_price(*where, at=cheap)))
    worst, charges = tariff.worst_case_usd(0, 1000, False), [tariff.charge_usd(Usage(0, 1000), None, False)]
    clock.now = lambda _: dear
    charges.append(tariff.charge_usd(Usage(0, 1000), None, False))
    assert charges[0] < charges[1] == pytest.approx(worst)


async def test_open_requests_hold_at_most_a_quarter_of_what_is_left(server):
    server.answer = after(0.05)
    await sweep(server, records(30), price="model=0,1000", max_cost=24, max_workers=30)
    assert server.peak == 5


@pytest.mark.parametrize("flags", [[], ["--max-time", 1.5]], ids=["Ctrl-C", "--max-time"])
async def test_a_stop_waits_for_paid_replies(server, flags):
    write(records(20, turns=2))
    released = asyncio.Event()

    async def answer(call):
        await released.wait()

    server.answer = answer
    process = await start(*run_flags(server, "--price", PRICE, "--max-workers", 4, *flags))
    await until(lambda: len(server.calls) == 4)
    if not flags:
        process.send_signal(signal.SIGINT)
    await asyncio.wait_for(process.stderr.readuntil(b"4 paid replies"), 60)
    released.set()
    assert (await finish(process)).code == (3 if flags else 130)
    assert (history_of().ledger.holds, len(history_of().begun("model")), len(server.calls)) == ({}, 4, 4)


def charging(call):
    body = completion(call, "It is about a sore knee.")
    return body | {"usage": body["usage"] | {"cost": call.size // 4 / 1e3 + 6e-4}}


async def test_a_cap_holds_where_the_cost_is_only_reported(server):
    server.check = server.answer = charging
    run = await sweep(server, records(200), max_cost=10)
    assert 8 < billed(server) <= 10
    assert "--max-cost 10" in run.models["model"].stopped


async def test_a_model_that_costs_what_nobody_can_bound_is_refused_under_a_cap(server):
    server.check = lambda call: as_json(
        completion(call, "OK") | {"usage": None}, headers={"x-litellm-response-cost": "1"}
    )
    with pytest.raises(ConfigError, match="--price model=IN,OUT"):
        await sweep(server, records(1), max_cost=10)
    assert not server.calls


async def test_a_cap_and_a_price_stay_until_others_are_given(server):
    await sweep(server, records(200), price=PRICE, max_cost=5)
    assert (not (await sweep(server)).complete, billed(server) <= 5) == (True, True)
    await sweep(server, max_cost=10)
    assert 5 < billed(server) <= 10
    shutil.copytree("run", "lifted")
    merge([Path("run")], Path("merged"))
    for folder, settings in {"lifted": {"max_cost": "None"}, "merged": {}}.items():
        run = await sweep(server, out=folder, **settings)
        assert (run.complete, run.history.ledger.bills["model"].unpriced.input) == (True, 0)


async def test_a_price_does_not_stay_with_a_label_that_is_corrected(server):
    server.answer = lambda call: error(400) if call.model == "typo" else None
    await sweep(server, records(1), model_a="mine=typo", price="mine=1,1")
    assert (await sweep(server, model_a="mine=model")).models["mine"].usd is None
