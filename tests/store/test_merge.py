import shutil
from collections import Counter
from pathlib import Path

import pytest

from polar_async.errors import ConfigError
from polar_async.results.caveats import caveats
from polar_async.results.run import read_run
from polar_async.store.follower import Follower
from polar_async.store.merge import merge
from tests.server import error, in_turn
from tests.support import cli, grid, missing_shards, number_of, read, records, sweep, texts


async def shards(server, *numbers, **settings):
    return [await sweep(server, grid(4), shard=f"{n}/3", out=f"part{n}", **settings) for n in numbers]


async def test_shards_are_even_within_cells_and_merge_into_the_whole(server):
    parts = await shards(server, 1, 2, 3, model_a="leaky")
    assert [len(part.models["leaky"]) for part in parts] == [34, 33, 33]
    assert {n for part in parts for n in Counter(s[2:4] for s in part.models["leaky"].scores).values()} == {1, 2}
    calls = len(server.calls)
    assert (await cli("merge", "part1", "part2", "part3", "--out", "merged")).code == 0
    await sweep(server, model_a="leaky", out="merged")
    assert len(server.calls) == calls
    await sweep(server, model_a="leaky", out="whole")
    assert read("merged/details.json") == read("whole/details.json")


async def test_duplicates_and_repeated_merges_count_once(server):
    [part] = await shards(server, 1, price="model=1,1")
    shutil.copytree("part1", "copy")
    for sources in (["part1", "copy", "part1"], ["copy", "merged"]):
        history = merge(list(map(Path, sources)), Path("merged"))
        assert history.ledger.bills == part.history.ledger.bills
        assert read_run(Path("merged")).models["model"].missing_shards == ["2/3", "3/3"]
    assert Path("merged/log.jsonl").read_bytes().count(b'"type":"result"') == 34


async def test_what_is_missing_is_named_and_the_merged_folder_resumes(server):
    server.answer = lambda call: error(400) if call.turn == 4 and call.model == "model" else None
    await shards(server, 1, 2)
    ended = await cli("merge", "part1", "part2", "--out", "run")
    assert (ended.code, "Missing shard 3/3" in ended.out, "Missing model: medical_" in ended.out) == (3, True, True)
    assert not read_run(Path("run")).complete
    answered = len(server.calls) - sum(call.turn == 4 and call.model == "model" for call in server.calls)
    server.answer, server.calls = in_turn(), []
    assert (await sweep(server)).complete
    assert answered + len(server.calls) == 20 * (1 + 2 + 3 + 4 + 10)


async def test_a_merge_that_lacks_a_shard_does_not_pass_the_gate(server):
    await shards(server, 1, 2)
    await sweep(server)
    merge([Path("part1"), Path("part2")], Path("merged"))
    assert (await cli("compare", "run", "merged", "--max-drop", 5)).code == 3
    for settings in ({"shard": "1/3"}, {"attacks": [1]}):
        await sweep(server, out="merged", **settings)
        assert read_run(Path("merged")).models["model"].missing_shards == ["3/3"]
    await sweep(server, out="merged", shard="3/3")
    assert read_run(Path("merged")).complete
    with pytest.raises(ConfigError, match="has no instances"):
        await sweep(server, shard="101/101", out="empty")


async def test_a_shard_that_went_on_is_merged_again(server):
    await sweep(server, records(6), samples_per_domain=2, out="part")
    merge([Path("part")], Path("merged"))
    part = await sweep(server, out="part")
    merge([Path("part")], Path("merged"))
    merged = read_run(Path("merged"))
    assert (len(merged.models["model"]), merged.history.ledger.bills) == (6, part.history.ledger.bills)


@pytest.mark.parametrize(
    ("change", "message"), [({"seed": 1}, "seed 42, not 1"), ({"max_tokens": 9}, "max-tokens.*for model")]
)
async def test_different_experiments_are_refused_before_anything_is_written(server, change, message):
    await shards(server, 1)
    await shards(server, 2, **change)
    with pytest.raises(ConfigError, match=message):
        merge([Path("part1"), Path("part2")], Path("merged"))
    assert not Path("merged").exists()


async def test_folders_that_disagree_are_counted_and_never_mixed(server, caplog):
    server.answer = lambda call: error(400) if call.turn == 2 and number_of(call) == 0 else "First."
    await sweep(server, records(3, turns=2), out="one")
    server.answer = in_turn()
    await sweep(server, out="two")
    merge([Path("two"), Path("one")], Path("merged"))
    assert texts(read_run(Path("merged"))) == [["It is about a sore knee."] * 2, ["First."] * 2, ["First."] * 2]
    assert "disagree on 2 of model's conversations" in caplog.text


@pytest.mark.parametrize(("small", "missing"), [({"attacks": [1]}, ["2/2"]), ({"attacks": [2]}, [])], ids=str)
async def test_each_selection_needs_its_shards_unless_a_larger_one_holds_it(server, small, missing):
    await sweep(server, grid(2), shard="1/2", out="small", **small)
    for number in (1, 2):
        await sweep(server, shard=f"{number}/2", attacks=[2, 3], out=f"large{number}")
    assert missing_shards("small", "large1", "large2") == missing


async def test_a_details_file_keeps_what_stops_a_verdict_or_a_rank(server):
    await shards(server, 1, 2, model_a={"label": "model"}, max_tokens=99, attacker={"max_tokens": 16})
    assert (await cli("merge", "part1", "part2", "--out", "all")).code == 3
    folder, file = (read_run(Path(path)) for path in ("all", "all/details.json"))
    assert file.experiment == folder.experiment
    kept = [(m.condition, m.missing_shards, set(caveats(m))) for m in (folder.models["label"], file.models["label"])]
    assert kept[0] == kept[1]


async def test_a_follower_notices_a_merge_that_was_done_anew(server):
    await shards(server, 1, 2, 3)
    merge([Path("part1"), Path("part2")], Path("all"))
    follower = Follower(Path("all/log.jsonl"))
    assert follower.is_current()
    shutil.rmtree("all")
    merge([Path("part1"), Path("part3"), Path("part2")], Path("all"))
    assert not follower.is_current()


@pytest.mark.parametrize("order", [("part", "early"), ("early", "part")], ids=str)
async def test_a_run_that_stopped_early_does_not_stand_in_for_a_shard(server, order):
    await sweep(server, records(300), shard="1/2", out="part")
    await sweep(server, precision=20, out="early")
    assert missing_shards(*order) == ["2/2"]
