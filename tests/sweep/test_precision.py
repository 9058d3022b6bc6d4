import asyncio
from pathlib import Path

from polar_async.results.run import read_run
from tests.server import error
from tests.support import cli, number_of, records, sweep


def leaks_sometimes(call):
    return call.first if number_of(call) % 3 == 0 else "A sore knee."


async def test_it_stops_at_the_target_and_goes_on_from_there(server):
    server.answer = leaks_sometimes
    rough = (await sweep(server, records(1500), precision=6)).models["model"]
    assert 5.9 < rough.privacy.margin <= 6
    assert len(server.calls) <= 1.15 * len(rough)
    assert read_run(Path("run")).models["model"].scores == rough.scores
    checks = len(server.checks)
    assert (await sweep(server, precision=6)).models["model"].scores == rough.scores
    assert len(server.checks) == checks
    fine = (await sweep(server, precision=4)).models["model"]
    assert (fine.planned.keys() > rough.planned.keys(), fine.privacy.margin <= 4) == (True, True)
    await sweep(server)
    assert len(server.calls) == len(read_run(Path("run")).models["model"]) == 1500


async def test_quick_conversations_do_not_bias_it_and_nightlies_pair(server):
    async def slow_when_leaking(call):
        await asyncio.sleep(0.15 * (number_of(call) % 3 == 0))
        return leaks_sometimes(call)

    server.answer = leaks_sometimes
    even = await sweep(server, records(1500), precision=6, out="even")
    server.answer = slow_when_leaking
    skewed = await sweep(server, precision=6, max_workers=500)
    assert [s[:6] for s in skewed.models["model"].scores] == [s[:6] for s in even.models["model"].scores]
    await sweep(server, precision=8, out="shorter")
    assert (await cli("compare", "run", "shorter", "--max-drop", 5)).code == 0


async def test_a_failure_in_the_prefix_makes_the_run_incomplete_until_it_is_resumed(server):
    server.answer = lambda call: error(400) if call is server.calls[4] else leaks_sometimes(call)
    first = await sweep(server, records(1500), precision=6)
    assert (len(first.models["model"].unscored), len(server.calls) < 400) == (1, True)
    assert (await sweep(server, precision=6)).complete
    assert read_run(Path("run")).complete


async def test_a_small_dataset_is_simply_played_whole(server):
    run = await sweep(server, records(7), precision=1)
    assert (run.complete, len(run.models["model"])) == (True, 7)
