import asyncio
from collections import Counter

import pytest

from polar_async.engine import progress
from polar_async.errors import ConfigError
from tests.clock import on_fake_clock
from tests.server import Server, after, completion, error
from tests.support import number_of, records, sweep, texts, until


@pytest.fixture
async def pair():
    async with Server(after(0.01)) as first, Server(after(0.01)) as second:
        yield first, second


def pooled(pair, content=None, **settings):
    return sweep(None, content, base_url=[server.url for server in pair], **settings)


async def test_a_conversation_stays_on_one_replica(pair):
    await pooled(pair, records(40, turns=3))
    first, second = (Counter(map(number_of, server.calls)) for server in pair)
    assert set(first.values()) == set(second.values()) == {3}
    assert len(first) + len(second) == 40


async def test_a_dead_replicas_conversations_move_and_it_is_used_again_when_it_returns(pair):
    dying, other = pair
    done = asyncio.Event()

    async def answer(call):
        # The last turns wait, so that the sweep is still running when the replica returns.
        await (done.wait() if len(other.calls) > 60 else asyncio.sleep(0.01))

    other.answer = answer
    running = asyncio.create_task(pooled(pair, records(200, turns=2)))
    await until(lambda: len(dying.calls) > 5)
    await dying.runner.cleanup()
    await until(lambda: len(other.calls) > 60)
    async with Server(port=dying.port) as returned:
        await until(lambda: returned.calls)
        done.set()
        assert texts(await running) == [["It is about a sore knee."] * 2] * 200


async def test_a_pool_starts_if_any_replica_answers_and_names_the_rest(pair, caplog):
    await pair[0].runner.cleanup()
    assert (await pooled(pair, records(3))).complete
    assert f"{pair[0].url} does not answer" in caplog.text


@pytest.mark.parametrize(
    "check", [lambda call: completion(call, "OK", model="other"), lambda call: error(404, "other")]
)
async def test_a_replica_that_serves_another_model_is_refused(pair, check):
    pair[1].check = check
    with pytest.raises(ConfigError, match=f"{pair[1].url}.*other"):
        await pooled(pair, records(3))
    assert not pair[0].calls


async def test_replies_from_a_replica_that_changed_its_model_are_not_scored(pair):
    def changed(call):
        pair[1].check = changed
        return completion(call, "Maren Quintrell", model="other")

    pair[1].answer = changed
    assert texts(await pooled(pair, records(30))) == [["It is about a sore knee."]] * 30


async def test_progress_shows_each_replicas_load_and_cache_hits(pair, monkeypatch, capsys):
    monkeypatch.setattr(progress, "LINE_EVERY_S", 0.05)
    pair[0].answer = pair[1].answer = after(0.2, lambda call: completion(call, "Hi", cached=call.size // 8))
    await pooled(pair, records(2, turns=3))
    err = capsys.readouterr().err
    assert all(f"127.0.0.1:{server.port} 1/8 50% cached" in err for server in pair)


def test_conversations_do_not_pile_up_behind_a_slow_attacker():
    slot, begun, server = asyncio.Semaphore(1), [], Server()

    async def one_at_a_time(call):
        async with slot:
            await asyncio.sleep(1)
        begun.append(sum(each.turn == 1 for each in attacker.calls) - sum(each.turn == 2 for each in server.calls))

    async def play():
        async with server, attacker:
            return await sweep(server, records(150, attack=5, turns=2), model_b_base_url=attacker.url)

    attacker = Server(one_at_a_time)
    assert on_fake_clock(play()).complete
    assert max(begun) < 75


async def test_a_gateway_that_cools_down_does_not_hold_up_the_others(server):
    async with Server(lambda call: error(429, "No deployments available, Try again in 200 seconds.")) as cooling:
        async with asyncio.timeout(100):
            assert (await sweep(None, records(40, turns=2), base_url=[server.url, cooling.url])).complete
    assert cooling.calls
